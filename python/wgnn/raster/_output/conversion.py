"""Turns what the tiler gives into the pixels of one output, and keeps account of what that loses.

The tiler gives float32 with NaN for gaps, or classes with their type's largest value, so gaps are never in doubt there.
They can be in an output that has no value to spare. So each block is stored with a Tally, and once all are in, the
tallies say whether a nodata value will do or the file needs a mask, and whether rounding has left anything.
"""

import math
import struct
import warnings
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TALLY = struct.Struct("<?ddd")


def gaps_in(given: NDArray[Any]) -> NDArray[np.bool_]:
    """For what the tiler gives."""
    return np.asarray(np.isnan(given) if given.dtype.kind == "f" else given == np.iinfo(given.dtype).max)


@dataclass(frozen=True)
class Tally:
    has_gaps: bool = False
    low: float = math.inf  # Of the valid values, before rounding.
    high: float = -math.inf
    error: float = 0  # The most by which one was changed.
    lookalikes: bytes = (
        b""  # Compressed bits, set for the valid pixels that equal the fill in a band. Empty if none do.
    )

    def to_bytes(self) -> bytes:
        return _TALLY.pack(self.has_gaps, self.low, self.high, self.error) + self.lookalikes

    @classmethod
    def from_bytes(cls, data: bytes) -> "Tally":
        has_gaps, low, high, error = _TALLY.unpack_from(data)
        return cls(has_gaps, low, high, error, data[_TALLY.size :])

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        """Its lookalikes only say whether there are any."""
        total = cls()
        for each in tallies:
            low, high, error = min(total.low, each.low), max(total.high, each.high), max(total.error, each.error)
            total = cls(total.has_gaps or each.has_gaps, low, high, error, total.lookalikes or each.lookalikes)
        return total

    def lookalikes_in(self, shape: tuple[int, int]) -> NDArray[np.bool_]:
        """For the shape of its block."""
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.lookalikes), np.uint8), count=math.prod(shape))
        return bits.reshape(shape).view(bool)


@dataclass(frozen=True)
class Conversion:
    channels: range  # Among the tiler's bands.
    argmax: bool  # These two are left to do here only if the outputs of a run differ in them.
    threshold: float | None
    classes: int  # As in a Layout.
    thresholded: bool  # Here or by the tiler.
    dtype: str
    scale: float | None
    fill: float  # What missing pixels become.
    fill_was_given: bool
    expects_gaps: bool  # In the input. A model can still give NaN where there are none.

    @property
    def bands(self) -> int:
        return 1 if self.argmax else len(self.channels)

    @property
    def fill_is_free(self) -> bool:
        """Whether no valid pixel can equal it."""
        return math.isnan(self.fill) or (self.classes > 0 and not 0 <= self.fill < self.classes)

    @property
    def marks_gaps(self) -> bool:
        """Integer values have a use for their whole range, so they give none of it up if nothing can be missing."""
        return self.fill_is_free or self.fill_was_given or self.expects_gaps

    def is_fill(self, stored: NDArray[Any]) -> NDArray[np.bool_]:
        """Which pixels equal it in any band."""
        return np.asarray((np.isnan(stored) if math.isnan(self.fill) else stored == self.fill).any(axis=0))

    def _values(self, given: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """And which of them are missing."""
        gaps = gaps_in(given)
        if self.argmax:
            return given.argmax(axis=0)[None], np.asarray(gaps.any(axis=0, keepdims=True))
        if self.threshold is not None:
            return given.astype(np.float64) > self.threshold, gaps
        return given if self.scale is None else given * np.float64(self.scale), gaps

    def convert(self, pixels: NDArray[Any]) -> tuple[NDArray[Any], Tally | None]:
        """There is no tally where nothing can be lost."""
        given, kind = pixels[self.channels.start : self.channels.stop], np.dtype(self.dtype)
        same_values = not self.argmax and self.threshold is None and self.scale is None
        same_fill = math.isnan(self.fill) if kind.kind == "f" else self.fill == np.iinfo(kind).max
        if given.dtype == kind and same_values and same_fill:
            return given, None
        values, gaps = self._values(given)
        rounds = kind.kind != "f" and self.classes <= 0
        values = np.where(gaps, np.nan, values.astype(np.result_type(values.dtype, kind, np.float32), copy=False))
        stored = np.rint(values).clip(np.iinfo(kind).min, np.iinfo(kind).max) if rounds else values
        low, high, error = math.inf, -math.inf, 0.0
        if rounds and not gaps.all():
            low, high, error = (
                float(np.nanmin(values)),
                float(np.nanmax(values)),
                float(np.nanmax(abs(stored - values))),
            )
        stored = np.where(gaps, self.fill, stored).astype(kind)
        if self.fill_is_free:
            return stored, None
        alike = self.is_fill(stored) & ~gaps.any(axis=0)
        bits = zlib.compress(np.packbits(alike).tobytes(), 1) if alike.any() else b""
        return stored, Tally(bool(gaps.any()), low, high, error, bits)

    def check(self, total: Tally) -> None:
        """Refuses an output of which rounding has left next to nothing."""
        if total.error < 0.01:
            return
        limits, values = np.iinfo(self.dtype), f"the results run from {total.low:.6g} to {total.high:.6g}"
        if self.classes:
            raise ValueError(f"{values}, and are class codes that {self.dtype} cannot hold; choose another --dtype")
        least, most = np.rint([total.low, total.high]).clip(limits.min, limits.max)
        is_one_number = total.low == total.high and limits.min <= total.low <= limits.max and abs(total.low) >= 1
        if most - least <= 2 and self.scale is None and not is_one_number:
            raise ValueError(
                f"{values}, which {self.dtype} would turn into {least:.0f} to {most:.0f}; give an --output-scale to "
                "multiply them by, or leave out --dtype"
            )
        if total.error > 0.5:
            warnings.warn(f"{values}, and are saturated to fit {self.dtype}", stacklevel=4)
