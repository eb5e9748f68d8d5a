"""wgnn.grad: results stay where the arguments are, and mistakes are named. tests/packaging compares it with PyTorch."""

import gradients
import numpy as np
import pytest

import wgnn
from wgnn import grad

pytestmark = pytest.mark.usefixtures("default")
RNG = np.random.default_rng(4)
X, W, DY = (RNG.uniform(-1, 1, shape).astype(np.float32) for shape in ((2, 4, 7, 6), (6, 2, 3, 3), (2, 6, 3, 6)))
GEOMETRY = ((2, 1), (0, 2), (1, 2), 2)
DX, DW = gradients.conv(X, W, DY, 2, stride=(2, 1), pad_before=(0, 2), pad_after=(0, 2), dilation=(1, 2))


def close(got, want):
    assert (type(got), got.dtype, got.shape) == (np.ndarray, np.float32, want.shape)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def test_arrays_give_arrays():
    close(grad.conv2d_input(X.shape, W, DY, *GEOMETRY), DX)
    close(grad.conv2d_weight(X, W.shape, DY, *GEOMETRY), DW)
    close(grad.conv_bias(DY), DY.sum((0, 2, 3)))


def test_tensors_give_tensors_and_accumulate():
    dy, dw = wgnn.Tensor(DY, layout="nhwc"), wgnn.Tensor(W)
    dx = grad.conv2d_input(X.shape, W, dy, *GEOMETRY)
    assert dx.layout == "nhwc"
    close(dx.numpy(), DX)
    assert grad.conv2d_weight(X, W.shape, dy, *GEOMETRY, out=dw, accumulate=True) is dw
    close(dw.numpy(), W + DW)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"input_size is .*, expected 4 sizes"):
        grad.conv2d_input(X.shape[1:], W, DY, *GEOMETRY)
    with pytest.raises(wgnn.Error, match=r"dy has the shape \[2, 6, 3, 6\], expected \[2, 6, 5, 4\]"):
        grad.conv2d_weight(X, W.shape, DY, groups=2)
    with pytest.raises(ValueError, match="accumulate needs out"):
        grad.conv_bias(DY, accumulate=True)
    with pytest.raises(ValueError, match="out has the shape"):
        grad.conv_bias(wgnn.Tensor(DY), out=wgnn.Tensor(X))
    with pytest.raises(ValueError, match="target has the class 6, but input has only 6 classes"):
        grad.cross_entropy(DY[..., 0, 0], np.array([0, 6]))
    with pytest.raises(ValueError, match="step is 0"):
        grad.adamw_step(X, X, X, X, 0)


def test_a_step_that_cannot_update_everything_updates_nothing():
    frozen = np.broadcast_to(np.float32(0), W.shape)
    for param in (W.copy(), wgnn.Tensor(W)):
        with pytest.raises(ValueError, match="momentum_buffer is read-only"):
            grad.sgd_step(param, W, frozen, lr=1, momentum=0.9)
        with pytest.raises(ValueError, match="exp_avg_sq is read-only"):
            grad.adamw_step(param, W, np.zeros_like(W), frozen, 1)
        np.testing.assert_array_equal(param, W)
    with pytest.raises(ValueError, match="param is read-only"):
        grad.sgd_step(np.float32(1), np.float32(1), lr=1)


def test_dropout_gives_its_own_gradient():
    y, ones = grad.dropout(X, 0.5, seed=1, step=2), wgnn.Tensor(np.ones_like(X))
    close(y, X * grad.dropout(ones, 0.5, seed=1, step=2).numpy())
    assert (y != grad.dropout(X, 0.5, seed=1, step=3)).any()


def test_a_recurrent_layer_with_only_a_final_gradient():
    x, w = wgnn.Tensor(X[0]), [(W.reshape(18, 6)[:6], W.reshape(54, 2)[:6])]
    dx, dh, [[dw_ih, dw_hh]] = grad.gru(x, None, w, None, wgnn.Tensor(X[0, :1, :, :2]))
    assert [t.shape for t in (dx, dh, dw_ih, dw_hh)] == [x.shape, (1, 7, 2), (6, 6), (6, 2)]
    dy = np.zeros((4, 7, 2), np.float32)
    dy[-1] = X[0, 0, :, :2]
    close(dx.numpy(), grad.gru(x, None, w, dy)[0])
