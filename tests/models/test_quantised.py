"""Quantised operators give the right answers while their weights stay packed."""

import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches, oracle
from onnx import TensorProto, helper

import wgnn

MICROSOFT = {"domain": "com.microsoft"}


def pack(codes, bits):
    """Fills bytes along the last axis, from the lowest bit."""
    each = 8 // bits
    padded = np.pad(codes.astype(np.int64) % 2**bits, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return (padded.reshape(*codes.shape[:-1], -1, each) << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


def integers(g, dtype, *shape):
    return g.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def nibbles(g, values, signed):
    name = f"nibbles{len(g.weights)}"
    kind = TensorProto.INT4 if signed else TensorProto.UINT4
    g.weights.append(helper.make_tensor(name, kind, values.shape, pack(values.ravel(), 4).tobytes(), raw=True))
    return name


def nbits(g, x, k, n, bits=4, block=32, zeros=None, dtype=np.float32, bias=""):
    """A MatMulNBits of random weights, and the matrix that they stand for."""
    blocks = -(-k // block)
    codes = g.random.integers(0, 2**bits, (n, blocks, block))
    scales = (g.normal(n, blocks) * k**-0.5 / 2**bits).astype(dtype)
    zero = g.random.integers(0, 2**bits, (n, blocks)) if zeros else np.full((n, blocks), 2 ** (bits - 1))
    if zeros == "floats":
        zero = (zero + 0.3).astype(dtype)
    given = {None: "", "packed": pack(zero, bits), "floats": zero}[zeros]
    y = g.MatMulNBits(x, pack(codes, bits), scales, given, "", bias, K=k, N=n, bits=bits, block_size=block, **MICROSOFT)
    return y, ((codes - zero[..., None].astype(float)) * scales[..., None]).reshape(n, -1)[:, :k].T


def is_packed(kernel):
    return "packed" in kernel or "-int" in kernel


@pytest.mark.parametrize(
    ("bits", "block", "zeros", "k", "n", "dtype"),
    [
        (4, 32, None, 192, 72, np.float32),
        (4, 16, "packed", 75, 131, np.float16),
        (4, 128, "floats", 300, 40, np.float32),
        (2, 16, "packed", 170, 13, np.float32),
        (2, 64, "floats", 128, 200, np.float16),
        (8, 256, "packed", 600, 19, np.float32),
        (8, 32, None, 40, 128, np.float16),
    ],
)
def test_matmul_nbits(device, bits, block, zeros, k, n, dtype):
    g = Graph()
    bias = g.normal(n, scale=0.1).astype(dtype)
    y, w = nbits(g, g.input(np.zeros((1, 1, k), dtype)), k, n, bits, block, zeros, dtype, bias)
    model = g.load(device, y)
    for rows in (1, 7, 37):
        x = g.normal(1, rows, k).astype(dtype)
        assert_close(model.run([x]), [(x @ w + bias).astype(dtype)], 2e-3 if dtype == np.float16 else 1e-5)
        assert is_packed([name for name in dispatches(model) if name != "narrow-float16"][-1])


def test_matmul_nbits_means_what_onnx_runtime_takes_it_to(device):
    g = Graph()
    x = g.input(g.normal(3, 96))
    outputs = [nbits(g, x, 96, 24, bits, 32, zeros)[0] for bits, zeros in [(4, None), (4, "packed"), (8, "packed")]]
    weights = [integers(g, np.uint8, 24, 3, 16), g.normal(72), integers(g, np.uint8, 48)]
    shape = {"K": 96, "N": 24, "bits": 4, "block_size": 32, **MICROSOFT}
    g.check(device, *outputs, g.MatMulNBits(x, *map(g.input, weights), **shape))


def test_group_index_names_the_block_of_each_row(device):
    g = Graph()
    x, codes, scales = g.normal(3, 96), g.random.integers(0, 16, (24, 96)), g.normal(24, 3)
    order = g.random.permutation(np.arange(96, dtype=np.int32) // 32)
    y = g.MatMulNBits(g.input(x), pack(codes, 4), scales, "", order, K=96, N=24, bits=4, block_size=32, **MICROSOFT)
    assert_close(g.load(device, y).run(g.feeds), [x @ ((codes - 8) * scales[:, order]).T.astype(np.float32)])


@pytest.mark.parametrize(("signed", "axis", "block", "k"), [(True, 0, 32, 75), (False, 1, 0, 64), (True, 1, 4, 24)])
def test_int4_constants(device, signed, axis, block, k):
    g = Graph(21)
    low = -8 if signed else 0
    shape = [k, 7]
    shape[axis] = -(-shape[axis] // (block or 1))
    shape = shape if block else [7]
    codes, zero = (nibbles(g, g.random.integers(low, low + 16, size), signed) for size in ([k, 7], shape))
    w = g.DequantizeLinear(codes, g.normal(*shape), zero, axis=axis, block_size=block)
    model = g.check(device, g.MatMul(g.input(g.normal(11, k)), w))
    assert is_packed(dispatches(model)[-1]) == (block != 4)  # Blocks across the columns have to be expanded.


@pytest.mark.parametrize("options", [{}, {"precision": "f16", "tolerance": 1e-2}])
def test_int8_constants_in_convolutions_and_gemm(device, options):
    def weights(*shape):
        scale = np.abs(g.normal(shape[0])) / 128 / np.prod(shape[1:]) ** 0.5
        return g.DequantizeLinear(integers(g, np.int8, *shape), scale, integers(g, np.int8, shape[0]) // 8, axis=0)

    g = Graph()
    x = g.Relu(g.Conv(g.input(g.normal(9, 23, 6, 5)), weights(48, 23, 3, 3), g.normal(48), pads=[1] * 4))
    x = g.Conv(g.Conv(x, weights(30, 48, 2, 2), strides=[2, 1]), weights(144, 30, 1, 1))
    x = g.Conv(x, weights(48, 48, 3, 1), group=3)
    model = g.check(device, g.Gemm(g.Flatten(x), weights(33, 192), transB=1), **options)
    assert sum(map(is_packed, dispatches(model))) == 5


@pytest.mark.parametrize("kind", ["int4", "uint4", "bytes of 4", "bytes of 8"])
def test_gather_block_quantized(device, kind):
    g = Graph(21)
    bits, low = 8 if kind == "bytes of 8" else 4, -8 if kind == "int4" else 0
    codes, zero = (g.random.integers(low, low + 2**bits, (133, size)) for size in (64, 4))
    codes, zero = (pack(v, bits) if "bytes" in kind else nibbles(g, v, low < 0) for v in (codes, zero))
    index = g.input(np.array([[0, 132, 5], [-1, 64, 7]]))
    outputs = [
        g.GatherBlockQuantized(codes, index, g.normal(133, 4), given, bits=bits, block_size=16, **MICROSOFT)
        for given in (zero, "")
    ]
    model = g.check(device, *outputs)
    assert dispatches(model).count(f"gather-int{bits}") == 2
    with pytest.raises(wgnn.Error, match="out of range"):
        model.run([np.array([[133]])])


def test_gather_of_codes(device):
    g = Graph()
    table, index = integers(g, np.int8, 101, 61), g.input(np.array([3, 60, -2]))
    model = g.check(device, g.Gather(table, index), g.Gather(table, index, axis=1))
    assert dispatches(model).count("gather-int8") == 2


def test_weights_take_little_more_than_their_file(device):
    g = Graph(21)
    codes, scales = integers(g, np.uint8, 2048, 16, 16), g.normal(2048, 16)
    table = g.Reshape(shared := g.constant(codes), [2048, 256])
    x = g.GatherBlockQuantized(table, g.input(np.arange(1)), scales := g.constant(scales), block_size=32, **MICROSOFT)
    x = g.MatMul(x, g.DequantizeLinear(integers(g, np.int8, 512, 512), 0.01))
    y = g.MatMulNBits(x, shared, scales, K=512, N=2048, bits=4, block_size=32, **MICROSOFT)
    with wgnn.Device(backend=device.adapter.backend) as fresh:
        g.load(fresh, g.Identity(g.inputs[0].name)).run(g.feeds)  # The device's staging buffers.
        before, model = fresh.counter("bytes"), g.load(fresh, y)
        for tokens in (np.arange(1), np.arange(9)):
            assert_close(model.run([tokens]), oracle(g.model(y), {"x0": tokens}))
        activations = 2 * 10 * 2048 * 4
        assert fresh.counter("bytes") - before - activations < 1.1 * g.model(y).ByteSize()


@pytest.mark.parametrize("constant", [True, False])
def test_integer_sums_are_exact(device, constant):
    g = Graph()
    a, b = integers(g, np.uint8, 19, 2100) | 0xE1, integers(g, np.int8, 2100, 21) | np.int8(-128)
    zero = integers(g, np.int8, 21) | 0x70 & 0x7F
    wanted = (a.astype(np.int64) - 3) @ (b.astype(np.int64) - zero)
    assert np.abs(wanted).max() > 2**26
    inputs = [g.input(a), g.constant(b) if constant else g.input(b), np.uint8(3), zero]
    sums, floats = g.MatMulInteger(*inputs), g.Cast(g.MatMulInteger(*inputs), to=TensorProto.FLOAT)
    got = g.load(device, sums, floats, precision="f16").run(g.feeds)
    np.testing.assert_array_equal(got[0], wanted)
    np.testing.assert_array_equal(got[1], wanted.astype(np.float32))


@pytest.mark.parametrize("group", [1, 2, 48])
def test_conv_integer(device, group):
    g = Graph()
    x, w = integers(g, np.uint8, 2, 48, 5, 6) | 0xF0, integers(g, np.uint8, 48, 48 // group, 3, 3) | 0xF0
    inputs, attributes = [g.input(x), w, np.uint8(7), np.uint8(2)], {"pads": [1, 0, 1, 2], "group": group}
    floats = g.Cast(g.ConvInteger(*inputs, **attributes), to=TensorProto.FLOAT)
    model = g.check(device, g.ConvInteger(*inputs, **attributes), floats, tolerance=0)
    assert any("depthwise" in kernel for kernel in dispatches(model)) == (group == 48)


def quantised(g, dtype, *shape, scale=0.05):
    return [g.input(integers(g, dtype, *shape)), np.float32(scale), integers(g, dtype) // 2 + dtype(9)]


def per_channel(g, channels, *shape):
    return [integers(g, np.int8, *shape) // 2, 0.002 * (1 + np.abs(g.normal(channels))), np.zeros(channels, np.int8)]


U8 = [np.float32(0.1037), np.uint8(120)]
REQUANTISED = {
    "QLinearMatMul": lambda g: ([*quantised(g, np.uint8, 2, 9, 70), *per_channel(g, 66, 70, 66), *U8], {"domain": ""}),
    "QLinearConv": lambda g: (
        [*quantised(g, np.uint8, 1, 20, 7, 7), *per_channel(g, 24, 24, 20, 3, 3), *U8, np.arange(24, dtype="i4") * 99],
        {"strides": [2, 1], "domain": ""},
    ),
    "QLinearConv channels last": lambda g: (
        [*quantised(g, np.uint8, 1, 5, 6, 4), *per_channel(g, 8, 8, 4, 3, 3), *U8],
        {"channels_last": 1},
    ),
    "QGemm": lambda g: (
        [*quantised(g, np.uint8, 70, 3), *per_channel(g, 66, 66, 70), np.arange(66, dtype="i4") * 99, *U8],
        {"transA": 1, "transB": 1, "alpha": 0.5},
    ),
    "QLinearAdd": lambda g: ([*quantised(g, np.uint8, 4, 5), *quantised(g, np.uint8, 5, scale=0.031), *U8], {}),
    "QLinearMul": lambda g: ([*quantised(g, np.int8, 4, 5), *quantised(g, np.int8, 4, 1), 0.31, np.int8(3)], {}),
    "QLinearSigmoid": lambda g: ([*quantised(g, np.uint8, 40), 1 / 256, ""], {}),
    "QLinearLeakyRelu": lambda g: ([*quantised(g, np.uint8, 40), *U8], {"alpha": 0.2}),
    "QLinearAveragePool": lambda g: (
        [*quantised(g, np.uint8, 1, 5, 6, 3), *U8],
        {"kernel_shape": [3, 2], "channels_last": 1},
    ),
    "QLinearGlobalAveragePool": lambda g: ([*quantised(g, np.uint8, 2, 3, 5, 5), *U8], {}),
    "QLinearSoftmax": lambda g: ([*quantised(g, np.uint8, 2, 3, 4), 1 / 256, np.uint8(0)], {"axis": 1, "opset": 11}),
    "QLinearConcat": lambda g: ([*U8, *quantised(g, np.uint8, 2, 3), *quantised(g, np.uint8, 2, 5)], {"axis": 1}),
    "QLinearWhere": lambda g: (
        [g.input(g.normal(9) > 0), *quantised(g, np.uint8, 9), *quantised(g, np.uint8, 9, scale=0.07), *U8],
        {},
    ),
}


@pytest.mark.parametrize("name", REQUANTISED)
def test_requantising_operators(device, name):
    g = Graph()
    inputs, attributes = REQUANTISED[name](g)
    g.check(device, getattr(g, name.split()[0])(*inputs, **MICROSOFT | attributes))


def test_float16_rounds_with_a_scale_for_each_channel(device):
    """The codes are worked out here, since ONNX Runtime's are truncated."""
    g = Graph(opset=21)
    x = np.float16([[[0.2, -0.2, 0.13], [-1.13, 0.86, 2.9]]])
    codes = g.QuantizeLinear(g.input(x), np.float16([0.11, 0.3]), np.uint8([5, 17]), axis=1)
    assert g.load(device, codes).run(g.feeds)[0].tolist() == [[[7, 3, 6], [13, 20, 27]]]


def test_qlinear_reduce_mean(device):
    g = Graph()
    x = integers(g, np.uint8, 3, 7)
    y = g.QLinearReduceMean(g.input(x), 0.05, np.uint8(9), *U8, axes=[1], keepdims=0, **MICROSOFT)
    wanted = np.round((x.mean(1) - 9) * 0.05 / U8[0]) + U8[1]
    np.testing.assert_array_equal(g.load(device, y).run(g.feeds)[0], wanted)


@pytest.mark.parametrize("shape", [(3, 70), (2, 61, 70), (0, 70)])
def test_dynamic_quantisation(device, shape):
    g = Graph()
    x, (w, scale, zero), bias = g.input(g.normal(*shape) + 0.5), per_channel(g, 66, 70, 66), g.normal(66)
    codes, step, middle = g.DynamicQuantizeLinear(x, outputs=3)
    sums = g.Cast(g.MatMulInteger(codes, w, middle, zero), to=TensorProto.FLOAT)
    y = g.Add(g.Mul(sums, g.Mul(step, scale)), bias)
    model = g.check(device, y, tolerance=1e-6)
    assert len(dispatches(model)) <= 3
    fused = g.MatMulIntegerToFloat(codes, w, step, scale, middle, zero, bias, **MICROSOFT)
    g.check(device, codes, step, middle, fused, g.DynamicQuantizeMatMul(x, w, scale, zero, bias, **MICROSOFT))


@pytest.mark.parametrize("shape", [(2,), (2, 20)])
def test_dynamic_quantize_lstm(device, shape):
    g = Graph()
    w, r = integers(g, np.int8, 2, 6, 20) // 2, integers(g, np.int8, 2, 5, 20) // 2
    factors = [v for _ in "wr" for v in (0.005 + g.normal(*shape, scale=1e-3), np.zeros(shape, np.int8))]
    inputs = [g.input(g.normal(4, 3, 6)), w, r, g.normal(2, 40), "", "", "", "", *factors]
    outputs = g.DynamicQuantizeLSTM(*inputs, outputs=3, hidden_size=5, direction="bidirectional", **MICROSOFT)
    g.check(device, *outputs, tolerance=1e-2)  # ONNX Runtime rounds the input and each state to 8 bits.


BYTES, SCALES = np.zeros((8, 2, 16), np.uint8), np.ones(16, np.float32)
SIZES = {"K": 64, "N": 8, "bits": 4, "block_size": 32, **MICROSOFT}
MATRIX = np.zeros((64, 8), np.int8)
INCONSISTENT = {
    "B has the shape .* 9 rows of 32": lambda g, x: g.MatMulNBits(x, BYTES, SCALES, **SIZES | {"N": 9}),
    "scales has the shape": lambda g, x: g.MatMulNBits(x, BYTES, SCALES[:8], **SIZES),
    "zero_points has the shape": lambda g, x: g.MatMulNBits(x, BYTES, SCALES, np.zeros(16, np.uint8), **SIZES),
    "but K is 32": lambda g, x: g.MatMulNBits(x, BYTES, SCALES, **SIZES | {"K": 32}),
    "block_size is 0": lambda g, x: g.MatMulNBits(x, BYTES, SCALES, **SIZES | {"block_size": 0}),
    "codes of 3 bits": lambda g, x: g.MatMulNBits(x, BYTES, SCALES, **SIZES | {"bits": 3}),
    r"scale of x .* \[8\], one for each position": lambda g, x: g.DequantizeLinear(MATRIX, SCALES),
    r"\[2, 8\], one for each block": lambda g, x: g.DequantizeLinear(MATRIX, np.ones((4, 8)), axis=0, block_size=32),
    "x is int8 but its zero point is uint8": lambda g, x: g.DequantizeLinear(MATRIX, 1.0, np.uint8(0)),
    "x is int4 but its zero point is int8": lambda g, x: g.DequantizeLinear(nibbles(g, MATRIX, True), 1.0, np.int8(0)),
    "zero point of B": lambda g, x: g.MatMulInteger(MATRIX.T, MATRIX, "", np.zeros(64, np.int8)),
    "A is float32, not int8": lambda g, x: g.MatMulInteger(x, MATRIX),
    "the type int4": lambda g, x: g.QuantizeLinear(x, 1.0, nibbles(g, np.zeros(1), True)),
}


@pytest.mark.parametrize("message", INCONSISTENT)
def test_inconsistent_parameters_are_named(device, message):
    g = Graph(21)
    y = INCONSISTENT[message](g, g.input(g.normal(1, 64)))
    with pytest.raises(wgnn.Error, match=message):
        g.load(device, y).run(g.feeds)


@pytest.mark.parametrize("name", ["conv_integer", "dequantize_int4", "matmul_nbits", "qlinear_contrib", "qlinear_conv"])
def test_outside_cases(cli, backend, cases, name):
    cli("test", cases / "quantised" / name, env={"WGNN_BACKEND": backend})
