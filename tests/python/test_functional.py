"""wgnn.functional and wgnn.Tensor: each argument reaches the kernel with PyTorch's meaning."""

import definitions as d
import numpy as np
import pytest
from functional_cases import (
    CASES,
    MEAN,
    SCALE,
    VAR,
    W1,
    X1,
    B,
    C,
    M,
    W,
    X,
    Y,
    close,
    random,
)

import wgnn
from wgnn import functional as F

pytestmark = pytest.mark.usefixtures("default")


@pytest.mark.parametrize(("name", "arguments", "want"), CASES, ids=[case[0] for case in CASES])
def test_arrays_give_arrays_and_tensors_give_tensors(name, arguments, want):
    close(getattr(F, name)(*arguments), want)
    resident = getattr(F, name)(wgnn.Tensor(arguments[0]), *arguments[1:])
    assert isinstance(resident, wgnn.Tensor)
    close(resident.numpy(), want)


@pytest.mark.parametrize("algorithm", ["auto", "direct", "im2col", "implicit_gemm", "winograd", "fft"])
def test_algorithms(algorithm):
    close(F.conv2d(X, W, padding=1, groups=2, algorithm=algorithm), Y)


def test_fused_forms():
    z = (Y - MEAN[C]) / np.sqrt(VAR + 0.5)[C] * SCALE[C] + B[C]
    options = {"padding": 1, "groups": 2, "norm": F.Norm(MEAN, VAR, SCALE, B, 0.5), "activation": "relu", "residual": X}
    close(F.conv2d(X, W, **options), np.maximum(z + X, 0))
    close(F.conv2d(X, W, **options, residual_after=True), np.maximum(z, 0) + X)
    close(F.linear(M[0], M, activation="tanh", residual=M[:, 1]), np.tanh(M @ M[0] + M[:, 1]))


@pytest.mark.parametrize("momentum", [0, 0.25])
def test_training_updates_the_running_statistics(momentum):
    mean, variance = MEAN.copy(), wgnn.Tensor(VAR)
    close(F.batch_norm(X, mean, variance, training=True, momentum=momentum), d.standardise(X, (0, 2, 3))[0])
    close(mean, MEAN + momentum * (X.mean((0, 2, 3)) - MEAN))
    close(variance.numpy(), VAR + momentum * (X.var((0, 2, 3), ddof=1) - VAR))


@pytest.mark.parametrize(("cell", "blocks"), [("lstm", 4), ("gru", 3), ("relu", 1)])
def test_recurrent_layers(cell, blocks):
    rows, lengths = blocks * 7, np.array([6, 0, 4], np.int32)
    weights = [(random(rows, 5) / 2, random(rows, 7) / 2, random(rows), random(rows)) for _ in range(2)]
    x, h, c = random(6, 3, 5), random(2, 3, 7), random(2, 3, 7)
    runs = [d.sequences(cell, x, h[i], c[i], weights[i], i, lengths) for i in range(2)]
    layer, more = (F.rnn, ["relu"]) if cell == "relu" else (getattr(F, cell), [])
    hx = (h, c) if cell == "lstm" else h
    y, state = layer(x.swapaxes(0, 1), hx, weights, *more, bidirectional=True, batch_first=True, lengths=lengths)
    close(y, np.concatenate([run[0] for run in runs], 2).swapaxes(0, 1))
    close(np.array(state), np.array([run[1:] for run in runs]).swapaxes(0, 1)[slice(2) if cell == "lstm" else 0])
    zeros = np.zeros((3, 7))
    want = d.sequences(cell, x, zeros, zeros, (*weights[0][:2], 0, 0), False, [6] * 3)[0]
    close(layer(x, None, [weights[0][:2]], *more)[0], want)
    _, next_h, next_c = d.sequences(cell, x, h[0], c[0], weights[0], False, [1] * 3)
    if cell == "lstm":
        close(np.array(F.lstm_cell(x[0], (h[0], c[0]), *weights[0])), [next_h, next_c])
    elif cell == "gru":
        close(F.gru_cell(x[0], h[0], *weights[0]), next_h)


