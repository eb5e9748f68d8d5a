"""Tensors, kernel calls and recordings on one device, straight through the C interface."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import wgnn
from wgnn._native import c_string, call, create, descriptor, ffi, lib, rows, text


class Calls:
    def __init__(self, device: wgnn.Device) -> None:
        self.device = device

    def _create(self, desc: Any) -> Any:
        return create("wgnn_tensor", lib.wgnn_tensor_create, self.device.handle, desc, free=lib.wgnn_tensor_free)

    def empty(self, shape: tuple[int, ...], layout: str = "nchw", precision: str = "f32", **fields: Any) -> Any:
        fields["layout"] = getattr(lib, f"WGNN_LAYOUT_{layout.upper()}")
        fields["type"] = getattr(lib, f"WGNN_{precision.upper()}")
        return self._create(descriptor("wgnn_tensor_desc", rank=len(shape), dim=list(shape), **fields))

    def upload(self, values: NDArray[np.float32], layout: str = "nchw", precision: str = "f32") -> Any:
        x = self.empty(values.shape, data=ffi.from_buffer(values))
        if layout == "nchw" and precision == "f32":
            return x
        y = self.empty(values.shape, layout, precision)
        self.run("activate", {"x": x, "y": y})
        return y

    def weights(self, values: NDArray[np.float32]) -> Any:
        return create("wgnn_tensor", lib.wgnn_tensor_pack, self.upload(values), free=lib.wgnn_tensor_free)

    def run(self, kernel: str, fields: dict[str, Any]) -> None:
        """An enum is given by the end of its name: activation="relu"."""
        converted = dict(fields)
        for name, value in fields.items():
            if isinstance(value, str):
                converted[name] = (
                    c_string(value) if name == "algorithm" else getattr(lib, f"WGNN_{name}_{value}".upper())
                )
        call(getattr(lib, f"wgnn_{kernel}"), self.device.handle, descriptor(f"wgnn_{kernel}_desc", **converted))

    def record(self, steps: list[tuple[str, dict[str, Any]]], times: int) -> Any:
        recording = create(
            "wgnn_recording", lib.wgnn_recording_create, self.device.handle, free=lib.wgnn_recording_free
        )
        for kernel, fields in steps * times:
            self.run(kernel, {**fields, "recording": recording})
        return recording

    def replay(self, recording: Any) -> None:
        call(lib.wgnn_recording_replay, recording)
        self.device.wait()

    def profile(self, recording: Any, runs: int) -> list[tuple[str, float]]:
        """Each dispatch's kernel and milliseconds."""
        call(lib.wgnn_recording_profile, recording, runs)
        return [(text(row.kernel), row.ms) for row in rows(lib.wgnn_recording_timing, recording)]

    def sample(self, tensor: Any, points: tuple[NDArray[np.int64], ...]) -> NDArray[np.float32]:
        """Fetches single elements, which is far quicker than fetching 256 MB."""
        desc = lib.wgnn_tensor_describe(tensor)
        if desc.type == lib.WGNN_F16:  # A tensor cannot start between words.
            wide = self.empty(tuple(desc.dim[0 : desc.rank]))
            self.run("activate", {"x": tensor, "y": wide})
            return self.sample(wide, points)
        axes = list(range(desc.rank))
        if desc.layout == lib.WGNN_LAYOUT_NHWC:
            axes.append(axes.pop(1))
        places = np.ravel_multi_index([points[axis] for axis in axes], [desc.dim[axis] for axis in axes])
        values = np.empty((len(places), 1), np.float32)
        for place, value in zip(places, values, strict=True):
            element = self.empty((), storage=tensor, offset=4 * int(place))
            call(lib.wgnn_tensor_download, element, ffi.from_buffer(value), 4)
        return values[:, 0]
