"""wgnn info --plan and --dot."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

NAME = 'a "b" \\N &lt; ];\n\x1b'


@pytest.fixture
def model(tmp_path):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"], NAME),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("Sigmoid", ["x"], ["s"], "gate"),
        helper.make_node("Concat", ["r", "s"], ["both"], axis=1),
        helper.make_node("MaxPool", ["both"], ["y"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 4, 6, 6])
    weights = numpy_helper.from_array(np.ones((8, 4, 1, 1), np.float32), "w")
    graph = helper.make_graph(nodes, "g", [x], [helper.make_empty_tensor_value_info("y")], [weights])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def test_plan_has_a_line_for_each_dispatch(cli, backend, model):
    conv, gate, pool = cli("info", model, "--plan", "--shape", "2x4x6x6", "--backend", backend).stdout.splitlines()
    first = re.match(
        r" +1  (%\d+) float32\[2, 8, 6, 6\] = .*\(%\d+ float32\[2, 4, 6, 6\], float32\[8, 4, 1, 1\]\) \| relu  # a ",
        conv,
    )
    second = re.match(r" +2  (%\d+) .* \| sigmoid  # gate", gate)
    assert f"({first[1]}+{second[1]} float32[2, 12, 6, 6])  # pool" in pool


def test_drawing_has_the_edges_and_keeps_names_as_text(cli, backend, model):
    drawing = cli("info", model, "--dot", "--backend", backend).stdout
    assert "\x1b" not in drawing and r"a \"b\" \\N &amp;lt; ];" in drawing
    skeleton = re.sub(r'"(\\.|[^"\\])*"', "S", drawing).splitlines()[2:-1]
    assert sorted(skeleton) == ["  S -> S;"] * 4 + ["  S [shape=box, label=S];"] * 3
