"""A run of a model that has been submitted, and need not have ended."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgnn import _arrays
from wgnn._handle import Handle
from wgnn._lock import ProcessLock
from wgnn._native import call, create, descriptor, ffi, lib
from wgnn.device import Device
from wgnn.tensor import Tensor

Inputs = Mapping[str, ArrayLike | Tensor] | Sequence[ArrayLike | Tensor]
Outputs = Sequence[str] | Mapping[str, Tensor | None] | None

_POLL_SECONDS = 0.05  # Python sees Ctrl-C only between calls into the library.


def _input_fields(inputs: Inputs, required: Sequence[str], device: Device, alive: list[object]) -> dict[str, Any]:
    if isinstance(inputs, np.ndarray | Tensor):
        raise TypeError("inputs is an array, expected a list of arrays or a dict of them")
    named = inputs.items() if isinstance(inputs, Mapping) else [(None, value) for value in inputs]
    arrays, tensors = [], []
    for index, (name, value) in enumerate(named):
        if isinstance(value, Tensor) and value.device.handle == device.handle:
            port = required[index] if name is None and index < len(required) else name
            tensors.append((_arrays.c_name(port), value.handle))
        else:  # A tensor of another device goes through the host.
            arrays.append(_arrays.describe(value, name, index))
    alive += arrays, tensors
    fields = {"arrays": ffi.new("wgnn_array[]", arrays), "array_count": len(arrays)}
    if tensors:
        fields |= {"tensors": ffi.new("wgnn_run_input[]", tensors), "tensor_count": len(tensors)}
    return fields


class Run(Handle):
    """What Model.submit returns. The runs on a device end in the order in which they were submitted."""

    def __init__(self) -> None:
        raise TypeError("a Run comes from Model.submit")

    def _submit(
        self,
        model: Any,
        inputs: Inputs,
        outputs: Outputs,
        on_device: bool | Collection[str],
        cancellable: bool,
        **fields: Any,
    ) -> Run:
        if isinstance(outputs, str) or isinstance(on_device, str):
            raise TypeError("outputs and on_device take a list of names, not one name")
        if outputs is not None and not outputs:
            raise ValueError("outputs is empty; None asks for all of them")
        handle, alive = model.handle, list[object]()
        self._device: Device = getattr(model, "device", None)  # type: ignore[assignment]
        self._names: list[str] = model._output_names if outputs is None else list(outputs)
        self._resident: Collection[str] = ()
        self._results: list[Any] | None = None
        self._lock = ProcessLock()
        fields |= _input_fields(inputs, model._required_names, self._device, alive)
        if outputs is not None or on_device:
            fields |= self._output_fields(outputs if isinstance(outputs, Mapping) else {}, on_device, alive)
        desc = descriptor("wgnn_run_desc", cancellable=cancellable, **fields)
        with model._turn():
            if "sampling" not in fields:
                model._end_generation()
            self._pointer = create("wgnn_run", lib.wgnn_model_submit, handle, desc, free=lib.wgnn_run_free)
        return self

    def _output_fields(
        self, given: Mapping[str, Tensor | None], on_device: bool | Collection[str], alive: list[object]
    ) -> dict[str, Any]:
        kept = set(self._names if on_device is True else on_device or ())
        if unknown := kept.difference(self._names):
            raise ValueError(f"on_device names {min(unknown)!r}, which is not among the outputs asked for")
        handles = {name: tensor.handle for name, tensor in given.items() if tensor is not None}
        self._resident = kept | handles.keys()
        rows = [(_arrays.c_name(name), handles.get(name, ffi.NULL), name in kept) for name in self._names]
        alive.append(rows)
        return {"outputs": ffi.new("wgnn_run_output[]", rows), "output_count": len(rows)}

    def _share(self) -> Run:
        """Another reference, which does not keep the results."""
        other = Run.__new__(Run)
        other._pointer = self._pointer
        return other

    def done(self) -> bool:
        """Whether it has ended, well or not. This does not wait."""
        ended = ffi.new("uint32_t *")
        lib.wgnn_run_poll(self.handle, 0, ended, ffi.NULL)
        return bool(ended[0])

    def wait(self) -> None:
        """Returns when it has ended, and raises Error if it failed."""
        self._wait(None)

    def _wait(self, stop: Callable[[], bool] | None) -> None:
        handle, ended = self.handle, ffi.new("uint32_t *")
        while not ended[0]:
            if stop and stop():
                self.cancel()
            call(lib.wgnn_run_poll, handle, _POLL_SECONDS, ended)

    def _finish(self, stop: Callable[[], bool] | None = None) -> list[Any]:
        """The result of a run that nobody else will come back to."""
        try:
            self._wait(stop)
        except BaseException:
            self.cancel()
            raise
        return self._collect()

    def _collect(self) -> list[Any]:
        arrays = create("wgnn_arrays", lib.wgnn_run_arrays, self.handle, free=lib.wgnn_arrays_free)
        results: list[Any] = _arrays.views(arrays)
        for index, name in enumerate(self._names if self._resident else ()):
            if name in self._resident:
                results[index] = self._tensor(index)
        return results

    def result(self) -> list[Any]:
        """Waits, and returns the outputs that were asked for: arrays, and a Tensor for each that is on the device."""
        self.wait()
        with self._lock():
            if self._results is None:
                self._results = self._collect()
            return list(self._results)

    def tensor(self, name: str) -> Tensor:
        """An output that is on the device, without waiting for it. It can go to another model or a kernel at once."""
        if name not in self._names:
            raise ValueError(f"{name!r} is not among the outputs asked for")
        return self._tensor(self._names.index(name))

    def _tensor(self, index: int) -> Tensor:
        return Tensor.__new__(Tensor)._own(self._device, lib.wgnn_run_tensor, self.handle, index)

    def cancel(self) -> None:
        """Makes it fail, unless it has ended already. The state stays as after any run that fails."""
        lib.wgnn_run_cancel(self.handle)
