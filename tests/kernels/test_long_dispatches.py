"""Work of more than 65,535 workgroups, which WebGPU does not allow along one axis. Narrow rows keep it small."""

import numpy as np
from definitions import EPS

GROUPS = 65_537


def test_pooling(gpu):
    x = gpu.random((GROUPS * 128, 1, 2))
    gpu.run("pool", x=x, kernel=[1], stride=[2]).expect(x.values[..., :1])


def test_layer_norm(gpu):
    x = gpu.random((GROUPS * (64 if gpu.device.adapter.kind == "software" else 256), 2))
    gpu.call("layer_norm", x=x, y=x, epsilon=1.0)
    half_gap = (x.values - x.values[:, ::-1]) / 2
    x.expect(half_gap / np.sqrt(half_gap**2 + 1), 8 * EPS)


def test_batched_gemm(gpu):
    a, b = gpu.random((GROUPS, 2, 3)), gpu.random((GROUPS, 3, 2))
    gpu.run("gemm", a=a, b=b).expect(a.values @ b.values, 15 * EPS)


def test_grouped_convolution(gpu):
    x, w = gpu.random((1, GROUPS * 2, 2)), gpu.random((GROUPS, 2, 2))
    y = gpu.run("conv", x=x, w=w, groups=GROUPS)
    y.expect((x.values.reshape(w.shape) * w.values).sum((1, 2))[None, :, None], 24 * EPS)
