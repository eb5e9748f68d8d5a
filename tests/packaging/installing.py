"""Runs commands as a user would who has no checkout, only a GPU driver."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx import helper
from small_models import port, save

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WGNN_CLI", ROOT / "build/wgnn")).parent
PREFIX = Path(sys.prefix)
BACKENDS = os.environ.get("WGNN_TEST_BACKENDS", "vulkan,webgpu").split(",")
# Lavapipe stands in for the machine's driver, and needs the newer C++ runtime that came with it.
DRIVER = {
    "VK_DRIVER_FILES": str(PREFIX / "share/vulkan/icd.d" / f"lvp_icd.{os.uname().machine}.json"),
    "LD_PRELOAD": str(PREFIX / "lib/libstdc++.so.6"),
}


def run(*command, cwd=None, status=0, **variables):
    """The command's output, and its errors too if it has to fail."""
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "WGNN_LIBRARY", "WGNN_BUILD")}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1200)
    assert done.returncode == status, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout + (done.stderr if status else "")


def example_files(folder):
    """The files that the README's snippets name: a model that gives each channel's mean, and an input."""
    node = helper.make_node("ReduceMean", ["input"], ["means"], axes=[2, 3], keepdims=0)
    save(folder / "model.onnx", [node], [port("input", [1, 3, 224, 224])], [port("means", [1, 3])])
    np.save(folder / "input.npy", np.ones((1, 3, 224, 224), np.float32) * np.float32([1, 2, 4])[:, None, None])
