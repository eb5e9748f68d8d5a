"""The operators of language models against ONNX Runtime, and attention over a cache against its definition."""

from itertools import pairwise

import decoders
import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches, oracle

import wgnn

MICROSOFT = {"domain": "com.microsoft"}


def tables(g, positions, pairs):
    angles = g.normal(positions, pairs, scale=2)
    return np.cos(angles), np.sin(angles)


# New tokens, the length of the past tensors, each row's total length, and what else the node has.
GROUP_QUERY = {
    "a prompt": (11, 0, [11, 11], {}),
    "a prompt that is padded on the right": (9, 0, [9, 4], {"do_rotary": 1}),
    "a token in a growing cache": (1, 12, [13, 13], {"do_rotary": 1, "packed": True}),
    "a token in a shared buffer": (1, 40, [23, 7], {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.4}),
    "a second prompt": (10, 40, [33], {"do_rotary": 1, "pairs": 8, "softcap": 1.5}),
    "a few tokens in a window": (3, 40, [30], {"local_window_size": 6}),
    "a prompt in a window": (45, 0, [45], {"local_window_size": 5, "packed": True}),
    "a token with a bias": (1, 9, [10, 10], {"bias": True, "do_rotary": 1, "positions": [[3], [20]]}),
    "a prompt with positions": (3, 0, [3], {"do_rotary": 1, "positions": [[4, 5, 6]]}),
}


def group_query(g, tokens, capacity, totals, *, packed=False, pairs=16, bias=False, positions=None, **attributes):
    batch, size, last = len(totals), 32, np.int32(totals) - 1
    parts = [g.normal(batch, tokens, heads * size) for heads in (6, 2, 2)]
    qkv = [g.input(np.concatenate(parts, 2)), "", ""] if packed else map(g.input, parts)
    valid = np.arange(capacity)[:, None] < (last + 1 - tokens)[:, None, None, None]
    past = [g.input(g.normal(batch, 2, capacity, size) * valid) for _ in range(2)]
    more = [*(tables(g, 64, pairs) if "do_rotary" in attributes else ["", ""]), g.input(positions) if positions else ""]
    more += [g.input(g.normal(1, 6, tokens, max(totals)))] * bias
    lengths = g.input(last, "last"), g.input(np.int32(max(totals)), "total")
    return g.GroupQueryAttention(
        *qkv, *past, *lengths, *more, num_heads=6, kv_num_heads=2, outputs=3, **attributes, **MICROSOFT
    )


@pytest.mark.parametrize("case", GROUP_QUERY)
def test_group_query_attention(device, case):
    tokens, capacity, totals, options = GROUP_QUERY[case]
    g = Graph()
    y, *present = group_query(g, tokens, capacity, totals, **options)
    real = np.float32(np.arange(tokens)[:, None] < np.array(totals)[:, None, None])  # What padding gives is undefined.
    g.check(device, g.Where(real > 0, y, 0.0), *present, tolerance=1e-5)


@pytest.mark.parametrize("capacity", [4, 6])
def test_a_cache_that_slides_holds_the_latest_of_a_whole_one(device, capacity):
    g, window, length = Graph(), 4, 21
    qkv, cache = [g.normal(1, length, 16) for _ in range(3)], [np.zeros((1, 2, capacity, 8), np.float32)] * 2
    inputs = [g.input(x) for x in (*qkv, *cache, np.int32([length - 1]), np.int32(length))]
    attributes = {"num_heads": 2, "kv_num_heads": 2, "local_window_size": window, "outputs": 3, **MICROSOFT}
    whole = g.GroupQueryAttention(*inputs[:3], "", "", *inputs[5:], **attributes)
    wanted, *whole = oracle(g.model(*whole), g.feeds)
    model = g.load(device, *g.GroupQueryAttention(*inputs, sliding_window_cache=1, **attributes))
    for start, end in pairwise([0, 3, 4, 5, 6, 7, 8, 11, 19, 20, 21]):
        y, *cache = model.run([*(x[:, start:end] for x in qkv), *cache, np.int32([end - 1]), np.int32(end)])
        first = next(first for first in range(0, end, capacity - window + 1) if end - first <= capacity)
        assert_close([y], [wanted[:, start:end]], 1e-5)
        assert_close([x[:, :, : end - first] for x in cache], [x[:, :, first:end] for x in whole], 0)


