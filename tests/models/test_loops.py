"""Loops whose condition comes from the GPU: planned once, and run in constant memory."""

import numpy as np
import pytest
from graphs import Graph, assert_close, counter, is_swiftshader, session

import wgnn


def counting(g, size, *, scans=False):
    """Adds a captured step to x until it passes `limit`."""
    body = Graph(prefix="body")
    number, _, carried = body.input(0), body.input(True), body.input(np.zeros(size, np.float32))
    step, limit = g.Abs(g.input(np.float32([-1]), "step")), g.input(np.float32(3), "limit")
    after = body.Add(carried, step)
    top = body.ReduceMax(after, keepdims=0)
    scanned = [body.Greater(top, 2.0), body.Cast(number, to=3), body.Slice(after, [0], [3])] * scans
    graph = body.graph(body.Less(top, limit), after, *scanned)
    y = g.Loop(
        g.input(10**6, "most"), True, g.input(np.zeros(size, np.float32), "x"), body=graph, outputs=1 + len(scanned)
    )
    return y if scans else [g.Neg(y)]


def test_body_is_planned_once_and_memory_stays_level(backend):
    g = Graph()
    outputs = counting(g, 1 << 18)
    with wgnn.Device(backend=backend) as device:
        model = g.load(device, *outputs)
        model.run(g.feeds | {"limit": np.float32(5)})
        before = [counter(device, name) for name in ("TRACES", "BUFFERS", "PEAK_BYTES")]
        many = 20 if is_swiftshader(device) else 300  # There, each takes a second.
        assert np.unique(model.run(g.feeds | {"limit": np.float32(many)})[0]).tolist() == [-many]
        assert [counter(device, name) for name in ("TRACES", "BUFFERS", "PEAK_BYTES")] == before
        assert before[2] < 8 << 20
        model.replay()


def test_scanned_outputs_of_every_iteration_are_stacked(device):
    g = Graph()
    outputs = counting(g, 5000, scans=True)
    model, reference = g.load(device, *outputs), session(g.model(*outputs))
    for limit, most in [(1, 99), (2, 99), (37, 99), (37, 5), (37, 1), (6, 99)]:
        feeds = g.feeds | {"limit": np.array(limit, np.float32), "most": np.array(most)}
        assert_close(model.run(feeds), reference.run(None, feeds), 0)


def test_loops_nest_and_what_they_carry_may_grow(device):
    g, outer, inner = Graph(), Graph(prefix="outer"), Graph(prefix="inner")
    weights = g.Transpose(g.normal(80, 80, scale=0.01))
    _, _, x = inner.input(0), inner.input(True), inner.input(np.zeros((1, 80), np.float32))
    grown = inner.Add(inner.Add(x, inner.MatMul(x, weights)), 1.0)
    _, _, rows = outer.input(0), outer.input(True), outer.input(np.zeros((1, 80), np.float32))
    bound = outer.Add(outer.ReduceMean(rows, keepdims=0), 3.0)
    body = inner.graph(inner.Less(inner.ReduceMean(grown, keepdims=0), bound), grown)
    more = outer.Concat(rows, outer.Loop("", True, outer.Slice(rows, [0], [1]), body=body), axis=0)
    body = outer.graph(outer.Less(outer.ReduceSum(more, keepdims=0), 2500.0), more)
    start = g.input(g.normal(1, 80))
    g.check(device, g.Loop("", g.Less(g.ReduceSum(start, keepdims=0), 99.0), start, body=body))


def test_bad_index_in_a_late_iteration_fails_the_run(device):
    g, body = Graph(), Graph(prefix="body")
    number, _, total = body.input(0), body.input(True), body.input(np.zeros(5000, np.float32))
    after = body.Add(total, body.Gather(np.ones(6, np.float32), number, name="lookup"))
    more = body.Less(body.ReduceMax(after, keepdims=0), g.input(np.float32(9), "limit"))
    model = g.load(device, g.Loop("", True, g.input(np.zeros(5000, np.float32)), body=body.graph(more, after)))
    with pytest.raises(wgnn.Error, match="'lookup': an index is out of range"):
        model.run(g.feeds)
    assert np.unique(model.run(g.feeds | {"limit": np.float32(6)})[0]).tolist() == [6]
