"""Operators at the sizes, types and values that ONNX's own small cases do not reach."""

import itertools
import math
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches, oracle

import wgnn

EDGES = [0, 1, -1, 2, -7, 5, 2**31 - 1, -(2**31), 2**32 + 3, -(2**40) - 1, 3 * 2**53 + 1, 2**63 - 1, -(2**63) + 1]


def test_documented_operators_are_the_implemented_ones():
    import operator_table

    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    assert operator_table.table() in page, "run scripts/operator_table.py"
    assert len(re.findall(r"`\w+`", operator_table.table())) > 150


FUNCTIONS = {
    "Sin": (np.sin, -1e30, 1e30),
    "Cos": (np.cos, -1e30, 1e30),
    "Tan": (np.tan, -1.5, 1.5),
    "Asin": (np.arcsin, -1.2, 1.2),
    "Acos": (np.arccos, -1.2, 1.2),
    "Atan": (np.arctan, -1e6, 1e6),
    "Sinh": (np.sinh, -89, 89),
    "Cosh": (np.cosh, -89, 89),
    "Asinh": (np.arcsinh, -1e30, 1e30),
    "Acosh": (np.arccosh, -1, 1e30),
    "Atanh": (np.arctanh, -0.999, 0.999),
    "Softplus": (lambda x: np.logaddexp(0, x), -80, 1000),
    "Elu": (lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x), -1000, 1000),
    "Round": (np.round, -1e9, 1e9),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_is_accurate_over_its_range(device, name):
    exact, low, high = FUNCTIONS[name]
    sizes = np.concatenate([np.geomspace(1e-8, 1e30, 3000), np.linspace(0, 8, 801), [np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    x, g = x[~((x < low) | (x > high))], Graph()
    got = g.load(device, getattr(g, name)(g.input(x))).run(g.feeds)[0]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, exact(x.astype(float)), rtol=2e-5, atol=2e-7 * (name in ("Sin", "Cos")))


def test_integers_to_float_powers_are_exact(device):
    g = Graph()
    x, exponents = np.array([3, 7, -7, 10, 17, 2, -1, 0]), np.array([20, 11, 11, 0, 0.5, -1, -3, 0], np.float32)
    g.check(
        device,
        *[
            g.Pow(g.input(x.astype(dtype)[first:]), g.input(exponents[first:]))
            for dtype, first in ((np.int64, 0), (np.int32, 1))
        ],
    )


def test_powers_and_remainders_of_floats(device):
    values = np.array([0, 1, -1, 2, -2, 10, 0.5, -2.5, 3, -3, 33, np.inf, np.nan], np.float32)
    g = Graph()
    a, b = g.input(values[:, None]), g.input(values)
    got = g.load(device, g.Pow(a, b), g.Mod(g.Mul(a, 1234.5), b, fmod=1), g.Less(a, b), g.Equal(a, b)).run(g.feeds)
    with np.errstate(all="ignore"):
        power, rest = np.power(values[:, None], values), np.fmod(values[:, None] * np.float32(1234.5), values)
    defined = np.isfinite(values[:, None]) & np.isfinite(values)
    np.testing.assert_allclose(got[0][defined], power[defined], rtol=2e-5, atol=1e-37)
    np.testing.assert_allclose(got[1][defined], rest[defined])
    assert got[0][5, 3] == 100
    assert_close(got[2:], [values[:, None] < values, values[:, None] == values])


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint32, np.int8, np.uint8])
@pytest.mark.parametrize("where", ["input", "constant"])
def test_integers_wrap_and_keep_every_bit(device, dtype, where):
    x = np.array(EDGES).astype(dtype)[:, None]
    y, g = x[x != 0], Graph()
    a, b = getattr(g, where)(x), getattr(g, where)(y)
    names = [g.Add(a, b), g.Mul(a, b), g.Div(g.Sub(a, b), b), g.Mod(a, b), g.Max(a, b), g.Less(a, b)]
    names += [g.Cast(a, to=3), g.Cast(a, to=7), g.CumSum(a, 0)]
    with np.errstate(over="ignore"):
        quotient = (x - y - np.fmod(x - y, y)) // y
    wanted = [x + y, x * y, quotient, x % y, np.maximum(x, y), x < y]
    wanted += [x.astype(np.int8), x.astype(np.int64), np.cumsum(x, 0, dtype)]
    assert_close(g.load(device, *names).run(g.feeds), wanted)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint32, np.int8, np.uint8])
