"""The Attention operator against its definition in ONNX 1.23, which older runtimes and test data do not follow."""

import numpy as np
import pytest
from graphs import Graph, assert_close, dispatches

import wgnn

QUERIES, KEYS = 8, 12
AHEAD = np.arange(KEYS) - np.arange(QUERIES)[:, None]
LENGTHS = np.array([11, 5])
SHIFTED = AHEAD - (LENGTHS - QUERIES)[:, None, None, None]
UNPADDED = np.arange(KEYS) < LENGTHS[:, None, None, None]
LEFT_PADDED = np.broadcast_to(np.arange(KEYS) > 2, AHEAD.shape)

# The inputs after V, the attributes, and the keys that each query sees.
CASES = {
    "padded on the left": ([LEFT_PADDED], {"is_causal": 1}, LEFT_PADDED & (AHEAD <= 0)),
    "capped": ([np.where(LEFT_PADDED, 0, -np.inf).astype(np.float32)], {"softcap": 1.5}, LEFT_PADDED),
    "in a cache": ([None, None, None, LENGTHS], {"is_causal": 1}, UNPADDED & (SHIFTED <= 0)),
    "in a window": ([], {"left_window_size": 2, "right_window_size": 1}, (AHEAD >= -2) & (AHEAD <= 1)),
    "in a window of a cache": ([None, None, None, LENGTHS], {"left_window_size": 1}, UNPADDED & (SHIFTED >= -1)),
}


def definition(q, k, v, seen, cap):
    scores = q.astype(float) @ k.swapaxes(2, 3) / q.shape[3] ** 0.5
    weights = np.exp(cap * np.tanh(scores / cap) if cap else scores) * seen
    return (weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v).astype(np.float32)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-5), ("f16", 1e-2)])
@pytest.mark.parametrize("case", CASES)
def test_queries_see_the_right_keys_and_give_zeros_if_they_see_none(device, case, precision, tolerance):
    more, attributes, seen = CASES[case]
    g = Graph(opset=25)
    q, k, v = (g.normal(2, 3, length, 4) for length in (QUERIES, KEYS, KEYS))
    y = g.Attention(*["" if x is None else g.input(x) for x in (q, k, v, *more)], **attributes)
    for rewrites in (False, True):
        model = g.load(device, y, precision=precision, rewrites=rewrites)
        assert_close(model.run(g.feeds), [definition(q, k, v, seen, attributes.get("softcap"))], tolerance)
    assert case == "capped" or any(name.startswith("attention") for name in dispatches(model))


def test_a_query_that_is_nan_is_not_taken_for_one_that_sees_nothing(device):
    g = Graph(opset=23)
    q, kv = g.normal(1, 1, QUERIES, 4), g.input(g.normal(1, 1, KEYS, 4))
    q[0, 0, 5, 1] = np.nan
    y = g.Attention(g.input(q), kv, kv, g.input(LEFT_PADDED))
    for rewrites in (False, True):
        (got,) = g.load(device, y, rewrites=rewrites).run(g.feeds)
        assert np.isnan(got[0, 0]).any(1).tolist() == [query == 5 for query in range(QUERIES)]


@pytest.mark.parametrize(("mode", "cap"), [(1, 0.0), (2, 2.0)])
def test_scores_whose_meaning_depends_on_the_release_are_refused(device, mode, cap):
    g = Graph(opset=23)
    x = g.input(g.normal(1, 1, 4, 4))
    outputs = g.Attention(x, x, x, is_causal=1, softcap=cap, qk_matmul_output_mode=mode, outputs=4)
    with pytest.raises(wgnn.Error, match=f"disagree on what qk_matmul_output_mode {mode}"):
        g.load(device, *outputs).run(g.feeds)


@pytest.mark.parametrize(
    ("mask", "attributes", "words"), [(np.bool_(True), {}, "the mask"), (None, {"left_window_size": -2}, "below -1")]
)
def test_masks_that_make_no_sense_are_refused(device, mask, attributes, words):
    g = Graph(opset=25)
    x = g.input(g.normal(1, 1, 4, 4))
    y = g.Attention(x, x, x, "" if mask is None else g.input(mask), **attributes)
    with pytest.raises(wgnn.Error, match=words):
        g.load(device, y).run(g.feeds)
