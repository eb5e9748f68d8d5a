"""The distribution works after it is moved, and brings nothing that would clash with a driver."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from small_models import difference

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WGNN_CLI", ROOT / "build/wgnn")).parent
PREFIX = Path(sys.prefix)


def output_of(*command, **environment):
    return subprocess.run(command, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.skipif(not (BUILD / "CMakeCache.txt").exists(), reason="needs a build folder")
@pytest.mark.unsanitized("a sanitized build is not for distribution")
def test_a_moved_distribution(tmp_path):
    output_of(sys.executable, ROOT / "scripts/make_dist.py", "--build", BUILD, "--to", tmp_path / "made")
    dist = (tmp_path / "made").rename(tmp_path / "some where")
    assert all(path.name.startswith("libwgnn") for path in (dist / "lib").glob("*.so*"))
    needed = output_of("ldd", dist / "bin/wgnn")
    assert "not found" not in needed and str(ROOT / ".deps") not in needed and str(PREFIX) not in needed
    assert f"{dist}/bin/../lib/libwgnn.so.0" in needed
    assert f"{dist}/lib/libwgnn.so.0" in output_of("ldd", dist / "lib/libwgnn_ort.so")
    exported = output_of("nm", "--dynamic", "--defined-only", dist / "lib/libwgnn.so")
    assert not re.findall(r" T (?!wgnn_|_init|_fini)\S+", exported)

    # Lavapipe stands in for the machine's driver, and needs the newer C++ runtime that came with it.
    driver = {
        "VK_DRIVER_FILES": str(next(PREFIX.glob("share/vulkan/icd.d/lvp*.json"))),
        "LD_PRELOAD": str(PREFIX / "lib/libstdc++.so.6"),
        "WGNN_CACHE_DIR": "",
    }
    model = difference(tmp_path / "m.onnx")
    for backend in os.environ.get("WGNN_TEST_BACKENDS", "vulkan,webgpu").split(","):
        assert "resident" in output_of(dist / "wgnn", "bench", model, "--backend", backend, **driver)
    assert "a  float32 [n, 3]" in output_of(dist / "wgnn", "info", model)  # With the system's C++ runtime.
