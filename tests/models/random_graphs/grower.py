"""Grows a graph node by node, running each on ONNX Runtime so that only valid, well conditioned ones stay.

Beside its value, every tensor has two that were shaken in opposite directions at each rounding operator, by far more
than rounding does. Where these drift apart, or change a comparison or an index, no answer is the right one.
"""

import contextlib
from dataclasses import dataclass

import numpy as np
import onnx
from graphs import session
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

LARGEST_VALUE, MOST_ELEMENTS = 1000, 6000
# How hard values are shaken, and how far they may then drift, as shares of a tensor's largest value.
SHAKING = {"f32": (1e-5, 3e-4), "f16": (3e-3, 2e-2)}
EXACT = """Abs Cast Ceil CenterCropPad Clip Compress Concat ConcatFromSequence ConstantOfShape DepthToSpace Dropout
    Expand EyeLike Flatten Floor Gather GatherElements GatherND GlobalMaxPool Identity Max MaxPool Min Neg OneHot Pad
    ReduceMax ReduceMin Relu Reshape ReverseSequence Round Sign Slice SpaceToDepth Split Squeeze Tile Transpose Trilu
    Unsqueeze Where"""
REFUSALS = (runtime.Fail, runtime.InvalidArgument, runtime.InvalidGraph, runtime.NotImplemented)
REFUSALS += (runtime.RuntimeException, onnx.defs.SchemaError)


class Rejected(Exception):
    """The step does not apply, and its nodes are taken back."""


def require(condition):
    if not condition:
        raise Rejected


def largest(value):
    return float(np.abs(value.astype(float)).max(initial=0))


@dataclass(eq=False)
class Tensor:
    name: str
    values: list

    value = property(lambda self: self.values[0])
    shape = property(lambda self: list(self.value.shape))
    rank = property(lambda self: self.value.ndim)
    size = property(lambda self: self.value.size)
    dtype = property(lambda self: self.value.dtype)
    real = property(lambda self: self.dtype.kind == "f")

    def port(self, shape=None):
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), shape)


def names_read(node):
    yield from node.input
    for attribute in node.attribute:
        inside = {name for inner in attribute.g.node for name in inner.output} | {x.name for x in attribute.g.input}
        yield from (name for inner in attribute.g.node for name in names_read(inner) if name not in inside)


