"""Calls of wgnn.functional with what the float64 definitions give. The packaging tests give them to PyTorch too."""

import definitions as d
import numpy as np

RNG = np.random.default_rng(3)


def random(*shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32)


def window(stride, padding, dilation):
    return {"stride": stride, "dilation": dilation, "pad_before": padding, "pad_after": padding}


def close(got, want):
    assert (type(got), got.dtype, got.shape) == (np.ndarray, np.float32, np.shape(want))
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=2e-5)


X, W, B = random(2, 4, 7, 6), random(4, 2, 3, 3), random(4)
X1, W1, X3, W3, M = random(2, 3, 9), random(5, 3, 2), random(1, 2, 4, 4, 5), random(3, 2, 2, 2, 3), random(5, 6)
PLAIN = window((1, 1), (1, 1), (1, 1))
Y = d.conv(X.astype(float), W, 2, **PLAIN)
MEAN, VAR, SCALE = random(4), random(4) + 1.5, random(4)
C = (slice(None), None, None)

# The function, its arguments in PyTorch's order, and the result.
CASES = [
    ("conv1d", (X1, W1, None, 2, 1, 3), d.conv(X1, W1, **window([2], [1], [3]))),
    ("conv1d", (X1, W1, None, 1, "same"), d.conv(X1, W1, stride=[1], dilation=[1], pad_before=[0], pad_after=[1])),
    ("conv2d", (X, W, B, (2, 1), (0, 2), (1, 2), 2), d.conv(X, W, 2, **window((2, 1), (0, 2), (1, 2))) + B[C]),
    ("conv2d", (X[0], W, None, 1, 1, 1, 2), Y[0]),
    ("conv3d", (X3, W3, None, 1, "valid"), d.conv(X3, W3, **window([1] * 3, [0] * 3, [1] * 3))),
    (
        "conv_transpose2d",
        (X, W, B, 2, (1, 0), (0, 1), 2, (1, 2)),
        d.conv_transposed(X, W, output_padding=(0, 1), groups=2, **window((2, 2), (1, 0), (1, 2))) + B[C],
    ),
    ("unfold", (X, (2, 3), 2, 1, 3), d.windows(X, (2, 3), **window((3, 3), (1, 1), (2, 2))).reshape(2, 24, -1)),
    ("max_pool2d", (X, 2), d.pool(X, "max", (2, 2), **window((2, 2), (0, 0), (1, 1)))),
    ("max_pool2d", (X, 3, 2, 1, 2, True), d.pool(X, "max", (3, 3), ceil_mode=True, **window((2, 2), (1, 1), (2, 2)))),
    ("avg_pool2d", (X, 3, 1, 1), d.pool(X, "average", (3, 3), **PLAIN)),
    ("avg_pool2d", (X, 3, 2, 1, True, False), d.pool(X, "average", (3, 3), (2, 2), (1, 1), (1, 1), (1, 1), True, True)),
    ("batch_norm", (X, MEAN, VAR, SCALE, B, False, 0.1, 0.5), (X - MEAN[C]) / np.sqrt(VAR + 0.5)[C] * SCALE[C] + B[C]),
    ("layer_norm", (X, (7, 6), X[0, 0], X[0, 1], 0.5), d.standardise(X, (2, 3), 0.5)[0] * X[0, 0] + X[0, 1]),
    ("layer_norm", (X / 1000, [6], None, None, 0), d.standardise(X, 3, 0)[0]),
    ("linear", (X, M, M[:, 0]), X @ M.T + M[:, 0]),
    ("linear", (M[0], M), M @ M[0]),
    *[(name, (X.T,), d.ACTIVATIONS[name](X.T)) for name in ("relu", "leaky_relu", "gelu", "silu", "sigmoid", "tanh")],
    ("gelu", (3 * X, "tanh"), d.ACTIVATIONS["gelu_tanh"](3 * X)),
    *[("leaky_relu", (X, slope), np.where(X > 0, X, slope * X)) for slope in (0.3, 0, 1e-60)],
    ("relu", (np.array(2, ">f4"),), 2),
    ("relu", (X[:0],), X[:0]),
    ("softmax", (M, 0), np.exp(M) / np.exp(M).sum(0)),
    ("softmax", (np.float32(3), -1), 1),
    ("log_softmax", (M.T, -1), (M - np.log(np.exp(M).sum(0))).T),
]
