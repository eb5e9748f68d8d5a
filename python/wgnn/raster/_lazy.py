"""Maps a model over a Dask or xarray array, computing nothing until the result is asked for."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from wgnn.raster._grid import Rect
from wgnn.raster._labels import is_labelled, labelled_like, nodata_of, ordered
from wgnn.raster._network import ModelSource, Network, session
from wgnn.raster._recipe import Numbers, Recipe, carrier, class_names, make_recipe

_CHUNK_BYTES = 64 << 20


def _run(pixels: NDArray[Any], network: Network, recipe: Recipe, cells: Rect) -> NDArray[Any]:
    """pixels are the part of one raster that these cells read."""
    hidden = np.ma.getmask(pixels)
    with session(network) as model:
        tiler = replace(recipe, masked=hidden is not np.ma.nomask).tiler(model)
        given, made = tiler.extent(cells)
        shape = (tiler.layout.bands, *(side.stop - side.start for side in made))
        result = np.full(shape, recipe.output_nodata, recipe.output_dtype)

        def inside(rect: Rect, whole: Rect) -> tuple[slice, ...]:
            sides = zip(rect, whole, strict=True)
            return slice(None), *(slice(part.start - of.start, part.stop - of.start) for part, of in sides)

        def read(_: int, rect: Rect, into: NDArray[Any], mask: NDArray[np.uint8] | None) -> None:
            into[...] = np.ma.getdata(pixels)[inside(rect, given)]
            if mask is not None:
                mask[...] = ~np.asarray(hidden)[inside(rect, given)].any(axis=0)

        def write(rect: Rect, cell: NDArray[Any] | None) -> None:
            if cell is not None:
                result[inside(rect, made)] = cell

        tiler.run(read, write, regions=[cells])
    return result


def _chunk(
    recipe: Recipe,
    rows: list[slice],
    columns: list[slice],
    pixels: NDArray[Any],
    network: Network,
    block_id: Any = None,
) -> NDArray[Any]:
    result = _run(pixels.reshape(pixels.shape[-3:]), network, recipe, (rows[block_id[-2]], columns[block_id[-1]]))
    return result.reshape(pixels.shape[:-3] + result.shape)


def _with_overlaps(array: Any, axis: int, spans: list[slice]) -> Any:
    """The spans one after another, each as one chunk."""
    parts = [array[(slice(None),) * axis + (span,)].rechunk({axis: -1}) for span in spans]
    return da.concatenate(parts, axis)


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
    model_output: str | None = None,
    precision: str | None = None,
    backend: str | None = None,
    device: str | int | None = None,
    argmax: bool = False,
    threshold: float | None = None,
    dtype: DTypeLike | None = None,
    nodata: float | None = None,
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
            masked=False,
            input_nodata=input_nodata,
            missing=missing,
            scale=scale,
            mean=mean,
            std=std,
            tile=tile,
            halo=halo,
            batch=batch,
            channels=channels,
            model_output=model_output,
            argmax=argmax,
            threshold=threshold,
            dtype=dtype,
            nodata=nodata,
        )
        names, tiler = class_names(inspected, model_output), recipe.tiler(inspected)
        recipe, layout = recipe.settled(tiler.layout), tiler.layout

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
    result = da.map_blocks(
        partial(_chunk, recipe, groups[0], groups[1]),
        data,
        dask.delayed(network.portable(), name=f"wgnn-model-{key}", traverse=False),
        name=f"wgnn-{dask.base.tokenize(key, repr(recipe), data.name)}",
        chunks=(*data.chunks[:-3], (layout.bands,), *sizes),
        meta=np.empty((0,) * data.ndim, recipe.output_dtype),
    )
    if labelled is None:
        return result
    declared = nodata is not None or recipe.needs_nodata()
    return labelled_like(labelled, result, layout, recipe.output_nodata if declared else None, names)
