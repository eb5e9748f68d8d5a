"""Other people's packages give the CPU's results through the plugin. Only `make test-clients` runs this."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = Path(os.environ.get("WGNN_CLIENTS", ROOT / ".deps/clients"))
HEAVY = re.compile("Conv|MatMul|Gemm|Attention|LSTM|GRU|Einsum")


def run(name, report, *launcher, **variables):
    (ENVIRONMENT / "models").mkdir(exist_ok=True)
    arguments = [Path(__file__).with_name("programs.py"), name, ENVIRONMENT / "models", report]
    command = [ENVIRONMENT / "bin/python", *launcher, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0 and "Falling back" not in done.stdout, done.stdout + done.stderr
    return json.loads(report.read_text())


@pytest.fixture
def both(request, tmp_path):
    """A program's results through the plugin and on the CPU."""
    name = request.node.name.removeprefix("test_")
    theirs = run(name, tmp_path / "cpu.json")
    ours = run(name, tmp_path / "wgnn.json", "-m", "wgnn.ort", WGNN_DEVICE=os.environ.get("WGNN_DEVICE", "0"))
    print(ours["nodes"].get("CPUExecutionProvider", "no node is on the CPU"))
    assert "WgnnExecutionProvider" not in theirs["nodes"]
    assert any(map(HEAVY.search, ours["nodes"]["WgnnExecutionProvider"]))
    assert not any(map(HEAVY.search, ours["nodes"].get("CPUExecutionProvider", ())))
    return ours["result"], theirs["result"]


def test_fastembed(both):
    assert np.shape(both[0]) == (2, 384)
    np.testing.assert_allclose(*both, atol=1e-5)


def test_sentence_transformers(both):
    assert np.shape(both[0]) == (2, 384)
    np.testing.assert_allclose(*both, atol=1e-5)


def test_optimum(both):
    assert both[0] == both[1] and len(both[0]) == 5 + 12


def test_magika(both):
    ours, theirs = both
    assert ours["labels"] == theirs["labels"] and ours["labels"][0] == "python"
    # The CPU's own second score is 1.3e-4 from what float64 gives.
    np.testing.assert_allclose(ours["scores"], theirs["scores"], atol=1e-3)


def test_piper(both):
    assert len(both[0]) > 22050 / 2
    np.testing.assert_allclose(*both, atol=1e-3)


def test_onnx_asr(both):
    assert both[0] == both[1] and "weather is fine" in both[0]


def test_rapidocr(both):
    ours, theirs = both
    assert ours["texts"] == theirs["texts"] == ["Runs on any GPU", "Invoice 20417"]
    assert ours["boxes"] == theirs["boxes"]
    np.testing.assert_allclose(ours["scores"], theirs["scores"], atol=1e-3)


def test_the_plugin_on_their_onnx_runtime():
    command = [ENVIRONMENT / "bin/python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/ort"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
