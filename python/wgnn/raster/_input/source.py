"""The raster that the model runs on: bands of one or more files, stacked on one grid."""

import logging
import operator
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from wgnn.raster._input.files import Input
from wgnn.raster._input.frame import Frame, finest
from wgnn.raster._input.layer import Layer, alpha_bands, describe_layer, has_palette, scaling_of
from wgnn.raster._input.nodata import Nodata
from wgnn.raster._recipe import carrier

RESAMPLINGS = ("nearest", "bilinear", "cubic", "lanczos", "average", "mode")

_RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]


@dataclass(frozen=True)
class Source:
    layers: list[Layer]
    places: list[list[int]]  # For each layer, where its bands go in the stack.
    bands: list[int]  # As the user counts them, through all the files.
    frame: Frame
    reference: int  # The input whose grid the frame is a view of.
    resampling: str | None
    rgb: bool
    gdal_options: dict[str, Any] = field(repr=False)  # They may hold credentials.

    @property
    def dtype(self) -> np.dtype[Any]:
        return carrier(np.result_type(*(layer.given_dtype for layer in self.layers)))

    @property
    def direct(self) -> bool:
        """Whether the pixels are those of one file, untouched. If not, a mask alone says which are missing."""
        return len(self.layers) == 1 and self.layers[0].as_stored and self.frame.step == (1, 1)

    @property
    def nodata(self) -> Nodata:
        return self.layers[0].nodata if self.direct else Nodata()

    @property
    def masked(self) -> bool:
        return not self.direct or self.layers[0].masked

    @property
    def dates(self) -> int | None:
        """How many there are if each file is one, which is likely where they have several bands and equally many."""
        counts = {len(places) for places in self.places}
        return len(self.layers) if len(self.layers) > 1 and len(counts) == 1 and counts != {1} else None


def _expands_palettes(datasets: list[Any], bands: Sequence[int] | None, taken: int | None) -> bool:
    palettes, stored = sum(map(has_palette, datasets)), sum(dataset.count for dataset in datasets)
    if palettes and (taken == stored + 2 * palettes if bands is None else max(bands) > stored):
        return True
    if palettes and taken is None and bands is None:
        warnings.warn("the model gets the palette's indices; for its colours, give --bands 1,2,3", stacklevel=4)
    return False


def _default_bands(datasets: list[Any], offered: list[tuple[int, int]], taken: int | None) -> list[int]:
    alphas = {(index, band) for index, dataset in enumerate(datasets) for band in alpha_bands(dataset)}
    if len(offered) in (taken, len(alphas)):
        alphas = set()
    for index, band in sorted(alphas):
        logging.getLogger(__name__).info("band %d of %s is called alpha, and is left out", band, datasets[index].name)
    return [number for number, band in enumerate(offered, 1) if band not in alphas]


def _warn_of_scaling(dataset: Any, bands: list[int]) -> None:
    if (scaling := scaling_of(dataset, bands)) is not None:
        scale, offset = next(pair for pair in scaling[:, :, 0, 0].T if tuple(pair) != (1, 0))
        warnings.warn(
            f"{dataset.name} has a scale of {scale:g} and an offset of {offset:g}, and the model is assumed to take "
            "its numbers without them; --unscale applies them, and --no-unscale confirms this",
            stacklevel=4,
        )


def describe_source(
    inputs: list[Input],
    taken: int | None,
    gdal_options: dict[str, Any],
    *,
    bands: Sequence[int] | None,
    nodata: float | None,
    missing: str | None,
    unscale: bool | None,
    resampling: str | None,
) -> Source:
    """On the finest of the files' grids. taken is the number of bands that the model declares, if it does."""
    if resampling not in (None, *RESAMPLINGS):
        raise ValueError(f"resampling is {resampling!r}, expected one of {', '.join(RESAMPLINGS)}")
    datasets = [given.dataset for given in inputs]
    for dataset in datasets:
        if not dataset.count:
            inside = f"; name one of its datasets, such as {dataset.subdatasets[0]}" if dataset.subdatasets else ""
            raise ValueError(f"{dataset.name} has no bands{inside}")
    chosen = None if bands is None else [operator.index(band) for band in bands]
    if chosen == []:
        raise ValueError("bands is empty")
    expand = _expands_palettes(datasets, chosen, taken)
    expanded = [expand and has_palette(dataset) for dataset in datasets]
    offered = [(at, band) for at, each in enumerate(datasets) for band in ((1, 2, 3) if expanded[at] else each.indexes)]
    chosen = chosen or _default_bands(datasets, offered, taken)
    for number in chosen:
        if not 1 <= number <= len(offered):
            owner = f"{datasets[0].name} has" if len(datasets) == 1 else "the inputs have"
            raise ValueError(f"there is no band {number}: {owner} {len(offered)}, counted from 1")
    picks = [offered[number - 1] for number in chosen]

    used = sorted({index for index, _ in picks})
    layers, places = [], []
    for index in used:
        places.append([place for place, pick in enumerate(picks) if pick[0] == index])
        own = [picks[place][1] for place in places[-1]]
        how = {"expand": expanded[index], "unscale": bool(unscale)}
        layers.append(describe_layer(inputs[index], own, nodata=nodata, missing=missing, **how))
        if unscale is None:
            _warn_of_scaling(datasets[index], layers[-1].bands)
    best = finest([layer.frame for layer in layers], [datasets[index].name for index in used])
    colours = [_RGB[band - 1] if expanded[at] else datasets[at].colorinterp[band - 1] for at, band in picks]
    return Source(layers, places, chosen, layers[best].frame, used[best], resampling, colours == _RGB, gdal_options)
