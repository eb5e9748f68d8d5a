"""The gradients of pooling, activations, the norms, softmax and cross-entropy, against differences in float64."""

import definitions
import numpy as np
import pytest
from definitions import ACTIVATIONS, EPS, per_channel, slope
from gradients import derivative, numerical

import wgnn

LAYOUTS = ("nchw", "nhwc")


@pytest.fixture(params=["overwrite", "accumulate", "half"])
def way(request, gpu):
    return Way(gpu, request.getfixturevalue("half") if request.param == "half" else np.float32, request.param)


class Way:
    """Makes tensors of one type, and outputs that are NaN or hold something to add to."""

    def __init__(self, gpu, dtype, name):
        self.gpu, self.dtype, self.accumulate = gpu, dtype, name == "accumulate"

    def random(self, shape, layout="nchw", **named):
        return self.gpu.random(shape, layout, self.dtype, **named)

    def check(self, kernel, wanted, bound, layout="nchw", /, **fields):
        start = self.gpu.random if self.accumulate else self.gpu.output
        outputs = {name: start(np.shape(want), layout, self.dtype) for name, want in wanted.items()}
        self.gpu.call(kernel, accumulate=self.accumulate, **fields, **outputs)
        for name, output in outputs.items():
            before = output.values if self.accumulate else 0
            output.expect(wanted[name] + before, bound * max(1, np.abs(wanted[name]).max(initial=0)))