def test_a_chain_of_tensors_reads_nothing_back(default):
    x, w = wgnn.Tensor(X, layout="nhwc"), wgnn.Tensor(W).packed()
    y = F.conv2d(x, w, padding=1, groups=2)
    before = default.counter("readbacks")
    x.upload(-X)
    assert F.relu(F.conv2d(x, w, padding=1, groups=2, out=y), inplace=True) is y
    assert default.counter("readbacks") == before and y.layout == "nhwc"
    close(np.asarray(y), np.maximum(-Y, 0))
    close(y.to(layout="nchw").reshape((2, -1)).numpy(), np.maximum(-Y, 0).reshape(2, -1))


def test_in_place_on_an_array():
    x = X.copy()
    F.relu(x[:, ::2], inplace=True)
    close(x[:, ::2], np.maximum(X[:, ::2], 0))
    close(x[:, 1::2], X[:, 1::2])


def test_half_precision(default):
    if not default.adapter.has_f16:
        pytest.skip("the adapter has no float16")
    half = X.astype(np.float16)
    np.testing.assert_array_equal(F.relu(half), np.maximum(half, 0), strict=True)
    close(wgnn.Tensor(half).to(np.float32).numpy(), half)


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: F.conv2d(X, W, stride=0, groups=2), "stride"),
        (lambda: F.conv2d(X, W, dilation=(1, 0), groups=2), "dilation"),
        (lambda: F.conv1d(X1, W1, groups=0), "groups"),
        (lambda: F.conv2d(X, W, stride=(1, 1, 1), groups=2), "stride"),
        (lambda: F.conv2d(X, W, padding=0.5, groups=2), "padding"),
        (lambda: F.conv2d(X, W, padding="full", groups=2), "padding"),
        (lambda: F.conv2d(X, W, groups=2, algorithm="magic"), "magic"),
        (lambda: F.conv2d(X, W, stride=2, groups=2, algorithm="winograd"), "(?i)winograd"),
        (lambda: F.conv2d(X, W, groups=2, activation="step"), "activation"),
        (lambda: F.conv2d(X, W.astype(float)), "weight.*float64"),
        (lambda: F.conv2d(X, None), "weight"),
        (lambda: F.conv2d(X, W1), "weight has 3"),
        (lambda: F.conv2d(M, W), "input has 2"),
        (lambda: F.conv2d(X, W), "channels"),
        (lambda: F.max_pool2d(X, 2, 0), "stride"),
        (lambda: F.avg_pool2d(X, 0), "kernel_size"),
        (lambda: F.unfold(X, 2, 0), "dilation"),
        (lambda: F.layer_norm(X, 7), "normalized_shape"),
        (lambda: F.layer_norm(X, ()), "normalized_shape"),
        (lambda: F.batch_norm(X, None, None), "running_mean"),
        (lambda: F.softmax(M, 2), "dim"),
        (lambda: F.relu([1.0]), "input"),
        (lambda: F.linear(M, M, out=wgnn.Tensor.empty((5, 5))), "out"),
        (lambda: F.gru(X1, None, [M, M]), "weights"),
        (lambda: wgnn.functional.relu(wgnn.Tensor(np.zeros(2))), "float64"),
        (lambda: wgnn.Tensor(M).reshape((4, -1)), "shape"),
        (lambda: wgnn.Tensor(M).upload(M.T), "shape"),
        (lambda: wgnn.Tensor(X, layout="nhwc").reshape((-1,)), "nhwc"),
    ],
)
def test_mistakes_are_named(mistake, named):
    with pytest.raises((TypeError, ValueError, wgnn.Error), match=named):
        mistake()


def test_tensors_outlive_their_device_and_do_not_mix_with_another(backend):
    with wgnn.Device(backend) as device:
        whole = wgnn.Tensor(M, device)
    with whole:
        part = whole.reshape((6, 5))
    close(F.relu(part).numpy(), np.maximum(M, 0).reshape(6, 5))
    with pytest.raises(ValueError, match="weight is on another device"):
        F.linear(part, wgnn.Tensor(M.T))
    with pytest.raises(ValueError, match="closed"):
        F.relu(whole)
