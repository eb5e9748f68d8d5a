"""What a job and the place that computes it need of each other, and the simplest such place: this process."""

from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Protocol

from wgnn.model import Model
from wgnn.raster._grid import Block, Grid, Rect
from wgnn.raster._network import Network
from wgnn.raster._recipe import Recipe
from wgnn.raster._source import Source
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


class ThisProcess:
    def __init__(self, network: Network, scratch: Path) -> None:
        self._model, self._scratch = network.load(), scratch

    def close(self) -> None:
        self._model.close()

    def layout(self, recipe: Recipe) -> Layout:
        return recipe.layout(self._model)

    def compute(self, job: Job, done: Container[Block], deliver: Deliver) -> None:
        job.compute(self._model, job.regions(done, None), deliver, self._scratch)
