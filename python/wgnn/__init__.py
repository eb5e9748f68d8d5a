"""Neural networks on any GPU, with no CUDA.

What a module lists in __all__ is public and will keep working. A module without that list is internal.
"""

from wgnn import functional, grad, raster, sheaf
from wgnn._native import Error, ffi, lib
from wgnn.device import Adapter, Device, adapters, default_device, set_default_device
from wgnn.generation import Generation, generate
from wgnn.io_binding import IOBinding, OrtValue
from wgnn.model import LayerCheck, Model, Port, Timing
from wgnn.run import Run
from wgnn.session import (
    InferenceSession,
    ModelMetadata,
    NodeArg,
    get_all_providers,
    get_available_providers,
    get_device,
)
from wgnn.session_options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from wgnn.sheaf import Maps, PoseGraph, Sheaf, energy_masks
from wgnn.tensor import Tensor
from wgnn.tiler import Tiler

__version__: str = ffi.string(lib.wgnn_version()).decode()
__all__ = [
    "Adapter",
    "Device",
    "Error",
    "ExecutionMode",
    "Generation",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LayerCheck",
    "Maps",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "Port",
    "PoseGraph",
    "Run",
    "RunOptions",
    "SessionOptions",
    "Sheaf",
    "Tensor",
    "Tiler",
    "Timing",
    "adapters",
    "default_device",
    "energy_masks",
    "ffi",
    "functional",
    "generate",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "grad",
    "lib",
    "raster",
    "set_default_device",
    "set_default_logger_severity",
    "sheaf",
]
