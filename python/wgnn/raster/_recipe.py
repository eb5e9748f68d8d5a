"""Turns a caller's options, the model's metadata and the defaults into the arguments of a tiler."""

import logging
import math
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgnn.model import Model
from wgnn.raster._deepness import Deepness
from wgnn.tiler import Layout, Tiler

Numbers = float | Sequence[float]

_OUTPUT_TYPES = ("float32", "uint8", "int8", "uint16", "int16", "uint32", "int32")


@dataclass(frozen=True)
class Recipe:
    """Everything but the model that decides the output's pixels. It can be pickled, and written as JSON."""

    shape: tuple[int, int, int]
    dtype: str
    scale: list[float] | None
    mean: list[float] | None
    std: list[float] | None
    nodata: float | None
    missing: str
    masked: bool
    channels: str | None
    output: str | None
    argmax: bool
    threshold: float | None
    output_dtype: str | None
    output_nodata: float | None
    tile: int | None
    halo: int | None
    batch: int | None

    @property
    def classifies(self) -> bool:
        return self.argmax or self.threshold is not None

    def tiler(self, model: Model) -> Tiler:
        return Tiler(model, **asdict(self))

    def settled(self, layout: Layout) -> "Recipe":
        """With the choices that one tiler made, so that every process, on any device, makes the same."""
        if layout.warning:
            warnings.warn(layout.warning, stacklevel=4)
        kind = np.dtype(layout.dtype)
        fill = _default_fill(self, kind) if self.output_nodata is None else self.output_nodata
        return replace(self, tile=layout.tile, batch=layout.batch, output_dtype=kind.name, output_nodata=fill)

    def needs_nodata(self) -> bool:
        """Integer values have a use for their whole range, so they give none of it up if nothing can be missing."""
        gaps = self.masked or self.nodata is not None or np.dtype(self.dtype).kind == "f"
        return gaps or self.classifies or self.output_dtype == "float32"


def carrier(dtype: DTypeLike) -> np.dtype[Any]:
    """The type in which pixels of this type reach the tiler."""
    kind = np.dtype(dtype).newbyteorder("=")
    if kind.kind not in "biuf":
        raise ValueError(f"the pixels are {kind}, expected real numbers")
    return np.dtype(np.uint8) if kind.kind == "b" else np.dtype(np.float64) if kind.itemsize > 4 else kind


def _representable(value: float, kind: np.dtype[Any]) -> float | None:
    """The value as a pixel of this type holds it, or None if none can."""
    if kind.kind == "f":
        with np.errstate(over="ignore"):
            rounded = float(kind.type(value))
        return rounded if math.isfinite(rounded) or not math.isfinite(value) else None
    return float(value) if np.iinfo(kind).min <= value <= np.iinfo(kind).max and value == int(value) else None


def _default_fill(recipe: Recipe, kind: np.dtype[Any]) -> float:
    if kind.kind == "f":
        return math.nan
    if not recipe.classifies and recipe.nodata is not None and kind == recipe.dtype:
        return recipe.nodata
    return float(np.iinfo(kind).min or np.iinfo(kind).max)


