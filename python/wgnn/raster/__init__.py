"""Applying a model to a georeferenced raster of any size. It needs the extra: pip install 'wgnn[raster]'.

_predict opens the inputs as one Source (_input/) and turns the options into a Recipe for the tiler. The steps of
_output/ or of _detection/ then make a Job, which a Site computes block by block: this process, local workers or a Dask
cluster. Blocks go into a Draft, from which a later run can resume, and a Destination publishes the finished file.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wgnn.raster._lazy import predict_array
    from wgnn.raster._predict import predict

__all__ = ["predict", "predict_array"]

_HOMES = {"predict": "_predict", "predict_array": "_lazy"}
_EXTRA = ("dask", "distributed", "rasterio", "tqdm")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command can explain a missing extra without a traceback."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _load(_HOMES[name], name)


def _load(module: str, name: str) -> Any:
    try:
        return getattr(import_module(f"{__name__}.{module}"), name)
    except ModuleNotFoundError as absent:
        package = (absent.name or "").partition(".")[0]
        if package not in _EXTRA:
            raise
        advice = f"this needs {package}, which is not installed: pip install 'wgnn[raster]'"
        raise ModuleNotFoundError(advice, name=package) from None
