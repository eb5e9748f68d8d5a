"""Work that is cut into pieces for the watchdog gives the same bits as work that is whole."""

import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches, oracle


def layers(g, side=20):
    x = g.Relu(g.conv(g.input(g.normal(2, 8, side, side)), 8, 16, 3))
    return [g.Softmax(g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]))]


def running_totals(g):
    large = g.random.integers(0, 2**40, (2, 101))
    return [g.CumSum(g.input(g.normal(70, 101, 2)), 1), g.CumSum(g.input(large), 1)]


def updates_that_meet(g):
    index = g.input(g.random.integers(0, 5, (2, 101)))
    return [g.ScatterElements(g.input(g.normal(2, 5)), index, g.input(g.normal(2, 101)), axis=1, reduction="add")]


def suppression(g):
    corners = g.random.random((1, 60, 2), np.float32) * 20
    boxes = g.input(np.concatenate([corners, corners + 8], axis=2))
    return [g.NonMaxSuppression(boxes, g.input(g.random.random((1, 3, 60), np.float32)), [9], [0.3], [0.2])]


def recurrent_steps(g):
    """One dispatch or two for each step, and an odd number of steps."""
    size = 300
    x = g.input(g.normal(5, 40, 3))
    weights = {gates: (g.normal(1, gates * size, 3), g.normal(1, gates * size, size) / 20) for gates in (3, 4)}
    return [g.GRU(x, *weights[3], hidden_size=size), g.LSTM(x, *weights[4], hidden_size=size)]


@pytest.mark.parametrize(
    ("build", "kernel"),
    [
        (layers, "pool"),
        (running_totals, "scan"),
        (updates_that_meet, "put"),
        (suppression, "suppress"),
        (recurrent_steps, "rnn step"),
    ],
)
def test_cutting_changes_no_bit(device, hurried, build, kernel):
    g = Graph()
    on_a_card = device.adapter.kind != "software"  # Which does far more in one piece.
    outputs = layers(g, 400) if build is layers and on_a_card else build(g)
    whole, cut = g.load(device, *outputs), g.load(hurried, *outputs)
    got = cut.run(g.feeds)
    assert_close(got, oracle(g.model(*outputs), g.feeds))
    assert [array.tobytes() for array in got] == [array.tobytes() for array in whole.run(g.feeds)]
    assert sum(kernel in name for name in dispatches(cut)) > sum(kernel in name for name in dispatches(whole)) > 0
