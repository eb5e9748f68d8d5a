"""Computes regions of a run's raster outputs, and delivers them as compressed blocks."""

import math
from collections import deque
from collections.abc import Container, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgnn.model import Model
from wgnn.raster._gdal import cores
from wgnn.raster._grid import Block, Grid, Rect, relative, shape_of
from wgnn.raster._input.reader import open_readers
from wgnn.raster._input.source import Source
from wgnn.raster._output.conversion import Conversion, Tally
from wgnn.raster._output.encoding import Encoding, blank_tile
from wgnn.raster._recipe import Recipe
from wgnn.raster._site import Deliver, Parts
from wgnn.tiler import Layout

_MOST_THREADS = 16
_WAITING_BYTES = 96 << 20  # For blocks that are yet to be compressed.
_TASK_BYTES = 64 << 20  # Of pixels, read and written.


def compression_threads() -> int:
    return min(_MOST_THREADS, cores())


@dataclass(frozen=True)
class RasterJob:
    """All that a process needs, beside the model, to compute any block."""

    source: Source
    recipe: Recipe
    layout: Layout
    grid: Grid
    outputs: list[tuple[Conversion, Encoding]]

    @property
    def block_bytes(self) -> int:
        return self.grid.area((0, 0)) * self.layout.bands * self.layout.dtype.itemsize

    def regions(self, done: Container[Block], workers: int | None) -> list[Rect]:
        rows, columns = self.grid.rows, self.grid.columns
        if workers is None:
            # A block of several rows of cells waits in memory for the last of them, so regions of those are narrow.
            return self.grid.regions(done, *((rows.blocks, columns.blocks) if rows.step == 1 else (1, 16)))
        # Several for each worker. They are square where that saves reading halos and computing overlaps twice.
        read = math.prod(self.layout.window) * rows.step * columns.step * self.recipe.shape[0] * 2
        blocks = max(1, min(_TASK_BYTES // (read + self.block_bytes), rows.blocks * columns.blocks // (8 * workers)))
        by_rows = self.layout.exact and any(layer.striped for layer in self.source.layers)
        height = 1 if by_rows else min(rows.blocks, math.isqrt(blocks))
        return self.grid.regions(done, height, blocks // height)

    def encode(self, block: Block, pixels: NDArray[Any] | None) -> list[Parts]:
        """For each output its tiles, and then its tally if it keeps one. pixels is None where all are missing."""
        encoded = []
        for conversion, encoding in self.outputs:
            if pixels is None:
                tiles = [blank_tile(encoding, conversion.fill)] * len(self.grid.tiles(block))
                tally = None if conversion.fill_is_free else Tally(has_gaps=True)
            else:
                stored, tally = conversion.convert(pixels)
                tiles = encoding.encode(stored)
            encoded.append([*tiles, tally.to_bytes()] if tally else tiles)
        return encoded

    def compute(self, model: Model, regions: Sequence[Rect], deliver: Deliver, scratch: Path | None) -> None:
        tiler, layout = self.recipe.tiler(model), self.layout
        if (tiler.layout.cell, tiler.layout.window) != (layout.cell, layout.window):
            raise RuntimeError("this process tiles the raster differently; every worker needs the same version of wgnn")
        cells = layout.cells[0], max(shape_of(region)[1] for region in regions)
        threads = compression_threads()
        backlog = max(1, min(threads + 2, _WAITING_BYTES // self.block_bytes))
        with (
            ThreadPoolExecutor(threads) as pool,
            open_readers(self.source, layout.window, cells, layout.batch, scratch) as (read, readers),
        ):
            assembly = _Assembly(self, tiler.output_nodata, pool, backlog, deliver)
            try:
                tiler.run(read, assembly.take, regions=regions, readers=readers)
            except BaseException:
                with suppress(Exception):  # What has been computed is worth keeping for a later run.
                    assembly.drain()
                raise
            assembly.drain()


class _Assembly:
    """Gathers cells into blocks, which the pool compresses. They are delivered in order, on the calling thread."""

    def __init__(self, job: RasterJob, gap: float, pool: ThreadPoolExecutor, backlog: int, deliver: Deliver) -> None:
        self._job, self._gap, self._pool, self._backlog, self._deliver = job, gap, pool, backlog, deliver
        self._pixels: dict[Block, NDArray[Any]] = {}
        self._covered: dict[Block, int] = {}
        self._queue: deque[tuple[Block, Future[list[Parts]]]] = deque()

    def take(self, rect: Rect, pixels: NDArray[Any] | None) -> None:
        grid = self._job.grid
        block = grid.rows.block_at(rect[0].start), grid.columns.block_at(rect[1].start)
        whole = grid.pixels(block)
        if pixels is not None and rect == whole:
            self._pixels[block] = pixels
        elif pixels is not None:
            if block not in self._pixels:
                self._pixels[block] = np.full((len(pixels), *shape_of(whole)), self._gap, pixels.dtype)
            rows, columns = relative(rect, whole)
            self._pixels[block][:, rows, columns] = pixels
        covered = self._covered.pop(block, 0) + math.prod(shape_of(rect))
        if covered < grid.area(block):
            self._covered[block] = covered
        else:
            self._queue.append((block, self._pool.submit(self._job.encode, block, self._pixels.pop(block, None))))
            self.drain(self._backlog)

    def drain(self, leave: int = 0) -> None:
        while self._queue and (len(self._queue) > leave or self._queue[0][1].done()):
            block, parts = self._queue.popleft()
            self._deliver(block, parts.result())
