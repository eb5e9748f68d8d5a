"""Turns the arguments of one Python call into the descriptor of a kernel."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from wgnn._native import call, choice, descriptor, ffi, lib
from wgnn.device import default_device
from wgnn.tensor import LAYOUTS, Tensor

Array = NDArray[Any] | Tensor
Like = TypeVar("Like", NDArray[Any], Tensor)  # A result is of the same kind as the first argument.
Sizes = int | Sequence[int]

_ACTIVATIONS = ("relu", "leaky_relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh")


def sizes(name: str, value: Sizes, axes: int, least: int = 1) -> list[int]:
    """One number for each axis. The library would read a zero as its default, so it is refused here."""
    given: list[Any] = list(value) if np.iterable(value) else [value]
    try:
        numbers = [operator.index(item) for item in given]
    except TypeError:
        raise TypeError(f"{name} is {value!r}, expected whole numbers") from None
    if len(numbers) not in (1, axes):
        raise ValueError(f"{name} has {len(numbers)} values, expected {axes}")
    if not all(least <= number < 2**63 for number in numbers):
        raise ValueError(f"{name} is {value!r}, expected at least {least} and less than 2**63")
    return numbers * (axes // len(numbers))


def padding_fields(padding: Sizes, axes: int) -> dict[str, Any]:
    return dict.fromkeys(("pad_before", "pad_after"), sizes("padding", padding, axes, 0))


def real(name: str, value: float) -> float:
    """The value as a float32, with zero spelled as WGNN_ZERO."""
    if not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} is {value!r}, expected a number")
    return float(ffi.cast("float", float(value))) or -0.0


def activation_fields(activation: str | None, negative_slope: float) -> dict[str, Any]:
    slope = real("negative_slope", negative_slope) if activation == "leaky_relu" else 0.0
    return {"activation": choice("activation", activation, "WGNN_ACTIVATION_", _ACTIVATIONS), "alpha": slope}


def residual_fields(after_activation: bool) -> dict[str, Any]:
    return {"residual_order": lib.WGNN_RESIDUAL_AFTER_ACTIVATION if after_activation else 0}


class Call:
    """The arrays of one call by their Python names, each checked and put on one device. The first is the input."""

    def __init__(self, **arrays: Array | None) -> None:
        self._given = arrays
        self._first = next(iter(arrays))
        self._batched = True
        resident = (value.device for value in arrays.values() if isinstance(value, Tensor))
        self.device = next(resident, None) or default_device()
        self._tensors = {name: self._place(name, value) for name, value in arrays.items() if value is not None}
        self.input = self.need(self._first)
        if "out" in self._tensors and not all(isinstance(arrays[name], Tensor) for name in ("out", self._first)):
            raise TypeError(f"with out, both it and {self._first} have to be a wgnn.Tensor")

    def _place(self, name: str, value: Array) -> Tensor:
        if not isinstance(value, Tensor | np.ndarray | np.generic):
            raise TypeError(f"{name} is of type {type(value).__name__}, expected a NumPy array or a wgnn.Tensor")
        allowed = ("int32",) if name in ("lengths", "target", "step") else ("float32", "float16")
        if value.dtype.name not in allowed:
            raise TypeError(f"{name} has the element type {value.dtype}, expected {' or '.join(allowed)}")
        if value.ndim > lib.WGNN_MAX_RANK:
            raise ValueError(f"{name} has {value.ndim} dimensions, and at most {lib.WGNN_MAX_RANK} are supported")
        if not isinstance(value, Tensor):
            return Tensor(value, self.device)
        if value.device.handle != self.device.handle:
            raise ValueError(f"{name} is on another device than the tensors before it")
        return value

    def need(self, name: str, *ranks: int) -> Tensor:
        """An array that is not optional, and has one of these ranks if any is given."""
        if name not in self._tensors:
            raise TypeError(f"{name} is None, expected a NumPy array or a wgnn.Tensor")
        tensor = self._tensors[name]
        if ranks and tensor.ndim not in ranks:
            raise ValueError(f"{name} has {tensor.ndim} dimensions, expected {' or '.join(map(str, ranks))}")
        return tensor

    def get(self, name: str, *ranks: int) -> Tensor | None:
        return self.need(name, *ranks) if name in self._tensors else None

    def batch(self, rank: int) -> None:
        """Requires an input of this rank. One that lacks the batch axis gets it, and the result loses it again."""
        self._batched = self.need(self._first, rank - 1, rank).ndim == rank
        for name in () if self._batched else self._tensors.keys() & {self._first, "residual", "out"}:
            tensor = self._tensors[name]
            if tensor.channels_last:
                raise ValueError(f"{name} is in the nhwc layout, which needs a batch axis")
            self._tensors[name] = tensor.reshape((1, *tensor.shape))
        self.input = self._tensors[self._first]

    def new(self, shape: Sequence[int], layout: str = "nchw") -> Tensor:
        return Tensor.empty(shape, self.device, dtype=self.input.dtype, layout=layout)

    def start(self, kernel: str, /, **fields: Any) -> None:
        converted = _pointers(fields)  # Keeps the tensors alive, should another thread close one.
        call(getattr(lib, f"wgnn_{kernel}"), self.device.handle, descriptor(f"wgnn_{kernel}_desc", **converted))

    def run(self, kernel: str, /, **fields: Any) -> Any:
        """Calls a kernel whose output is y, and returns that as the caller expects it."""
        y = self.get("out") or self._new_output(kernel, fields)
        self.start(kernel, y=y, **fields)
        out = self._given.get("out")
        return self.result(y if self._batched else y.reshape(y.shape[1:])) if out is None else out

    def _new_output(self, kernel: str, fields: dict[str, Any]) -> Tensor:
        describe = getattr(lib, f"wgnn_{kernel}_output", None)
        if describe is None:
            return self.new(self.input.shape, self.input.layout)
        converted, y = _pointers(fields), descriptor("wgnn_tensor_desc")
        call(describe, descriptor(f"wgnn_{kernel}_desc", **converted), y)
        return self.new(tuple(y.dim[0 : y.rank]), LAYOUTS[y.layout])

    def result(self, tensor: Tensor) -> Any:
        return tensor if isinstance(self._given[self._first], Tensor) else tensor.numpy()

    @contextmanager
    def updating(self, *names: str) -> Iterator[None]:
        """Around a kernel that writes to these arguments. NumPy ones are then brought up to date with their copies."""
        arrays: dict[str, Any] = {
            name: given for name in names if isinstance(given := self._given[name], np.ndarray | np.generic)
        }
        for name, array in arrays.items():
            if not array.flags.writeable:
                raise ValueError(f"{name} is read-only, and this call writes to it")
        yield
        for name, array in arrays.items():
            array[...] = self._tensors[name].numpy()


def _pointers(fields: dict[str, Any]) -> dict[str, Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return [convert(item) for item in value]
        return ffi.NULL if value is None else value.handle if isinstance(value, Tensor) else value

    return {name: convert(value) for name, value in fields.items()}
