"""Models whose every string would do harm if it were taken for more than text."""

import json
import unicodedata

import numpy as np
from onnx import helper, numpy_helper
from small_models import port

NAME = (
    '/../../MARK é\x1b[2J\x1b]0;t\x07\r\n\x7f\x9b\u202e\u2066\u200f%n%s${X}*/"\\<'.encode()
    + b"\xff\xc0\xaf\xed\xa0\x80"
)
SHOWN = (
    r"/../../MARK é\x1b[2J\x1b]0;t\x07\x0d \x7f\xc2\x9b\xe2\x80\xae\xe2\x81\xa6\xe2\x80\x8f"
    r'%n%s${X}*/"\<\xff\xc0\xaf\xed\xa0\x80'
)
X = np.float32([[1, 2, 3, 4]])
WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3) - 5
Y = np.maximum(X @ WEIGHT, 0)


def assert_printable(*lines):
    """The replacement character is what a byte that is not UTF-8 has been decoded to."""
    for line in lines:
        assert not [c for c in line if unicodedata.category(c) in ("Cc", "Cf", "Cs") or c == "\ufffd"], ascii(line)


def _serialize(change, name, padding, **metadata):
    """Protobuf takes only UTF-8, so the name replaces a placeholder afterwards."""
    spot = "\1" * len(name)
    n = spot + "é" * padding
    nodes = [
        helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"t{n}"], f"product{n}"),
        helper.make_node("Relu", [f"t{n}"], [f"y{n}"]),
    ]
    ports = [port(f"x{n}", [n, 4])], [port(f"y{n}", [n, 3])]
    graph = helper.make_graph(nodes, n, *ports, [numpy_helper.from_array(WEIGHT, f"w{n}")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], producer_name=n, doc_string=n)
    helper.set_model_props(model, {n: n} | metadata)
    change(model.graph, n)
    return model.SerializeToString().replace(spot.encode(), name)


def named_model(name=NAME, padding=0):
    """Gives Y for X. Its input is "x" and its output "y", each followed by the name and that many more letters."""
    return _serialize(lambda graph, n: None, name, padding)


def broken_models(padding=0):
    """Models that are refused for one of their strings, by the words of the refusal."""

    def last(operator, source="t", **attributes):
        def change(graph, n):
            given = {key.format(n): value.format(n) for key, value in attributes.items()}
            graph.node[1].CopyFrom(helper.make_node(operator.format(n), [source + n], [f"y{n}"], **given))

        return change

    def external(graph, n):
        graph.initializer[0].data_location = 1
        graph.initializer[0].external_data.add(key="location", value=n)

    changes = {
        "unsupported operators": last("{}"),
        "(the attribute": last("Relu", **{"{}": "1"}),
        "it can be one of: none tanh": last("Gelu", approximate="{}"),
        "is used but nothing defines it": last("Relu", "nowhere"),
        "is outside the model's folder": external,
    }
    return {cause: _serialize(change, NAME, padding) for cause, change in changes.items()}


def segmenter():
    """It pools over the whole image, which draws a warning that names the layer, and it has names for its classes."""

    def change(graph, n):
        del graph.node[:]
        graph.node.append(helper.make_node("GlobalAveragePool", [f"x{n}"], [f"t{n}"], n))
        graph.node.append(helper.make_node("Add", [f"x{n}", f"t{n}"], [f"y{n}"]))
        for end in (graph.input[0], graph.output[0]):
            end.CopyFrom(port(end.name, [1, 2, n, n]))

    return _serialize(change, NAME, 0, class_names=json.dumps([NAME.decode(errors="surrogateescape"), "water"]))