def test_shifts_keep_the_sign_and_take_any_count(device, dtype):
    x, counts = np.array(EDGES).astype(dtype)[:, None], np.array([0, 1, 7, 8, 31, 32, 40, 63, 64, -1]).astype(dtype)
    g = Graph(opset=28)
    names = [g.BitShift(g.input(x), g.input(counts), direction=direction) for direction in ("LEFT", "RIGHT")]
    assert_close(g.load(device, *names).run(g.feeds), [x << counts, x >> counts])


def test_space_to_depth_undoes_depth_to_space_in_both_modes(device):
    g = Graph(opset=28)
    x = g.normal(2, 12, 3, 5)
    spread = [(g.DepthToSpace(g.input(x), blocksize=2, mode=mode), mode) for mode in ("DCR", "CRD")]
    names = [g.SpaceToDepth(y, blocksize=2, mode=mode) for y, mode in spread]
    assert_close(g.load(device, *names).run(g.feeds), [x, x], 0)


def test_swiglu(device):
    g = Graph(opset=28)
    a, b = g.normal(2, 3, 7)
    y = g.SwiGLU(g.input(a), g.input(b), alpha=1.5)
    assert_close(g.load(device, y).run(g.feeds), [a / (1 + np.exp(-1.5 * a)) * b])


def test_division_rounds_as_on_a_cpu_so_that_ties_quantise_alike(device):
    g = Graph()
    scale = np.abs(g.normal(64)) + np.float32(0.01)
    x = (np.arange(-127, 127, dtype=np.float32)[:, None] + 0.5) * scale
    a, b = g.input(x), g.input(scale)
    got = g.load(device, g.Div(a, b), g.QuantizeLinear(a, b, np.zeros(64, np.int8))).run(g.feeds)
    np.testing.assert_array_equal(got[0], x / scale)
    np.testing.assert_array_equal(got[1], np.round(x / scale).astype(np.int8))


def test_casts_of_floats(device):
    x = np.array([0.9, -0.9, 2.5, -3e9, 3e9, 1e18, 65519, 65520, 1e-7, 6.1e-5, 1 + 2**-11, 1 + 3 * 2**-11], np.float32)
    g = Graph()
    a = g.input(x)
    got = g.load(device, g.Cast(a, to=7), g.Cast(g.Cast(a, to=10), to=1), g.Cast(g.Cast(a, to=7), to=1)).run(g.feeds)
    with np.errstate(over="ignore"):
        for ours, theirs in zip(got, [x.astype(np.int64), x.astype(np.float16), np.trunc(x)], strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_long_lines(device):
    g = Graph()
    x = g.input(g.random.integers(-50, 50, (2, 3001)).astype(np.float32))
    whole = g.Cast(x, to=7)
    g.check(device, *g.TopK(x, [3001], outputs=2), *g.TopK(whole, [40], largest=0, outputs=2))
    g.check(device, g.CumSum(x, 1, reverse=1), g.ReduceSum(whole), g.ArgMax(x, axis=1, select_last_index=1))
    g.check(device, g.NonZero(g.Greater(x, 30.0)), g.NonZero(g.Greater(x, 99.0)))


def test_gathering_and_scattering(device):
    g = Graph(opset=18)
    x, index = g.input(g.normal(4, 5, 6)), g.input(g.random.integers(-4, 4, (3, 9, 2)))
    g.check(
        device,
        g.GatherND(x, index),
        g.ScatterND(x, index, g.normal(3, 9, 6), reduction="add"),
        g.GatherElements(x, index, axis=1),
        g.ScatterElements(x, index, g.normal(3, 9, 2), axis=1, reduction="max"),
        g.Gather(g.Transpose(x), index, axis=1),
    )


@pytest.mark.parametrize("bad", [5, -6, 2**32, -(2**32) + 1])
def test_index_out_of_range_is_an_error(device, bad):
    g = Graph()
    model = g.load(device, g.Gather(np.arange(5.0), g.input([1, 2]), name="lookup"))
    with pytest.raises(wgnn.Error, match="'lookup': an index is out of range"):
        model.run([np.array([1, bad])])
    assert model.run([np.array([4, -5])])[0].tolist() == [4, 0]


MAPPINGS = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]


