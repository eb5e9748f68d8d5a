"""Running a model over an array of any size, window by window. docs/tiler.md explains how."""

import math
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wgnn import _arrays
from wgnn._handle import Handle
from wgnn._native import c_string, call, choice, create, descriptor, ffi, lib, text
from wgnn._relay import Relay
from wgnn.model import Model

__all__ = ["Layout", "Tiler"]

Pair = tuple[int, int]
Rect = tuple[slice, slice]
PerBand = float | Sequence[float] | None
Read = Callable[[int, Rect, NDArray[Any], NDArray[np.uint8] | None], object]
Write = Callable[[Rect, NDArray[Any] | None], object]


@dataclass(frozen=True)
class Layout:
    """The tiling, as in wgnn_tiler_layout. Pairs are (rows, columns)."""

    size: Pair
    bands: int
    dtype: np.dtype[Any]
    finer: Pair
    coarser: Pair
    cell: Pair
    cells: Pair
    tile: int
    batch: int
    window: Pair
    halo: Pair
    alignment: Pair
    pad_before: Pair
    pad_after: Pair
    exact: bool
    warning: str | None
    classes: int = 0
    fractions: bool = False


def _layout(row: Any) -> Layout:
    names = ("size", "finer", "coarser", "cell", "cells", "window", "halo", "alignment", "pad_before", "pad_after")
    pairs = {name: (getattr(row, name)[0], getattr(row, name)[1]) for name in names}
    return Layout(
        bands=row.bands,
        dtype=_arrays.DTYPES[row.type],
        tile=row.tile,
        batch=row.batch,
        exact=bool(row.exact),
        classes=row.classes,
        fractions=bool(row.fractions),
        warning=text(row.warning) or None,
        **pairs,
    )


def _code(what: str, dtype: DTypeLike) -> int:
    found = np.dtype(dtype).newbyteorder("=")
    if found not in _arrays.CODES:
        raise TypeError(f"{what} is {found}, which wgnn does not support")
    return _arrays.CODES[found]


def _per_band(what: str, values: PerBand, bands: int) -> Any:
    if values is None:
        return ffi.NULL
    numbers = _arrays.as_array(values, what, np.float64).ravel()
    if numbers.size not in (1, bands):
        raise ValueError(f"{what} has {numbers.size} numbers for {bands} bands")
    return ffi.new("float[]", np.broadcast_to(numbers, bands).tolist())


def _at_least(what: str, value: int | None, least: int) -> int:
    if value is not None and not least <= operator.index(value) < 2**31:
        raise ValueError(f"{what} is {value}, expected {least} or more")
    return value or 0


def _slices(rect: Any) -> Rect:
    return slice(rect.start[0], rect.start[0] + rect.size[0]), slice(rect.start[1], rect.start[1] + rect.size[1])


def _view(pointer: Any, dtype: np.dtype[Any], *shape: int) -> NDArray[Any]:
    return np.ndarray(shape, dtype, ffi.buffer(pointer, math.prod(shape) * dtype.itemsize))


