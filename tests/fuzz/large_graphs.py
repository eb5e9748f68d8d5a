"""Graphs of any size, in the shapes that make a planner slow. Each takes a Graph, an input and a node count."""

import numpy as np
from graphs import Graph
from onnx import TensorProto, helper


def chain(g, x, nodes):
    for _ in range(nodes // 2):
        x = g.Neg(g.Softmax(x))
    return [x]


def reversed_chain(g, x, nodes):
    outputs = chain(g, x, nodes)
    g.nodes.reverse()
    return outputs


def fan_out(g, x, nodes):
    return [g.Sum(*[g.Softmax(x) for _ in range(nodes)])]


def wide_concat(g, x, nodes):
    return [g.Concat(*[g.Softmax(x) for _ in range(nodes)], axis=0)]


def many_initializers(g, x, nodes):
    for _ in range(nodes // 2):
        x = g.Tanh(g.MatMul(x, g.normal(8, 8, scale=0.3)))
    return [x]


def many_inputs(g, x, nodes):
    return [g.Sum(x, *[g.Abs(g.input(g.normal(2, 8))) for _ in range(nodes)])]


def many_outputs(g, x, nodes):
    return [g.Softmax(x) for _ in range(nodes)]


def long_skips(g, x, nodes):
    skipped = [x := g.Softmax(x) for _ in range(nodes // 3)]
    for earlier in reversed(skipped):
        x = g.Softmax(g.Add(x, earlier))
    return [x]


def branches(g, x, nodes):
    """Each has to wait for the GPU."""
    for index in range(nodes // 5):
        then, otherwise = Graph(prefix=f"t{index}_"), Graph(prefix=f"e{index}_")
        graphs = {"then_branch": then.graph(then.Neg(x)), "else_branch": otherwise.graph(otherwise.Abs(x))}
        x = g.If(g.Greater(g.ReduceSum(x), 0.0), **graphs)
    return [x]


def branches_on_views(g, x, nodes):
    """Each takes one row off a tensor, and one step along a chain of constants that the host cannot compute."""
    rows, constant = g.input(g.normal(nodes, 8)), g.normal(8)
    for index in range(nodes // 10):
        rows, constant = g.Slice(rows, [1], [nodes]), g.Softsign(constant)
        then, otherwise = Graph(prefix=f"t{index}_"), Graph(prefix=f"e{index}_")
        graphs = {"then_branch": then.graph(then.Neg(x)), "else_branch": otherwise.graph(otherwise.Identity(x))}
        x = g.If(g.Greater(g.ReduceSum(g.Mul(g.Gather(rows, 0), constant)), 0.0), **graphs)
    return [x, rows, constant]


def loop_over_a_list(g, x, nodes):
    """Two nodes on each trip."""
    body = Graph(prefix="body")
    body.input(np.int64(0))
    going, carried = body.input(np.bool_(True)), body.input(g.normal(2, 8))
    body.inputs.append(helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, None))
    y = body.Softmax(carried)
    graph = body.graph(going, y, body.SequenceInsert("list", y))
    items = g.Loop(nodes // 2, True, x, g.SequenceEmpty(), body=graph, outputs=2)[1]
    return [g.ConcatFromSequence(items, axis=0)]


SHAPES = [chain, reversed_chain, fan_out, wide_concat, many_initializers, many_inputs, many_outputs, long_skips]
SHAPES += [branches, branches_on_views, loop_over_a_list]


def build(shape, nodes):
    g = Graph()
    outputs = shape(g, g.input(g.normal(2, 8)), nodes)
    return g.model(*outputs), g.feeds
