"""Small ONNX models for the tests of the front ends."""

import numpy as np
import onnx
from onnx import helper

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def port(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def save(path, nodes, inputs, outputs, weights=(), **metadata):
    graph = helper.make_graph(nodes, "test", inputs, outputs, list(weights))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, producer_name="tests")
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def echo(path, shapes, dtypes=None):
    """Returns each input, x0, x1 and so on, unchanged."""
    kinds = list(enumerate(zip(shapes, dtypes or [np.float32] * len(shapes), strict=True)))
    nodes = [helper.make_node("Identity", [f"x{i}"], [f"y{i}"]) for i, _ in kinds]
    return save(path, nodes, *([port(f"{side}{i}", *kind) for i, kind in kinds] for side in "xy"))


def difference(path, shape=("n", 3), first="a"):
    """y = a - b, which shows whether the inputs were swapped."""
    node = helper.make_node("Sub", [first, "b"], ["y"], "minus")
    return save(path, [node], [port(first, shape), port("b", shape)], [port("y", shape)], author="someone")
