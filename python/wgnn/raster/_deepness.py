"""Reads the metadata that models made for the Deepness QGIS plug-in carry."""

import ast
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

_T = TypeVar("_T")
_MODEL_TYPES = ("segmentor", "regressor", "superresolution")


def _numbers(value: Any) -> list[float]:
    return [float(item) for item in (value if isinstance(value, (list, tuple)) else [value])]


def _side(value: Any) -> int:
    if int(value) != float(value) or int(value) < 1:
        raise ValueError(value)
    return int(value)


class Deepness:
    """Each value is parsed when it is asked for, so that an option can stand in for a damaged one."""

    def __init__(self, metadata: Mapping[str, str]) -> None:
        self._metadata = metadata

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

        return self._get("class_names", "a dictionary from class to name", convert) or {}

    def takes_fractions(self) -> bool:
        """Deepness divides pixels by 255 before anything else, and no key says so.

        Statistics above 1 cannot be of such fractions, so a model with those was made for something else.
        """
        try:
            statistics = (self.mean() or []) + (self.std() or [])
        except ValueError:
            statistics = []
        if statistics:
            return all(abs(number) <= 1 for number in statistics)
        return self._metadata.get("model_type", "").strip('" ').lower() in _MODEL_TYPES