class Grower:
    """g.Relu(x) adds a node and gives its Tensor. A keyword is an attribute, an input or nothing, as the opset says."""

    def __init__(self, seed, precision, steps, avoided=()):
        self.avoided = avoided
        self.random, self.precision, self.steps = np.random.default_rng(seed), precision, steps
        self.opset = self.pick(7, 9, 10, 11, 12, 13, 13, 14, 16, 17, 17, 18, 18, 19, 20, 21, 22, 23, 23, 24, 24, 25, 26)
        self.nodes, self.inputs, self.weights, self.named = [], [], [], {}
        self.tensors = []  # Those that later steps may read, and that may be outputs.

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share):
        return bool(self.random.random() < share)

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def sizes(self, rank):
        choices = (1, 2, 3, 4, 5, 8) if rank > 3 else (1, 2, 3, 4, 7, 8, 12, 16) if rank > 1 else (1, 4, 9, 64, 700)
        return [self.pick(*choices) for _ in range(rank)]

    def axis(self, x):
        """Negative half of the time, in the opsets that allow it."""
        return self.between(-x.rank if self.opset >= 11 else 0, x.rank - 1)

    def axes(self, x):
        chosen = self.random.permutation(x.rank)[: self.between(1, x.rank)]
        return [int(axis) - x.rank * (self.opset >= 11 and self.chance(0.3)) for axis in chosen]

    def data(self, shape, dtype, scale=1.0):
        require(np.prod(shape) <= 4 * MOST_ELEMENTS)
        if np.dtype(dtype).kind != "f":
            return np.asarray(
                self.random.integers(*{"b": (0, 2), "u": (0, 20), "i": (-9, 10)}[np.dtype(dtype).kind], shape), dtype
            )
        value = np.asarray(scale * self.random.standard_normal(shape))
        return (value.astype(np.float16) if self.precision == "f16" else value).astype(dtype)

    def tensor(self, prefix, values):
        made = Tensor(f"{prefix}{len(self.named)}", values)
        self.named[made.name] = made
        return made

    def input(self, value):
        self.inputs.append(self.tensor("x", [np.asarray(value)] * 3))
        return self.inputs[-1]

    def constant(self, value):
        self.weights.append(self.tensor("w", [np.asarray(value)] * 3))
        return self.weights[-1]

    def given(self, value, varies=0.4):
        return self.input(value) if self.chance(varies) else self.constant(value)

    def fresh(self, shape, dtype, scale=1.0, varies=0.4):
        return self.given(self.data(shape, dtype, scale), varies)

    def partner(self, fits, shape, dtype):
        """Usually a tensor of the graph whose shape fits, and otherwise a new one."""
        found = [x for x in self.tensors if x.dtype == dtype and fits(x.shape)]
        return self.pick(*found) if found and self.chance(0.7) else self.fresh(shape, dtype)

    def broadcasting(self, x, dtype=None):
        def fits(other):
            return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], other[::-1], strict=False))

        shape = [self.pick(1, 1, 3) if size == 1 else self.pick(size, size, 1) for size in x.shape]
        return self.partner(fits, [1] * self.chance(0.05) + shape[self.pick(0, 0, 1, 2, 9) :], dtype or x.dtype)

    def __getattr__(self, operator):
        if not operator[0].isupper():
            raise AttributeError(operator)
        return lambda *inputs, **named: self.add(operator, *inputs, **named)

    def operand(self, value, dtype):
        if value is None or isinstance(value, Tensor):
            return value
        if isinstance(value, list):  # Sizes and axes, which steer the plan when they are an input.
            return self.given(
                np.array(value, np.float32 if any(isinstance(v, float) for v in value) else np.int64), 0.06
            )
        return self.constant(value if isinstance(value, np.ndarray | np.generic) else np.array(value).astype(dtype))

    def add(self, operator, *inputs, outputs=1, **named):
        require(operator not in self.avoided)
        schema = onnx.defs.get_schema(operator, self.opset)
        attributes = {key: value for key, value in named.items() if key in schema.attributes}
        later = [
            None if formal.name in attributes else named.get(formal.name) for formal in schema.inputs[len(inputs) :]
        ]
        dtype = next((x.dtype for x in inputs if isinstance(x, Tensor) and x.dtype != bool), np.float32)
        operands = [self.operand(x, dtype) for x in [*inputs, *later]]
        while operands and operands[-1] is None:
            operands.pop()
        made = [self.tensor(operator, []) for _ in range(outputs)]
        node = helper.make_node(operator, [x.name if x else "" for x in operands], [y.name for y in made], made[0].name)
        for key, value in attributes.items():
            if value is not None:
                node.attribute.append(helper.make_attribute(key, value, attr_type=int(schema.attributes[key].type)))
        self.evaluate([node], made)
        return made[0] if outputs == 1 else made

    def evaluate(self, nodes, made):
        """Adds the nodes, and gives their values to the tensors that they make."""
        inner = {"", *(name for node in nodes for name in node.output)}
        read = [
            self.named[name]
            for name in dict.fromkeys(n for node in nodes for n in names_read(node))
            if name not in inner
        ]
        runner = session(self.wrap(nodes, read, made, []))
        rounds, share = nodes[-1].op_type not in EXACT.split(), SHAKING[self.precision][0]
        floor = 0.1 * max((largest(x.value) for x in read if x.real and largest(x.value) <= LARGEST_VALUE), default=0)
        noise = {}

        def shaken(x, value, sign, floor):
            if not (rounds and sign and value.dtype.kind == "f" and largest(value) <= LARGEST_VALUE):
                return value
            if x not in noise:
                noise[x] = self.random.uniform(0.5, 1.5, value.shape) * self.random.choice([-share, share], value.shape)
            return np.asarray(value + sign * noise[x] * (np.abs(value) + floor), value.dtype)

        for twin, sign in enumerate((0, 1, -1)):
            feeds = {x.name: x.values[twin] for x in read}
            if twin and made[0].real and read:
                feeds[read[0].name] = shaken(read[0], feeds[read[0].name], sign, 0)
            for y, value in zip(made, runner.run(None, feeds), strict=True):
                require(value.size <= MOST_ELEMENTS and value.ndim <= 6)
                require(not twin or (value.shape == y.value.shape and (y.real or np.array_equal(value, y.value))))
                y.values.append(shaken(y, value, sign, floor))
        self.nodes += nodes
        self.tensors += filter(self.sound, made)

    def sound(self, x):
        if not all(largest(value) <= LARGEST_VALUE for value in x.values):
            return False
        bound = SHAKING[self.precision][1] * largest(x.value)
        return not x.real or all(largest(value - x.value) <= bound for value in x.values)

    def wrap(self, nodes, inputs, outputs, weights):
        constants = [numpy_helper.from_array(x.value, x.name) for x in weights]
        ports = [helper.make_empty_tensor_value_info(y.name) for y in outputs]
        graph = helper.make_graph(nodes, "random", [x.port([None] * x.rank) for x in inputs], ports, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def model(self, outputs):
        return self.wrap(self.nodes, self.inputs, outputs, self.weights)

    def factors(self, count, rank):
        """A shape of that rank with that many elements."""
        require(rank or count == 1)
        shape = [1] * rank
        for prime in range(2, count + 1):
            while count % prime == 0:
                shape[self.between(0, rank - 1)] *= prime
                count //= prime
        return shape

    def fitted(self, x, step):
        """Casts and reshapes x to what the step takes."""
        require(x.size or step.empty)
        if x.dtype.kind not in step.kinds:
            kind = step.kinds[0]
            x = self.Cast(x, to={"f": 1, "i": self.pick(6, 7), "b": 9}[kind]) if kind != "b" else self.Less(x, 0)
        if x.rank not in step.ranks:
            require(x.size)
            x = self.Reshape(x, self.factors(x.size, self.pick(*step.ranks)))
        return x

    def grow(self, x, count):
        """Takes so many steps, most of them from the result of the one before, and gives the last result."""
        weights = np.array([step.weight for step in self.steps], float)
        for _ in range(5 * count):
            step = self.steps[self.random.choice(len(weights), p=weights / weights.sum())]
            with self.attempt():
                y = step(self, self.fitted(x if self.chance(0.8) else self.pick(*self.tensors), step))
                require(self.sound(y))
                count -= 1
                if y.size > 1 or self.chance(0.4):  # Little happens to one number, or to none.
                    x = y
            if not count:
                break
        return x

    @contextlib.contextmanager
    def attempt(self):
        lists = [self.nodes, self.inputs, self.weights, self.tensors]
        lengths = [len(items) for items in lists]
        try:
            with np.errstate(all="ignore"):
                yield
        except (Rejected, *REFUSALS):
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]


def step(weight, kinds="fiub", ranks=range(7), empty=True):
    """Marks a function from a grower and a tensor to a tensor, and says how often it is taken and on what."""

    def mark(function):
        function.weight, function.kinds, function.ranks, function.empty = weight, kinds, ranks, empty
        return function

    return mark
