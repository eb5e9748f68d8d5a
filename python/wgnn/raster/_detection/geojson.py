"""Writes boxes as GeoJSON polygons, in longitude and latitude wherever the raster has a place on Earth."""

import json
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.transform
import rasterio.warp
from numpy.typing import NDArray
from rasterio.crs import CRS

from wgnn.raster._input.frame import Frame, Points
from wgnn.raster._output.product import Colour

_WGS84 = CRS.from_epsg(4326)  # rasterio puts the longitude first.


class _Locator:
    """From a frame's pixels to the file's coordinates."""

    def __init__(self, dataset: Any, frame: Frame) -> None:
        self._frame = frame
        points, crs = dataset.gcps
        self._model = None if frame.located else points or dataset.rpcs
        self.crs = frame.crs if self._model is None else crs if points else _WGS84
        self.on_earth = bool(self.crs) and (frame.located or self._model is not None)
        try:
            self.locate(np.array([frame.size[1] / 2]), np.array([frame.size[0] / 2]))
        except Exception:  # rasterio has no public class for PROJ's failures, such as that for another planet.
            self.on_earth = False
        if not self.on_earth:
            units = "its own coordinates" if frame.located or self._model else "pixels"
            warnings.warn(f"the raster has no known place on Earth, so the boxes are in {units}", stacklevel=5)

    def locate(self, columns: NDArray[Any], rows: NDArray[Any]) -> Points:
        x, y = self._frame.to_ground(columns, rows)
        if self._model is not None:
            x, y = rasterio.transform.xy(self._model, y, x, offset="ul")
        if self.on_earth:
            x, y = rasterio.warp.transform(self.crs, _WGS84, x, y)
        return np.asarray(x, np.float64), np.asarray(y, np.float64)

    def rings(self, corners: NDArray[Any]) -> NDArray[np.float64]:
        """[box, point, x or y], closed and counter-clockwise."""
        x, y = (
            each.reshape(-1, 5)
            for each in self.locate(corners[:, [0, 0, 2, 2, 0]].ravel(), corners[:, [1, 3, 3, 1, 1]].ravel())
        )
        if self.on_earth:  # A box on the antimeridian must not go round the world.
            x = x[:, :1] + (x - x[:, :1] + 180) % 360 - 180
        rings = np.stack([x, y], axis=2)
        first, second = rings[:, 1] - rings[:, 0], rings[:, 2] - rings[:, 1]
        clockwise = first[:, 0] * second[:, 1] < first[:, 1] * second[:, 0]
        rings[clockwise] = rings[clockwise, ::-1]
        return rings.round(9)


def write_geojson(
    path: Path,
    batches: Iterable[NDArray[Any]],
    dataset: Any,
    frame: Frame,
    names: Mapping[int, str],
    colours: Mapping[int, Colour],
) -> int:
    """Returns the number of boxes. The frame is a view of the dataset's grid."""
    locator, count = _Locator(dataset, frame), 0
    with path.open("w", encoding="ascii") as file:
        file.write('{"type": "FeatureCollection", ')
        if locator.crs and not locator.on_earth:
            file.write(f'"crs": {json.dumps({"type": "name", "properties": {"name": locator.crs.to_wkt()}})}, ')
        file.write('"features": [')
        for boxes in filter(len, batches):
            for ring, score, label in zip(
                locator.rings(boxes["corners"]), boxes["score"], boxes["label"].tolist(), strict=True
            ):
                properties = {"class": label, "name": names.get(label, str(label)), "score": round(float(score), 6)}
                if label in colours:
                    properties["stroke"] = f"#{bytes(colours[label]).hex()}"
                geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
                file.write(",\n" if count else "\n")
                file.write(json.dumps({"type": "Feature", "properties": properties, "geometry": geometry}))
                count += 1
        file.write("\n]}\n")
    return count
