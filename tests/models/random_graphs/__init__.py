"""Seeded random graphs, and the comparison of wgnn's results on them with ONNX Runtime's."""

import contextlib
import itertools

import numpy as np
from graphs import assert_close, oracle

import wgnn

from . import control, indexing, patterns, pointwise, sums, views, windows
from .grower import REFUSALS, Grower

FAMILIES = (control, indexing, patterns, pointwise, sums, views, windows)
STEPS = list(dict.fromkeys(item for family in FAMILIES for item in vars(family).values() if hasattr(item, "weight")))
# Shares of an output's largest value. That for f16 is the default of `wgnn check`.
TOLERANCE = {"f32": 1e-4, "f16": 1e-2}


class Case:
    """The graph of a seed, its inputs, and ONNX Runtime's outputs."""

    avoided = ""

    def __init__(self, seed, precision="f32"):
        self.precision = precision
        for attempt in itertools.count():
            # ONNX Runtime's shape inference refuses a few whole graphs whose branches differ in shape.
            with contextlib.suppress(*REFUSALS):
                self.grow(Grower([seed, attempt], precision, STEPS, self.avoided.split()))
                return

    def grow(self, g):
        shape = g.sizes(g.pick(1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5))
        if g.chance(0.04):
            shape[g.between(0, len(shape) - 1)] = 0
        elif g.chance(0.2):  # Enough for more than one tile or workgroup.
            shape[g.between(0, len(shape) - 1)] *= max(1, min(g.pick(4, 9), 3000 // int(np.prod(shape))))
        dtype = g.pick(*["float32"] * 10, "int64", "int32", *["float16"] * 4 * (g.precision == "f16"))
        g.tensors.append(g.input(g.data([min(size, 4) for size in shape] if len(shape) == 5 else shape, dtype)))
        last = g.grow(g.tensors[0], g.pick(3, 5, 7, 10))
        # These may repeat, and may be inputs or constants.
        outputs = [last, *[g.pick(*g.tensors) for _ in range(g.pick(0, 0, 1, 1, 2, 3))]]
        if g.chance(0.1):
            outputs.insert(0, g.pick(last, *g.inputs[:1], *filter(g.sound, g.weights[:1])))
        self.model, self.feeds = g.model(outputs), {x.name: x.value for x in g.inputs}
        self.wanted = oracle(self.model, self.feeds)

    def check(self, device, rewrites):
        precision = self.precision
        with wgnn.Model(self.model.SerializeToString(), device, rewrites=rewrites, precision=precision) as model:
            # Nothing may be left over from a run on other values, even one that fails.
            with contextlib.suppress(wgnn.Error):
                model.run(
                    {
                        name: np.asarray(1 - x) if x.dtype.kind == "f" and x.ndim > 1 else x
                        for name, x in self.feeds.items()
                    }
                )
            assert_close(model.run(self.feeds), self.wanted, TOLERANCE[precision])


class ExtremeCase(Case):
    """A graph whose float inputs hold a few NaNs, infinities and huge values."""

    # ONNX leaves open what these make of a NaN or of a value out of range, and ONNX Runtime's kernels differ among
    # themselves. With Resize it also multiplies by weights of zero, which wgnn does not.
    avoided = """ArgMax ArgMin Cast CastLike DynamicQuantizeLinear Erf GlobalMaxPool GridSample GRU Hardmax LSTM
        MaxPool NonMaxSuppression PRelu QuantizeLinear ReduceLogSumExp ReduceMax ReduceMin Resize RNN RoiAlign TopK
        Upsample"""

    def grow(self, g):
        super().grow(g)
        filters = {node.input[1] for node in self.model.graph.node if node.op_type.startswith("Conv")}
        for name, x in self.feeds.items():
            if x.dtype.kind == "f" and x.size > 8 and name not in filters:
                self.feeds[name] = x = x.copy()
                x.flat[g.random.choice(x.size, 2)] = g.random.choice([np.nan, np.inf, -np.inf, 1e15, -1e15], 2)
        self.wanted = oracle(self.model, self.feeds)
        self.settled = [np.ones(y.shape, bool) for y in self.wanted]
        for _ in range(3):  # An element has no right answer if it changes when the inputs are shaken.
            feeds = {name: shaken(g, x) for name, x in self.feeds.items()}
            for settled, y, other in zip(self.settled, self.wanted, oracle(self.model, feeds), strict=True):
                settled &= other.shape == y.shape and agree(other, y, 2e-4)

    def check(self, device, rewrites):
        with wgnn.Model(self.model.SerializeToString(), device, rewrites=rewrites) as model:
            for index, (got, y, settled) in enumerate(
                zip(model.run(self.feeds), self.wanted, self.settled, strict=True)
            ):
                wrong = settled & ~agree(got, y, 2e-3)
                assert not wrong.any(), f"output {index} has {got[wrong][:4]} for {y[wrong][:4]}"


def shaken(g, x):
    return (
        np.asarray(x * g.random.uniform(1 - 1e-5, 1 + 1e-5, x.shape), x.dtype)
        if x.dtype.kind == "f" and x.size > 8
        else x
    )


def agree(a, b, tolerance):
    return np.isclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
