"""Finds and sets the positions of a TIFF's tiles. GDAL writes everything else in the file.

Both functions take a little-endian, tiled TIFF or BigTIFF that holds one image.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TILE_OFFSETS, _TILE_BYTE_COUNTS = 324, 325
_TYPES = {3: "<u2", 4: "<u4", 16: "<u8"}


def _table(tiff: memoryview | bytearray, wanted: int) -> NDArray[Any]:
    """A view of the values of a tag."""
    big = tiff[2] == 43
    word, counter = ("Q", "<Q") if big else ("I", "<H")
    word_bytes, entry = struct.calcsize(word), struct.Struct(f"<HH{word}{word}")
    (directory,) = struct.unpack_from(f"<{word}", tiff, word_bytes)
    (entries,) = struct.unpack_from(counter, tiff, directory)
    first = directory + struct.calcsize(counter)
    for at in range(first, first + entries * entry.size, entry.size):
        tag, kind, count, place = entry.unpack_from(tiff, at)
        if tag == wanted:
            inline = count * np.dtype(_TYPES[kind]).itemsize <= word_bytes
            return np.frombuffer(tiff, _TYPES[kind], count, at + entry.size - word_bytes if inline else place)
    raise RuntimeError("GDAL wrote a TIFF without tiles")


def tiles_of(tiff: memoryview) -> list[bytes]:
    places = zip(_table(tiff, _TILE_OFFSETS).tolist(), _table(tiff, _TILE_BYTE_COUNTS).tolist(), strict=True)
    return [bytes(tiff[offset : offset + size]) for offset, size in places]


def with_tiles(header: bytes, offsets: Sequence[int] | NDArray[Any], sizes: Sequence[int] | NDArray[Any]) -> bytearray:
    """header is a TIFF none of whose tiles has been written. The result points to these, but for those of size 0."""
    tiff = bytearray(header)
    for tag, values in ((_TILE_OFFSETS, offsets), (_TILE_BYTE_COUNTS, sizes)):
        table = _table(tiff, tag)
        if len(table) != len(values) or np.max(values) > np.iinfo(table.dtype).max:
            raise RuntimeError("the output's tiles do not fit its header")
        table[:] = values
    return tiff
