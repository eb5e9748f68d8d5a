"""Passes NumPy arrays to and from the library without copying them."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wgnn._native import c_string, ffi, lib, rows, text

DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(text(lib.wgnn_dtype_name(code)))
    for code in ffi.typeof("wgnn_dtype").elements
    if lib.wgnn_dtype_size(code)
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


def describe(out: Any, value: ArrayLike, name: str | None, label: str) -> object:
    """Fills the wgnn_array out, and returns what has to stay alive while it is in use. Errors speak of label."""
    array = np.asarray(value)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if dtype not in _CODES:
        raise TypeError(f"{label} has the element type {array.dtype}, which wgnn does not support")
    if array.ndim > lib.WGNN_MAX_RANK:
        raise ValueError(f"{label} has {array.ndim} dimensions, and at most {lib.WGNN_MAX_RANK} are supported")
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = np.array(array, dtype=dtype, order="C")
    out.name, out.data = alive = c_string(name), ffi.from_buffer(array)
    out.type, out.rank = _CODES[dtype], array.ndim
    out.dim[0 : array.ndim] = array.shape
    return alive


def views(owner: Any) -> list[NDArray[Any]]:
    """The arrays of a wgnn_arrays from _native.create, each of which keeps the list alive."""
    arrays = []
    for row in rows(lib.wgnn_arrays_get, owner):
        shape = tuple(row.dim[0 : row.rank]) if row.data else (0,)  # A bound state stays on the device.
        dtype = DTYPES[row.type]
        size = math.prod(shape) * dtype.itemsize
        data = ffi.gc(ffi.cast("char *", row.data), lambda _, owner=owner: None)
        arrays.append(np.ndarray(shape, dtype, ffi.buffer(data, size) if size else None))
    return arrays
