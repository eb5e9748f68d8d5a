"""What runs of every kind share: their identity, and filling their drafts under a progress bar."""

import hashlib
import json
import logging
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from wgnn.model import Model
from wgnn.raster._draft import Draft
from wgnn.raster._grid import Block
from wgnn.raster._input.area import Area
from wgnn.raster._input.files import Input, sample_digest, stamps
from wgnn.raster._input.source import Source
from wgnn.raster._network import Network
from wgnn.raster._recipe import Recipe
from wgnn.raster._site import Job, Parts, Site


class _Bar(tqdm):  # type: ignore[type-arg]
    """tqdm's own lock would fix the program's multiprocessing start method, and its monitor is a lasting thread."""

    monitor_interval = 0
    _lock = threading.RLock()


@dataclass(frozen=True)
class Run:
    network: Network
    model: Model  # Only inspected.
    inputs: list[Input]
    source: Source
    area: Area | None
    recipe: Recipe
    site: Site
    progress: bool | None

    @property
    def reference(self) -> Any:
        """The dataset whose georeferencing the outputs follow."""
        return self.inputs[self.source.reference].dataset

    def identity(self) -> dict[str, Any]:
        """What has to stay the same for the run to be resumed, under the names that its user knows."""
        source, recipe, layers = self.source, self.recipe, self.source.layers
        files = [stamp for given in self.inputs for stamp in stamps(given.files)]
        reading = [(layer.nodata.value, layer.nodata.rule, layer.alpha, layer.as_stored) for layer in layers]
        area = self.area and json.dumps([repr(self.area.rect), self.area.polygons], default=list)
        options = ("scale", "mean", "std", "missing", "channels", "time_axis", "tile", "halo", "batch")
        return {
            "the model": self.network.digest,
            "the input": [files or layers[0].path, source.frame.size, recipe.dtype, recipe.masked],
            "the input's own inputs": [stamp for given in self.inputs for stamp in stamps(given.deeper)],
            "the input's pixels": [sample_digest(given.dataset) for given in self.inputs if not given.is_stamped],
            "the stack": None if source.direct else [source.frame.transform[:6], source.resampling, reading],
            "the inputs' names": [layer.path for layer in layers if not layer.is_local] if len(layers) > 1 else None,
            "the area": area and hashlib.sha256(area.encode()).hexdigest(),
            "bands": source.bands,
            "input_nodata": recipe.nodata,
            "precision": self.network.precision,
        } | {name: getattr(recipe, name) for name in options}

    def fill(self, job: Job, drafts: Sequence[Draft], skipped: set[Block]) -> None:
        """Computes the blocks that any of the drafts lacks."""
        grid = job.grid
        total = grid.rows.size * grid.columns.size - sum(map(grid.area, skipped))

        def done() -> set[Block]:
            return set(drafts[0].done).intersection(*(draft.done for draft in drafts[1:]))

        before = sum(map(grid.area, done()))
        if before == total:
            return
        watched = sys.stderr is not None and sys.stderr.isatty()
        shown = watched if self.progress is None else self.progress
        look: dict[str, Any] = {
            "unit": "px",
            "unit_scale": True,
            "smoothing": 0.05,
            "mininterval": 0.2 if watched else 5,
        }
        try:
            with _Bar(total=total, initial=before, disable=not shown, **look) as bar:

                def deliver(block: Block, outputs: list[Parts]) -> None:
                    for draft, parts in zip(drafts, outputs, strict=True):
                        if block not in draft.done:
                            draft.add(block, parts)
                    bar.update(grid.area(block))

                self.site.compute(job, done() | skipped, deliver)
        except BaseException:
            if drafts[0].has_work:
                share = sum(map(grid.area, done())) * 100 // total
                log = logging.getLogger(__name__)
                log.info("%s holds %d%% of the output; --resume continues from there", drafts[0].folder, share)
            raise
