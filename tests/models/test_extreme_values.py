"""NaN, infinity, and values so large that a careless formula overflows on the way to a finite answer."""

import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches, oracle

import wgnn

LOWEST = np.finfo(np.float32).min


def any_floats(g, count):
    """Of every exponent but the subnormal one, which devices may flush."""
    bits = g.random.integers(1 << 23, 255 << 23, count, np.uint32) | g.random.integers(0, 2, count, np.uint32) << 31
    return bits.view(np.float32)


def run(g, device, *outputs, **options):
    return g.load(device, *outputs, **options).run(g.feeds)


def test_circular_functions_take_any_finite_angle(device):
    g = Graph()
    near_poles = np.float32([16367173 * 2.0**72, 252.898208, 3 * np.pi / 2, 128, 128.00002, 3.4e38])
    x = np.concatenate([any_floats(g, 20000), np.float32(np.arange(1, 3000) * np.pi / 2), near_poles])
    name = g.input(x)
    for got, exact in zip(run(g, device, g.Sin(name), g.Cos(name), g.Tan(name)), (np.sin, np.cos, np.tan), strict=True):
        np.testing.assert_allclose(got, exact(x.astype(float)), rtol=2e-5)


def test_remainders_are_exact(device):
    g = Graph()
    edges = np.float32([0, 1, -3, 1e30, np.inf, -np.inf, np.nan])
    a = np.concatenate([any_floats(g, 5000), np.repeat(edges, 7)])
    b = np.concatenate([any_floats(g, 5000), np.tile(edges, 7)])
    with np.errstate(invalid="ignore"):
        wanted = np.fmod(a, b)
    np.testing.assert_allclose(run(g, device, g.Mod(g.input(a), g.input(b), fmod=1))[0], wanted, rtol=0, atol=2e-38)


def test_quotients_are_exact_even_by_the_largest_divisors(device):
    g = Graph()
    b = np.concatenate([np.arange(1, 4000), [1e38, 3e38]]).astype(np.float32)
    a = np.concatenate([7 * b[:-2], np.float32([2e38, 3e38])])
    np.testing.assert_array_equal(run(g, device, g.Div(g.input(a), g.input(b)))[0], a / b)


IDENTITIES = {
    "x - x": lambda g, x: g.Sub(x, x),
    "x + -x": lambda g, x: g.Add(x, g.Neg(x)),
    "x / x": lambda g, x: g.Div(x, x),
    "x * 0": lambda g, x: g.Mul(x, 0.0),
    "(1 + x) - x": lambda g, x: g.Sub(g.Add(1.0, x), x),
    "sqrt(x)^2": lambda g, x: g.Pow(g.Sqrt(x), 2.0),
    "exp(log(x))": lambda g, x: g.Exp(g.Log(x)),
    "x * big * big": lambda g, x: g.Mul(g.Mul(x, 1e25), 1e25),
}


@pytest.mark.parametrize("name", IDENTITIES)
def test_identity_of_real_numbers_is_not_assumed(device, name):
    g = Graph()
    y = IDENTITIES[name](g, g.input(np.float32([np.nan, np.inf, -np.inf, 0, -4, 1e-30, 1e30, 2])))
    np.testing.assert_allclose(run(g, device, y)[0], oracle(g.model(y), g.feeds)[0], rtol=2e-5)


def test_suppression_passes_over_a_nan_score_and_without_a_threshold_keeps_any_other(device):
    g = Graph()
    boxes = g.input(np.float32([[[i, 0, i + 0.5, 1] for i in range(5)]]))
    scores = g.input(np.float32([[[0.2, np.nan, 0.9, -np.inf, 0.5]]]))
    above, every = (g.NonMaxSuppression(boxes, scores, [9], [0.5], *rest) for rest in ([[0.1]], []))
    assert [list(kept[:, 2]) for kept in run(g, device, above, every)] == [[2, 4, 0], [2, 4, 0, 3]]


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_zero_padding_of_a_grid_sample_is_zero_beside_nan(device, mode):
    g = Graph(opset=20)
    image, grid = g.normal(1, 2, 9, 9), np.float32([[[[-3, -3], [3, 0], [0, 0], [1e30, np.inf], [0, -1.9]]]])
    image[..., [0, -1], :] = np.nan
    image[..., [0, -1]] = np.inf
    got = run(g, device, g.GridSample(g.input(image), g.input(grid), mode=mode))[0]
    np.testing.assert_allclose(got[0, :, 0], np.outer(image[0, :, 4, 4], [0, 0, 1, 0, 0]), rtol=1e-5)


def test_grid_sample_far_beyond_a_border_is_the_border(device):
    g = Graph()
    image, grid = g.normal(1, 1, 3, 3), np.float32([[[[1e20, 1e20], [-np.inf, -1e9]]]])
    got = run(g, device, g.GridSample(g.input(image), g.input(grid), padding_mode="border"))[0]
    np.testing.assert_allclose(got.ravel(), image.ravel()[[8, 0]], rtol=1e-6)


