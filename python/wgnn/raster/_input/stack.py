"""Brings each file of a source onto the common grid: by copying where its pixels coincide, else by GDAL's warping."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.warp import reproject

from wgnn.raster._grid import Rect, overlap, relative, shape_of, shifted
from wgnn.raster._input.block_cache import Read
from wgnn.raster._input.frame import Frame
from wgnn.raster._input.layer import Layer
from wgnn.raster._input.source import Source

Piece = tuple[NDArray[Any], NDArray[np.bool_]]  # Pixels, and which of them are valid.

_MOST_WARPED = 4 << 20  # Of the numbers that are read for one call. Shrinking may need any amount for a window.
_KERNEL_RADIUS = 3  # Of the widest resampling, in pixels of the coarser grid.


class _Placement:
    """One layer on the frame."""

    def __init__(self, layer: Layer, read: Read, frame: Frame, resampling: str | None) -> None:
        self._layer, self._read, self._frame = layer, read, frame
        self.offset = frame.offset_in(layer.frame)
        self._scale = frame.scale_in(layer.frame)
        shrinks = min(self._scale) > 1.5 and not layer.indexed
        self._resampling = Resampling[resampling or ("average" if shrinks else "nearest")]

    def _own(self, reader: int, rect: Rect) -> Piece:
        """A rectangle of the layer's own grid."""
        layer, size = self._layer, shape_of(rect)
        pixels = np.empty((len(layer.bands), *size), layer.dtype)
        mask = np.empty(size, np.uint8) if layer.masked else None
        self._read(reader, rect, pixels, mask)
        valid = layer.nodata.valid(pixels)
        if mask is not None:
            valid &= mask != 0
        if layer.palette is not None:
            colours = layer.palette.take(pixels[0], axis=1, mode="clip")
            return colours[:-1], valid & (colours[-1] != 0)
        if layer.scaling is not None:
            with np.errstate(over="ignore", invalid="ignore"):  # In pixels that are missing.
                return (pixels * layer.scaling[0] + layer.scaling[1]).astype(np.float32), valid
        return pixels, valid

    def copy(self, reader: int, rect: Rect, pixels: NDArray[Any], valid: NDArray[np.bool_]) -> None:
        assert self.offset is not None
        wanted, (rows, columns) = shifted(rect, *self.offset), self._layer.frame.size
        if there := overlap(wanted, (slice(0, rows), slice(0, columns))):
            here = relative(there, wanted)
            pixels[:, here[0], here[1]], valid[here] = self._own(reader, there)

    def warp(self, reader: int, rect: Rect, pixels: NDArray[Any], valid: NDArray[np.bool_]) -> None:
        target, own = self._frame.part(*rect), self._layer.frame
        there = target.footprint_in(own, margin=1 + _KERNEL_RADIUS * math.ceil(max(self._scale)))
        if there is None:
            return
        if math.prod(shape_of(there)) * len(pixels) > _MOST_WARPED and max(target.size) > 16:
            axis = int(np.argmax(target.size))
            middle = rect[axis].start + target.size[axis] // 2
            for side in (slice(rect[axis].start, middle), slice(middle, rect[axis].stop)):
                half = (rect[0], side) if axis else (side, rect[1])
                here = relative(half, rect)
                self.warp(reader, half, pixels[:, here[0], here[1]], valid[here])
            return
        given, present = self._own(reader, there)
        numbers = given.astype(np.result_type(given.dtype, np.float32))
        numbers[:, ~present] = np.nan
        warped = np.empty(pixels.shape, numbers.dtype)
        anywhere = CRS.from_epsg(3857)
        reproject(
            numbers,
            warped,
            src_transform=own.part(*there).transform,
            dst_transform=target.transform,
            src_crs=own.crs or anywhere,
            dst_crs=target.crs or anywhere,
            src_nodata=np.nan,
            dst_nodata=np.nan,
            resampling=self._resampling,
            # GDAL would work these three out from the window, and windows would disagree where they overlap.
            tolerance=1e-6,
            XSCALE=1 / self._scale[1],
            YSCALE=1 / self._scale[0],
        )
        valid[...] = ~np.isnan(warped).any(axis=0)
        warped[:, ~valid] = 0
        if given.dtype.kind != "f":  # As gdalwarp would store them.
            warped = np.floor(warped + 0.5).clip(np.iinfo(given.dtype).min, np.iinfo(given.dtype).max)
        pixels[...] = warped


class Stack:
    def __init__(self, source: Source, reads: list[Read]) -> None:
        self._source, self._reads = source, reads
        self._placements = [
            _Placement(layer, read, source.frame, source.resampling)
            for layer, read in zip(source.layers, reads, strict=True)
        ]

    def read(self, reader: int, rect: Rect, pixels: NDArray[Any], mask: NDArray[np.uint8] | None) -> None:
        if self._source.direct:
            top, left = self._source.frame.origin
            self._reads[0](reader, shifted(rect, int(top), int(left)), pixels, mask)
            return
        assert mask is not None
        mask[...] = 1
        for placement, places in zip(self._placements, self._source.places, strict=True):
            own, valid = np.zeros((len(places), *mask.shape), pixels.dtype), np.zeros(mask.shape, bool)
            (placement.warp if placement.offset is None else placement.copy)(reader, rect, own, valid)
            pixels[places] = own
            mask &= valid
