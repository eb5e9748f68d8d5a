"""Lavapipe maps memory for each dispatch, and would crash at the system's limit on mappings."""

from pathlib import Path

import numpy as np
import pytest
from graphs import Graph

import wgnn

REFUSAL = r"dispatches.* over the limit of \d+ on software adapters.*vm\.max_map_count"


@pytest.fixture
def mappings(device):
    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    if device.adapter.kind != "software" or limit > 100_000:
        pytest.skip("it needs a software adapter, and a limit on mappings near Linux's default")
    return limit


def counter(device):
    """An RNN that adds up its input, with one dispatch for each step."""
    g = Graph()
    one = np.ones((1, 1, 1), np.float32)
    return g.load(device, g.RNN(g.input(one, shape=["steps", 1, 1]), one, one, hidden_size=1, activations=["Relu"]))


def assert_counts(model, steps):
    np.testing.assert_array_equal(model.run([np.ones((steps, 1, 1), np.float32)])[0].ravel(), np.arange(steps) + 1)


def test_a_plan_that_is_too_long_is_refused(device, mappings):
    with counter(device) as model:
        with pytest.raises(wgnn.Error, match=REFUSAL):
            assert_counts(model, mappings + 1)
        assert_counts(model, 5)


def test_plans_of_earlier_runs_make_way(device, mappings):
    with counter(device) as model:
        for more in range(3):
            assert_counts(model, mappings * 2 // 5 + more)


def test_devices_share_the_limit(device, backend, mappings):
    steps = mappings * 2 // 5
    with wgnn.Device(backend=backend) as other, counter(other) as second:
        with counter(device) as first:
            assert_counts(first, steps)
            with pytest.raises(wgnn.Error, match=REFUSAL):
                assert_counts(second, steps)
        assert_counts(second, steps)
