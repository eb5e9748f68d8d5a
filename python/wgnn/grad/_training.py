"""Dropout and the steps of optimisers."""

import operator
from typing import cast

import numpy as np

from wgnn.functional._call import Array, Call, Like, real


def _count(name: str, value: int, least: int) -> int:
    if not least <= operator.index(value) < 2**31:
        raise ValueError(f"{name} is {value}, expected at least {least} and less than 2**31")
    return operator.index(value)


def dropout(input: Like, p: float, *, seed: int, step: int) -> Like:
    """The seed and the step choose the mask, so the same call on grad_output gives the gradient."""
    c = Call(input=input, step=np.array(_count("step", step, 0), np.int32))
    fields = {"probability": real("p", p), "seed": _count("seed", seed, 0)}
    return cast(Like, c.run("dropout", x=c.input, step=c.need("step"), **fields))


def sgd_step(
    param: Array,
    grad: Array,
    momentum_buffer: Array | None = None,
    *,
    lr: float,
    momentum: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
) -> None:
    """Updates param and momentum_buffer, which starts as zeros, in place."""
    c = Call(param=param, grad=grad, momentum_buffer=momentum_buffer)
    fields = {"learning_rate": real("lr", lr), "momentum": real("momentum", momentum), "nesterov": bool(nesterov)}
    fields |= {"weight_decay": real("weight_decay", weight_decay)}
    with c.updating("param", "momentum_buffer"):
        c.start("sgd", w=c.input, dw=c.need("grad"), velocity=c.get("momentum_buffer"), **fields)


def adamw_step(
    param: Array,
    grad: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    step: int,
    *,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 1e-2,
) -> None:
    """Updates param and the two averages, which start as zeros, in place. Steps count from 1."""
    counter = np.array(_count("step", step, 1), np.int32)
    c = Call(param=param, grad=grad, exp_avg=exp_avg, exp_avg_sq=exp_avg_sq, step=counter)
    tensors = {"dw": "grad", "first_moment": "exp_avg", "second_moment": "exp_avg_sq", "step": "step"}
    fields = {"learning_rate": real("lr", lr), "weight_decay": real("weight_decay", weight_decay)}
    fields |= {"beta1": real("betas", betas[0]), "beta2": real("betas", betas[1]), "epsilon": real("eps", eps)}
    with c.updating("param", "exp_avg", "exp_avg_sq"):
        c.start("adamw", w=c.input, **{field: c.need(name) for field, name in tensors.items()}, **fields)
