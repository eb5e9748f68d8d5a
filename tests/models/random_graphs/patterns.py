"""Steps that spell out what the rewrites recognise, and often something slightly different that they must not."""

import numpy as np

from .grower import require, step
from .views import RANKED


def nearly(g, number):
    """Usually the number, sometimes another, and sometimes with axes that may widen the result."""
    value = number * g.pick(1.05, -1, 2) if g.chance(0.08) else number
    return np.full([1] * g.between(1, 5), value, np.float32) if g.chance(0.05) else value


def usually(g, x):
    return g.partner(x.shape.__eq__, x.shape, x.dtype) if g.chance(0.1) else x


def either_way(g, operator, a, b):
    return g.add(operator, *g.pick((a, b), (a, b), (b, a)))


def times(g, x, number):
    return g.Div(x, nearly(g, 1 / number)) if g.chance(0.3) else either_way(g, "Mul", x, nearly(g, number))


@step(4, "f")
def gated_activation(g, x):
    y, way, number = usually(g, x), g.between(0, 4), 1
    if way == 0:
        gate = g.Sigmoid(y)
    elif way == 1:
        gate = g.HardSigmoid(y, alpha=g.pick(1 / 6, 1 / 6, 0.2), beta=g.pick(0.5, 0.5, 0.4))
    elif way == 2:
        gate, number = (
            g.Clip(either_way(g, "Add", y, nearly(g, 3)), min=g.pick(0.0, 0.0, 1.0), max=g.pick(6.0, 6.0, 4.0)),
            1 / 6,
        )
    else:
        if way == 3:
            curve = g.Erf(times(g, y, 0.5**0.5))
        else:
            cube = g.Pow(y, g.pick(3, 3, 3, 2)) if g.chance(0.5) else either_way(g, "Mul", g.Mul(y, y), usually(g, y))
            curve = g.Tanh(times(g, either_way(g, "Add", y, times(g, cube, 0.044715)), (2 / np.pi) ** 0.5))
        gate, number = either_way(g, "Add", curve, nearly(g, 1)), 0.5
    if number == 1 and g.chance(0.8):
        return either_way(g, "Mul", x, gate)
    if g.chance(0.4):
        return times(g, either_way(g, "Mul", x, gate), number)
    first, second = g.pick((x, gate), (gate, x))
    return either_way(g, "Mul", times(g, first, number), second)


@step(3, "f", RANKED, empty=False)
def spelled_out_norm(g, x):
    axes = g.pick([x.rank - 1], g.axes(x))

    def mean(y):
        operator = "ReduceSum" if g.chance(0.05) else "ReduceMean"
        return g.add(operator, y, axes=g.axes(x) if g.chance(0.1) else axes, keepdims=int(g.chance(0.93)))

    centred = g.Sub(x, mean(usually(g, x))) if g.chance(0.7) else x
    again = g.pick(centred, centred, centred, x, g.Sub(x, mean(x)))
    square = g.Pow(again, 2) if g.chance(0.5) else g.Mul(again, again)
    spread = g.Sqrt(
        either_way(g, "Add", mean(square), g.pick(1e-5, 0.01, np.full([1] * g.between(1, 5), 0.5, x.dtype)))
    )
    if g.chance(0.5):
        return g.Div(centred, spread)
    return either_way(g, "Mul", centred, g.Reciprocal(spread) if g.chance(0.5) else g.Div(nearly(g, 1), spread))


def weights(g, rows, columns):
    """A constant matrix, which may be quantised either way round. Only large ones are packed."""
    if g.chance(0.6):
        return g.fresh([rows, columns], np.float32, rows**-0.5, varies=0)
    shape, axis = g.pick([rows, columns], [columns, rows]), g.between(0, 1)
    each = g.pick([], [shape[axis]])
    factors = [np.float32(2**-5 * (1 + g.data(each, bool))), g.data(each, np.int8)]
    w = g.DequantizeLinear(*map(g.constant, [g.data(shape, np.int8), *factors]), axis=axis)
    return w if shape == [rows, columns] else g.Transpose(w)


@step(3, "f", RANKED, empty=False)
def projections(g, x):
    """As in a decoder: a norm, and several matmuls of it that are gated or joined."""
    require(x.dtype == np.float32)
    features, width = x.shape[-1], g.pick(8, 8, 24, 12, 8 * (520 // x.shape[-1] + 1))
    if g.chance(0.7):
        x = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), axes=[g.pick(-1, -1, -1, 0)]), 0.01)))
    if g.chance(0.5):
        x = either_way(g, "Mul", x, g.fresh(g.pick([features], [1, features], x.shape, []), x.dtype, varies=0.1))
    parts = [g.MatMul(usually(g, x), weights(g, features, width)) for _ in range(g.between(2, 4))]
    parts = [either_way(g, "Add", y, g.fresh([width], x.dtype, varies=0.1)) if g.chance(0.3) else y for y in parts]
    if g.chance(0.5):
        parts[:2] = [either_way(g, "Mul", g.add(g.pick("Relu", "Sigmoid", "Tanh"), parts[0]), parts[1])]
    return g.Concat(*parts, axis=g.pick(0, -1))


