"""Backpropagation through time, against differences in float64."""

import definitions
import numpy as np
import pytest
from gradients import derivative, numerical
from test_recurrent import BLOCKS, ONNX_BLOCKS, WEIGHTS

import wgnn

BOUND = 4e-6  # Of the largest gradient, or of 1.


class Layer:
    """A layer's tensors by the names of their fields, each in a list, and the loss whose gradients the call gives."""

    def __init__(self, gpu, cell, sizes, direction="forward", lengths=None, dtype=np.float32, **options):
        steps, batch, inputs, hidden = sizes
        self.gpu, self.cell, self.dtype = gpu, cell, dtype
        self.reverses = {"forward": [False], "reverse": [True], "both": [False, True]}[direction]
        self.lengths, self.options = lengths or [steps] * batch, options | {"cell": cell, "direction": direction}
        self.options["lengths"] = lengths and gpu.tensor(lengths, dtype=np.int32)
        count, rows = len(self.reverses), BLOCKS[cell] * hidden
        outer, state = (batch, steps) if options.get("batch_first") else (steps, batch), (count, batch, hidden)
        self.inputs = {"x": [gpu.random((*outer, inputs), dtype=dtype)]}
        for name, shape in zip(WEIGHTS, ((rows, inputs), (rows, hidden), (rows,), (rows,)), strict=True):
            self.inputs[name] = [gpu.random(shape, dtype=dtype, spread=hidden**-0.5) for _ in self.reverses]
        self.given = {"dy": gpu.random((*outer, count * hidden), dtype=dtype)}
        for kind in "hc" if cell == "lstm" else "h":
            self.inputs[f"initial_{kind}"] = [gpu.random(state, dtype=dtype)]
            self.given[f"dfinal_{kind}"] = gpu.random(state, dtype=dtype)

    def loss(self):
        values = {name: [tensor.values for tensor in tensors] for name, tensors in self.inputs.items()}
        x, dy = (
            v.swapaxes(0, int(self.options.get("batch_first", 0))) for v in (values["x"][0], self.given["dy"].values)
        )
        h, c, total = values["initial_h"][0], values.get("initial_c", values["initial_h"])[0], 0
        order = np.argsort(ONNX_BLOCKS[self.cell]) if self.options.get("onnx_order") else range(BLOCKS[self.cell])
        for d, reverse in enumerate(self.reverses):
            weights = [np.concatenate([np.split(values[name][d], len(order))[i] for i in order]) for name in WEIGHTS]
            y, *states = definitions.sequences(self.cell, x, h[d], c[d], weights, reverse, self.lengths)
            total += np.sum(y * np.split(dy, len(self.reverses), 2)[d])
            for kind, state in zip("hc" if self.cell == "lstm" else "h", states, strict=False):
                total += np.sum(state * self.given[f"dfinal_{kind}"].values[d])
        return total

    def backward(self, start):
        """Each input with its gradient."""
        outputs = {f"d{name}": [start(t.shape, dtype=self.dtype) for t in group] for name, group in self.inputs.items()}
        fields = {
            name: group if name.endswith(WEIGHTS) else group[0] for name, group in (self.inputs | outputs).items()
        }
        self.gpu.call("rnn_backward", **fields, **self.given, **self.options)
        return [pair for name, group in self.inputs.items() for pair in zip(group, outputs[f"d{name}"], strict=True)]

    def check(self):
        accumulate = self.options.get("accumulate")
        for tensor, gradient in self.backward(self.gpu.random if accumulate else self.gpu.output):
            want = numerical(self.loss, tensor.values)
            gradient.expect(want + (gradient.values if accumulate else 0), BOUND * np.abs(want).max(initial=1))


@pytest.mark.parametrize("cell", BLOCKS)
def test_both_directions_of_several_lengths(gpu, cell):
    Layer(gpu, cell, (3, 3, 2, 3), "both", [3, 0, 2]).check()


@pytest.mark.parametrize(("cell", "direction"), [("lstm", "forward"), ("gru", "reverse")])
def test_onnx_order_batch_first_and_accumulation(gpu, cell, direction):
    Layer(gpu, cell, (3, 2, 1, 4), direction, onnx_order=True, batch_first=True, accumulate=True).check()


def test_half_precision(gpu, half):
    Layer(gpu, "lstm", (3, 2, 2, 3), dtype=half).check()


@pytest.mark.parametrize("sizes", [(0, 2, 2, 3), (2, 0, 2, 3), (1, 1, 0, 1)])
def test_empty_axes(gpu, sizes):
    Layer(gpu, "lstm", sizes).check()


@pytest.mark.parametrize("cell", ["lstm", "gru", "gru_reset_first"])
def test_random_sizes_along_random_directions(gpu, rounds, cell):
    """The largest take another forward kernel."""
    for most in (24, 100, 300)[:rounds]:
        sizes = (gpu.rng.integers(4, 12), gpu.rng.integers(1, 10), *gpu.rng.integers(most * 2 // 3, most, 2))
        layer = Layer(gpu, cell, sizes, "both", gpu.rng.integers(1, sizes[0] + 1, sizes[1]).tolist())
        for tensor, gradient in layer.backward(gpu.output):
            direction, got = gpu.rng.normal(size=tensor.shape), gradient.read()
            assert abs(
                np.sum(got * direction) - derivative(layer.loss, tensor.values, direction)
            ) < 1e-5 * np.linalg.norm(got)


def test_what_lies_past_a_length_is_not_read(gpu):
    layer = Layer(gpu, "gru", (3, 3, 2, 3), "both", [3, 0, 2])
    clean = [gradient.read() for _, gradient in layer.backward(gpu.output)]
    x, dy = layer.inputs["x"][0].values, layer.given["dy"].values
    x[:, 1] = x[2:, 2] = dy[:, 1] = dy[2:, 2] = np.nan
    layer.inputs["x"], layer.given["dy"] = [gpu.tensor(x)], gpu.tensor(dy)
    layer.inputs["hidden_weights"][0].packed()
    for want, (_, gradient) in zip(clean, layer.backward(gpu.output), strict=True):
        gradient.expect(want)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dy": (4, 2, 6)}, r"dy has .*, expected \[4, 2, 3\]"),
        ({"dy": None}, "all NULL"),
        ({"dx": (4, 2, 3)}, "dx has the shape"),
        ({"dinitial_c": (2, 3)}, "only the LSTM"),
        ({"dhidden_weights": [(9, 5)]}, "dhidden_weights has the shape"),
        ({"dinput_bias": [(9,), (9,)]}, "a second direction"),
    ],
)
def test_refusals(gpu, change, cause):
    shapes = {"x": (4, 2, 5), "dx": (4, 2, 5), "dy": (4, 2, 3), "input_weights": [(9, 5)], "hidden_weights": [(9, 3)]}
    fields = {
        name: [gpu.random(s) for s in shape] if isinstance(shape, list) else shape and gpu.random(shape)
        for name, shape in (shapes | change).items()
    }
    with pytest.raises(wgnn.Error, match=cause):
        gpu.call("rnn_backward", cell="gru", **fields)
