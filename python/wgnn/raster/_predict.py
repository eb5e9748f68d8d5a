"""From one file to another: the order of the steps."""

import logging
import operator
import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike
from tqdm import tqdm

from wgnn.raster import _load
from wgnn.raster._cog import write_cog
from wgnn.raster._compute import Deliver, Job, ThisProcess
from wgnn.raster._draft import Draft
from wgnn.raster._encoding import CODECS
from wgnn.raster._gdal import environment, open_raster
from wgnn.raster._grid import Block, Grid
from wgnn.raster._header import Header, make_header
from wgnn.raster._network import ModelSource, Network
from wgnn.raster._preview import as_png, render
from wgnn.raster._publish import check_destination, publish_bytes, publish_raster
from wgnn.raster._recipe import Numbers, Recipe, bands_taken, carrier, class_names, make_recipe
from wgnn.raster._source import Source, describe_source, file_stamps

_log = logging.getLogger(__name__)
_OPTION_NAMES = {"nodata": "input_nodata", "output": "model_output", "output_dtype": "dtype", "output_nodata": "nodata"}


class _Bar(tqdm):  # type: ignore[type-arg]
    """tqdm's own lock would fix the program's multiprocessing start method, and its monitor is a lasting thread."""

    monitor_interval = 0
    _lock = threading.RLock()


def _identity(network: Network, dataset: Any, source: Source, recipe: Recipe, compress: str) -> dict[str, Any]:
    """What has to stay the same for a run to be resumed, under the names that its user knows."""
    options = asdict(recipe)
    raster = [file_stamps(dataset) or source.path, source.size, options.pop("dtype"), options.pop("masked")]
    del options["shape"]
    named = {_OPTION_NAMES.get(name, name): value for name, value in options.items()}
    rest = {"bands": source.bands, "precision": network.precision, "compress": compress}
    return {"the model": network.digest, "the input": raster} | rest | named


def _choices(job: Job, header: Header) -> dict[str, Any]:
    """What the stored blocks rest on that wgnn chose, and that another release might choose differently."""
    cut = {name: getattr(job.layout, name) for name in ("tile", "batch", "cell", "window")}
    blocks = {"block": (job.grid.rows.step, job.grid.columns.step), "nodata": repr(job.fill)}
    return cut | blocks | {"tiff": job.encoding.profile(job.layout.size), "header_bytes": len(header.tiff)}


def _fill(draft: Draft, grid: Grid, progress: bool | None, run: Callable[[Deliver], None]) -> None:
    """Has run deliver the blocks that the draft lacks, under a progress bar."""
    total, before = grid.rows.size * grid.columns.size, sum(map(grid.area, draft.done))
    if before == total:
        return
    watched = sys.stderr is not None and sys.stderr.isatty()
    look: dict[str, Any] = {"unit": "px", "unit_scale": True, "smoothing": 0.05, "mininterval": 0.2 if watched else 5}
    try:
        with _Bar(total=total, initial=before, disable=not (watched if progress is None else progress), **look) as bar:

            def deliver(block: Block, tiles: list[bytes]) -> None:
                draft.add(block, tiles)
                bar.update(grid.area(block))

            run(deliver)
    except BaseException:
        if draft.has_work:
            share = sum(map(grid.area, draft.done)) * 100 // total
            _log.info("%s holds %d%% of the output; --resume continues from there", draft.folder, share)
        raise


def predict(
    model: ModelSource,
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    bands: Sequence[int] | None = None,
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
    compress: str = "deflate",
    cog: bool = False,
    preview: str | os.PathLike[str] | None = None,
    resume: bool = False,
    scheduler: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Path:
    """Applies an ONNX model, given by its path or its bytes, to a raster, and returns the path of the new GeoTIFF.

    The options are those of wgnn-raster, which docs/rasters.md describes. scheduler may also be a Dask cluster or
    client. By default there is a progress bar if stderr is a terminal.
    """
    if compress not in CODECS:
        raise ValueError(f"compress is {compress!r}, expected one of {', '.join(CODECS)}")
    if workers is not None and (scheduler is not None or operator.index(workers) < 1):
        raise ValueError(f"workers is {workers}, expected at least 1 and no scheduler")
    cluster = _load("_cluster", "Cluster") if workers or scheduler is not None else None
    network = Network.of(model, precision, backend, device)
    with environment(), open_raster(source) as dataset, network.inspect() as inspected:
        needed = [*dataset.files, *([] if isinstance(model, bytes) else [model])]
        target = check_destination(destination, needed)
        picture = None if preview is None else check_destination(preview, [*needed, target])
        chosen = describe_source(dataset, bands, input_nodata, bands_taken(inspected, channels))
        recipe = make_recipe(
            inspected,
            (len(chosen.bands), *chosen.size),
            carrier(chosen.dtype),
            masked=chosen.masked,
            input_nodata=chosen.nodata,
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
        identity = _identity(network, dataset, chosen, recipe, compress)
        names = class_names(inspected, model_output)
        with (
            Draft(target) as draft,
            closing(cluster(network, scheduler, workers) if cluster else ThisProcess(network, draft.folder)) as site,
        ):
            resuming = resume and draft.has_work
            if resuming:
                earlier = draft.earlier(identity)
                recipe = replace(recipe, tile=earlier.get("tile"), batch=earlier.get("batch"))
            job = Job.of(chosen, recipe, site.layout(recipe), compress)
            header = make_header(
                dataset, job, names, job.fill if nodata is not None or job.recipe.needs_nodata() else None
            )
            if draft.has_work and not resume:
                warnings.warn(f"starting again, without the unfinished work in {draft.folder}", stacklevel=2)
            draft.begin(identity, _choices(job, header), job.grid, header.tiff, resuming)
            _fill(draft, job.grid, progress, partial(site.compute, job, draft.done))

            finished = draft.finish()
            png = as_png(render(finished, recipe.argmax)) if picture else b""
            finished = write_cog(finished, job.encoding, header.big) if cog else finished
            if picture:
                publish_bytes(png, picture)
            publish_raster(finished, header.sidecar, target)
            draft.discard()
    return Path(destination)
