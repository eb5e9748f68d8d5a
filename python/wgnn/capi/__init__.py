"""The address at which ONNX Runtime keeps its exception classes. None of its private names are here."""

from wgnn.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