def attend(g, q, k, v, weigh):
    return g.MatMul(weigh(g.MatMul(g.input(q), g.input(k))), g.input(v))


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f16", 1e-2)])
@pytest.mark.parametrize("low", [LOWEST, -np.inf])
def test_flash_attention_hides_what_a_where_masks(device, precision, tolerance, low):
    g = Graph()
    q, k, v = g.normal(2, 9, 8), g.normal(2, 8, 37), g.normal(2, 37, 8)
    k[..., 30:33] = [np.nan, np.inf, 3e38]
    v[0, -1, 3] = np.inf  # The last key pads the last tile.
    seen = g.input((np.arange(37) < 30) | (np.arange(37) > 32))
    y = attend(g, q / 4, k, v, lambda scores: g.Softmax(g.Where(seen, scores, np.float32(low))))
    model = g.load(device, y, precision=precision)
    assert_close(model.run(g.feeds), oracle(g.model(y), g.feeds), tolerance)
    assert dispatches(model)[-1].startswith("attention")


def test_flash_attention_keeps_a_guard_against_nan(device):
    g = Graph()
    q = g.normal(9, 8)
    q[3, 0] = np.nan

    def guarded(scores):
        weights = g.Softmax(scores)
        return g.Where(g.IsNaN(weights), 0.0, weights)

    g.check(device, attend(g, q, g.normal(8, 12), g.normal(12, 8), guarded))


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("attention", [False, True])
def test_scale_keeps_a_matmul_finite(device, side, attention):
    g = Graph()
    sides = [g.input(np.abs(g.normal(*shape, scale=1e19))) for shape in [(9, 16), (16, 12)]]
    sides[side] = g.Mul(sides[side], 1 / 32)
    y = g.MatMul(*sides)
    y = g.MatMul(g.Softmax(y), g.input(g.normal(12, 4))) if attention else y
    assert np.isfinite(g.check(device, y).run(g.feeds)[0]).all()


def test_batch_norm_does_not_overflow_the_weights_before_it(device):
    g = Graph()
    y = g.Conv(g.input(g.normal(1, 4, 3, 3, scale=1e-30)), g.normal(4, 4, 1, 1, scale=1e25))
    g.check(device, g.BatchNormalization(y, np.full(4, 1e20), np.zeros(4), np.zeros(4), np.ones(4)))


@pytest.mark.parametrize("length", [7, 64, 40000])
@pytest.mark.parametrize(
    "operator", ["LayerNormalization", "RMSNormalization", "LpNormalization", "BatchNormalization"]
)
def test_normalisation_of_values_whose_squares_overflow(device, operator, length):
    g = Graph(opset=23)
    x = (g.random.uniform(-1, 1, (4, length)) * [[1], [1e19], [1e30], [3.4e38]]).astype(np.float32)
    exact = x.astype(float)
    if operator in ("LayerNormalization", "BatchNormalization"):
        exact -= exact.mean(1, keepdims=True)
    exact /= np.sqrt((exact**2).mean(1, keepdims=True) + 1e-5 * (operator != "LpNormalization"))
    if operator == "BatchNormalization":
        y = g.BatchNormalization(g.input(x.T), np.ones(4), *np.zeros((3, 4)), training_mode=1, outputs=3)[0]
        y = g.Transpose(y)
    elif operator == "LpNormalization":
        y = g.Mul(g.LpNormalization(g.input(x)), length**0.5)
    else:
        y = getattr(g, operator)(g.input(x), np.ones(length))
    np.testing.assert_allclose(run(g, device, y)[0], exact, atol=2e-5)


@pytest.mark.parametrize("width", [5, 17, 25])
def test_normalisation_of_halves_with_a_large_mean_in_ragged_rows(device, width):
    g = Graph()
    x = (2046 + (g.random.random((1, 2, 3000, 28)) < 0.05)).astype(np.float16)
    exact = x[..., :width].astype(float)
    exact -= exact.mean((2, 3), keepdims=True)
    exact /= np.sqrt((exact**2).mean((2, 3), keepdims=True) + 1e-5)
    y = g.InstanceNormalization(g.Slice(g.input(x), [0], [width], [3]), *np.float16([[1, 1], [0, 0]]))
    np.testing.assert_allclose(run(g, device, y)[0], exact, rtol=1e-3, atol=1e-3)


def test_max_pool_never_points_into_its_padding(device):
    g = Graph()
    _, places = g.MaxPool(g.input(np.full((1, 1, 3), -np.inf, np.float32)), kernel_shape=[3], pads=[1, 1], outputs=2)
    assert run(g, device, places)[0].ravel().tolist() == [0, 0, 1]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("operator", ["Div", "Mod"])
def test_integer_divided_by_zero_fails_the_run(device, operator, dtype):
    g = Graph()
    a, b = np.arange(6, 12, dtype=dtype).reshape(2, 3), np.array([1, 4, 2], dtype)
    model = g.load(device, getattr(g, operator)(g.input(a), g.input(b, "b"), name="share"))
    with pytest.raises(wgnn.Error, match="'share': an integer is divided by zero"):
        model.run(g.feeds | {"b": b - 1})
    np.testing.assert_array_equal(model.run(g.feeds)[0], a // b if operator == "Div" else a % b)


def test_size_divided_by_zero_fails_while_planning(device):
    g = Graph()
    x = g.input(g.normal(4))
    with pytest.raises(wgnn.Error, match="an integer is divided by zero"):
        run(g, device, g.Reshape(x, g.Div(g.Shape(x), g.input([0]))))


def test_unit_vector_beside_an_infinity(device):
    g = Graph()
    got = run(g, device, g.LpNormalization(g.input(np.float32([[2, np.inf], [3e-30, 4e-30], [0, 0]]))))[0]
    np.testing.assert_allclose(got, [[0, np.nan], [0.6, 0.8], [0, 0]], rtol=1e-6)
