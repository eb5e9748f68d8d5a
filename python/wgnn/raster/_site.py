"""What a job and the place that computes it need of each other, and the simplest such place: this process."""

from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Protocol

from wgnn.model import Model
from wgnn.raster._gdal import environment
from wgnn.raster._grid import Block, Grid, Rect
from wgnn.raster._input.source import Source
from wgnn.raster._network import Network, session
from wgnn.raster._recipe import Recipe
from wgnn.tiler import Layout

Parts = list[bytes]  # What one output stores for a block.
Deliver = Callable[[Block, list[Parts]], None]


class Job(Protocol):
    """A dataclass that can be sent to a worker."""

    @property
    def source(self) -> Source: ...

    @property
    def grid(self) -> Grid: ...

    def regions(self, done: Container[Block], workers: int | None) -> list[Rect]:
        """Rectangles of cells that cover the other blocks: tasks for that many workers, or else for one process."""

    def compute(self, model: Model, regions: Sequence[Rect], deliver: Deliver, scratch: Path | None) -> None: ...


class Site(Protocol):
    def close(self) -> None: ...

    def layout(self, recipe: Recipe) -> Layout: ...

    def compute(self, job: Job, done: Container[Block], deliver: Deliver) -> None: ...


def find_layout(recipe: Recipe, network: Network) -> Layout:
    """A task for a worker, since the tile and the batch depend on the device, and the last bits on them."""
    with session(network) as model:
        return recipe.layout(model)


def compute_region(job: Job, region: Rect, network: Network) -> list[tuple[Block, list[Parts]]]:
    """A task for a worker."""
    blocks: list[tuple[Block, list[Parts]]] = []
    with session(network) as model, environment(job.source.gdal_options):
        job.compute(model, [region], lambda block, parts: blocks.append((block, parts)), None)
    return blocks


def check_portable(job: Job) -> None:
    for layer in job.source.layers:
        if layer.borrowed is not None:
            raise ValueError(f"workers cannot open {layer.path}, which exists only in this process; give them a file")


class ThisProcess:
    def __init__(self, network: Network, scratch: Path) -> None:
        self._model, self._scratch = network.load(), scratch

    def close(self) -> None:
        self._model.close()

    def layout(self, recipe: Recipe) -> Layout:
        return recipe.layout(self._model)

    def compute(self, job: Job, done: Container[Block], deliver: Deliver) -> None:
        job.compute(self._model, job.regions(done, None), deliver, self._scratch)
