"""A convolution with a cubic kernel over a cubic image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kernels._case import Case, Points, Shape, noise, on_gpu

if TYPE_CHECKING:
    from kernels._calls import Calls


@dataclass(frozen=True)
class Conv(Case):
    """Padded so that the output is the input divided, or when transposed multiplied, by the stride."""

    x: Shape
    filters: int
    kernel: int
    stride: int = 1
    depthwise: bool = False
    transposed: bool = False
    bias_relu: bool = False
    algorithm: str = "auto"
    layout: str = "nhwc"  # wgnn's. PyTorch takes the one in which it is faster.

    @property
    def rank(self) -> int:
        return len(self.x) - 2

    @property
    def padding(self) -> int:
        return (self.kernel - 1) // 2

    @property
    def groups(self) -> int:
        return self.x[1] if self.depthwise else 1

    @property
    def output(self) -> Shape:
        sizes = (size * self.stride if self.transposed else size // self.stride for size in self.x[2:])
        return (self.x[0], self.filters, *sizes)

    @property
    def w(self) -> Shape:
        channels = (self.x[1], self.filters) if self.transposed else (self.filters, self.x[1] // self.groups)
        return (*channels, *[self.kernel] * self.rank)

    def flops(self) -> float:
        return 2.0 * self.x[0] * math.prod(self.w) * math.prod((self.x if self.transposed else self.output)[2:])

    def expected(self, points: Points) -> NDArray[Any]:
        x, w, bias = noise(self.x), noise(self.w, 1), noise((self.filters,), 2)
        taps, sums = np.arange(self.kernel), []
        for n, m, *position in zip(*points, strict=True):
            cells, used = [], []
            for o, size in zip(position, self.x[2:], strict=True):
                at, rest = o * self.stride + taps - self.padding, 0 * taps
                if self.transposed:
                    at, rest = np.divmod(o + self.padding - taps, self.stride)
                inside = (at >= 0) & (at < size) & (rest == 0)
                cells.append(slice(at[inside].min(), at[inside].max() + 1))
                used.append(taps[inside][:: -1 if self.transposed else 1])
            patch = x[(n, slice(m, m + 1) if self.depthwise else slice(None), *cells)]
            weights = (w[:, m] if self.transposed else w[m])[(slice(None), *np.ix_(*used))]
            sums.append(np.sum(patch.astype(np.float64) * weights))
        return np.asarray(np.maximum(sums + bias[points[1]], 0) if self.bias_relu else sums)

    def for_wgnn(self, calls: "Calls") -> tuple[str, dict[str, Any]]:
        fields = {
            "x": calls.upload(noise(self.x), self.layout),
            "w": calls.weights(noise(self.w, 1)),
            "y": calls.empty(self.output, self.layout),
            "stride": [self.stride] * self.rank,
            "pad_before": [self.padding] * self.rank,
            "pad_after": [self.padding] * self.rank,
            "groups": self.groups,
            "transposed": self.transposed,
            "algorithm": self.algorithm,
        }
        if self.bias_relu:
            fields |= {"bias": calls.weights(noise((self.filters,), 2)), "activation": "relu"}
        return "conv", fields

    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        functional, values = torch.nn.functional, (noise(self.x), noise(self.w, 1))
        bias = on_gpu(torch, noise((self.filters,), 2)) if self.bias_relu else None
        convolve = getattr(functional, f"conv{'_transpose' * self.transposed}{self.rank}d")

        def plain(x: Any, w: Any) -> Any:
            y = convolve(x, w, bias, stride=self.stride, padding=self.padding, groups=self.groups)
            return y.relu_() if self.bias_relu else y

        def fused(x: Any, w: Any) -> Any:
            return torch.cudnn_convolution_relu(x, w, bias, [self.stride] * 2, [self.padding] * 2, [1, 1], self.groups)

        def as_image(x: Any, w: Any) -> Any:  # Only images can be channels-last.
            return functional.conv2d(x, w, None, (1, self.stride), (0, self.padding), 1, self.groups).squeeze(2)

        if self.rank == 1:
            images = (on_gpu(torch, np.expand_dims(v, 2), "nhwc") for v in values)
            return [partial(plain, *(on_gpu(torch, v) for v in values)), partial(as_image, *images)]
        operands = [[on_gpu(torch, v, layout) for v in values] for layout in ("nchw", "nhwc")]
        return [partial(form, *pair) for pair in operands for form in (plain, fused)[: 1 + self.bias_relu]]
