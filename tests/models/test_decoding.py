"""Decoding token by token: right in every export form, and with no planning between tokens."""

import numpy as np
import pytest
from decoders import FORMS, TINY, Weights, build, empty_past, feeds, reference

import wgnn

WEIGHTS = Weights(TINY)
TOKENS = np.random.default_rng(1).integers(0, TINY.vocabulary, 300)
EXPECTED = reference(WEIGHTS, TOKENS)
GROWING = [form for form in FORMS if form != "scatter"]


def load(form, device, weights=WEIGHTS):
    return wgnn.Model(build(form, weights).SerializeToString(), device, precision="f32")


def presents(model):
    return {p.name.replace("present", "past_key_values"): p.name for p in model.outputs if p.name != "logits"}


class Decoder:
    """Feeds the cache back as a state, as tensors or as arrays."""

    def __init__(self, form, device, how):
        self.form, self.how, self.seen = form, how, 0
        self.model, self.past = load(form, device), empty_past(form, WEIGHTS)
        self.names = presents(self.model)
        for pair in self.names.items() if how == "state" else ():
            self.model.bind_state(*pair)

    def step(self, tokens):
        given = feeds(self.form, [tokens], self.seen) | self.past
        kept = list(self.names.values()) if self.how != "state" else []
        logits, *rest = self.model.run(given, ["logits", *kept], on_device=kept if self.how == "tensors" else False)
        self.past = dict(zip(self.names, rest, strict=False))
        self.seen += len(tokens)
        return logits[0]

    def expect(self, count):
        wanted = EXPECTED[self.seen : self.seen + count]
        np.testing.assert_allclose(self.step(TOKENS[self.seen : self.seen + count]), wanted, atol=2e-4)


def counts(device):
    return [device.counter(name) for name in ("traces", "pipelines", "buffers")]


@pytest.mark.parametrize("how", ["state", "tensors", "arrays"])
@pytest.mark.parametrize("form", FORMS)
def test_one_plan_serves_every_token(device, form, how):
    decoder = Decoder(form, device, how)
    decoder.expect(5)
    for _ in range(4):
        decoder.expect(1)
    before = counts(device)
    for _ in range(20):
        decoder.expect(1)
    assert counts(device) == before


@pytest.mark.parametrize("form", GROWING)
def test_the_cache_grows(device, form):
    decoder = Decoder(form, device, "state")
    decoder.expect(236)
    decoder.expect(1)
    before = device.counter("traces")
    for _ in range(26):
        decoder.expect(1)
    assert device.counter("traces") == before + 1


@pytest.mark.parametrize("form", FORMS)
def test_steps_of_several_tokens(device, form):
    decoder = Decoder(form, device, "state")
    for count in (1, 1, 2, 2, 2, 16, 17, 1, 3, 1):
        decoder.expect(count)


@pytest.mark.parametrize("form", GROWING)
def test_two_continuations_of_one_past(device, form):
    decoder = Decoder(form, device, "tensors")
    for count in (4, 1, 1):
        decoder.expect(count)
    fork = decoder.past
    decoder.expect(1)
    first = decoder.past
    decoder.past, decoder.seen = fork, 6
    np.testing.assert_allclose(decoder.step([3])[0], reference(WEIGHTS, [*TOKENS[:6], 3])[-1], atol=2e-4)
    decoder.past = first
    decoder.expect(1)


@pytest.mark.parametrize("form", ["gqa", "concat"])
def test_a_cache_is_a_tensor_like_any_other(device, form):
    ours, plain = Decoder(form, device, "tensors"), Decoder(form, device, "arrays")
    history = []
    for count in (4, 1, 1, 1, 1):
        ours.expect(count), plain.expect(count)
        history.append((ours.past["past_key_values.1.key"], plain.past["past_key_values.1.key"]))
    (written, _), (activated, values) = history[2:4]
    written.upload(np.full(written.shape, 7, np.float32))
    np.testing.assert_array_equal(wgnn.functional.relu(activated).numpy(), np.maximum(values, 0))
    np.testing.assert_array_equal(written.numpy(), 7)
    np.testing.assert_array_equal(history[1][0].numpy(), history[1][1])
    ours.expect(1)


@pytest.mark.parametrize("form", FORMS)
def test_a_bad_token_loses_nothing(device, form):
    decoder = Decoder(form, device, "state")
    for count in (4, 1, 1):
        decoder.expect(count)
    with pytest.raises(wgnn.Error, match="out of range"):
        decoder.step([TINY.vocabulary])
    for _ in range(3):
        decoder.expect(1)


def fixed_past(form, capacity):
    return {name: np.zeros((1, TINY.kv_heads, capacity, TINY.head), np.float32) for name in empty_past(form, WEIGHTS)}


def test_a_buffer_shared_by_past_and_present(device):
    model = load("gqa", device)
    cache = {name: wgnn.Tensor(zeros, device) for name, zeros in fixed_past("gqa", 24).items()}
    outputs = {"logits": None} | {present: cache[past] for past, present in presents(model).items()}

    def step(seen, count=1):
        return model.run(feeds("gqa", [TOKENS[seen : seen + count]], seen) | cache, outputs)[0][0]

    got = [step(0, 5), step(5), step(6), step(7)]
    before = counts(device)
    got += [step(seen) for seen in range(8, 24)]
    assert counts(device) == before
    np.testing.assert_allclose(np.concatenate(got), EXPECTED[:24], atol=2e-4)
    with pytest.raises(wgnn.Error, match="the cache is full"):
        step(24)
    np.testing.assert_allclose(step(23)[0], EXPECTED[23], atol=2e-4)


def test_a_state_with_room_to_spare(device):
    decoder = Decoder("gqa", device, "state")
    decoder.past = fixed_past("gqa", 40)
    for count in (5, 1, 1, 1, 1):
        decoder.expect(count)
    before = counts(device)
    for _ in range(10):
        decoder.expect(1)
    assert counts(device) == before


@pytest.mark.optional_features
@pytest.mark.parametrize("form", FORMS)
def test_the_cache_is_not_copied(device, form):
    decoder = Decoder(form, device, "state")
    for count in (4, 1, 1, 1):
        decoder.expect(count)
    cache_bytes = 4 * TINY.kv_heads * 240 * TINY.head
    assert [row for row in decoder.model.profile() if "copy" in row.kernel and row.bytes >= cache_bytes] == []
