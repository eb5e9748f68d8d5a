"""Activations, normalisations and matrix products."""

import operator
from typing import Any, cast

import numpy as np

from wgnn.functional._call import Array, Call, Like, Sizes, activation_fields, real, residual_fields, sizes
from wgnn.tensor import Tensor


def _activate(input: Array, activation: str, inplace: bool = False, negative_slope: float = 0.01) -> Any:
    fields = activation_fields(activation, negative_slope)
    c = Call(input=input)
    if not inplace or isinstance(input, np.generic):
        return c.run("activate", x=c.input, **fields)
    with c.updating("input"):
        c.start("activate", x=c.input, y=c.input, **fields)
    return input


def relu(input: Like, inplace: bool = False) -> Like:
    return cast(Like, _activate(input, "relu", inplace))


def leaky_relu(input: Like, negative_slope: float = 0.01, inplace: bool = False) -> Like:
    return cast(Like, _activate(input, "leaky_relu", inplace, negative_slope))


def silu(input: Like, inplace: bool = False) -> Like:
    return cast(Like, _activate(input, "silu", inplace))


def sigmoid(input: Like) -> Like:
    return cast(Like, _activate(input, "sigmoid"))


def tanh(input: Like) -> Like:
    return cast(Like, _activate(input, "tanh"))


def gelu(input: Like, approximate: str = "none") -> Like:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate is {approximate!r}, expected one of none, tanh")
    return cast(Like, _activate(input, "gelu" if approximate == "none" else "gelu_tanh"))


def _softmax(input: Array, dim: int, logarithm: bool) -> Any:
    c = Call(input=input)
    rank = max(c.input.ndim, 1)
    if not -rank <= operator.index(dim) < rank:
        raise ValueError(f"dim is {dim}, but input has {c.input.ndim} dimensions")
    if not c.input.ndim:
        c.batch(1)
    return c.run("softmax", x=c.input, axis=dim, logarithm=logarithm)


def softmax(input: Like, dim: int) -> Like:
    return cast(Like, _softmax(input, dim, False))


def log_softmax(input: Like, dim: int) -> Like:
    return cast(Like, _softmax(input, dim, True))


def batch_norm(
    input: Like,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
    out: Tensor | None = None,
) -> Like:
    """Normalises each channel of [N, C, ...]. Training updates the running statistics in place, if they are given."""
    fields = activation_fields(activation, negative_slope) | {"training": bool(training)}
    fields |= {"momentum": real("momentum", momentum), "epsilon": real("eps", eps)}
    c = Call(input=input, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias, out=out)
    statistic = c.get if training else c.need
    fields |= {"running_mean": statistic("running_mean", 1), "running_variance": statistic("running_var", 1)}
    fields |= {"x": c.need("input", *range(2, 9)), "scale": c.get("weight", 1), "shift": c.get("bias", 1)}
    updated = ("running_mean", "running_var") if training else ()
    with c.updating(*updated):
        return cast(Like, c.run("batch_norm", **fields))


def last_axes(input: Tensor, normalized_shape: Sizes) -> int:
    axes = max(int(np.size(normalized_shape)), 1)
    shape = tuple(sizes("normalized_shape", normalized_shape, axes, 0))
    if input.shape[-axes:] != shape:
        raise ValueError(f"input has the shape {input.shape}, which does not end in normalized_shape, {shape}")
    return axes


def layer_norm(
    input: Like,
    normalized_shape: Sizes,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    out: Tensor | None = None,
) -> Like:
    """Normalises over the last axes, whose sizes are normalized_shape."""
    c = Call(input=input, weight=weight, bias=bias, out=out)
    axes = last_axes(c.input, normalized_shape)
    affine = {"scale": c.get("weight", axes), "shift": c.get("bias", axes)}
    return cast(Like, c.run("layer_norm", x=c.input, axes=axes, epsilon=real("eps", eps), **affine))


def linear(
    input: Like,
    weight: Array,
    bias: Array | None = None,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
    residual: Array | None = None,
    residual_after: bool = False,
    out: Tensor | None = None,
) -> Like:
    """activation(input @ weight.T + bias + residual), or with residual_after the residual is added last."""
    fields = activation_fields(activation, negative_slope) | residual_fields(residual_after)
    c = Call(input=input, weight=weight, bias=bias, residual=residual, out=out)
    c.batch(max(c.input.ndim, 2))
    fields |= {"b": c.need("weight", 2), "bias": c.get("bias", 1), "residual": c.get("residual", c.input.ndim)}
    return cast(Like, c.run("gemm", a=c.input, transpose_b=True, **fields))
