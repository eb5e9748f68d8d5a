"""Attributes and outputs that are easy to overlook, and what loading says of those that wgnn lacks."""

import numpy as np
import onnx
import pytest
from graphs import Graph

import wgnn


def test_batch_norm_with_five_outputs_trains(device):
    g = Graph(opset=11)
    g.check(device, *g.BatchNormalization(g.input(g.normal(2, 3, 4, 4) + 5), *g.normal(4, 3) ** 2, outputs=5))


def test_batch_norm_that_is_not_spatial(device):
    g = Graph(opset=7)
    g.check(device, g.BatchNormalization(g.input(g.normal(2, 3, 4)), *g.normal(4, 3, 4) ** 2, spatial=0))


def test_rms_norm_has_the_type_of_its_scale(device):
    g = Graph(opset=23)
    x, scale = g.normal(3, 8).astype(np.float16), g.normal(8)
    (got,) = g.load(device, g.RMSNormalization(g.input(x), scale)).run(g.feeds)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, scale * x / np.sqrt((np.float32(x) ** 2).mean(1, keepdims=True)), rtol=2e-3)


def test_quantising_divides_in_the_precision_asked_for(device):
    g = Graph(opset=23)
    x, scale = g.normal(500, scale=2000), np.float32(0.3)
    y = g.QuantizeLinear(g.input(x), scale, np.int16(0), precision=onnx.TensorProto.FLOAT16)
    np.testing.assert_array_equal(g.load(device, y).run(g.feeds)[0], np.round(np.float16(x) / np.float16(scale)))


def test_hidden_size_has_to_match_the_weights(device):
    g = Graph()
    y = g.RNN(g.input(g.normal(2, 1, 3)), g.normal(1, 4, 3), g.normal(1, 4, 4), hidden_size=5)
    with pytest.raises(wgnn.Error, match="hidden_size"):
        g.load(device, y).run(g.feeds)


def in_a_branch(g, x):
    inner = Graph(prefix="inner")
    branch = inner.graph(inner.Gelu(x, approximate="cubic"))
    return g.If(g.input(True), then_branch=branch, else_branch=branch)


REFUSED = {
    "Pad.*mode is 'mirror'": lambda g, x: g.Pad(x, [0] * 8, mode="mirror"),
    "Sqrt.*does not take int32": lambda g, x: g.Sqrt(g.Cast(x, to=onnx.TensorProto.INT32)),
    "Gelu.*approximate is 'cubic'": in_a_branch,
    "Gemm.*scaled by 0.5": lambda g, x: g.Gemm(g.Cast(g.Flatten(x), to=6), g.input(np.int32([[1]])), alpha=0.5),
    "MaxPool.*4 spatial axes": lambda g, x: g.MaxPool(g.Unsqueeze(x, [0, 1]), kernel_shape=[1] * 4),
    "Relu.*output 1": lambda g, x: g.Relu(x, outputs=2)[1],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_the_file_decides_is_refused_at_load(device, reason):
    """Behind a convolution that small inputs would not fit, so the sizes give no help."""
    g = Graph(opset=20)
    x = g.input(g.normal(1, 1, 5, 5))
    y = REFUSED[reason](g, x if "Gemm" in reason else g.Conv(x, g.normal(1, 1, 5, 5)))
    with pytest.raises(wgnn.Error, match=reason) as caught:
        g.load(device, y)
    assert caught.value.status == wgnn.lib.WGNN_UNSUPPORTED


def test_info_lists_every_such_refusal(cli, tmp_path):
    g = Graph(opset=20)
    y = g.Gelu(g.Pad(g.input(g.normal(3)), [0, 0], mode="mirror"), approximate="cubic")
    onnx.save(g.model(y), tmp_path / "net.onnx")
    said = cli("info", tmp_path / "net.onnx", status=None).stdout
    assert "'mirror'" in said and "'cubic'" in said


def test_model_that_is_invalid_at_its_fixed_sizes_fails_to_load(device):
    g = Graph()
    y = g.MatMul(g.input(g.normal(2, 4), shape=[2, 3]), g.normal(4, 4), name="dense")
    with pytest.raises(wgnn.Error, match=r"'dense'.*cannot be multiplied"):
        g.load(device, y)
    assert g.load(device, y, any_size=True).run(g.feeds)[0].shape == (2, 4)


def test_a_wrong_guess_of_a_rank_refuses_nothing(device):
    """Loading cannot tell that the Reshape gives two axes, and has to go on without knowing."""
    g = Graph()
    x = g.Unsqueeze(g.Reshape(g.input(g.normal(1, 1, 3, 4)), [2, 6]), [0, 1])
    g.check(device, g.MaxPool(x, kernel_shape=[2, 2]))
