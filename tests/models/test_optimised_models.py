"""The operators that ONNX Runtime's optimisers write, and those that ONNX has retired."""

import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches, oracle

MS = {"domain": "com.microsoft"}


def image(g):
    return g.input(g.normal(2, 4, 5, 6))


def tokens(g):
    return g.input(g.normal(2, 9, 16))


def attention(g, *rest, widths=48, **attributes):
    weights, bias = g.normal(16, widths, scale=0.3), g.normal(widths)
    return g.Attention(tokens(g), weights, bias, *rest, num_heads=2, **attributes, **MS)


def embedding(g, *rest):
    ids = [g.input(g.random.integers(0, size, (2, 9), np.int32)) for size in (30, 2)]
    tables = [g.normal(size, 16) for size in (30, 12, 2)]
    return g.EmbedLayerNormalization(*ids, *tables, *g.normal(2, 16), g.input(PADDED), *rest, outputs=3, **MS)


PADDED = np.int32(np.arange(9) < [[9], [4]])
RUN_BY_ONNX_RUNTIME = {
    "FusedConv": lambda g: g.FusedConv(
        image(g), g.normal(4, 4, 1, 1), g.normal(4), image(g), activation="Clip", activation_params=[-1.0, 2.0], **MS
    ),
    "FusedGemm": lambda g: g.FusedGemm(
        g.input(g.normal(3, 5)),
        g.normal(4, 5),
        g.normal(4),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.3,
        **MS,
    ),
    "FusedMatMul": lambda g: g.FusedMatMul(image(g), image(g), transA=1, alpha=0.5, **MS),
    "FusedMatMul batches": lambda g: g.FusedMatMul(image(g), image(g), transBatchA=1, transBatchB=1, transB=1, **MS),
    "BiasGelu": lambda g: g.BiasGelu(tokens(g), g.normal(16), **MS),
    "FastGelu": lambda g: g.FastGelu(tokens(g), g.normal(16), **MS),
    "QuickGelu": lambda g: g.QuickGelu(g.Gelu(tokens(g), **MS), **MS),
    "SkipLayerNormalization": lambda g: g.SkipLayerNormalization(
        tokens(g), g.input(g.normal(9, 16)), *g.normal(3, 16), outputs=4, **MS
    )[::3],
    "EmbedLayerNormalization": embedding,
    "EmbedLayerNormalization with positions": lambda g: embedding(g, g.input(np.arange(11, 2, -1, np.int32)[None])),
    "Attention": attention,
    "Attention with lengths": lambda g: attention(g, g.input(np.int32([9, 4])), scale=0.2),
    "Attention with ends and starts": lambda g: attention(g, g.input(np.int32([9, 6, 2, 0]))),
    "Attention with a mask and a bias": lambda g: attention(g, g.input(PADDED), "", g.input(g.normal(1, 2, 9, 9))),
    "Attention with a mask for each query": lambda g: attention(g, g.input(np.int32(g.normal(2, 9, 9) > -1))),
    "Attention with wider values": lambda g: attention(g, widths=28, qkv_hidden_sizes=[8, 8, 12]),
    "Attention with a past": lambda g: attention(g, "", g.input(g.normal(2, 2, 2, 3, 8)), unidirectional=1, outputs=2),
    "Affine": lambda g: g.Affine(g.ScaledTanh(image(g), alpha=2.0, beta=0.5), alpha=3.0, beta=-1.0),
    "ParametricSoftplus": lambda g: g.ParametricSoftplus(image(g), alpha=2.0, beta=0.5),
    "Crop": lambda g: [g.Crop(image(g), border=[1, 2, 3, 0]), g.Crop(image(g), border=[2, 1, 0, 0], scale=[2, 3])],
    "DynamicSlice": lambda g: g.DynamicSlice(image(g), [1], [4], [3]),
    "ImageScaler": lambda g: g.ImageScaler(image(g), scale=0.5, bias=[1.0, 2.0, 3.0, 4.0]),
}


@pytest.mark.parametrize("name", RUN_BY_ONNX_RUNTIME)
def test_operator(device, name):
    g = Graph(opset=9)
    outputs = RUN_BY_ONNX_RUNTIME[name](g)
    g.check(device, *[outputs] if isinstance(outputs, str) else outputs)


def test_attention_is_one_gemm_and_flash_attention(device):
    g = Graph()
    kernels = dispatches(g.check(device, attention(g)))
    assert len(kernels) == 2 and kernels[1].startswith("attention")


def first(g, x):
    return g.Transpose(x, perm=[0, 3, 1, 2])


def last(g, x):
    return g.Transpose(x, perm=[0, 2, 3, 1])


def nhwc_conv(g):
    x, w, bias = image(g), g.normal(3, 2, 3, 6), g.normal(3)
    return g.NhwcConv(x, w, bias, strides=[2, 1], **MS), last(g, g.Conv(first(g, x), first(g, w), bias, strides=[2, 1]))


def skip_group_norm(g):
    x, skip, (scale, shift, bias) = image(g), g.normal(2, 6), g.normal(3, 6)
    y = last(g, g.GroupNormalization(first(g, g.Add(x, skip[:, None, None] + bias)), scale, shift, num_groups=2))
    return g.SkipGroupNorm(x, scale, shift, skip, bias, groups=2, activation=1, **MS), g.Mul(y, g.Sigmoid(y))


def group_norm(g):
    operands = image(g), *g.normal(2, 4)
    fused = g.GroupNorm(*operands, groups=2, activation=0, channels_last=0, **MS)
    return fused, g.GroupNormalization(*operands, num_groups=2)


def bias_split_gelu(g):
    x, bias = tokens(g), g.normal(16)
    value, gate = g.Split(g.Add(x, bias), axis=2, num_outputs=2, outputs=2)
    return g.BiasSplitGelu(x, bias, **MS), g.Mul(value, g.Gelu(gate))


def bias_softmax(g):
    x, y, inner, outer = image(g), image(g), g.normal(2, 1, 1, 5), g.normal(1, 1, 5, 5)
    fused = g.FusedMatMulActivation(x, y, transB=1, activation="Tanh", **MS)
    plain = g.Tanh(g.MatMul(x, g.Transpose(y, perm=[0, 1, 3, 2])))
    for bias in inner, outer:
        fused = g.BiasSoftmax(fused, bias, axis=3, is_inner_broadcast=int(bias is inner), **MS)
        plain = g.Softmax(g.Add(plain, bias))
    return fused, plain


def bias_add(g):
    x, w, bias, skip = tokens(g), g.normal(16, 16), g.normal(16), tokens(g)
    fused = g.BiasAdd(g.GemmFastGelu(x, w, bias, **MS), bias, skip, **MS)
    return fused, g.Sum(g.Gelu(g.Add(g.MatMul(x, w), bias), approximate="tanh"), bias, skip)


@pytest.mark.parametrize("build", [nhwc_conv, skip_group_norm, group_norm, bias_split_gelu, bias_softmax, bias_add])
def test_operator_that_onnx_runtime_has_for_gpus_only(device, build):
    g = Graph(opset=21)
    fused, plain = build(g)
    got = g.load(device, fused).run(g.feeds)
    g.nodes = [node for node in g.nodes if not node.domain]
    assert_close(got, oracle(g.model(plain), g.feeds))