class Tiler(Handle):
    """One model on rasters of one shape, (bands, rows, columns), and one type.

    The model gets (pixel * scale - mean) / std. A pixel is missing where "all" or "any" of its bands equal nodata.
    Missing pixels become output_nodata: by default NaN, or the largest value of an integer type. Tile, halo and batch
    are chosen where they are None. The other arguments are those of wgnn_tiler_desc.
    """

    layout: Layout

    def __init__(
        self,
        model: Model | str | os.PathLike[str] | bytes,
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        scale: PerBand = None,
        mean: PerBand = None,
        std: PerBand = None,
        nodata: float | None = None,
        missing: str = "all",
        masked: bool = False,
        channels: str | None = None,
        output: str | None = None,
        argmax: bool = False,
        threshold: float | None = None,
        output_dtype: DTypeLike | None = None,
        output_nodata: float | None = None,
        tile: int | None = None,
        halo: int | None = None,
        batch: int | None = None,
        time_axis: int | None = None,
        dates: int | None = None,
        more_outputs: Sequence[str] = (),
    ) -> None:
        if len(shape) != 3 or not all(0 < operator.index(size) < 2**31 for size in shape):
            raise ValueError(f"the shape is {tuple(shape)}, expected (bands, rows, columns)")
        if argmax and threshold is not None:
            raise ValueError("argmax and threshold exclude each other")
        self.shape = (int(shape[0]), int(shape[1]), int(shape[2]))
        self.dtype = _arrays.DTYPES[_code("the raster", dtype)]
        self.masked = bool(masked)
        given = {"scale": scale, "mean": mean, "std": std}
        alive = {name: _per_band(name, values, self.shape[0]) for name, values in given.items()}
        alive["output"] = c_string(output)
        names = [c_string(name) for name in more_outputs]
        alive["more_outputs"] = ffi.new("const char *[]", names)
        rule = choice("missing", missing, "WGNN_TILER_NODATA_IN_", ("all", "any"))
        result = "argmax" if argmax else "values" if threshold is None else "threshold"
        desc = descriptor(
            "wgnn_tiler_desc",
            size=self.shape[1:],
            bands=self.shape[0],
            type=_arrays.CODES[self.dtype],
            nodata=nodata or 0,
            missing=0 if nodata is None else rule,
            masked=self.masked,
            channels=choice("channels", channels, "WGNN_TILER_CHANNELS_", ("first", "last")),
            result=choice("result", result, "WGNN_TILER_", (result,)),
            threshold=threshold or 0,
            output_type=0 if output_dtype is None else _code("the output", output_dtype),
            output_nodata=output_nodata or 0,
            zero_nodata=output_nodata is not None,
            time_axis=_at_least("time_axis", time_axis, 1),
            dates=_at_least("dates", dates, 1),
            more_output_count=len(names),
            tile=_at_least("tile", tile, 1),
            halo=lib.WGNN_TILER_NO_HALO if halo == 0 else _at_least("halo", halo, 0),
            batch=_at_least("batch", batch, 1),
            **alive,
        )
        handle = (model if isinstance(model, Model) else Model(model)).handle

        def free(pointer: Any, model: Any = handle) -> None:  # The model lives as long as this does.
            lib.wgnn_tiler_free(pointer)

        self._pointer = create("wgnn_tiler", lib.wgnn_tiler_create, handle, desc, free=free)
        layout = lib.wgnn_tiler_get_layout(self._pointer)
        self.layout, self.output_nodata = _layout(layout), float(layout.nodata)

    def _cells(self, rect: Rect) -> dict[str, list[int]]:
        starts = [0 if part.start is None else part.start for part in rect]
        ends = [count if part.stop is None else part.stop for part, count in zip(rect, self.layout.cells, strict=True)]
        if any(part.step not in (None, 1) for part in rect):
            raise ValueError(f"{rect} has a step")
        return {"start": starts, "size": [end - start for start, end in zip(starts, ends, strict=True)]}

    def extent(self, cells: Rect) -> tuple[Rect, Rect]:
        """The pixels that a run on a rectangle of cells reads, and those that it writes."""
        read, written = ffi.new("wgnn_rect *"), ffi.new("wgnn_rect *")
        call(lib.wgnn_tiler_extent, self.handle, ffi.new("wgnn_rect *", self._cells(cells)), read, written)
        return _slices(read), _slices(written)

    def run(self, read: Read, write: Write, *, regions: Iterable[Rect] | None = None, readers: int = 1) -> None:
        """Computes rectangles of cells in order, or all of them.

        read(reader, rect, pixels, mask) fills in the pixels and, if the tiler is masked, the mask. It is called on up
        to `readers` threads, which `reader` numbers, and its arrays are used again. write(rect, pixels) is called on
        this thread, with an array to keep, or None for a cell without data.

        An exception in either ends the run and is raised here.
        """
        relay = Relay()

        spare: dict[int, NDArray[np.uint8]] = {}

        # The functions never see the library's memory, since a traceback or a list could keep an array past its end.
        def fill(reader: int, rect: Any, pixels: Any, mask: Any) -> None:
            per_pixel, area = self.shape[0] * self.dtype.itemsize, rect.size[0] * rect.size[1]
            if reader not in spare:
                spare[reader] = np.empty(math.prod(self.layout.window) * (per_pixel + 1), np.uint8)
            mine = np.ndarray((self.shape[0], *rect.size), self.dtype, spare[reader])
            flags = np.ndarray(tuple(rect.size), np.uint8, spare[reader], area * per_pixel)
            read(reader, _slices(rect), mine, flags if mask else None)
            _view(pixels, self.dtype, *mine.shape)[...] = mine
            if mask:
                _view(mask, flags.dtype, *flags.shape)[...] = flags

        def deliver(rect: Any, pixels: Any) -> None:
            cell = _view(pixels, self.layout.dtype, self.layout.bands, *rect.size).copy() if pixels else None
            relay.to_caller(write, _slices(rect), cell)

        kinds = dict(ffi.typeof("wgnn_tiler_run_desc").fields)
        alive = {
            "read": ffi.callback(kinds["read"].type, lambda _, *rest: relay.here(fill, *rest), error=1),
            "write": ffi.callback(kinds["write"].type, lambda _, *rest: relay.here(deliver, *rest), error=1),
        }
        if regions is not None:
            alive["regions"] = ffi.new("wgnn_rect[]", [self._cells(rect) for rect in regions])
        count = len(alive.get("regions", ()))
        desc = descriptor("wgnn_tiler_run_desc", region_count=count, readers=_at_least("readers", readers, 1), **alive)
        relay.serve(partial(call, lib.wgnn_tiler_run, self.handle, desc))

    def apply(self, array: ArrayLike, mask: ArrayLike | None = None) -> NDArray[Any]:
        """The whole output for an array in memory. A masked tiler needs a mask, false where data is missing."""
        source = _arrays.as_array(array, "the raster")
        flags = None if mask is None else _arrays.as_array(mask, "the mask")
        if source.shape != self.shape or source.dtype.newbyteorder("=") != self.dtype:
            raise ValueError(f"the raster is {source.dtype} {source.shape}, expected {self.dtype} {self.shape}")
        if (None if flags is None else flags.shape) != (self.shape[1:] if self.masked else None):
            raise ValueError(
                f"expected a mask of shape {self.shape[1:]}" if self.masked else "a mask needs masked=True"
            )
        result = np.empty((self.layout.bands, *self.layout.size), self.layout.dtype)

        def read(_: int, rect: Rect, pixels: NDArray[Any], into: NDArray[np.uint8] | None) -> None:
            pixels[...] = source[:, rect[0], rect[1]]
            if into is not None and flags is not None:
                into[...] = flags[rect] != 0

        def write(rect: Rect, pixels: NDArray[Any] | None) -> None:
            result[:, rect[0], rect[1]] = self.output_nodata if pixels is None else pixels

        self.run(read, write)
        return result
