"""A recurrent layer's sequence lengths are checked on the device."""

import numpy as np
import pytest
from graphs import Graph

import wgnn


@pytest.mark.parametrize("length", [-1, 5])
def test_a_length_out_of_range_fails_the_run(device, length):
    g = Graph()
    x, lengths = g.input(g.normal(4, 2, 3)), g.input(np.int32([4, 1]))
    model = g.check(device, g.GRU(x, g.normal(1, 15, 3), g.normal(1, 15, 5), "", lengths, hidden_size=5, name="words"))
    with pytest.raises(wgnn.Error, match="'words': a sequence's length"):
        model.run(g.feeds | {lengths: np.int32([2, length])})
