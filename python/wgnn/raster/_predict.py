"""From files to files: checking what is asked for, and opening all that a run needs."""

import errno
import operator
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from wgnn.raster import _load
from wgnn.raster._detection.steps import write_detections
from wgnn.raster._draft import Draft
from wgnn.raster._gdal import callers_options, environment, limited_cache
from wgnn.raster._input.area import choose_area
from wgnn.raster._input.files import open_inputs
from wgnn.raster._input.frame import at_models_resolution, at_resolution
from wgnn.raster._input.source import describe_source
from wgnn.raster._metadata import Metadata
from wgnn.raster._network import ModelSource, Network
from wgnn.raster._output.product import Product
from wgnn.raster._output.steps import write_rasters
from wgnn.raster._ports import bands_taken
from wgnn.raster._publish import Destination, PathLike
from wgnn.raster._recipe import Numbers, make_recipe
from wgnn.raster._run import Run
from wgnn.raster._site import Site, ThisProcess
from wgnn.raster._workers import Workers


def _claim(
    products: list[Product], needed: list[PathLike], overwrite: bool, resume: bool, stack: ExitStack
) -> tuple[list[Destination], list[Draft]]:
    places: list[Destination] = []
    for product in products:
        taken = [path for place in places for path in place.paths]
        places.append(Destination(product.destination, product.preview, [*needed, *taken], overwrite))
    drafts = [stack.enter_context(Draft(place.target, resume, overwrite)) for place in places]
    for place, draft in zip(places, drafts, strict=True):
        if draft.has_work and not resume and not overwrite:
            choice = "--resume continues it, and --overwrite starts again"
            raise FileExistsError(errno.EEXIST, f"it holds unfinished work; {choice}", str(draft.folder))
        place.overwrite = draft.may_overwrite()
        place.check_vacant()
    return places, drafts


def predict(
    model: ModelSource,
    source: str | os.PathLike[str] | Sequence[Any] | Any,
    destination: str | os.PathLike[str],
    *,
    bands: Sequence[int] | None = None,
    scale: Numbers | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    unscale: bool | None = None,
    input_nodata: float | None = None,
    missing: str | None = None,
    resolution: float | str | None = None,
    resampling: str | None = None,
    window: Any = None,
    bounds: Sequence[float] | None = None,
    polygon: Any = None,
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
    class_colors: Sequence[Any] | Mapping[int, Any] | None = None,
    compress: str = "deflate",
    cog: bool = False,
    preview: str | os.PathLike[str] | None = None,
    also: Sequence[Mapping[str, Any]] = (),
    detector: str | None = None,
    iou: float | None = None,
    overwrite: bool = False,
    resume: bool = False,
    scheduler: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Path:
    """Applies an ONNX model, given by its path or its bytes, to a raster, and returns the path of the new file.

    source is a path or an open rasterio dataset, or a list of those to be stacked. destination is a GeoTIFF, or for a
    detector a GeoJSON file. The options are those of wgnn-raster, which docs/rasters.md describes. Each entry of also
    is a further output: its destination and its own options. scheduler may also be a Dask cluster or client. By
    default there is a progress bar if stderr is a terminal.
    """
    first = Product(
        destination=destination,
        model_output=model_output,
        argmax=argmax,
        threshold=threshold,
        dtype=dtype,
        nodata=nodata,
        output_scale=output_scale,
        class_names=class_names,
        class_colors=class_colors,
        compress=compress,
        cog=cog,
        preview=preview,
    )
    products = [first, *(Product(**options) for options in also)]
    if workers is not None and (scheduler is not None or operator.index(workers) < 1):
        raise ValueError(f"workers is {workers}, expected at least 1 and no scheduler")
    cluster = _load("_cluster", "Cluster") if scheduler is not None else None
    network, gdal_options = Network.of(model, precision, backend, device), callers_options()
    with ExitStack() as stack:
        stack.enter_context(limited_cache())
        stack.enter_context(environment({}))
        inspected, inputs = stack.enter_context(network.inspect()), open_inputs(source, stack)
        needed: list[PathLike] = [name for given in inputs for name in (*given.files, *given.deeper)]
        needed += [*network.files, *([polygon] if isinstance(polygon, (str, os.PathLike)) else [])]
        places, drafts = _claim(products, needed, overwrite, resume, stack)
        detects = any(place.is_vector for place in places)
        if detects and also:
            raise ValueError("detections are a run's only output, so it takes no other with --also")
        if not detects and (detector is not None or iou is not None):
            raise ValueError("--detector and --iou are for detections, whose file has to end in .geojson")

        chosen = describe_source(
            inputs,
            bands_taken(inspected, channels),
            gdal_options,
            bands=bands,
            nodata=input_nodata,
            missing=missing,
            unscale=unscale,
            resampling=resampling,
        )
        if resolution is not None and resolution != "native":
            chosen = replace(chosen, frame=at_resolution(chosen.frame, float(resolution)))
        elif resolution is None and not drafts[0].began_unstacked() and (metres := Metadata(inspected).resolution()):
            chosen = replace(chosen, frame=at_models_resolution(chosen.frame, metres))
        area = choose_area(chosen.frame, window, bounds, polygon)
        recipe = make_recipe(
            inspected,
            (len(chosen.bands), *chosen.frame.size),
            chosen.dtype,
            chosen.nodata,
            masked=chosen.masked,
            dates=chosen.dates,
            scale=scale,
            mean=mean,
            std=std,
            tile=tile,
            halo=halo,
            batch=batch,
            channels=channels,
            time_axis=time_axis,
        )
        site: Site
        if cluster:
            site = cluster(network, scheduler)
        else:
            site = Workers(network, workers) if workers else ThisProcess(network, drafts[0].folder)
        run = Run(network, inspected, inputs, chosen, area, recipe, stack.enter_context(closing(site)), progress)
        if detects:
            write_detections(run, first, places[0], drafts[0], detector, iou)
        else:
            write_rasters(run, products, places, drafts)
        for draft in drafts:
            draft.discard()
    return Path(destination)
