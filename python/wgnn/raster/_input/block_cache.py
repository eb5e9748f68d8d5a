"""Decodes each strip or large block of an input once, though several windows need it.

A row of windows needs the full width of the raster, which may be any size, so decoded blocks wait in a temporary file.
"""

import mmap
import tempfile
import threading
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgnn.raster._disk import write_at
from wgnn.raster._grid import Rect, overlap, relative, shape_of
from wgnn.raster._input.layer import Layer

Read = Callable[[int, Rect, NDArray[Any], NDArray[np.uint8] | None], None]

_SLAB_BYTES = 1 << 20


class BlockCache:
    """A ring of rows of slots. Each holds a slab: a block or a few strips as [band][row][column], then a mask."""

    def __init__(self, layer: Layer, decode: Read, readers: int, rows_kept: int, folder: Path | None) -> None:
        self._layer, self._decode, self._readers = layer, decode, readers
        self._dtype = np.dtype(layer.dtype)
        self._width = min(layer.block[1], layer.frame.size[1])
        row_bytes = self._width * (len(layer.bands) * self._dtype.itemsize + layer.masked)
        self._height = max(1, _SLAB_BYTES // (row_bytes * layer.block[0])) * layer.block[0]
        self._slot_bytes = -(-self._height * row_bytes // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
        self._across, self._down = -(-layer.frame.size[1] // self._width), rows_kept // self._height + 2
        self._held = [-1] * (self._down * self._across)  # The row of the slab that is in each slot.
        self._locks = [threading.Lock() for _ in self._held]
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def __enter__(self) -> "BlockCache":
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def _slab(self, row: int, column: int) -> Rect:
        top, left, (height, width) = row * self._height, column * self._width, self._layer.frame.size
        return slice(top, min(top + self._height, height)), slice(left, min(left + self._width, width))

    def _views(self, memory: Any, slab: Rect) -> tuple[NDArray[Any], NDArray[np.uint8] | None]:
        pixels: NDArray[Any] = np.ndarray((len(self._layer.bands), *shape_of(slab)), self._dtype, memory)
        return pixels, np.ndarray(shape_of(slab), np.uint8, memory, pixels.nbytes) if self._layer.masked else None

    def _fill(self, reader: int, slot: int, slab: Rect) -> None:
        memory = np.zeros(self._slot_bytes, np.uint8)
        self._decode(reader, slab, *self._views(memory, slab))
        done = 0
        while done < memory.size:  # Not through a mapping, where a full disk would be a fatal signal.
            done += write_at(self._file, memory[done:].data, slot * self._slot_bytes + done)

    def read(self, reader: int, rect: Rect, pixels: NDArray[Any], mask: NDArray[np.uint8] | None) -> None:
        sides = zip(rect, (self._height, self._width), strict=True)
        slabs = list(product(*(range(side.start // size, (side.stop - 1) // size + 1) for side, size in sides)))
        first = reader * len(slabs) // self._readers  # Readers start apart, and so share the decoding of a new row.
        for row, column in slabs[first:] + slabs[:first]:
            slot, slab = row % self._down * self._across + column, self._slab(row, column)
            shared = overlap(slab, rect)
            assert shared is not None
            there, here = relative(shared, slab), relative(shared, rect)
            with self._locks[slot]:
                if self._held[slot] != row:
                    self._held[slot] = -1
                    self._fill(reader, slot, slab)
                    self._held[slot] = row
                place = slot * self._slot_bytes
                memory = mmap.mmap(self._file.fileno(), self._slot_bytes, access=mmap.ACCESS_READ, offset=place)
                kept_pixels, kept_mask = self._views(memory, slab)
                pixels[:, here[0], here[1]] = kept_pixels[:, there[0], there[1]]
                if mask is not None and kept_mask is not None:
                    mask[here] = kept_mask[there]
