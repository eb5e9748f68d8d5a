"""Keeps GDAL's memory bounded, and its messages useful."""

import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import rasterio
from rasterio import Affine
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning
from rasterio.session import DummySession

# GDAL's own default is a twentieth of the machine's memory, which it fills with blocks that are never read again.
_CACHE_BYTES = 8 << 20


def callers_options() -> dict[str, Any]:
    """Those of the rasterio.Env that this thread is in. Other threads and processes have to be given them."""
    return dict(rasterio.env.getenv()) if rasterio.env.hasenv() else {}


@contextmanager
def environment(options: Mapping[str, Any]) -> Iterator[None]:
    with rasterio.Env(session=DummySession()):  # Another would look for credentials each time.
        rasterio.env.setenv(**options)  # Env itself refuses the credentials that its own sessions set.
        yield


class _CacheLimit:
    """GDAL has one block cache for the process, so the runs that are under way share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._needs: list[int] = []
        self._before = 0

    @contextmanager
    def __call__(self, needed: int = 0) -> Iterator[None]:
        """Holds the cache to what is needed for a while. One that the user has sized is left as it is."""
        if "GDAL_CACHEMAX" in os.environ or "GDAL_CACHEMAX" in callers_options():
            yield
            return
        with self._lock:
            if not self._needs:
                self._before = get_gdal_config("GDAL_CACHEMAX")
            self._needs.append(needed)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._needs.remove(needed)
                self._apply()

    def _apply(self) -> None:
        set_gdal_config("GDAL_CACHEMAX", max(_CACHE_BYTES, sum(self._needs)) if self._needs else self._before)


limited_cache = _CacheLimit()


def open_raster(path: str | os.PathLike[str], mode: str = "r", **profile: Any) -> Any:
    """A raster needs no georeferencing here."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(path, mode, **profile)


def transform_of(dataset: Any) -> Affine:
    """The identity if there is none. For some formats, such as PNM, rasterio then gives whatever was in memory."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", NotGeoreferencedWarning)
        try:
            dataset.read_transform()
        except NotGeoreferencedWarning:
            return Affine.identity()
    return Affine.identity() if dataset.transform.is_degenerate else dataset.transform


def cause(failure: BaseException) -> str:
    """rasterio's own message for a failed read only points to the exception behind it."""
    return str(failure.__cause__ or failure)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
