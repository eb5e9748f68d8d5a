"""The gradients of activations, normalisations, matrix products and the loss."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wgnn.functional._call import Array, Call, Like, Sizes, activation_fields, real
from wgnn.functional._layers import last_axes
from wgnn.grad._call import Backward, Into
from wgnn.tensor import Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


def activation_input(
    input: Array, grad_output: Like, activation: str, negative_slope: float = 0.01, **into: Unpack[Into]
) -> Like:
    """Of an activation by its name, such as "relu" or "gelu_tanh"."""
    fields = activation_fields(activation, negative_slope)
    c = Backward(grad_output, input=input, **into)
    return cast(Like, c.one("activate", "dx", c.input.shape, c.input.layout, x=c.need("input"), **fields))


def _softmax(output: Array, grad_output: Array, dim: int, logarithm: bool, into: Into) -> Any:
    c = Backward(grad_output, output=output, **into)
    fields = {"y": c.need("output"), "axis": operator.index(dim), "logarithm": logarithm}
    return c.one("softmax", "dx", c.input.shape, c.input.layout, **fields)


def softmax_input(output: Array, grad_output: Like, dim: int, **into: Unpack[Into]) -> Like:
    return cast(Like, _softmax(output, grad_output, dim, False, into))


def log_softmax_input(output: Array, grad_output: Like, dim: int, **into: Unpack[Into]) -> Like:
    return cast(Like, _softmax(output, grad_output, dim, True, into))


def linear(input: Array, weight: Array, grad_output: Like) -> tuple[Like, Like, Like]:
    """The gradients of the input, the weight and the bias."""
    c = Backward(grad_output, input=input, weight=weight)
    gradients = {"da": c.like("input"), "db": c.like("weight"), "dbias": c.like_weight(c.need("weight", 2).shape[:1])}
    fields = {"a": c.need("input"), "b": c.need("weight"), "transpose_b": True}
    return cast(tuple[Like, Like, Like], c.several("gemm", gradients, **fields))


def batch_norm(
    input: Array,
    grad_output: Like,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
) -> tuple[Like, Like, Like]:
    """The gradients of the input, the weight and the bias."""
    fields = activation_fields(activation, negative_slope) | {"training": bool(training), "epsilon": real("eps", eps)}
    c = Backward(grad_output, input=input, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias)
    x, statistic = c.need("input", *range(2, 9)), c.get if training else c.need
    fields |= {"running_mean": statistic("running_mean", 1), "running_variance": statistic("running_var", 1)}
    fields |= {"x": x, "scale": c.get("weight", 1), "shift": c.get("bias", 1)}
    gradients = {"dx": c.like("input"), "dscale": c.like_weight(x.shape[1:2]), "dshift": c.like_weight(x.shape[1:2])}
    return cast(tuple[Like, Like, Like], c.several("batch_norm", gradients, **fields))


def layer_norm(
    input: Array, grad_output: Like, normalized_shape: Sizes, weight: Array | None = None, eps: float = 1e-5
) -> tuple[Like, Like, Like]:
    """The gradients of the input, the weight and the bias."""
    c = Backward(grad_output, input=input, weight=weight)
    x = c.need("input")
    axes = last_axes(x, normalized_shape)
    gradients = {"dx": c.like("input")} | {name: c.like_weight(x.shape[-axes:]) for name in ("dscale", "dshift")}
    fields = {"x": x, "scale": c.get("weight", axes), "axes": axes, "epsilon": real("eps", eps)}
    return cast(tuple[Like, Like, Like], c.several("layer_norm", gradients, **fields))


def cross_entropy(
    input: Like, target: Array, *, reduction: str = "mean", label_smoothing: float = 0.0, scale: float = 1.0
) -> tuple[Like, Like]:
    """The loss, as float32, and `scale` times its gradient. Items with a negative target do not count."""
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction is {reduction!r}, expected one of mean, sum")
    highest = -1  # That the host knows of.
    if isinstance(target, np.ndarray) and target.dtype.kind in "iu" and target.size:
        highest, target = int(target.max()), np.maximum(target.astype(np.int64), -1).astype(np.int32)
    c = Call(input=input, target=target)
    if highest >= c.need("input", *range(2, 9)).shape[1]:
        raise ValueError(f"target has the class {highest}, but input has only {c.input.shape[1]} classes")
    loss, dx = Tensor.empty((), c.device), c.new(c.input.shape, c.input.layout)
    fields = {"label_smoothing": real("label_smoothing", label_smoothing), "scale": real("scale", scale)}
    c.start("cross_entropy", x=c.input, labels=c.need("target"), loss=loss, dx=dx, sum=reduction == "sum", **fields)
    return c.result(loss), c.result(dx)
