"""Whole LSTM and GRU sequences against cuDNN. The input is as wide as the hidden state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from harness.rows import Row, Settings
from kernels._case import Case, Points, Shape, noise, on_gpu, row

if TYPE_CHECKING:
    from kernels._calls import Calls

WEIGHTS = ("input_weights", "hidden_weights", "input_bias", "hidden_bias")


def sigmoid(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(1 / (1 + np.exp(-x)))


@dataclass(frozen=True)
class Recurrent(Case):
    cell: str
    steps: int
    batch: int
    hidden: int

    @property
    def output(self) -> Shape:
        return (self.steps, self.batch, self.hidden)

    @property
    def gate_rows(self) -> int:
        return self.hidden * (4 if self.cell == "lstm" else 3)

    def flops(self) -> float:
        return 4.0 * self.steps * self.batch * self.hidden * self.gate_rows

    def weights(self) -> list[NDArray[np.float32]]:
        shapes = [(self.gate_rows, self.hidden)] * 2 + [(self.gate_rows,)] * 2
        return [noise(shape, 1 + i) * np.float32(self.hidden**-0.5) for i, shape in enumerate(shapes)]

    def points(self) -> Points:
        """Of the first and the last sequence, since each costs the oracle a whole run."""
        step, sequence, unit = super().points()
        return step, np.where(2 * sequence < self.batch, 0, self.batch - 1), unit

    def expected(self, points: Points) -> NDArray[Any]:
        w_input, w_hidden, b_input, b_hidden = (values.astype(np.float64) for values in self.weights())
        h, c, states = np.zeros((2, self.hidden)), np.zeros((2, self.hidden)), []
        for a in (noise(self.output)[:, [0, -1]].reshape(-1, self.hidden) @ w_input.T + b_input).reshape(
            self.steps, 2, -1
        ):
            u = np.stack([w_hidden @ state for state in h]) + b_hidden
            if self.cell == "lstm":
                i, f, g, o = np.split(a + u, 4, axis=1)
                c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
                h = sigmoid(o) * np.tanh(c)
            else:
                r, z, _ = np.split(sigmoid(a + u), 3, axis=1)
                h = (1 - z) * np.tanh((a + np.tile(r, 3) * u)[:, -self.hidden :]) + z * h
            states.append(h)
        return np.asarray(np.stack(states)[points[0], np.minimum(points[1], 1), points[2]])

    def for_wgnn(self, calls: "Calls") -> tuple[str, dict[str, Any]]:
        weights = {name: [calls.weights(values)] for name, values in zip(WEIGHTS, self.weights(), strict=True)}
        return "rnn", {
            "x": calls.upload(noise(self.output)),
            "y": calls.empty(self.output),
            "cell": self.cell,
            **weights,
        }

    def layer(self, torch: Any) -> Any:
        layer = getattr(torch.nn, self.cell.upper())(self.hidden, self.hidden)
        names = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
        layer.load_state_dict({name: torch.from_numpy(v) for name, v in zip(names, self.weights(), strict=True)})
        layer = layer.cuda().eval()
        layer.flatten_parameters()
        return layer

    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        layer, x = self.layer(torch), on_gpu(torch, noise(self.output))
        return [lambda: layer(x)[0]]


CASES = {
    f"{cell} 256 steps h{hidden} b{batch}": Recurrent(cell, 256, batch, hidden)
    for hidden, batch in ((128, 1), (512, 32))
    for cell in ("lstm", "gru")
}


def rows(settings: Settings) -> list[Row]:
    return [row(name, case, settings) for name, case in CASES.items()]
