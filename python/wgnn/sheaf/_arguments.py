"""Checks what callers pass, and makes dense arrays of it."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wgnn._native import ffi

Floats = NDArray[np.float32]


def pointer(c_type: str, array: NDArray[Any] | None) -> Any:
    return ffi.NULL if array is None else ffi.from_buffer(f"{c_type}[]", array)


def reals(value: ArrayLike, what: str) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} has the element type {array.dtype}, expected real numbers")
    return array


def floats(value: ArrayLike, what: str) -> Floats:
    try:
        with np.errstate(over="raise"):
            return np.require(reals(value, what), np.float32, ["C", "A"])
    except FloatingPointError:
        raise ValueError(f"{what} holds a value that is too large for float32; use larger units") from None


def is_rounded(given: ArrayLike, narrowed: Floats) -> bool:
    array = np.asarray(given)
    return not np.can_cast(array.dtype, np.float32) and not np.array_equal(array.ravel(), narrowed.ravel())


def whole_numbers(value: ArrayLike, what: str, least: int = 0) -> NDArray[np.uint32]:
    """Refuses what a cast would change. Where least is -1, that becomes the library's "none"."""
    array = np.asarray(value)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{what} has the element type {array.dtype}, expected whole numbers")
    if array.size and (array.min() < least or array.max() >= 2**32 - 1):
        place = np.argwhere(np.atleast_1d((array < least) | (array >= 2**32 - 1)))[0]
        raise ValueError(f"{what} {place[0]}: {np.atleast_1d(array)[tuple(place)]} is out of range")
    return np.require(array, np.uint32, ["C", "A"])


def shaped(array: NDArray[Any], shape: tuple[int, ...], what: str) -> NDArray[Any]:
    if array.shape != shape and (array.size or math.prod(shape)):
        raise ValueError(f"{what} has the shape {array.shape}, expected {shape}")
    return array.reshape(shape)


def chosen(selection: ArrayLike | None, count: int, what: str) -> NDArray[np.uint8] | None:
    """A flag for each of count things, from flags or from a list of indices."""
    if selection is None:
        return None
    array = np.asarray(selection)
    if array.dtype == bool:
        return shaped(array, (count,), what).astype(np.uint8)
    flags, indices = np.zeros(count, np.uint8), whole_numbers(array, what)
    if indices.size and indices.max() >= count:
        raise ValueError(f"{what} holds {indices.max()}, which is out of range for {count}")
    flags[indices] = 1
    return flags
