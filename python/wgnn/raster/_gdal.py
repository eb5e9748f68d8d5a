"""Keeps GDAL's memory bounded, and its messages useful."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rasterio
from rasterio.errors import NotGeoreferencedWarning

# GDAL's own default is a twentieth of the machine's memory, which it fills with blocks that are never read again.
_CACHE_BYTES = 8 << 20


@contextmanager
def environment() -> Iterator[None]:
    """A block cache that the user has sized is left as it is."""
    sized = "GDAL_CACHEMAX" in os.environ or (rasterio.env.hasenv() and "GDAL_CACHEMAX" in rasterio.env.getenv())
    with rasterio.Env(**({} if sized else {"GDAL_CACHEMAX": _CACHE_BYTES})):
        yield


def open_raster(path: str | os.PathLike[str], mode: str = "r", **profile: Any) -> Any:
    """A raster needs no georeferencing here."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(path, mode, **profile)


def cause(failure: BaseException) -> str:
    """rasterio's own message for a failed read only points to the exception behind it."""
    return str(failure.__cause__ or failure)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
