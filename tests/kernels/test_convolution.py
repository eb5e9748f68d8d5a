"""Convolution, fused and transposed, and unfold."""

import math

import definitions
import numpy as np
import pytest
from definitions import ACTIVATIONS, EPS, finish, per_channel

import wgnn
from wgnn._native import lib, text

ALGORITHMS = [
    "auto",
    "direct",
    "im2col",
    "implicit_gemm",
    "winograd",
    "winograd_2x2",
    "winograd_4x4",
    "fft",
    "depthwise",
]


def window(rank, stride=1, dilation=1, pad_before=0, pad_after=0):
    given = {"stride": stride, "dilation": dilation, "pad_before": pad_before, "pad_after": pad_after}
    return {name: np.broadcast_to(value, rank).tolist() for name, value in given.items()}


def summed(definition, x, w, **options):
    """The result, and the rounding bound of its sums in any order."""
    terms = math.prod(w.shape[2:]) * max(w.shape[:2]) + 2
    return definition(x.values, w.values, **options), terms * EPS * definition(abs(x.values), abs(w.values), **options)


def random_window(rng, rank):
    return window(rank, *(rng.integers(low, high, rank) for low, high in ((1, 4), (1, 3), (0, 4), (0, 4))))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_shapes(gpu, rank):
    for case in range(16):
        options, kernel = random_window(gpu.rng, rank), gpu.rng.integers(1, 4, rank)
        groups, layout = (1, 1, 2, 3)[case % 4], ("nchw", "nhwc")[case % 2]
        sizes = options["dilation"] * (kernel - 1) + gpu.rng.integers(1, 8, rank)
        x = gpu.random((2, groups * 3, *sizes), layout, spread=1e4)
        w, bias = gpu.random((groups * 5, 3, *kernel)), gpu.random((groups * 5,))
        want, bound = summed(definitions.conv, x, w, groups=groups, **options)
        y = gpu.run("conv", layout, x=x, w=w, bias=bias, groups=groups, **options)
        y.expect(want + per_channel(bias.values, 2 + rank), bound)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_transposed_shapes(gpu, rank):
    for case in range(6):
        options, kernel, groups = random_window(gpu.rng, rank), gpu.rng.integers(1, 5, rank), 1 + case % 2
        options["output_padding"] = gpu.rng.integers(np.maximum(options["stride"], options["dilation"])).tolist()
        x, w = gpu.random((2, groups * 3, *gpu.rng.integers(7, 10, rank))), gpu.random((groups * 3, 2, *kernel))
        bias = gpu.random((groups * 2,))
        want, bound = summed(definitions.conv_transposed, x, w, groups=groups, **options)
        y = gpu.run("conv", x=x, w=w, bias=bias, groups=groups, transposed=True, **options)
        y.expect(want + per_channel(bias.values, 2 + rank), bound)


