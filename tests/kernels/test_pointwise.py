"""Activations, the channel bias and copies."""

import numpy as np
import pytest
from definitions import ACTIVATIONS, EPS, per_channel

AT_MINUS_TWO_AND_ONE = {
    "none": (-2, 1),
    "relu": (0, 1),
    "gelu_tanh": (-0.045402, 0.841192),
    "silu": (-0.238406, 0.731059),
    "sigmoid": (0.119203, 0.731059),
    "tanh": (-0.964028, 0.761594),
    "leaky_relu": (-0.02, 1),
    "gelu": (-0.045500, 0.841345),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation_over_the_whole_range(gpu, activation):
    sizes = np.concatenate([np.linspace(0, 12, 1200), np.logspace(-30, 38, 300), [1e4, 44.4, 89]])
    x = gpu.tensor(np.concatenate([[-2, 1, np.nan], sizes, -sizes]))
    y = gpu.output(x.shape)
    gpu.call("activate", x=x, y=y, activation=activation)
    want = ACTIVATIONS[activation](x.values)
    y.expect(want, 8 * EPS * np.abs(want) + EPS * np.minimum(np.abs(x.values), 1))
    np.testing.assert_allclose(y.read()[:2], AT_MINUS_TWO_AND_ONE[activation], atol=1e-6)


@pytest.mark.parametrize("alpha", [-0.5, 3.0, -0.0])
def test_alpha_is_any_number_and_the_call_may_be_in_place(gpu, alpha):
    x = gpu.random((3, 7), spread=1e4)
    gpu.call("activate", x=x, y=x, activation="leaky_relu", alpha=alpha)
    x.expect(np.where(x.values > 0, x.values, alpha * x.values))


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("shape", [(3, 5), (2, 8, 12), (2, 3, 1, 5, 7), (0, 3, 2)])
def test_channel_bias_in_place(gpu, shape, layout):
    x, bias = gpu.random(shape, layout), gpu.random(shape[1:2])
    gpu.call("add_bias", x=x, bias=bias, y=x)
    x.expect(x.values + per_channel(bias.values, len(shape)))


def test_copy_changes_type_and_layout(gpu, half):
    x, y = gpu.random((3, 5, 7, 9), spread=1e4), gpu.output((3, 5, 7, 9), "nhwc", half)
    gpu.call("activate", x=x, y=y)
    y.expect(x.values)
