"""Seeded random graphs against ONNX Runtime: odd shapes, broadcasts, views, and shared and unused results.

WGNN_RANDOM_GRAPHS=FIRST:END runs more than the usual few.
"""

import os

import numpy as np
import pytest
from graphs import Graph

FIRST, END = map(int, os.environ.get("WGNN_RANDOM_GRAPHS", "0:12").split(":"))


class Grower:
    """Each step takes a tensor, as a name and a shape, and gives another, or None if it does not apply."""

    def __init__(self, seed):
        self.g = Graph(opset=18, seed=seed)
        self.tensors = [self.fresh([self.pick(1, 2, 3, 4, 5, 8) for _ in range(self.pick(2, 3, 4, 4, 4))])]

    def pick(self, *choices):
        return choices[self.g.random.integers(len(choices))]

    def fresh(self, shape):
        value = self.g.normal(*shape)
        return self.g.input(value) if not self.g.inputs or self.pick(0, 1) else self.g.constant(value), list(shape)

    def partner(self, fits, shape):
        found = [tensor for tensor in self.tensors if fits(tensor[1])]
        return self.pick(*found) if found and self.pick(0, 1, 1) else self.fresh(shape)

    def unary(self, x, shape):
        return getattr(self.g, self.pick("Relu", "Neg", "Abs", "Sigmoid", "Tanh", "HardSwish", "Identity"))(x), shape

    def gated(self, x, shape):
        return self.g.Mul(x, self.g.Sigmoid(x)), shape

    def binary(self, x, shape):
        def broadcasts(other):
            return all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], other[::-1], strict=False))

        y, other = self.partner(broadcasts, [self.pick(size, size, 1) for size in shape[self.pick(0, 0, 1, 9) :]])
        operator = getattr(self.g, self.pick("Add", "Add", "Sub", "Mul", "Max"))
        return operator(*self.pick((x, y), (y, x))), list(np.broadcast_shapes(shape, other))

    def choose(self, x, shape):
        return self.g.Where(self.g.Less(self.fresh(shape[1:])[0], 0.0), x, self.partner(shape.__eq__, shape)[0]), shape

    def transpose(self, x, shape):
        order = self.g.random.permutation(len(shape)).tolist()
        return self.g.Transpose(x, perm=order), [shape[i] for i in order]

    def reshape(self, x, shape):
        axis = self.pick(*range(len(shape)))
        if len(shape) > 4 or self.pick(0, 1):
            shape = [*shape[:axis], int(np.prod(shape[axis : axis + 2])), *shape[axis + 2 :]]
        else:
            part = self.pick(*[n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0])
            shape = [*shape[:axis], part, shape[axis] // part, *shape[axis + 1 :]]
        return self.g.Reshape(x, shape), shape

    def resized(self, shape, size):
        axis = self.pick(*range(len(shape)))
        return axis, [*shape[:axis], size(shape[axis]), *shape[axis + 1 :]]

    def slice(self, x, shape):
        axis = self.pick(*range(len(shape)))
        start, step = self.pick(*range(shape[axis])), self.pick(1, 1, 2, -1)
        count = len(range(start, shape[axis] if step > 0 else -1, step))
        return self.g.Slice(x, [start], [9999 * step], [axis], [step]), [*shape[:axis], count, *shape[axis + 1 :]]

    def concat(self, x, shape):
        axis, other = self.resized(shape, lambda _: self.pick(1, 3, 4))

        def fits(found):
            return len(found) == len(shape) and np.array_equal(np.delete(found, axis), np.delete(shape, axis))

        parts = [(x, shape)] + [self.partner(fits, other) for _ in range(self.pick(1, 2))]
        self.g.random.shuffle(parts)
        other = [*shape[:axis], sum(size[axis] for _, size in parts), *shape[axis + 1 :]]
        return self.g.Concat(*[name for name, _ in parts], axis=axis), other

    def pad(self, x, shape):
        axis, padded = self.resized(shape, lambda size: size + 3)
        return self.g.Pad(
            x, [1, 2], self.pick(0.0, 0.0, 1.5), [axis], mode=self.pick("constant", "constant", "edge")
        ), padded

    def expand(self, x, shape):
        wider = [3 if size == 1 and self.pick(0, 1) else size for size in shape]
        return self.g.Expand(x, wider), wider

    def gather(self, x, shape):
        axis, taken = self.resized(shape, lambda _: self.pick(1, 2, 5))
        index = self.g.random.integers(-shape[axis], shape[axis], taken[axis])
        return self.g.Gather(x, self.pick(self.g.input, self.g.constant)(index), axis=axis), taken

    def reduce(self, x, shape):
        axis, reduced = self.resized(shape, lambda _: 1)
        return getattr(self.g, self.pick("ReduceMean", "ReduceMax", "ReduceSum"))(x, [axis]), reduced

    def along(self, x, shape):
        axis = self.pick(*range(len(shape)))
        return self.g.Softmax(x, axis=axis) if self.pick(0, 1) else self.g.CumSum(x, axis), shape

    def matmul(self, x, shape):
        columns = self.pick(1, 4, 7)
        y, _ = self.fresh([shape[-1], columns])
        return self.g.MatMul(x, self.g.Mul(y, shape[-1] ** -0.5)), [*shape[:-1], columns]

    def conv(self, x, shape):
        if len(shape) != 4:
            return None
        channels, group = self.pick((shape[1], 1), (4, 1), (shape[1], shape[1]))
        y = self.g.conv(x, shape[1], channels, self.pick(1, 3), group=group, bias=self.pick(0, 1))
        return self.g.batch_norm(y, channels) if self.pick(0, 1) else y, [shape[0], channels, *shape[2:]]

    def pool(self, x, shape):
        return (self.g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), shape) if len(shape) == 4 else None

    def resize(self, x, shape):
        larger = [*shape[:2], *[size + 2 for size in shape[2:]]]
        return (self.g.Resize(x, "", "", larger, mode="linear"), larger) if len(shape) == 4 else None

    def grow(self):
        common = [self.unary, self.binary, self.binary, self.transpose, self.reshape, self.conv, self.concat]
        rare = [self.gated, self.choose, self.slice, self.pad, self.expand, self.gather, self.reduce, self.along]
        steps = [*common, *common, *rare, self.matmul, self.pool, self.resize]
        for _ in range(self.pick(6, 12, 20)):
            made = self.pick(*steps)(*self.pick(*self.tensors[-1:] * 3, self.pick(*self.tensors)))
            if made and np.prod(made[1]) <= 6000:
                self.tensors.append((made[0], [int(size) for size in made[1]]))
        return sorted({self.tensors[-1][0], *(self.pick(*self.tensors)[0] for _ in range(self.pick(0, 1, 3)))})


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_random_graph(device, seed):
    grower = Grower(seed)
    outputs = grower.grow()
    half = {"precision": "f16", "tolerance": 2e-2} if seed % 4 == 3 else {}
    grower.g.check(device, *outputs, **half)
