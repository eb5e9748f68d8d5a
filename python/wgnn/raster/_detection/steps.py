"""A run whose output is a detector's boxes: the order of its steps."""

import logging
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgnn.raster._detection.boxes import BOX, Decoder
from wgnn.raster._detection.geojson import write_geojson
from wgnn.raster._detection.job import DetectionJob
from wgnn.raster._detection.suppression import Windows, across_windows
from wgnn.raster._draft import Draft
from wgnn.raster._grid import overlap
from wgnn.raster._input.area import Area
from wgnn.raster._input.frame import Frame
from wgnn.raster._metadata import Metadata
from wgnn.raster._output.product import Product
from wgnn.raster._ports import channels_last, fixed_sizes, required
from wgnn.raster._publish import Destination
from wgnn.raster._run import Run

_SIDE, _THRESHOLD, _IOU, _OVERLAP = 640, 0.25, 0.45, 0.25
_STRIDE = 32  # Of YOLO's coarsest grid.
_FOR_PIXELS = ("argmax", "dtype", "nodata", "output_scale", "cog", "preview")


def _window_and_batch(run: Run) -> tuple[tuple[int, int], int]:
    ports, tile = required(run.model), run.recipe.tile
    sizes = (fixed_sizes(ports[0]) or [None] * 4) if len(ports) == 1 else []
    if len(sizes) not in (3, 4):
        raise ValueError("a detector has to take one image, and no other input")
    declared = sizes[-3:-1] if channels_last(sizes[-3:], run.recipe.channels) else sizes[-2:]
    usual = [tile, tile] if tile else Metadata(run.model).image_size() or [_SIDE, _SIDE]
    rows, columns = declared[0] or usual[0], declared[1] or usual[1]
    if tile and tile not in (rows, columns):
        warnings.warn(f"the model needs windows of {rows} x {columns} pixels rather than {tile}", stacklevel=4)
    return (rows, columns), 1 if len(sizes) == 3 else sizes[0] or run.recipe.batch or 1


def _step(side: int, halo: int | None, share: float) -> int:
    """From one window to the next."""
    step = side - (round(side * share) if halo is None else 2 * halo)
    if not 0 < step <= side:
        raise ValueError(f"windows of {side} pixels cannot overlap by {side - step}; give a smaller --halo")
    return step // _STRIDE * _STRIDE or step


def _share(name: str, given: float | None, from_metadata: Callable[[], float | None], usual: float) -> float:
    value = float((from_metadata() or usual) if given is None else given)
    if not 0 <= value <= 1:
        raise ValueError(f"{name} is {value:g}, expected a number from 0 to 1")
    return value


def _centred_in(area: Area, frame: Frame, batches: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """The boxes whose centres lie on one of the area's pixels."""

    def holds(left: float, top: float, right: float, bottom: float) -> bool:
        row, column = math.floor((top + bottom) / 2), math.floor((left + right) / 2)
        pixel = overlap((slice(row, row + 1), slice(column, column + 1)), area.rect)
        return pixel is not None and bool(area.inside(frame.part(*pixel)).all())

    for boxes in batches:
        yield boxes[np.array([holds(*corners) for corners in boxes["corners"]], bool)]


def write_detections(
    run: Run, product: Product, place: Destination, draft: Draft, layout: str | None, iou: float | None
) -> None:
    for name in _FOR_PIXELS:
        if getattr(product, name) is not None and getattr(product, name) is not False:
            raise ValueError(f"--{name.replace('_', '-')} is for pixels, and the output is a file of boxes")

    metadata, names, colours = Metadata(run.model), product.names(run.model), product.colours()
    threshold = _share("threshold", product.threshold, metadata.score_threshold, _THRESHOLD)
    iou = _share("iou", iou, metadata.iou_threshold, _IOU)
    decoder = Decoder.of(run.model, layout, product.model_output, names, threshold)
    size, batch = _window_and_batch(run)
    share = _OVERLAP if run.recipe.halo is not None else max(metadata.overlap() or 0, _OVERLAP)
    steps = _step(size[0], run.recipe.halo, share), _step(size[1], run.recipe.halo, share)

    identity = run.identity() | {"the detector": asdict(decoder), "iou": iou}
    source, area = run.source, run.area
    if area:
        part = area.with_context(source.frame.size, size, steps, size)
        source, area = replace(source, frame=source.frame.part(*part)), area.within(part)
    windows = Windows.covering(source.frame.size, size, steps)
    job = DetectionJob(source, run.recipe, windows, decoder, iou, batch)
    draft.begin(identity, {"window": size, "steps": steps}, header_bytes=0)
    margin = -(-max(size) // min(steps))
    run.fill(job, [draft], area.blocks_outside(windows.grid, source.frame, margin) if area else set())

    found = across_windows(((block, np.frombuffer(draft.part(block, 0), BOX)) for block in sorted(draft.done)), windows)
    path = draft.folder / "finished"
    count = write_geojson(
        path, _centred_in(area, source.frame, found) if area else found, run.reference, source.frame, names, colours
    )
    place.publish(path)
    logging.getLogger(__name__).info("objects with a score of %g or more: %d", threshold, count)
