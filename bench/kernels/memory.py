"""The kernels that memory limits, on 256 MB, beside the fastest copy that any side makes in the same run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from harness.rows import Result, Row, Settings
from kernels._case import Case, Points, Shape, noise, on_gpu, row

if TYPE_CHECKING:
    from kernels._calls import Calls

EPSILON = 1e-5


@lru_cache(maxsize=2)
def wgnn_input(calls: "Calls", shape: Shape, layout: str) -> Any:
    return calls.upload(noise(shape), layout)


@lru_cache(maxsize=2)
def torch_input(torch: Any, shape: Shape, layout: str) -> Any:
    return on_gpu(torch, noise(shape), layout)


@dataclass(frozen=True)
class Streamed(Case):
    """Both sides use the same layout."""

    x: Shape
    layout: str

    @property
    def output(self) -> Shape:
        return self.x

    def moved(self) -> float:
        return 4.0 * (math.prod(self.x) + math.prod(self.output))

    def tensors(self, calls: "Calls") -> dict[str, Any]:
        return {"x": wgnn_input(calls, self.x, self.layout), "y": calls.empty(self.output, self.layout)}

    def vectors(self) -> list[NDArray[np.float32]]:
        """Along axis 1: a mean, a variance, a scale and a shift."""
        return [noise(self.x[1:2], 1 + i) + np.float32(2 * (i == 1)) for i in range(4)]


@dataclass(frozen=True)
class Activation(Streamed):
    name: str

    def expected(self, points: Points) -> NDArray[Any]:
        x = noise(self.x)[points].astype(np.float64)
        gates = {"none": 1, "relu": x > 0, "gelu": [(1 + math.erf(value / 2**0.5)) / 2 for value in x]}
        return np.asarray(x * np.asarray(gates[self.name]))

    def for_wgnn(self, calls: "Calls") -> tuple[str, dict[str, Any]]:
        return "activate", {**self.tensors(calls), "activation": self.name}

    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        forms = [torch.clone, lambda x: x * 1.0] if self.name == "none" else [getattr(torch.nn.functional, self.name)]
        return [partial(form, torch_input(torch, self.x, self.layout)) for form in forms]


@dataclass(frozen=True)
class Pool(Streamed):
    pooling: str
    kernel: int
    stride: int
    padding: int

    @property
    def output(self) -> Shape:
        return (*self.x[:2], *((size + 2 * self.padding - self.kernel) // self.stride + 1 for size in self.x[2:]))

    def expected(self, points: Points) -> NDArray[Any]:
        x, values = noise(self.x), []
        for n, c, *position in zip(*points, strict=True):
            starts = [o * self.stride - self.padding for o in position]
            window = x[(n, c, *(slice(max(start, 0), start + self.kernel) for start in starts))].astype(np.float64)
            values.append(window.max() if self.pooling == "max" else window.sum() / self.kernel**2)
        return np.array(values)

    def for_wgnn(self, calls: "Calls") -> tuple[str, dict[str, Any]]:
        window = {"kernel": self.kernel, "stride": self.stride, "pad_before": self.padding, "pad_after": self.padding}
        return "pool", {**self.tensors(calls), **{name: [v, v] for name, v in window.items()}, "pooling": self.pooling}

    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        functional, x = torch.nn.functional, torch_input(torch, self.x, self.layout)
        if self.output[2:] == (1, 1):
            return [partial(functional.adaptive_avg_pool2d, x, 1)]
        pool = functional.max_pool2d if self.pooling == "max" else functional.avg_pool2d
        return [partial(pool, x, self.kernel, self.stride, self.padding)]


@dataclass(frozen=True)
class BatchNorm(Streamed):
    training: bool

    def moved(self) -> float:
        return 4.0 * math.prod(self.x) * (3 if self.training else 2)

    def points(self) -> Points:
        """Of the first and the last channel, since each costs the oracle a pass."""
        n, c, *position = super().points()
        return (n, np.where(2 * c < self.x[1], 0, self.x[1] - 1), *position)

    def expected(self, points: Points) -> NDArray[Any]:
        x, c = noise(self.x), points[1]
        mean, variance, scale, shift = (values.astype(np.float64) for values in self.vectors())
        for channel in set(c) if self.training else ():
            mean[channel], variance[channel] = x[:, channel].mean(dtype=np.float64), x[:, channel].var(dtype=np.float64)
        return np.asarray((x[points] - mean[c]) / np.sqrt(variance[c] + EPSILON) * scale[c] + shift[c])

    def for_wgnn(self, calls: "Calls") -> tuple[str, dict[str, Any]]:
        names = ("running_mean", "running_variance", "scale", "shift")
        vectors = dict(zip(names, map(calls.upload, self.vectors()), strict=True))
        return "batch_norm", {**self.tensors(calls), **vectors, "training": self.training}

    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        x, vectors = torch_input(torch, self.x, self.layout), (on_gpu(torch, values) for values in self.vectors())
        return [partial(torch.nn.functional.batch_norm, x, *vectors, training=self.training, eps=EPSILON)]


@dataclass(frozen=True)
class Rows(Streamed):
    kernel: str  # "layer_norm" or "softmax", over the rows of a matrix.

    def expected(self, points: Points) -> NDArray[Any]:
        lines, own = noise(self.x)[points[0]].astype(np.float64), noise(self.x)[points]
        if self.kernel == "softmax":
            return np.asarray(np.exp(own) / np.exp(lines).sum(1))
        scale, shift = (values[points[1]] for values in self.vectors()[2:])
        return np.asarray((own - lines.mean(1)) / np.sqrt(lines.var(1) + EPSILON) * scale + shift)

    def for_wgnn(self, calls: "Calls") -> tuple[str, dict[str, Any]]:
        scale, shift = map(calls.upload, self.vectors()[2:])
        fields = {"axis": 1} if self.kernel == "softmax" else {"scale": scale, "shift": shift}
        return self.kernel, self.tensors(calls) | fields

    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        x, affine = torch_input(torch, self.x, self.layout), (on_gpu(torch, values) for values in self.vectors()[2:])
        if self.kernel == "softmax":
            return [partial(torch.softmax, x, 1)]
        return [partial(torch.nn.functional.layer_norm, x, self.x[1:], *affine, eps=EPSILON)]


def cases(images: Shape) -> dict[str, Case]:
    found: dict[str, Case] = {"copy": Activation(images, "nchw", "none")}
    found |= {name: Activation(images, "nchw", name) for name in ("relu", "gelu")}
    for layout in ("nchw", "nhwc"):
        found[f"max pool 3x3/2 {layout}"] = Pool(images, layout, "max", 3, 2, 1)
        found[f"average pool 3x3/1 {layout}"] = Pool(images, layout, "average", 3, 1, 1)
        found[f"average pool 2x2/2 {layout}"] = Pool(images, layout, "average", 2, 2, 0)
        found[f"global average pool {layout}"] = Pool(images, layout, "average", images[2], 1, 0)
        found[f"batch norm inference {layout}"] = BatchNorm(images, layout, training=False)
        found[f"batch norm training {layout}"] = BatchNorm(images, layout, training=True)
    for kernel, width in (("layer_norm", 768), ("layer_norm", 8192), ("softmax", 1024)):
        found[f"{kernel.replace('_', ' ')} {width}"] = Rows((math.prod(images) // width, width), "nchw", kernel)
    return found


def rows(settings: Settings) -> list[Row]:
    return [row(name, case, settings) for name, case in cases((64, 64, 128, 128)).items()]


def summarise(results: list[Result]) -> list[Result]:
    copies = [measures["gb_s"] for result in results if result.name == "copy" for measures in result.measures.values()]
    if not copies:
        return []
    return [
        Result(
            "memory",
            r.name,
            measures={side: {"copy_share": 100 * m["gb_s"] / max(copies)} for side, m in r.measures.items()},
        )
        for r in results
    ]