def masked(g, scores):
    shape = [g.pick(1, size) for size in scores.shape[:-1]][g.pick(0, 0, 1) :] + scores.shape[-1:]
    allowed = g.random.random(shape) < g.pick(0.8, 0.3, 0.1)
    low = np.array(g.pick(-np.inf, np.finfo(scores.dtype).min, np.finfo(scores.dtype).min, -1e4, -2), scores.dtype)
    way = g.pick(0, 1, 2, 3, 3, 4, 4)
    if way == 0:
        return either_way(g, "Add", scores, g.fresh(shape, scores.dtype))
    if way == 1:
        allowed[..., -1] = True  # Or rounding would decide how much is left of the scores.
        return either_way(g, "Add", scores, g.Where(g.given(allowed), np.zeros_like(low), low))
    if way == 2:
        return times(g, scores, g.pick(0.5, 0.25))
    return g.Where(g.given(allowed), scores, low) if way == 3 else g.Where(g.given(~allowed), low, scores)


@step(3, "f", range(2, 6), empty=False)
def attention(g, x):
    if x.shape[-2] < 8 and g.chance(0.8):  # The kernel takes no fewer queries.
        x = g.Reshape(x, [-1, x.shape[-1]]) if g.chance(0.4) else g.Concat(*[x] * -(-8 // x.shape[-2]), axis=x.rank - 2)
    batch, features, keys = x.shape[:-2], x.shape[-1], g.pick(1, 5, 8, 19)
    if g.chance(0.3):
        k, v = g.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]), x
    else:
        k = g.fresh([*[g.pick(size, size, 1) for size in batch], features, keys], x.dtype)
        v = g.fresh([*g.pick(batch, batch, [], [2, *batch]), keys, g.pick(1, 4, 6, 16)], x.dtype)
    scale = features**-0.5
    scores = g.MatMul(g.Mul(x, scale**0.5), g.Mul(k, scale**0.5)) if g.chance(0.4) else times(g, g.MatMul(x, k), scale)
    for _ in range(g.pick(0, 1, 1, 2, 2, 4)):
        scores = masked(g, scores)
    weights = g.add("LogSoftmax" if g.chance(0.05) else "Softmax", scores, axis=scores.rank - g.pick(*[1] * 9, 2))
    if g.chance(0.25):
        weights = g.Where(g.IsNaN(weights), g.pick(0, 0, 0, 0.5), weights)
    return g.MatMul(weights, v)


@step(2, "f", [4], empty=False)
def attention_operator(g, x):
    require(g.opset >= 23)
    (batch, heads, queries, features), keys = x.shape, g.pick(1, 5, 8)
    groups = g.factors(heads, 2)[0]
    k, v = (g.fresh([batch, groups, keys, size], x.dtype) for size in (features, g.pick(features, 4)))
    allowed = (g.random.random([queries, keys]) < 0.7) | (np.arange(keys) == 0)
    mask = g.pick(None, g.fresh([queries, keys], x.dtype), g.given(allowed))
    return g.Attention(x, k, v, mask, is_causal=int(queries == keys and g.chance(0.5)), scale=g.pick(None, 0.25))


@step(2, "f", range(2, 6), empty=False)
def merge_permute_split(g, x):
    axis = g.between(0, x.rank - 2)
    parts = [[size] for size in x.shape]
    parts[axis : axis + 2] = [x.shape[axis : axis + 2]]
    parts.insert(g.between(0, len(parts)), g.pick([1], []))
    order = g.random.permutation(len(parts)).tolist()
    y = g.Transpose(g.Reshape(x, [int(np.prod(part)) for part in parts]), perm=order)
    shape = [size for i in order for size in g.pick(parts[i], parts[i], parts[i][::-1])]
    return g.Reshape(y, shape + [1] * g.chance(0.2))


@step(1, "f", [4], empty=False)
def rotary_embedding(g, x):
    require(g.opset >= 23 and x.shape[3] % 2 == 0)
    turned, positions = g.pick(x.shape[3], 2), g.pick(None, g.given(g.random.integers(0, 9, x.shape[::2])))
    cosine, sine = (g.fresh([*([9] if positions else x.shape[::2]), turned // 2], x.dtype) for _ in range(2))
    how = {"interleaved": g.pick(0, 1), "rotary_embedding_dim": turned, "num_heads": x.shape[1]}
    return g.RotaryEmbedding(x, cosine, sine, positions, **how)
