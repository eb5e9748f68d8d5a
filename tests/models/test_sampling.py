"""The Sample operator against its definition: sort the tokens, cut the list twice, and invert its distribution."""

import numpy as np
import pytest
from graphs import Graph

import wgnn

SEED = 0x123456789ABCDEF


def philox(counter, key):
    """Philox4x32-10, on Python's integers."""
    (a, b, c, d), (low, high), word = counter, key, 2**32
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = second // word ^ b ^ low, second % word, first // word ^ d ^ high, first % word
        low, high = (low + 0x9E3779B9) % word, (high + 0xBB67AE85) % word
    return a, b, c, d


def settings(temperature=1.0, top_k=0, top_p=1.0, seed=SEED, step=0):
    bits = np.float32([temperature, top_p]).view(np.uint32)
    return np.uint32([bits[0], top_k % 2**32, bits[1], seed % 2**32, seed >> 32, step]).view(np.int32)


def acceptable(logits, row, temperature=1.0, top_k=0, top_p=1.0, step=0):
    """The token that the definition gives, and any that an error of 3e-6 in the probabilities would give."""
    order = np.argsort(-logits.astype(float), kind="stable")[: top_k or None]
    total = np.cumsum(np.exp((logits[order].astype(float) - logits.max()) / temperature))
    draw = philox((step, row, 0, 0), (SEED % 2**32, SEED >> 32))[0] / 2**32
    places = []
    for error in (-3e-6 * total[-1], 3e-6 * total[-1]):
        kept = total[: np.searchsorted(total, top_p * total[-1] + error) + 1]
        places.append(min(np.searchsorted(kept, draw * kept[-1] + error), len(kept) - 1))
    return order[places[0] : places[1] + 1]


def sampler(device, logits):
    g = Graph()
    model = g.load(device, g.Sample(g.input(logits), g.input(settings()), domain="wgnn"))
    return lambda **options: model.run([logits, settings(**options)])[0]


def test_the_oracle_gives_the_published_answer_of_philox():
    assert philox((0, 0, 0, 0), (0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)


@pytest.mark.parametrize(("vocabulary", "dtype"), [(1, np.float32), (1000, np.float32), (50257, np.float16)])
def test_tokens_are_those_of_the_definition(device, vocabulary, dtype):
    noise = np.random.default_rng(0).standard_normal((4, vocabulary))
    masked = np.where(noise[2] > min(1, noise[2].max() - 1), noise[3], -np.inf)
    rows = [noise[0], 4 * noise[1], masked, np.sort(noise[3]), np.round(noise[0]), np.zeros(vocabulary)]
    logits = np.array(rows, dtype)
    sample = sampler(device, logits)
    np.testing.assert_array_equal(sample(temperature=0, top_k=5), logits.argmax(1)[:, None], strict=True)
    np.testing.assert_array_equal(sample(top_k=1), logits.argmax(1)[:, None])
    np.testing.assert_array_equal(sample(top_p=0), logits.argmax(1)[:, None])
    cuts = [{}, {"top_k": 7}, {"top_k": 700}, {"top_k": 10**6}, {"top_p": 0.3}, {"top_k": 40, "top_p": 0.9}]
    for step, options in enumerate({"temperature": t} | cut for t in (0.3, 1.5) for cut in cuts):
        for row, (token,) in enumerate(sample(**options, step=step)):
            assert token in acceptable(logits[row], row, **options, step=step), (row, options)


def test_draws_follow_the_distribution_and_repeat(device):
    shares = np.array([0.1, 0.4, 0.05, 0.25, 0.2])
    sample = sampler(device, np.tile(np.log(shares, dtype=np.float32), (2000, 1)))
    tokens = sample(top_p=0.8)
    np.testing.assert_allclose(np.bincount(tokens[:, 0]) / 2000, shares * (shares > 0.1) / 0.85, atol=0.035)
    assert set(tokens[:, 0]) == {1, 3, 4}
    assert (sample(top_p=0.8) == tokens).all()
    assert (sample(top_p=0.8, seed=SEED + 2**32) != tokens).mean() > 0.5


def test_an_infinite_logit_always_wins(device):
    logits = np.float32([[0, -np.inf, np.inf, 3e38]] * 20)
    assert (sampler(device, logits)() == 2).all()


@pytest.mark.parametrize("bad", [{"temperature": -1}, {"temperature": np.nan}, {"top_k": -1}, {"top_p": 1.5}, None])
def test_nan_and_bad_settings_fail_the_run(device, bad):
    with pytest.raises(wgnn.Error, match="a logit is NaN, or a setting"):
        sampler(device, np.float32([[1, 2 if bad else np.nan, 3]]))(**bad or {})
