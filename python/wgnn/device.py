"""Finding and opening a GPU."""

import copy
import os
from dataclasses import dataclass
from typing import Any

from wgnn._handle import Handle
from wgnn._lock import ProcessLock
from wgnn._native import c_string, call, choice, create, descriptor, ffi, lib, rows, text


@dataclass(frozen=True)
class Adapter:
    """One GPU as one back end sees it."""

    name: str
    driver: str
    backend: str
    kind: str  # "discrete", "integrated", "software" or "other".
    index: int
    has_f16: bool
    has_timestamps: bool
    subgroup_size: int
    matrix_shape: tuple[int, int, int] | None
    max_tensor_bytes: int
    switched_off: str = ""  # Fast paths that are left unused, and why.


def _adapter(row: Any) -> Adapter:
    return Adapter(
        name=text(row.name),
        driver=text(row.driver),
        backend=text(lib.wgnn_backend_name(row.backend)),
        kind=ffi.string(ffi.cast("wgnn_adapter_kind", row.kind)).removeprefix("WGNN_ADAPTER_").lower(),
        index=row.index,
        has_f16=bool(row.has_f16),
        has_timestamps=bool(row.has_timestamps),
        subgroup_size=row.subgroup_size,
        matrix_shape=(row.matrix_m, row.matrix_n, row.matrix_k) if row.matrix_m else None,
        max_tensor_bytes=row.max_tensor_bytes,
        switched_off=text(row.switched_off),
    )


def _backend(name: str | None) -> int:
    return choice("backend", name, "WGNN_BACKEND_", ("vulkan", "webgpu"))


def adapters(backend: str | None = None) -> list[Adapter]:
    """The adapters of one back end, or of all."""
    found = create("wgnn_adapters", lib.wgnn_adapters_list, _backend(backend), free=lib.wgnn_adapters_free)
    return [_adapter(row) for row in rows(lib.wgnn_adapters_get, found)]


class Device(Handle):
    """An open GPU. The arguments are those of wgnn_device_desc; adapter is an index or part of a name."""

    def __init__(
        self,
        backend: str | None = None,
        adapter: str | int | None = None,
        *,
        cache_dir: str | os.PathLike[str] | None = None,
        memory_limit: int = 0,
        baseline: bool = False,
    ) -> None:
        strings = {"adapter": c_string(None if adapter is None else str(adapter)), "cache_dir": c_string(cache_dir)}
        desc = descriptor(
            "wgnn_device_desc", backend=_backend(backend), memory_limit=memory_limit, baseline=baseline, **strings
        )
        self._pointer = create("wgnn_device", lib.wgnn_device_open, desc, free=lib.wgnn_device_close)
        self.adapter = _adapter(lib.wgnn_device_adapter(self._pointer))

    def share(self) -> "Device":
        """Another reference to the same device, which stays open when this one is closed."""
        return copy.copy(self)

    def wait(self) -> None:
        """Returns when all work submitted so far has finished."""
        call(lib.wgnn_device_wait, self.handle)

    def set_tuning(self, mode: str) -> None:
        """How later plans choose their kernels: "stored" (the default), "measure" or "off"."""
        modes = ("stored", "measure", "off")
        call(lib.wgnn_device_set_tuning, self.handle, choice("mode", mode, "WGNN_TUNING_", modes))

    def counter(self, name: str) -> int:
        """A wgnn_counter by the end of its name: "bytes", "peak_bytes", "pipelines" and so on."""
        known = tuple(key.removeprefix("WGNN_COUNTER_").lower() for key in ffi.typeof("wgnn_counter").relements)
        return int(lib.wgnn_device_counter(self.handle, choice("counter", name, "WGNN_COUNTER_", known)))


_default: Device | None = None
_opening = ProcessLock()


def default_device() -> Device:
    """The device of whatever is made without one. It is opened on first use."""
    global _default
    with _opening():
        if _default is None:
            _default = Device()
        return _default.share()


def set_default_device(device: Device | None) -> None:
    """Chooses the default device for what is made from now on. None lets go of it."""
    global _default
    _default = device.share() if device else None


def _forget_in_child() -> None:
    global _default
    _default = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
