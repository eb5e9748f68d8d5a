"""Batch norm, layer norm and softmax."""

import numpy as np
import pytest
from definitions import EPS, per_channel, standardise

IMAGES = [((7, 5), "nchw"), ((3, 8, 4, 6), "nhwc"), ((2, 3, 1, 67, 31), "nchw")]


@pytest.mark.parametrize(("shape", "layout"), IMAGES)
def test_inference_with_a_large_mean(gpu, shape, layout):
    x, y = gpu.random(shape, layout, mean=1e4), gpu.output(shape, layout)
    means = {"running_mean": 1e4, "running_variance": 2, "scale": 0, "shift": 0}
    vectors = {name: gpu.random(shape[1:2], mean=mean) for name, mean in means.items()}
    gpu.call("batch_norm", x=x, y=y, activation="relu", **vectors)
    mean, variance, scale, shift = (per_channel(v.values, len(shape)) for v in vectors.values())
    y.expect(np.maximum(scale * (x.values - mean) / np.sqrt(variance + 1e-5) + shift, 0), 8 * EPS)
    vectors["running_mean"].expect(vectors["running_mean"].values)


@pytest.mark.parametrize(("mean", "spread", "biased", "momentum"), [(1e4, 3, False, None), (0, 1e4, True, 0.25)])
@pytest.mark.parametrize(("shape", "layout"), IMAGES)
def test_training(gpu, shape, layout, mean, spread, biased, momentum):
    x, axes = gpu.random(shape, layout, mean=mean, spread=spread), (0, *range(2, len(shape)))
    names = ("scale", "shift", "running_mean", "running_variance", "batch_mean", "batch_variance")
    v = {name: gpu.random(shape[1:2]) for name in names}
    gpu.call("batch_norm", x=x, y=x, training=True, biased_running_variance=biased, momentum=momentum, **v)
    want, bound = standardise(x.values, axes)
    x.expect(want * per_channel(v["scale"].values, len(shape)) + per_channel(v["shift"].values, len(shape)), bound)

    m, slip = momentum or 0.1, 4 * EPS * (mean + spread)
    v["batch_mean"].expect(x.values.mean(axes), slip)
    v["batch_variance"].expect(x.values.var(axes), slip * spread)
    v["running_mean"].expect((1 - m) * v["running_mean"].values + m * x.values.mean(axes), slip)
    variance = x.values.var(axes, ddof=0 if biased else 1)
    v["running_variance"].expect((1 - m) * v["running_variance"].values + m * variance, m * slip * spread)


def test_statistics_alone_even_of_one_value(gpu):
    for shape in ((7, 5), (1, 5)):
        x, mean, variance = gpu.random(shape), gpu.output((5,)), gpu.output((5,))
        gpu.call("batch_norm", x=x, training=True, batch_mean=mean)
        gpu.call("batch_norm", x=x, training=True, batch_variance=variance)
        mean.expect(x.values.mean(0), 4 * EPS)
        variance.expect(x.values.var(0), 4 * EPS)


def test_zero_momentum_and_an_empty_batch_leave_running_statistics_alone(gpu):
    running = gpu.random((5,))
    gpu.call("batch_norm", x=gpu.random((7, 5)), training=True, running_mean=running, momentum=-0.0)
    gpu.call("batch_norm", x=gpu.random((0, 5)), y=gpu.output((0, 5)), training=True, running_mean=running)
    running.expect(running.values)


def test_half_precision_statistics_are_rounded_last(gpu, half):
    x, y = gpu.random((7, 5), dtype=half, spread=200), gpu.output((7, 5), dtype=half)
    batch, running = gpu.output((5,), dtype=half), gpu.random((5,))
    gpu.call("batch_norm", x=x, y=y, training=True, batch_variance=batch, running_variance=running)
    y.expect(*standardise(x.values, 0))
    batch.expect(x.values.var(0))
    running.expect(0.9 * running.values + 0.1 * x.values.var(0, ddof=1), 8 * EPS * 2000)


@pytest.mark.parametrize("size", [7, 35])
@pytest.mark.parametrize("value", [9876.543, 1.2345e12, -3e38])
def test_a_constant_channel_or_row_gives_the_shift(gpu, value, size):
    x, y = gpu.tensor(np.full((size, size), value)), gpu.output((size, size))
    scale, shift = gpu.random((size,)), gpu.random((size,))
    for kernel, options in (("batch_norm", {"training": True}), ("layer_norm", {})):
        gpu.call(kernel, x=x, y=y, scale=scale, shift=shift, **options)
        y.expect(np.broadcast_to(shift.values, y.shape), EPS)


@pytest.mark.parametrize(
    ("shape", "axes", "layout"),
    [((1,), 1, "nchw"), ((5, 3, 768), 1, "nchw"), ((2, 3, 5, 7), 3, "nhwc"), ((0, 4), 1, "nchw")],
)
def test_layer_norm(gpu, shape, axes, layout):
    x, y = gpu.random(shape, layout, mean=1e4, spread=3), gpu.output(shape)
    scale, shift = gpu.random(shape[-axes:]), gpu.random(shape[-axes:])
    gpu.call("layer_norm", x=x, y=y, scale=scale, shift=shift, axes=axes, epsilon=0.5)
    want, bound = standardise(x.values, tuple(range(-axes, 0)), 0.5)
    y.expect(want * scale.values + shift.values, bound)


@pytest.mark.parametrize(("axis", "logarithm"), [(0, False), (1, True), (-1, False)])
def test_softmax(gpu, axis, logarithm):
    x = gpu.random((3, 21, 5), mean=1e4, spread=5)
    gpu.call("softmax", x=x, y=x, axis=axis, logarithm=logarithm)
    logs = x.values - np.logaddexp.reduce(x.values, axis, keepdims=True)
    x.expect(logs if logarithm else np.exp(logs), 32 * EPS * (1 if logarithm else np.exp(logs)))
