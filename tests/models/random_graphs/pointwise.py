"""Steps that work on each element: arithmetic, logic, casts and quantisation."""

import numpy as np
from onnx import helper

from .grower import require, step

COMMON = ["Relu", "Relu", "Neg", "Abs", "Sigmoid", "Tanh", "HardSwish", "Identity", "Dropout"]
RARE = ["Erf", "Exp", "Sin", "Cos", "Atan", "Asinh", "Softplus", "Softsign", "Mish", "Sign", "Floor", "Ceil", "Round"]


@step(8, "f")
def unary(g, x):
    return g.add(g.pick(*g.pick(COMMON, COMMON, RARE)), x)


@step(2, "f")
def limited_domain(g, x):
    if g.chance(0.6):
        return g.add(g.pick("Sqrt", "Log", "Reciprocal", "Acosh"), g.Add(g.Abs(x), 1.5))
    return g.add(g.pick("Asin", "Acos", "Atanh", "Tan", "Sinh", "Cosh"), g.Clip(x, min=-0.75, max=0.75))


@step(3, "f")
def parametric(g, x):
    operator = g.pick("LeakyRelu", "HardSigmoid", "Elu", "Celu", "Selu", "ThresholdedRelu", "Shrink", "Gelu", "Swish")
    return g.add(operator, x, alpha=g.pick(None, 0.25, 1.5), beta=0.25, bias=0.25, approximate=g.pick(None, "tanh"))


@step(1.5, "fi")
def clip(g, x):
    return g.Clip(x, min=g.pick(None, -1.0, 0.0), max=g.pick(None, 1.0, 6.0))


@step(12, "fiu")
def binary(g, x):
    y = g.broadcasting(x)
    return g.add(g.pick("Add", "Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"), *g.pick((x, y), (y, x)))


@step(1, "f")
def prelu(g, x):
    return g.PRelu(x, g.fresh([g.pick(1, size) for size in x.shape[1:]], x.dtype))


@step(1.5, "f")
def many_operands(g, x):
    """Up to more operands than one dispatch can bind."""
    return g.add(g.pick("Sum", "Sum", "Max", "Min"), x, *[g.broadcasting(x) for _ in range(g.pick(0, 2, 3, 8))])


@step(0.3, "f")
def mean(g, x):
    return g.Mean(x, *[g.partner(x.shape.__eq__, x.shape, x.dtype) for _ in range(g.between(0, 2))])


@step(0.4, "f")
def long_chain(g, x):
    """Up to more terms than one expression holds."""
    for _ in range(g.between(8, 24)):
        x = g.add(g.pick("Add", "Sub", "Mul"), x, g.pick(0.75, -1.25))
    return x


@step(2, "fiu")
def divide(g, x):
    divisor = g.Add(g.Abs(g.broadcasting(x)), 1)
    require(np.all(divisor.value > 0))
    if x.dtype.kind != "u" and g.chance(0.3):
        divisor = g.Neg(divisor)
    return g.Div(x, divisor) if g.chance(0.6) else g.Mod(x, divisor, fmod=int(x.real or g.chance(0.5)))


@step(1, "fi")
def power(g, x):
    if x.real and g.chance(0.4):
        return g.Pow(g.Add(g.Abs(x), 0.5), g.pick(0.5, -0.5, -1, g.Tanh(g.broadcasting(x))))
    return g.Pow(x, g.pick(0, 1, 2, 3, 4))


def condition(g, x):
    return g.add(g.pick("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"), x, g.pick(0, g.broadcasting(x)))


compare = step(1, "fiu")(condition)


@step(3, "fiu")
def where(g, x):
    mask = condition(g, g.broadcasting(x)) if g.chance(0.6) else g.broadcasting(x, np.dtype(bool))
    y = g.pick(g.broadcasting(x), g.broadcasting(x), 2)
    return g.Where(mask, *g.pick((x, y), (y, x)))


@step(0.8, "b")
def logic(g, x):
    return g.Not(x) if g.chance(0.3) else g.add(g.pick("And", "Or", "Xor"), x, g.broadcasting(x))


@step(1.2, "iu")
def bits(g, x):
    if g.chance(0.25):
        x = g.Cast(x, to=helper.np_dtype_to_tensor_dtype(np.dtype(np.uint8)))
        return g.BitShift(x, g.given(g.data(x.shape[-1:], x.dtype) % 4), direction=g.pick("LEFT", "RIGHT"))
    return (
        g.BitwiseNot(x)
        if g.chance(0.2)
        else g.add(g.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x, g.broadcasting(x))
    )


@step(3)
def cast(g, x):
    types = [
        "float32",
        "float32",
        "int64",
        "int64",
        "int32",
        "int32",
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "uint32",
    ]
    dtype = np.dtype(g.pick(*types, *["float16"] * 3 * (g.precision == "f16")))
    if x.real and dtype.kind in "iu":
        x = g.Mul(g.Abs(x) if dtype.kind == "u" else x, 4)
        require(np.all(np.abs(x.value) < np.iinfo(dtype).max))  # Beyond that, ONNX leaves the result open.
    if g.opset >= 15 and g.chance(0.2):
        return g.CastLike(x, np.zeros(1, dtype))
    return g.Cast(x, to=helper.np_dtype_to_tensor_dtype(dtype))


@step(0.8, "f", range(1, 7), empty=False)
def quantise(g, x):
    axis, dtype = g.axis(x), g.pick(np.int8, np.uint8)
    shape = g.pick([], [x.shape[axis]])
    require(not shape or x.dtype != np.float16)  # ONNX Runtime then truncates, where ONNX rounds.
    scale, zero = g.random.choice([0.3, 0.11, 0.017], shape).astype(x.dtype), g.data(shape, dtype)
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, zero, axis=axis), scale, zero, axis=axis)


@step(0.8, "i")
def wide_integers(g, x):
    """Through numbers that neither 32 bits nor a float could hold, and back to small ones."""
    y = g.Add(g.Mul(g.Cast(x, to=7), g.pick(2**31 + 11, -(2**40) - 1, 3**33)), g.broadcasting(x, np.dtype(np.int64)))
    if y.size and y.rank and g.chance(0.4):
        y = g.CumSum(y, np.int64(g.axis(y))) if g.chance(0.5) else g.Max(y, 2**33 + 1)
    return g.Mod(g.Div(y, g.pick(1, 7, -(2**32) - 3)), g.pick(97, -13))


@step(0.8, "f")
def not_finite(g, x):
    """Through infinities and NaN, and back."""
    special = g.random.choice([0, 0, 0, np.inf, -np.inf, np.nan], x.shape[g.pick(0, 1) :]).astype(x.dtype)
    y = g.add(g.pick("Identity", "Neg", "Abs", "Tanh"), g.Add(x, g.given(special)))
    if g.chance(0.3):
        return g.IsInf(y, detect_negative=g.pick(0, 1), detect_positive=g.pick(0, 1))
    return g.Where(g.Or(g.IsNaN(y), g.IsInf(y)), 0.5, y)
