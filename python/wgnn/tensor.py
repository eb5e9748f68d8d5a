"""Arrays in device memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wgnn._arrays import CODES, DTYPES, as_array
from wgnn._handle import Handle
from wgnn._native import call, choice, create, descriptor, ffi, lib
from wgnn.device import Device, default_device

LAYOUTS = ("nchw", "nhwc")


def _code(dtype: DTypeLike, label: str) -> int:
    native = np.dtype(dtype).newbyteorder("=")
    if native not in CODES:
        raise TypeError(f"{label} has the element type {native}, which wgnn does not support")
    return CODES[native]


class Tensor(Handle):
    """A copy of values on a device, by default the shared one. The shape is [N, C, spatial...] in both layouts.

    An array keeps its element type unless dtype is given, and Python numbers become float32.
    """

    device: Device
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    layout: str

    def __init__(
        self, values: ArrayLike, device: Device | None = None, *, dtype: DTypeLike | None = None, layout: str = "nchw"
    ) -> None:
        if dtype is None and not hasattr(values, "dtype"):
            dtype = np.float32
        array = as_array(values, "values", dtype)
        self._create(device or default_device(), array.shape, array.dtype, layout)
        self.upload(array)

    @classmethod
    def empty(
        cls, shape: Sequence[int], device: Device | None = None, *, dtype: DTypeLike = np.float32, layout: str = "nchw"
    ) -> Tensor:
        """A tensor whose contents are undefined."""
        return cls.__new__(cls)._create(device or default_device(), shape, dtype, layout)

    def _create(self, device: Device, shape: Sequence[int], dtype: DTypeLike, layout: str, **fields: Any) -> Tensor:
        sizes = [operator.index(size) for size in shape]
        if len(sizes) > lib.WGNN_MAX_RANK:
            raise ValueError(f"the tensor has {len(sizes)} dimensions, and at most {lib.WGNN_MAX_RANK} are supported")
        fields |= {"type": _code(dtype, "the tensor"), "layout": choice("layout", layout, "WGNN_LAYOUT_", LAYOUTS)}
        desc = descriptor("wgnn_tensor_desc", rank=len(sizes), dim=sizes, **fields)
        return self._own(device, lib.wgnn_tensor_create, device.handle, desc)

    def _own(self, device: Device, maker: Any, *arguments: Any) -> Tensor:
        self._pointer = create("wgnn_tensor", maker, *arguments, free=lib.wgnn_tensor_free)
        made = lib.wgnn_tensor_describe(self._pointer)
        self.device = device.share()
        self.shape, self.dtype, self.layout = tuple(made.dim[0 : made.rank]), DTYPES[made.type], LAYOUTS[made.layout]
        return self

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def channels_last(self) -> bool:
        """Whether the elements lie in another order than row-major."""
        return self.layout == "nhwc" and self.ndim > 2

    def upload(self, values: ArrayLike) -> None:
        """Replaces the contents with values of the same shape, converted to the tensor's type."""
        array = as_array(values, "values", self.dtype)
        if array.shape != self.shape:
            raise ValueError(f"values has the shape {array.shape}, expected {self.shape}")
        stored = np.ascontiguousarray(np.moveaxis(array, 1, -1) if self.channels_last else array)
        call(lib.wgnn_tensor_upload, self.handle, ffi.from_buffer(stored), stored.nbytes)

    def numpy(self) -> NDArray[Any]:
        """Waits for the work started so far, and returns a copy on the host."""
        shape = (self.shape[0], *self.shape[2:], self.shape[1]) if self.channels_last else self.shape
        stored = np.empty(shape, self.dtype)
        call(lib.wgnn_tensor_download, self.handle, ffi.from_buffer(stored), stored.nbytes)
        return np.moveaxis(stored, -1, 1) if self.channels_last else stored

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def to(self, dtype: DTypeLike | None = None, *, layout: str | None = None) -> Tensor:
        """A copy in another float type or layout, made on the device."""
        kind = self.dtype if dtype is None else dtype
        copy = Tensor.empty(self.shape, self.device, dtype=kind, layout=layout or self.layout)
        ends = {"x": self.handle, "y": copy.handle}
        call(lib.wgnn_activate, self.device.handle, descriptor("wgnn_activate_desc", **ends))
        return copy

    def reshape(self, shape: Sequence[int]) -> Tensor:
        """The same memory under another shape, in which one size may be -1."""
        if self.channels_last:
            raise ValueError('a tensor in the nhwc layout cannot be reshaped; convert it with to(layout="nchw")')
        count, known = math.prod(self.shape), -math.prod(shape)
        sizes = [count // known if size == -1 and known > 0 else size for size in shape]
        if math.prod(sizes) != count or min(sizes, default=0) < 0 or list(shape).count(-1) > 1:
            raise ValueError(f"a tensor of the shape {self.shape} cannot take the shape {tuple(shape)}")
        return Tensor.__new__(Tensor)._create(self.device, sizes, self.dtype, "nchw", storage=self.handle)

    def packed(self) -> Tensor:
        """A snapshot of weights that cannot be written, and so is rearranged for a kernel only once."""
        return Tensor.__new__(Tensor)._own(self.device, lib.wgnn_tensor_pack, self.handle)

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, layout={self.layout!r})"
