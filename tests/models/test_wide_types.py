"""float64, uint64 and bfloat16, against NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest
from graphs import Graph, is_swiftshader, oracle
from onnx import TensorProto, helper

import wgnn

EDGES = [0.0, -0.0, 1, -1, 0.5, 1.5, 2.5, -3, 5e-324, 2.3e-308, 1.7e308, 2.0**52 + 1, 2.0**63, np.inf, -np.inf, np.nan]


def run(g, device, *outputs):
    return g.load(device, *outputs).run(g.feeds)


def run_series(g, device, y):
    """SwiftShader's compiler would crash on these, so there the test is that they are refused."""
    if is_swiftshader(device):
        with pytest.raises(wgnn.Error, match="too large for SwiftShader's compiler"):
            run(g, device, y)
        pytest.skip("refused, as it should be on SwiftShader")
    return run(g, device, y)[0]


def pairs(g):
    """All pairs of the edges, random bits, and numbers that are close enough to cancel and to tie."""
    wild, near = g.random.integers(0, 2**64, (2, 500), np.uint64).view(float), g.random.standard_normal((2, 500))
    ties = [near[0], -near[0] * (1 + g.random.integers(-4, 5, 500) * 2.0**-52)], [near[0], np.spacing(near[0]) / 2]
    return np.concatenate([np.reshape(np.meshgrid(EDGES, EDGES), (2, -1)), wild, 100 * near, *ties], axis=1)


def assert_same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)
    np.testing.assert_array_equal(np.signbit(got) | np.isnan(got), np.signbit(wanted) | np.isnan(wanted))


EXACT = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Mod": np.fmod, "Less": np.less}
EXACT |= {"Equal": np.equal, "Sqrt": np.sqrt, "Floor": np.floor, "Round": np.rint}


@pytest.mark.parametrize("name", EXACT)
def test_double_arithmetic_is_that_of_a_cpu(device, name):
    g = Graph()
    operands = pairs(g)[: EXACT[name].nin]
    y = getattr(g, name)(*map(g.input, operands), **{"fmod": 1} if name == "Mod" else {})
    with np.errstate(all="ignore"):
        assert_same(run(g, device, y)[0], EXACT[name](*operands))


SERIES = {"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Erf": np.vectorize(math.erf), "Sin": np.sin, "Cos": np.cos}
SERIES |= {"Sigmoid": lambda x: 1 / (1 + np.exp(-x))}


