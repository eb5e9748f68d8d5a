"""ONNX Runtime's OrtValue and IOBinding. Every device name but "cpu" means the GPU that the session runs on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wgnn._arrays import CODES, DTYPES, as_array, onnx_type
from wgnn._native import Error, ffi, lib
from wgnn.device import Device
from wgnn.tensor import Tensor

if TYPE_CHECKING:
    from wgnn.session import InferenceSession

# A GPU's memory has no address that an application could use, so data_ptr gives a number that leads back here.
_BY_POINTER: WeakValueDictionary[int, OrtValue] = WeakValueDictionary()


def _dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    """ONNX Runtime takes NumPy's types and ONNX's numbers for them."""
    dtype = DTYPES.get(element_type) if isinstance(element_type, int) else np.dtype(element_type)
    if dtype is None or dtype not in CODES:
        raise TypeError(f"wgnn does not support the element type {element_type}")
    return dtype


class OrtValue:
    """An array on the host, or a wgnn.Tensor. One for the GPU moves to the device of the first session that uses it."""

    def __init__(self, contents: NDArray[Any] | Tensor, device_name: str | None = None) -> None:
        self._contents = contents
        self._device_name = device_name or ("cuda" if isinstance(contents, Tensor) else "cpu")

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: ArrayLike, /, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        """On "cpu" it shares the array's memory."""
        array = as_array(numpy_obj, "the array")
        _dtype(array.dtype)
        return cls(array if device_type == "cpu" else array.copy(), device_type)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: DTypeLike | int, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return cls(np.zeros(shape, _dtype(element_type)), device_type)

    def _for(self, device: Device) -> NDArray[Any] | Tensor:
        contents = self._contents
        elsewhere = not isinstance(contents, Tensor) or contents.device.handle != device.handle
        if self._device_name != "cpu" and elsewhere:
            self._contents = Tensor(np.asarray(contents), device)
        return self._contents

    def numpy(self) -> NDArray[Any]:
        shared = self._device_name == "cpu" or isinstance(self._contents, Tensor)
        return np.asarray(self._contents) if shared else np.array(self._contents)

    def update_inplace(self, data: ArrayLike | OrtValue) -> None:
        array = data.numpy() if isinstance(data, OrtValue) else as_array(data, "data")
        contents = self._contents
        if (array.dtype, array.size) != (contents.dtype, math.prod(contents.shape)):
            raise ValueError(f"data is {array.dtype} {array.shape}, expected {contents.dtype} {contents.shape}")
        if isinstance(contents, Tensor):
            contents.upload(array.reshape(contents.shape))
        else:
            contents[...] = array.reshape(contents.shape)

    def data_ptr(self) -> int:
        """On the GPU this is no address, and is good only for IOBinding's buffer_ptr."""
        if self._device_name == "cpu":
            if not self.numpy().flags.c_contiguous:
                raise ValueError("the array is not contiguous, so an address does not describe it")
            return int(self.numpy().ctypes.data)
        _BY_POINTER[id(self)] = self
        return id(self)

    def device_name(self) -> str:
        return self._device_name

    def shape(self) -> list[int]:
        return list(self._contents.shape)

    def data_type(self) -> str:
        return onnx_type(self._contents.dtype)

    def element_type(self) -> int:
        return CODES[self._contents.dtype]

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._contents.shape) * self._contents.dtype.itemsize

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False


class IOBinding:
    """The inputs and outputs for InferenceSession.run_with_iobinding."""

    def __init__(self, session: InferenceSession) -> None:
        self._model = session.model
        self._names = {"input": session._types.keys(), "output": session._output_names}
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | str] = {}  # What receives each, or the device that is to have it.
        self._results: list[OrtValue] = []

    def _at(self, pointer: int, device_type: str, element_type: DTypeLike | int, shape: Sequence[int]) -> OrtValue:
        dtype = _dtype(element_type)
        size = math.prod(shape) * dtype.itemsize
        if not size:
            return OrtValue(np.empty(shape, dtype), device_type)
        if device_type == "cpu":
            return OrtValue(np.ndarray(tuple(shape), dtype, ffi.buffer(ffi.cast("char *", pointer), size)))
        value = _BY_POINTER.get(pointer)
        whole = None if value is None else value._for(self._model.device)
        if not isinstance(whole, Tensor):
            raise ValueError("buffer_ptr is not the data_ptr of a wgnn.OrtValue; CUDA's memory cannot be bound")
        if (whole.dtype, whole.shape) == (dtype, tuple(shape)):
            return OrtValue(whole, device_type)
        part = Tensor.__new__(Tensor)._create(whole.device, shape, dtype, "nchw", storage=whole.handle)
        return OrtValue(part, device_type)

    def _check_name(self, name: str, what: str) -> None:
        if name not in self._names[what]:
            raise Error(f"the model has no {what} {name!r}", lib.WGNN_INVALID)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._check_name(name, "input")
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: ArrayLike) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.bind_ortvalue_input(name, self._at(buffer_ptr, device_type, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._check_name(name, "output")
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without buffer_ptr, each run makes a new value on that device."""
        self._check_name(name, "output")
        if buffer_ptr is None:
            self._outputs[name] = device_type
        elif element_type is None or shape is None:
            raise ValueError("element_type and shape are needed with buffer_ptr")
        else:
            self._outputs[name] = self._at(buffer_ptr, device_type, element_type, shape)

    def _requests(self) -> tuple[dict[str, Tensor | None], list[str]]:
        """The outputs and on_device of Model.run."""
        if not self._outputs:
            raise Error("no output is bound", lib.WGNN_INVALID)
        given = {name: to._for(self._model.device) for name, to in self._outputs.items() if isinstance(to, OrtValue)}
        tensors: dict[str, Tensor | None] = dict.fromkeys(self._outputs)
        tensors |= {name: to for name, to in given.items() if isinstance(to, Tensor)}
        return tensors, [name for name, to in self._outputs.items() if isinstance(to, str) and to != "cpu"]

    def _receive(self, results: Sequence[Any]) -> None:
        self._results = []
        for (name, to), result in zip(self._outputs.items(), results, strict=True):
            if isinstance(to, OrtValue) and to.device_name() == "cpu":
                array = to.numpy()
                if (array.dtype, array.shape) != (result.dtype, result.shape):
                    found, bound = f"{result.dtype} {result.shape}", f"{array.dtype} {array.shape}"
                    raise Error(f"output {name!r} is {found}, but is bound to {bound}", lib.WGNN_INVALID)
                array[...] = result
            self._results.append(to if isinstance(to, OrtValue) else OrtValue(result, to))

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [np.array(value.numpy()) for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._outputs, self._results = {}, []

    def synchronize_inputs(self) -> None:
        """Has no effect: transfers and runs take effect in the order of the calls."""

    def synchronize_outputs(self) -> None:
        """Has no effect: run_with_iobinding has waited already."""