@pytest.mark.parametrize("multiplier", [1, 3])
def test_depthwise(gpu, multiplier):
    x, w, options = (
        gpu.random((2, 5, 11, 9), mean=1e4),
        gpu.random((5 * multiplier, 1, 3, 2)),
        window(2, (2, 1), (1, 2), 1, 2),
    )
    gpu.run("conv", x=x, w=w, groups=5, **options).expect(*summed(definitions.conv, x, w, groups=5, **options))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_fuses_norm_activation_and_a_residual_in_place(gpu, algorithm):
    groups, options = (8 if algorithm == "depthwise" else 1), window(2, pad_before=1, pad_after=1)
    x, w = gpu.random((2, 8, 9, 7), "nhwc"), gpu.random((8, 8 // groups, 3, 3)).packed()
    vectors = {
        name: gpu.random((8,), mean=2 * (name == "variance")) for name in ("bias", "mean", "variance", "scale", "shift")
    }
    y = gpu.random(x.shape, "nhwc")
    gpu.call(
        "conv",
        x=x,
        w=w,
        y=y,
        residual=y,
        groups=groups,
        algorithm=algorithm,
        activation="silu",
        epsilon=0.25,
        **vectors,
        **options,
    )
    bias, mean, variance, scale, shift = (per_channel(v.values, 4) for v in vectors.values())
    z, bound = summed(definitions.conv, x, w, groups=groups, **options)
    z = scale * (z + bias - mean) / np.sqrt(variance + 0.25) + shift
    y.expect(finish(z, "silu", y.values, "before_activation"), bound.max())


def test_the_library_lists_those_algorithms():
    names = [text(lib.wgnn_conv_algorithm_name(i)) for i in range(len(ALGORITHMS) + 2)]
    assert sorted(names) == sorted([*ALGORITHMS, "", ""])


@pytest.mark.parametrize("algorithm", ["winograd", "winograd_2x2", "winograd_4x4", "depthwise"])
def test_an_algorithm_outside_its_domain_is_refused(gpu, algorithm):
    fields = {"x": gpu.random((1, 4, 9, 9)), "w": gpu.random((4, 4, 5, 5)), "y": gpu.output((1, 4, 5, 5))}
    with pytest.raises(wgnn.Error, match=f"the {algorithm} algorithm") as refusal:
        gpu.call("conv", algorithm=algorithm, **fields)
    assert refusal.value.status == lib.WGNN_UNSUPPORTED
    fields["y"].expect(fields["y"].values)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_residual_after_each_activation(gpu, activation):
    x, w, residual = gpu.random((2, 3, 11)), gpu.random((5, 3, 3)), gpu.random((2, 5, 9))
    z, bound = summed(definitions.conv, x, w, **window(1))
    y = gpu.run("conv", x=x, w=w, residual=residual, activation=activation, residual_order="after_activation")
    y.expect(finish(z, activation, residual.values, "after_activation"), bound + 8 * EPS)


def test_packed_norm_without_scale_or_shift(gpu):
    x, w = gpu.random((2, 3, 11)), gpu.random((5, 3, 3)).packed()
    mean, variance = gpu.random((5,)).packed(), gpu.random((5,), mean=2).packed()
    z, bound = summed(definitions.conv, x, w, **window(1))
    want = (z - mean.values[:, None]) / np.sqrt(variance.values[:, None] + 1e-5)
    gpu.run("conv", x=x, w=w, mean=mean, variance=variance).expect(want, bound + 8 * EPS)


@pytest.mark.parametrize(
    ("padding", "before", "after"), [("same_upper", (1, 0), (2, 0)), ("same_lower", (2, 0), (1, 0))]
)
def test_same_padding(gpu, padding, before, after):
    x, w = gpu.random((2, 3, 7, 9)), gpu.random((5, 3, 4, 1))
    y = gpu.run("conv", x=x, w=w, stride=[2, 3], padding=padding)
    assert y.shape == (2, 5, 4, 3)
    y.expect(*summed(definitions.conv, x, w, **window(2, (2, 3), 1, before, after)))

    x, w = gpu.random((2, 3, 7)), gpu.random((3, 2, 5))
    y = gpu.run("conv", x=x, w=w, stride=[2], padding=padding, transposed=True)
    assert y.shape == (2, 2, 14)
    y.expect(*summed(definitions.conv_transposed, x, w, output_padding=[0], **window(1, 2, 1, before[0], after[0])))


def test_half_precision(gpu, half):
    x, w = gpu.random((2, 8, 9, 7), "nhwc", half), gpu.random((16, 8, 2, 3), dtype=half).packed()
    gpu.run("conv", "nhwc", half, x=x, w=w).expect(*summed(definitions.conv, x, w, **window(2)))


def test_empty_batches_and_channels(gpu):
    bias = gpu.random((5,))
    assert gpu.run("conv", x=gpu.random((0, 3, 4)), w=gpu.random((5, 3, 2)), bias=bias).read().shape == (0, 5, 3)
    y = gpu.run("conv", x=gpu.random((2, 0, 4)), w=gpu.random((5, 0, 2)), bias=bias)
    y.expect(np.zeros((2, 5, 3)) + bias.values[:, None])


def test_unfold_of_one_to_nine(gpu):
    y = gpu.run("unfold", x=gpu.tensor(np.arange(1, 10).reshape(1, 1, 3, 3)), kernel=[2, 2])
    y.expect([[[1, 2, 4, 5], [2, 3, 5, 6], [4, 5, 7, 8], [5, 6, 8, 9]]])


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_unfold_random_shapes(gpu, rank):
    for layout in ("nchw", "nhwc") * 3:
        options, kernel = random_window(gpu.rng, rank), gpu.rng.integers(1, 4, rank).tolist()
        x = gpu.random((2, 3, *gpu.rng.integers(5, 9, rank)), layout)
        want = definitions.windows(x.values, kernel, **options).reshape(2, 3 * math.prod(kernel), -1)
        gpu.run("unfold", x=x, kernel=kernel, **options).expect(want)
