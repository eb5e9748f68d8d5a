"""A grid of pixels on the ground, and the choice of the one on which the model runs."""

import logging
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import rasterio.warp
from numpy.typing import ArrayLike, NDArray
from rasterio import Affine

from wgnn.raster._gdal import transform_of

Points = tuple[NDArray[np.float64], NDArray[np.float64]]

_EARTH_METRES = 6_371_000
_MOST_ENLARGEMENT = 4  # Enlarging a raster further for a model's sake multiplies the work, and adds no detail.
_LONGEST_SIDE = 1 << 30  # That the tiler takes.
_SAME_PLACE = 1e-3  # In pixels.


def _apply(transform: Affine, x: ArrayLike, y: ArrayLike) -> Points:
    a, b, c, d, e, f = transform[:6]
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    return a * x + b * y + c, d * x + e * y + f


@dataclass(frozen=True)
class Frame:
    """A view of some dataset's grid: it may start elsewhere, and have pixels of another size."""

    crs: Any
    base: Affine  # The dataset's transform.
    size: tuple[int, int]
    origin: tuple[float, float] = (0, 0)  # (row, column), in the dataset's pixels,
    step: tuple[float, float] = (1, 1)  # as is the size of a pixel.

    @classmethod
    def of(cls, dataset: Any) -> "Frame":
        return cls(dataset.crs, transform_of(dataset), dataset.shape)

    @property
    def located(self) -> bool:
        return bool(self.base != Affine.identity())

    @property
    def transform(self) -> Affine:
        (down, across), (a, b, _, d, e, _) = self.step, self.base[:6]
        x, y = _apply(self.base, self.origin[1], self.origin[0])
        return Affine(a * across, b * down, float(x), d * across, e * down, float(y))

    @property
    def pixel(self) -> tuple[float, float]:
        """A pixel's height and width, in the units of the CRS."""
        a, b, _, d, e, _ = self.transform[:6]
        return math.hypot(b, e), math.hypot(a, d)

    def part(self, rows: slice, columns: slice) -> "Frame":
        origin = self.origin[0] + rows.start * self.step[0], self.origin[1] + columns.start * self.step[1]
        return replace(self, origin=origin, size=(rows.stop - rows.start, columns.stop - columns.start))

    def rescaled(self, down: float, across: float, size: tuple[int, int]) -> "Frame":
        return replace(self, step=(self.step[0] * down, self.step[1] * across), size=size)

    def to_ground(self, columns: ArrayLike, rows: ArrayLike) -> Points:
        return _apply(self.transform, columns, rows)

    def from_ground(self, x: ArrayLike, y: ArrayLike) -> Points:
        return _apply(~self.transform, x, y)

    def to_pixels_of(self, other: "Frame", columns: ArrayLike, rows: ArrayLike) -> Points:
        x, y = self.to_ground(columns, rows)
        if self.crs != other.crs:
            x, y = rasterio.warp.transform(self.crs, other.crs, x.ravel(), y.ravel())
        return other.from_ground(x, y)

    def offset_in(self, other: "Frame") -> tuple[int, int] | None:
        """The (row, column) of this frame's first pixel in the other, if their pixels coincide."""
        if self.crs != other.crs:
            return None
        corners = np.array([[0, self.size[1], 0], [0, 0, self.size[0]]])
        shifts = np.array(self.to_pixels_of(other, *corners)) - corners
        whole = np.rint(shifts[:, :1])
        return (int(whole[1, 0]), int(whole[0, 0])) if np.abs(shifts - whole).max() < _SAME_PLACE else None

    def scale_in(self, other: "Frame") -> tuple[float, float]:
        """The height and width of this frame's middle pixel, in the other's pixels."""
        row, column = self.size[0] / 2, self.size[1] / 2
        x, y = self.to_pixels_of(other, [column, column, column + 1], [row, row + 1, row])
        return math.hypot(x[1] - x[0], y[1] - y[0]), math.hypot(x[2] - x[0], y[2] - y[0])

    def footprint_in(self, other: "Frame", margin: int = 0) -> tuple[slice, slice] | None:
        """The other's pixels that lie under this frame or within a margin of it, or None if there are none."""
        lattice = np.meshgrid(np.linspace(0, self.size[1], 17), np.linspace(0, self.size[0], 17))
        x, y = self.to_pixels_of(other, *lattice)
        sides = []
        for places, size in zip((y[np.isfinite(y)], x[np.isfinite(x)]), other.size, strict=True):
            if not places.size:
                return None
            first, end = math.floor(places.min() + _SAME_PLACE), math.ceil(places.max() - _SAME_PLACE)
            sides.append(slice(max(first - margin, 0), min(end + margin, size)))
        return (sides[0], sides[1]) if all(side.start < side.stop for side in sides) else None


