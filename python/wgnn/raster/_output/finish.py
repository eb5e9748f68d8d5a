"""Makes a draft that has all its blocks into the finished GeoTIFF, in the draft's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product as combinations
from pathlib import Path

import numpy as np
import rasterio.shutil
from numpy.typing import NDArray
from rasterio.windows import Window

from wgnn.raster._draft import Draft
from wgnn.raster._gdal import cause, cores, environment, open_raster
from wgnn.raster._grid import Block, Grid, Rect, overlap, relative, shape_of, shifted
from wgnn.raster._input.area import Area
from wgnn.raster._output.conversion import Tally
from wgnn.raster._output.geotiff import GeoTiff, Header
from wgnn.raster._output.preview import as_png, render
from wgnn.raster._output.product import Product
from wgnn.raster._output.tiff import with_tiles

_TILE = 256
_PIECE_BYTES = 2 << 20  # Of the pixels that are copied at once.


def _tally(draft: Draft, grid: Grid, block: Block) -> Tally:
    tiles = len(grid.tiles(block))
    kept = block in draft.done and len(draft.done[block].sizes) > tiles
    return Tally.from_bytes(draft.part(block, tiles)) if kept else Tally()


def _assemble(draft: Draft, grid: Grid, header: bytes) -> Path:
    """The blocks as they are, behind a header that points to their tiles."""
    offsets, sizes = np.zeros((2, grid.tile_count), np.int64)
    for block, record in draft.done.items():
        tiles = grid.tiles(block)
        sizes[tiles] = record.sizes[: len(tiles)]
        offsets[tiles] = max(len(header), draft.start) + record.offset + np.cumsum(sizes[tiles]) - sizes[tiles]
    return draft.with_header(with_tiles(header, offsets, sizes))


def _is_whole(path: Path) -> bool:
    """GDAL does not report every write that fails. The image's last tile and its mask come last in the file."""
    with open_raster(path) as tiff:
        row, column = ((size - 1) // side for size, side in zip(tiff.shape, tiff.block_shapes[0], strict=True))
        tags = (f"BLOCK_{item}_{column}_{row}" for item in ("OFFSET", "SIZE"))
        offset, size = (int(tiff.get_tag_item(tag, "TIFF", 1) or 0) for tag in tags)
        tiff.read_masks(1, window=Window(tiff.width - 1, tiff.height - 1, 1, 1))
    return size > 0 and offset + size <= path.stat().st_size


@contextmanager
def _written_by_gdal(path: Path) -> Iterator[None]:
    try:
        with environment({"GDAL_TIFF_INTERNAL_MASK": True}):
            yield
        if not _is_whole(path):
            raise OSError("the file was cut short")
    except Exception as failure:
        raise OSError(f"cannot finish the output in {path.parent}: {cause(failure)}") from failure


def _lookalikes(draft: Draft, grid: Grid, rect: Rect) -> NDArray[np.bool_]:
    """The pixels of a rectangle that are valid though they equal the fill."""
    found = np.zeros(shape_of(rect), bool)
    for block in combinations(grid.rows.blocks_under(rect[0]), grid.columns.blocks_under(rect[1])):
        whole, tally = grid.pixels(block), _tally(draft, grid, block)
        if tally.lookalikes and (shared := overlap(whole, rect)):
            found[relative(shared, rect)] = tally.lookalikes_in(shape_of(whole))[relative(shared, whole)]
    return found


def _rewrite(
    whole: Path, draft: Draft, grid: Grid, tiff: GeoTiff, area: Area, nodata: float | None, mask: bool
) -> Path:
    """Copies the area to a new file, with a mask if that is asked for."""
    path, fill = draft.folder / "finished-area", tiff.conversion.fill
    tiff = replace(tiff, frame=tiff.frame.part(*area.rect), encoding=replace(tiff.encoding, tile=(_TILE, _TILE)))
    height, width = tiff.frame.size
    piece = max(1, _PIECE_BYTES // (_TILE**2 * tiff.encoding.pixel_bytes)) * _TILE
    with (
        _written_by_gdal(path),
        open_raster(whole) as source,
        tiff.create(path, nodata, num_threads=min(8, cores())) as output,
    ):
        for top, left in combinations(range(0, height, _TILE), range(0, width, piece)):
            rect = slice(top, min(top + _TILE, height)), slice(left, min(left + piece, width))
            there = shifted(rect, area.rect[0].start, area.rect[1].start)
            pixels = source.read(window=Window.from_slices(*there))
            inside = area.inside(tiff.frame.part(*rect))
            pixels[:, ~inside] = fill
            if mask:  # First, because making a mask frees tags that GDAL's threads read as they compress pixels.
                valid = ~tiff.conversion.is_fill(pixels) | _lookalikes(draft, grid, there)
                output.write_mask(valid & inside, window=Window.from_slices(*rect))
            output.write(pixels, window=Window.from_slices(*rect))
    return path


def write_cog(plain: Path, tiff: GeoTiff) -> Path:
    """Returns the new file, which lies beside the other."""
    path = plain.with_name("finished-cog")
    options = {
        "compress": tiff.encoding.codec,
        "predictor": "no" if tiff.encoding.predictor == 1 else "yes",
        "overview_resampling": "mode" if tiff.conversion.classes else "average",
        "bigtiff": "yes" if tiff.big else "if_safer",
        "num_threads": min(8, cores()),
    }
    with _written_by_gdal(path), open_raster(plain) as dataset:
        rasterio.shutil.copy(dataset, path, driver="COG", **options)
    return path


def finish(
    draft: Draft, product: Product, tiff: GeoTiff, header: Header, grid: Grid, area: Area | None
) -> tuple[Path, bytes | None]:
    """The file, and its preview if there is to be one."""
    conversion, total = tiff.conversion, Tally.total(_tally(draft, grid, block) for block in draft.done)
    try:
        conversion.check(total)
    except ValueError:
        draft.discard()  # No run could make anything else of it.
        raise
    marks_gaps = conversion.marks_gaps or total.has_gaps or bool(area and area.polygons)
    mask = marks_gaps and bool(total.lookalikes)
    # GDAL goes by a mask where there is one, but some programs would still go by a nodata value beside it.
    nodata = conversion.fill if conversion.fill_was_given or (marks_gaps and not mask) else None
    path = _assemble(draft, grid, header.tiff)
    if area or mask or marks_gaps != conversion.marks_gaps:
        everything = Area((slice(0, grid.rows.size), slice(0, grid.columns.size)), [])
        path = _rewrite(path, draft, grid, tiff, area or everything, nodata, mask)
    png = as_png(render(path, tiff.colour if tiff.is_class_map else None)) if product.preview else None
    return write_cog(path, tiff) if product.cog else path, png
