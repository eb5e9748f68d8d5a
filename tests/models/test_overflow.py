"""f16 never overflows in silence: the layer moves to f32, and the run is repeated."""

import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, counter, oracle

import wgnn

pytestmark = pytest.mark.usefixtures("needs_f16")


def stored(g, x):
    return g.MatMul(g.Relu(g.MatMul(x, g.normal(16, 16, scale=2e4), name="large")), g.normal(16, 16, scale=1e-3))


def weights(g, x):
    return g.MatMul(g.Mul(g.Tanh(x), 1e-3), g.normal(16, 16, scale=1e5), name="large")


def convolved_input(g, x):
    image = g.Reshape(g.input(g.normal(32, 16, scale=1e5)), [1, 8, 8, 8])
    return g.conv(g.Conv(image, g.normal(16, 8, 3, 3, scale=1e-3), name="large"), 16, 4)


def attention_input(g, x):
    scores = g.Softmax(g.MatMul(x, g.Transpose(x)))
    return g.Mul(g.MatMul(scores, g.input(g.normal(32, 16, scale=1e5)), name="large"), 1e-3)


def residual(g, x):
    x = g.Mul(x, 1e4)
    for _ in range(6):
        x = g.Add(x, g.MatMul(g.LayerNormalization(x, np.ones(16)), g.normal(16, 16, scale=5e3)))
    return g.LayerNormalization(x, np.ones(16))


def across_a_readback(g, x):
    large = g.MatMul(x, g.normal(16, 16, scale=2e4), name="large")
    return g.Compress(
        g.MatMul(large, g.normal(16, 16, scale=1e-3)), g.Greater(g.ReduceMax(x, axes=[1], keepdims=0), 1.5), axis=0
    )


@pytest.mark.parametrize("build", [stored, weights, convolved_input, attention_input, residual, across_a_readback])
def test_layer_is_promoted_and_remembered(device, build):
    g = Graph()
    y = build(g, g.input(g.normal(32, 16)))
    for _ in range(2):  # The second model must not take the first one's overflowed weights.
        model = g.load(device, y, precision="f16")
        assert_close(model.run(g.feeds), oracle(g.model(y), g.feeds), 1e-2)
    # Whether a kernel rounds an input that is f32 depends on the adapter.
    assert build in (residual, attention_input, convolved_input) or "large" in model.promoted_layers()
    assert len(model.promoted_layers()) <= 3
    before = counter(device, "TRACES")
    assert_close(model.run(g.feeds), oracle(g.model(y), g.feeds), 1e-2)
    assert counter(device, "TRACES") == before


def test_infinity_and_nan_that_come_in_promote_nothing(device):
    g = Graph()
    x = g.normal(8, 16)
    x[0, 0], x[1, 1] = np.inf, np.nan
    model = g.load(device, g.MatMul(g.MatMul(g.input(x), g.normal(16, 16)), g.normal(16, 16)), precision="f16")
    assert np.isfinite(model.run(g.feeds)[0]).all(axis=1).tolist() == [False] * 2 + [True] * 6
    assert model.promoted_layers() == []


@pytest.mark.parametrize(
    ("value", "overflows"),
    [
        (65519.996, False),
        (65520, True),
        (-65520, True),
        (3.4e38, True),
        (-np.inf, False),
        (1e-40, False),
        (-0.0, False),
    ],
)
def test_overflow_starts_where_rounding_gives_an_infinity_and_hides_behind_none(device, value, overflows):
    g = Graph()
    x = np.zeros((2, 8), np.float32)
    x[0, :3] = np.inf, np.nan, value
    model = g.load(device, g.Softmax(g.Transpose(g.CumSum(g.Neg(g.input(x)), 0))), precision="f16")
    model.run(g.feeds)
    assert bool(model.promoted_layers()) == overflows


def test_float16_output_that_cannot_hold_its_value_is_infinite(device):
    g = Graph()
    model = g.load(device, g.Mul(g.input(np.float16([300, 3])), np.float16(300), name="square"))
    assert model.run(g.feeds)[0].tolist() == [np.inf, 900]
    assert model.promoted_layers() == ["square"]


def test_repeat_reaches_all_that_used_the_first_attempt(device):
    g, after = Graph(), Graph()
    x = g.input(g.normal(32, 16), "x")
    total = g.Add(g.input(np.zeros((32, 16), np.float32), "total"), y := stored(g, x))
    z = after.Neg(after.input(g.feeds["x"]))
    wanted, small = oracle(g.model(y), g.feeds)[0], g.feeds["x"] * np.float32(1e-3)
    for use in ("model", "kernel", "upload"):
        first, second = g.load(device, y, total, precision="f16"), after.load(device, z)
        first.bind_state("total", total)
        first.run(g.feeds | {"x": small})
        tensor = wgnn.Tensor(g.feeds["x"], device)
        early = first.submit({"x": tensor}, on_device=[y]).tensor(y)
        if use == "upload":
            tensor.upload(small)
        got = wgnn.functional.relu(early) if use == "kernel" else second.submit([early], on_device=True).tensor(z)
        last = first.submit({"x": small}, [total], on_device=True).tensor(total)
        assert_close([got.numpy()], [np.maximum(wanted, 0) if use == "kernel" else -wanted], 1e-2)
        assert_close([last.numpy()], [np.float32(1.002) * wanted], 1e-2)


def test_overflow_in_a_late_iteration_of_a_loop(device):
    g, body = Graph(), Graph(prefix="body")
    _, _, x = body.input(0), body.input(True), body.input(np.ones((4, 4), np.float32))
    after = body.MatMul(body.MatMul(x, 4 * np.eye(4)), np.eye(4))
    y = g.Loop(
        "",
        True,
        g.input(np.ones((4, 4), np.float32)),
        body=body.graph(body.Less(body.ReduceMax(after, keepdims=0), 1e7), after),
    )
    assert np.unique(g.load(device, y, precision="f16").run(g.feeds)[0]).tolist() == [4.0**12]


def test_tiler_promotes_too_and_writes_each_cell_once(device):
    g = Graph()
    image = np.ones((1, 96, 96), np.float32)
    image[:, 70:] = 500
    large = g.Conv(g.input(image[None]), np.full((4, 1, 1, 1), 256.0), name="large")
    y = g.Conv(large, np.full((1, 4, 1, 1), 1 / 1024))
    model = g.load(device, y, precision="f16")
    total = np.zeros_like(image)

    def read(reader, rect, pixels, mask):
        pixels[...] = image[:, rect[0], rect[1]]

    def write(rect, pixels):
        total[:, rect[0], rect[1]] += pixels

    wgnn.Tiler(model, image.shape, image.dtype, tile=32, batch=1).run(read, write)
    assert_close([total], [image], 1e-3)
    assert "large" in model.promoted_layers()


def test_float16_file(device, cases):
    folder = cases / "overflow" / "f16_residual_overflow"
    model = wgnn.Model(folder / "model.onnx", device)
    for data in sorted(folder.glob("test_data_set_*")):
        given, wanted = (
            [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(data.glob(f"{kind}_*.pb"))]
            for kind in ("input", "output")
        )
        assert_close(model.run(given), wanted, 1e-2)
    assert model.promoted_layers()
