"""The gradients of convolution."""

import definitions
import gradients
import numpy as np
import pytest
from definitions import EPS
from test_convolution import random_window, window

import wgnn


def check(gpu, x_shape, w_shape, layout="nchw", dtype=np.float32, accumulate=False, **options):
    x, w = gpu.random(x_shape, layout, dtype), gpu.random(w_shape, layout, dtype)
    dy = gpu.random(gpu.output_shape("conv", x=x, w=w, **options), layout, dtype)
    start = gpu.random if accumulate else gpu.output
    dx, dw, dbias = start(x_shape, layout, dtype), start(w_shape, layout, dtype), start(dy.shape[1:2])
    gpu.call("conv_backward", x=x, w=w, dy=dy, dx=dx, dw=dw, dbias=dbias, accumulate=accumulate, **options)
    others, pixels = (0, *range(2, len(x_shape))), max(x.values.size, dy.values.size)
    wanted = *gradients.conv(x.values, w.values, dy.values, **options), dy.values.sum(others)
    sizes = *gradients.conv(abs(x.values), abs(w.values), abs(dy.values), **options), abs(dy.values).sum(others)
    terms = w.values.size // x_shape[1], pixels // min(x_shape[1], dy.shape[1]), pixels // dy.shape[1]
    for gradient, want, size, count in zip((dx, dw, dbias), wanted, sizes, terms, strict=True):
        before = gradient.values if accumulate else 0
        gradient.expect(want + before, (min(count, 64) + 2) * EPS * (size + abs(before)))


@pytest.mark.parametrize("transposed", [False, True])
def test_the_oracle_is_the_derivative_of_the_definition(transposed):
    rng, options = np.random.default_rng(0), window(2, (2, 1), (1, 2), (1, 0), (2, 1)) | {"groups": 2}
    options |= {"output_padding": [1, 1]} if transposed else {}
    forward = definitions.conv_transposed if transposed else definitions.conv
    x, w = rng.normal(size=(2, 4, 4, 5)), rng.normal(size=(4, 2, 3, 2))
    dy = rng.normal(size=forward(x, w, **options).shape)
    for values, got in zip((x, w), gradients.conv(x, w, dy, transposed=transposed, **options), strict=True):
        np.testing.assert_allclose(
            got, gradients.numerical(lambda: np.sum(forward(x, w, **options) * dy), values), 0, 1e-8
        )


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_shapes(gpu, rounds, rank, transposed):
    for case in range((4 if rank < 3 and not transposed else 2) * rounds):
        options, kernel = random_window(gpu.rng, rank), gpu.rng.integers(1, 4, rank)
        groups, (channels, filters) = (1, 2, 1, 3)[case % 4], gpu.rng.integers(1, 9 if rounds == 1 else 40, 2)
        sizes = options["dilation"] * (kernel - 1) + gpu.rng.integers(1, 8, rank) + 6 * transposed
        w = (groups * channels, filters) if transposed else (groups * filters, channels)
        if transposed:
            extra = gpu.rng.integers(np.maximum(options["stride"], options["dilation"])).tolist()
            options |= {"transposed": True, "output_padding": extra}
        dtype = np.float16 if case % 3 == 2 and gpu.device.adapter.has_f16 else np.float32
        x, layout = (2, groups * channels, *sizes), gpu.rng.choice(["nchw", "nhwc"])
        check(gpu, x, (*w, *kernel), layout, dtype, accumulate=case % 5 == 1, groups=groups, **options)


