"""The part of a raster that is asked for: a window, bounds or a polygon."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import features
from rasterio.crs import CRS
from rasterio.warp import transform_geom

from wgnn.raster._grid import Block, Grid, Rect, overlap, shifted
from wgnn.raster._input.frame import Frame

_ROUNDING = 1e-6  # Of a coordinate that is meant to lie on a pixel's edge.


@dataclass(frozen=True)
class Area:
    rect: Rect  # In a frame's pixels.
    polygons: list[dict[str, Any]]  # In its CRS. With none, all of the rectangle is wanted.

    def inside(self, frame: Frame, touched: bool = False) -> NDArray[np.bool_]:
        """Which of any frame's pixels have their centres in a polygon, or are touched by one."""
        if not self.polygons:
            return np.ones(frame.size, bool)
        return np.asarray(features.geometry_mask(self.polygons, frame.size, frame.transform, touched, invert=True))

    def with_context(
        self, size: Sequence[int], margin: Sequence[int], unit: Sequence[int], least: Sequence[int]
    ) -> Rect:
        """The part of a raster to run on. It has lost whole units at each end, so strides fall as they would on all."""
        sides = []
        for wanted, whole, context, step, shortest in zip(self.rect, size, margin, unit, least, strict=True):
            start = max(0, min(wanted.start - context, whole - shortest)) // step * step
            end = max(wanted.stop + context, start + shortest)
            sides.append(slice(start, whole - max(0, whole - end) // step * step))
        return sides[0], sides[1]

    def within(self, part: Rect) -> "Area":
        return replace(self, rect=shifted(self.rect, -part[0].start, -part[1].start))

    def rescaled(self, finer: Sequence[int], coarser: Sequence[int], size: Sequence[int]) -> "Area":
        """In the pixels of an output, of which it takes all that it touches."""
        rows, columns = (
            slice(min(side.start * more // fewer, most - 1), min(-(-side.stop * more // fewer), most))
            for side, more, fewer, most in zip(self.rect, finer, coarser, size, strict=True)
        )
        return replace(self, rect=(rows, columns))

    def blocks_outside(self, grid: Grid, frame: Frame, margin: int = 0) -> set[Block]:
        """Those that are more than `margin` blocks from the area. The frame is that of the grid's pixels."""
        sides = grid.rows.side, grid.columns.side
        coarse = frame.rescaled(*sides, (-(-frame.size[0] // sides[0]), -(-frame.size[1] // sides[1])))
        touched = np.zeros((grid.rows.blocks, grid.columns.blocks), bool)
        for row, column in np.argwhere(self.inside(coarse, touched=True)).tolist():
            row, column = grid.rows.block_at(row * sides[0]), grid.columns.block_at(column * sides[1])
            if overlap(grid.pixels((row, column)), self.rect):
                touched[max(row - margin, 0) : row + margin + 1, max(column - margin, 0) : column + margin + 1] = True
        return {(row, column) for row, column in np.argwhere(~touched).tolist()}


def _ring(points: Any) -> list[list[float]]:
    ring = np.array(points, np.float64)
    if ring.ndim != 2 or len(ring) < 4 or ring.shape[1] < 2 or not np.isfinite(ring).all():
        raise ValueError("a ring is not a list of four or more points")
    return list(ring[:, :2].tolist())


def _polygons_in(shape: Any) -> Iterator[dict[str, Any]]:
    shape = getattr(shape, "__geo_interface__", shape)
    if shape["type"] in ("Polygon", "MultiPolygon"):
        for rings in filter(len, [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]):
            yield {"type": "Polygon", "coordinates": [_ring(ring) for ring in rings]}
    parts = shape.get("features") or shape.get("geometries") or [shape.get("geometry")]
    for part in filter(None, parts):
        yield from _polygons_in(part)


def _bounds_of(polygons: list[dict[str, Any]]) -> NDArray[np.float64]:
    each = np.array([features.bounds(polygon) for polygon in polygons], np.float64)
    return np.concatenate([each[:, :2].min(axis=0), each[:, 2:].max(axis=0)])


def _read_polygons(given: Any, frame: Frame) -> list[dict[str, Any]]:
    is_file = isinstance(given, (str, os.PathLike))
    name = os.fspath(given) if is_file else "polygon"
    try:
        shape = json.loads(Path(given).read_bytes()) if is_file else getattr(given, "__geo_interface__", given)
        polygons = list(_polygons_in(shape))
        if not polygons:
            raise ValueError("it has no polygon")
        named = shape["crs"]["properties"]["name"] if shape.get("crs") else getattr(given, "crs", None)
        in_degrees = (np.abs(_bounds_of(polygons)) <= (360, 90, 360, 90)).all()
        crs = CRS.from_user_input(named or "OGC:CRS84") if named or in_degrees else frame.crs
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as failure:
        raise ValueError(f"cannot take {name} as a GeoJSON polygon: {failure}") from None
    if not frame.located or not frame.crs:
        raise ValueError("the raster has no CRS and transform to place a polygon by; give a window instead")
    return polygons if crs == frame.crs else [transform_geom(crs, frame.crs, polygon) for polygon in polygons]


def _four(name: str, given: Any) -> list[float]:
    numbers = [float(number) for number in (given.flatten() if hasattr(given, "flatten") else given)]
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{name} is {given}, expected four numbers")
    return numbers


def choose_area(frame: Frame, window: Any, bounds: Any, polygon: Any) -> Area | None:
    given = [
        name for name, value in {"window": window, "bounds": bounds, "polygon": polygon}.items() if value is not None
    ]
    if not given:
        return None
    if len(given) > 1:
        raise ValueError(f"{given[0]} and {given[1]} exclude each other")
    polygons = [] if polygon is None else _read_polygons(polygon, frame)
    if window is not None:
        left, top, width, height = _four("window", window)
        x, y = np.array([left, left + max(width, 0)]), np.array([top, top + max(height, 0)])
    else:
        west, south, east, north = _four(given[0], _bounds_of(polygons) if polygons else bounds)
        x, y = frame.from_ground([west, west, east, east], [south, north, south, north])
    rows, columns = (slice(math.floor(at.min() + _ROUNDING), math.ceil(at.max() - _ROUNDING)) for at in (y, x))
    rect = overlap((rows, columns), (slice(0, frame.size[0]), slice(0, frame.size[1])))
    if rect is None:
        raise ValueError(f"no pixel of the raster lies within the {given[0]}")
    return Area(rect, polygons)
