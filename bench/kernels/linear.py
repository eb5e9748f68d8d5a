"""A transformer's first feed-forward layer, GEMM + bias + GELU, against cuBLAS."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from harness.rows import Row, Settings
from kernels._case import Case, Points, Shape, noise, on_gpu, row

if TYPE_CHECKING:
    from kernels._calls import Calls


@dataclass(frozen=True)
class Linear(Case):
    m: int
    k: int
    n: int
    activation: str

    @property
    def output(self) -> Shape:
        return (self.m, self.n)

    def flops(self) -> float:
        return 2.0 * self.m * self.k * self.n

    def operands(self) -> list[NDArray[np.float32]]:
        """The weights are scaled so that GELU bends over the range of the sums."""
        return [noise((self.m, self.k)), noise((self.n, self.k), 1) * np.float32(3 / self.k**0.5), noise((self.n,), 2)]

    def expected(self, points: Points) -> NDArray[Any]:
        a, w, bias = self.operands()
        z = (a[points[0]].astype(np.float64) * w[points[1]]).sum(1) + bias[points[1]]
        if self.activation == "gelu":
            return np.asarray(z / 2 * [1 + math.erf(value / 2**0.5) for value in z])
        return np.asarray(z / 2 * (1 + np.tanh((2 / math.pi) ** 0.5 * (z + 0.044715 * z**3))))

    def for_wgnn(self, calls: "Calls") -> tuple[str, dict[str, Any]]:
        a, w, bias = self.operands()
        tensors = {
            "a": calls.upload(a),
            "b": calls.weights(w),
            "bias": calls.weights(bias),
            "y": calls.empty(self.output),
        }
        return "gemm", {**tensors, "transpose_b": True, "activation": self.activation}

    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        a, w, bias = (on_gpu(torch, values) for values in self.operands())
        form = "none" if self.activation == "gelu" else "tanh"
        forms: list[Callable[[], Any]] = []
        for b in (w.t(), w.t().contiguous()):
            forms.append(partial(lambda b: torch.nn.functional.gelu(torch.addmm(bias, a, b), approximate=form), b))
            if form == "tanh":  # The only GELU that cuBLASLt fuses.
                forms.append(partial(torch._addmm_activation, bias, a, b, use_gelu=True))
        return forms


CASES = {f"linear 4096x768x3072 {name}": Linear(4096, 768, 3072, name) for name in ("gelu", "gelu_tanh")}


def rows(settings: Settings) -> list[Row]:
    return [row(name, case, settings) for name, case in CASES.items()]
