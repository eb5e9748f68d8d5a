"""Neural networks on any GPU, with no CUDA."""

from wgnn._native import Error, ffi, lib
from wgnn.device import Adapter, Device, adapters
from wgnn.model import Model, Port, Timing

__version__: str = ffi.string(lib.wgnn_version()).decode()
__all__ = ["Adapter", "Device", "Error", "Model", "Port", "Timing", "adapters", "ffi", "lib"]
