"""What exporters spell out becomes few dispatches, and gives the same answers."""

import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches, oracle

PRECISIONS = [{}, {"precision": "f16", "tolerance": 1e-2}]


def gelu(g, x):
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5)


def gelu_tanh(g, x):
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1.0))


def layer_norm(g, x, features):
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    spread = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), 1e-5))
    return g.Add(g.Mul(g.Div(centred, spread), g.normal(features)), g.normal(features))


ACTIVATIONS = {
    "gelu": gelu,
    "gelu from dynamo": lambda g, x: g.Mul(x, g.Mul(0.5, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0))),
    "gelu_tanh": gelu_tanh,
    "silu": lambda g, x: g.Mul(x, g.Sigmoid(x)),
    "hard_swish": lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)),
    "hard_swish from paddle": lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0),
    "nearly gelu": lambda g, x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 1.4)), 1.0)), 0.5),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_joins_its_product(device, name):
    g = Graph()
    model = g.check(device, ACTIVATIONS[name](g, g.linear(g.input(g.normal(5, 8, scale=4)), 8, 12)), tolerance=1e-5)
    assert len(dispatches(model)) == 1


def test_spelled_out_layer_norm_is_the_operator(device):
    g, plain = Graph(), Graph()
    spelled = g.check(device, layer_norm(g, g.input(g.normal(3, 5, 16) + 10), 16))
    operator = plain.check(device, plain.LayerNormalization(plain.input(plain.normal(3, 5, 16)), *plain.normal(2, 16)))
    assert dispatches(spelled) == dispatches(operator)


@pytest.mark.parametrize("options", PRECISIONS)
def test_residual_network_takes_a_dispatch_for_each_convolution(device, options):
    g = Graph()
    x = g.Relu(g.batch_norm(g.conv(g.input(g.normal(2, 3, 12, 12)), 3, 8, 3, bias=False), 8))
    for shortcut in (True, False):
        y = g.Clip(g.batch_norm(g.conv(x, 8, 8), 8), 0.0, 6.0)
        x = g.Relu(g.Add(g.batch_norm(g.conv(y, 8, 8), 8), g.conv(x, 8, 8) if shortcut else x))
    y = g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.Identity(g.normal(12, 8)), g.normal(12), transB=1)
    assert len(dispatches(g.check(device, y, **options))) == 6 + 2


@pytest.mark.parametrize("options", PRECISIONS)
def test_u_net_writes_straight_into_its_concatenation(device, options):
    g = Graph()
    skip = g.Relu(g.conv(g.input(g.normal(1, 8, 8, 8)), 8, 8))
    low = g.Relu(g.conv(g.MaxPool(skip, kernel_shape=[2, 2], strides=[2, 2]), 8, 8))
    up = g.batch_norm(g.ConvTranspose(low, g.normal(8, 8, 2, 2, scale=0.3), g.normal(8), strides=[2, 2]), 8)
    assert "elementwise" not in dispatches(g.check(device, g.conv(g.Concat(skip, up, axis=1), 16, 8), **options))


