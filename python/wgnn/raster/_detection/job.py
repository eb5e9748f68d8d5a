"""Runs a detector on regions of windows, and delivers the boxes of each."""

from collections import deque
from collections.abc import Container, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgnn.model import Model
from wgnn.raster._detection.boxes import Decoder
from wgnn.raster._detection.suppression import Windows, within_window
from wgnn.raster._grid import Block, Grid, Rect, shape_of
from wgnn.raster._input.block_cache import Read
from wgnn.raster._input.reader import open_readers
from wgnn.raster._input.source import Source
from wgnn.raster._ports import channels_last, fixed_sizes, required
from wgnn.raster._recipe import Recipe
from wgnn.raster._site import Deliver

Image = tuple[NDArray[np.float32], NDArray[np.bool_]]  # A window as the model gets it, and which pixels are valid.

_MOST_IN_TASK = 64  # Windows.


@dataclass(frozen=True)
class DetectionJob:
    """All that a process needs, beside the model, to find the boxes of any window."""

    source: Source
    recipe: Recipe
    windows: Windows
    decoder: Decoder
    iou: float
    batch: int

    @property
    def grid(self) -> Grid:
        return self.windows.grid

    def regions(self, done: Container[Block], workers: int | None) -> list[Rect]:
        rows, columns = self.grid.rows.blocks, self.grid.columns.blocks
        if workers is None:
            return self.grid.regions(done, rows, columns)
        return self.grid.regions(done, 1, max(1, min(_MOST_IN_TASK, rows * columns // (8 * workers))))

    def _image(self, read: Read, reader: int, block: Block) -> Image:
        """What is missing or lies beyond the raster is 0, which is the mean."""
        recipe, (left, top, right, bottom) = self.recipe, self.windows.view(block).tolist()
        rect = slice(top, bottom), slice(left, right)
        pixels = np.empty((recipe.shape[0], *shape_of(rect)), recipe.dtype)
        mask = np.ones(shape_of(rect), np.uint8)
        read(reader, rect, pixels, mask if recipe.masked else None)
        valid = self.source.nodata.valid(pixels) & (mask != 0)
        factors = (recipe.scale or [1], recipe.mean or [0], recipe.std or [1])
        scale, mean, std = (np.array(numbers, np.float32)[:, None, None] for numbers in factors)
        image = np.zeros((len(pixels), *self.windows.size), np.float32)
        image[:, : bottom - top, : right - left] = (np.where(valid, pixels, 0) * scale - mean) / std * valid
        return image, valid

    def _images(self, read: Read, readers: int, blocks: Iterator[Block]) -> Generator[tuple[Block, Image], None, None]:
        """In order, while the next few are being read."""
        idle: SimpleQueue[int] = SimpleQueue()
        for reader in range(readers):
            idle.put(reader)

        def load(block: Block) -> tuple[Block, Image]:
            reader = idle.get()
            try:
                return block, self._image(read, reader, block)
            finally:
                idle.put(reader)

        with ThreadPoolExecutor(readers) as pool:
            ahead: deque[Future[tuple[Block, Image]]] = deque()
            while True:
                ahead.extend(pool.submit(load, block) for block in islice(blocks, readers + self.batch - len(ahead)))
                if not ahead:
                    return
                yield ahead.popleft().result()

    def _run(self, model: Model, images: list[NDArray[np.float32]]) -> list[dict[str, NDArray[Any]]]:
        """The outputs for each image, as a batch of one would give them."""
        (port,) = required(model)
        sizes = fixed_sizes(port) or [None] * 4
        batch = np.stack(images + images[-1:] * (self.batch - len(images)))
        if channels_last(sizes[-3:], self.recipe.channels):
            batch = batch.transpose(0, 2, 3, 1)
        if port.dtype is not None and port.dtype.kind != "f":
            batch = np.rint(batch).clip(np.iinfo(port.dtype).min, np.iinfo(port.dtype).max)
        results = model.run([np.ascontiguousarray(batch[0] if len(sizes) == 3 else batch, port.dtype)])
        outputs = dict(zip((port.name for port in model.outputs), results, strict=True))
        if self.batch == 1:
            return [outputs]
        if any(result.shape[:1] != (self.batch,) for result in results):
            raise ValueError("the model's outputs do not keep the windows of a batch apart; leave out --batch")
        return [{name: each[at : at + 1] for name, each in outputs.items()} for at in range(len(images))]

    def _detect(self, model: Model, batch: list[tuple[Block, Image]], deliver: Deliver) -> None:
        for (block, (_, valid)), outputs in zip(
            batch, self._run(model, [image for _, (image, _) in batch]), strict=True
        ):
            boxes = within_window(self.decoder.decode(outputs, self.windows.size), self.windows, block, self.iou)
            centres = (boxes["corners"][:, :2] + boxes["corners"][:, 2:]) / 2 - self.windows.view(block)[:2]
            columns, rows = np.minimum(centres.astype(int), np.array(valid.shape[::-1]) - 1).T
            deliver(block, [[boxes[valid[rows, columns]].tobytes()]])

    def compute(self, model: Model, regions: Sequence[Rect], deliver: Deliver, scratch: Path | None) -> None:
        cells = self.grid.rows.cells, max(shape_of(region)[1] for region in regions)
        blocks = (
            at
            for rows, columns in regions
            for at in product(range(rows.start, rows.stop), range(columns.start, columns.stop))
        )
        with (
            open_readers(self.source, self.windows.size, cells, self.batch, scratch) as (read, readers),
            closing(self._images(read, readers, blocks)) as images,
        ):
            batch = []
            for block, (image, valid) in images:
                if not valid.any():
                    deliver(block, [[b""]])
                    continue
                batch.append((block, (image, valid)))
                if len(batch) == self.batch:
                    self._detect(model, batch, deliver)
                    batch = []
            if batch:
                self._detect(model, batch, deliver)
