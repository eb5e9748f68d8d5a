"""Decodes each strip of a striped input once, though every window in a row needs it.

A row of windows needs the full width of the raster, which may be any size, so decoded rows wait in a temporary file.
"""

import mmap
import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgnn.raster._grid import Rect
from wgnn.raster._source import Source

Read = Callable[[int, Rect, NDArray[Any], NDArray[np.uint8] | None], None]

_SLAB_BYTES = 1 << 20


class StripCache:
    """A ring of slots. Each holds a slab: a few whole strips as [band][row][column], and then their mask."""

    def __init__(self, source: Source, decode: Read, readers: int, rows_kept: int, folder: Path | None) -> None:
        self._source, self._decode, self._readers = source, decode, readers
        self._dtype = np.dtype(source.dtype)
        row_bytes = source.size[1] * (len(source.bands) * self._dtype.itemsize + source.masked)
        self._height = max(1, _SLAB_BYTES // (row_bytes * source.block[0])) * source.block[0]
        self._slot_bytes = -(-self._height * row_bytes // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
        self._buffers = np.zeros((readers, self._slot_bytes), np.uint8)
        self._held = [-1] * (rows_kept // self._height + 2)
        self._locks = [threading.Lock() for _ in self._held]
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def __enter__(self) -> "StripCache":
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def _views(self, memory: Any, rows: slice) -> tuple[NDArray[Any], NDArray[np.uint8] | None]:
        size = (rows.stop - rows.start, self._source.size[1])
        pixels: NDArray[Any] = np.ndarray((len(self._source.bands), *size), self._dtype, memory)
        return pixels, np.ndarray(size, np.uint8, memory, pixels.nbytes) if self._source.masked else None

    def _fill(self, reader: int, slot: int, rows: slice) -> None:
        memory = self._buffers[reader]
        self._decode(reader, (rows, slice(0, self._source.size[1])), *self._views(memory, rows))
        done = 0
        while done < memory.size:  # Not through a mapping, where a full disk would be a fatal signal.
            done += os.pwrite(self._file.fileno(), memory[done:].data, slot * self._slot_bytes + done)

    def read(self, reader: int, rect: Rect, pixels: NDArray[Any], mask: NDArray[np.uint8] | None) -> None:
        wanted, columns = rect
        slabs = list(range(wanted.start // self._height, (wanted.stop - 1) // self._height + 1))
        first = reader * len(slabs) // self._readers  # Readers start apart, and so share the decoding of a new row.
        for slab in slabs[first:] + slabs[:first]:
            slot = slab % len(self._held)
            rows = slice(slab * self._height, min((slab + 1) * self._height, self._source.size[0]))
            top, bottom = max(rows.start, wanted.start), min(rows.stop, wanted.stop)
            there, here = slice(top - rows.start, bottom - rows.start), slice(top - wanted.start, bottom - wanted.start)
            with self._locks[slot]:
                if self._held[slot] != slab:
                    self._held[slot] = -1
                    self._fill(reader, slot, rows)
                    self._held[slot] = slab
                place = slot * self._slot_bytes
                memory = mmap.mmap(self._file.fileno(), self._slot_bytes, access=mmap.ACCESS_READ, offset=place)
                kept_pixels, kept_mask = self._views(memory, rows)
                pixels[:, here] = kept_pixels[:, there, columns]
                if mask is not None and kept_mask is not None:
                    mask[here] = kept_mask[there, columns]
