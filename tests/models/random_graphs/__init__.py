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

    def __init__(self, seed, precision="f32"):
        self.precision = precision
        for attempt in itertools.count():
            # ONNX Runtime's shape inference refuses a few whole graphs whose branches differ in shape.
            with contextlib.suppress(*REFUSALS):
                self.grow(Grower([seed, attempt], precision, STEPS))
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
