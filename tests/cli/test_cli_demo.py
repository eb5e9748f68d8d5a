"""The demo's trained ResNet-50 on its photo, against Pillow and ONNX Runtime."""

import os

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import demo_files


@pytest.fixture(scope="module")
def expected():
    if os.environ.get("HF_HUB_OFFLINE") and not demo_files.MODEL.exists():
        pytest.skip("the demo's model is not cached, and HF_HUB_OFFLINE is set")
    demo_files.fetch()
    photo = Image.open(demo_files.PHOTO).resize((384, 256), Image.Resampling.BICUBIC).crop((80, 16, 304, 240))
    pixels = (np.asarray(photo) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    session = onnxruntime.InferenceSession(demo_files.MODEL, providers=["CPUExecutionProvider"])
    return session.run(None, {"input": pixels.transpose(2, 0, 1)[None].astype(np.float32)})[0]


def test_label_and_logits(cli, tmp_path, backend, expected):
    files = [demo_files.MODEL, "-i", demo_files.PHOTO, "--labels", demo_files.LABELS, "-o", tmp_path]
    printed = cli("run", *files, *demo_files.PHOTO_OPTIONS, "--backend", backend).stdout
    assert printed.splitlines()[0].endswith("967  espresso")
    assert np.abs(np.load(tmp_path / "output_0.npy") - expected).max() <= 1e-3 * np.abs(expected).max()