@pytest.mark.parametrize(("mode", "mapping"), list(itertools.product(["nearest", "linear", "cubic"], MAPPINGS)))
def test_resize(device, mode, mapping):
    g = Graph(opset=18)
    x = g.conv(g.input(g.normal(2, 4, 7, 9)), 4, 4)
    how = {"mode": mode, "coordinate_transformation_mode": mapping, "nearest_mode": "floor"}
    targets = [([1, 1, 2.0, 2.0],), ([1, 1, 0.6, 1.7],), ("", [2, 4, 10, 21]), ("", [2, 4, 1, 9])]
    g.check(device, *[g.Resize(x, "", *target, **how) for target in targets])


@pytest.mark.parametrize("opset", [7, 9, 10])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_upsampling_of_old_opsets(device, opset, mode):
    g, scales = Graph(opset=opset), [1, 1, 2.0, 1.5]
    x = g.input(g.normal(1, 2, 3, 4))
    if opset == 7:
        g.check(device, g.Upsample(x, scales=[float(scale) for scale in scales], mode=mode))
    else:
        g.check(device, g.Upsample(x, scales, mode=mode) if opset == 9 else g.Resize(x, [1, 1, 0.7, 1.5], mode=mode))


def test_attributes_of_old_opsets(device):
    g = Graph(opset=9)
    x = g.Pad(g.Clip(g.input(g.normal(2, 1, 6)), min=-0.5), pads=[0, 0, 1, 1, 0, 0], value=2.0)
    y = g.Unsqueeze(g.Squeeze(g.Slice(g.Softmax(x), starts=[1], ends=[6], axes=[2]), axes=[1]), axes=[0])
    g.check(
        device, *g.Split(y, split=[2, 3], axis=2, outputs=2), g.TopK(x, k=1, outputs=2)[0], g.ReduceSum(y, axes=[1])
    )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,jk,k->...ki", [(2, 3, 4), (4, 5), (5,)]),
        ("iij,jb", [(3, 3, 4), (4, 2)]),
        ("a,b->ba", [(3,), (4,)]),
        ("ab...,b...c->c...", [(2, 3, 1), (3, 4, 5)]),
    ],
)
def test_einsum(device, equation, shapes):
    g = Graph()
    y = g.Einsum(*[g.input(g.normal(*shape)) for shape in shapes], equation=equation)
    assert_close(g.load(device, y).run(g.feeds), [np.einsum(equation, *g.feeds.values())])


@pytest.mark.parametrize("opset", [12, 19])
def test_average_does_not_count_cells_beyond_the_padding(device, opset):
    g = Graph(opset)
    x = g.input(np.float32([[[1, 2, 3, 4, 5, 6]]]))
    y = g.AveragePool(x, kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1, count_include_pad=1)
    assert_close(g.load(device, y).run(g.feeds), [np.float32([[[1, 3, 5, 3]]])])


HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_symmetric_resize_settles_ties_exactly(device, rounding):
    g, outputs, wanted = Graph(opset=19), [], []
    how = {"mode": "nearest", "nearest_mode": rounding, "coordinate_transformation_mode": "half_pixel_symmetric"}
    for size in range(2, 15):
        for scale in (Fraction(3, 4), Fraction(5, 4), Fraction(3, 2), Fraction(1, size), Fraction(19, size)):
            count = math.floor(size * scale)
            target = [[float(scale)]] if scale.denominator in (2, 4) else ["", [count]]
            outputs.append(g.Resize(np.arange(size), "", *target, **how))
            offset = size * HALF * (1 - count / (size * scale))
            sources = [ROUNDINGS[rounding](offset + (i + HALF) / scale - HALF) for i in range(count)]
            wanted.append(np.clip(sources, 0, size - 1))
    assert_close(g.load(device, *outputs).run({}), wanted)


