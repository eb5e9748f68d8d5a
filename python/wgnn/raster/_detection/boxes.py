"""Reads the boxes of one window from a detector's outputs, in any of the usual layouts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgnn.model import Model
from wgnn.raster._metadata import Metadata

Array = NDArray[Any]

# corners are left, top, right and bottom, in pixels. A truncated box touches an edge that its window shares.
BOX = np.dtype([("corners", "<f8", 4), ("score", "<f4"), ("label", "<i4"), ("truncated", "?")])
LAYOUTS = ("yolov5", "yolov8", "boxes")

_DEEPNESS_LAYOUTS = {"yolo_v5_or_v7_default": "yolov5", "yolo_v6": "yolov5", "yolo_v9": "yolov8"}
_LARGEST_FRACTION = 4  # Coordinates that never pass this are shares of the window rather than pixels.


def _from_centres(rows: Array) -> Array:
    return np.concatenate([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], axis=1)


def _look_like_corners(table: Array) -> bool:
    """YOLOv5 has six columns too if it has one class, but its centres are not all less than its sizes."""
    return table.shape[1] == 6 and not (table[:, 2:4] < table[:, :2]).any() and not (table[:, 5] % 1 > 0).any()


def _per_window(output: Array) -> Array:
    return output[0] if output.ndim > 1 and len(output) == 1 else output


def _output_of_corners(outputs: Mapping[str, Array]) -> str | None:
    """Four scores, or the scores of four classes, have a last axis of 4 too."""
    fitting = [name for name, each in outputs.items() if each.ndim in (2, 3) and each.shape[-1] == 4]

    def likelihood(name: str) -> tuple[int, bool, float]:
        return outputs[name].size, "box" in name.lower(), float(outputs[name].max(initial=0))

    return max(fitting, key=likelihood, default=None)


@dataclass(frozen=True)
class Decoder:
    layout: str | None  # One of LAYOUTS, or None if the output has to tell.
    output: str | None
    classes: int | None  # How many have names.
    background: int | None  # A class that is no object.
    has_extras: bool  # Mask coefficients or key points follow the scores.
    threshold: float

    @classmethod
    def of(
        cls, model: Model, layout: str | None, output: str | None, names: Mapping[int, str], threshold: float
    ) -> "Decoder":
        if layout not in (None, *LAYOUTS):
            raise ValueError(f"detector is {layout!r}, expected one of {', '.join(LAYOUTS)}")
        if output is not None and output not in [port.name for port in model.outputs]:
            raise ValueError(f"the model has no output {output!r}")
        metadata = Metadata(model)
        kind = f"{metadata.word('task')} {metadata.word('det_type')}"
        if "obb" in kind:
            raise ValueError("the model gives rotated boxes, and wgnn reads only upright ones")
        if layout is None and metadata.suppresses_itself():
            layout = "boxes"
        elif layout is None:
            layout = "yolov8" if "yolo_ultralytics" in kind else _DEEPNESS_LAYOUTS.get(metadata.word("det_type"))
        background = next((number for number, name in names.items() if name.strip("_").lower() == "background"), None)
        return cls(layout, output, len(names) or None, background, "segment" in kind or "pose" in kind, threshold)

    def _best_class(self, scores: Array) -> tuple[Array, Array]:
        """Each box's score and label. Under a softmax, as SSD has, the first class is the background."""
        scores = scores.copy()
        is_softmax = scores.shape[1] > 1 and len(scores) > 100 and np.allclose(scores.sum(axis=1), 1, atol=1e-2)
        background = 0 if self.background is None and is_softmax and np.median(scores[:, 0]) > 0.5 else self.background
        if background is not None and background < scores.shape[1]:
            scores[:, background] = 0
        return scores.max(axis=1), scores.argmax(axis=1)

    def _from_table(self, table: Array) -> tuple[Array, Array, Array]:
        """One output has it all: a row for each box, or as YOLOv8 has it, a column."""
        rows, columns = table.shape
        widths = () if self.classes is None or self.has_extras else (4 + self.classes, 5 + self.classes, 6)
        layout = self.layout
        has_row_per_class = self.classes is not None and rows == 4 + self.classes
        if layout is None and not has_row_per_class and _look_like_corners(table):
            layout = "boxes"
        if layout == "boxes":
            if columns < 6:
                raise ValueError(
                    f"the output is {rows} x {columns}, expected left, top, right, bottom, score and class"
                )
            return table[:, :4], table[:, 4], table[:, 5]
        by_columns = 4 < rows < columns or columns < 5  # There are usually far more boxes than classes.
        if (rows in widths) != (columns in widths):
            by_columns = rows in widths
        table = table.T if by_columns else table
        if layout is None:
            is_counted = self.classes is not None and table.shape[1] - self.classes in (4, 5) and not self.has_extras
            has_objectness = table.shape[1] - (self.classes or 0) == 5 if is_counted else not by_columns
            layout = "yolov5" if has_objectness else "yolov8"
        if table.shape[1] < 5:
            raise ValueError(f"the output is {rows} x {columns}, which has no room for a box and its score")
        scores = table[:, 4:]
        if layout == "yolov5" and scores.shape[1] > 1:
            scores = scores[:, :1] * scores[:, 1:]
        return _from_centres(table), *self._best_class(scores[:, : self.classes] if self.has_extras else scores)

    def _from_several(self, corners: Array, others: list[Array]) -> tuple[Array, Array, Array]:
        """The corners are one output, the scores another, and the labels perhaps a third."""
        labels = next((each for each in others if each.dtype.kind in "iu" and each.size == len(corners)), None)
        floats = [each for each in others if each.dtype.kind == "f"]
        scores = next((each for each in floats if each.size == len(corners) or len(corners) in each.shape), None)
        if scores is None:
            raise ValueError("the model gives boxes, but no output has a score for each")
        if not len(corners):
            return corners, np.zeros(0), np.zeros(0)
        if scores.size > len(corners):
            return corners, *self._best_class(scores if len(scores) == len(corners) else scores.T)
        if labels is None:
            labels = next((each for each in floats if each is not scores and each.size == scores.size), None)
            if labels is not None and not (scores % 1).any() and (labels % 1).any():
                scores, labels = labels, scores
        return corners, scores.ravel(), np.zeros(len(corners)) if labels is None else labels.ravel()

    def decode(self, outputs: Mapping[str, Array], window: tuple[int, int]) -> Array:
        """The boxes that reach the threshold, from the outputs for one window."""
        first = outputs[self.output] if self.output else next(iter(outputs.values()))
        name = _output_of_corners(outputs) if len(outputs) > 1 and self.layout in (None, "boxes") else None
        if name is not None:
            others = [_per_window(each) for key, each in outputs.items() if key != name]
            corners, scores, labels = self._from_several(outputs[name].reshape(-1, 4), others)
        elif first.ndim == 2 or (first.ndim == 3 and len(first) == 1):
            corners, scores, labels = self._from_table(first.reshape(first.shape[-2:]).astype(np.float32))
        else:
            raise ValueError(f"the model's output has the shape {first.shape}, so it holds no boxes; write a .tif")
        if ((np.abs(scores - 0.5) > 0.51) & (scores != -1)).any():  # Some pad their lists with -1.
            raise ValueError(
                f"the model's scores run from {np.nanmin(scores):g} to {np.nanmax(scores):g}, expected 0 to 1; "
                "check --detector"
            )
        if not (np.abs(corners) > _LARGEST_FRACTION).any():
            corners = corners * np.tile(window[::-1], 2)
        kept = (scores >= self.threshold) & (scores > 0) & np.isfinite(corners).all(axis=1)
        kept &= (corners[:, 2:] > corners[:, :2]).all(axis=1)
        boxes = np.zeros(kept.sum(), BOX)
        boxes["corners"], boxes["score"], boxes["label"] = corners[kept], scores[kept], labels[kept]
        return boxes
