"""Reads windows of an input for the tiler's threads, each of which has a dataset of its own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from rasterio.windows import Window

from wgnn.raster._gdal import cause, cores, open_raster
from wgnn.raster._grid import Rect
from wgnn.raster._source import Source
from wgnn.raster._strips import Read, StripCache
from wgnn.tiler import Layout

_MOST_READERS = 8
_DECODING_BYTES = 128 << 20  # For the blocks that all readers hold at once.


def _read(
    source: Source, datasets: list[Any], reader: int, rect: Rect, pixels: NDArray[Any], mask: NDArray[np.uint8] | None
) -> None:
    dataset, window = datasets[reader], Window.from_slices(*rect)
    try:
        if {dataset.dtypes[band - 1] for band in source.bands} == {source.dtype}:
            dataset.read(source.bands, out=pixels, window=window)
        else:
            for plane, band in zip(pixels, source.bands, strict=True):
                plane[...] = dataset.read(band, window=window)
        if mask is not None:
            mask[...] = 1 if source.alpha is None else dataset.read(source.alpha, window=window) != 0
            for band in source.mask_bands:
                mask &= dataset.read_masks(band, window=window) != 0
        return
    except RasterioError as failure:
        reason = cause(failure)
    raise OSError(f"cannot read {source.path}: {reason}")  # Not chained, since Dask cannot send GDAL's exceptions.


@contextmanager
def open_readers(source: Source, layout: Layout, width: int, scratch: Path | None) -> Iterator[tuple[Read, int]]:
    """The tiler's read function and the number of its readers, for regions up to width cells wide."""
    count = 1 if source.sequential else min(_MOST_READERS, cores() // 2, _DECODING_BYTES // source.block_bytes)
    count = max(1, min(count, layout.cells[0] * width))
    with ExitStack() as stack:
        datasets = [stack.enter_context(open_raster(source.path, sharing=False)) for _ in range(count)]
        read: Read = partial(_read, source, datasets)
        if source.striped and width > 2:
            # The tiler may read a window for each reader and a batch more while the earliest is still being read.
            rows = max(3, 1 + -(-(count + layout.batch) // width))
            read = stack.enter_context(StripCache(source, read, count, rows * layout.window[0], scratch)).read
        yield read, count
