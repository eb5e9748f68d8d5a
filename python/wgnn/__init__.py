"""Neural networks on any GPU, with no CUDA."""

from wgnn._native import Error, ffi, lib
from wgnn.device import Adapter, Device, adapters
from wgnn.model import LayerCheck, Model, Port, Timing
from wgnn.sheaf import Sheaf
from wgnn.sheaf_maps import Maps
from wgnn.sheaf_masks import energy_masks

__version__: str = ffi.string(lib.wgnn_version()).decode()
__all__ = [
    "Adapter",
    "Device",
    "Error",
    "LayerCheck",
    "Maps",
    "Model",
    "Port",
    "Sheaf",
    "Timing",
    "adapters",
    "energy_masks",
    "ffi",
    "lib",
]
