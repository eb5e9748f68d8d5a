"""Neural networks on any GPU, with no CUDA.

What a module lists in __all__ is public. A module without that list is internal.
"""

from wgnn import capi, functional, grad, ort, raster, sheaf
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
    get_build_info,
    get_device,
    get_version_string,
)
from wgnn.session_errors import (
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)
from wgnn.session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from wgnn.sheaf import Maps, PoseGraph, Sheaf, energy_masks
from wgnn.tensor import Tensor
from wgnn.tiler import Tiler

__version__: str = ffi.string(lib.wgnn_version()).decode()
__all__ = [
    "Adapter",
    "Device",
    "EPFail",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "Generation",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "LayerCheck",
    "Maps",
    "Model",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "OrtValue",
    "Port",
    "PoseGraph",
    "Run",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "Sheaf",
    "Tensor",
    "Tiler",
    "Timing",
    "adapters",
    "capi",
    "default_device",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "energy_masks",
    "ffi",
    "functional",
    "generate",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "grad",
    "lib",
    "ort",
    "preload_dlls",
    "raster",
    "set_default_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "sheaf",
]