@pytest.mark.parametrize("name", SERIES)
def test_double_function_has_thirteen_digits(device, name):
    g = Graph()
    sizes = np.concatenate([np.geomspace(1e-12, 1e15, 60), np.linspace(0, 7, 30), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        wanted = SERIES[name](x)
    got = run_series(g, device, getattr(g, name)(g.input(x)))
    np.testing.assert_allclose(got, wanted, rtol=1e-13, atol=1e-14 * (name in ("Sin", "Cos")))


def test_double_power(device):
    g = Graph()
    x, y = np.reshape(np.meshgrid([0, 1, -1, 10, -2.5, 0.3, np.inf], [0, 9, -3, 0.5, 101, -70.25]), (2, -1))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run_series(g, device, g.Pow(g.input(x), g.input(y))), x**y, rtol=1e-13)


def test_long_chain_of_doubles(device):
    """As one shader, it would be too large for SwiftShader."""
    g = Graph()
    x, step = g.random.standard_normal((2, 9))
    y, given, wanted = g.input(x), g.input(step), x
    for _ in range(4):
        y, wanted = g.Add(g.Abs(g.Div(y, given)), given), np.abs(wanted / step) + step
    assert_same(run(g, device, y)[0], wanted)


def test_time_stamps_subtract_exactly(device):
    g = Graph()
    stamps = 1.7e9 + np.arange(6) * 0.001
    x = g.input(stamps)
    steps = g.Sub(g.Gather(x, g.input([1, 3, 5])), g.Gather(x, [0]))
    exact, narrow = g.load(device, steps, g.Cast(steps, to=TensorProto.FLOAT), precision="f16").run(g.feeds)
    assert_same(exact, stamps[1::2] - stamps[0])
    assert_same(narrow, np.float32(exact))


def test_doubles_through_layers_reductions_and_sorts(device):
    g = Graph()
    x = g.input(1e6 + g.random.standard_normal((5, 700)))
    y = g.LayerNormalization(g.MatMul(x, g.input(g.random.standard_normal((700, 4)))), g.input(np.ones(4)))
    y = y if is_swiftshader(device) else g.Softmax(y)  # It has no exp.
    others = g.ReduceMean(x, axes=[1]), g.ArgMax(x, axis=1), *g.TopK(x, [3], outputs=2), g.CumSum(x, 1)
    for got, wanted in zip(run(g, device, y, *others), oracle(g.model(y, *others), g.feeds), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11, strict=True)


def test_operator_without_a_double_form_is_refused_at_load(device):
    g = Graph()
    with pytest.raises(wgnn.Error, match=r"Conv.*not float64"):
        g.load(device, g.Conv(g.input(np.ones((1, 1, 3))), g.input(np.ones((1, 1, 1)))))


UNSIGNED = np.array([1, 2, 7, 63, 2**32 - 1, 2**32 + 5, 2**63 - 1, 2**63, 2**63 + 9, 2**64 - 1], np.uint64)


def test_unsigned_64_bit_arithmetic(device):
    g = Graph()
    a, b = np.reshape(np.meshgrid(UNSIGNED, UNSIGNED), (2, -1))
    x, y = g.input(a), g.input(b)
    wanted = {"Sub": a - b, "Mul": a * b, "Div": a // b, "Mod": a % b, "Less": a < b, "Max": np.maximum(a, b)}
    outputs = [getattr(g, name)(x, y) for name in wanted]
    outputs += [g.BitShift(x, y, direction="RIGHT"), g.ReduceMin(x), g.TopK(x, [100], outputs=2)[0]]
    others = [a >> b, a.min(keepdims=True), np.sort(a)[::-1]]
    for got, value in zip(run(g, device, *outputs), [*wanted.values(), *others], strict=True):
        np.testing.assert_array_equal(got, value, strict=True)


SOURCES = {
    "float64": np.array([0, 0.1, 1 + 2.0**-24, 1 + 3 * 2.0**-24, 2.5, 100.75, 1e-30]),
    "uint64": UNSIGNED,
    "int64": np.array([0, -1, 2**53 + 1, -(2**63), 2**40 + 1]),
    "float32": np.float32([0, 1 + 2.0**-8, 1 + 3 * 2.0**-8, 77.7, 1e-20]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_casts_between_the_wide_types(device, source):
    g, x = Graph(), SOURCES[source]
    targets = [np.dtype(t) for t in (float, np.float32, np.uint64, np.int64, np.uint8, bool, ml_dtypes.bfloat16)]
    name = g.input(x)
    outputs = run(g, device, *[g.Cast(name, to=helper.np_dtype_to_tensor_dtype(t)) for t in targets])
    for got, target in zip(outputs, targets, strict=True):
        np.testing.assert_array_equal(got, x.astype(target), strict=True)


def test_doubles_saturate_and_overflow_as_they_narrow(device):
    g = Graph()
    x = g.input(np.array([1e300, -1e300, np.nan, -2.9]))
    single, long, short = run(g, device, *[g.Cast(x, to=to) for to in (1, 7, 6)])
    assert_same(single, np.float32([np.inf, -np.inf, np.nan, -2.9]))
    assert (long.tolist(), short.tolist()) == ([2**63 - 1, -(2**63), 0, -2], [2**31 - 1, -(2**31), 0, -2])


def test_bfloat16_model(device):
    g = Graph()
    x, w = g.normal(3, 80).astype(ml_dtypes.bfloat16), g.normal(80, 64).astype(ml_dtypes.bfloat16)
    (got,) = run(g, device, g.Relu(g.MatMul(g.input(x), w)))
    assert got.dtype == x.dtype
    np.testing.assert_allclose(
        got.astype(float), np.maximum(x.astype(float) @ w.astype(float), 0), rtol=2**-8, atol=1e-5
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_bit_cast_of_short_floats(device, dtype):
    g = Graph(opset=26)
    x = g.normal(9).astype(dtype)
    bits = g.BitCast(g.input(x), to=TensorProto.UINT16)
    got = run(g, device, bits, g.BitCast(bits, to=helper.np_dtype_to_tensor_dtype(x.dtype)))
    assert [y.tobytes() for y in got] == [x.tobytes()] * 2
