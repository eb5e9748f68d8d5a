"""A C program that links to ONNX Runtime alone, and loads the plugin."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import Graph

import wgnn

ROOT = Path(__file__).resolve().parents[2]
RUNTIME = ROOT / ".deps/onnxruntime"
pytestmark = pytest.mark.skipif(not RUNTIME.is_dir(), reason="set-up has not installed ONNX Runtime's C library")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    flags = [f"-isystem{RUNTIME}/include/onnxruntime/core/session", f"-L{RUNTIME}/lib", f"-Wl,-rpath,{RUNTIME}/lib"]
    strict = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    source = ROOT / "examples/ort_plugin.c"
    subprocess.run(
        [os.environ.get("CC", "cc"), *strict, source, *flags, "-lonnxruntime", "-o", folder / "a"], check=True
    )
    g = Graph()
    product = g.MatMul(g.input(g.normal(2, 2)), np.float32([[1, 2], [3, 4]]))
    shifted = g.Scaler(product, offset=[1.0], scale=[2.0], domain="ai.onnx.ml")
    onnx.save(g.model(g.Neg(g.MatMul(shifted, np.float32([[0, 1], [1, 0]])))), folder / "m.onnx")

    def program(**variables):
        command = [folder / "a", wgnn.ort.library_path(), folder / "m.onnx", "2", "2"]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stdout.split()) == (0, ["-6", "-4", "-30", "-20"]), done.stderr
        return done.stderr

    return program


@pytest.mark.unsanitized("its dlopen ignores the run path, and finds no driver")
def test_the_example(run, backend):
    log = run(WGNN_DEVICE="0", WGNN_BACKEND=backend)
    assert log.count("wgnn runs a group") == 2 and "wgnn leaves ai.onnx.ml.Scaler" in log


def test_with_no_gpu_it_leaves_every_node(run):
    if any(adapter.kind != "software" for adapter in wgnn.adapters()):
        pytest.skip("this machine has a GPU")
    log = run(WGNN_DEVICE="")
    assert log.count("wgnn has no GPU") == 1 and "wgnn runs a group" not in log
