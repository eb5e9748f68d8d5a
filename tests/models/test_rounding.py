"""Values that become f16 round to the nearest, with ties to even, however the GPU's own conversion rounds."""

import numpy as np
import pytest
from graphs import Graph
from onnx import TensorProto

import wgnn


def around_every_half():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e5, 3e38, np.inf]])
    return np.concatenate([values, -values, [np.nan]]).astype(np.float32)


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_shaders_own_rounding(device):
    g, x = Graph(), around_every_half()
    y = g.Cast(g.Cast(g.input(x), to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
    (got,) = g.load(device, y, precision="f32").run(g.feeds)
    np.testing.assert_array_equal(got, x.astype(np.float16))
    np.testing.assert_array_equal(np.signbit(got[:-1]), np.signbit(x[:-1]))


@pytest.mark.filterwarnings("ignore:overflow")
def test_halves_reach_the_host_with_their_infinities_and_denormals(device):
    x = around_every_half()
    with wgnn.Device(backend=device.adapter.backend, baseline=True) as without_f16:
        g = Graph()
        (got,) = g.load(without_f16, g.Cast(g.input(x), to=TensorProto.FLOAT16)).run(g.feeds)
    np.testing.assert_array_equal(got[:-1].view(np.uint16), x[:-1].astype(np.float16).view(np.uint16))
    assert np.isnan(got[-1])


@pytest.mark.usefixtures("needs_f16")
def test_a_store_rounds_by_itself_on_webgpu(device, tmp_path, monkeypatch):
    monkeypatch.setenv("WGNN_DUMP_SHADERS", str(tmp_path))
    g = Graph()
    a, b = (g.normal(9999).astype(np.float16) * scale for scale in (1, np.float16(1e-3)))
    with wgnn.Device(backend=device.adapter.backend) as fresh:
        (got,) = g.load(fresh, g.Mul(g.input(a), g.input(b))).run(g.feeds)
    np.testing.assert_array_equal(got, a * b)
    if device.adapter.backend == "webgpu":  # It cannot be asked for a rounding mode.
        assert any("fn round_half_f32" in shader.read_text() for shader in tmp_path.iterdir())
