"""Steps with subgraphs, which grow like the graph and may read any tensor outside them, and with sequences."""

import numpy as np
from onnx import helper

from .grower import require, step
from .views import RANKED


def subgraph(g, inputs, grow):
    """`grow` gives the outputs. The inputs hold the values of the first trip."""
    nodes, tensors = len(g.nodes), len(g.tensors)
    g.tensors += inputs
    outputs = [g.Identity(y) for y in grow()]
    graph = helper.make_graph(
        g.nodes[nodes:], "inner", [x.port([None] * x.rank) for x in inputs], [y.port() for y in outputs]
    )
    del g.nodes[nodes:], g.tensors[tensors:]
    return graph


def decision(g, x):
    if g.chance(0.5):
        return g.given(np.array(g.chance(0.5)), 0.7)
    return g.Greater(g.ReduceMax(g.Cast(x, to=1), keepdims=0), g.pick(0.1, 1.7))


def like(g, x, y):
    """Something of the type and shape of x that depends on y."""
    y = y if y.dtype == x.dtype else g.Cast(y, to=helper.np_dtype_to_tensor_dtype(x.dtype))
    require(y.size)
    return y if y.shape == x.shape else g.Add(x, g.ReduceMax(y, keepdims=0))


@step(1.2, "f", empty=False)
def branch(g, x):
    def grow():
        y = g.grow(x, g.between(1, 2))
        return [y if y.dtype == x.dtype else like(g, x, y), x]

    taken = decision(g, x)
    return g.If(taken, then_branch=subgraph(g, [], grow), else_branch=subgraph(g, [], grow), outputs=2)[0]


@step(1.2, "f", range(5), empty=False)
def loop(g, x):
    inputs = trip, going, carried = [
        g.tensor("in", values) for values in ([np.array(0)] * 3, [np.array(True)] * 3, x.values)
    ]

    def grow():
        y = like(g, carried, g.grow(carried, g.between(1, 2)))
        again = g.pick(going, going, g.Less(g.Cast(trip, to=1), 1), decision(g, y))
        return [again, y, g.pick(y, carried, g.Add(y, g.Cast(trip, to=helper.np_dtype_to_tensor_dtype(x.dtype))))]

    body = subgraph(g, inputs, grow)
    return g.pick(*g.Loop(g.given(np.int64(g.between(1, 3))), np.array(True), x, body=body, outputs=2))


@step(0.5, "f", range(1, 5), empty=False)
def scan(g, x):
    axis = g.between(0, x.rank - 1)
    require(x.shape[axis] <= 4 and g.opset >= 11)
    item = g.tensor("in", [np.asarray(value.take(0, axis)) for value in x.values])
    first = g.fresh(item.shape, x.dtype)
    state = g.tensor("in", first.values)
    body = subgraph(g, [state, item], lambda: [like(g, state, g.grow(g.Add(state, item), 1)), g.Mul(state, item)])
    how = {"scan_input_axes": [axis], "scan_input_directions": [g.pick(0, 1)], "scan_output_directions": [g.pick(0, 1)]}
    return g.pick(*g.Scan(first, x, body=body, num_scan_inputs=1, scan_output_axes=[g.axis(x)], outputs=2, **how))


@step(0.5, "fi", RANKED, empty=False)
def sequence(g, x):
    axis = g.axis(x)
    require(x.shape[axis] <= 8 and g.opset >= 11)
    y, position = g.tensor("joined", []), g.given(np.int64(g.between(-1, x.shape[axis] - 1)), 0.3)
    parts, item, longer, shorter = (f"{y.name}_{name}" for name in ("parts", "item", "longer", "shorter"))
    stacked = g.pick(0, 1)
    nodes = [
        helper.make_node("SplitToSequence", [x.name], [parts], axis=axis, keepdims=1 - stacked),
        helper.make_node("SequenceAt", [parts, position.name], [item]),
        helper.make_node("SequenceInsert", [parts, item], [longer]),
        helper.make_node("SequenceErase", [longer, position.name], [shorter]),
        helper.make_node("ConcatFromSequence", [g.pick(longer, shorter)], [y.name], axis=g.axis(x), new_axis=stacked),
    ]
    g.evaluate(nodes, [y])
    return y


@step(0.4, "f", RANKED, empty=False)
def listed(g, x):
    y, length, other = g.tensor("joined", []), g.tensor("length", []), g.partner(x.shape.__eq__, x.shape, x.dtype)
    first, both = f"{y.name}_first", f"{y.name}_both"
    empty = helper.make_node("SequenceEmpty", [], [first], dtype=helper.np_dtype_to_tensor_dtype(x.dtype))
    nodes = [
        g.pick(empty, helper.make_node("SequenceConstruct", [other.name, x.name], [first])),
        helper.make_node("SequenceInsert", [first, x.name, g.constant(np.int64(0)).name], [both]),
        helper.make_node("SequenceLength", [both], [length.name]),
        helper.make_node("ConcatFromSequence", [both], [y.name], axis=g.axis(x), new_axis=g.pick(0, 1)),
    ]
    g.evaluate(nodes, [y, length])
    return y
