"""pip installs of the wheel, the sdist and the repository, each into a new environment and with its source deleted.

Only the sdist is compiled from nothing. The other two take the binaries of the build under test.
"""

import json
import shutil
import sys
import zipfile
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from installing import BACKENDS, BUILD, DRIVER, PREFIX, ROOT, example_files, run
from manual import snippets
from PIL import Image, ImageDraw, ImageFont

from setup_deps import conda_tool, create_environment, fetch_rattler, pins

pytestmark = pytest.mark.skipif(not (BUILD / "CMakeCache.txt").exists(), reason="needs a build folder")
PIP = [sys.executable, "-m", "pip"]
LOADED = """
assert np.allclose(outputs[0], [[1, 2, 4]], atol=1e-3)
print(*{line.split(None, 5)[-1] for line in open("/proc/self/maps") if "libwgnn" in line}, sep="", end="")
"""
USES = {
    "wgnn": "assert wgnn.InferenceSession('model.onnx').run(None, {'input': x})[0].round(2).tolist() == [[1, 2, 4]]",
    "onnxruntime": "assert onnxruntime.InferenceSession('model.onnx').run(None, {'input': x})[0].round().sum() == 7",
    "rasterio": "assert 'WGS 84' in rasterio.crs.CRS.from_epsg(4326).to_wkt()",
    "torch": "assert torch.nn.functional.conv2d(torch.tensor(x), torch.ones(1, 3, 3, 3)).mean().round() == 63",
}


def checkout(folder):
    """A new repository that holds the files of this one as they are now."""
    run("git", "init", "--quiet", folder)
    run("git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}", "add", ".", cwd=ROOT)
    who = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    run("git", *who, "commit", "--quiet", "--message=All", cwd=folder)
    run("git", "reset", "--quiet", "--hard", cwd=folder)
    return folder


def install(folder, *requirements, **variables):
    """Returns the Python of a virtual environment, which is made if it does not exist."""
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    run(*PIP, "--python", python, "install", "--no-compile", *requirements, **variables)
    return python


def check_the_readme(folder):
    """Its Python and command-line snippets work with nothing but the environment in folder."""
    venv = folder / "venv"
    example_files(folder)
    code = f"import numpy as np\npixels = np.load('input.npy')\n{snippets('README.md', 'python')[0]}{LOADED}"
    commands = next(text for text in snippets("README.md", "sh") if "wgnn run" in text)
    for backend in BACKENDS:
        variables = DRIVER | {"WGNN_BACKEND": backend}
        loaded = run(venv / "bin/python", "-c", code, cwd=folder, **variables).splitlines()
        assert loaded and all(Path(path).is_relative_to(venv) for path in loaded)
        assert "resident" in run("/bin/sh", "-ec", commands, cwd=folder, PATH=venv / "bin", **variables)
        np.testing.assert_allclose(np.load(folder / "out/output_0.npy"), [[1, 2, 4]], atol=1e-3)
        shutil.rmtree(folder / "out")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, checkout(folder / "source"), WGNN_BUILD=BUILD)
    shutil.rmtree(folder / "source")
    return next(folder.glob("wgnn-*-py3-none-manylinux_*.whl"))


def test_the_wheel(wheel, tmp_path):
    assert wheel.stat().st_size < 20_000_000
    names = zipfile.ZipFile(wheel).namelist()
    assert {"wgnn/py.typed", "wgnn/licenses/glslang/VERSION"} <= set(names)
    python = install(tmp_path, wheel)
    present = {row["name"] for row in json.loads(run(*PIP, "--python", python, "list", "--format=json"))}
    assert present == {"wgnn", "numpy", "cffi", "pycparser"}
    check_the_readme(tmp_path)
    needed = run("ldd", next(tmp_path.glob("venv/lib/*/site-packages/wgnn/bin/wgnn")))
    assert not [part for part in ("not found", str(PREFIX), str(BUILD)) if part in needed]

    pixels = "import numpy as np\npixels = np.load('input.npy')\n"
    run(python, "-c", pixels + "".join(snippets("docs/python.md", "python")), cwd=tmp_path, **DRIVER)

    assert "pip install 'wgnn[raster]'" in run(python.with_name("wgnn-raster"), "model.onnx", "in", "out", status=1)

    no_driver = {"cwd": tmp_path, "status": 1, "VK_DRIVER_FILES": tmp_path / "none.json"}
    advice = "install your GPU's Vulkan driver"
    assert advice in run(python, "-c", "import wgnn; wgnn.InferenceSession('model.onnx')", **no_driver)
    assert advice in run(python.with_name("wgnn"), "bench", "model.onnx", **no_driver)


