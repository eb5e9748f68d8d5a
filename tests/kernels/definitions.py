"""The kernels' operations in float64, straight from their definitions."""

import math

import numpy as np

EPS = float(np.finfo(np.float32).eps)


def sigmoid(x):
    with np.errstate(invalid="ignore"):
        return np.exp(-np.logaddexp(0, -x))


ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x * sigmoid(x),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "gelu": lambda x: x / 2 * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)),
}


def slope(activation, x):
    """By central differences, so that no formula is shared with the shaders."""
    return (ACTIVATIONS[activation](x + 1e-5) - ACTIVATIONS[activation](x - 1e-5)) / 2e-5


def finish(z, activation, residual, order):
    f = ACTIVATIONS[activation]
    return f(z + residual) if order == "before_activation" else f(z) + residual


def per_channel(values, rank):
    return values.reshape(-1, *[1] * (rank - 2))


def _reach(tap, counts, stride, dilation):
    """The cells that one tap meets in `counts` steps."""
    steps = zip(tap, counts, stride, dilation, strict=True)
    return (..., *(slice(k * d, k * d + (count - 1) * s + 1, s) for k, count, s, d in steps))


def windows(x, kernel, stride, dilation, pad_before, pad_after, fill=0.0):
    """[N, C, taps, output...]"""
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pad_before, pad_after, strict=True)], constant_values=fill)
    axes = zip(padded.shape[2:], kernel, stride, dilation, strict=True)
    counts = [(size - d * (k - 1) - 1) // s + 1 for size, k, s, d in axes]
    return np.stack([padded[_reach(tap, counts, stride, dilation)] for tap in np.ndindex(*kernel)], 2)


def conv(x, w, groups=1, **window):
    columns = np.split(windows(x, w.shape[2:], **window), groups, 1)
    filters = np.split(w.reshape(*w.shape[:2], math.prod(w.shape[2:])), groups)
    return np.concatenate([np.einsum("nck...,mck->nm...", *pair) for pair in zip(columns, filters, strict=True)], 1)


def conv_transposed(x, w, stride, dilation, pad_before, pad_after, output_padding, groups=1):
    """Each input scatters the kernel, and the padding is then cut off."""
    axes = zip(x.shape[2:], w.shape[2:], stride, dilation, output_padding, strict=True)
    sizes = [(size - 1) * s + d * (k - 1) + 1 + q for size, k, s, d, q in axes]
    y = np.zeros((x.shape[0], w.shape[1] * groups, *sizes))
    for tap in np.ndindex(*w.shape[2:]):
        pairs = zip(np.split(x, groups, 1), np.split(w[(..., *tap)], groups), strict=True)
        y[_reach(tap, x.shape[2:], stride, dilation)] += np.concatenate(
            [np.einsum("nc...,cm->nm...", *p) for p in pairs], 1
        )
    return y[(..., *(slice(a, size - b) for a, b, size in zip(pad_before, pad_after, sizes, strict=True)))]


def pool(x, pooling, kernel, stride, dilation, pad_before, pad_after, ceil_mode=False, exclude_padding=False):
    overhang = [0] * len(kernel)
    for i, size in enumerate(x.shape[2:] if ceil_mode else ()):
        room = size + pad_before[i] + pad_after[i] - dilation[i] * (kernel[i] - 1) - 1
        last = -(-room // stride[i])
        overhang[i] = max((last - (last * stride[i] >= size + pad_before[i])) * stride[i] - room, 0)
    window, after = (kernel, stride, dilation), np.add(pad_after, overhang)
    if pooling == "max":
        return windows(x, *window, pad_before, after, -np.inf).max(2)
    inside = np.pad(
        np.ones_like(x), [(0, 0), (0, 0), *zip(pad_before, pad_after, strict=True)], constant_values=not exclude_padding
    )
    cells = windows(inside, *window, [0] * len(kernel), overhang).sum(2)
    return windows(x, *window, pad_before, after).sum(2) / np.maximum(cells, 1)


def standardise(x, axes, epsilon=1e-5):
    """The result, and how far from it rounding the mean to f32 may take it."""
    mean, deviation = x.mean(axes, keepdims=True), np.sqrt(x.var(axes, keepdims=True) + epsilon)
    y = (x - mean) / deviation
    return y, (16 + 4 * np.abs(mean) / deviation) * EPS * (1 + np.abs(y))


def cell(kind, x, h, c, w_input, w_hidden, b_input, b_hidden):
    a, u = x @ w_input.T + b_input, h @ w_hidden.T + b_hidden
    if kind in ("tanh", "relu"):
        return ACTIVATIONS[kind](a + u), c
    if kind == "lstm":
        i, f, g, o = np.split(a + u, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c
    r, z, _ = np.split(sigmoid(a + u), 3)
    last = slice(2 * len(h), None)
    recurrent = r * u[last] if kind == "gru" else w_hidden[last] @ (r * h) + b_hidden[last]
    return (1 - z) * np.tanh(a[last] + recurrent) + z * h, c


def sequences(kind, x, h, c, weights, reverse, lengths):
    """One direction: y [T, B, H] and the final states."""
    y, h, c = np.zeros((*x.shape[:2], h.shape[1])), h.copy(), c.copy()
    for b, length in enumerate(lengths):
        for t in range(length)[:: -1 if reverse else 1]:
            h[b], c[b] = cell(kind, x[t, b], h[b], c[b], *weights)
            y[t, b] = h[b]
    return y, h, c
