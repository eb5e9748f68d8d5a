"""Operators on a cache whose length is symbolic. Each is right at every length, whether or not one plan serves them."""

import numpy as np
import pytest
from graphs import Graph, assert_close, session
from onnx import TensorProto

import wgnn

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
END = np.iinfo(np.int64).max


def length(g, x):
    return g.Shape(x, start=2, end=3)


def places(g, x):
    return g.Range(np.int64(0), g.Squeeze(length(g, x), [0]), np.int64(1))


def along(g, x, values):
    """x scaled by one number for each of its entries."""
    return g.Mul(x, g.Unsqueeze(g.Cast(values, to=FLOAT), [1]))


def total(g, x):
    return g.ReduceSum(x, [2])


# x is the present, [2, 3, length, 4], and mask is int64 [2, length].
SERVED = {
    "sum": lambda g, x, mask: total(g, g.Exp(x)),
    "max": lambda g, x, mask: g.ReduceMax(g.Sub(x, 100.0), [2]),
    "product": lambda g, x, mask: g.ReduceProd(g.Cos(g.Mul(x, 0.1)), [2]),
    "softmax": lambda g, x, mask: g.Softmax(x, axis=2),
    "log softmax": lambda g, x, mask: g.LogSoftmax(g.Transpose(x, perm=[0, 1, 3, 2])),
    "gram matrix": lambda g, x, mask: g.MatMul(g.Transpose(g.Add(x, 1.0), perm=[0, 1, 3, 2]), g.Exp(x)),
    "fused, left": lambda g, x, mask: g.FusedMatMul(g.Add(x, 1.0), g.Exp(x), transA=1, domain="com.microsoft"),
    "fused, right": lambda g, x, mask: g.FusedMatMul(
        *[g.Transpose(g.Exp(x), perm=[0, 1, 3, 2])] * 2, transB=1, alpha=0.5, domain="com.microsoft"
    ),
    "last entry": lambda g, x, mask: g.Gather(x, [-1, 0], axis=2),
    "last by slice": lambda g, x, mask: g.Slice(x, [-1], [END], [2]),
    "window that is not full": lambda g, x, mask: g.Slice(x, [-300], [END], [2]),
    "all but the first": lambda g, x, mask: total(g, g.Slice(g.Concat(x, x, axis=2), [1], [END], [2])),
    "count": lambda g, x, mask: g.Div(total(g, x), g.Cast(length(g, x), to=FLOAT)),
    "size": lambda g, x, mask: g.Size(x),
    "places": lambda g, x, mask: along(g, x, g.Sub(length(g, x), places(g, x))),
    "window": lambda g, x, mask: along(g, x, g.Greater(places(g, x), g.Sub(length(g, x), [4]))),
    "clamped length": lambda g, x, mask: g.Min(length(g, x), [5]),
    "squared length": lambda g, x, mask: g.Mul(length(g, x), length(g, x)),
    "halved length": lambda g, x, mask: g.Div(length(g, x), [2]),
    "equal length": lambda g, x, mask: g.Equal(length(g, x), [6]),
    "length as a bool": lambda g, x, mask: g.Cast(g.Sub(length(g, x), [6]), to=TensorProto.BOOL),
    "narrowed length": lambda g, x, mask: g.Cast(g.Mul(length(g, x), [50]), to=TensorProto.INT8),
    "positions": lambda g, x, mask: g.Slice(g.CumSum(mask, np.int64(1)), [-1], [END], [1]),
    "mask": lambda g, x, mask: g.Mul(x, g.Unsqueeze(g.Cast(mask, to=FLOAT), [1, 3])),
    "divided by a mask": lambda g, x, mask: g.Div([100], g.Add(g.Mul(mask, [3]), g.Mul(mask, mask))),
    "flat mask": lambda g, x, mask: g.Gather(g.Reshape(g.CumSum(mask, np.int64(1)), [-1]), g.Add(length(g, x), [1])),
    "merged heads": lambda g, x, mask: g.Reshape(x, [6, -1, 4]),
    "merged features": lambda g, x, mask: g.ReduceMax(g.Reshape(x, [2, 3, -1]), [2]),
    "ones": lambda g, x, mask: g.ReduceSum(g.Expand(1.5, length(g, x)), [0]),
    "table": lambda g, x, mask: g.Add(x, g.Slice(g.normal(600, 4), [0], length(g, x), [0])),
    "row of a table": lambda g, x, mask: g.Slice(g.normal(600, 4), length(g, x), g.Add(length(g, x), [1]), [0]),
    "triangle": lambda g, x, mask: g.Trilu(x, np.int64(-2)),
    "shifted triangle": lambda g, x, mask: g.Trilu(x, g.Squeeze(g.Sub([3], length(g, x)), [0])),
    "split": lambda g, x, mask: g.Split(x, axis=3, num_outputs=2, outputs=2)[1],
    "joined twice": lambda g, x, mask: g.Concat(x, g.Mul(g.Slice(x, [0], [1], [2]), 2.0), axis=2),
}
RIGHT = {
    "mean": lambda g, x, mask: g.ReduceMean(x, [2]),
    "arg max": lambda g, x, mask: g.ArgMax(g.Sub(x, 100.0), axis=2),
    "reversed": lambda g, x, mask: g.Slice(x, [-1], [-END], [2], [-1]),
    "every other": lambda g, x, mask: g.Slice(x, [0], [END], [2], [2]),
    "sliding window": lambda g, x, mask: g.Slice(x, [-4], [END], [2]),
    "first few": lambda g, x, mask: g.Slice(x, [0], [5], [2]),
    "reverse sum": lambda g, x, mask: g.CumSum(x, np.int64(2), reverse=1),
    "repeated": lambda g, x, mask: g.Tile(x, [1, 1, 2, 1]),
    "padded": lambda g, x, mask: g.Pad(x, [0, 0, 1, 0, 0, 0, 2, 0]),
    "scores": lambda g, x, mask: g.MatMul(x, g.Transpose(x, perm=[0, 1, 3, 2])),
    "regrouped": lambda g, x, mask: g.Reshape(x, [2, -1, 3, 4]),
    "flat": lambda g, x, mask: g.Reshape(x, [-1]),
    "normalised": lambda g, x, mask: g.LayerNormalization(x, np.ones(1, "f"), axis=2),
    "short table": lambda g, x, mask: g.Add(x, g.Slice(g.normal(40, 4), [0], length(g, x), [0])),
    "pool": lambda g, x, mask: g.GlobalAveragePool(x),
    "nonzero": lambda g, x, mask: g.NonZero(g.Greater(x, 1.0)),
    "range of lengths": lambda g, x, mask: g.Range(np.int64(3), g.Squeeze(length(g, x), [0]), np.int64(1)),
}


