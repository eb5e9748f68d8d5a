"""Writes ONNX graphs as Python expressions, and holds wgnn's results to ONNX Runtime's."""

from unittest import SkipTest

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import wgnn


class Graph:
    """g.Relu(x) adds a node and gives the name of its output. An argument that is not a name becomes a weight."""

    def __init__(self, opset=17, seed=0, prefix=""):
        self.opset, self.prefix = opset, prefix
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights, self.feeds = [], [], [], {}

    def normal(self, *shape, scale=1.0):
        return (scale * self.random.standard_normal(shape)).astype(np.float32)

    def input(self, value, name=None, shape=None):
        value = np.asarray(value)
        name = name or f"{self.prefix}x{len(self.inputs)}"
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape or [None] * value.ndim))
        self.feeds[name] = value
        return name

    def constant(self, value):
        if isinstance(value, str):
            return value
        name = f"{self.prefix}w{len(self.weights)}"
        array = np.asarray(value)
        self.weights.append(numpy_helper.from_array(array.astype(np.float32) if array.dtype == float else array, name))
        return name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, name=None, **attributes):
            name = name or f"{self.prefix}{operator}{len(self.nodes)}"
            names = [f"{name}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(operator, [self.constant(x) for x in inputs], names, name, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def conv(self, x, channels, outputs, size=1, *, group=1, bias=True, **attributes):
        weights = self.normal(outputs, channels // group, size, size, scale=(channels // group * size**2) ** -0.5)
        attributes.setdefault("pads", [size // 2] * 4)
        return self.Conv(x, weights, *[self.normal(outputs, scale=0.1)] * bias, group=group, **attributes)

    def batch_norm(self, x, channels):
        scale, variance = (1 + self.normal(channels, scale=0.1) for _ in range(2))
        return self.BatchNormalization(x, scale, self.normal(channels), self.normal(channels), variance)

    def linear(self, x, features, outputs):
        return self.Add(
            self.normal(outputs, scale=0.1), self.MatMul(x, self.normal(features, outputs, scale=features**-0.5))
        )

    def graph(self, *outputs):
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, "test", self.inputs, ports, self.weights)

    def model(self, *outputs):
        opsets = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(self.graph(*outputs), opset_imports=imports, ir_version=10)

    def load(self, device, *outputs, **options):
        return wgnn.Model(self.model(*outputs).SerializeToString(), device, **options)

    def check(self, device, *outputs, tolerance=1e-4, **options):
        """Requires ONNX Runtime's answers with rewrites off and on, and gives the model that has them on."""
        wanted = oracle(self.model(*outputs), self.feeds)
        for rewrites in (False, True):
            model = self.load(device, *outputs, rewrites=rewrites, **options)
            assert_close(model.run(self.feeds), wanted, tolerance)
        return model


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(
        model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, options
    )


def oracle(model, feeds):
    return session(model).run(None, feeds)


def assert_close(got, wanted, tolerance=1e-4):
    """Floats may differ by the tolerance times the largest expected value, and all else has to be equal."""
    for index, (a, b) in enumerate(zip(got, wanted, strict=True)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"output {index}"
        if b.dtype.kind == "f":
            bound = tolerance * float(np.abs(b[np.isfinite(b)]).max(initial=0)) + 1e-6
            np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=0, atol=bound, err_msg=f"output {index}")
        else:
            np.testing.assert_array_equal(a, b, err_msg=f"output {index}")


def is_swiftshader(device):
    return "SwiftShader" in device.adapter.name


def counter(device, name):
    return device.counter(name.lower())


def dispatches(model):
    """The kernels of the last run, without the sums that follow split-K."""
    if not model.device.adapter.has_timestamps:
        raise SkipTest("the answers are right, but dispatches cannot be counted without timestamps")
    return [row.kernel for row in model.profile() if "split_k_sum" not in row.kernel]
