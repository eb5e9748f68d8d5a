"""Pooling's options as the descriptor spells them."""

import definitions
import numpy as np
import pytest
from definitions import EPS


@pytest.mark.parametrize(("exclude_padding", "want"), [(False, [1, 3, 5, 3]), (True, [1.5, 3, 5, 6])])
def test_average_of_one_to_six_in_ceil_mode(gpu, exclude_padding, want):
    options = {"kernel": [3], "stride": [2], "pad_before": [1], "pad_after": [1], "ceil_mode": True}
    y = gpu.run(
        "pool", x=gpu.tensor([[np.arange(1, 7)]]), pooling="average", exclude_padding=exclude_padding, **options
    )
    y.expect([[want]], 8 * EPS)


@pytest.mark.parametrize("pooling", ["max", "average"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_shapes(gpu, rank, pooling):
    rng = gpu.rng
    for layout in ("nchw", "nhwc") * 5:
        kernel, stride, dilation = rng.integers(1, 5, rank), rng.integers(1, 4, rank), rng.integers(1, 3, rank)
        span = dilation * (kernel - 1) + 1
        before, after = rng.integers(span // 2 + 1, size=(2, rank))
        given = {"kernel": kernel, "stride": stride, "dilation": dilation, "pad_before": before, "pad_after": after}
        options = {name: values.tolist() for name, values in given.items()}
        options |= {"ceil_mode": bool(rng.integers(2)), "exclude_padding": bool(rng.integers(2))}
        x = gpu.random((2, 5, *(span + rng.integers(0, 7, rank))), layout, spread=1e4)
        y = gpu.run("pool", layout, x=x, pooling=pooling, **options)
        y.expect(definitions.pool(x.values, pooling, **options), 8e4 * EPS * (pooling == "average"))


def test_the_stride_defaults_to_the_kernel_and_padding_may_be_same(gpu):
    x = gpu.random((2, 5, 7, 10), mean=-5)
    y = gpu.run("pool", x=x, kernel=[2, 3], padding="same_lower")
    y.expect(definitions.pool(x.values, "max", [2, 3], [2, 3], [1, 1], [1, 1], [0, 1]))


def test_empty_batch(gpu):
    assert gpu.run("pool", x=gpu.random((0, 3, 4)), kernel=[2]).read().shape == (0, 3, 2)
