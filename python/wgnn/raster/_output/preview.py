"""Draws a raster as a small picture."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.io import MemoryFile

from wgnn.raster._gdal import open_raster
from wgnn.raster._output.product import Colour

_SIDE = 1024


def _stretched(plane: NDArray[Any], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The middle 96% of the values fill the range of greys, unless those are all alike."""
    values = plane[valid].astype(np.float64)
    grey = np.zeros(plane.shape, np.uint8)
    if values.size:
        low, high = np.percentile(values, [2, 98])
        low, high = (low, high) if low < high else (values.min(), values.max())
        grey[valid] = np.rint(255 * np.clip((values - low) / (high - low or 1), 0, 1))
    return grey


def render(path: str | os.PathLike[str], colour: Callable[[int], Colour] | None) -> NDArray[np.uint8]:
    """[4, rows, columns]: classes in colours, three bands or more as RGB, else the last in grey. Gaps are clear."""
    with open_raster(path) as dataset:
        shown = list(dataset.indexes[:3] if dataset.count >= 3 else dataset.indexes[-1:])
        shrink = max(1, max(dataset.shape) / _SIDE)
        pixels = dataset.read(shown, out_shape=(len(shown), *(max(1, round(size / shrink)) for size in dataset.shape)))
        valid = np.isfinite(pixels).all(axis=0) & dataset.read_masks(shown, out_shape=pixels.shape).any(axis=0)
    picture = np.empty((4, *valid.shape), np.uint8)
    if colour:
        numbers, places = np.unique(np.where(valid, pixels[0], 0), return_inverse=True)
        picture[:3] = np.array([colour(int(number)) for number in numbers]).T[:, places.reshape(valid.shape)]
    else:
        picture[:3] = [_stretched(plane, valid) for plane in pixels]
    picture[3] = 255 * valid
    return picture


def as_png(picture: NDArray[np.uint8]) -> bytes:
    bands, height, width = picture.shape
    anywhere = Affine.scale(2)  # rasterio warns of a file with no transform.
    with MemoryFile() as file:
        with file.open(driver="PNG", count=bands, height=height, width=width, dtype="uint8", transform=anywhere) as png:
            png.write(picture)
        return bytes(file.read())
