"""The fused matrix product and its gradients."""

import numpy as np
import pytest
from definitions import ACTIVATIONS, EPS, finish, slope

# The batch of a and that of b.
BATCHES = [((), ()), ((3,), (3,)), ((2, 3), ())]


def flip(values, really=True):
    return values.swapaxes(-1, -2) if really else values


def product(a, b):
    """The result, and the rounding bound of its sums in any order."""
    return a @ b, (a.shape[-1] + 2) * EPS * (abs(a) @ abs(b) + 1)


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1, 1), (1, 1031, 37), (17, 33, 129), (64, 32, 64), (3, 0, 5), (0, 3, 5), (3, 5, 0)]
)
def test_awkward_sizes(gpu, m, k, n):
    a, b, bias = gpu.random((m, k), spread=1e4), gpu.random((k, n)), gpu.random((n,))
    want, bound = product(a.values, b.values)
    gpu.run("gemm", a=a, b=b, bias=bias).expect(want + bias.values, bound)


@pytest.mark.parametrize(("batch_a", "batch_b"), BATCHES)
def test_random_sizes_with_batches_and_transposes(gpu, batch_a, batch_b):
    for case in range(12):
        m, k, n = 2 * gpu.rng.integers(1, 20, 3) + 1
        transposes = {"transpose_a": case % 2, "transpose_b": case // 2 % 2}
        a = gpu.random(batch_a + ((k, m) if case % 2 else (m, k)))
        b = gpu.random(batch_b + ((n, k) if transposes["transpose_b"] else (k, n)))
        y = gpu.run("gemm", a=a, b=b.packed() if case > 7 else b, **transposes)
        y.expect(*product(flip(a.values, case % 2), flip(b.values, transposes["transpose_b"])))


@pytest.mark.parametrize(
    ("activation", "order"), [*((name, "after_activation") for name in ACTIVATIONS), ("relu", "before_activation")]
)
def test_activation_and_residual_in_place(gpu, activation, order):
    a, b, bias, y = gpu.random((2, 5, 8)), gpu.random((2, 8, 12)), gpu.random((12,)), gpu.random((2, 5, 12))
    gpu.call("gemm", a=a, b=b, bias=bias, residual=y, y=y, activation=activation, residual_order=order)
    z, bound = product(a.values, b.values)
    y.expect(finish(z + bias.values, activation, y.values, order), bound)


def test_half_precision(gpu, half):
    a, b = gpu.random((19, 24), dtype=half), gpu.random((24, 40), dtype=half)
    gpu.run("gemm", dtype=half, a=a, b=b).expect(*product(a.values, b.values))


def check_gradients(
    gpu, batches, sizes, activation, transpose_a=False, transpose_b=False, wanted=("da", "db", "dbias")
):
    """The operands are eighths and the bias odd 128ths, so z is exact and never on the kink of a ReLU."""
    m, k, n = sizes
    a, b = (gpu.rng.integers(-8, 9, batch + shape) / 8 for batch, shape in zip(batches, ((m, k), (k, n)), strict=True))
    bias, dy = (2 * gpu.rng.integers(-64, 64, n) + 1) / 128, gpu.random((*batches[0], m, n))
    fields = {"a": gpu.tensor(flip(a, transpose_a)), "b": gpu.tensor(flip(b, transpose_b)), "bias": gpu.tensor(bias)}
    outputs = {name: gpu.output(fields[name[1:]].shape) for name in wanted}
    gpu.call(
        "gemm_backward",
        dy=dy,
        activation=activation,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        **fields,
        **outputs,
    )

    dz = dy.values * slope(activation, a @ b + bias)
    db = flip(a) @ dz
    want = {
        "da": flip(dz @ flip(b), transpose_a),
        "db": flip(db.sum(tuple(range(db.ndim - b.ndim))), transpose_b),
        "dbias": dz.sum(tuple(range(dz.ndim - 1))),
    }
    for name, output in outputs.items():
        output.expect(want[name], 4 * EPS * (n if name == "da" else dz.size // n))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_through_each_activation(gpu, activation):
    check_gradients(gpu, BATCHES[0], (13, 19, 7), activation)


@pytest.mark.parametrize("batches", BATCHES)
@pytest.mark.parametrize(("transpose_a", "transpose_b"), [(False, False), (False, True), (True, False), (True, True)])
def test_gradients_with_batches_and_transposes(gpu, batches, transpose_a, transpose_b):
    check_gradients(gpu, batches, (13, 19, 7), "gelu", transpose_a, transpose_b)


@pytest.mark.parametrize("sizes", [(13, 19, 7), (0, 3, 7), (3, 0, 7)])
def test_each_gradient_alone(gpu, sizes):
    for name in ("da", "db", "dbias"):
        check_gradients(gpu, BATCHES[0], sizes, "gelu", wanted=(name,))


def test_gradients_accumulate(gpu):
    a, b, dy = gpu.random((2, 5, 8)), gpu.random((12, 8)), gpu.random((2, 5, 12))
    da, db, dbias = gpu.random(a.shape), gpu.random(b.shape), gpu.random((12,))
    gpu.call("gemm_backward", a=a, b=b, dy=dy, da=da, db=db, dbias=dbias, transpose_b=True, accumulate=True)
    da.expect(da.values + dy.values @ b.values, 48 * EPS)
    db.expect(db.values + np.einsum("bmn,bmk->nk", dy.values, a.values), 48 * EPS)
    dbias.expect(dbias.values + dy.values.sum((0, 1)), 48 * EPS)


@pytest.mark.parametrize("activation", list(ACTIVATIONS)[1:])
def test_slopes_saturate_and_pass_nan_on(gpu, activation):
    z = np.array([-3e38, -1e4, -50, 0, 50, 1e4, 3e38, np.nan, 1e-3])
    fields = {"a": gpu.tensor(np.zeros((1, 0))), "b": gpu.tensor(np.zeros((0, 9))), "dy": gpu.tensor(np.ones((1, 9)))}
    dbias = gpu.output((9,))
    gpu.call("gemm_backward", bias=gpu.tensor(z), dbias=dbias, activation=activation, **fields)
    # At the kink of a ReLU the slope is that on the left.
    dbias.expect(slope(activation, np.clip(z, -1e4, 1e4) - 1e-4 * ("relu" in activation)), 4 * EPS)
