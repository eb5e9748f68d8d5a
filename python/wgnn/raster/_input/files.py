"""Opens the inputs, and finds all the files that each is made of, through any depth of virtual rasters."""

import hashlib
import math
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from wgnn.raster._gdal import cause, open_raster

Stamp = tuple[int, int]

_IN_ARCHIVE = re.compile(r"(?:/vsi(?:zip|tar|gzip|7z|rar)/\{?)+([^}]*)")
_CONTAINERS = ("VRT", "SENTINEL2", "DIMAP", "SAFE", "RS2", "RCM", "TIL", "STACIT")  # Drivers that read other rasters.


@dataclass(frozen=True)
class Input:
    dataset: Any
    borrowed: bool  # It is the caller's, and its name does not lead to the same pixels.
    files: list[str]  # Those that GDAL lists.
    deeper: list[str]  # Those that they lead to in turn.
    block: tuple[int, int]  # The largest that has to be decoded whole, in any of them.
    block_bytes: int
    is_stamped: bool  # All its pixels are in local files, whose sizes and times show a change.


def _block_of(dataset: Any) -> tuple[int, tuple[int, int]]:
    """The bytes of a decoded block in all bands, and its size."""
    if not dataset.count:
        return 0, (1, 1)
    itemsize = 8 if dataset.dtypes[0].startswith("complex") else np.dtype(dataset.dtypes[0]).itemsize
    return math.prod(dataset.block_shapes[0]) * dataset.count * itemsize, dataset.block_shapes[0]


def _on_disk(name: str) -> str | None:
    """The local file that holds what GDAL knows by this name."""
    inside = _IN_ARCHIVE.match(name)
    places = [Path(inside[1]), *Path(inside[1]).parents] if inside else [Path(name)]
    return next((str(place) for place in places if os.path.isfile(place)), None)


def _explore(dataset: Any, borrowed: bool) -> Input:
    listed = list(dataset.files)
    seen = {os.path.realpath(name): name for name in [dataset.name, *listed]}
    waiting = [name for name in listed if name != dataset.name] if dataset.driver in _CONTAINERS else []
    blocks = []
    while waiting:
        name = waiting.pop()
        if name.endswith((".ovr", ".msk")) or (name.startswith("/vsi") and not _on_disk(name)):
            continue  # A mosaic may name thousands of remote files.
        with suppress(RasterioError), open_raster(name) as part:
            found = {os.path.realpath(each): each for each in part.files if os.path.realpath(each) not in seen}
            seen |= found
            if part.driver in _CONTAINERS:
                waiting += found.values()
            else:
                blocks.append(_block_of(part))
    files = [name for name in listed if os.path.isfile(name)]
    deeper = {_on_disk(name) for name in seen.values()} - {None, *files}
    block_bytes, block = max(blocks or [_block_of(dataset)])
    is_remote = not (files or deeper) or any(name.startswith("/vsi") and not _on_disk(name) for name in seen.values())
    return Input(dataset, borrowed, files, sorted(map(str, deeper)), block, block_bytes, not (borrowed or is_remote))


def open_inputs(source: Any, stack: ExitStack) -> list[Input]:
    """source is a path or an open dataset, or a sequence of those. What is opened here is closed with the stack."""
    several = isinstance(source, Sequence) and not isinstance(source, (str, bytes))
    inputs = []
    for each in source if several else [source]:
        if not hasattr(each, "read_masks"):
            inputs.append(_explore(stack.enter_context(open_raster(each)), borrowed=False))
        elif each.closed:
            raise ValueError(f"the dataset {each.name} is closed")
        else:
            inputs.append(_explore(each, borrowed=type(each) is not DatasetReader or "/vsimem/" in each.name))
    if not inputs:
        raise ValueError("the list of inputs is empty")
    return inputs


def stamps(files: Sequence[str]) -> list[Stamp]:
    """The size and time of each file that holds pixels or a mask. Viewers add the other two kinds at will."""
    kept = [name for name in files if not name.endswith((".aux.xml", ".ovr"))]
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, kept)]


def sample_digest(dataset: Any) -> str:
    """Of three patches along the diagonal. Reading a remote raster whole would take as long as the work itself."""
    digest = hashlib.sha256()
    for quarter in (1, 2, 3):
        patch = Window(dataset.width * quarter // 4, dataset.height * quarter // 4, 16, 16)
        try:
            for band in dataset.indexes:
                digest.update(dataset.read(band, window=patch.crop(dataset.height, dataset.width)).tobytes())
        except RasterioError as failure:
            raise OSError(f"cannot read {dataset.name}: {cause(failure)}") from None
    return digest.hexdigest()
