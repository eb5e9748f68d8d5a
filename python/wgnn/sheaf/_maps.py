"""Restriction maps for wgnn.Sheaf, packed as the library takes them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wgnn._native import lib
from wgnn.sheaf._arguments import floats, is_rounded, reals, whole_numbers


@dataclass(frozen=True)
class Maps:
    """One map, or several of one kind and size: arrays may have leading axes, which count maps in row-major order.

    A bias has one value for each row of each map.
    """

    table: NDArray[np.uint32]  # A wgnn_sheaf_map in each row.
    values: NDArray[np.float32]
    indices: NDArray[np.uint32]
    rounded: bool = False  # Narrowing to float32 changed a value.

    def __len__(self) -> int:
        return len(self.table)

    @staticmethod
    def identity(dimension: int, bias: ArrayLike | None = None) -> "Maps":
        return _pack(
            lib.WGNN_SHEAF_MAP_IDENTITY, np.shape(bias)[:-1] if bias is not None else (), dimension, dimension, bias
        )

    @staticmethod
    def diagonal(scales: ArrayLike, bias: ArrayLike | None = None) -> "Maps":
        values = _with_axes(reals(scales, "scales"), 1)
        return _pack(lib.WGNN_SHEAF_MAP_DIAGONAL, values.shape[:-1], values.shape[-1], values.shape[-1], bias, values)

    @staticmethod
    def projection(indices: ArrayLike, dimension: int, bias: ArrayLike | None = None) -> "Maps":
        """Picks those elements from a state of that dimension."""
        picks = _with_axes(whole_numbers(indices, "index"), 1)
        return _pack(lib.WGNN_SHEAF_MAP_PROJECTION, picks.shape[:-1], picks.shape[-1], dimension, bias, indices=picks)

    @staticmethod
    def dense(matrices: ArrayLike, bias: ArrayLike | None = None) -> "Maps":
        values = _with_axes(reals(matrices, "matrices"), 2)
        return _pack(lib.WGNN_SHEAF_MAP_DENSE, values.shape[:-2], values.shape[-2], values.shape[-1], bias, values)

    @staticmethod
    def sparse(
        shape: tuple[int, int], rows: ArrayLike, columns: ArrayLike, values: ArrayLike, bias: ArrayLike | None = None
    ) -> "Maps":
        """From triples. Duplicates add."""
        entries = _with_axes(reals(values, "values"), 1)
        parts = [np.broadcast_to(whole_numbers(part, "entry"), entries.shape) for part in (rows, columns)]
        return _pack(lib.WGNN_SHEAF_MAP_TRIPLES, entries.shape[:-1], *shape, bias, entries, np.stack(parts, -1))

    @staticmethod
    def csr(
        shape: tuple[int, int], starts: ArrayLike, columns: ArrayLike, values: ArrayLike, bias: ArrayLike | None = None
    ) -> "Maps":
        """One map, from SciPy's shape, indptr, indices and data."""
        pointers, places, entries = (
            whole_numbers(starts, "row"),
            whole_numbers(columns, "entry"),
            reals(values, "values"),
        )
        if pointers.shape != (shape[0] + 1,) or entries.ndim != 1 or places.shape != entries.shape:
            raise ValueError(f"expected {shape[0] + 1} row starts, and as many columns as values")
        return _pack(lib.WGNN_SHEAF_MAP_CSR, (), *shape, bias, entries, np.concatenate([pointers, places]))

    @staticmethod
    def join(parts: "Maps | Sequence[Maps]") -> "Maps":
        """The maps of all the parts, numbered in order."""
        if isinstance(parts, Maps):
            return parts
        if len(parts) == 1:
            return parts[0]
        every = [Maps(np.zeros((0, 5), np.uint32), np.zeros(0, np.float32), np.zeros(0, np.uint32)), *parts]
        table, values, indices = (
            np.concatenate([getattr(part, name) for part in every]) for name in ("table", "values", "indices")
        )
        return Maps(table, values, indices, any(part.rounded for part in parts))


def _with_axes(array: NDArray[Any], least: int) -> NDArray[Any]:
    if array.ndim < least:
        raise ValueError(f"the shape is {array.shape}, expected at least {least} axes")
    return array


def _pack(
    kind: int,
    batch: tuple[int, ...],
    rows: int,
    columns: int,
    bias: ArrayLike | None,
    values: NDArray[Any] | None = None,
    indices: NDArray[np.uint32] | None = None,
) -> Maps:
    count = math.prod(batch)
    own = np.zeros((count, 0), np.float32) if values is None else values.reshape(count, values.size // max(count, 1))
    entries = own.shape[1] if kind in (lib.WGNN_SHEAF_MAP_CSR, lib.WGNN_SHEAF_MAP_TRIPLES) else 0
    if bias is not None:
        shifts = reals(bias, "bias")
        if shifts.shape not in ((rows,), (*batch, rows)):
            raise ValueError(f"the bias has the shape {shifts.shape}, expected {(*batch, rows)}")
        own = np.hstack([own, np.broadcast_to(shifts, (*batch, rows)).reshape(count, rows)])
    table = np.tile(whole_numbers([kind, rows, columns, entries, int(bias is not None)], "size"), (count, 1))
    narrowed = floats(own, "a map").ravel()
    return Maps(
        table, narrowed, np.zeros(0, np.uint32) if indices is None else indices.ravel(), is_rounded(own, narrowed)
    )
