"""A quick sample of the random graphs. run_random_graphs.py takes as many as there is time for."""

import pytest
from random_graphs import Case, ExtremeCase


@pytest.mark.parametrize(("seed", "precision"), [(seed, "f16" if seed % 4 == 3 else "f32") for seed in range(16)])
def test_random_graph(device, seed, precision):
    case = Case(seed, precision)
    for rewrites in (True, False):
        case.check(device, rewrites)


@pytest.mark.parametrize("seed", range(12))
def test_random_graph_on_nan_infinity_and_huge_values(device, seed):
    ExtremeCase(seed).check(device, rewrites=True)
