"""Steps that rearrange elements, and the arithmetic on shapes that steers them."""

import numpy as np
from onnx import helper, numpy_helper

from .grower import require, step

RANKED = range(1, 7)


def resized(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


@step(7, ranks=range(2, 7))
def transpose(g, x):
    return g.Transpose(x, perm=g.random.permutation(x.rank).tolist() if g.chance(0.9) else None)


@step(6, ranks=RANKED)
def reshape(g, x):
    axis, count = g.between(0, x.rank - 1), g.pick(1, 2, 2, 3, 6)
    merged = int(np.prod(x.shape[axis : axis + count]))
    middle = g.factors(merged, g.pick(1, 1, 2, 3)) if merged else [0]
    shape = [*x.shape[:axis], *middle, *x.shape[axis + count :]]
    if not x.size:
        require(g.opset >= 14)
        return g.Reshape(x, shape, allowzero=1)
    if g.chance(0.3):
        shape[g.between(0, len(shape) - 1)] = -1
    return g.Reshape(x, [0 if i < axis and g.chance(0.2) else size for i, size in enumerate(shape)])


@step(2)
def unit_axes(g, x):
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if ones and g.chance(0.6):
        return g.Squeeze(x, axes=g.pick(None, ones[:1], ones[-2:]))
    return g.Unsqueeze(x, axes=[g.between(0, x.rank)]) if g.chance(0.6) else g.Flatten(x, axis=g.between(0, x.rank))


@step(4, ranks=RANKED)
def slices(g, x):
    axes = g.axes(x)[: g.pick(1, 1, 2)]
    steps = [g.pick(1, 1, 1, 2, 3, -1, -2) if g.opset >= 10 else 1 for _ in axes]
    starts = [g.between(-x.shape[axis] - 1, x.shape[axis] // 2) for axis in axes]
    ends = [g.pick(9999 * pace, 2**62 * np.sign(pace), g.between(-3, 9)) for pace in steps]
    return g.Slice(x, starts=starts, ends=[int(end) for end in ends], axes=axes, steps=steps)


def maybe_changed(g, x):
    return g.add(g.pick("Relu", "Neg", "Tanh"), x) if x.real and g.chance(0.5) else x


@step(2, ranks=RANKED)
def split(g, x):
    axis, count = g.axis(x), g.pick(2, 2, 3)
    cuts = np.sort(g.random.integers(0, x.shape[axis] + 1, count - 1))
    sizes = np.diff([0, *cuts, x.shape[axis]]).tolist()
    parts = g.Split(x, axis=axis, outputs=count, **g.pick({"split": sizes}, {"num_outputs": count}))
    if g.chance(0.5):
        return g.pick(*parts)
    return g.Concat(*[maybe_changed(g, parts[i]) for i in g.random.permutation(count)], axis=axis)


@step(7, ranks=RANKED)
def concat(g, x):
    axis = g.axis(x)

    def fits(shape):
        return len(shape) == x.rank and resized(shape, axis, 0) == resized(x.shape, axis, 0)

    others = [
        g.partner(fits, resized(x.shape, axis, g.pick(0, 1, 3, 4, 4)), x.dtype) for _ in range(g.pick(0, 1, 1, 1, 2, 3))
    ]
    parts = [x, *[maybe_changed(g, other) for other in others]]
    return g.Concat(*[parts[i] for i in g.random.permutation(len(parts))], axis=axis)


@step(2.5, "fiu", RANKED, empty=False)
def pad(g, x):
    mode, axes = g.pick("constant", "constant", "edge", "reflect", "wrap"), g.axes(x)[:2]
    require(mode != "wrap" or g.opset >= 19)
    pads = np.zeros((2, x.rank), int)
    pads[:, axes] = g.random.integers(-1 if mode == "constant" else 0, 4, (2, len(axes)))
    require(np.all(np.minimum(pads, 0).sum(0) + x.shape > 0))
    require(mode not in ("reflect", "wrap") or np.all(pads < x.shape))
    value = g.pick(None, 0.0, 2.0)
    if g.opset >= 18 and g.chance(0.5):
        return g.Pad(x, pads[:, axes].ravel().tolist(), g.fresh([], x.dtype), axes, mode=mode)
    return g.Pad(x, pads=pads.ravel().tolist(), mode=mode, value=value, constant_value=value)


@step(2)
def expand(g, x):
    return g.Expand(x, [2] * g.chance(0.3) + [g.pick(1, 3, 4) if size == 1 else g.pick(1, size) for size in x.shape])


@step(1, ranks=RANKED)
def tile(g, x):
    return g.Tile(x, [g.pick(1, 1, 1, 2, 3) for _ in x.shape])


@step(1, "f", [4], empty=False)
def blocks(g, x):
    if x.shape[1] % 4 == 0 and g.chance(0.7):
        return g.DepthToSpace(x, blocksize=2, mode=g.pick("DCR", "CRD"))
    return g.SpaceToDepth(x, blocksize=2)


@step(0.5, "fi", range(2, 7))
def triangle(g, x):
    return g.Trilu(x, g.given(np.int64(g.between(-2, 2)), 0.2), upper=g.pick(0, 1))


@step(2, "fi", RANKED)
def from_shape(g, x):
    shape, axis = g.Shape(x), g.between(0, x.rank - 1)
    size, way = g.Gather(shape, np.int64(axis)), g.between(0, 4)
    to = helper.np_dtype_to_tensor_dtype(x.dtype)
    if way == 0:
        require(x.size)
        return g.Reshape(x, g.Concat(g.Unsqueeze(size, axes=[0]), [-1], axis=0))
    if way == 1:
        return g.Slice(x, [0], g.Unsqueeze(g.Div(g.Add(size, 1), 2), axes=[0]), [axis])
    if way == 2:
        filled = g.ConstantOfShape(shape, value=numpy_helper.from_array(g.data([1], x.dtype)))
        return g.Concat(filled, x, axis=axis) if g.chance(0.5) else g.Sub(filled, x)
    if way == 3:
        positions = g.Cast(g.Range(np.int64(0), size, np.int64(1)), to=to)
        return g.Add(x, g.Reshape(positions, [-1] + [1] * (x.rank - 1 - axis)))
    return g.Mul(g.Expand(g.fresh([], x.dtype), shape), g.Sub(x, g.Cast(size, to=to)))


@step(0.4, "fi", RANKED, empty=False)
def center_crop_pad(g, x):
    axes = g.axes(x)[:2]
    return g.CenterCropPad(x, [max(x.shape[axis] + g.between(-3, 3), 1) for axis in axes], axes=axes)


@step(1.5, "f", RANKED, empty=False)
def made_from_nothing(g, x):
    way, to = g.between(0, 5), helper.np_dtype_to_tensor_dtype(x.dtype)
    if way == 0:
        return g.Add(x, g.EyeLike(g.fresh([1, *x.shape][-2:], x.dtype), k=g.between(-2, 2)))
    if way == 1:
        return g.Div(x, g.Cast(g.Size(x), to=to))
    if way == 2:
        return g.Sub(g.Constant(value=numpy_helper.from_array(g.data(x.shape[g.pick(0, 1, 9) :], x.dtype))), x)
    require(x.shape[-1] > 2)
    operator = g.pick("HannWindow", "HammingWindow", "BlackmanWindow")
    return g.Mul(x, g.add(operator, np.int64(x.shape[-1]), periodic=g.pick(0, 1), output_datatype=to))
