"""Passes NumPy arrays to and from the library without copying them."""

import math
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wgnn._native import c_string, ffi, lib, text

DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(text(lib.wgnn_dtype_name(code)))
    for code in ffi.typeof("wgnn_dtype").elements
    if lib.wgnn_dtype_size(code) and code != lib.WGNN_BF16
}
with suppress(ImportError):  # NumPy has no bfloat16 of its own.
    DTYPES[lib.WGNN_BF16] = np.dtype(import_module("ml_dtypes").bfloat16)
CODES = {dtype: code for code, dtype in DTYPES.items()}
_MAX_RANK: int = lib.WGNN_MAX_RANK
c_name = lru_cache(1024)(c_string)


def onnx_type(dtype: np.dtype[Any] | None) -> str:
    """As ONNX Runtime spells it, such as "tensor(float)"."""
    name = "undefined" if dtype is None else {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
    return f"tensor({name})"


def as_array(value: ArrayLike, label: str, dtype: DTypeLike | None = None) -> NDArray[Any]:
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError) as failure:
        raise TypeError(f"{label} cannot be made an array: {failure}") from None


def _dense(value: ArrayLike, label: str) -> NDArray[Any]:
    array = as_array(value, label)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if dtype not in CODES:
        raise TypeError(f"{label} has the element type {array.dtype}, which wgnn does not support")
    if array.ndim > _MAX_RANK:
        raise ValueError(f"{label} has {array.ndim} dimensions, and at most {_MAX_RANK} are supported")
    return np.require(array, dtype, ["C", "A"])


def describe(value: ArrayLike, name: str | None, index: int) -> tuple[Any, ...]:
    """The fields of an input's wgnn_array, which have to stay alive while it is in use."""
    if type(value) is np.ndarray and value.dtype in CODES and value.flags.carray and value.ndim <= _MAX_RANK:
        array = value
    else:
        array = _dense(value, f"input {index if name is None else name!r}")
    return c_name(name), ffi.from_buffer(array), CODES[array.dtype], array.ndim, array.shape


def views(owner: Any) -> list[NDArray[Any]]:
    """The arrays of a wgnn_arrays from _native.create. Each frees its own data when it is collected."""
    arrays = []
    for index in range(lib.wgnn_arrays_count(owner)):
        row = lib.wgnn_arrays_get(owner, index)
        if row.type not in DTYPES:
            raise TypeError("an output is bfloat16, for which NumPy needs the package ml_dtypes")
        data, dtype = row.data, DTYPES[row.type]
        shape = ffi.unpack(row.dim, row.rank) if data else [0]  # A bound state stays on the device.
        size = math.prod(shape) * dtype.itemsize
        memory = ffi.buffer(ffi.gc(data, partial(_discard, owner, index)), size) if size else None
        arrays.append(np.ndarray(shape, dtype, memory))
    return arrays


def _discard(owner: Any, index: int, _: object, discard: Any = lib.wgnn_arrays_discard) -> None:
    discard(owner, index)  # A default argument, since the module may be gone as Python exits.