def finest(frames: Sequence[Frame], names: Sequence[str]) -> int:
    """The first of those with the smallest pixels. All have to lie in one place, or else be alike."""
    for frame, name in zip(frames[1:], names[1:], strict=True):
        if (frame.located, bool(frame.crs)) != (frames[0].located, bool(frames[0].crs)):
            raise ValueError(f"of {names[0]} and {name}, only one has a CRS and a transform, so they cannot be stacked")
        if not frame.located and frame.size != frames[0].size:
            raise ValueError(f"{names[0]} and {name} differ in size, and have no transforms to line them up by")
    areas = [1, *(math.prod(frame.scale_in(frames[0])) for frame in frames[1:])]
    # The same resolution comes out a little different in a neighbouring zone.
    best = next(index for index, area in enumerate(areas) if area <= 1.02 * min(areas))
    for frame, name in zip(frames, names, strict=True):
        if frame is not frames[best] and not frames[best].footprint_in(frame):
            raise ValueError(f"{name} does not overlap {names[best]}")
    return best


def _resampled(frame: Frame, height: float, width: float) -> Frame:
    down, across = height / frame.pixel[0], width / frame.pixel[1]
    return frame.rescaled(down, across, (max(1, round(frame.size[0] / down)), max(1, round(frame.size[1] / across))))


def at_resolution(frame: Frame, resolution: float) -> Frame:
    """resolution is in the units of the CRS."""
    if not 0 < resolution < math.inf:
        raise ValueError(f"resolution is {resolution}, expected a positive number or 'native'")
    if not frame.located:
        raise ValueError("the raster has no transform, and so no resolution to change")
    if frame.crs and frame.crs.is_geographic and resolution > frame.pixel[0] * frame.size[0]:
        raise ValueError(f"a resolution of {resolution:g} degrees, the unit of the raster's CRS, leaves no pixels")
    resampled = _resampled(frame, resolution, resolution)
    if max(resampled.size) > _LONGEST_SIDE:
        raise ValueError(f"a resolution of {resolution:g} makes the raster {max(resampled.size)} pixels long")
    return resampled


def at_models_resolution(frame: Frame, metres: float) -> Frame:
    trained = f"the model's resolution is {100 * metres:g} cm a pixel"
    if not frame.located or not frame.crs:
        warnings.warn(f"{trained}; the raster's is unknown, and is assumed to be the same", stacklevel=4)
        return frame
    north = east = frame.crs.units_factor[1]  # Metres, or radians, in a unit.
    if frame.crs.is_geographic:
        latitude = float(frame.to_ground(frame.size[1] / 2, frame.size[0] / 2)[1]) * north
        north, east = north * _EARTH_METRES, east * _EARTH_METRES * math.cos(latitude)
    own = frame.pixel[0] * north, frame.pixel[1] * east
    if all(math.isclose(side, metres, rel_tol=0.01) for side in own):
        return frame
    if min(own) > _MOST_ENLARGEMENT * metres:
        coarse = f"the raster's {100 * min(own):g} cm is far coarser, and is used as it is unless --resolution is given"
        warnings.warn(f"{trained}; {coarse}", stacklevel=4)
        return frame
    logging.getLogger(__name__).info("%s, so the raster is resampled; --resolution native prevents that", trained)
    return _resampled(frame, metres / north, metres / east)
