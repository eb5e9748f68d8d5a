"""The graphs that scripts/planning_growth.py times, held to ONNX Runtime's answers."""

import numpy as np
import pytest
from graphs import assert_close, oracle
from large_graphs import SHAPES, Graph, build

import wgnn


@pytest.mark.parametrize("shape", SHAPES)
def test_large_graph(device, shape):
    model, feeds = build(shape, 400)
    assert_close(wgnn.Model(model.SerializeToString(), device).run(feeds), oracle(model, feeds))


def test_a_list_can_grow_on_every_trip_that_a_loop_may_take(device):
    body, g = Graph(prefix="body"), Graph()
    trip, going, items = body.input(np.int64(0)), body.input(True), body.input(np.int64(0))
    items = g.Loop(10_000, True, g.SequenceEmpty(dtype=7), body=body.graph(going, body.SequenceInsert(items, trip)))
    assert g.load(device, g.ConcatFromSequence(items, axis=0, new_axis=1)).run([])[0].tolist() == list(range(10_000))


def test_lists_that_grow_from_one_stay_apart(device):
    g = Graph()
    x = [g.input(g.normal(2)) for _ in range(5)]
    short = g.SequenceInsert(g.SequenceConstruct(x[0]), x[1])
    first, second = g.SequenceInsert(short, x[2]), g.SequenceInsert(short, x[3])
    lists = short, first, second, g.SequenceInsert(first, x[4]), g.SequenceInsert(second, x[0])
    g.check(device, *[g.ConcatFromSequence(items, axis=0) for items in lists])


def test_temporaries_of_many_sizes_share_their_buffers(backend):
    """Forty sizes are alive at once, five times over."""
    g = Graph()
    y = g.input(g.normal(1))
    sizes = [4096 * (1 + (7 * i) % 40) for i in range(40)]
    for _ in range(5):
        parts = [g.Softmax(g.Expand(y, [size])) for size in sizes]
        for part in reversed(parts):
            y = g.Add(y, g.ReduceMax(part))
    with wgnn.Device(backend=backend) as fresh:
        assert_close(g.load(fresh, y).run(g.feeds), oracle(g.model(y), g.feeds))
        assert 4 * sum(sizes) < fresh.counter("peak_bytes") < 1.5 * 4 * sum(sizes)
