"""Computes regions of the output in this process, and delivers them as compressed blocks."""

from collections import deque
from collections.abc import Callable, Container, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgnn.model import Model
from wgnn.raster._encoding import Encoding, blank_tile
from wgnn.raster._gdal import cores
from wgnn.raster._grid import Block, Grid, Rect
from wgnn.raster._network import Network
from wgnn.raster._reader import open_readers
from wgnn.raster._recipe import Recipe
from wgnn.raster._source import Source
from wgnn.tiler import Layout

Deliver = Callable[[Block, list[bytes]], None]

_MOST_THREADS = 16
_WAITING_BYTES = 96 << 20  # For blocks that are yet to be compressed.


@dataclass(frozen=True)
class Job:
    """All that a process needs, beside the model, to compute any block."""

    source: Source
    recipe: Recipe
    layout: Layout
    grid: Grid
    encoding: Encoding

    @classmethod
    def of(cls, source: Source, recipe: Recipe, layout: Layout, codec: str) -> "Job":
        grid = Grid.of(layout)
        encoding = Encoding(
            layout.bands, layout.dtype.name, (grid.rows.tile, grid.columns.tile), codec, recipe.classifies
        )
        return cls(source, recipe.settled(layout), layout, grid, encoding)

    @property
    def fill(self) -> float:
        assert self.recipe.output_nodata is not None
        return self.recipe.output_nodata

    @property
    def block_bytes(self) -> int:
        return self.grid.area((0, 0)) * self.encoding.bands * np.dtype(self.encoding.dtype).itemsize


class _Assembly:
    """Gathers cells into blocks, which the pool compresses. They are delivered in order, on the calling thread."""

    def __init__(self, job: Job, pool: ThreadPoolExecutor, backlog: int, deliver: Deliver) -> None:
        self._job, self._pool, self._backlog, self._deliver = job, pool, backlog, deliver
        self._pixels: dict[Block, NDArray[Any]] = {}
        self._covered: dict[Block, int] = {}
        self._queue: deque[tuple[Block, Future[list[bytes]]]] = deque()

    def _encode(self, block: Block, pixels: NDArray[Any] | None) -> list[bytes]:
        job = self._job
        if pixels is None:
            return [blank_tile(job.encoding, job.fill)] * len(job.grid.tiles(block))
        return job.encoding.encode(pixels)

    def take(self, rect: Rect, pixels: NDArray[Any] | None) -> None:
        job, (rows, columns) = self._job, rect
        block = job.grid.rows.block_at(rows.start), job.grid.columns.block_at(columns.start)
        whole = job.grid.pixels(block)
        if pixels is not None and rect == whole:
            self._pixels[block] = pixels
        elif pixels is not None:
            if block not in self._pixels:
                shape = (len(pixels), *(side.stop - side.start for side in whole))
                self._pixels[block] = np.full(shape, job.fill, pixels.dtype)
            top, left = rows.start - whole[0].start, columns.start - whole[1].start
            self._pixels[block][:, top : top + pixels.shape[1], left : left + pixels.shape[2]] = pixels
        covered = self._covered.pop(block, 0) + (rows.stop - rows.start) * (columns.stop - columns.start)
        if covered < job.grid.area(block):
            self._covered[block] = covered
        else:
            self._queue.append((block, self._pool.submit(self._encode, block, self._pixels.pop(block, None))))
            self.drain(self._backlog)

    def drain(self, leave: int = 0) -> None:
        while self._queue and (len(self._queue) > leave or self._queue[0][1].done()):
            block, tiles = self._queue.popleft()
            self._deliver(block, tiles.result())


def compute(job: Job, model: Model, regions: Sequence[Rect], deliver: Deliver, scratch: Path | None = None) -> None:
    tiler = job.recipe.tiler(model)
    if (tiler.layout.cell, tiler.layout.window) != (job.layout.cell, job.layout.window):
        raise RuntimeError("this process tiles the raster differently; every worker needs the same version of wgnn")
    width = max(columns.stop - columns.start for _, columns in regions)
    threads = min(_MOST_THREADS, cores())
    backlog = max(1, min(threads + 2, _WAITING_BYTES // job.block_bytes))
    with ThreadPoolExecutor(threads) as pool, open_readers(job.source, job.layout, width, scratch) as (read, readers):
        assembly = _Assembly(job, pool, backlog, deliver)
        try:
            tiler.run(read, assembly.take, regions=regions, readers=readers)
        except BaseException:
            with suppress(Exception):  # What has been computed is worth keeping for a later run.
                assembly.drain()
            raise
        assembly.drain()


class ThisProcess:
    """Has the same methods as a Cluster."""

    def __init__(self, network: Network, scratch: Path) -> None:
        self._model, self._scratch = network.load(), scratch

    def close(self) -> None:
        self._model.close()

    def layout(self, recipe: Recipe) -> Layout:
        return recipe.tiler(self._model).layout

    def compute(self, job: Job, done: Container[Block], deliver: Deliver) -> None:
        # A block of several rows of cells waits in memory for the last of them, so regions of those are narrow.
        rows, columns = job.grid.rows, job.grid.columns
        largest = (rows.blocks, columns.blocks) if rows.step == 1 else (1, 16)
        compute(job, self._model, job.grid.regions(done, *largest), deliver, self._scratch)
