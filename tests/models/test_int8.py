"""Statically quantised layers give the same answers on int8 tensor cores, by dot products, and without either."""

import os
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from graphs import Graph, dispatches, oracle
from onnxruntime import quantization

import wgnn


@pytest.fixture(autouse=True)
def on_software_adapters_too(monkeypatch):
    monkeypatch.setenv("WGNN_EMULATE_INT8", "1")


def open_without(backend, *paths):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WGNN_DISABLE", ",".join([os.environ.get("WGNN_DISABLE", ""), *paths]))
        return wgnn.Device(backend=backend)


@pytest.fixture(scope="module", params=["int8", "int8_dots"])
def path(request):
    return request.param


@pytest.fixture(scope="module")
def device(device, backend, path):
    """Dot products are for a device without tensor cores."""
    if path == "int8":
        yield device
    elif not device.adapter.matrix_shape:
        pytest.skip("without tensor cores, the device's own path is that of dot products")
    else:
        with open_without(backend, "tensor_cores") as without:
            yield without


@pytest.fixture(scope="module")
def has_int8(device, backend):
    """Whether the device has the path that suits it, which is when that can be switched off."""
    path = "int8" if device.adapter.matrix_shape else "int8_dots"
    with open_without(backend, path) as other:
        return f"{path}: named" in other.adapter.switched_off


def int8_layers(model):
    return sum(kernel.endswith(" int8") for kernel in dispatches(model))


def codes(g, dtype, *shape):
    return g.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def middle(dtype):
    return 128 if dtype == np.uint8 else 0


def weights(g, *shape, axis=0, dtype=np.int8):
    """With scales that are powers of two, all the arithmetic is exact, and the codes have to be equal."""
    terms = np.prod(shape) / shape[axis]
    scale = 2.0 ** -(g.random.integers(6, 8, shape[axis]) + int(np.log2(terms) / 2))
    return g.DequantizeLinear(codes(g, dtype, *shape), scale, np.full(shape[axis], middle(dtype), dtype), axis=axis)


def qdq(g, x, dtype, zero, scale=2.0**-5):
    factors = [np.float32(scale), dtype(zero + middle(dtype))]
    return g.DequantizeLinear(g.QuantizeLinear(x, *factors), *factors)