def test_group_query_attention_normalises_its_heads(device):
    g = Graph()
    qkv, scales, angles = [g.input(g.normal(1, 5, 32)) for _ in range(3)], g.normal(2, 16), tables(g, 5, 8)
    rest = [qkv[2], "", "", g.input(np.int32([4])), g.input(np.int32(5)), *angles]
    attributes = {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3, **MICROSOFT}
    normal = [
        g.Reshape(g.SimplifiedLayerNormalization(g.Reshape(x, [1, 5, 2, 16]), scale, epsilon=epsilon), [1, 5, 32])
        for x, scale, epsilon in zip(qkv, scales, (0.5, 0.1), strict=False)
    ]
    wanted = oracle(g.model(*g.GroupQueryAttention(*normal, *rest, **attributes)), g.feeds)
    attributes |= {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.1}
    outputs = g.GroupQueryAttention(*qkv[:2], *rest, *[""] * 5, *scales, **attributes)
    assert_close(g.load(device, *outputs).run(g.feeds), wanted, 1e-5)


def test_a_full_cache_is_named_and_the_model_still_runs(device):
    g = Graph()
    outputs = group_query(g, 1, 8, [8])
    model = g.load(device, *outputs)
    with pytest.raises(wgnn.Error, match=r"GroupQueryAttention.*the cache is full"):
        model.run(g.feeds | {"last": np.int32([8])})
    assert_close(model.run(g.feeds), oracle(g.model(*outputs), g.feeds))


@pytest.mark.parametrize("position", [-1, 7, 2**32])
def test_tensor_scatter_refuses_a_position_that_leaves_no_room(device, position):
    g = Graph(opset=24)
    y = g.TensorScatter(g.input(g.normal(2, 8, 3)), g.input(g.normal(2, 2, 3)), g.input([6, position]))
    with pytest.raises(wgnn.Error, match="the cache is full, or the position in it is negative"):
        g.load(device, y).run(g.feeds)


@pytest.mark.parametrize(("length", "dtype"), [(17, np.int32), (300, np.int64), (2700, np.int64)])
def test_integers_such_as_a_mask_are_reduced_in_one_dispatch(device, length, dtype):
    g = Graph(opset=18)
    x = g.random.integers(np.iinfo(dtype).min >> 12, -1, (2, length, 3), dtype)
    model = g.load(device, g.ReduceSum(g.input(x), [1]), g.ReduceMax("x0", [1]))
    assert_close(model.run([x]), [x.sum(1, dtype, keepdims=True), x.max(1, keepdims=True)])
    assert dispatches(model)[:2] == ["total", "total"]


def past_of(g, length):
    return [g.input(g.normal(2, 2, length, 8)) for _ in range(2)]


# The inputs after the query, and the attributes.
MULTI_HEAD = {
    "cross": lambda g, x: ([x(2, 7, 16), x(2, 7, 24), g.normal(56)], {"scale": 0.5}),
    "cross over heads": lambda g, x: ([x(2, 2, 7, 8), x(2, 2, 7, 8), g.normal(48)], {}),
    "lengths": lambda g, x: ([x(2, 7, 16), x(2, 7, 16), "", g.input(np.int32([7, 2]))], {}),
    "a mask and a bias": lambda g, x: (
        [x(2, 3, 16), x(2, 3, 16), "", g.input(np.int32([[1, 0, 1], [0, 1, 1]])), x(1, 2, 3, 3)],
        {"mask_filter_value": -2.0},
    ),
    "a past": lambda g, x: ([x(2, 3, 16), x(2, 3, 16), "", "", "", *past_of(g, 5)], {"unidirectional": 1}),
}


@pytest.mark.parametrize("case", MULTI_HEAD)
def test_multi_head_attention(device, case):
    g = Graph()
    more, attributes = MULTI_HEAD[case](g, lambda *shape: g.input(g.normal(*shape)))
    q = g.input(g.normal(2, 3, 16))
    outputs = g.MultiHeadAttention(q, *more, num_heads=2, outputs=3, **attributes, **MICROSOFT)
    g.check(device, *outputs[: 3 if case == "a past" else 1], tolerance=1e-5)