AWKWARD = {
    "one of everything": ((1, 1, 1), (1, 1, 1), window(1)),
    "pointwise": ((3, 24, 5, 7), (40, 24, 1, 1), window(2)),
    "grouped pointwise": ((3, 10, 9), (6, 5, 1), window(1) | {"groups": 2}),
    "inputs that no window reaches": ((2, 8, 8, 9), (8, 8, 1, 1), window(2, 2)),
    "padding wider than the kernel": ((2, 3, 4), (5, 3, 2), window(1, 1, 1, 3, 4)),
    "three channels": ((2, 3, 12, 12), (8, 3, 7, 7), window(2, 2, 1, 3, 3)),
    "same size": ((2, 16, 6, 7), (8, 16, 3, 3), window(2, 1, 1, 1, 1)),
    "depthwise": ((2, 8, 9, 7), (8, 1, 3, 3), window(2, 1, 1, 1, 1) | {"groups": 8}),
    "strided depthwise with a multiplier": ((2, 5, 11), (10, 1, 4), window(1, 2, 1, 0, 2) | {"groups": 5}),
    "depthwise volume": ((1, 3, 4, 5, 6), (3, 1, 2, 3, 2), window(3, (1, 2, 1), (2, 1, 1), 1) | {"groups": 3}),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_shapes(gpu, name):
    x, w, options = AWKWARD[name]
    check(gpu, x, w, "nhwc", accumulate=len(x) == 3, **options)


@pytest.mark.parametrize("name", ["pointwise", "three channels", "same size", "depthwise"])
def test_half_precision(gpu, half, name):
    x, w, options = AWKWARD[name]
    check(gpu, x, w, "nhwc", half, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_layers_that_fill_a_gpu(gpu, rounds, layout, dtype):
    if rounds == 1 or not gpu.device.adapter.has_f16:
        pytest.skip("too slow for a software adapter")
    for channels, size, filters, kernel in ((64, 28, 64, 3), (256, 7, 136, 3), (72, 33, 256, 1), (3, 64, 64, 7)):
        options = window(2, 1 + (kernel == 7), 1, kernel // 2, kernel // 2)
        check(gpu, (4, channels, size, size), (filters, channels, kernel, kernel), layout, dtype, **options)


def test_same_padding_and_each_gradient_alone(gpu):
    x, w, dy = gpu.random((2, 3, 7)), gpu.random((5, 3, 4)), gpu.random((2, 5, 4))
    dx, dw, dbias = gpu.output(x.shape), gpu.output(w.shape), gpu.output((5,))
    for fields in ({"w": w.packed(), "dx": dx}, {"x": x, "dw": dw}, {"dbias": dbias}):
        gpu.call("conv_backward", dy=dy, stride=[2], padding="same_lower", **fields)
    want = *gradients.conv(x.values, w.values, dy.values, **window(1, 2, 1, 2, 1)), dy.values.sum((0, 2))
    for gradient, values in zip((dx, dw, dbias), want, strict=True):
        gradient.expect(values, 64 * EPS)


def test_an_empty_batch_has_gradients_of_zero(gpu):
    dw, dbias = gpu.output((5, 3, 2)), gpu.output((5,))
    gpu.call("conv_backward", x=gpu.random((0, 3, 4)), dy=gpu.random((0, 5, 3)), dw=dw, dbias=dbias)
    dw.expect(np.zeros(dw.shape))
    dbias.expect(np.zeros(5))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dy": (2, 5, 7)}, r"dy has the shape \[2, 5, 7\], expected \[2, 5, 6\]"),
        ({"dx": (2, 3, 8)}, "dx has the shape"),
        ({"dw": (5, 3, 3)}, "dw has the shape"),
        ({"dbias": (3,)}, "dbias has the shape"),
        ({"w": None}, "dx needs w"),
        ({"x": None}, "dw needs x"),
        ({"dx": None, "dw": None}, "every output is NULL"),
    ],
)
def test_refusals(gpu, change, cause):
    shapes = {"x": (2, 3, 7), "dx": (2, 3, 7), "w": (5, 3, 2), "dw": (5, 3, 2), "dy": (2, 5, 6)} | change
    with pytest.raises(wgnn.Error, match=cause):
        gpu.call("conv_backward", **{name: gpu.random(shape) for name, shape in shapes.items() if shape})
