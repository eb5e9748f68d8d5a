"""Loading and running ONNX models."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgnn import _arrays
from wgnn._handle import Handle
from wgnn._lock import ProcessLock
from wgnn._native import c_string, call, choice, create, descriptor, ffi, lib, rows, text
from wgnn.device import Device, default_device
from wgnn.run import Inputs, Outputs, Run


@dataclass(frozen=True)
class Port:
    """An input or output as the file declares it. A size is a number, a name, or None if it is unknown."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    optional: bool


@dataclass(frozen=True)
class Timing:
    """Time spent in one dispatch, beside the least work that it has to do."""

    layer: str
    kernel: str
    ms: float
    flops: float
    bytes: float


@dataclass(frozen=True)
class LayerCheck:
    """How far one layer's f16 result is from its f32 one. The error is relative to the largest value."""

    layer: str
    largest: float
    error: float
    overflows: int
    output: bool


def _port(row: Any) -> Port:
    sizes = tuple(row.dim[i] if row.dim[i] >= 0 else text(row.dim_name[i]) or None for i in range(row.rank))
    return Port(text(row.name), _arrays.DTYPES.get(row.type), sizes if row.rank >= 0 else None, bool(row.optional))


def _describe(inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike]) -> tuple[Any, Sequence[object]]:
    """The inputs as wgnn_arrays, and for each what has to stay alive while they are in use."""
    if isinstance(inputs, np.ndarray):
        raise TypeError("inputs is an array, expected a list of arrays or a dict of them")
    named = inputs.items() if isinstance(inputs, Mapping) else [(None, value) for value in inputs]
    alive = [_arrays.describe(value, name, index) for index, (name, value) in enumerate(named)]
    return ffi.new("wgnn_array[]", alive), alive


def _where(source: str | os.PathLike[str] | bytes) -> dict[str, Any]:
    """The fields of a wgnn_model_desc that lead to the model. They have to stay alive while it is in use."""
    if isinstance(source, bytes):
        return {"data": ffi.from_buffer(source), "size": len(source)}
    return {"path": c_string(source)}


def _seed(seed: int | None) -> int:
    """To the library 0 means none, so it stands for the last of its 32-bit seeds."""
    return 0 if seed is None else seed % 2**32 or 2**32 - 1


class Model(Handle):
    """An ONNX model, from a path or from its bytes, on a device (by default the shared one)."""

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        device: Device | None = None,
        *,
        precision: str | None = None,
        rewrites: bool = True,
        f32_layers: Sequence[str] = (),
        any_size: bool = False,
        seed: int | None = None,
    ) -> None:
        code = choice("precision", precision, "WGNN_PRECISION_", ("f32", "f16"))
        names = [c_string(name) for name in ([f32_layers] if isinstance(f32_layers, str) else f32_layers)]
        kept = {"f32_layers": ffi.new("const char *[]", names), "f32_layer_count": len(names)}
        where = _where(source)
        desc = descriptor(
            "wgnn_model_desc",
            precision=code,
            no_rewrites=not rewrites,
            any_size=any_size,
            seed=_seed(seed),
            **kept,
            **where,
        )
        self.device = device or default_device()
        self._adopt(create("wgnn_model", lib.wgnn_model_load, self.device.handle, desc, free=lib.wgnn_model_free))

    @classmethod
    def inspect(cls, source: str | os.PathLike[str] | bytes, *, precision: str | None = None) -> "Model":
        """Reads a model only to describe it. This needs no GPU, and the model has no device and cannot be run."""
        code, where = choice("precision", precision, "WGNN_PRECISION_", ("f32", "f16")), _where(source)
        desc = descriptor("wgnn_model_desc", precision=code, **where)
        model = cls.__new__(cls)
        model._adopt(create("wgnn_model", lib.wgnn_model_inspect, desc, free=lib.wgnn_model_free))
        return model

    def _adopt(self, pointer: Any) -> None:
        self._pointer = pointer
        self._report = ProcessLock()  # The next check or profile replaces the rows of the last.
        self.inputs = [_port(row) for row in rows(lib.wgnn_model_input, pointer)]
        self.outputs = [_port(row) for row in rows(lib.wgnn_model_output, pointer)]
        self._required_names = [port.name for port in self.inputs if not port.optional]
        self._output_names = [port.name for port in self.outputs]
        self._in_flight: list[Run] = []  # Freeing a run may wait for it, so those are kept until they have ended.
        self._turn = ProcessLock()  # Held from finding out whose the states are until a run has been submitted.
        self._generation: object = None  # Stands for the generation whose cache is in these states.
        self._generation_states: list[str] = []

    def _end_generation(self) -> None:
        self._generation = None
        while self._generation_states:
            call(lib.wgnn_model_bind_state, self.handle, c_string(self._generation_states.pop()), ffi.NULL)

    def properties(self, *, custom: bool = False) -> dict[str, str]:
        """The producer, opset and the like, or with custom the file's own metadata."""
        found = rows(lib.wgnn_model_property, self.handle)
        return {text(row.key): text(row.value) for row in found if bool(row.custom) == custom}

    def run(self, inputs: Inputs, outputs: Outputs = None, *, on_device: bool | Collection[str] = False) -> list[Any]:
        """Runs on arrays or Tensors, given by name or in the graph's order, and returns a list of arrays.

        Only the named outputs are computed; by default all are, in the graph's order. Those in on_device (True: all)
        come back as Tensors. outputs may also be a dict that gives an output the Tensor to be written.
        """
        return Run.__new__(Run)._submit(self, inputs, outputs, on_device, True)._finish()

    def submit(self, inputs: Inputs, outputs: Outputs = None, *, on_device: bool | Collection[str] = False) -> Run:
        """As run, but returns as soon as the inputs are on their way. They may be changed from then on."""
        run = Run.__new__(Run)._submit(self, inputs, outputs, on_device, False)
        self._in_flight = [*dropwhile(Run.done, self._in_flight), run._share()]
        return run

    def close(self) -> None:
        self._in_flight = []
        super().close()

    def promoted_layers(self) -> list[str]:
        """The layers that have been moved from f16 to f32 because they overflowed; "*" stands for all."""
        return [text(name) for name in rows(lib.wgnn_model_promoted_layer, self.handle)]

    def bind_state(self, input: str, output: str | None) -> None:
        """Keeps an output on the device as the input of the next run, which then returns it as an empty array."""
        with self._turn():
            self._end_generation()
            call(lib.wgnn_model_bind_state, self.handle, c_string(input), c_string(output))

    def check(self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike]) -> list[LayerCheck]:
        """Runs the inputs in f16 and in f32, and compares the layers in the order of execution."""
        arrays, alive = _describe(inputs)
        with self._report():
            call(lib.wgnn_model_check, self.handle, arrays, len(alive))
            found = rows(lib.wgnn_model_checked_layer, self.handle)
            return [LayerCheck(text(r.layer), r.largest, r.error, r.overflows, bool(r.output)) for r in found]

    def replay(self) -> None:
        """Repeats the last run on the inputs that it left on the device, and waits."""
        call(lib.wgnn_model_replay, self.handle)

    def profile(self) -> list[Timing]:
        """Repeats the last run and times each dispatch."""
        with self._report():
            call(lib.wgnn_model_profile, self.handle)
            found = rows(lib.wgnn_model_timing, self.handle)
            return [Timing(text(row.layer), text(row.kernel), row.ms, row.flops, row.bytes) for row in found]
