"""The gradients of ResNet-50's convolutions at batch 32, and an LSTM's forward and backward pass, against cuDNN.

Weights are not packed, since training changes them at every step. A convolution's tensors are all channels-last for
wgnn, and for PyTorch in the layout in which it is faster.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from statistics import geometric_mean
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from harness.rows import SIDES, Result, Row, Settings
from kernels import layers
from kernels._case import Case, Points, Shape, noise, on_gpu, row
from kernels._conv import Conv
from kernels.recurrent import WEIGHTS, Recurrent, sigmoid

if TYPE_CHECKING:
    from kernels._calls import Calls


@dataclass(frozen=True)
class ConvGradient(Case):
    conv: Conv
    of: str  # "x" or "w".
    precision: str = "f32"

    @property
    def output(self) -> Shape:
        return self.conv.x if self.of == "x" else self.conv.w

    def result(self) -> str:
        return f"d{self.of}"

    def flops(self) -> float:
        return self.conv.flops()

    def points(self) -> Points:
        """Fewer of the weights, since each is a sum over the whole batch."""
        return tuple(axis[: 24 if self.of == "w" else None] for axis in super().points())

    def operands(self) -> dict[str, NDArray[np.float32]]:
        return {"dy": noise(self.conv.output, 2), "x": noise(self.conv.x), "w": noise(self.conv.w, 1)}

    def expected(self, points: Points) -> NDArray[Any]:
        (dy, x, w), c, sums = self.operands().values(), self.conv, []
        cells = np.arange(c.output[2])[:, None] * c.stride + np.arange(c.kernel) - c.padding  # By output and tap.
        inside = (cells >= 0) & (cells < c.x[2])
        for first, channel, down, along in zip(*points, strict=True):
            if self.of == "x":
                (rows, row_taps), (columns, column_taps) = np.nonzero(cells == down), np.nonzero(cells == along)
                factors = dy[first][:, rows[:, None], columns], w[:, channel][:, row_taps[:, None], column_taps]
            else:
                rows, columns = np.flatnonzero(inside[:, down])[:, None], np.flatnonzero(inside[:, along])
                factors = dy[:, first][:, rows, columns], x[:, channel][:, cells[rows, down], cells[columns, along]]
            sums.append(np.sum(factors[0].astype(np.float64) * factors[1]))
        return np.asarray(sums)

    def for_wgnn(self, calls: "Calls") -> tuple[str, dict[str, Any]]:
        fields = {
            name: calls.upload(v, "nhwc", self.precision) for name, v in self.operands().items() if name != self.of
        }
        fields[self.result()] = calls.empty(self.output, "nhwc", self.precision)
        padding = [self.conv.padding] * 2
        return "conv_backward", fields | {"stride": [self.conv.stride] * 2, "pad_before": padding, "pad_after": padding}

    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        dtype, index = torch.float16 if self.precision == "f16" else torch.float32, "xw".index(self.of)
        window = [self.conv.stride] * 2, [self.conv.padding] * 2, [1, 1], False, [0, 0], 1

        def backward(*operands: Any) -> Any:
            return torch.ops.aten.convolution_backward(*operands, None, *window, [index == 0, index == 1, False])[index]

        planar = [on_gpu(torch, values).to(dtype) for values in self.operands().values()]
        channels_last = (tensor.contiguous(memory_format=torch.channels_last) for tensor in planar)
        return [partial(backward, *planar), partial(backward, *channels_last)]


class LstmTraining(Recurrent):
    """The output, and the gradients of x and of all the weights. That of x is the one that is checked."""

    def result(self) -> str:
        return "dx"

    def flops(self) -> float:
        return 3 * super().flops()

    def expected(self, points: Points) -> NDArray[Any]:
        w_input, w_hidden, b_input, b_hidden = (values.astype(np.float64) for values in self.weights())
        h, c, dh, dc = np.zeros((4, 2, self.hidden))
        tape, dsums = [], []
        for projected in noise(self.output)[:, [0, -1]] @ w_input.T + b_input + b_hidden:
            sums = projected + h @ w_hidden.T
            (i, f, _, o), g = np.split(sigmoid(sums), 4, axis=1), np.tanh(np.split(sums, 4, axis=1)[2])
            tape.append((i, f, g, o, c))
            c = f * c + i * g
            h = o * np.tanh(c)
        for (i, f, g, o, old), dy in zip(tape[::-1], noise(self.output, 5)[::-1, [0, -1]], strict=True):
            squashed, dh = np.tanh(f * old + i * g), dh + dy
            dc = dc + dh * o * (1 - squashed**2)
            blocks = dc * g * i * (1 - i), dc * old * f * (1 - f), dc * i * (1 - g**2), dh * squashed * o * (1 - o)
            dsums.append(np.hstack(blocks))
            dh, dc = dsums[-1] @ w_hidden, dc * f
        return np.asarray((np.stack(dsums[::-1]) @ w_input)[points[0], np.minimum(points[1], 1), points[2]])

    def steps_for_wgnn(self, calls: "Calls") -> list[tuple[str, dict[str, Any]]]:
        weights = dict(zip(WEIGHTS, self.weights(), strict=True))
        inputs = {"x": calls.upload(noise(self.output))} | {name: [calls.upload(v)] for name, v in weights.items()}
        gradients = {f"d{name}": [calls.empty(values.shape)] for name, values in weights.items()}
        ends = {"dy": calls.upload(noise(self.output, 5)), "dx": calls.empty(self.output)}
        return [("rnn", inputs | {"y": calls.empty(self.output)}), ("rnn_backward", inputs | gradients | ends)]

    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        layer, dy = self.layer(torch).train(), on_gpu(torch, noise(self.output, 5))
        x = on_gpu(torch, noise(self.output)).requires_grad_()

        def both_passes() -> Any:
            with torch.enable_grad():
                return torch.autograd.grad(layer(x)[0], [x, *layer.parameters()], dy)[0]

        return [both_passes]


CONVOLUTIONS = {
    f"d{of} {precision} {name.removeprefix('layer ')}": ConvGradient(conv, of, precision)
    for precision, of, (name, conv) in product(("f32", "f16"), "xw", layers.CASES.items())
}
CASES = {**CONVOLUTIONS, "lstm forward and backward 256 steps h512 b32": LstmTraining("lstm", 256, 32, 512)}


def rows(settings: Settings) -> list[Row]:
    return [row(name, case, settings) for name, case in CASES.items()]


def summarise(results: list[Result]) -> list[Result]:
    """Only a side that ran every layer has a mean."""
    summaries = []
    for precision, kinds in product(("f32", "f16"), (["dx"], ["dw"], ["dx", "dw"])):
        chosen = [r.measures for r in results if r.name.startswith(tuple(f"{kind} {precision}" for kind in kinds))]
        times = {side: [measures[side]["resident_ms"] for measures in chosen if side in measures] for side in SIDES}
        whole = len(kinds) * len(layers.CASES)
        means = {side: {"resident_ms": geometric_mean(ms)} for side, ms in times.items() if len(ms) == whole}
        summaries.append(Result("gradients", f"{' and '.join(kinds)} {precision}, geometric mean", measures=means))
    return summaries
