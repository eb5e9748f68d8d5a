"""Turns a caller's options, the model's metadata and the defaults into the arguments of a tiler."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgnn.model import Model
from wgnn.raster._input.nodata import Nodata
from wgnn.raster._metadata import Metadata
from wgnn.raster._ports import bands_taken, find_time_axis, required
from wgnn.tiler import Layout, Tiler

Numbers = float | Sequence[float]


@dataclass(frozen=True)
class Recipe:
    """Everything but the model that decides what the tiler gives. It can be pickled, and written as JSON."""

    shape: tuple[int, int, int]
    dtype: str
    scale: list[float] | None
    mean: list[float] | None
    std: list[float] | None
    nodata: float | None
    missing: str
    masked: bool
    channels: str | None
    time_axis: int | None
    dates: int | None
    tile: int | None
    halo: int | None
    batch: int | None
    output: str | None = None
    more_outputs: tuple[str, ...] = ()
    argmax: bool = False
    threshold: float | None = None

    @property
    def may_have_gaps(self) -> bool:
        return self.masked or self.nodata is not None or np.dtype(self.dtype).kind == "f"

    def tiler(self, model: Model) -> Tiler:
        return Tiler(model, **asdict(self))

    def layout(self, model: Model) -> Layout:
        return self.tiler(model).layout

    def settled(self, layout: Layout) -> "Recipe":
        """With the choices that one tiler made, so that every process, on any device, makes the same."""
        if layout.warning:
            warnings.warn(layout.warning, stacklevel=4)
        return replace(self, tile=layout.tile, batch=layout.batch)


def carrier(dtype: DTypeLike) -> np.dtype[Any]:
    """The type in which pixels of this type reach the tiler."""
    kind = np.dtype(dtype).newbyteorder("=")
    if kind.kind not in "biuf":
        raise ValueError(f"the pixels are {kind}, expected real numbers")
    return np.dtype(np.uint8) if kind.kind == "b" else np.dtype(np.float64) if kind.itemsize > 4 else kind


def _per_band(name: str, given: Numbers | None, bands: int, repeats: bool) -> list[float] | None:
    """With repeats, the numbers of one date or input serve for all."""
    if given is None:
        return None
    numbers = [float(number) for number in np.ravel(given)]
    if len(numbers) not in (1, bands) and not (repeats and numbers and bands % len(numbers) == 0):
        raise ValueError(f"{name} has {len(numbers)} numbers, but the raster gives the model {_bands(bands)}")
    if not np.isfinite(numbers).all() or ("std" in name and 0 in numbers):
        raise ValueError(f"{name} is {numbers}, expected finite numbers, and no 0 in a std")
    return numbers * (bands // len(numbers))


def _bands(count: int) -> str:
    return f"{count} band{'s' * (count != 1)}"


def make_recipe(
    model: Model,
    shape: tuple[int, int, int],
    stored: np.dtype[Any],
    nodata: Nodata,
    *,
    masked: bool,
    dates: int | None,
    scale: Numbers | None,
    mean: Numbers | None,
    std: Numbers | None,
    tile: int | None,
    halo: int | None,
    batch: int | None,
    channels: str | None,
    time_axis: int | None,
) -> Recipe:
    bands, taken = shape[0], bands_taken(model, channels)
    if taken not in (None, bands):
        advice = "; choose among them with --bands" if bands > (taken or 0) else ""
        raise ValueError(f"the model takes {_bands(taken or 0)}, but the raster gives it {bands}{advice}")
    time_axis = find_time_axis(model, bands, dates, channels) if time_axis is None else time_axis

    metadata = Metadata(model)
    found: dict[str, Any] = {
        "scale": 1 / 255 if scale is None and stored == np.uint8 and metadata.takes_fractions() else None,
        "mean": metadata.mean() if mean is None else None,
        "std": metadata.std() if std is None else None,
        "tile": metadata.tile() if tile is None else None,
    }
    if used := [f"{name} {'1/255' if name == 'scale' else value}" for name, value in found.items() if value]:
        logging.getLogger(__name__).info("from the model's metadata: %s", ", ".join(used))
    if scale is None and stored.kind != "f" and stored != np.uint8 and metadata.takes_fractions():
        warnings.warn(f"the model takes numbers from 0 to 1, and gets {stored} as it is; give --scale", stacklevel=3)

    def numbers(name: str, given: Numbers | None) -> list[float] | None:
        repeats = bool(time_axis) or len(required(model)) > 1
        if given is None:
            return _per_band(f"the {name} in the model's metadata", found[name], bands, repeats)
        return _per_band(name, given, bands, repeats)

    return Recipe(
        shape=shape,
        dtype=stored.name,
        scale=numbers("scale", scale),
        mean=numbers("mean", mean),
        std=numbers("std", std),
        nodata=nodata.value,
        missing=nodata.rule,
        masked=masked,
        channels=channels,
        time_axis=time_axis,
        dates=dates if time_axis else None,
        tile=found["tile"] if tile is None else tile,
        halo=halo,
        batch=batch,
    )
