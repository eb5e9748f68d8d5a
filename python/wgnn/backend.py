"""ONNX's backend interface, which onnx.backend.test drives. This module alone needs the onnx package."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from wgnn._native import Error, create, descriptor, ffi, lib, rows
from wgnn.model import Model

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list of them or a dict. The outputs can be indexed by place or by name."""
        return self._outputs(*self.model.run([inputs] if isinstance(inputs, np.ndarray | np.generic) else inputs))


class Backend(base.Backend):
    """ONNX knows only the devices "CPU" and "CUDA". Here "CPU" says where the arrays are; the work is on the GPU."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether wgnn has all the model's operators. A run may still refuse some of their types or attributes."""
        data = ffi.from_buffer(model.SerializeToString())
        desc = descriptor("wgnn_model_desc", data=data, size=len(data))
        try:
            read = create("wgnn_model", lib.wgnn_model_inspect, desc, free=lib.wgnn_model_free)
        except Error as error:
            if error.status != lib.WGNN_UNSUPPORTED:
                raise
            return False
        return cls.supports_device(device) and not any(row.unsupported for row in rows(lib.wgnn_model_operator, read))

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Loads a model on the default device. Of the options, precision, rewrites and f32_layers go to Model."""
        if not cls.supports_device(device):
            raise ValueError(f"device is {device!r}, expected 'CPU'")
        options = {key: kwargs[key] for key in ("precision", "rewrites", "f32_layers") if key in kwargs}
        return BackendRep(Model(model.SerializeToString(), **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one operator, in the opset opset_version or else in the one that last changed it."""
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        feed = {name: np.asarray(value) for name, value in given.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = kwargs.get("opset_version") or onnx.defs.get_schema(node.op_type, node.domain).since_version
        graph = helper.make_graph([node], node.op_type, ports, results)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
        return cls.run_model(onnx.shape_inference.infer_shapes(model), feed, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