def _per_band(name: str, given: Numbers | None, bands: int) -> list[float] | None:
    if given is None:
        return None
    numbers = [float(number) for number in np.ravel(given)]
    if len(numbers) not in (1, bands):
        raise ValueError(f"{name} has {len(numbers)} numbers, but the raster gives the model {_bands(bands)}")
    return numbers * (bands // len(numbers))


def _bands(count: int) -> str:
    return f"{count} band{'s' * (count != 1)}"


def _output_type(dtype: DTypeLike | None) -> str | None:
    if dtype is None:
        return None
    try:
        name = np.dtype({"byte": "uint8"}.get(dtype.lower(), dtype.lower()) if isinstance(dtype, str) else dtype).name
    except TypeError:
        name = ""
    if name not in _OUTPUT_TYPES:
        raise ValueError(f"dtype is {dtype!r}, expected one of {', '.join(_OUTPUT_TYPES)}")
    return name


def bands_taken(model: Model, channels: str | None) -> int | None:
    """How many bands the model's input declares, where that is plain from its shape."""
    shape = next((port.shape for port in model.inputs if not port.optional), None)
    if shape is None or len(shape) != 4:
        return None
    first, last = (size if isinstance(size, int) else None for size in (shape[1], shape[3]))
    if channels:
        return first if channels == "first" else last
    if first and last:  # The two sides are alike, or else longer than the bands are many.
        return first if shape[2] == last else last if shape[2] == first else min(first, last)
    return None if isinstance(shape[2], int) else first or last


def class_names(model: Model, output: str | None) -> dict[int, str]:
    names = [port.name for port in model.outputs]
    try:
        return Deepness(model.properties(custom=True)).class_names(names.index(output) if output in names else 0)
    except ValueError as damaged:  # The pixels do not depend on them.
        warnings.warn(str(damaged), stacklevel=3)
        return {}


def make_recipe(
    model: Model,
    shape: tuple[int, int, int],
    stored: np.dtype[Any],
    *,
    masked: bool,
    input_nodata: float | None,
    missing: str | None,
    scale: Numbers | None,
    mean: Numbers | None,
    std: Numbers | None,
    tile: int | None,
    halo: int | None,
    batch: int | None,
    channels: str | None,
    model_output: str | None,
    argmax: bool,
    threshold: float | None,
    dtype: DTypeLike | None,
    nodata: float | None,
) -> Recipe:
    bands, taken = shape[0], bands_taken(model, channels)
    if taken not in (None, bands):
        advice = "; choose among them with --bands" if bands > (taken or 0) else ""
        raise ValueError(f"the model takes {_bands(taken or 0)}, but the raster gives it {bands}{advice}")
    if missing not in (None, "all", "any"):
        raise ValueError(f"missing is {missing!r}, expected one of all, any")

    deepness = Deepness(model.properties(custom=True))
    found: dict[str, Any] = {
        "scale": 1 / 255 if scale is None and stored == np.uint8 and deepness.takes_fractions() else None,
        "mean": deepness.mean() if mean is None else None,
        "std": deepness.std() if std is None else None,
        "tile": deepness.tile() if tile is None else None,
    }
    if used := [f"{name} {'1/255' if name == 'scale' else value}" for name, value in found.items() if value]:
        logging.getLogger(__name__).info("from the model's metadata: %s", ", ".join(used))

    def numbers(name: str, given: Numbers | None) -> list[float] | None:
        if given is None:
            return _per_band(f"the {name} in the model's metadata", found[name], bands)
        return _per_band(name, given, bands)

    blank = None if input_nodata is None or math.isnan(input_nodata) else _representable(input_nodata, stored)
    kind = _output_type(dtype)
    if nodata is not None:
        holder = kind or ("uint16" if argmax or threshold is not None else "float32")
        if (fill := _representable(nodata, np.dtype(holder))) is None:
            raise ValueError(f"nodata is {nodata:g}, which the output's type cannot hold; choose one with --dtype")
        nodata = fill
    return Recipe(
        shape=shape,
        dtype=stored.name,
        scale=numbers("scale", scale),
        mean=numbers("mean", mean),
        std=numbers("std", std),
        nodata=blank,
        # Real pixels are often 0 or 255 in one band. They are never -9999, and that must not reach the model.
        missing=missing or ("all" if not blank or stored.itemsize == 1 else "any"),
        masked=masked,
        channels=channels,
        output=model_output,
        argmax=bool(argmax),
        threshold=None if threshold is None else float(threshold),
        output_dtype=kind,
        output_nodata=nodata,
        tile=found["tile"] if tile is None else tile,
        halo=halo,
        batch=batch,
    )