@pytest.mark.parametrize("pooling", ["max", "average"])
def test_pooling_of_random_shapes(gpu, way, rounds, pooling):
    rng = gpu.rng
    for case in range(6 * rounds if way.dtype == np.float32 and not way.accumulate else 2):
        rank, layout = 1 + case % 3, LAYOUTS[case % 2]
        kernel, stride, dilation = rng.integers(1, 6 - rank, rank), rng.integers(1, 4, rank), rng.integers(1, 3, rank)
        span = dilation * (kernel - 1) + 1
        before, after = rng.integers(span // 2 + 1, size=(2, rank))
        given = {"kernel": kernel, "stride": stride, "dilation": dilation, "pad_before": before, "pad_after": after}
        options = {name: values.tolist() for name, values in given.items()}
        options |= {"ceil_mode": bool(rng.integers(2)), "exclude_padding": bool(rng.integers(2))}
        shape = (2, rng.choice([1, 5, 8]), *(span + rng.integers(0, 9 - 2 * rank, rank)))
        distinct = rng.random(shape).reshape(*shape[:2], -1).argsort().reshape(shape) - 20
        x = gpu.tensor(distinct, layout, way.dtype)
        dy = way.random(gpu.output_shape("pool", x=x, **options), layout)

        def loss(x=x, dy=dy, options=options):
            y = np.nan_to_num(definitions.pool(x.values, pooling, **options), neginf=0)  # Of a window of padding.
            return (y * dy.values).reshape(*y.shape[:2], -1).sum(2)

        want = {"dx": numerical(loss, x.values, apart=2)}
        way.check("pool_backward", want, 8 * EPS, layout, x=x, dy=dy, pooling=pooling, **options)


def test_the_first_maximum_wins_and_nan_beats_all(gpu):
    x, dx = gpu.tensor([[[1, 3, 3, -np.inf, -np.inf, -np.inf, 9, np.nan, np.inf]]]), gpu.output((1, 1, 9))
    gpu.call("pool_backward", x=x, dy=gpu.tensor([[[1, 2, 3]]]), dx=dx, kernel=[3])
    dx.expect([[[0, 1, 0, 2, 0, 0, 0, 3, 0]]])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_in_place(gpu, activation):
    x, dy = gpu.random((2, 5, 7), "nhwc", spread=6), gpu.random((2, 5, 7))
    gpu.call("activate_backward", x=x, dy=dy, dx=dy, activation=activation)
    dy.expect(dy.values * slope(activation, x.values), 4 * EPS)


def test_relu_stops_an_infinite_gradient_where_it_is_off(gpu):
    """That of sqrt(relu(x)) is one. Each call below has ReLU's input equal to x."""
    x, dy, dx = gpu.tensor([[-1, 0, 4, -2]]), gpu.tensor([[np.inf, np.inf, 0.25, np.nan]]), gpu.output((1, 4))
    statistics = {"running_mean": gpu.tensor(np.zeros(4)), "running_variance": gpu.tensor(np.full(4, 0.5))}
    calls = {
        "activate_backward": {"x": x, "dx": dx},
        "gemm_backward": {"a": x, "b": gpu.tensor(np.eye(4)), "da": dx},
        "batch_norm_backward": {"x": x, "dx": dx, "epsilon": 0.5, **statistics},
    }
    for kernel, fields in calls.items():
        gpu.call(kernel, dy=dy, activation="relu", **fields)
        dx.expect([[0, 0, 0.25, 0]], EPS)
    weights = {"input_weights": [gpu.tensor(np.eye(4))], "hidden_weights": [gpu.tensor(np.zeros((4, 4)))]}
    gpu.call("rnn_backward", cell="relu", x=x, dy=dy, dx=dx, **weights)
    dx.expect([[0, 0, 0.25, 0]], EPS)


def test_an_activation(way):
    x, dy = way.random((3, 8), spread=3), way.random((3, 8))
    want = {"dx": dy.values * np.where(x.values > 0, 1, 0.25)}
    way.check("activate_backward", want, EPS, x=x, dy=dy, activation="leaky_relu", alpha=0.25)


def random_shapes(gpu, way, rounds, *awkward):
    if way.dtype != np.float32 or way.accumulate:
        return awkward[:1]
    return [*awkward, *(tuple(gpu.rng.integers(2, 7, 2 + case % 3).tolist()) for case in range(rounds))]


@pytest.mark.parametrize(("training", "activation"), [(True, "none"), (True, "silu"), (False, "tanh")])
def test_batch_norm(gpu, way, rounds, training, activation):
    for case, shape in enumerate(random_shapes(gpu, way, rounds, (3, 4, 2, 3), (37, 1))):
        layout, others = LAYOUTS[1 - case % 2], (0, *range(2, len(shape)))
        x, dy = way.random(shape, layout, mean=1), way.random(shape, layout)
        scale, shift, mean, variance = (way.random(shape[1:2], mean=centre) for centre in (0, 0, 0, 2))

        def loss(x=x, dy=dy, others=others, vectors=(scale, shift, mean, variance)):
            gain, offset, centre, spread = (per_channel(v.values, x.values.ndim) for v in vectors)
            z = definitions.standardise(x.values, others, 0.1)[0]
            z = z if training else (x.values - centre) / np.sqrt(spread + 0.1)
            return np.sum(ACTIVATIONS[activation](z * gain + offset) * dy.values)

        inputs = {"x": x, "scale": scale, "shift": shift}
        want = {f"d{name}": numerical(loss, tensor.values) for name, tensor in inputs.items()}
        options = {"running_mean": mean, "running_variance": variance, "training": training, "epsilon": 0.1}
        way.check("batch_norm_backward", want, 32 * EPS, layout, dy=dy, activation=activation, **inputs, **options)


@pytest.mark.parametrize("axes", [1, 2])
def test_layer_norm(gpu, way, rounds, axes):
    for shape in random_shapes(gpu, way, rounds, (3, 2, 12), (1, 131)):
        x, dy, scale = way.random(shape, mean=1), way.random(shape), way.random(shape[-axes:])

        def loss(x=x, dy=dy, scale=scale):
            return np.sum(definitions.standardise(x.values, tuple(range(-axes, 0)), 0.1)[0] * scale.values * dy.values)

        want = {"dx": numerical(loss, x.values), "dscale": numerical(loss, scale.values)}
        want["dshift"] = dy.values.reshape(-1, *scale.shape).sum(0)
        way.check("layer_norm_backward", want, 32 * EPS, x=x, scale=scale, dy=dy, axes=axes, epsilon=0.1)


@pytest.mark.parametrize(
    ("kernel", "shape", "layout", "spread"),
    [
        ("batch_norm", (6, 5, 63, 65), "nchw", 1e25),
        ("batch_norm", (1, 12, 96, 97), "nhwc", 1),
        ("layer_norm", (3, 350, 96), "nchw", 1),
    ],
)
def test_norms_large_enough_to_fold_their_sums(gpu, kernel, shape, layout, spread):
    """Along random directions. The squares of the largest values overflow."""
    batch = kernel == "batch_norm"
    x, scale = gpu.random(shape, layout, spread=spread, mean=spread), gpu.random((shape[1 if batch else -1],))
    dy = gpu.tensor(x.values / spread + gpu.rng.normal(size=shape), layout)
    dx, dscale = gpu.output(shape, layout), gpu.output(scale.shape)
    options = {"training": True, "activation": "tanh"} if batch else {}
    gpu.call(f"{kernel}_backward", x=x, scale=scale, dy=dy, dx=dx, dscale=dscale, **options)

    def loss():
        z = definitions.standardise(x.values, (0, 2, 3) if batch else -1)[0]
        return np.sum((np.tanh(z * per_channel(scale.values, 4)) if batch else z * scale.values) * dy.values)

    for tensor, gradient, size in ((x, dx, spread), (scale, dscale, 1)):
        direction, got = gpu.rng.normal(size=tensor.shape), size * gradient.read().astype(float)
        assert abs(np.sum(got * direction) - derivative(loss, tensor.values, size * direction)) < 1e-5 * np.linalg.norm(
            got
        )


def log_softmax(x, axis):
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


@pytest.mark.parametrize("logarithm", [False, True])
def test_softmax(gpu, way, rounds, logarithm):
    for case, shape in enumerate(random_shapes(gpu, way, rounds, (3, 8, 5), (2, 1))):
        axis, dy, x = 1 - case % 2 * 2, way.random(shape), gpu.rng.normal(size=shape)

        def forward(x=x, axis=axis):
            return log_softmax(x, axis) if logarithm else np.exp(log_softmax(x, axis))

        want = {"dx": numerical(lambda dy=dy, forward=forward: np.sum(forward() * dy.values), x)}
        y = gpu.tensor(forward(), "nhwc")
        way.check("softmax_backward", want, 16 * EPS, y=y, dy=dy, axis=axis, logarithm=logarithm)


@pytest.mark.parametrize(("smoothing", "total"), [(0, False), (0.25, True)])
def test_cross_entropy(gpu, way, rounds, smoothing, total):
    for case, shape in enumerate(random_shapes(gpu, way, rounds, (9, 10), (2, 5, 3, 2))):
        x, labels = (
            way.random(shape, LAYOUTS[case % 2], spread=5),
            gpu.rng.integers(shape[1], size=shape[:1] + shape[2:]),
        )
        labels.flat[1] = -100

        def loss(x=x, labels=labels):
            logarithms = np.moveaxis(log_softmax(x.values, 1), 1, -1)[labels >= 0]
            picked = logarithms[np.arange(len(logarithms)), labels[labels >= 0]]
            return (np.sum if total else np.mean)(-(1 - smoothing) * picked - smoothing * logarithms.mean(1))

        options = {"labels": gpu.tensor(labels, dtype=np.int32), "label_smoothing": smoothing, "sum": total, "scale": 4}
        way.check("cross_entropy", {"loss": loss(), "dx": 4 * numerical(loss, x.values)}, 16 * EPS, x=x, **options)


def test_cross_entropy_of_masked_ignored_and_unknown_classes(gpu):
    x, loss, dx = gpu.tensor([[1e4, -np.inf, 1e4], [np.nan, 0, np.inf]]), gpu.output(()), gpu.output((2, 3))
    gpu.call("cross_entropy", x=x, labels=gpu.tensor([2, -1], dtype=np.int32), loss=loss, dx=dx)
    loss.expect(np.log(2), 4 * EPS)
    dx.expect([[0.5, 0, -0.5], [0, 0, 0]], 4 * EPS)
    for labels in ([3, -1], [-1, -1]):
        gpu.call("cross_entropy", x=x, labels=gpu.tensor(labels, dtype=np.int32), loss=loss, dx=dx)
        loss.expect(np.nan)
    dx.expect(np.zeros((2, 3)))


def test_empty_batches(gpu):
    x, dx, dscale, loss = gpu.random((0, 3, 4)), gpu.output((0, 3, 4)), gpu.output((3,)), gpu.output(())
    gpu.call("batch_norm_backward", x=x, dy=x, dx=dx, dscale=dscale, training=True)
    dscale.expect(np.zeros(3))
    gpu.call("cross_entropy", x=x, labels=gpu.tensor(np.zeros((0, 4)), dtype=np.int32), loss=loss, dx=dx, sum=True)
    loss.expect(0)
    gpu.call("layer_norm_backward", x=x, dy=x, dx=dx)
    gpu.call("softmax_backward", y=x, dy=x, dx=dx)
    gpu.call("pool_backward", x=x, dy=x, dx=dx, kernel=[1])


X = (2, 3, 4)


@pytest.mark.parametrize(
    ("kernel", "fields", "cause"),
    [
        ("pool_backward", {"x": X, "dy": X, "dx": X, "kernel": [2]}, r"dy has .*, expected \[2, 3, 2\]"),
        ("pool_backward", {"dy": (2, 3, 2), "dx": X, "kernel": [2]}, "a maximum needs x"),
        ("activate_backward", {"x": X, "dy": (2, 3), "dx": X}, "dy has the shape"),
        ("activate_backward", {"x": X, "dy": X, "dx": X, "reserved": 1}, "reserved"),
        ("batch_norm_backward", {"x": X, "dy": X, "dx": X}, "running_mean and running_variance are needed"),
        ("batch_norm_backward", {"x": X, "dy": X, "dscale": (4,), "training": 1}, "dscale has the shape"),
        ("layer_norm_backward", {"x": X, "dy": X, "dshift": (3,)}, "dshift has the shape"),
        ("layer_norm_backward", {"x": X, "dy": X}, "every output is NULL"),
        ("softmax_backward", {"y": X, "dy": X, "dx": X, "axis": 3}, "no axis 3"),
        ("cross_entropy", {"x": X, "labels": (2, 3), "dx": X}, r"labels has .*, expected \[2, 4\]"),
        ("cross_entropy", {"x": X, "labels": (2, 4), "loss": (2,)}, "expected one element"),
        ("cross_entropy", {"x": X, "labels": (2, 4), "dx": X, "label_smoothing": 2}, "label_smoothing is 2"),
    ],
)
def test_refusals(gpu, kernel, fields, cause):
    shapes = {name: value for name, value in fields.items() if isinstance(value, tuple)}
    tensors = {
        name: gpu.random(shape, dtype=np.int32 if name == "labels" else np.float32) for name, shape in shapes.items()
    }
    with pytest.raises(wgnn.Error, match=cause):
        gpu.call(kernel, **fields | tensors)
