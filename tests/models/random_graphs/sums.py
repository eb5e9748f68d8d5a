"""Steps that sum along axes: products, reductions, normalisation and recurrent layers."""

import numpy as np

from .grower import require, step
from .views import RANKED
from .windows import IMAGES, batch_norm_of


def factor(g, x, shape, terms):
    found = [y for y in g.tensors if y.dtype == x.dtype and y.shape == shape]
    return g.pick(*found) if found and g.chance(0.5) else g.fresh(shape, x.dtype, max(terms, 1) ** -0.5, varies=0.3)


@step(5, "fi", RANKED)
def matmul(g, x):
    require(x.rank < 3 or all(x.shape[-2:]))  # ONNX Runtime does not write all of a batch of empty sums.
    other, way = g.pick(1, 3, 4, 8, 17, 64), g.between(0, 5)
    batch = [g.pick(1, size) for size in x.shape[g.pick(0, 1, 9, 9) : -2]]
    if x.real and g.chance(0.2):
        x = g.Mul(x, 0.5)
    if way == 0 and x.rank > 1:
        return g.MatMul(x, g.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]))
    if way == 1 and x.rank > 1:
        return g.MatMul(factor(g, x, g.pick([*batch, other], []) + x.shape[-2:-1], x.shape[-2]), x)
    y = g.MatMul(x, factor(g, x, x.shape[-1:] if way == 2 else [*batch, x.shape[-1], other], x.shape[-1]))
    return g.Add(y, g.fresh(y.shape[-1:], x.dtype)) if g.chance(0.4) else y


@step(2.5, "f", range(2, 6), empty=False)
def gemm(g, x):
    """With more than two axes, the rows are flattened before it and restored after it."""
    flat = g.Reshape(x, [-1, x.shape[-1]]) if x.rank > 2 else x
    across, columns, turned = x.rank == 2 and g.chance(0.4), g.pick(1, 4, 6, 16), g.chance(0.5)
    rows, terms = flat.shape[:: -1 if across else 1]
    weights = factor(g, x, [terms, columns][:: -1 if turned else 1], terms)
    bias = g.fresh(g.pick([columns], [columns], [], [rows, 1], [rows, columns]), x.dtype)
    scales = {"alpha": g.pick(1.0, -0.5), "beta": g.pick(0.0, 2.0)} if g.chance(0.3) else {}
    y = g.Gemm(flat, weights, g.pick(bias, bias, None), transA=int(across), transB=int(turned), **scales)
    return g.Reshape(y, g.pick([*x.shape[:-1], columns], g.factors(y.size, 3))) if x.rank > 2 else y


@step(1.2, "f", range(1, 5), empty=False)
def einsum(g, x):
    left = "abcd"[: x.rank]
    sizes = dict(zip(left, x.shape, strict=True)) | {"y": g.pick(1, 3), "z": g.pick(2, 4)}

    def some(labels):
        return "".join(g.random.permutation(sorted(set(labels)))[: g.between(1, 4)])

    rights = [some(sizes) for _ in range(g.pick(0, 1, 1, 1, 2))]
    operands = [factor(g, x, [sizes[label] for label in right], 4) for right in rights]
    return g.Einsum(x, *operands, equation=",".join([left, *rights]) + "->" + some(left + "".join(rights)))


@step(0.5, "f", range(2, 5), empty=False)
def quantised_matmul(g, x):
    whole, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
    y = g.MatMulInteger(whole, g.data([x.shape[-1], g.pick(3, 8)], np.uint8), zero, np.uint8(9))
    return g.Mul(g.Cast(y, to=1), g.Mul(scale, 0.1))


@step(4, "fi", RANKED)
def reduce(g, x):
    name = g.pick("Sum", "Mean", "Mean", "Max", "Min", g.pick("Prod", "L1", "L2", "SumSquare", "LogSumExp", "LogSum"))
    require(x.real or name in ("Sum", "Max", "Min", "L1", "SumSquare"))
    require(x.size or name in ("Sum", "L1", "SumSquare"))
    source = g.Add(g.Abs(x), 1) if name == "LogSum" else x
    axes = g.axes(x)[: g.pick(1, 1, 2, 6)] if g.chance(0.9) else None
    if not x.size and axes:  # ONNX Runtime ignores the negative axes of an empty tensor.
        axes = [axis % x.rank for axis in axes]
    y = g.add("Reduce" + name, source, axes=axes, keepdims=g.pick(0, 1, 1))
    return g.Sub(x, y) if y.rank == x.rank and g.chance(0.5) else y


@step(1, "fi", RANKED)
def cumulative(g, x):
    operator = g.pick("CumSum", "CumProd") if g.opset >= 26 else "CumSum"
    return g.add(operator, x, np.int64(g.axis(x)), exclusive=g.pick(0, 1), reverse=g.pick(0, 1))


@step(2, "f", RANKED)
def softmax(g, x):
    return g.add(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=g.axis(x))


@step(2, "f", RANKED, empty=False)
def layer_norm(g, x):
    axis = g.pick(-1, -1, g.axis(x))
    scale, shift = (g.fresh(x.shape[axis:], x.dtype) for _ in range(2))
    if g.opset >= 23 and g.chance(0.4):
        return g.RMSNormalization(x, scale, axis=axis, epsilon=0.01)
    if g.chance(0.15):
        return g.pick(*g.LayerNormalization(x, scale, shift, axis=axis, epsilon=0.01, outputs=3))
    return g.LayerNormalization(x, scale, g.pick(shift, None), axis=axis, epsilon=0.01)


@step(2.5, "f", IMAGES, empty=False)
def channel_norm(g, x):
    channels, way = x.shape[1], g.between(0, 7)
    scale, shift = (g.fresh([channels], x.dtype) for _ in range(2))
    if way == 0:
        return g.LRN(x, size=g.pick(1, 3, 5), alpha=0.5, bias=2.0)
    if way == 1:
        return g.LpNormalization(x, axis=g.axis(x), p=g.pick(1, 2))
    if way == 2:
        require(g.opset >= 21)
        return g.GroupNormalization(x, scale, shift, num_groups=g.factors(channels, 2)[0], epsilon=0.01)
    if way == 7:
        return g.MeanVarianceNormalization(x, axes=[axis % x.rank for axis in g.axes(x)])
    return g.InstanceNormalization(x, scale, shift, epsilon=0.01) if way < 5 else batch_norm_of(g, x)


@step(0.6, "f", [3], empty=False)
def recurrent(g, x):
    operator, gates, states = g.pick(("LSTM", 4, 2), ("GRU", 3, 1), ("RNN", 1, 1))
    direction, hidden = g.pick("forward", "reverse", "bidirectional"), g.pick(3, 4)
    passes, (steps, batch, features) = 1 + (direction == "bidirectional"), x.shape
    require(steps <= 16)
    weights = [g.data([passes, gates * hidden, size], x.dtype, 0.5 * size**-0.5) for size in (features, hidden)]
    bias = g.pick(None, g.data([passes, 2 * gates * hidden], x.dtype))
    lengths = g.pick(None, g.given(g.random.integers(1, steps + 1, batch, np.int32)))
    initial = [g.pick(None, g.fresh([passes, batch, hidden], x.dtype)) for _ in range(states)]
    how = {"direction": direction, "hidden_size": hidden, "linear_before_reset": g.pick(0, 1)}
    return g.pick(*g.add(operator, x, *weights, bias, lengths, *initial, outputs=1 + states, **how))
