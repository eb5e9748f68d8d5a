"""Carries a DataArray's dimensions and coordinates over to the model's output. It never has to import xarray."""

import sys
from typing import Any

import numpy as np

from wgnn.raster._output.conversion import Conversion
from wgnn.tiler import Layout

_ROWS, _COLUMNS = ("y", "lat", "latitude"), ("x", "lon", "longitude")
_BANDS = ("band", "bands", "channel", "channels", "variable")


def is_labelled(array: Any) -> bool:
    xarray = sys.modules.get("xarray")
    if xarray and isinstance(array, xarray.Dataset):
        raise TypeError("the array is a Dataset; choose its bands, as in dataset[['red', 'nir']].to_dataarray('band')")
    return xarray is not None and isinstance(array, xarray.DataArray)


def ordered(array: Any) -> Any:
    """With bands, rows and columns last. Dimensions are told by their usual names, or else by their order."""

    def named(names: tuple[str, ...]) -> Any:
        return next((dim for dim in array.dims if str(dim).lower() in names), None)

    if array.ndim < 2:
        return array
    band, rows, columns = named(_BANDS), named(_ROWS), named(_COLUMNS)
    if rows is not None and columns is not None:
        array = array.transpose(..., rows, columns)
    elif band is not None:
        array = array.transpose(band, ...)
    if band is None and (array.ndim == 2 or array.dims[-3] == "time"):
        band, array = "band", array.drop_vars("band", errors="ignore").expand_dims("band")
    return array if band is None else array.transpose(..., band, *array.dims[-2:])


def nodata_of(array: Any) -> float | None:
    return next((float(array.attrs[key]) for key in ("_FillValue", "nodata") if array.attrs.get(key) is not None), None)


def _centres(old: Any, count: int, length: float) -> Any:
    """The coordinates of pixels that are length old ones long, and start at the same edge."""
    places = (np.arange(count) + 0.5) * length - 0.5
    before = np.clip(np.floor(places).astype(int), 0, len(old) - 2)
    return old[before] + (old[before + 1] - old[before]) * (places - before)


def labelled_like(array: Any, data: Any, layout: Layout, conversion: Conversion, names: dict[int, str]) -> Any:
    band, *sides = array.dims[-3:]
    down, across = (coarser / finer for coarser, finer in zip(layout.coarser, layout.finer, strict=True))
    changed = {band}
    coords: dict[Any, Any] = {band: np.arange(1, layout.bands + 1)}
    for dim, count, length in zip(sides, layout.size, (down, across), strict=True):
        if length != 1 or count != array.sizes[dim]:
            changed.add(dim)
            if dim in array.coords and array.sizes[dim] > 1 and array[dim].dtype.kind in "iuf":
                coords[dim] = (dim, _centres(array[dim].values.astype(float), count, length), array[dim].attrs)
    for name, coord in array.coords.items():
        if not changed & set(coord.dims):
            coords[name] = coord.variable.copy(deep=False)
            if "GeoTransform" in coord.attrs:  # rioxarray keeps GDAL's six numbers beside the CRS.
                numbers = np.array(coord.attrs["GeoTransform"].split(), float) * [1, across, down, 1, across, down]
                coords[name].attrs = coord.attrs | {"GeoTransform": " ".join(map(repr, numbers.tolist()))}
    attrs = {key: array.attrs[key] for key in ("crs", "grid_mapping", "AREA_OR_POINT") if key in array.attrs}
    if conversion.marks_gaps:
        attrs["_FillValue"] = data.dtype.type(conversion.fill)
    if conversion.scale is not None:
        attrs["scale_factor"] = 1 / conversion.scale
    if names:
        attrs["class_names"] = [names.get(number, "") for number in range(min(max(names) + 1, 1 << 16))]
    result = type(array)(data, coords, array.dims, attrs=attrs)
    result.name = array.name  # Otherwise it would be the Dask array's.
    if "grid_mapping" in array.encoding:
        result.encoding["grid_mapping"] = array.encoding["grid_mapping"]
    return result
