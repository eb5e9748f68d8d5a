"""Which of an input's pixels a nodata value marks as missing."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


def representable(value: float, kind: np.dtype[Any]) -> float | None:
    """The value as a pixel of this type holds it, or None if none can."""
    if kind.kind == "f":
        with np.errstate(over="ignore"):
            rounded = float(kind.type(value))
        return rounded if math.isfinite(rounded) or not math.isfinite(value) else None
    return float(value) if np.iinfo(kind).min <= value <= np.iinfo(kind).max and value == int(value) else None


@dataclass(frozen=True)
class Nodata:
    value: float | None = None
    rule: str = "all"  # Whether "all" of a pixel's bands have to have the value, or "any".

    @classmethod
    def of(cls, value: float | None, stored: np.dtype[Any], rule: str | None) -> "Nodata":
        if rule not in (None, "all", "any"):
            raise ValueError(f"missing is {rule!r}, expected one of all, any")
        value = None if value is None or math.isnan(value) else representable(value, stored)
        # Real pixels are often 0 or 255 in one band. They are never -9999, and that must not reach the model.
        return cls(value, rule or ("all" if not value or stored.itemsize == 1 else "any"))

    def snap(self, pixels: NDArray[Any]) -> None:
        """Gives the exact value to the floats that GDAL takes for it, since a tag has often lost digits.

        They are those within a few roundings of it, and those that are so huge that their sum with it overflows.
        """
        if not self.value or not math.isfinite(self.value) or pixels.dtype.kind != "f" or pixels.itemsize < 4:
            return
        value = pixels.dtype.type(self.value)
        for plane in pixels:
            with np.errstate(over="ignore", invalid="ignore"):
                plane[np.abs(plane - value) < np.abs(plane + value) * (2 * np.finfo(np.float32).eps)] = value

    def valid(self, pixels: NDArray[Any]) -> NDArray[np.bool_]:
        """For pixels [band, row, column] that have been snapped."""
        found = np.isfinite(pixels).all(axis=0) if pixels.dtype.kind == "f" else np.ones(pixels.shape[1:], bool)
        if self.value is not None:
            matches = pixels == pixels.dtype.type(self.value)
            found &= ~(matches.all(axis=0) if self.rule == "all" else matches.any(axis=0))
        return np.asarray(found)
