"""The less common of ONNX's operators, beyond the sizes and attributes of its own cases."""

import numpy as np
import pytest
from graphs import Graph, assert_close
from onnx.reference import ReferenceEvaluator

import wgnn


def test_deformable_convolution_in_groups(device):
    g = Graph(opset=19)
    operands = (
        g.normal(2, 4, 6, 7),
        g.normal(6, 2, 2, 3),
        g.normal(2, 24, 4, 4, scale=2),
        g.normal(6),
        g.normal(2, 12, 4, 4),
    )
    y = g.DeformConv(
        *map(g.input, operands), group=2, offset_group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 1]
    )
    g.check(device, y)


@pytest.mark.parametrize(
    ("image", "block", "windows"), [([9], [3], 4), ([7, 9], [2, 3], 16), ([4, 5, 6], [1, 2, 2], 27)]
)
def test_col2im(device, image, block, windows):
    g, rank = Graph(opset=18), len(image)
    x = g.input(g.normal(2, 3 * int(np.prod(block)), windows))
    y = g.Col2Im(x, image, block, strides=[2] * rank, dilations=[2] * rank, pads=[1] * 2 * rank)
    assert_close(g.load(device, y).run(g.feeds), ReferenceEvaluator(g.model(y)).run(None, g.feeds))


@pytest.mark.parametrize("attributes", [{}, {"sorted": 0}, {"axis": 0}, {"axis": -1, "sorted": 0}])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_unique(device, attributes, dtype):
    g = Graph()
    rows = g.random.integers(-1, 2, (700, 3)).astype(dtype)
    g.check(device, *g.Unique(g.input(rows.T.copy() if attributes.get("axis") else rows), outputs=4, **attributes))


def test_unique_of_nothing(device):
    g = Graph()
    assert [y.shape for y in g.load(device, *g.Unique(g.input(g.normal(0)), outputs=4)).run(g.feeds)] == [(0,)] * 4


@pytest.mark.parametrize("size", [1, 3, 9])
def test_determinant(device, size):
    g = Graph()
    x = g.normal(2, 3, size, size)
    x[0, 0, :, 0] = 0
    x[0, 1] = np.eye(size)[::-1]
    got = g.load(device, g.Det(g.input(x))).run(g.feeds)[0]
    np.testing.assert_allclose(got, np.linalg.det(x.astype(float)), rtol=1e-4)


def test_loss_ignores_what_it_is_told_to_and_refuses_other_classes(device):
    g = Graph()
    scores, targets = g.normal(4, 3), np.array([2, -100, 0, 1])
    scores[1] = np.nan
    y = g.SoftmaxCrossEntropyLoss(g.input(scores), g.input(targets, "targets"), [1.0, 2.0, 3.0], ignore_index=-100)
    model = g.check(device, y)
    with pytest.raises(wgnn.Error, match="out of range"):
        model.run(g.feeds | {"targets": np.array([2, -1, 0, 1])})


def test_a_loss_over_no_classes_is_refused(device):
    g = Graph()
    y = g.NegativeLogLikelihoodLoss(np.zeros((3, 0), np.float32), g.input(np.zeros(3, np.int64)))
    with pytest.raises(wgnn.Error, match=r"axis 1 of the shape \[3, 0\] is too short"):
        g.load(device, y).run(g.feeds)


@pytest.mark.parametrize("size", [(7, 9), (6, 9), (6, 8)])
def test_max_unpool_restores_the_size_that_was_pooled(device, size):
    g, window = Graph(), {"kernel_shape": [2, 2], "strides": [2, 2]}
    x = g.input(g.normal(2, 3, *size))
    g.check(device, g.MaxUnpool(*g.MaxPool(x, outputs=2, **window), g.Shape(x), **window))


@pytest.mark.parametrize(
    ("operator", "gates", "activations", "alphas", "betas"),
    [
        ("LSTM", 4, "HardSigmoid Softsign Elu HardSigmoid Softsign Elu", [0.3, 0.5] * 2, [0.4] * 2),
        ("LSTM", 4, "Sigmoid ScaledTanh Affine HardSigmoid Tanh LeakyRelu", [2.0, 0.5, 0.2, 0.1], [0.5, 0.1, 0.5]),
        ("GRU", 3, "HardSigmoid Relu Sigmoid ThresholdedRelu", [0.2, 0.1], [0.5]),
        ("RNN", 1, "Relu Softplus", None, None),
    ],
)
def test_recurrent_activations(device, operator, gates, activations, alphas, betas):
    g = Graph()
    weights = g.normal(2, 5 * gates, 3), g.normal(2, 5 * gates, 5, scale=0.3), g.normal(2, 10 * gates)
    outputs = getattr(g, operator)(
        *(g.input(g.normal(4, 2, 3)), *weights, g.input(np.int32([4, 2])), g.input(g.normal(2, 2, 5))),
        **{"activations": activations.split(), "activation_alpha": alphas, "activation_beta": betas},
        direction="bidirectional",
        hidden_size=5,
        outputs=2 + (operator == "LSTM"),
    )
    g.check(device, *outputs)


@pytest.mark.parametrize("end", [2**63 - 1, 2**31 - 1, -(2**63)])
def test_backward_slice_without_an_end(device, end):
    g = Graph()
    assert g.load(device, g.Slice(g.input(np.arange(6)), [4], [end], [0], [-2])).run(g.feeds)[0].tolist() == [4, 2, 0]


def test_same_padding_of_a_dilated_pool_keeps_the_size(device):
    g = Graph()
    x = g.normal(1, 1, 9)
    got = g.load(device, g.MaxPool(g.input(x), kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER")).run(g.feeds)[0]
    padded = np.pad(x[0, 0], 2, constant_values=-np.inf)
    np.testing.assert_array_equal(got[0, 0], np.max([padded[i : i + 9] for i in (0, 2, 4)], 0))


@pytest.mark.parametrize("seed", range(3))
def test_more_than_eight_axes_inside_a_graph(device, seed):
    g = Graph(seed=seed)
    x = g.Reshape(g.input(g.normal(6, 4, 48)), [0, 2, 2, 1, 2, 3, -1, 2, 2])
    x = g.Expand(g.Unsqueeze(x, [2, -1]), [3, 1, 1, 1, 1, 1, 1, 1, 1])
    x = g.Relu(g.Add(g.Squeeze(x, [4]), g.input(g.normal(2, 1, 2))))
    y = g.Transpose(x, perm=g.random.permutation(10).tolist())
    g.check(device, g.Flatten(y, axis=4), g.Shape(y, start=1), g.Reshape(g.Transpose(x), [-1]))
    g.check(device, g.ReduceL2(y, axes=[0, -2, 4], keepdims=0), g.Squeeze(g.ReduceMax(y, axes=[1, 2])))


def test_more_than_eight_axes_are_refused_where_they_do_not_collapse(device):
    g = Graph()
    x = g.Reshape(g.input(g.normal(4)), [1] * 8 + [4])
    for y in x, g.Flatten(g.Softmax(x)):
        with pytest.raises(wgnn.Error, match="limit of 8 axes"):
            g.load(device, y).run(g.feeds)


def test_large_integers_keep_their_digits_through_a_root_and_a_shrink(device):
    g = Graph()
    x = g.input(np.array([3, 4]) * 20_000_001)
    length, shrunk = g.load(device, g.ReduceL2(x), g.Shrink(x, bias=2.0)).run(g.feeds)
    assert (length.tolist(), shrunk.tolist()) == ([100_000_005], [60_000_001, 80_000_002])
