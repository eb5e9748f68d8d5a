"""The C examples and the public headers, compiled as a user would compile them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import decoders
import pytest
from small_models import echo

from demo_files import fetch_digits

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = Path(os.environ.get("WGNN_LIBRARY", ROOT / "build" / "libwgnn.so"))
COMPILER = os.environ.get("CC", "cc")
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT / 'include'}"]

pytestmark = pytest.mark.skipif(not shutil.which(COMPILER), reason="there is no C compiler")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("conv_block", [f"brightness {b}: vertical edge {4 * b}, horizontal edge 0" for b in (1, 2)]),
        ("sheaf", ["worst: 0 to 3, energy 36.00", "thermometer 3 should read 20.25"]),
    ],
)
def test_example(backend, tmp_path, name, lines):
    assert run_example(backend, tmp_path, name) == lines


def test_tiler_example(backend, tmp_path):
    model = echo(tmp_path / "echo.onnx", [("n", 1, "h", "w")])
    assert run_example(backend, tmp_path, "tiler", model) == ["1024 x 2048 pixels, mean 0.5000"]


def test_frames_examples(backend, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/frames_models.py", tmp_path], check=True)
    models = [tmp_path / "preprocess.onnx", tmp_path / "detector.onnx"]
    lines = [f"frame {n}: {20 * n} {40 * n} {20 * n + 32} {40 * n + 32}" for n in range(6)]
    assert run_example(backend, tmp_path, "frames", *models) == lines
    command = [sys.executable, ROOT / "examples/frames.py", *models]
    assert subprocess.check_output(command, env=os.environ | {"WGNN_BACKEND": backend}, text=True).splitlines() == lines


@pytest.mark.parametrize("form", ["gqa", "concat"])
def test_decode_example(backend, tmp_path, form):
    weights, prompt = decoders.Weights(), [5, 17, 101]
    model = decoders.save(form, weights, tmp_path / "model.onnx")
    tokens = [int(line) for line in run_example(backend, tmp_path, "decode", model, *map(str, [8, *prompt]))]
    assert len(tokens) == 8
    assert decoders.reference(weights, prompt + tokens[:-1], last=8).argmax(-1).tolist() == tokens


def right_at_last(lines):
    right, total = re.search(r"(\d+) of (\d+)", lines[-1]).groups()
    return int(right) / int(total)


def test_the_cnn_learns_the_digits(backend, tmp_path):
    assert right_at_last(run_example(backend, tmp_path, "train_cnn", fetch_digits())) >= 0.97


def test_the_lstm_learns_and_training_repeats_exactly(backend, tmp_path):
    lines = run_example(backend, tmp_path, "train_lstm")
    assert right_at_last(lines) >= 0.99
    assert run_example(backend, tmp_path, "train_lstm") == lines


def run_example(backend, tmp_path, name, *arguments):
    program = tmp_path / name
    link = [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"]
    subprocess.run([COMPILER, *STRICT, ROOT / "examples" / f"{name}.c", *link, "-o", program], check=True)
    environment = os.environ | {"WGNN_BACKEND": backend}
    if "asan" in environment.get("LD_PRELOAD", ""):  # Its dlopen does not look along the library's run path.
        environment["LD_LIBRARY_PATH"] = f"{sys.prefix}/lib"
    printed = subprocess.check_output([program, *arguments], env=environment, text=True)
    return printed.splitlines()


def test_descriptors_have_no_padding():
    """A later field could land in it, and the plan cache tells calls apart by their bytes."""
    command = [COMPILER, *STRICT, "-fsyntax-only", "-xc", "-"]
    source = '#include "wgnn/device.h"\n#pragma GCC diagnostic error "-Wpadded"\n#include "wgnn/kernels.h"\n'
    source += '#include "wgnn/sheaf.h"\n#include "wgnn/training.h"\n'
    subprocess.run(command, input=source, text=True, check=True)
