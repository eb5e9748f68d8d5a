"""The random operators: their distributions, and when they repeat."""

import math

import numpy as np
import pytest
from graphs import Graph
from onnx import TensorProto

COUNT = 50000


def distance(samples, cumulative):
    """Kolmogorov and Smirnov's, times the root of the count. It passes 2 once in 1,500 fair samples."""
    return np.abs(cumulative(np.sort(samples.ravel())) - np.linspace(0, 1, samples.size)).max() * samples.size**0.5


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE])
def test_distributions(device, dtype):
    g = Graph()
    normal = g.RandomNormal(shape=[COUNT // 10, 10], mean=3.0, scale=2.0, dtype=dtype)
    outputs = normal, g.RandomUniformLike(normal, low=-1.0, high=3.0), g.RandomNormalLike(normal)
    normal, uniform, other = g.load(device, *outputs, seed=1).run({})
    assert normal.dtype == uniform.dtype == (float if dtype == TensorProto.DOUBLE else np.float32)
    assert distance(normal, np.vectorize(lambda x: (1 + math.erf((x - 3) / 8**0.5)) / 2)) < 2
    assert distance(uniform, lambda x: (x + 1) / 4) < 2
    series = [normal.ravel(), np.roll(normal, 1).ravel(), np.roll(normal, 4096).ravel(), uniform.ravel(), other.ravel()]
    assert np.abs(np.corrcoef(series) - np.eye(5)).max() < 4 / COUNT**0.5


@pytest.mark.parametrize(
    ("attributes", "seeds", "repeats"),
    [({}, (None, None), False), ({}, (0, 0), True), ({}, (1, 2), False), ({"seed": 7.0}, (None, None), True)],
)
def test_each_run_is_fresh_and_a_seed_repeats_the_series(device, attributes, seeds, repeats):
    g = Graph()
    y = g.RandomUniform(shape=[8], **attributes)
    one, two = ([model.run({})[0] for _ in range(3)] for model in (g.load(device, y, seed=seed) for seed in seeds))
    assert len(np.unique(one)) > 22
    assert np.array_equal(one, two) == repeats


def test_a_draw_is_the_same_on_both_sides_of_a_readback(device):
    g = Graph()
    x = g.RandomNormal(shape=[64])
    model = g.load(device, x, g.NonZero(g.Greater(x, 0.0)))
    for _ in range(3):
        values, places = model.run({})
        np.testing.assert_array_equal(places, np.nonzero(values > 0))


@pytest.mark.parametrize("steered", [False, True])
def test_each_iteration_of_a_loop_draws_afresh(device, steered):
    g, body = Graph(), Graph(prefix="body")
    body.input(0)
    going, drawn = body.input(True), body.RandomUniform(shape=[1])
    going = body.Less(drawn, 2.0) if steered else body.Identity(going)
    (got,) = g.load(device, g.Loop(12, True, body=body.graph(going, drawn)), seed=1).run({})
    assert len(np.unique(got)) == 12


def test_bernoulli_and_dropout(device):
    g = Graph()
    chances, x = np.float32([0, 0.1, 0.7, 1]), g.normal(COUNT)
    x[::2] = np.inf
    outputs = g.Bernoulli(g.input(np.tile(chances, (COUNT, 1)))), *g.Dropout(g.input(x), 0.2, True, outputs=2)
    hits, thinned, mask = g.load(device, *outputs, seed=1).run(g.feeds)
    assert np.all(np.abs(hits.mean(0) - chances) <= 4 * np.sqrt(chances * (1 - chances) / COUNT))
    assert abs(mask.mean() - 0.8) < 4 * 0.4 / COUNT**0.5
    np.testing.assert_allclose(thinned, np.where(mask, x / 0.8, 0), rtol=1e-6)


def test_multinomial(device):
    g = Graph()
    chances = np.array([[0, 0.5, 0, 0.2, 0.3, 0, 0], [0.1, 0, 0, 0, 0, 0, 0.9]])
    with np.errstate(divide="ignore"):
        y = g.Multinomial(g.input(np.float32(np.log(chances) + 200)), sample_size=COUNT)
    (got,) = g.load(device, y, seed=1).run(g.feeds)
    shares = np.array([np.bincount(row, minlength=7) for row in got]) / COUNT
    assert got.dtype == np.int32 and np.all(np.abs(shares - chances) <= 4 * np.sqrt(chances * (1 - chances) / COUNT))
