"""Large models from huggingface.co. Each is skipped unless the folder WGNN_HUB_MODELS has it, as REPOSITORY/FILE."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import assert_close, oracle, session

import wgnn


def hub_file(name):
    path = Path(os.environ.get("WGNN_HUB_MODELS", ""), name)
    if not path.is_file():
        pytest.skip(f"set WGNN_HUB_MODELS to a folder that has {name}")
    return str(path)


def test_piper_speaks(device):
    path = hub_file("rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    hello = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    feeds = {"input": hello, "input_lengths": np.array([hello.size]), "scales": np.float32([0, 1, 0])}
    model = wgnn.Model(path, device, seed=1)
    (plain,) = model.run(feeds)
    assert_close([plain], oracle(path, feeds))
    one, two = (model.run(feeds | {"scales": np.float32([0.667, 1, 0])})[0] for _ in range(2))
    assert not np.array_equal(one, two)
    assert all(0.5 < noisy.std() / plain.std() < 2 for noisy in (one, two))


def test_kokoro_speaks(device):
    """In two places it magnifies rounding: it takes the sine of a running total times 1,885, and the phase of bins that
    are nearly zero. So it is cut there, and each part is given ONNX Runtime's input and held to its output."""
    model = onnx.load(hub_file("onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model.onnx"))
    graph = model.graph
    cuts = [node for node in graph.node if node.op_type == "STFT" or node.name.endswith("l_sin_gen/CumSum")]
    assert len(cuts) == 2
    graph.output.extend(onnx.helper.make_empty_tensor_value_info(node.output[0]) for node in cuts)
    hello = np.array([[0, 50, 83, 54, 156, 57, 135, 0]])
    feeds = {"input_ids": hello, "style": np.zeros((1, 256), np.float32), "speed": np.float32([1.5])}
    wanted = oracle(model, feeds)
    for node, port, value in zip(cuts, graph.output[1:], wanted[1:], strict=True):
        graph.input.append(onnx.helper.make_tensor_value_info(port.name, onnx.TensorProto.FLOAT, None))
        feeds[port.name] = value
        node.output[0] = port.name = f"own {port.name}"
    assert_close(wgnn.Model(model.SerializeToString(), device).run(feeds), wanted, 1e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f16", 1e-2)])
@pytest.mark.parametrize("level", ["O1", "O2", "O3"])
def test_sentence_encoder_as_optimum_optimises_it(device, level, precision, tolerance):
    path = hub_file(f"sentence-transformers/all-MiniLM-L6-v2/onnx/model_{level}.onnx")
    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 33))
    mask = np.int64(np.arange(33) < [[33], [20]])
    feeds = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
    assert_close(wgnn.Model(path, device, precision=precision).run(feeds), session(path).run(None, feeds), tolerance)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f16", 1e-2)])
def test_sentence_encoder_at_three_lengths(device, precision, tolerance):
    path = hub_file("Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
    model, reference = wgnn.Model(path, device, precision=precision), session(path)
    for batch, length in [(1, 7), (2, 33), (1, 128)]:
        tokens = np.random.default_rng(length).integers(1000, 30000, (batch, length))
        mask = np.ones_like(tokens)
        mask[-1, -3:] = 0
        feeds = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
        assert_close(model.run(feeds), reference.run(None, feeds), tolerance)
