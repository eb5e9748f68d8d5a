"""Decides how an input file is read: its bands, their type, and what marks a pixel as missing."""

import math
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from wgnn.raster._recipe import carrier


@dataclass(frozen=True)
class Source:
    """It holds nothing open, so it can be sent to a worker."""

    path: str
    size: tuple[int, int]
    bands: list[int]
    dtype: str
    nodata: float | None
    alpha: int | None  # A band that is 0 where pixels are missing.
    mask_bands: list[int]  # Bands whose masks, as GDAL gives them, all have to be set for a pixel to be valid.
    block: tuple[int, int]
    block_bytes: int  # Of one decoded block, in all the file's bands.
    sequential: bool  # Reaching a row means decoding all those before it.

    @property
    def masked(self) -> bool:
        return self.alpha is not None or bool(self.mask_bands)

    @property
    def striped(self) -> bool:
        return self.block[1] >= self.size[1]


def _chosen_bands(dataset: Any, bands: Sequence[int] | None, alphas: list[int], taken: int | None) -> list[int]:
    if bands is None:
        # GDAL marks the fourth of four bytes as alpha unless it is told not to, so that band is often infrared.
        keep_alpha = taken == dataset.count or len(alphas) == dataset.count
        return [band for band in dataset.indexes if keep_alpha or band not in alphas]
    chosen = [operator.index(band) for band in bands]
    if not chosen:
        raise ValueError("bands is empty")
    for band in chosen:
        if band not in dataset.indexes:
            raise ValueError(f"there is no band {band}: {dataset.name} has {dataset.count}, counted from 1")
    return chosen


def describe_source(dataset: Any, bands: Sequence[int] | None, nodata: float | None, taken: int | None) -> Source:
    """taken is the number of bands that the model declares, if it does; nodata replaces the file's."""
    if not dataset.count:
        inside = f"; name one of its datasets, such as {dataset.subdatasets[0]}" if dataset.subdatasets else ""
        raise ValueError(f"{dataset.name} has no bands{inside}")
    alphas = [band for band in dataset.indexes if dataset.colorinterp[band - 1] == ColorInterp.alpha]
    chosen = _chosen_bands(dataset, bands, alphas, taken)
    types = [dataset.dtypes[band - 1] for band in chosen]
    if any(name.startswith("complex") for name in types):
        raise ValueError(f"the pixels of {dataset.name} are complex, expected real numbers")
    stored = carrier(np.result_type(*types))

    flags = {band: dataset.mask_flag_enums[band - 1] for band in chosen}
    shared = [band for band in chosen if MaskFlags.per_dataset in flags[band] and MaskFlags.alpha not in flags[band]]
    mask_bands = shared[:1] + [band for band in chosen if not flags[band]]
    if nodata is None:
        values = {band: dataset.nodatavals[band - 1] for band in chosen}
        distinct = {None if value is None or math.isnan(value) else value for value in values.values()}
        if len(distinct) == 1 and len(set(types)) == 1:
            nodata = distinct.pop()
        else:
            mask_bands += [band for band in chosen if flags[band] == [MaskFlags.nodata]]

    block = dataset.block_shapes[chosen[0] - 1]
    return Source(
        path=os.path.abspath(dataset.name) if os.path.exists(dataset.name) else dataset.name,
        size=dataset.shape,
        bands=chosen,
        dtype=stored.name,
        nodata=nodata,
        alpha=next((band for band in alphas if band not in chosen), None),
        mask_bands=mask_bands,
        block=block,
        block_bytes=math.prod(block) * dataset.count * stored.itemsize,
        sequential=dataset.driver in ("PNG", "JPEG", "GIF", "BIGGIF", "WEBP", "AAIGrid", "XYZ"),
    )


def file_stamps(dataset: Any) -> list[tuple[int, int]]:
    """The size and time of each local file that holds pixels or a mask. Viewers add the other two kinds at will."""
    files = [name for name in dataset.files if os.path.isfile(name) and not name.endswith((".aux.xml", ".ovr"))]
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]
