"""Reads the metadata that models carry if they come from Ultralytics, or were made for the Deepness QGIS plug-in."""

import ast
import json
import math
from collections.abc import Callable
from typing import Any, TypeVar

from wgnn.model import Model

_T = TypeVar("_T")
_MODEL_TYPES = ("segmentor", "regressor", "superresolution", "detector")


def _numbers(value: Any) -> list[float]:
    return [float(item) for item in (value if isinstance(value, (list, tuple)) else [value])]


def _side(value: Any) -> int:
    if int(value) != float(value) or int(value) < 1:
        raise ValueError(value)
    return int(value)


def _sides(value: Any) -> list[int]:
    sides = [_side(number) for number in _numbers(value)]
    return [sides[0], sides[-1]]


def _share(value: Any) -> float:
    if not 0 <= float(value) <= 1:
        raise ValueError(value)
    return float(value)


def _length(value: Any) -> float:
    if not 0 <= float(value) < math.inf:
        raise ValueError(value)
    return float(value)


class Metadata:
    """Each value is parsed when it is asked for, so that an option can stand in for a damaged one."""

    def __init__(self, model: Model) -> None:
        self._metadata = model.properties(custom=True)
        self.from_ultralytics = {"names", "stride"} <= self._metadata.keys()

    def word(self, key: str) -> str:
        return self._metadata.get(key, "").strip('" ').lower()

    def _get(self, key: str, expected: str, convert: Callable[[Any], _T]) -> _T | None:
        text = self._metadata.get(key)
        if text is None:
            return None
        try:
            try:
                value = json.loads(text)
            except ValueError:  # Some exporters write Python's notation, whose keys are bare numbers.
                value = ast.literal_eval(text.strip())
            return None if value is None else convert(value)
        except (ValueError, TypeError, SyntaxError, LookupError, OverflowError, RecursionError, MemoryError):
            raise ValueError(f"the model's metadata {key} is {text[:80]!r}, expected {expected}") from None

    def tile(self) -> int | None:
        return self._get("tiles_size", "a number of pixels", _side)

    def resolution(self) -> float | None:
        """In metres."""
        centimetres = self._get("resolution", "centimetres a pixel", _length)
        return centimetres / 100 if centimetres else None

    def output_scaling(self) -> float | None:
        return self._get("reg_output_scaling", "a number", float)

    def image_size(self) -> list[int] | None:
        return self._get("imgsz", "rows and columns", _sides)

    def overlap(self) -> float | None:
        """Of neighbouring windows, as a share of their side."""
        return self._get("tiles_overlap", "a percentage", lambda value: _share(float(value) / 100))

    def _exported_with(self, name: str) -> Any:
        return self._get("args", "a dictionary", lambda value: dict(value).get(name)) if self.from_ultralytics else None

    def score_threshold(self) -> float | None:
        return self._get("det_conf", "a number from 0 to 1", _share) or self._exported_with("conf")

    def iou_threshold(self) -> float | None:
        return self._get("det_iou_thresh", "a number from 0 to 1", _share) or self._exported_with("iou")

    def suppresses_itself(self) -> bool:
        return self.word("end2end") == "true" or bool(self._exported_with("nms"))

    def mean(self) -> list[float] | None:
        return self._get("standardization_mean", "a list of numbers", _numbers)

    def std(self) -> list[float] | None:
        return self._get("standardization_std", "a list of numbers", _numbers)

    def class_names(self, output: int) -> dict[int, str]:
        """They are a dictionary from class to name, or a list with such a dictionary for each of the outputs."""

        def convert(value: Any) -> dict[int, str]:
            if isinstance(value, list) and value and isinstance(value[0], dict):
                value = value[output]
            pairs = enumerate(value) if isinstance(value, list) else dict(value).items()
            # GDAL takes only UTF-8, and the model's bytes need not be that.
            return {int(number): str(name).encode(errors="replace").decode() for number, name in pairs}

        key = "class_names" if "class_names" in self._metadata else "names"
        return self._get(key, "a dictionary from class to name", convert) or {}

    def takes_fractions(self) -> bool:
        """Deepness and Ultralytics divide pixels by 255 before anything else, and no key says so.

        Statistics above 1 cannot be of such fractions, so a model with those was made for something else.
        """
        try:
            statistics = (self.mean() or []) + (self.std() or [])
        except ValueError:
            statistics = []
        if statistics:
            return all(abs(number) <= 1 for number in statistics)
        return self.from_ultralytics or self.word("model_type") in _MODEL_TYPES