def test_multi_head_attention_in_a_shared_buffer_equals_a_growing_cache(device):
    g = Graph()
    qkv, past = [g.input(g.normal(2, 3, 16)) for _ in range(3)], past_of(g, 5)
    attributes = {"num_heads": 2, "unidirectional": 1, "outputs": 3, **MICROSOFT}
    wanted = oracle(g.model(*g.MultiHeadAttention(*qkv, "", "", "", *past, **attributes)), g.feeds)
    roomy = [g.Pad(x, [0, 0, 0, 0, 0, 0, 7, 0], np.nan) for x in past]
    y, *present = g.MultiHeadAttention(*qkv, "", "", "", *roomy, g.input(np.int32([5])), **attributes)
    assert_close(g.load(device, y, *(g.Slice(x, [0], [8], [2]) for x in present)).run(g.feeds), wanted, 1e-5)


@pytest.mark.parametrize("first", [0, 1])
def test_packed_inputs_of_multi_head_attention_equal_separate_ones(device, first):
    """ONNX Runtime takes them on CUDA only."""
    g = Graph()
    parts = g.normal(3, 2, 5, 2, 8)
    separate = [g.input(x.reshape(2, 5, 16)) for x in parts]
    packed = g.input(np.stack(parts[first:], 3))
    wanted = oracle(g.model(g.MultiHeadAttention(*separate, num_heads=2, **MICROSOFT)), g.feeds)
    y = g.MultiHeadAttention(*separate[:first], packed, num_heads=2, **MICROSOFT)
    assert_close(g.load(device, y).run(g.feeds), wanted)


@pytest.mark.parametrize(
    ("shape", "positions", "pairs", "attributes"),
    [
        ((2, 3, 32), [5], 4, {}),
        ((2, 3, 32), [[1, 4, 2], [0, 9, 9]], 2, {"num_heads": 4, "rotary_embedding_dim": 4}),
        ((2, 4, 3, 8), [[1, 4, 2], [0, 9, 9]], 4, {"interleaved": 1}),
    ],
)
def test_microsoft_rotary_embedding(device, shape, positions, pairs, attributes):
    g = Graph()
    y = g.RotaryEmbedding(
        g.input(g.normal(*shape)), g.input(positions), *tables(g, 10, pairs), **attributes, **MICROSOFT
    )
    assert dispatches(g.check(device, g.Relu(y), tolerance=1e-6))[-2:] == ["rotate", "elementwise"]


def test_simplified_layer_norms(device):
    g = Graph()
    x = g.SimplifiedLayerNormalization(g.input(g.normal(2, 3, 20)), g.normal(20), epsilon=0.1)
    y, _, _, total = g.SkipSimplifiedLayerNormalization(
        x, g.input(g.normal(1, 3, 20)), g.normal(20), g.normal(20), outputs=4, **MICROSOFT
    )
    g.check(device, y, total, tolerance=1e-6)


def definition(q, k, v, bias, lengths, window, cap):
    rows = []
    for row, length in enumerate(lengths):
        keys, values = (np.repeat(x[row, :, :length], q.shape[1] // k.shape[1], 0).astype(float) for x in (k, v))
        behind = np.arange(length - q.shape[2], length)[:, None] - np.arange(length)
        scores = q[row] @ keys.swapaxes(1, 2) / q.shape[3] ** 0.5
        scores = (cap * np.tanh(scores / cap) if cap else scores) + bias[row, ..., :length]
        weights = np.exp(scores) * (behind >= 0) * (behind < window)
        rows.append(weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ values)
    return np.array(rows, q.dtype)


# Queries, heads, key heads, features, values, capacity, window, softcap, and the kernel that ends it.
CACHES = {
    "one query": (1, 2, 2, 64, 64, 100, None, 0.0, "decode"),
    "split keys, grouped": (1, 6, 2, 64, 64, 1100, None, 0.0, "combine"),
    "split keys, in a window": (2, 4, 1, 20, 7, 2500, 2111, 2.0, "combine"),
    "many heads": (3, 8, 2, 12, 24, 50, 9, 0.0, "decode"),
    "wide heads": (1, 2, 1, 256, 256, 300, None, 0.0, "combine"),
    "a prompt": (70, 4, 2, 16, 16, 150, 40, 3.0, None),
    "a prompt with wide heads": (9, 1, 1, 160, 136, 30, None, 0.0, None),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 3e-3)])
