"""Run by pytest in Windows' Python, with the wheel installed. WGNN_MODELS is the folder of architectures.py's cases."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wgnn

MODELS = Path(os.environ["WGNN_MODELS"])


@pytest.mark.parametrize("backend", ["vulkan", "webgpu"])
def test_a_kernel(backend):
    a, b = np.random.default_rng(0).integers(-8, 8, (2, 40, 40)).astype(np.float32)
    wgnn.set_default_device(wgnn.Device(backend))
    assert wgnn.default_device().adapter.backend == backend
    np.testing.assert_array_equal(wgnn.functional.linear(a, b), np.einsum("ik,jk->ij", a, b))
    wgnn.set_default_device(None)


def test_a_session_with_paths_and_variables_beyond_ascii(tmp_path, monkeypatch):
    monkeypatch.setenv("WGNN_CACHE_DIR", str(tmp_path / "\u7f13\u5b58"))
    monkeypatch.setenv("WGNN_TRUST_DRIVER", "1")
    session = wgnn.InferenceSession(MODELS / "unet" / "model.onnx")
    (y,) = session.run(None, {"x": np.ones((1, 3, 8, 8), np.float32)})
    assert y.shape == (1, 2, 8, 8) and np.isfinite(y).all() and y.std() > 0
    assert list((tmp_path / "\u7f13\u5b58" / "spirv").iterdir())


def test_the_plugin_for_onnx_runtime(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    from wgnn import ort

    # With a plugin, ONNX Runtime itself refuses a path that the code page cannot spell.
    path = shutil.copytree(MODELS / "unet", tmp_path / "unet", copy_function=shutil.copyfile) / "model.onnx"
    given = {"x": np.linspace(-1, 1, 192, dtype=np.float32).reshape(1, 3, 8, 8)}
    (expected,) = onnxruntime.InferenceSession(path).run(None, given)
    ort.install()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(path, options)
    assert session.get_providers()[0] == "WgnnExecutionProvider"
    np.testing.assert_allclose(session.run(None, given)[0], expected, atol=1e-5)


def command(*arguments):
    return subprocess.run([Path(sys.prefix, "Scripts/wgnn.exe"), *arguments], input=b"", capture_output=True)


def test_the_command_passes_bytes_unchanged_and_keeps_its_input(tmp_path):
    x = np.frombuffer(b"\r\n\x1a?" * 192, np.float32).reshape(1, 3, 8, 8)
    given = tmp_path / "\u00e9" / "output_0.npy"
    given.parent.mkdir()
    np.save(given, x)
    for _ in range(2):
        assert command("run", MODELS / "unet/model.onnx", "-i", given, "-o", tmp_path / "a" / "b").returncode == 0
    (expected,) = wgnn.InferenceSession(MODELS / "unet/model.onnx").run(None, {"x": x})
    np.testing.assert_array_equal(np.load(tmp_path / "a/b/output_0.npy"), expected)
    refused = command("run", MODELS / "unet/model.onnx", "-i", given, "-o", given.parent)
    assert refused.returncode == 1 and "\u00e9/output_0.npy' is an input" in refused.stderr.decode()


@pytest.mark.parametrize(("name", "codec"), [("UTF-8", "utf-8-sig"), ("UTF-16", "utf-16"), ("WINDOWS-1252", "cp1252")])
def test_the_command_decodes_text(tmp_path, name, codec):
    vertices = "# caf\u00e9\r\nVERTEX_SE2 0 0 0 0\r\nVERTEX_SE2 1 1 0 0\r\n"
    (tmp_path / "g.g2o").write_bytes(f"{vertices}EDGE_SE2 0 1 3 0 0 1 0 0 1 0 1\r\n".encode(codec))
    done = command("sheaf", tmp_path / "g.g2o", "--encoding", name, "--json", "--svg", tmp_path / "g.svg")
    assert json.loads(done.stdout)["chi2"] == pytest.approx(4), done.stderr
    assert (tmp_path / "g.svg").read_text().endswith("</svg>\n")
    assert command("sheaf", tmp_path / "g.g2o").returncode == (name != "UTF-8")


def test_a_raster_is_written_by_one_run_at_a_time(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    from wgnn.raster import predict
    from wgnn.raster._draft import Draft

    pixels = np.random.default_rng(0).standard_normal((3, 64, 64), np.float32)
    shape = {"count": 3, "height": 64, "width": 64, "dtype": "float32", "compress": "deflate"}
    with rasterio.open(tmp_path / "in.tif", "w", transform=rasterio.Affine.scale(10, -10), **shape) as scene:
        scene.write(pixels)
    with Draft(tmp_path / "out.tif"), pytest.raises(OSError, match="another run is writing it"):
        Draft(tmp_path / "out.tif")
    predict(MODELS / "unet/model.onnx", tmp_path / "in.tif", tmp_path / "out.tif")
    (expected,) = wgnn.InferenceSession(MODELS / "unet/model.onnx").run(None, {"x": pixels[None]})
    with rasterio.open(tmp_path / "out.tif") as result:
        np.testing.assert_allclose(result.read(), expected[0], atol=1e-4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.tif", "out.tif"]
