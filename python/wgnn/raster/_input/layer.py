"""Decides how one input file is read: its bands, their type, and what marks a pixel as missing."""

import logging
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from wgnn.raster._input.files import Input
from wgnn.raster._input.frame import Frame
from wgnn.raster._input.nodata import Nodata
from wgnn.raster._recipe import carrier

_SAMPLES, _SAMPLE_SIDE = 5, 64  # An alpha band is judged by that many squares along each axis.


@dataclass(frozen=True)
class Layer:
    """Unless its dataset is borrowed it holds nothing open, so it can be sent to a worker."""

    path: str
    open_options: dict[str, Any]
    borrowed: Any  # The caller's dataset, if that cannot be opened again.
    frame: Frame
    bands: list[int]  # As they are read.
    dtype: str
    nodata: Nodata
    alpha: int | None  # A band that is 0 where pixels are missing.
    mask_bands: list[int]  # Bands whose masks, as GDAL gives them, all have to be set for a pixel to be valid.
    palette: NDArray[np.uint8] | None  # For each index, the colours that it stands for and then its opacity.
    scaling: NDArray[np.float64] | None  # The scales and the offsets to apply, as [2, bands, 1, 1].
    block: tuple[int, int]
    block_bytes: int  # Of one decoded block, in all the file's bands.
    indexed: bool  # Its numbers are indices into a palette, which cannot be averaged.
    sequential: bool  # Reaching a row means decoding all those before it.

    @property
    def is_local(self) -> bool:
        return os.path.exists(self.path)

    @property
    def masked(self) -> bool:
        return self.alpha is not None or bool(self.mask_bands)

    @property
    def striped(self) -> bool:
        return self.block[1] >= self.frame.size[1]

    @property
    def as_stored(self) -> bool:
        return self.palette is None and self.scaling is None

    @property
    def given_dtype(self) -> str:
        return self.dtype if self.as_stored else "uint8" if self.scaling is None else "float32"


def alpha_bands(dataset: Any) -> list[int]:
    return [band for band in dataset.indexes if dataset.colorinterp[band - 1] == ColorInterp.alpha]


def has_palette(dataset: Any) -> bool:
    return bool(dataset.count == 1 and dataset.colorinterp[0] == ColorInterp.palette)


def holds_opacity(dataset: Any, band: int) -> bool:
    """GDAL calls the fourth of four bytes alpha unless it is told not to, so that band is often infrared.

    True opacity is mostly 255 wherever it is not 0.
    """
    if dataset.dtypes[band - 1] != "uint8":
        return True
    rows, columns = (
        sorted(set(np.linspace(0, max(size - _SAMPLE_SIDE, 0), _SAMPLES, dtype=int))) for size in dataset.shape
    )
    counts = np.zeros(256, np.int64)
    for window in (Window(column, row, _SAMPLE_SIDE, _SAMPLE_SIDE) for row in rows for column in columns):
        counts += np.bincount(dataset.read(band, window=window).ravel(), minlength=256)
    if not counts[1:].any():  # This may decode all of it, which is why the squares come first.
        shrunk = min(dataset.height, 2048), min(dataset.width, 2048)
        counts = np.bincount(dataset.read(band, out_shape=shrunk).ravel(), minlength=256)
    is_opacity = bool(counts[255] >= counts[1:255].sum())
    if not is_opacity:
        log = logging.getLogger(__name__)
        log.info("band %d of %s is called alpha but is seldom opaque, so it is no mask", band, dataset.name)
    return is_opacity


def _palette(dataset: Any, colours: list[int]) -> NDArray[np.uint8]:
    table = np.zeros((4, 1 << 8 * min(np.dtype(dataset.dtypes[0]).itemsize, 2)), np.uint8)
    for index, colour in dataset.colormap(1).items():
        table[:, index] = colour
    return table[[colour - 1 for colour in colours] + [3]]


def scaling_of(dataset: Any, bands: list[int]) -> NDArray[np.float64] | None:
    pairs = np.array([(dataset.scales[band - 1], dataset.offsets[band - 1]) for band in bands], np.float64)
    return None if (pairs == (1, 0)).all() else pairs.T[:, :, None, None]


def describe_layer(
    given: Input, chosen: list[int], *, expand: bool, unscale: bool, nodata: float | None, missing: str | None
) -> Layer:
    """With expand, the bands chosen are those of the palette's colours. nodata replaces the file's."""
    dataset = given.dataset
    bands = [1] if expand else chosen
    types = [dataset.dtypes[band - 1] for band in bands]
    if any(name.startswith("complex") for name in types):
        raise ValueError(f"the pixels of {dataset.name} are complex, expected real numbers")
    stored = carrier(np.result_type(*types))

    flags = {band: dataset.mask_flag_enums[band - 1] for band in bands}
    shared = [band for band in bands if MaskFlags.per_dataset in flags[band] and MaskFlags.alpha not in flags[band]]
    mask_bands = shared[:1] + [band for band in bands if not flags[band]]
    if nodata is None:
        values = [dataset.nodatavals[band - 1] for band in bands]
        distinct = {None if value is None or math.isnan(value) else value for value in values}
        if len(distinct) == 1 and len(set(types)) == 1:
            nodata = distinct.pop()
        else:
            mask_bands += [band for band in bands if flags[band] == [MaskFlags.nodata]]

    return Layer(
        path=os.path.abspath(dataset.name) if os.path.exists(dataset.name) else dataset.name,
        open_options={} if given.borrowed else dict(dataset.options),
        borrowed=dataset if given.borrowed else None,
        frame=Frame.of(dataset),
        bands=bands,
        dtype=stored.name,
        nodata=Nodata.of(nodata, stored, missing),
        alpha=next((band for band in alpha_bands(dataset) if band not in bands and holds_opacity(dataset, band)), None),
        mask_bands=mask_bands,
        palette=_palette(dataset, chosen) if expand else None,
        scaling=scaling_of(dataset, bands) if unscale and not expand else None,
        indexed=has_palette(dataset) and not expand,
        block=given.block,
        block_bytes=given.block_bytes,
        sequential=given.borrowed or dataset.driver in ("PNG", "JPEG", "GIF", "BIGGIF", "WEBP", "AAIGrid", "XYZ"),
    )
