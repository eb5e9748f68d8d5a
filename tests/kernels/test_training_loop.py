"""What a training loop needs beside gradients: elementwise operations, reductions, dropout and the optimisers."""

import numpy as np
import pytest
from definitions import EPS

import wgnn

UNARY = {"copy": lambda a: a, "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "log": np.log}
BINARY = {name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "minimum", "maximum", "power")}
REDUCERS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}
REDUCERS |= {"sum_abs": lambda x, **axes: np.abs(x).sum(**axes), "sum_squares": lambda x, **axes: (x * x).sum(**axes)}


@pytest.mark.parametrize("operation", UNARY | BINARY)
def test_operations_broadcast(gpu, operation):
    a, b, y = gpu.random((2, 1, 5), mean=2), gpu.random((3, 1), mean=2), gpu.output((2, 3, 5), "nhwc")
    second = {"b": b, "beta": 0.75} if operation in BINARY else {}
    gpu.call("elementwise", a=a, y=y, operation=operation, alpha=0.5, **second)
    want = BINARY[operation](a.values / 2, 0.75 * b.values) if second else UNARY[operation](a.values / 2)
    y.expect(np.broadcast_to(want, y.shape), 16 * EPS)


def test_operations_in_place_and_on_numbers(gpu, half):
    a, b, y = gpu.random((7,)), gpu.random((7,), dtype=half), gpu.output((7,))
    gpu.call("elementwise", a=a, b=b, y=b, operation="multiply", accumulate=True)
    b.expect(b.values * (1 + a.values), EPS)
    gpu.call("elementwise", a=a, y=a, operation="add", beta=3)
    a.expect(a.values + 3)
    gpu.call("elementwise", y=y, alpha=-0.0)
    assert y.read().tobytes() == bytes(28)


@pytest.mark.parametrize("reducer", REDUCERS)
def test_reductions(gpu, reducer):
    x, y = gpu.random((3, 5, 7), "nhwc"), gpu.random((5, 1))
    gpu.call("reduce", x=x, y=y, reducer=reducer, accumulate=True)
    y.expect(y.values + REDUCERS[reducer](x.values, axis=(0, 2))[:, None], 64 * EPS)


def dropped(gpu, x, layout="nchw", step=None, **options):
    y = gpu.output(x.shape, layout)
    gpu.call("dropout", x=x, y=y, step=step and gpu.tensor(step, dtype=np.int32), **{"probability": 0.25} | options)
    return y.read()


def test_dropout_depends_on_the_seed_the_step_and_the_index_alone(gpu):
    x = gpu.random((10, 37, 9, 12), mean=2)
    y = dropped(gpu, x)
    np.testing.assert_allclose(y, np.where(y == 0, 0, x.values / 0.75), 2 * EPS)
    assert (dropped(gpu, x, "nhwc") == y).all()
    assert (dropped(gpu, gpu.tensor(x.values, "nhwc")) == y).all()
    others = [dropped(gpu, x, seed=1), dropped(gpu, x, step=1), *(np.roll(y, 1, axis) for axis in range(4))]
    assert abs(np.mean(y == 0) - 0.25) < 0.01  # Over four standard deviations.
    assert all(abs(np.mean((y == 0) & (other == 0)) - 0.25**2) < 0.006 for other in others)
    assert (dropped(gpu, x, probability=0) == x.values).all()
    assert not dropped(gpu, x, probability=1).any()


@pytest.mark.parametrize(("momentum", "nesterov"), [(0, False), (0.75, False), (0.75, True)])
def test_sgd(gpu, momentum, nesterov):
    shape = (3, 5, 7)
    w, state = gpu.random(shape, "nhwc"), gpu.tensor(np.zeros(shape), "nhwc") if momentum else None
    want, velocity = w.values, 0
    for _ in range(3):
        dw = gpu.random(shape)
        options = {"learning_rate": 0.5, "weight_decay": 0.125, "momentum": momentum, "nesterov": nesterov}
        gpu.call("sgd", w=w, dw=dw, velocity=state, schedule=gpu.tensor(0.25), **options)
        gradient = dw.values + 0.125 * want
        velocity = momentum * velocity + gradient
        want = want - 0.125 * (gradient + momentum * velocity if nesterov else velocity)
        w.expect(want, 4 * EPS)


def test_adamw_with_scaled_half_gradients(gpu, half):
    w, first, second = gpu.random((8, 3)), gpu.tensor(np.zeros((8, 3))), gpu.tensor(np.zeros((8, 3)))
    want, mean, square, (beta1, beta2) = w.values, 0, 0, np.float32([0.9, 0.999]).astype(float)
    for step in (1, 2, 3, 700, 2**31 - 1):
        dw = gpu.random(w.shape, dtype=half)
        fields = {"step": gpu.tensor([step], dtype=np.int32), "gradient_scale": gpu.tensor(2**-10)}
        gpu.call(
            "adamw",
            w=w,
            dw=dw,
            first_moment=first,
            second_moment=second,
            learning_rate=0.125,
            weight_decay=0.5,
            **fields,
        )
        gradient = dw.values / 1024
        mean, square = beta1 * mean + (1 - beta1) * gradient, beta2 * square + (1 - beta2) * gradient**2
        want = want * (1 - 0.125 * 0.5) - 0.125 * mean / (1 - beta1**step) / (
            np.sqrt(square / (1 - beta2**step)) + 1e-8
        )
        w.expect(want, 16 * EPS)


W = (2, 3, 4)
ADAMW = {"w": W, "dw": W, "first_moment": W, "second_moment": W, "step": ()}


@pytest.mark.parametrize(
    ("kernel", "fields", "cause"),
    [
        ("elementwise", {"a": (3,), "y": W}, r"a has the shape \[3\], which does not broadcast"),
        ("elementwise", {"a": W, "b": W, "y": W, "operation": "exp"}, "takes only a"),
        ("elementwise", {"a": W, "y": W, "operation": 12}, "no operation 12"),
        ("reduce", {"x": W, "y": (3,)}, "y has the shape"),
        ("dropout", {"x": W, "y": W, "probability": np.nan}, "probability is"),
        ("dropout", {"x": W, "y": W, "step": (2,)}, "expected one element"),
        ("sgd", {"w": W, "dw": (24,)}, "dw has the shape"),
        ("sgd", {"w": W, "dw": W, "momentum": 0.9}, "momentum needs velocity"),
        ("sgd", {"w": W, "dw": W, "learning_rate": -1}, "learning_rate is -1"),
        ("adamw", ADAMW | {"beta2": 1}, "beta2 is 1"),
        ("adamw", ADAMW | {"step": None}, "step is NULL"),
        ("adamw", ADAMW | {"second_moment": (4,)}, "second_moment has the shape"),
    ],
)
def test_refusals(gpu, kernel, fields, cause):
    shapes = {name: value for name, value in fields.items() if isinstance(value, tuple)}
    tensors = {
        name: gpu.random(shape, dtype=np.int32 if name == "step" else np.float32) for name, shape in shapes.items()
    }
    with pytest.raises(wgnn.Error, match=cause):
        gpu.call(kernel, **fields | tensors)


def test_a_state_has_the_layout_of_its_weights(gpu):
    with pytest.raises(wgnn.Error, match="velocity has another layout"):
        gpu.call("sgd", w=gpu.random(W, "nhwc"), dw=gpu.random(W), velocity=gpu.random(W))