@pytest.mark.parametrize(
    ("dtype", "image", "filters", "attributes"),
    [
        (np.int8, (2, 3, 17, 19), (24, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
        (np.uint8, (1, 32, 9, 7), (21, 32, 3, 3), {"pads": [1, 2, 0, 1], "dilations": [2, 1]}),
        (np.uint8, (3, 13, 25), (70, 13, 1), {}),
        (np.int8, (1, 8, 4, 5, 3), (12, 8, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1]}),
    ],
)
def test_convolutions_in_both_forms(device, has_int8, dtype, image, filters, attributes):
    g = Graph()
    x = qdq(g, g.input(g.normal(*image)), dtype, -23)
    y = qdq(g, g.Conv(x, weights(g, *filters, dtype=dtype), **attributes), dtype, 11)
    given = [g.input(codes(g, dtype, *image)), np.float32(0.25), dtype(77)]
    scales, bias = 2.0 ** -g.random.integers(7, 10, filters[0]), np.arange(filters[0], dtype=np.int32) * 301
    w = [codes(g, np.int8, *filters), scales, np.zeros(filters[0], np.int8)]
    z = g.QLinearConv(*given, *w, np.float32(0.5), dtype(99), bias, **attributes)
    assert int8_layers(g.check(device, y, z, tolerance=0)) == 2 * has_int8


def test_matmuls_in_both_forms(device, has_int8):
    g = Graph()
    x = qdq(g, g.input(g.normal(2, 19, 100)), np.uint8, 5)
    y = qdq(g, g.MatMul(x, weights(g, 100, 75, axis=1)), np.int8, -128)
    flat = qdq(g, g.Flatten(y, axis=2), np.int8, -128)
    y = g.Gemm(flat, weights(g, 64, 75), np.arange(64) / 8, transB=1)
    given = [g.input(codes(g, np.uint8, 11, 48)), np.float32(0.25), np.uint8(200)]
    z = g.QLinearMatMul(*given, codes(g, np.int8, 48, 40), np.float32(2**-8), np.int8(0), np.float32(0.5), np.uint8(9))
    assert int8_layers(g.check(device, y, z, tolerance=0)) == 3 * has_int8


def test_a_batch_whose_rows_lie_apart(device, has_int8):
    g = Graph()
    x = qdq(g, g.Transpose(g.input(g.normal(9, 3, 32)), perm=[1, 0, 2]), np.int8, 5)
    assert int8_layers(g.check(device, g.MatMul(x, weights(g, 32, 24, axis=1)), tolerance=0)) == has_int8


@pytest.mark.parametrize(("terms", "fits"), [(2**16 - 2**13, True), (2**16 + 16, False)])
def test_long_sums_are_exact(device, has_int8, terms, fits):
    g = Graph()
    a, b = codes(g, np.uint8, 9, terms) | 0xF0, codes(g, np.int8, terms, 8) & 7 | np.int8(-128)
    model = g.load(device, g.MatMulInteger(g.input(a), b, np.uint8(3)))
    wanted = (a.astype(np.int64) - 3) @ b
    assert wanted.max() < -(2**30)
    np.testing.assert_array_equal(model.run(g.feeds)[0], wanted)
    assert int8_layers(model) == (fits and has_int8)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_residual_network_keeps_to_bytes(device, has_int8, dtype):
    def layer(x, *filters, zero):
        bias = g.random.integers(-9, 9, filters[0]) / 16
        return qdq(g, g.Conv(x, weights(g, *filters), bias, pads=[filters[2] // 2] * 4), dtype, zero)

    g = Graph()
    x = layer(qdq(g, g.input(g.normal(2, 3, 12, 10)), dtype, 3), 16, 3, 3, 3, zero=-128)
    x = qdq(g, g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), dtype, -128)
    x = qdq(g, g.Add(layer(x, 32, 16, 3, 3, zero=7), layer(x, 32, 16, 1, 1, zero=-9)), dtype, -128, 2**-4)
    x = qdq(g, g.Relu(g.Add(layer(x, 32, 32, 1, 1, zero=1), x)), dtype, 0, 2**-4)
    model = g.check(device, g.Conv(x, weights(g, 10, 32, 1, 1)), tolerance=0)
    if has_int8:
        assert (int8_layers(model), len(dispatches(model))) == (5, 7)  # With the input's quantisation and the pool.
        assert model.profile()[0].bytes == 2 * 3 * 12 * 10 * (4 + 1)


@pytest.mark.parametrize("channels", [16, 7])
@pytest.mark.parametrize(
    "window", [{"kernel_shape": [3, 3], "pads": [1] * 4}, {"kernel_shape": [9, 8], "pads": [7] * 4}]
)
def test_maxima_of_codes(device, has_int8, channels, window):
    """Most codes are the lowest, so that many windows hold nothing else."""
    g = Graph()
    x = qdq(g, g.input(g.normal(2, 16, 9, 10)), np.int8, 0)
    x = qdq(g, g.Conv(x, weights(g, channels, 16, 1, 1), np.full(channels, -5.0)), np.int8, 0)
    assert int8_layers(g.check(device, g.MaxPool(x, **window), tolerance=0)) == has_int8


def test_other_layers_read_and_write_the_codes(device, has_int8):
    g = Graph()
    x = qdq(g, g.input(g.normal(1, 16, 6, 5)), np.uint8, -40)
    factors = [np.float32(2**-5), np.uint8(100)]
    stored = g.QuantizeLinear(g.Conv(x, weights(g, 16, 16, 1, 1)), *factors)
    x = g.DequantizeLinear(stored, *factors)
    grouped = qdq(g, g.Conv(x, weights(g, 16, 1, 3, 3), group=16, pads=[1] * 4), np.uint8, 0)
    asymmetric = g.DequantizeLinear(codes(g, np.int8, 8, 16, 1, 1), 2**-9, np.int8(5))
    joined = qdq(g, g.Concat(x, grouped, g.Conv(x, asymmetric), axis=1), np.int8, 2, 2**-4)
    pooled = g.DequantizeLinear(g.MaxPool(stored, kernel_shape=[2, 2]), *factors)
    last = [g.Conv(v, weights(g, 8, channels, 1, 1)) for v, channels in [(joined, 40), (grouped, 16), (pooled, 16)]]
    assert int8_layers(g.check(device, stored, x, g.Transpose(x), *last, tolerance=0)) == 4 * has_int8


def test_the_path_can_be_switched_off(backend, monkeypatch):
    monkeypatch.setenv("WGNN_DISABLE", "int8,int8_dots")
    g = Graph()
    y = g.Conv(qdq(g, g.input(g.normal(1, 16, 6, 5)), np.int8, 9), weights(g, 8, 16, 1, 1))
    with wgnn.Device(backend=backend) as device:
        assert int8_layers(g.check(device, y, tolerance=0)) == 0


@pytest.mark.parametrize(("form", "activations"), [("QDQ", "QInt8"), ("QOperator", "QUInt8")])
def test_what_onnx_runtime_quantises(device, has_int8, tmp_path, form, activations):
    g = Graph()
    x = g.Relu(g.conv(g.input(g.normal(10, 3, 12, 12), shape=[10, 3, 12, 12]), 3, 16, 3))
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    x = g.Relu(g.Add(g.conv(g.Relu(g.conv(x, 16, 32, 3)), 32, 48), g.conv(x, 16, 48)))
    y = g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.normal(100, 48), g.normal(100), transB=1)
    original = g.model(y)
    original.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [10, 100]))
    onnx.save(original, tmp_path / "float.onnx")
    options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[activations]}
    path = tmp_path / "int8.onnx"
    samples = SimpleNamespace(get_next=partial(next, iter([g.feeds]), None))
    quantization.quantize_static(tmp_path / "float.onnx", path, samples, per_channel=True, **options)
    model = wgnn.Model(path, device)
    got, theirs, floats = model.run(g.feeds)[0], oracle(str(path), g.feeds)[0], oracle(original, g.feeds)[0]
    assert np.abs(got - floats).mean() < 1.1 * np.abs(theirs - floats).mean()
    assert int8_layers(model) == 5 * has_int8
    assert not has_int8 or len(dispatches(model)) <= 10
