"""Groups the tiler's cells into blocks, the units of work, so that each is a whole number of the output's tiles."""

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import count, groupby

from wgnn.tiler import Layout

Rect = tuple[slice, slice]
Block = tuple[int, int]  # Its row and column in the grid.

_TILE = 256
_SMALLEST = 128  # Smaller tiles compress badly, and cost more in calls than in work.


def shape_of(rect: Rect) -> tuple[int, int]:
    return rect[0].stop - rect[0].start, rect[1].stop - rect[1].start


def shifted(rect: Rect, down: int, across: int) -> Rect:
    return slice(rect[0].start + down, rect[0].stop + down), slice(rect[1].start + across, rect[1].stop + across)


def relative(rect: Rect, whole: Rect) -> Rect:
    return shifted(rect, -whole[0].start, -whole[1].start)


def overlap(first: Rect, second: Rect) -> Rect | None:
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


@dataclass(frozen=True)
class Axis:
    size: int  # In output pixels.
    cell: int
    cells: int
    step: int  # Cells in a block.
    tile: int  # TIFF wants a multiple of 16.

    @classmethod
    def of(cls, size: int, cell: int, cells: int) -> "Axis":
        step = next(step for step in count(1) if step * cell % 16 == 0 and step * cell >= _SMALLEST)
        if step >= cells:
            return cls(size, cell, cells, cells, _TILE)
        sides = (side for side in range(_SMALLEST, step * cell + 1, 16) if step * cell % side == 0)
        return cls(size, cell, cells, step, min(sides, key=lambda side: max(side / _TILE, _TILE / side)))

    @property
    def blocks(self) -> int:
        return -(-self.cells // self.step)

    @property
    def side(self) -> int:
        """Of a block, in pixels. The last may be shorter or longer."""
        return self.step * self.cell

    def block_at(self, pixel: int) -> int:
        return min(pixel // self.side, self.blocks - 1)

    def blocks_under(self, pixels: slice) -> range:
        return range(self.block_at(pixels.start), self.block_at(pixels.stop - 1) + 1)

    def pixels(self, block: int) -> slice:
        return slice(block * self.side, self.size if block == self.blocks - 1 else (block + 1) * self.side)

    def tiles(self, block: int) -> range:
        pixels = self.pixels(block)
        return range(pixels.start // self.tile, -(-pixels.stop // self.tile))

    def cells_of(self, first: int, last: int) -> slice:
        return slice(first * self.step, min((last + 1) * self.step, self.cells))


@dataclass(frozen=True)
class Grid:
    rows: Axis
    columns: Axis

    @classmethod
    def of(cls, layout: Layout) -> "Grid":
        return cls(*map(Axis.of, layout.size, layout.cell, layout.cells))

    @property
    def tile_count(self) -> int:
        return self.rows.tiles(self.rows.blocks - 1).stop * self.columns.tiles(self.columns.blocks - 1).stop

    def pixels(self, block: Block) -> Rect:
        return self.rows.pixels(block[0]), self.columns.pixels(block[1])

    def area(self, block: Block) -> int:
        return math.prod(shape_of(self.pixels(block)))

    def tiles(self, block: Block) -> list[int]:
        """The block's tiles by their numbers in the file, row by row."""
        across = -(-self.columns.size // self.columns.tile)
        return [row * across + column for row in self.rows.tiles(block[0]) for column in self.columns.tiles(block[1])]

    def _runs(self, row: int, done: Container[Block], width: int) -> Iterator[tuple[int, int]]:
        for (finished, _), run in groupby(range(self.columns.blocks), lambda at: ((row, at) in done, at // width)):
            if not finished:
                columns = list(run)
                yield columns[0], columns[-1]

    def regions(self, done: Container[Block], height: int, width: int) -> list[Rect]:
        """Rectangles of cells, each at most height by width blocks, that cover the blocks that are not done."""
        found = []
        alike = groupby(range(self.rows.blocks), lambda row: (row // height, list(self._runs(row, done, width))))
        for (_, runs), group in alike:
            rows = list(group)
            found += [(self.rows.cells_of(rows[0], rows[-1]), self.columns.cells_of(*run)) for run in runs]
        return found