def decode(device, probe, lengths):
    """Compares the probe at each length of the past, and gives the number of traces that each took."""
    g = Graph(18)
    past, new = g.input(g.normal(2, 3, 1, 4), "past", [2, 3, "past", 4]), g.input(g.normal(2, 3, 1, 4), "new")
    present = g.Concat(past, new, axis=2)
    outputs = present, probe(g, present, g.input(np.ones((2, 2), np.int64), "mask"))
    model, peer = g.load(device, *outputs), session(g.model(*outputs))
    traces = []
    for n in lengths:
        feeds = {"past": g.normal(2, 3, n, 4), "new": g.normal(2, 3, 1, 4), "mask": g.random.integers(1, 4, (2, n + 1))}
        before = device.counter("traces")
        assert_close(model.run(feeds), peer.run(None, feeds))
        traces.append(device.counter("traces") - before)
    return traces


@pytest.mark.parametrize("name", SERVED)
def test_one_plan_serves(device, name):
    assert decode(device, SERVED[name], [1, 2, 5, 6, 3, 239, 240]) == [1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("name", RIGHT)
def test_other_operators_are_right(device, name):
    decode(device, RIGHT[name], [1, 2, 5, 33])


def test_an_index_into_the_room_is_out_of_range(device):

    with pytest.raises(wgnn.Error, match="out of range"):
        decode(device, lambda g, x, mask: g.Gather(x, [5], axis=2), [9, 3])


def test_a_mask_goes_on_growing_beside_a_cache_that_slides(device):
    g = Graph(18)
    past, new = g.input(g.normal(2, 3, 1, 4), "past", [2, 3, "past", 4]), g.input(g.normal(2, 3, 1, 4), "new")
    present = g.Slice(g.Concat(past, new, axis=2), [-5], [END], [2])
    mask = g.Slice(g.input(np.ones((2, 2), np.int64), "mask"), [-5], [END], [1])
    outputs = present, g.Mul(present, g.Unsqueeze(g.Cast(mask, to=FLOAT), [1, 3]))
    model, peer, traces = g.load(device, *outputs), session(g.model(*outputs)), []
    for total in range(300, 306):
        feeds = {"past": g.normal(2, 3, 5, 4), "new": g.normal(2, 3, 1, 4), "mask": g.random.integers(1, 4, (2, total))}
        assert_close(model.run(feeds), peer.run(None, feeds))
        traces.append(device.counter("traces"))
    assert traces[1] == traces[-1]
