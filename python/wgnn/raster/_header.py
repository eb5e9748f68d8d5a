"""Has GDAL write the output without its pixels: the georeferencing, the nodata value and the names of the classes."""

import colorsys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC

from wgnn.raster._compute import Job
from wgnn.raster._gdal import open_raster

_RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]


@dataclass(frozen=True)
class Header:
    tiff: bytes
    sidecar: bytes | None  # GDAL's .aux.xml, which holds a CRS that GeoTIFF cannot.
    big: bool


def class_colour(number: int) -> tuple[int, int, int]:
    """Steps of the golden angle keep the hues of any first few classes apart."""
    colour = colorsys.hsv_to_rgb((0.6 + 0.381966 * number) % 1, 0.6, (0.7, 0.95, 0.55)[number % 3])
    red, green, blue = (round(255 * part) for part in colour)
    return red, green, blue


def _scaled_rpcs(rpcs: RPC, down: float, across: float) -> RPC:
    """RPCs count from the centre of the first pixel, where everything else in GDAL counts from its corner."""
    values = rpcs.to_dict()
    for axis, length in (("line", down), ("samp", across)):
        values[f"{axis}_off"] = (values[f"{axis}_off"] + 0.5) / length - 0.5
        values[f"{axis}_scale"] /= length
    return RPC(**values)


def _georeferencing(dataset: Any, job: Job) -> dict[str, Any]:
    down, across = (coarser / finer for coarser, finer in zip(job.layout.coarser, job.layout.finer, strict=True))
    found: dict[str, Any] = {"crs": dataset.crs}
    points, crs = dataset.gcps
    if dataset.transform != Affine.identity():  # Which is what rasterio gives where there is none.
        a, b, c, d, e, f = dataset.transform[:6]
        found["transform"] = Affine(a * across, b * down, c, d * across, e * down, f)
    elif points:
        moved = [GroundControlPoint(p.row / down, p.col / across, p.x, p.y, p.z, p.id, p.info) for p in points]
        found = {"gcps": moved, "crs": crs or CRS()}
    elif dataset.crs:
        found["transform"] = Affine.scale(across, down)
    elif dataset.tags(ns="GEOLOCATION"):
        warnings.warn("the input is located by arrays of coordinates, which the output does not keep", stacklevel=4)
    if dataset.rpcs:
        found["rpcs"] = _scaled_rpcs(dataset.rpcs, down, across)
    return found


def _label(output: Any, job: Job, names: dict[int, str]) -> None:
    if job.recipe.argmax:
        output.update_tags(1, **{f"CLASS_{number}": name for number, name in names.items()})
        if job.encoding.dtype == "uint8":
            output.write_colormap(1, {number: class_colour(number) for number in range(256)})
    elif sorted(names) == list(range(output.count)):
        output.descriptions = [names[number] for number in range(output.count)]
    elif job.recipe.threshold is not None and output.count == 1 and sorted(names) == [0, 1]:
        output.update_tags(1, CLASS_0=names[0], CLASS_1=names[1])


def make_header(dataset: Any, job: Job, names: dict[int, str], nodata: float | None) -> Header:
    encoding = job.encoding
    raw = job.grid.tile_count * encoding.tile[0] * encoding.tile[1] * encoding.bands * np.dtype(encoding.dtype).itemsize
    big = raw * 1.5 >= 2**32  # LZW can make noise that much larger, and a COG's overviews add a third.
    profile = encoding.profile(job.layout.size) | _georeferencing(dataset, job)
    colours = [dataset.colorinterp[band - 1] for band in job.source.bands]
    if colours == _RGB and (encoding.bands, encoding.dtype, encoding.classes) == (3, "uint8", False):
        profile["photometric"] = "rgb"
    elif job.recipe.argmax and encoding.dtype == "uint8":
        profile["photometric"] = "palette"
    with tempfile.TemporaryDirectory() as folder:
        path, sidecar = Path(folder, "header.tif"), Path(folder, "header.tif.aux.xml")
        with open_raster(path, "w", **profile, nodata=nodata, sparse_ok=True, bigtiff="yes" if big else "no") as output:
            # Control points would move by a pixel: GDAL 3.12 shifts them the same way as it writes and as it reads.
            if dataset.tags().get("AREA_OR_POINT", "").lower() == "point" and "gcps" not in profile:
                output.update_tags(AREA_OR_POINT="Point")  # GDAL moves the tie point by half an output pixel.
            _label(output, job, names)
        open_raster(path).close()  # rasterio does not report a write that fails as the file is closed.
        return Header(path.read_bytes(), sidecar.read_bytes() if sidecar.exists() else None, big)
