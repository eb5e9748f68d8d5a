"""Steps that address elements by number, or find their numbers."""

import numpy as np

from .grower import require, step
from .views import RANKED, resized


def indices(g, size, shape, dtype=None):
    values = g.random.integers(-np.asarray(size) * (g.opset >= 11), size, shape)
    return g.given(np.asarray(values, dtype or g.pick(np.int64, np.int64, np.int32)))


@step(3, ranks=RANKED, empty=False)
def gather(g, x):
    axis = g.axis(x)
    computed = [y for y in g.tensors if y.dtype in (np.int32, np.int64) and y.rank < 3]
    if computed and g.chance(0.4):
        return g.Gather(x, g.Mod(g.pick(*computed), x.shape[axis]), axis=axis)
    return g.Gather(x, indices(g, x.shape[axis], g.pick([], [1], [2], [2], [5], [2, 3], [0])), axis=axis)


@step(1, ranks=RANKED, empty=False)
def gather_elements(g, x):
    axis = g.axis(x)
    shape = resized([g.pick(size, size, g.between(1, size)) for size in x.shape], axis, g.pick(1, 3, 4))
    return g.GatherElements(x, indices(g, x.shape[axis], shape), axis=axis)


@step(1, ranks=RANKED, empty=False)
def gather_nd(g, x):
    batch = g.between(0, x.rank - 1) if g.opset >= 12 else 0
    sizes = x.shape[batch : g.between(batch + 1, x.rank)]
    shape = [*x.shape[:batch], *g.pick([], [3], [2, 2]), len(sizes)]
    return g.GatherND(x, indices(g, sizes, shape, np.int64), batch_dims=batch)


def reduction(g):
    return g.pick(*["none", "none", "add", "mul", "max", "min"][: 6 if g.opset >= 18 else 4 if g.opset >= 16 else 1])


@step(1, "fi", RANKED, empty=False)
def scatter_elements(g, x):
    axis, how = g.axis(x), reduction(g)
    shape = [g.pick(size, size, g.between(1, size)) for size in x.shape]
    if how == "none":  # The order of two writes to one place is open.
        places = g.random.random(resized(shape, axis, x.shape[axis])).argsort(axis).take(range(shape[axis]), axis)
    else:
        places = g.random.integers(-x.shape[axis], x.shape[axis], shape)
    updates = g.partner(shape.__eq__, shape, x.dtype)
    return g.add(
        "ScatterElements" if g.opset >= 11 else "Scatter", x, g.given(places), updates, axis=axis, reduction=how
    )


@step(1, "fi", RANKED, empty=False)
def scatter_nd(g, x):
    depth, how = g.between(1, x.rank), reduction(g)
    count = int(np.prod(x.shape[:depth]))
    places = g.random.choice(count, g.between(1, min(count, 5)), replace=how != "none")
    shape = [len(places), *x.shape[depth:]]
    places = g.given(np.stack(np.unravel_index(places, x.shape[:depth]), -1))
    return g.ScatterND(x, places, g.partner(shape.__eq__, shape, x.dtype), reduction=how)


@step(1, "fi", RANKED, empty=False)
def arg_extreme(g, x):
    operator = g.pick("ArgMax", "ArgMin", "Hardmax")
    return g.add(operator, x, axis=g.axis(x), keepdims=g.pick(0, 1), select_last_index=g.pick(0, 1))


@step(0.7, "fi", RANKED, empty=False)
def top_k(g, x):
    axis = g.axis(x)
    k = g.between(1, x.shape[axis])
    return g.pick(*g.TopK(x, k=k, K=[k], axis=axis, largest=g.pick(0, 1), outputs=2))


@step(1, "fi", RANKED, empty=False)
def data_dependent_size(g, x):
    """Cuts the plan in two, so that all that is still needed has to be carried over."""
    if g.chance(0.5):
        return g.GatherND(x, g.Transpose(g.NonZero(g.Greater(x, 0))))
    axis = g.axis(x)
    return g.Compress(x, g.Less(g.fresh([x.shape[axis]], np.float32, varies=0.8), 0.5), axis=axis)


@step(0.3, "i", range(4), empty=False)
def one_hot(g, x):
    require(g.opset >= 11)
    return g.OneHot(g.Cast(x, to=7), np.int64(5), g.fresh([2], np.float32), axis=g.between(-1, x.rank))


@step(0.3, "fi", range(2, 7), empty=False)
def reverse_sequence(g, x):
    time = g.pick(0, 1)
    lengths = g.given(g.random.integers(1, x.shape[time] + 1, x.shape[1 - time]))
    return g.ReverseSequence(x, lengths, time_axis=time, batch_axis=1 - time)


@step(1, "f", range(3, 7), empty=False)
def tensor_scatter(g, x):
    axis, mode = g.between(1, x.rank - 2), g.pick("linear", "circular")
    length = g.between(1, x.shape[axis])
    starts = g.random.integers(0, x.shape[axis] - length * (mode == "linear") + 1, x.shape[0])
    shape = resized(x.shape, axis, length)
    return g.TensorScatter(x, g.partner(shape.__eq__, shape, x.dtype), g.given(starts), axis=axis, mode=mode)


@step(0.3, "f", [3], empty=False)
def suppress_boxes(g, x):
    boxes = g.given((g.random.integers(0, 9, [x.shape[0], x.shape[2], 4]) + np.array([0, 0, 4.5, 4.5])).astype(x.dtype))
    most, overlap = np.int64(g.pick(1, 3, 50)), g.pick(0.1037, 0.4037)
    return g.NonMaxSuppression(boxes, x, most, overlap, g.pick(None, 0.1), center_point_box=g.pick(0, 1))
