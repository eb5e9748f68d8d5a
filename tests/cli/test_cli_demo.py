"""The demo's trained ResNet-50 on real photos, against Pillow and ONNX Runtime."""

import os

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import demo_files
import wgnn


def pixels(path):
    photo = Image.open(path).convert("RGB")
    width = 256 * photo.width // photo.height  # They are all wider than they are high.
    left = (width - 224) // 2
    photo = photo.resize((width, 256), Image.Resampling.BICUBIC).crop((left, 16, left + 224, 240))
    return ((np.asarray(photo) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)


@pytest.fixture(scope="module")
def photos():
    if os.environ.get("HF_HUB_OFFLINE") and not demo_files.MODEL.exists():
        pytest.skip("the demo's model is not cached, and HF_HUB_OFFLINE is set")
    demo_files.fetch()
    return np.stack([pixels(path) for path in demo_files.PHOTOS]).astype(np.float32)


@pytest.fixture(scope="module")
def expected(photos):
    session = onnxruntime.InferenceSession(demo_files.MODEL, providers=["CPUExecutionProvider"])
    return session.run(None, {"input": photos})[0]


def test_label_and_logits(cli, tmp_path, backend, expected):
    files = [demo_files.MODEL, "-i", demo_files.PHOTO, "--labels", demo_files.LABELS, "-o", tmp_path]
    printed = cli("run", *files, *demo_files.PHOTO_OPTIONS, "--backend", backend).stdout
    assert printed.splitlines()[0].endswith("967  espresso")
    assert np.abs(np.load(tmp_path / "output_0.npy") - expected[0]).max() <= 1e-3 * np.abs(expected[0]).max()


def test_f16_agrees_with_f32(device, photos, expected):
    if not device.adapter.has_f16:
        pytest.skip("the adapter has no f16")
    with wgnn.Model(demo_files.MODEL, device, precision="f16") as model:
        logits = model.run([photos])[0]
    assert logits.argmax(axis=1).tolist() == expected.argmax(axis=1).tolist()
    assert (np.abs(logits - expected).max(axis=1) <= 1e-2 * np.abs(expected).max(axis=1)).all()
