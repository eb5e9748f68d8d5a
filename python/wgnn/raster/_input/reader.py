"""Reads windows of a source for several threads, each of which has datasets of its own."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from rasterio.windows import Window

from wgnn.raster._gdal import cause, cores, environment, limited_cache, open_raster
from wgnn.raster._grid import Rect
from wgnn.raster._input.block_cache import BlockCache, Read
from wgnn.raster._input.layer import Layer
from wgnn.raster._input.source import Source
from wgnn.raster._input.stack import Stack

_MOST_READERS = 8
_DECODING_BYTES = 128 << 20  # For the blocks that all readers hold at once.
_LARGE_BLOCK = 512 * 512  # Several windows share a larger one, as they do in Sentinel-2's JPEG 2000.


def _read(
    layer: Layer, datasets: list[Any], reader: int, rect: Rect, pixels: NDArray[Any], mask: NDArray[np.uint8] | None
) -> None:
    dataset, window = datasets[reader], Window.from_slices(*rect)
    try:
        if {dataset.dtypes[band - 1] for band in layer.bands} == {layer.dtype}:
            dataset.read(layer.bands, out=pixels, window=window)
        else:
            for plane, band in zip(pixels, layer.bands, strict=True):
                plane[...] = dataset.read(band, window=window)
        layer.nodata.snap(pixels)
        if mask is not None:
            mask[...] = 1 if layer.alpha is None else dataset.read(layer.alpha, window=window) != 0
            for band in layer.mask_bands:
                mask &= dataset.read_masks(band, window=window) != 0
        return
    except RasterioError as failure:
        reason = cause(failure)
    raise OSError(f"cannot read {layer.path}: {reason}")  # Not chained, since Dask cannot send GDAL's exceptions.


def _open(layer: Layer, count: int, stack: ExitStack) -> Read:
    if layer.borrowed is not None:
        return partial(_read, layer, [layer.borrowed])
    opened = [stack.enter_context(open_raster(layer.path, sharing=False, **layer.open_options)) for _ in range(count)]
    return partial(_read, layer, opened)


@contextmanager
def open_readers(
    source: Source, window: tuple[int, int], cells: tuple[int, int], batch: int, scratch: Path | None
) -> Iterator[tuple[Read, int]]:
    """A function that reads the source, and the number of its readers, for regions of up to that many windows."""
    block_bytes = max(layer.block_bytes for layer in source.layers)
    count = min(_MOST_READERS, cores() // 2, _DECODING_BYTES // block_bytes, math.prod(cells))
    count = 1 if any(layer.sequential for layer in source.layers) else max(1, count)
    # A window for each reader and a batch more may be read while the earliest is still being read.
    rows = max(3, 1 + -(-(count + batch) // cells[1])) * window[0]
    with ExitStack() as stack:
        # A decoder leaves all the bands of a block in GDAL's cache, and starts again for any that has been pushed out.
        stack.enter_context(limited_cache(min(2 * count * block_bytes, 2 * _DECODING_BYTES)))
        reads = []
        for layer in source.layers:
            reads.append(_open(layer, count, stack))
            is_wide = layer.striped or layer.block[1] > 2 * window[1]
            is_shared = cells[1] > 2 if is_wide else math.prod(layer.block) > _LARGE_BLOCK
            if is_shared:
                kept = math.ceil(rows * source.frame.scale_in(layer.frame)[0])
                reads[-1] = stack.enter_context(BlockCache(layer, reads[-1], count, kept, scratch)).read
        stacked = Stack(source, reads)

        def read(reader: int, rect: Rect, pixels: NDArray[Any], mask: NDArray[np.uint8] | None) -> None:
            with environment(source.gdal_options):  # They hold for one thread only.
                stacked.read(reader, rect, pixels, mask)

        yield read, count
