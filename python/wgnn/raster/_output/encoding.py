"""Compresses a block of the output into its TIFF tiles. This runs on any thread, or on a worker."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.io import MemoryFile

from wgnn.raster._grid import Grid
from wgnn.raster._output.conversion import Conversion
from wgnn.raster._output.tiff import tiles_of

CODECS = ("deflate", "zstd", "lzw")


@dataclass(frozen=True)
class Encoding:
    bands: int
    dtype: str
    tile: tuple[int, int]
    codec: str
    predictor: int

    @classmethod
    def of(cls, conversion: Conversion, grid: Grid, codec: str) -> "Encoding":
        # Differences between neighbours help with measurements, but not with class numbers.
        predictor = 1 if conversion.classes else 3 if conversion.dtype == "float32" else 2
        return cls(conversion.bands, conversion.dtype, (grid.rows.tile, grid.columns.tile), codec, predictor)

    @property
    def pixel_bytes(self) -> int:
        return self.bands * np.dtype(self.dtype).itemsize

    def profile(self, size: tuple[int, ...]) -> dict[str, Any]:
        return {
            "driver": "GTiff",
            "height": size[0],
            "width": size[1],
            "count": self.bands,
            "dtype": self.dtype,
            "tiled": True,
            "blockysize": self.tile[0],
            "blockxsize": self.tile[1],
            "compress": self.codec,
            "predictor": self.predictor,
            "interleave": "pixel",
            "endianness": "little",
            "photometric": "minisblack",  # Or GDAL makes the fourth of four bytes an alpha band.
        }

    def encode(self, pixels: NDArray[Any]) -> list[bytes]:
        # Whole tiles go straight to the codec, without the interpreter's lock. Parts would wait in GDAL's cache.
        padding = [(0, -size % tile) for size, tile in zip(pixels.shape[1:], self.tile, strict=True)]
        whole = np.pad(pixels, [(0, 0), *padding], "edge") if any(after for _, after in padding) else pixels
        with MemoryFile() as file:
            anywhere = Affine.scale(2)  # rasterio warns of a file with no transform.
            with file.open(**self.profile(whole.shape[1:]), transform=anywhere, num_threads=1) as dataset:
                dataset.write(whole)
            return tiles_of(memoryview(file.getbuffer()))


@lru_cache(maxsize=4)
def blank_tile(encoding: Encoding, value: float) -> bytes:
    """Empty tiles are stored too, since only some programs read a TIFF that leaves them out."""
    return encoding.encode(np.full((encoding.bands, *encoding.tile), value, encoding.dtype))[0]
