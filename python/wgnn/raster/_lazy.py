"""Maps a model over a Dask or xarray array, computing nothing until the result is asked for."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from wgnn.model import Model
from wgnn.raster._grid import Rect, relative, shape_of
from wgnn.raster._input.nodata import Nodata
from wgnn.raster._labels import is_labelled, labelled_like, nodata_of, ordered
from wgnn.raster._metadata import Metadata
from wgnn.raster._network import ModelSource, Network, session
from wgnn.raster._output.conversion import Conversion, gaps_in
from wgnn.raster._output.product import Product, conversions, serving
from wgnn.raster._recipe import Numbers, Recipe, carrier, make_recipe

_CHUNK_BYTES = 64 << 20


def _run(pixels: NDArray[Any], network: Network, recipe: Recipe, cells: Rect) -> NDArray[Any]:
    """pixels are the part of one raster that these cells read."""
    hidden = np.ma.getmask(pixels)
    with session(network) as model:
        tiler = replace(recipe, masked=hidden is not np.ma.nomask).tiler(model)
        given, made = tiler.extent(cells)
        result = np.full((tiler.layout.bands, *shape_of(made)), tiler.output_nodata, tiler.layout.dtype)

        def inside(rect: Rect, whole: Rect) -> tuple[slice, ...]:
            return slice(None), *relative(rect, whole)

        def read(_: int, rect: Rect, into: NDArray[Any], mask: NDArray[np.uint8] | None) -> None:
            into[...] = np.ma.getdata(pixels)[inside(rect, given)]
            Nodata(recipe.nodata).snap(into)
            if mask is not None:
                mask[...] = ~np.asarray(hidden)[inside(rect, given)].any(axis=0)

        def write(rect: Rect, cell: NDArray[Any] | None) -> None:
            if cell is not None:
                result[inside(rect, made)] = cell

        tiler.run(read, write, regions=[cells])
    return result


def _needs_mask(conversion: Conversion) -> bool:
    return conversion.expects_gaps and not conversion.fill_is_free and not conversion.fill_was_given


def _convert(conversion: Conversion, can_mask: bool, is_whole: bool, pixels: NDArray[Any]) -> NDArray[Any]:
    stored, tally = conversion.convert(pixels)
    if tally and (is_whole or conversion.classes):
        conversion.check(tally)
    if can_mask and _needs_mask(conversion):
        return np.ma.masked_array(stored, gaps_in(pixels), fill_value=conversion.fill)
    if tally and tally.lookalikes and conversion.marks_gaps and not conversion.fill_was_given:
        raise ValueError(f"a valid result equals the nodata value {conversion.fill:g}; give another nodata or dtype")
    if tally and tally.has_gaps and not conversion.marks_gaps:
        raise ValueError(f"the model gives NaN, which {conversion.dtype} cannot hold; give a nodata value")
    return stored


def _chunk(
    recipe: Recipe,
    convert: Callable[[NDArray[Any]], NDArray[Any]],
    rows: list[slice],
    columns: list[slice],
    pixels: NDArray[Any],
    network: Network,
    block_id: Any = None,
) -> NDArray[Any]:
    cells = rows[block_id[-2]], columns[block_id[-1]]
    result = convert(_run(pixels.reshape(pixels.shape[-3:]), network, recipe, cells))
    return result.reshape(pixels.shape[:-3] + result.shape)


def _with_overlaps(array: Any, axis: int, spans: list[slice]) -> Any:
    """The spans one after another, each as one chunk."""
    parts = [array[(slice(None),) * axis + (span,)].rechunk({axis: -1}) for span in spans]
    return da.concatenate(parts, axis)


def _warn_of_assumptions(model: Model, labelled: Any) -> None:
    if metres := Metadata(model).resolution():
        warnings.warn(f"the array is assumed to have the model's resolution, {100 * metres:g} cm a pixel", stacklevel=3)
    attributes = {} if labelled is None else labelled.attrs
    if np.any(attributes.get("scale_factor", 1) != 1) or np.any(attributes.get("add_offset", 0) != 0):
        warnings.warn("the model is assumed to take the array without its scale_factor and add_offset", stacklevel=3)


def predict_array(
    model: ModelSource,
    array: Any,
    *,
    scale: Numbers | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    input_nodata: float | None = None,
    missing: str | None = None,
    tile: int | None = None,
    halo: int | None = None,
    batch: int | None = None,
    channels: str | None = None,
    time_axis: int | None = None,
    model_output: str | None = None,
    precision: str | None = None,
    backend: str | None = None,
    device: str | int | None = None,
    argmax: bool = False,
    threshold: float | None = None,
    dtype: DTypeLike | None = None,
    nodata: float | None = None,
    output_scale: float | None = None,
    class_names: Sequence[str] | Mapping[int, str] | None = None,
) -> Any:
    """Applies a model to [..., bands, rows, columns] or [rows, columns], and gives [..., bands, rows, columns].

    The result is a Dask array, or for a DataArray one that wraps it, with its coordinates rescaled. It does not
    depend on how the input is chunked. The options are those of predict.
    """
    labelled = ordered(array) if is_labelled(array) else None
    if labelled is not None and input_nodata is None:
        input_nodata = nodata_of(labelled)
    data = array if labelled is None else labelled.data
    data = data if isinstance(data, da.Array) else da.from_array(np.asanyarray(data), asarray=False)
    if data.ndim < 2 or not math.prod(data.shape) > 0:
        raise ValueError(f"the array's shape is {data.shape}, expected [..., bands, rows, columns] of known sizes")
    data = data[None] if data.ndim == 2 else data
    network, stored = Network.of(model, precision, backend, device), carrier(data.dtype)
    with network.inspect() as inspected:
        recipe = make_recipe(
            inspected,
            data.shape[-3:],
            stored,
            Nodata.of(input_nodata, stored, missing),
            masked=False,
            dates=None,
            scale=scale,
            mean=mean,
            std=std,
            tile=tile,
            halo=halo,
            batch=batch,
            channels=channels,
            time_axis=time_axis,
        )
        product = Product(
            model_output=model_output,
            argmax=argmax,
            threshold=threshold,
            dtype=dtype,
            nodata=nodata,
            output_scale=output_scale,
            class_names=class_names,
        )
        _warn_of_assumptions(inspected, labelled)
        recipe = serving(recipe, [product], inspected)
        names, tiler = product.names(inspected), recipe.tiler(inspected)
        recipe, layout = recipe.settled(tiler.layout), tiler.layout
        is_masked = isinstance(da.utils.meta_from_array(data), np.ma.MaskedArray)
        (conversion,) = conversions(replace(recipe, masked=is_masked), layout, [product], inspected)

        # Chunks stay about as large as they came, within what memory allows, but are whole cells.
        cell_bytes = (
            math.prod(layout.cell) * layout.bands * 4 + math.prod(layout.window) * data.shape[-3] * data.itemsize
        )
        most = max(1, math.isqrt(_CHUNK_BYTES // cell_bytes))
        groups: list[list[slice]] = []
        for chunk, size, cells in zip(data.chunksize[-2:], data.shape[-2:], layout.cells, strict=True):
            step = max(1, min(most, round(cells * chunk / size)))
            groups.append([slice(at, min(at + step, cells)) for at in range(0, cells, step)])
        down = [tiler.extent((rows, groups[1][0])) for rows in groups[0]]
        across = [tiler.extent((groups[0][0], columns)) for columns in groups[1]]

    data = data.rechunk(dict.fromkeys(range(data.ndim - 3), 1) | {data.ndim - 3: -1})
    sizes = []
    for side, extents in enumerate((down, across)):
        data = _with_overlaps(data, data.ndim - 2 + side, [given[side] for given, _ in extents])
        sizes.append(tuple(made[side].stop - made[side].start for _, made in extents))
    key = dask.base.tokenize(repr(network))
    convert = partial(_convert, conversion, labelled is None, data.npartitions == 1)
    meta = np.empty((0,) * data.ndim, conversion.dtype)
    result = da.map_blocks(
        partial(_chunk, recipe, convert, groups[0], groups[1]),
        data,
        dask.delayed(network.portable(), name=f"wgnn-model-{key}", traverse=False),
        name=f"wgnn-{dask.base.tokenize(key, repr(recipe), repr(convert.args), data.name)}",
        chunks=(*data.chunks[:-3], (layout.bands,), *sizes),
        meta=np.ma.masked_array(meta) if labelled is None and _needs_mask(conversion) else meta,
    )
    if labelled is None:
        return result
    return labelled_like(labelled, result, layout, conversion, names)
