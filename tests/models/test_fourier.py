"""DFT and STFT against NumPy, at lengths that take each of the three methods."""

import numpy as np
import pytest
from graphs import Graph, assert_close


def parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


@pytest.mark.parametrize("length", [1, 7, 400, 1031, 2 * 521, 48000])
def test_dft_of_any_length(device, length):
    g = Graph(opset=20)
    x = g.normal(2, length, 2)
    z, whole, real = x[..., 0] + 1j * x[..., 1].astype(float), g.input(x), g.input(x[..., :1])
    outputs = (
        g.DFT(whole),
        g.DFT(whole, inverse=1),
        g.DFT(real, onesided=1),
        g.DFT(whole, length, inverse=1, onesided=1),
    )
    wanted = [*map(parts, (np.fft.fft(z), np.fft.ifft(z), np.fft.rfft(z.real)))]
    wanted.append(np.fft.irfft(z, length)[..., None].astype(np.float32))
    assert_close(g.load(device, *outputs).run(g.feeds), wanted, 2e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float16, 1e-3)])
def test_dft_cuts_and_pads_along_any_axis(device, dtype, tolerance):
    g = Graph(opset=20)
    x = g.normal(6, 3, 5, 1).astype(dtype)
    name = g.input(x)
    got = g.load(device, g.DFT(name, 4, 0), g.DFT(name, 8, -3)).run(g.feeds)
    for y, (length, axis) in zip(got, [(4, 0), (8, 1)], strict=True):
        wanted = parts(np.fft.fft(x[..., 0].astype(float), length, axis), dtype)
        np.testing.assert_allclose(y, wanted, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(("length", "hop"), [(20, 5), (1024, 300)])
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_stft(device, length, hop, precision):
    g = Graph()
    x, window = g.normal(2, 3000), np.hanning(length)
    frames = np.lib.stride_tricks.sliding_window_view(x, length, 1)[:, ::hop]
    outputs = g.STFT(g.input(x), hop, window), g.STFT(g.input(x[..., None]), hop, "", length, onesided=0)
    wanted = [parts(np.fft.rfft(frames * window)), parts(np.fft.fft(frames.astype(float)))]
    assert_close(g.load(device, *outputs, precision=precision).run(g.feeds), wanted, 2e-6)


def test_mel_weight_matrix(device):
    g = Graph()
    g.check(device, g.MelWeightMatrix(40, 400, 16000, 20.0, 7600.0))
