"""Times work and checks its output, the same way for every side."""

import math
import statistics
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

BACK_TO_BACK = 20  # Calls of a single kernel in one timing, so that the round trip does not dominate.
WARM_UP_SECONDS = 0.4  # An idle H100 takes 0.2 to 0.3 s to raise its clocks, and runs at under half speed until then.
TOLERANCE = {"f32": 1e-3, "tf32": 1e-2, "f16": 1e-2}


def median_ms(
    work: Callable[[], object], runs: int, warm_up: float = WARM_UP_SECONDS, budget: float = math.inf
) -> float:
    """The median wall time of work, which has to wait for the GPU before it returns.

    Once there are five runs, it stops early if they have taken the seconds of the budget.
    """
    warm_until = time.perf_counter() + warm_up
    while time.perf_counter() < warm_until:
        work()
    times: list[float] = []
    while len(times) < runs and (len(times) < 5 or sum(times) < budget):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def check(got: ArrayLike, want: ArrayLike, tolerance: float) -> float:
    """The largest error as a part of the largest expected value. Raises if it is over the tolerance."""
    ours, expected = np.asarray(got, np.float32), np.asarray(want, np.float32)
    if ours.shape != expected.shape:
        raise ValueError(f"wrong output: the shape is {ours.shape}, expected {expected.shape}")
    error = float(np.abs(ours - expected).max() / np.abs(expected).max())
    if not error <= tolerance:
        raise ValueError(f"wrong output: the error is {error:.2g} of the largest value, over {tolerance:g}")
    return error