def test_batch_of_empty_sums_is_zero(device):
    g = Graph()
    y = g.MatMul(g.normal(4, 0), g.input(g.normal(3, 0, 5)))
    assert_close(g.load(device, y).run(g.feeds), [np.zeros((3, 4, 5), np.float32)])


def test_detector_head(device):
    g = Graph()
    corners = g.random.random((2, 300, 2), np.float32) * 20
    boxes = g.input(np.concatenate([corners, corners + 1 + 9 * g.random.random(corners.shape, np.float32)], axis=2))
    chosen = g.NonMaxSuppression(boxes, g.input(g.random.random((2, 3, 300), np.float32)), [25], [0.3], [0.5])
    regions = g.GatherND(boxes, g.Gather(chosen, [0, 2], axis=1))
    pooled = g.RoiAlign(
        g.input(g.normal(2, 3, 12, 14)), regions, g.Gather(chosen, 0, axis=1), output_width=2, spatial_scale=0.5
    )
    g.check(device, chosen, pooled)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_a_bin_of_any_size_takes_a_sample_for_each_pixel(device, mode):
    g = Graph()
    boxes = np.float32([[0, 0, 1500, 3], [-4000, -1, 700, 2], [10, -2000, 12, 3000], [2000, 0, 6000, 3]])
    x = g.input(g.normal(1, 2, 3, 1500) + (2 if mode == "avg" else -9))
    pooled = g.RoiAlign(x, g.input(boxes), [0, 0, 0, 0], mode=mode)
    got, want = g.load(device, pooled).run(g.feeds)[0], oracle(g.model(pooled), g.feeds)[0]
    np.testing.assert_allclose(got, want, rtol=1e-3)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample(device, padding, corners):
    g = Graph(opset=20)
    x, grid = g.input(g.normal(2, 3, 5, 7)), g.input(g.normal(2, 4, 6, 2, scale=1.5))
    g.check(
        device,
        *[
            g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=corners)
            for mode in ("linear", "nearest")
        ],
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("rows", [64, 65])
def test_quantised_weights(device, dtype, rows):
    g = Graph()
    weights = g.random.integers(0, 256, (rows, 75)).astype(dtype)
    weights = g.DequantizeLinear(weights, abs(g.normal(75)), np.full(75, 3, dtype))
    assert len(dispatches(g.check(device, g.MatMul(g.input(g.normal(2, rows)), weights)))) == 1


def test_quantised_product_is_exact(device):
    g = Graph()
    a, b = g.random.integers(200, 256, (3, 700)).astype(np.uint8), g.random.integers(99, 128, (700, 5)).astype(np.int8)
    y = g.MatMulInteger(g.input(a), b, np.uint8(1), np.int8(-100))
    assert_close(
        g.load(device, y, precision="f16").run(g.feeds), [(a.astype(np.int32) - 1) @ (b.astype(np.int32) + 100)]
    )


@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_layer_with_every_input(device, operator, gates):
    g, states = Graph(), 2 if operator == "LSTM" else 1
    weights = [g.normal(2, gates * 6, 4), g.normal(2, gates * 6, 6, scale=0.4), g.normal(2, gates * 12)]
    rest = [g.input(np.int32([5, 2, 4])), *[g.input(g.normal(2, 3, 6)) for _ in range(states)]]
    outputs = getattr(g, operator)(
        g.input(g.normal(5, 3, 4)), *weights, *rest, direction="bidirectional", hidden_size=6, outputs=1 + states
    )
    g.check(device, *outputs)
    assert_close(g.load(device, outputs[-1]).run(g.feeds), oracle(g.model(outputs[-1]), g.feeds))