@pytest.mark.parametrize("options", PRECISIONS)
@pytest.mark.parametrize("order", ["appended", "prepended", "shuffled"])
def test_nested_concatenations_share_their_memory(device, options, order):
    g = Graph()
    parts = [g.conv(g.input(g.normal(2, 8, 5, 5)), 8, 8)]
    for count in range(1, 5):
        part = g.Relu(g.conv(g.Concat(*parts, axis=1), 8 * count, 8))
        parts.insert({"appended": count, "prepended": 0, "shuffled": count // 2}[order], part)
    copies = dispatches(g.check(device, g.conv(g.Concat(*parts, axis=1), 40, 8), **options)).count("elementwise")
    if order != "shuffled":  # On WebGPU a dispatch cannot write the buffer that it reads.
        assert copies == (0 if device.adapter.backend == "vulkan" else 4)


@pytest.mark.parametrize("options", PRECISIONS)
@pytest.mark.parametrize(
    ("groups", "channels", "side", "scale"), [(4, 8, 23, 1), (4, 20, 3, 1), (3, 9, 4, 1), (2, 8, 3, 2)]
)
def test_group_norm_as_pytorch_writes_it_takes_its_activation(device, options, groups, channels, side, scale):
    g = Graph()
    x = g.Add(g.conv(g.input(g.normal(2, 4, side, side)), 4, channels), g.normal(channels, 1, 1, scale=3))
    y = g.InstanceNormalization(g.Reshape(x, [0, groups, -1]), np.full(groups, float(scale)), np.zeros(groups))
    y = g.Add(g.Mul(g.Reshape(y, g.Shape(x)), g.normal(channels, 1, 1)), g.normal(channels, 1, 1))
    kernels = dispatches(g.check(device, g.conv(g.Mul(y, g.Sigmoid(y)), channels, 4), x, **options))
    assert scale != 1 or "elementwise" not in kernels[1:]  # The first may round the input.


@pytest.mark.parametrize(
    ("rounding", "mapping", "pads", "folds"),
    [
        ("floor", "asymmetric", [1] * 4, True),
        ("ceil", "asymmetric", [1] * 4, False),
        ("round_prefer_floor", "half_pixel", [1] * 4, True),
        ("floor", "asymmetric", [2, 1, 0, 1], False),
    ],
)
def test_nearest_upsampling_joins_its_convolution_on_tensor_cores(device, rounding, mapping, pads, folds):
    g = Graph()
    x = g.conv(g.input(g.normal(2, 8, 3, 5)), 8, 8)
    x = g.Resize(x, "", [1.0, 1, 2, 2], nearest_mode=rounding, coordinate_transformation_mode=mapping)
    model = g.check(device, g.batch_norm(g.conv(x, 8, 12, 3, pads=pads), 12), precision="f16", tolerance=4e-3)
    assert ("resample" not in dispatches(model)) == (folds and bool(device.adapter.matrix_shape))


@pytest.mark.parametrize("options", PRECISIONS)
@pytest.mark.parametrize(("channels", "pads", "folds"), [(16, 0, True), (12, 0, False), (16, 1, False)])
def test_pre_activation_joins_its_pointwise_convolution(device, options, channels, pads, folds):
    g = Graph()
    x = g.conv(g.input(g.normal(2, 8, 5, 5)), 8, channels)
    y = g.conv(g.Relu(g.batch_norm(x, channels)), channels, 8, pads=[pads] * 4)
    assert ("elementwise" not in dispatches(g.check(device, y, g.conv(x, channels, 4), **options))) == folds


BETWEEN = {
    "nothing": lambda g, x: x,
    "relu": lambda g, x: g.Relu(x),
    "relu6": lambda g, x: g.Clip(x, 0.0, 6.0),
    "hard_swish": lambda g, x: g.HardSwish(x),
}


@pytest.mark.parametrize("options", PRECISIONS)
@pytest.mark.parametrize(
    ("between", "attributes"),
    [
        ("nothing", {"bias": False}),
        ("relu", {"strides": [2, 2], "pads": [0, 0, 1, 1]}),
        ("relu6", {"pads": [0, 0, 2, 2]}),
        ("hard_swish", {"dilations": [2, 1], "pads": [0] * 4}),
    ],
)
def test_depthwise_convolution_joins_its_pointwise_one(device, options, between, attributes):
    g = Graph()
    x = g.conv(g.input(g.normal(2, 8, 9, 7)), 8, 24)
    y = g.conv(BETWEEN[between](g, g.conv(x, 24, 24, 3, group=24, **attributes)), 24, 10)
    assert not any(kernel.startswith("depthwise") for kernel in dispatches(g.check(device, y, **options)))


@pytest.mark.parametrize(
    ("channels", "multiplier", "size", "outputs"), [(12, 1, 3, 8), (8, 2, 3, 8), (8, 1, 5, 8), (392, 1, 3, 8)]
)
def test_other_depthwise_convolutions_stay_apart(device, channels, multiplier, size, outputs):
    g = Graph()
    x = g.conv(g.input(g.normal(1, channels, 6, 6)), channels, channels * multiplier, size, group=channels)
    kernels = dispatches(g.check(device, g.conv(g.Relu(x), channels * multiplier, outputs)))
    assert any(kernel.startswith("depthwise") for kernel in kernels)


def test_fused_depthwise_convolution_keeps_a_nan_to_its_windows(device):
    g = Graph()
    pixels = g.normal(1, 8, 6, 6)
    pixels[0, 7, 0, 5] = np.nan
    y = g.conv(g.conv(g.input(pixels), 8, 8, 3, group=8), 8, 4)
    spoilt = np.zeros((1, 4, 6, 6), bool)
    spoilt[..., :2, 4:] = True
    assert np.array_equal(np.isnan(g.load(device, y).run(g.feeds)[0]), spoilt)


def test_fused_depthwise_convolution_that_overflows_f16_is_repeated_in_f32(device):
    g = Graph()
    x = g.conv(g.input(g.normal(2, 8, 5, 5)), 8, 8)
    large = g.Conv(x, g.normal(8, 1, 3, 3, scale=5e4), group=8)
    g.check(device, g.Conv(g.Relu(large), g.normal(8, 8, 1, 1, scale=1e-3)), precision="f16", tolerance=1e-2)


def test_pre_activation_that_overflows_f16_is_repeated_in_f32(device):
    g = Graph()
    x = g.conv(g.input(g.normal(2, 8, 5, 5)), 8, 8)
    large = g.BatchNormalization(x, np.full(8, 1e5), *np.zeros((2, 8)), np.ones(8))
    y = g.Conv(g.Relu(large), g.normal(8, 8, 1, 1, scale=1e-3))
    g.check(device, y, g.conv(x, 8, 4), precision="f16", tolerance=1e-2)


def test_convolution_that_two_nodes_read_is_computed_once(device):
    g = Graph()
    y = g.conv(g.input(g.normal(1, 8, 4, 4)), 8, 8)
    assert dispatches(g.check(device, g.batch_norm(y, 8), y))[1:] == ["elementwise"]


def test_zero_padding_joins_its_convolution(device):
    g = Graph()
    padded = g.Pad(g.input(g.normal(1, 3, 9, 9)), [0, 0, 0, 1, 0, 0, 2, 1])
    assert len(dispatches(g.check(device, g.conv(padded, 3, 8, 3, pads=[0] * 4, strides=[2, 2])))) == 1


@pytest.mark.parametrize("options", PRECISIONS)
def test_convnext_block_needs_no_copy(device, options):
    g = Graph()
    x = g.conv(g.input(g.normal(2, 3, 6, 6)), 3, 8)
    y = g.LayerNormalization(g.Transpose(g.conv(x, 8, 8, 7, group=8), perm=[0, 2, 3, 1]), *g.normal(2, 8))
    y = g.Transpose(g.linear(gelu(g, g.linear(y, 8, 32)), 32, 8), perm=[0, 3, 1, 2])
    y = g.GlobalAveragePool(g.Add(g.Mul(g.normal(8, 1, 1), y), x))
    assert "elementwise" not in dispatches(g.check(device, y, **options))


@pytest.mark.parametrize("options", PRECISIONS)
def test_squeeze_and_excitation(device, options):
    g = Graph()
    x = g.conv(g.input(g.normal(2, 8, 6, 6)), 8, 8, 5, group=8)
    x = g.Mul(x, g.Sigmoid(x))
    gate = g.Sigmoid(g.conv(g.Relu(g.conv(g.GlobalAveragePool(x), 8, 4)), 4, 8))
    assert len(dispatches(g.check(device, g.conv(g.Mul(gate, x), 8, 8), **options))) <= 6


@pytest.mark.parametrize("options", PRECISIONS)
def test_multi_head_attention_as_pytorch_writes_it(device, options):
    g, (batch, length, heads, size) = Graph(), (2, 37, 2, 16)
    width = heads * size
    x = g.LayerNormalization(g.input(g.normal(batch, length, width)), *g.normal(2, width, scale=0.7))
    packed = g.Reshape(g.linear(g.Transpose(x, perm=[1, 0, 2]), width, 3 * width), [length, batch, 3, width])
    packed = g.Squeeze(g.Transpose(g.Unsqueeze(packed, [0]), perm=[3, 1, 2, 0, 4]), [3])

    def part(index):
        merged = g.Transpose(g.Reshape(g.Gather(packed, index), [length, batch * heads, size]), perm=[1, 0, 2])
        return g.Reshape(merged, [batch, heads, length, size])

    scores = g.MatMul(g.Mul(part(0), size**-0.25), g.Mul(g.Transpose(part(1), perm=[0, 1, 3, 2]), size**-0.25))
    y = g.Reshape(g.Transpose(g.MatMul(g.Softmax(scores), part(2)), perm=[2, 0, 1, 3]), [length * batch, width])
    y = g.Gemm(y, g.normal(width, width), g.normal(width), transB=1)
    y = g.Reshape(y, g.Concat([length, batch], g.Shape(y, start=1), axis=0))
    y = g.Add(g.Transpose(y, perm=[1, 0, 2]), x)
    kernels = dispatches(g.check(device, g.linear(y, width, 8), **options))
    assert [kernel.split("-")[0] == "attention" for kernel in kernels[-4:]] == [False, True, False, False]
    assert "elementwise" not in kernels


@pytest.mark.parametrize("options", PRECISIONS)
@pytest.mark.parametrize(
    ("queries", "keys", "features", "values"), [(8, 1, 5, 3), (70, 67, 24, 40), (33, 45, 128, 100)]
)
@pytest.mark.parametrize("mask", ["added", "chosen", "guarded"])
def test_masked_attention(device, options, queries, keys, features, values, mask):
    g = Graph()
    q, k = g.input(g.normal(2, 3, queries, features)), g.input(g.normal(2, 1, features, keys))
    allowed = g.random.random((2, 1, queries, keys)) < 0.7
    allowed[0, 0, 0, :40] = allowed[1, 0, 1] = False  # A row that starts masked, and one that is all masked.
    scores = g.Div(g.MatMul(q, k), features**0.5)
    if mask == "added":
        scores = g.Add(scores, g.Mul(g.Cast(g.input(~allowed), to=1), np.finfo(np.float32).min))
    else:
        scores = g.Where(g.input(allowed), scores, -np.inf)
    weights = g.Softmax(scores)
    if mask == "guarded":
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    y = g.MatMul(weights, g.input(g.normal(3, keys, values)))
    model = g.load(device, y, precision=options.get("precision"))
    assert_close(model.run(g.feeds), oracle(g.model(y), g.feeds), options.get("tolerance", 1e-5))
    assert dispatches(model)[-1].startswith("attention")


LOWEST = np.finfo(np.float32).min
CAUSAL, UNPADDED = np.tri(8, dtype=bool), np.arange(8) > 2  # Together they leave nothing of the first three rows.
MASKINGS = {
    "chosen twice": lambda g, x: g.Where(g.input(UNPADDED), g.Where(CAUSAL, x, LOWEST), LOWEST),
    "chosen, then added": lambda g, x: g.Add(g.Where(CAUSAL, x, LOWEST), g.input(LOWEST * ~UNPADDED)),
    "added, then chosen": lambda g, x: g.Where(~CAUSAL, LOWEST, g.Add(x, g.input(LOWEST * ~UNPADDED))),
    "infinity replaced": lambda g, x: g.Where(g.input(CAUSAL & UNPADDED), g.Where(CAUSAL, x, -np.inf), LOWEST),
    "from floats": lambda g, x: g.Add(x, g.Mul(g.Sub(1.0, g.input(np.float32(CAUSAL & UNPADDED))), LOWEST)),
    "chosen, then scaled": lambda g, x: g.Mul(g.Where(g.input(CAUSAL & UNPADDED), x, LOWEST), 0.25),
}


@pytest.mark.parametrize("masking", MASKINGS)
def test_masks_of_attention_apply_in_their_order(device, masking):
    g = Graph()
    scores = MASKINGS[masking](g, g.MatMul(g.input(g.normal(2, 8, 4)), g.input(g.normal(2, 4, 8))))
    y = g.MatMul(g.Softmax(scores), g.input(g.normal(2, 8, 4)))
    model = g.check(device, y)
    assert_close(g.load(device, y, precision="f16").run(g.feeds), oracle(g.model(y), g.feeds), 1e-2)
    assert dispatches(model)[-1].startswith("attention")


def test_attentions_of_different_ranks_share_a_condition(device):
    g, outputs = Graph(), []
    allowed = g.input(np.tri(3, 5, dtype=bool))
    for batch in ((2, 2), (2,)):
        ones = np.ones([1] * (len(batch) + 2))
        scores = g.MatMul(g.input(g.normal(*batch, 3, 4)), g.input(g.normal(*batch, 4, 5)))
        weights = g.Softmax(g.Add(scores, g.Where(allowed, 0 * ones, -9 * ones)))
        outputs.append(g.MatMul(weights, g.input(g.normal(*batch, 5, 4))))
    g.check(device, *outputs)


@pytest.mark.parametrize("options", PRECISIONS)
def test_windows_of_several_images_share_one_mask(device, options):
    g, (images, windows, heads, length) = Graph(), (3, 4, 2, 9)
    q, k, v = (g.input(g.normal(images * windows, heads, length, 8)) for _ in range(3))
    scores = g.Add(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), g.normal(1, heads, length, length))
    mask = g.input(-100 * np.float32(g.random.random((1, windows, 1, length, length)) < 0.3))
    scores = g.Add(g.Reshape(scores, [images, windows, heads, length, length]), mask)
    model = g.check(device, g.MatMul(g.Softmax(g.Reshape(scores, [-1, heads, length, length])), v), **options)
    assert [kernel.split("-")[0] for kernel in dispatches(model)] == ["elementwise", "attention"]
    assert model.profile()[0].bytes < 4 * images * windows * heads * length**2  # The bias is not made for each image.


@pytest.mark.parametrize("options", PRECISIONS)
@pytest.mark.parametrize("channels", [8, 10])
def test_shifted_windows_take_one_gather_each_way(device, options, channels):
    def rolled(x, shift):
        for axis in (1, 2):
            x = g.Concat(g.Slice(x, [shift], [99], [axis]), g.Slice(x, [0], [shift], [axis]), axis=axis)
        return x

    def windows(x, split, shape):
        return g.Reshape(g.Transpose(g.Reshape(x, [*split, channels]), perm=[0, 1, 3, 2, 4, 5]), [*shape, channels])

    g = Graph()
    x = g.linear(g.input(g.normal(2, 6, 9, 4)), 4, channels)
    y = g.MatMul(g.normal(9, 9), windows(rolled(x, 1), [2, 2, 3, 3, 3], [12, 9]))
    y = g.Add(x, rolled(windows(y, [2, 2, 3, 3, 3], [2, 6, 9]), -1))
    kernels = dispatches(g.check(device, y, **options))
    assert kernels.count("take") == 2 and kernels[-1] == "take"


@pytest.mark.parametrize("causal", [0, 1])
def test_attention_over_many_keys(device, causal):
    """Most of them need no mask, and have a loop of their own."""
    g = Graph(opset=23)
    q, k, v = (g.input(g.normal(1, 2, 531, 8)) for _ in range(3))
    y = g.Attention(q, k, v, is_causal=causal, scale=1.0)
    assert_close(g.load(device, y, precision="f16").run(g.feeds), oracle(g.model(y), g.feeds), 1e-2)


def test_masked_scores_that_are_stored_keep_their_range_in_f16(device):
    g = Graph()
    scores = g.MatMul(g.input(g.normal(1, 520, 4)), g.input(g.normal(1, 4, 520)))
    mask = g.Mul(g.input(np.float32(np.arange(520)[:, None] < 3)), LOWEST)  # All of the first rows.
    y = g.MatMul(g.Softmax(g.Add(scores, mask)), g.input(g.normal(1, 520, 132)))  # Too wide to be fused.
    g.check(device, y, precision="f16", tolerance=1e-2)
