"""Matmuls of a few rows take one dispatch, which they share with their norm, their gate and their siblings."""

import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches, oracle
from test_quantised import nbits


def projection(g, kind, x, k, n):
    if kind == "int4":
        return nbits(g, x, k, n, zeros="packed")[0]
    return g.MatMul(x, g.normal(k, n, scale=k**-0.5))


def rms_norm(g, x, features):
    spread = g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), axes=[-1]), 1e-5))
    return g.Mul(1 + g.normal(features, scale=0.2), g.Mul(x, g.Div(1.0, spread)))


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (1, 577, 131), (2, 33, 12), (3, 1000, 8), (8, 64, 260)])
@pytest.mark.parametrize("options", [{}, {"precision": "f16", "tolerance": 2e-3}])
def test_awkward_sizes(device, m, k, n, options):
    g = Graph()
    y = g.Gemm(g.input(g.normal(k, m)), g.normal(n, k), g.normal(n), transA=1, transB=1)
    (kernel,) = dispatches(g.check(device, g.Relu(y), **options))
    assert kernel.startswith("matvec")


@pytest.mark.parametrize(("kind", "rows"), [("f32", 1), ("f16", 1), ("int4", 1), ("f16", 5), ("int4", 3)])
def test_decoder_layer_takes_four_matvecs(device, kind, rows):
    g = Graph()
    x = g.input(g.normal(1, rows, 72, scale=3))
    h = rms_norm(g, x, 72)
    q, k, v = (projection(g, kind, h, 72, n) for n in (48, 24, 24))
    q, v = g.Add(q, g.normal(48)), g.Add(g.normal(24), v)
    q, k, v = (g.Reshape(part, [rows, -1, 12]) for part in (q, k, v))
    attended = g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), v)
    x = g.Add(x, projection(g, kind, g.Reshape(attended, [1, rows, 48]), 48, 72))
    h = rms_norm(g, x, 72)
    gate, up = (projection(g, kind, h, 72, 104) for _ in range(2))
    x = g.Add(x, projection(g, kind, g.Mul(g.Mul(gate, g.Sigmoid(gate)), up), 104, 72))
    options = {"precision": "f16", "tolerance": 5e-3} if kind == "f16" else {}
    kernels = dispatches(g.check(device, x, **options))
    assert sum(kernel.startswith("matvec") for kernel in kernels) == 4
    assert len(kernels) <= 4 + 3  # Attention is up to three.


def test_what_is_merged_can_still_be_read(device):
    g = Graph()
    h = rms_norm(g, g.input(g.normal(2, 40)), 40)
    parts = [projection(g, "int4" if i == 2 else "f32", h, 40, n) for i, n in enumerate([16, 16, 16, 12, 8, 8, 8, 8])]
    gate = g.Sigmoid(parts[0])
    g.check(device, h, gate, g.Mul(gate, parts[1]), g.Mul(g.Relu(parts[2]), parts[1]), *map(g.Softmax, parts[2:]))


@pytest.mark.parametrize("kind", ["f32", "int4"])
def test_a_row_that_is_not_finite_spoils_only_itself(device, kind):
    g = Graph()
    x = g.normal(4, 44)
    x[1, 43], x[2, 0], x[3] = np.nan, np.inf, 0
    name = g.input(x)
    y, plain = projection(g, kind, rms_norm(g, name, 44), 44, 16), g.MatMul(name, w := g.normal(44, 9))
    g.check(device, y)
    assert_close(g.load(device, plain).run(g.feeds), [x @ w])


@pytest.mark.parametrize("kind", ["f32", "int4"])
def test_norm_of_rows_whose_squares_overflow(device, kind):
    g = Graph(23)
    row = g.normal(1, 200)
    row /= np.abs(row).max()
    h = g.RMSNormalization(g.input(row * np.float32([[1e3], [1e19], [1e30], [3e38]])), 1 + g.normal(200, scale=0.2))
    y = projection(g, kind, h, 200, 48)
    model = g.load(device, y)
    assert_close(model.run(g.feeds), [oracle(g.model(y), g.feeds)[0][:1].repeat(4, 0)])
    assert len(dispatches(model)) == 1


@pytest.mark.optional_features
def test_an_overflow_in_a_merged_matvec_is_promoted(device):
    g = Graph()
    x = g.input(g.normal(1, 40))
    q, k = (g.Softmax(g.Slice(g.MatMul(x, g.normal(40, 16, scale=s)), [1], [9], [1])) for s in (0.1, 1.2e4))
    g.check(device, q, k, precision="f16", tolerance=5e-3)
