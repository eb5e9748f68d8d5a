"""Non-maximum suppression, within a window and across the seams between windows.

Windows overlap, so an object near a seam is seen whole by one and whole or in part by its neighbours. First each window
drops the boxes that a neighbour sees better. The rest are compared where both windows can see them: two boxes that
agree there are one object. A whole box is kept rather than a truncated one, and the pieces of an object that is
larger than the overlap are joined. Only the boxes along the seams that are still open are held in memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgnn.raster._grid import Axis, Block, Grid

Array = NDArray[Any]

_EDGE = 2  # A box that comes within this many pixels of a window's edge may be truncated by it.
_SAME_CLASS, _OTHER_CLASS = 0.5, 0.7  # The overlaps above which two windows' boxes are one object.


@dataclass(frozen=True)
class Windows:
    """Equal windows from the raster's corner on. The last overhang it, so that strides line up in all."""

    size: tuple[int, int]
    grid: Grid  # A block for each, which is as long as the step between them.

    @classmethod
    def covering(cls, raster: tuple[int, int], size: tuple[int, int], steps: tuple[int, int]) -> "Windows":
        axes = [
            Axis(size=length, cell=step, cells=1 + max(0, -(-(length - side) // step)), step=1, tile=step)
            for length, side, step in zip(raster, size, steps, strict=True)
        ]
        return cls(size, Grid(*axes))

    @property
    def steps(self) -> Array:
        """(x, y), as are all the arrays here."""
        return np.array([self.grid.columns.cell, self.grid.rows.cell])

    def view(self, block: Block) -> Array:
        """The corners of the part of the raster that a window sees."""
        start = self.steps * block[::-1]
        return np.concatenate(
            [start, np.minimum(start + self.size[::-1], (self.grid.columns.size, self.grid.rows.size))]
        )

    def neighbours(self, block: Block) -> Array:
        """Whether there is a window to the left, above, to the right and below."""
        place = np.array(block[::-1])
        return np.concatenate([place > 0, place + 1 < (self.grid.columns.cells, self.grid.rows.cells)])


def _clipped(corners: Array, view: Array) -> Array:
    return np.asarray(np.clip(corners, view[..., [0, 1, 0, 1]], view[..., [2, 3, 2, 3]]))


def _area(corners: Array) -> Array:
    return np.asarray((corners[..., 2:] - corners[..., :2]).prod(axis=-1))


def _iou(first: Array, second: Array) -> Array:
    shared = _area(_clipped(first, second))
    return np.asarray(shared / np.maximum(_area(first) + _area(second) - shared, 1e-12))


def _hull(corners: Array) -> Array:
    return np.concatenate([corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)])


def _suppressed(boxes: Array, iou: float) -> Array:
    """The usual greedy suppression, class by class."""
    boxes = boxes[np.argsort(-boxes["score"], kind="stable")]
    corners, labels, alive = np.ascontiguousarray(boxes["corners"]), boxes["label"], np.ones(len(boxes), bool)
    for best in range(len(boxes)):
        if alive[best]:
            rest = np.s_[best + 1 :]
            alive[rest] &= (labels[rest] != labels[best]) | (_iou(corners[rest], corners[best]) <= iou)
    return np.asarray(boxes[alive])


def within_window(boxes: Array, windows: Windows, block: Block, iou: float) -> Array:
    """From a window's own pixels to the raster's, without the boxes that another here or a neighbour improves on."""
    view, has_neighbour = windows.view(block), windows.neighbours(block)
    boxes = _suppressed(boxes, iou)
    corners = boxes["corners"] = _clipped(boxes["corners"] + np.tile(view[:2], 2), view)
    overlaps = np.tile(windows.size[::-1] - windows.steps, 2)
    # From each edge of the window, to the box's nearer side and to its further one.
    near, far = np.abs(corners - view), np.abs(corners[:, [2, 3, 0, 1]] - view)
    truncated = has_neighbour & (near < _EDGE)
    seen_next_door = has_neighbour & (far < overlaps - _EDGE)
    lacks_context = truncated | ((near + far) / 2 < overlaps / 4)
    boxes["truncated"] = truncated.any(axis=1)
    return np.asarray(boxes[(_area(corners) > 0) & ~(seen_next_door & lacks_context).any(axis=1)])


def _united(boxes: Array, views: Array) -> tuple[Any, Array]:
    """The one box for several sightings of an object, and the view that it stands for."""
    if boxes["truncated"].all():
        box = boxes[[boxes["score"].argmax()]]
        box["corners"] = _hull(boxes["corners"])
        return box[0], _hull(views)
    clearance = np.abs(boxes["corners"] - views).min(axis=1)
    best = np.where(boxes["truncated"], -1, clearance).argmax()
    return boxes[best], views[best]


def across_windows(sightings: Iterable[tuple[Block, Array]], windows: Windows) -> Iterator[Array]:
    """Takes each window's boxes, row by row, and gives each object once, as soon as no later window can see it."""
    held: Array | None = None
    views = np.zeros((0, 4))
    for block, boxes in sightings:
        view, boxes = windows.view(block), boxes.copy()
        held = boxes[:0] if held is None else held
        own_views, matched = np.tile(view.astype(float), (len(boxes), 1)), np.zeros(len(held), bool)
        near = np.flatnonzero(_area(_clipped(held["corners"], view)) > 0)
        seen_here = _clipped(held["corners"][near], view)
        for index in range(len(boxes) if near.size else 0):
            overlap = _iou(seen_here, _clipped(boxes["corners"][index], views[near]))
            same_class = held["label"][near] == boxes["label"][index]
            fits = ~matched[near] & (overlap > np.where(same_class, _SAME_CLASS, _OTHER_CLASS))
            if fits.any():
                # It is at most one of the whole boxes, but may complete any number of pieces.
                best = np.where(fits, overlap + same_class, 0).argmax()
                same = near[(fits & same_class & held["truncated"][near]) | (np.arange(len(near)) == best)]
                matched[same] = True
                boxes[index], own_views[index] = _united(
                    np.append(held[same], boxes[index]), np.vstack([views[same], view])
                )
        held, views = np.concatenate([held[~matched], boxes]), np.concatenate([views[~matched], own_views])
        right, bottom = held["corners"][:, 2:].T
        next_left, next_top = view[:2] + windows.steps
        is_open = (bottom > next_top) | ((right > next_left) & (bottom > view[1]))
        yield held[~is_open]
        held, views = held[is_open], views[is_open]
    if held is not None:
        yield held
