"""Products that share an input, or that are added, become one, and give the same answers."""

import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches, oracle

import wgnn

PRECISIONS = [{}, {"precision": "f16", "tolerance": 1e-2}]


def products(model):
    return sum(kernel.startswith(("direct-", "tiled-", "coopmat-", "registers-")) for kernel in dispatches(model))


@pytest.mark.parametrize("options", PRECISIONS)
@pytest.mark.parametrize(("widths", "wanted"), [((16, 24), 1), ((16, 8, 32), 1), ((8, 8, 8, 8), 2), ((16, 12), 2)])
def test_matmuls_of_one_input_are_one(device, options, widths, wanted):
    g = Graph()
    x = g.input(g.normal(2, 9, 16))
    ys = [g.linear(x, 16, width) if i else g.MatMul(x, g.normal(16, width)) for i, width in enumerate(widths)]
    assert products(g.check(device, *(g.Softmax(y) for y in ys), **options)) == wanted


def test_matmuls_with_epilogues_of_their_own_stay_apart(device):
    g = Graph()
    x = g.input(g.normal(18, 16))
    model = g.check(device, g.Mul(g.Sigmoid(g.linear(x, 16, 32)), g.linear(x, 16, 32)))
    assert len(dispatches(model)) == 2


def test_layers_that_share_their_weights_merge_them_once(backend):
    g = Graph()
    x, weights = g.input(g.normal(32, 512)), [g.constant(g.normal(512, 512, scale=0.04)) for _ in range(3)]
    for _ in range(20):
        q, k, v = (g.MatMul(x, w) for w in weights)
        x = g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k))), v)
    with wgnn.Device(backend=backend) as fresh:
        assert_close(g.load(fresh, x).run(g.feeds), oracle(g.model(x), g.feeds))
        assert fresh.counter("peak_bytes") < 4 * (3 * 512 * 512 * 4)


def projection_block(g, stride=1, side=7, outputs=32, *, bias=(True, True), scale=1.0):
    """The two branches of the first block in a stage of a ResNet."""
    x = g.Relu(g.Mul(g.conv(g.input(g.normal(2, 8, side, side)), 8, 16), scale))
    y = g.Relu(g.conv(x, 16, 8, 3, strides=[stride] * 2))
    return g.conv(y, 8, outputs, bias=bias[0]), g.conv(x, 16, outputs, strides=[stride] * 2, bias=bias[1])


@pytest.mark.parametrize("options", PRECISIONS)
@pytest.mark.parametrize(
    ("stride", "side", "bias"),
    [(1, 7, (True, True)), (2, 7, (False, True)), (2, 6, (True, False)), (3, 8, (False,) * 2)],
)
def test_sum_of_pointwise_convolutions_is_one(device, options, stride, side, bias):
    g = Graph()
    model = g.check(device, g.Relu(g.Add(*projection_block(g, stride, side, bias=bias))), **options)
    copies = stride > 1 or device.adapter.backend == "webgpu"  # It cannot read and write one buffer.
    assert (products(model), dispatches(model).count("elementwise")) == (3, copies)


def test_sum_of_convolutions_stays_apart_if_one_is_needed_or_copies_would_cost_more(device):
    g = Graph()
    main, shortcut = projection_block(g)
    assert products(g.check(device, g.Add(main, shortcut), shortcut)) == 4
    g = Graph()
    assert products(g.check(device, g.Add(*projection_block(g, outputs=16)))) == 4


def test_padded_convolution_is_no_summand(device):
    g = Graph()
    x = g.Relu(g.conv(g.input(g.normal(1, 8, 4, 4)), 8, 8))
    padded = g.conv(g.MaxPool(x, kernel_shape=[2, 2]), 8, 16, pads=[0, 0, 1, 1])
    assert products(g.check(device, g.Add(g.conv(x, 8, 16), padded))) == 3


def test_two_convolutions_of_one_tensor_can_be_added(device):
    g = Graph()
    x = g.Relu(g.conv(g.input(g.normal(1, 8, 4, 4)), 8, 8))
    assert products(g.check(device, g.Add(g.conv(x, 8, 16), g.conv(x, 8, 16)))) == 2


@pytest.mark.parametrize(("terms", "wanted"), [(3, 3), (4, 4)])
def test_long_sum_of_convolutions(device, terms, wanted):
    g = Graph()
    x = g.Relu(g.conv(g.input(g.normal(1, 8, 4, 4)), 8, 8))
    y = g.conv(x, 8, 32)
    for _ in range(terms - 1):
        y = g.Add(y, g.conv(x, 8, 32))
    assert products(g.check(device, y)) == wanted


def test_sum_of_convolutions_of_the_halves_of_a_tensor_that_another_reads(device):
    g = Graph()
    x = g.Relu(g.conv(g.input(g.normal(1, 8, 4, 4)), 8, 16))
    other = g.conv(x, 16, 8, 3)
    g.check(device, g.Add(*(g.conv(half, 8, 16) for half in g.Split(x, axis=1, outputs=2))), other)


@pytest.mark.usefixtures("needs_f16")
@pytest.mark.parametrize("stride", [1, 2])
def test_merged_convolutions_that_overflow_f16_are_repeated_in_f32(device, stride):
    g = Graph()
    y = g.Add(*projection_block(g, stride, scale=1e5))
    model = g.load(device, y, precision="f16")
    assert_close(model.run(g.feeds), oracle(g.model(y), g.feeds), 1e-2)
    assert model.promoted_layers()


@pytest.mark.parametrize(("order", "copies"), [((0, 1, 2), 0), ((1, 0, 2), 3)])
def test_halves_that_are_joined_again_need_no_copy(device, order, copies):
    g = Graph()
    x = g.Relu(g.conv(g.input(g.normal(2, 8, 5, 5)), 8, 24))
    parts = [g.Slice(x, *np.array([[8 * i], [8 * i + 8], [1]])) for i in range(3)]
    y = g.conv(g.Concat(*(parts[i] for i in order), g.conv(parts[2], 8, 8), axis=1), 32, 8)
    detour = device.adapter.backend == "webgpu" and not copies  # It cannot read and write one buffer.
    assert dispatches(g.check(device, y)).count("elementwise") == copies + detour
