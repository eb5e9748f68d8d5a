"""A run whose outputs are rasters: the order of its steps."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from wgnn._native import Error, lib
from wgnn.model import Model
from wgnn.raster._draft import Draft
from wgnn.raster._grid import Grid, shape_of
from wgnn.raster._output.encoding import Encoding
from wgnn.raster._output.finish import finish
from wgnn.raster._output.geotiff import GeoTiff
from wgnn.raster._output.job import RasterJob
from wgnn.raster._output.product import Product, conversions, serving
from wgnn.raster._publish import Destination
from wgnn.raster._run import Run


@contextmanager
def _advice_for_detectors(model: Model) -> Iterator[None]:
    try:
        yield
    except Error as failure:
        if failure.status != lib.WGNN_UNSUPPORTED or any(len(port.shape or ()) > 3 for port in model.outputs[:1]):
            raise
        raise Error(
            f"{failure}; if the model is a detector, name a .geojson file as the output", failure.status
        ) from None


def _narrowed(run: Run) -> Run:
    """To the area and the context that the model needs around it."""
    if run.area is None:
        return run
    layout, frame = run.recipe.layout(run.model), run.source.frame
    lengths = zip(layout.halo, layout.pad_before, layout.alignment, strict=True)
    margin = [halo + padding + alignment for halo, padding, alignment in lengths]
    # Exact windows may lie anywhere, but some models take no raster that is smaller than one.
    part = run.area.with_context(frame.size, margin, layout.alignment, layout.window)
    source = replace(run.source, frame=frame.part(*part))
    recipe = replace(run.recipe, shape=(run.recipe.shape[0], *shape_of(part)))
    return replace(run, source=source, area=run.area.within(part), recipe=recipe)


def _choices(job: RasterJob, tiff: GeoTiff) -> dict[str, Any]:
    """What the stored blocks rest on that wgnn chose, and that another release might choose differently."""
    tiling = {name: getattr(job.layout, name) for name in ("tile", "batch", "cell", "window")}
    blocks = {"block": (job.grid.rows.step, job.grid.columns.step), "nodata": repr(tiff.conversion.fill)}
    return tiling | blocks | {"tiff": tiff.encoding.profile(job.layout.size)}


def write_rasters(
    run: Run, products: Sequence[Product], places: Sequence[Destination], drafts: Sequence[Draft]
) -> None:
    run = replace(run, recipe=serving(run.recipe, products, run.model))
    shared = run.identity() | {"the other outputs": run.recipe.more_outputs or None}
    identities = [shared | product.identity() for product in products]
    earlier = [draft.earlier(identity) for draft, identity in zip(drafts, identities, strict=True)]
    with _advice_for_detectors(run.model):
        run = _narrowed(run)
        recipe = run.recipe
        for choices in filter(None, earlier):
            recipe = replace(recipe, tile=choices.get("tile"), batch=choices.get("batch"))
        layout = run.site.layout(recipe)
    grid, recipe = Grid.of(layout), recipe.settled(layout)

    down, across = (coarser / finer for coarser, finer in zip(layout.coarser, layout.finer, strict=True))
    frame = run.source.frame.rescaled(down, across, layout.size)
    area = run.area and run.area.rescaled(layout.finer, layout.coarser, layout.size)
    stored = [choices.get("tiff", {}) for choices in earlier]  # Resumed work keeps the type that it was begun in.
    products = [replace(each, dtype=tiff.get("dtype", each.dtype)) for each, tiff in zip(products, stored, strict=True)]
    tiffs = []
    for product, conversion, begun in zip(
        products, conversions(recipe, layout, products, run.model), stored, strict=True
    ):
        encoding = Encoding.of(conversion, grid, product.compress)
        encoding = replace(encoding, predictor=begun.get("predictor", encoding.predictor))
        names, colours = product.names(run.model), product.colours()
        tiffs.append(GeoTiff(run.reference, frame, conversion, encoding, names, colours, run.source.rgb))
    job = RasterJob(run.source, recipe, layout, grid, [(tiff.conversion, tiff.encoding) for tiff in tiffs])

    headers = [tiff.header() for tiff in tiffs]
    for place, header in zip(places, headers, strict=True):
        place.find_stale_sidecars(header.tiff)
    for draft, identity, tiff, header in zip(drafts, identities, tiffs, headers, strict=True):
        draft.begin(identity, _choices(job, tiff), len(header.tiff))
    run.fill(job, drafts, area.blocks_outside(grid, frame) if area else set())

    finished = [finish(*output, grid, area) for output in zip(drafts, products, tiffs, headers, strict=True)]
    for place, header, (path, png) in zip(places, headers, finished, strict=True):
        place.publish(path, header.sidecar, png)