@pytest.mark.parametrize("case", CACHES)
def test_nothing_past_the_valid_keys_is_read(device, case, dtype, tolerance):
    queries, heads, groups, features, values, capacity, window, cap, kernel = CACHES[case]
    g = Graph(opset=25)
    shapes = (heads, queries, features), (groups, capacity, features), (groups, capacity, values)
    clean = [g.normal(2, *shape).astype(dtype) for shape in (*shapes, (heads, queries, capacity))]
    attributes = {"is_causal": 1, "softcap": cap, "left_window_size": window - 1 if window else -1}
    y = g.Attention(*map(g.input, clean), "", "", g.input([0, 0]), **attributes)
    model = g.load(device, y)
    for lengths in ([capacity, capacity // 2 + 1], [0, 5], [1, capacity - 3]):
        q, k, v, bias = (x.copy() for x in clean)
        for row, length in enumerate(lengths):
            k[row, :, length:] = v[row, :, length:] = bias[row, ..., length:] = np.nan
        wanted = definition(q, k, v, bias, lengths, window or capacity, cap)
        assert_close(model.run([q, k, v, bias, np.array(lengths)]), [wanted], tolerance)
    computing = [name for name in dispatches(model) if name != "narrow-float16"]  # Which a device without f16 adds.
    assert computing[-1].startswith(f"attention-{kernel or ''}")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-2)])
@pytest.mark.parametrize("form", decoders.FORMS)
def test_decoders_give_the_reference_logits_with_fused_attention(device, form, dtype, tolerance):
    weights, tokens = decoders.Weights(dtype=dtype), np.arange(20).reshape(2, 10) * 7
    model = wgnn.Model(decoders.build(form, weights).SerializeToString(), device)
    past, wanted = decoders.empty_past(form, weights, 2), np.array([decoders.reference(weights, t) for t in tokens])
    for start, end in ((0, 9), (9, 10)):
        logits, *present = model.run(decoders.feeds(form, tokens[:, start:end], start) | past)
        past = dict(zip(past, present, strict=True))
        assert_close([logits], [wanted[:, start:end].astype(dtype)], tolerance)
    kernels = dispatches(model)
    assert kernels.count("attention-decode") == weights.architecture.layers
    assert sum(kernel.startswith("rotate") for kernel in kernels) == 2 * weights.architecture.layers


def scores_of(g, heads):
    q, k = g.input(g.normal(heads, 2, 8)), g.input(g.normal(heads, 8, 5))
    return g.MatMul(q, k)


SPELLINGS = {
    "capped": lambda g: g.Add(g.Mul(g.Tanh(g.Div(scores_of(g, 6), 2.0)), 2.0), g.input(g.normal(2, 5))),
    "masked by batch": lambda g: g.Reshape(
        g.Add(g.Reshape(scores_of(g, 6), [2, 3, 2, 5]), g.input(g.normal(2, 1, 2, 5))), [6, 2, 5]
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_of_attention_are_fused(device, spelling):
    g = Graph()
    y = g.MatMul(g.Softmax(SPELLINGS[spelling](g)), g.input(g.normal(6, 5, 4)))
    assert dispatches(g.check(device, y, tolerance=1e-5))[-1] == "attention-decode"


def test_heads_that_are_repeated_for_the_attention_operator_are_not_copied(device):
    g = Graph(opset=23)
    k, v = (g.Reshape(g.Expand(g.input(g.normal(2, 2, 1, 5, 8)), [2, 2, 3, 5, 8]), [2, 6, 5, 8]) for _ in range(2))
    y = g.Attention(g.input(g.normal(2, 6, 1, 8)), k, v)
    assert dispatches(g.check(device, y, tolerance=1e-5)) == ["attention-decode"]


def test_partial_rotation_is_one_dispatch(device):
    g = Graph()
    x = g.input(g.normal(2, 3, 5, 12))
    first, rest = g.Slice(x, [0], [8], [3]), g.Slice(x, [8], [12], [3])
    low, high = g.Split(first, axis=3, outputs=2)
    across = g.Mul(g.input(g.normal(5, 8)), g.Concat(g.Neg(high), low, axis=3))
    y = g.Concat(g.Add(across, g.Mul(first, g.input(g.normal(5, 8)))), rest, axis=3)
    assert dispatches(g.check(device, g.Relu(y), tolerance=1e-6)) == ["rotate", "elementwise"]


@pytest.mark.parametrize("name", ["group_query_attention", "simplified_layer_norm"])
def test_published_cases(cli, backend, cases, name):
    cli("test", cases / "quantised" / name, env={"WGNN_BACKEND": backend})
