"""wgnn.generate, against a decoder computed in NumPy."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from decoders import FORMS, TINY, Weights, build, empty_past, feeds, reference
from graphs import session
from onnx import helper

import wgnn

WEIGHTS = Weights(TINY)
PROMPT = [5, 17, 101, 3, 64]


def load(device, form="concat", weights=WEIGHTS):
    return wgnn.Model(build(form, weights).SerializeToString(), device, precision="f32")


def greedy(prompt, count, weights=WEIGHTS):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(reference(weights, tokens, last=1)[-1].argmax()))
    return tokens[len(prompt) :]


@pytest.mark.parametrize("form", FORMS)
def test_greedy_tokens(device, form):
    assert list(wgnn.generate(load(device, form), PROMPT, 12)) == greedy(PROMPT, 12)


def test_four_bit_weights(device):
    weights = Weights(TINY, int4=True)
    assert list(wgnn.generate(load(device, "gqa", weights), PROMPT, 12)) == greedy(PROMPT, 12, weights)


@pytest.mark.parametrize("form", FORMS)
def test_prompts_of_different_lengths(device, form):
    prompts = [PROMPT, [9], [7, 8, 200]]
    steps = wgnn.generate(load(device, form), prompts, 12)
    got = list(islice(steps, 5))
    before = device.counter("traces")
    got += steps
    assert device.counter("traces") == before
    assert np.transpose(got).tolist() == [greedy(prompt, 12) for prompt in prompts]


def test_stop_tokens(device):
    model, expected = load(device), greedy(PROMPT, 8)
    stop = next(token for i, token in enumerate(expected) if i > 1 and token not in expected[:i])
    before_stop = expected[: expected.index(stop)]
    steps = wgnn.generate(model, PROMPT, stop=stop)
    assert list(steps) == before_stop
    assert steps.tokens == [*PROMPT, *before_stop, stop]
    rows = np.transpose(list(wgnn.generate(model, [PROMPT, [9]], 8, stop={stop}))).tolist()
    assert rows[0] == before_stop + [None] * (8 - len(before_stop))


@pytest.mark.parametrize("form", ["gqa", "scatter", "concat"])
@pytest.mark.parametrize("limit", [3, None])
def test_a_conversation_goes_on(device, form, limit):
    steps = wgnn.generate(load(device, form), PROMPT, limit)
    answer = list(islice(steps, 3))
    assert list(steps.feed([1, 2], 4)) == greedy([*PROMPT, *answer, 1, 2], 4)


def test_a_bad_token_does_not_end_the_conversation(device):
    steps = wgnn.generate(load(device), PROMPT, 3)
    answer = list(steps)
    with pytest.raises(wgnn.Error, match="out of range"):
        next(steps.feed([1, TINY.vocabulary]))
    assert list(steps.feed([2], 3)) == greedy([*PROMPT, *answer, 2], 3)


def test_a_full_cache_is_named(device):
    prompt = list(range(100)) * 5 + [1] * 10
    steps = wgnn.generate(load(device, "scatter"), prompt)
    assert list(islice(steps, 3)) == greedy(prompt, 3)
    with pytest.raises(wgnn.Error, match="the cache is full"):
        next(steps)
    assert len(steps.tokens) == TINY.positions + 1


def test_the_model_can_be_used_meanwhile(device):
    model = load(device)
    first, second = wgnn.generate(model, PROMPT, 4), wgnn.generate(model, [9], 4)
    got = [(next(first), next(second)) for _ in range(2)]
    outputs = model.run(feeds("concat", [PROMPT]) | empty_past("concat", WEIGHTS))
    assert outputs[1].shape == (1, TINY.kv_heads, len(PROMPT), TINY.head)
    got += zip(first, second, strict=True)
    assert np.transpose(got).tolist() == [greedy(PROMPT, 4), greedy([9], 4)]


def test_sampling_follows_the_seed(device):
    model = load(device)

    def drawn(**options):
        return list(wgnn.generate(model, PROMPT, 10, temperature=1.5, **options))

    assert drawn(seed=1) == drawn(seed=1) != drawn(seed=2)
    assert drawn(top_k=1) == drawn(top_p=1e-6) == greedy(PROMPT, 10)
    tokens = drawn(seed=3, top_k=4)
    logits = reference(WEIGHTS, PROMPT + tokens)[len(PROMPT) - 1 :]
    assert all(token in np.argsort(row)[-4:] for token, row in zip(tokens, logits, strict=False))


@pytest.mark.parametrize(
    ("tokens", "options", "message"),
    [
        ([], {}, "empty"),
        ([[1], []], {}, "empty"),
        ([1, -1], {}, "-1 is out of range"),
        ("Hello", {}, "tokenizer"),
        ([1.5], {}, "integer"),
        ([1], {"temperature": -1}, "temperature=-1"),
        ([1], {"top_p": 0}, "top_p=0"),
    ],
)
def test_bad_arguments(device, tokens, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wgnn.generate(load(device), tokens, **options)


def test_row_that_has_stopped_takes_no_more_tokens(device):
    stop, others = greedy(PROMPT, 1)[0], greedy([9, 4], 4)
    length = [*others, stop].index(stop) + 1
    steps = wgnn.generate(load(device), [PROMPT, [9, 4]], 4, stop=stop)
    assert length > 1 and {step[0] for step in steps} == {None}
    assert steps.tokens == [[*PROMPT, stop], [9, 4, *others[:length]]]


def test_threads_may_generate_with_one_model(device):
    model, prompts = load(device, "gqa"), [PROMPT, [9, 4, 7, 7, 1]] * 2
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda prompt: list(wgnn.generate(model, prompt, 5)), prompts))
    assert got == [greedy(prompt, 5) for prompt in prompts]


@pytest.mark.optional_features
@pytest.mark.parametrize("form", ["gqa", "concat"])
def test_last_layer_of_a_prompt_computes_one_position(device, form):
    model, prompt = load(device, form), list(range(40))
    assert list(wgnn.generate(model, prompt, 1)) == greedy(prompt, 1)
    assert sum(row.kernel.startswith("matvec") for row in model.profile()) == 4  # Output, gate and up, down, logits.


@pytest.mark.parametrize("form", ["gqa", "attention"])
def test_a_file_that_leaves_the_size_of_a_head_open(device, form):
    """As onnxruntime-genai's model builder does."""
    model = build(form, WEIGHTS)
    for port in model.graph.input:
        if port.name.startswith("past"):
            port.type.tensor_type.shape.dim[3].dim_param = "kv_cache_dim"
    loaded = wgnn.Model(model.SerializeToString(), device, precision="f32")
    assert list(wgnn.generate(loaded, PROMPT, 4)) == greedy(PROMPT, 4)


@pytest.mark.parametrize(("layers", "window"), [(1, 3), (2, 3), (2, 32)])
def test_layers_whose_cache_slides(device, layers, window):
    model, prompts = build("gqa", WEIGHTS), [PROMPT, [9], [7, 8, 200]]
    nodes = [node for node in model.graph.node if node.op_type == "GroupQueryAttention"][:layers]
    for node in nodes:
        node.attribute.append(helper.make_attribute("local_window_size", window))
    with_whole_cache = session(model)
    for node in nodes:
        node.attribute.append(helper.make_attribute("sliding_window_cache", 1))
    before = device.counter("traces")
    steps = wgnn.generate(wgnn.Model(model.SerializeToString(), device, precision="f32"), prompts, 40)
    assert len(list(steps)) == 40 and device.counter("traces") - before < 6
    for prompt, tokens in zip(prompts, steps.tokens, strict=True):
        (logits,) = with_whole_cache.run(["logits"], feeds("gqa", [tokens]) | empty_past("gqa", WEIGHTS))
        rows = logits[0, len(prompt) - 1 : -1]  # Two tokens of these weights can have the same logit.
        np.testing.assert_allclose(rows[range(40), tokens[len(prompt) :]], rows.max(1), atol=1e-5)
