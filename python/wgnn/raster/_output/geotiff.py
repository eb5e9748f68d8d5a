"""Has GDAL write all of an output but its pixels: the georeferencing, the nodata value and the classes."""

import colorsys
import math
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from wgnn.raster._gdal import open_raster
from wgnn.raster._input.frame import Frame
from wgnn.raster._output.conversion import Conversion
from wgnn.raster._output.encoding import Encoding
from wgnn.raster._output.product import Colour


@dataclass(frozen=True)
class Header:
    tiff: bytes
    sidecar: bytes | None  # GDAL's .aux.xml, which holds a CRS that GeoTIFF cannot.


def class_colour(number: int) -> Colour:
    """Steps of the golden angle keep the hues of any first few classes apart."""
    colour = colorsys.hsv_to_rgb((0.6 + 0.381966 * number) % 1, 0.6, (0.7, 0.95, 0.55)[number % 3])
    red, green, blue = (round(255 * part) for part in colour)
    return red, green, blue


def _moved_rpcs(rpcs: RPC, frame: Frame) -> RPC:
    """RPCs count from the centre of the first pixel, where everything else in GDAL counts from its corner."""
    values = rpcs.to_dict()
    for axis, origin, length in zip(("line", "samp"), frame.origin, frame.step, strict=True):
        values[f"{axis}_off"] = (values[f"{axis}_off"] + 0.5 - origin) / length - 0.5
        values[f"{axis}_scale"] /= length
    return RPC(**values)


def _georeferencing(dataset: Any, frame: Frame) -> dict[str, Any]:
    found: dict[str, Any] = {"crs": dataset.crs}
    points, crs = dataset.gcps
    if points and not frame.located:
        (top, left), (down, across) = frame.origin, frame.step
        moved = [
            GroundControlPoint((p.row - top) / down, (p.col - left) / across, p.x, p.y, p.z, p.id, p.info)
            for p in points
        ]
        found = {"gcps": moved, "crs": crs or CRS()}
    elif frame.located or dataset.crs:
        found["transform"] = frame.transform
    elif dataset.tags(ns="GEOLOCATION"):
        warnings.warn("the input is located by arrays of coordinates, which the output does not keep", stacklevel=4)
    if dataset.rpcs:
        found["rpcs"] = _moved_rpcs(dataset.rpcs, frame)
    return found


@dataclass(frozen=True)
class GeoTiff:
    reference: Any  # The dataset of whose grid the frame is a view.
    frame: Frame
    conversion: Conversion
    encoding: Encoding
    names: dict[int, str]
    colours: dict[int, Colour]
    rgb_input: bool

    @property
    def big(self) -> bool:
        tiled = (-(-size // tile) * tile for size, tile in zip(self.frame.size, self.encoding.tile, strict=True))
        # LZW can make noise that much larger, and a COG's overviews add a third.
        return math.prod(tiled) * self.encoding.pixel_bytes * 1.5 >= 2**32

    @property
    def is_class_map(self) -> bool:
        """A bare threshold is better shown in black and white."""
        is_named = bool(self.colours) or not self.conversion.thresholded
        return bool(self.conversion.classes) and self.encoding.bands == 1 and is_named

    @property
    def _has_palette(self) -> bool:
        return self.is_class_map and (self.encoding.dtype == "uint8" or bool(self.colours))

    def colour(self, number: int) -> Colour:
        return self.colours.get(number) or class_colour(number)

    def _label(self, output: Any) -> None:
        names, scale = self.names, self.conversion.scale
        if self._has_palette:
            output.write_colormap(1, {number: self.colour(number) for number in {*range(256), *self.colours}})
        if not self.is_class_map and sorted(names) == list(range(output.count)):
            output.descriptions = [names[number] for number in range(output.count)]
        elif self.is_class_map or (self.conversion.thresholded and output.count == 1 and sorted(names) == [0, 1]):
            output.update_tags(1, **{f"CLASS_{number}": name for number, name in names.items()})
        if scale is not None:
            output.scales = [1 / scale] * output.count

    @contextmanager
    def create(self, path: Path, nodata: float | None, **options: Any) -> Iterator[Any]:
        profile = self.encoding.profile(self.frame.size) | _georeferencing(self.reference, self.frame)
        if self.rgb_input and (self.encoding.bands, self.encoding.dtype, self.conversion.classes) == (3, "uint8", 0):
            profile["photometric"] = "rgb"
        elif self._has_palette:
            profile["photometric"] = "palette"
        with open_raster(path, "w", **profile, **options, nodata=nodata, bigtiff="yes" if self.big else "no") as output:
            # Control points would move by a pixel: GDAL 3.12 shifts them the same way as it writes and as it reads.
            if self.reference.tags().get("AREA_OR_POINT", "").lower() == "point" and "gcps" not in profile:
                output.update_tags(AREA_OR_POINT="Point")  # GDAL moves the tie point by half an output pixel.
            self._label(output)
            yield output

    def header(self) -> Header:
        with tempfile.TemporaryDirectory() as folder:
            path, sidecar = Path(folder, "header.tif"), Path(folder, "header.tif.aux.xml")
            with self.create(path, self.conversion.fill if self.conversion.marks_gaps else None, sparse_ok=True):
                pass
            open_raster(path).close()  # rasterio does not report a write that fails as the file is closed.
            return Header(path.read_bytes(), sidecar.read_bytes() if sidecar.exists() else None)
