"""Uses each family of shaders that the tests in the browser do not reach, so that WGNN_DUMP_SHADERS gets them."""

import os
from pathlib import Path

import numpy as np
from graphs import Graph

import wgnn
from wgnn import functional, grad
from wgnn.sheaf import Maps, Sheaf
from wgnn.tiler import Tiler


def ones(*shape):
    return np.ones(shape, np.float32)


def sheaves():
    sheaf = Sheaf(np.arange(8.0).reshape(4, 2), [(0, 1), (1, 2), (2, 3)], Maps.dense([[1, 2], [3, 4]]), [[0, 0]] * 3)
    sheaf.laplacian("normalized")
    sheaf.attention()
    sheaf.route([0, 1])
    sheaf.top(1)
    sheaf.mask(1)
    sheaf.set_state(1, [0, 0])
    sheaf.update()
    sheaf.extend([0])


def training():
    x = ones(1, 4, 4, 4)
    grad.conv2d_weight(x, (4, 1, 3, 3), x, padding=1, groups=4)
    grad.max_pool2d_input(x, ones(1, 4, 2, 2), 2)
    grad.dropout(x, 0.5, seed=1, step=1)
    grad.sgd_step(x, ones(*x.shape), lr=0.1)
    grad.layer_norm(ones(1024, 64), ones(1024, 64), 64, ones(64))
    weights = [[ones(16, 4), ones(16, 4), ones(16), ones(16)]]
    grad.lstm(ones(2, 1, 4), None, weights, ones(2, 1, 4), lengths=np.int32([1]))


def images():
    functional.conv2d(ones(1, 3, 256, 256), ones(32, 3, 7, 7))
    g = Graph()
    g.load(wgnn.default_device(), g.RoiAlign(g.input(ones(1, 2, 8, 8)), g.input(ones(1, 4)), [0])).run(g.feeds)


def tiling():
    g = Graph()
    model = g.model(g.Relu(g.input(ones(1, 2, 8, 8), shape=[1, 2, None, None])))
    Tiler(model.SerializeToString(), (2, 8, 8), np.uint8).apply(np.ones((2, 8, 8), np.uint8))


def tuning():
    """Results are compared only once a variant has beaten the built-in choice."""
    wgnn.default_device().set_tuning("measure")
    for rows in range(16, 416, 4):
        functional.linear(ones(rows, 8), ones(8, 8))
        if list(Path(os.environ["WGNN_DUMP_SHADERS"]).glob("compare-*")):
            break


if __name__ == "__main__":
    for use in (sheaves, training, images, tiling, tuning):
        use()