def test_the_sdist(tmp_path):
    source = checkout(tmp_path / "source")
    run(install(tmp_path / "tools", "hatchling"), "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=source)
    shutil.rmtree(source)
    install(tmp_path, next(tmp_path.glob("wgnn-*.tar.gz")))
    assert list(tmp_path.glob("venv/lib/*/site-packages/wgnn/lib/libwgnn_ort.so"))
    check_the_readme(tmp_path)


def test_the_repository(tmp_path):
    source = checkout(tmp_path / "source")
    install(tmp_path, f"git+{source.as_uri()}", WGNN_BUILD=BUILD)
    shutil.rmtree(source)
    check_the_readme(tmp_path)


def live_together(python, folder, names, **variables):
    """Each package works as soon as it is imported, and again once they all are."""
    example_files(folder)
    for index, order in enumerate(permutations(names)):
        lines = ["import numpy", "x = numpy.load('input.npy')", *(f"import {name}\n{USES[name]}" for name in order)]
        lines += USES[order[0]], USES["wgnn"]
        backend = BACKENDS[index % len(BACKENDS)]
        run(python, "-c", "\n".join(lines), cwd=folder, WGNN_BACKEND=backend, **DRIVER, **variables)


@pytest.fixture(scope="module")
def crowded(wheel, tmp_path_factory):
    versions = pins("pip") | pins("on-demand")
    others = [f"{name}=={versions[name]}" for name in ("onnxruntime", "rapidocr", "rasterio")]
    return install(tmp_path_factory.mktemp("crowded"), wheel, *others)


def test_the_plugin(crowded, tmp_path):
    example_files(tmp_path)
    lines = ["import numpy, onnxruntime", "x = numpy.load('input.npy')", USES["onnxruntime"]]
    (tmp_path / "program.py").write_text(
        "\n".join(["import onnxruntime", "onnxruntime.set_default_logger_severity(1)", *lines, "exit(3)"])
    )
    log = run(crowded, "-m", "wgnn.ort", "program.py", cwd=tmp_path, status=3, WGNN_DEVICE=0, **DRIVER)
    assert "wgnn runs a group of 1 of the graph's 1 nodes" in log


def test_any_import_order(crowded, tmp_path):
    live_together(crowded, tmp_path, ["wgnn", "onnxruntime", "rasterio"])


@pytest.fixture
def python_with_pytorch(tmp_path):
    """From conda-forge, since PyPI's PyTorch brings gigabytes of CUDA."""
    prefix = tmp_path / "env"
    if not conda_tool():
        fetch_rattler()
    create_environment(prefix, [f"python={pins('conda')['python']}", f"pytorch =={pins('on-demand')['pytorch']}"])
    yield prefix / "bin/python"
    shutil.rmtree(prefix)


def test_any_import_order_with_pytorch_and_the_same_results(wheel, python_with_pytorch, tmp_path):
    """One test, so that PyTorch is installed once however the tests are shared among processes."""
    run(*PIP, "--python", python_with_pytorch, "install", "--no-compile", wheel)
    live_together(python_with_pytorch, tmp_path, ["wgnn", "torch"])
    script, helpers = Path(__file__).with_name("against_pytorch.py"), f"{ROOT}/tests:{ROOT}/tests/kernels"
    checked = run(python_with_pytorch, script, PYTHONPATH=helpers, WGNN_BACKEND=BACKENDS[0], **DRIVER).split()
    assert (checked[0], checked[-1]) == ("definitions", "optimisers")


def test_rapidocr_reads_the_same_text(crowded, tmp_path):
    lines = ["Runs on any GPU", "Invoice 20417"]
    picture = Image.new("RGB", (320, 128), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(picture).text((16, 14 + 56 * row), line, "black", ImageFont.load_default(32))
    picture.save(tmp_path / "page.png")
    reader = [crowded, Path(__file__).with_name("read_text.py")]
    ours, theirs = (json.loads(run(*reader, name, tmp_path / "page.png", **DRIVER)) for name in ("wgnn", "onnxruntime"))
    assert ours["engines"] == ["wgnn.session"] * 3
    assert ours["texts"] == theirs["texts"] == lines
    assert ours["boxes"] == theirs["boxes"]
    np.testing.assert_allclose(ours["scores"], theirs["scores"], atol=1e-3)
