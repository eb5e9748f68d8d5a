"""The code in the manual runs as it is written, in a checkout in which small models stand in for real ones.

Installing is left to tests/packaging, `make demo` to tests/cli, and the page on rasters to tests/raster.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import decoders
import numpy as np
import onnx
import pytest
from manual import ROOT, snippets
from onnx import helper, numpy_helper
from PIL import Image
from small_models import port

BUILD = Path(os.environ.get("WGNN_CLI", ROOT / "build/wgnn")).parent
# Each page whose commands and Python are run, with some of what they print.
PRINTED = {
    "docs/getting-started.md": ["every operator is supported", "f16 is sound", "has 1000 of float32: 0 0.01 0.02 0.03"],
    "docs/cli.md": ["output 0 'y': int64 1x4, from 0 to 7", "999  class 999", "32x3x224x224", "floor"],
    "docs/models.md": ["f16 is sound", "output 0 'logits': float32 1x1000"],
    "docs/language-models.md": [],
    "docs/onnx-runtime.md": [],
    "docs/python.md": [],
    "docs/runs.md": [],
    "docs/sheaves.md": [],
    "docs/pose-graphs.md": [],
    "docs/training.md": [],
    "docs/tiler.md": ["exact=True"],
}
MARKS = {"docs/getting-started.md": pytest.mark.unsanitized("its dlopen ignores the run path, and finds no driver")}
# What the fragments take for granted.
PYTHON_START = "import numpy as np, wgnn\npixels = np.ones((1, 3, 224, 224), np.float32)\n"
C_START = """
#include <stdio.h>
#include <wgnn/wgnn.h>
wgnn_error err;
wgnn_device *dev, *device;
wgnn_model *detector;
wgnn_tensor *tensor;
wgnn_sheaf *sheaf;
wgnn_sheaf_map to_celsius;
wgnn_sheaf_rank worst;
float *pixels, *filters, *readings, *scale_and_bias, energy;
uint32_t *sources, *targets, *source_maps;
uint8_t *believed;
size_t count, size;
const char *text;
"""


def model(nodes, inputs, output, **weights):
    constants = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "stand-in", inputs, [output], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def classifier():
    nodes = [
        helper.make_node("MaxPool", ["input"], ["few"], kernel_shape=[1, 1], strides=[224, 224]),
        helper.make_node("Conv", ["few", "w", "b"], ["scores"], "/head/conv"),
        helper.make_node("Flatten", ["scores"], ["logits"], "/decoder/flatten"),
    ]
    weights = {"w": np.full((1000, 3, 1, 1), 0.5, np.float32), "b": np.arange(1000, dtype=np.float32) / 100}
    return model(nodes, [port("input", ["batch", 3, 224, 224])], port("logits", ["batch", 1000]), **weights)


@pytest.fixture
def checkout(tmp_path):
    for name, target in {"build": BUILD, "examples": ROOT / "examples", "include": ROOT / "include"}.items():
        (tmp_path / name).symlink_to(target)
    demo = tmp_path / ".deps/demo"
    demo.mkdir(parents=True)
    for path in (demo / "resnet50.onnx", *(tmp_path / f"{name}.onnx" for name in ("resnet50", "net"))):
        onnx.save(classifier(), path)
    picture, relu = [1, 3, 224, 224], helper.make_node("Relu", ["input"], ["y"])
    onnx.save(model([relu], [port("input", picture)], port("y", picture)), tmp_path / "model.onnx")
    for path in (demo / "chelsea.png", tmp_path / "cup.jpg"):
        Image.new("RGB", (300, 260), "orange").save(path)
    for folder in (demo, tmp_path):
        (folder / "labels.txt").write_text("".join(f"class {i}\n" for i in range(1000)))
    *inputs, output = (port(name, [1, 4], np.int64) for name in ("tokens", "mask", "y"))
    onnx.save(model([helper.make_node("Mul", ["tokens", "mask"], ["y"])], inputs, output), tmp_path / "encoder.onnx")
    for name, values in {
        "tokens": [[5, 6, 7, 8]],
        "mask": [[1, 1, 1, 0]],
        "input": np.ones((1, 3, 224, 224), "f4"),
    }.items():
        np.save(tmp_path / f"{name}.npy", values)
    subprocess.run([sys.executable, ROOT / "examples/frames_models.py", tmp_path], check=True)
    (tmp_path / "program.py").touch()
    (tmp_path / "smollm2").mkdir()
    decoders.save("concat", decoders.Weights(), tmp_path / "smollm2/model.onnx")
    return tmp_path


def run(folder, *command):
    environment = os.environ | {"PATH": f"{BUILD}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


def without_figures(text):
    """Sums are rounded differently on each device, and solvers then take another number of steps."""
    return re.sub(r"\d+\.\d+(e[-+]\d+)?|(steps|iterations) \d+", "#", text).split()


@pytest.mark.optional_features
@pytest.mark.parametrize("page", [pytest.param(page, marks=MARKS.get(page, ())) for page in PRINTED])
def test_commands_and_python(checkout, page):
    script, python = "".join(snippets(page, "sh")), "".join(snippets(page, "python"))
    if python:
        (checkout / "page.py").write_text(PYTHON_START + python)
        script += f"python {shlex.quote(str(checkout / 'page.py'))}\n"
    printed = run(
        checkout,
        "sh",
        "-ec",
        re.sub(r"^(make|pip|optimum-cli|python -m onnxruntime_genai)\b.*", "", script, flags=re.MULTILINE),
    )
    assert set(re.findall(r"^print\(.*\)  # (.*)", python, re.MULTILINE)) <= set(printed.splitlines())
    for session in snippets(page, "console"):
        command, _, shown = session.removeprefix("$ ").partition("\n")
        assert without_figures(run(checkout, "sh", "-ec", command)) == without_figures(shown)
    assert not [text for text in PRINTED[page] if text not in printed], printed


@pytest.mark.parametrize(
    "page", [f"docs/{name}.md" for name in ("c-api", "kernels", "models", "pose-graphs", "runs", "sheaves", "training")]
)
def test_fragments_of_c_compile(tmp_path, page):
    functions = [f"void fragment_{i}(void) {{\n{text}}}\n" for i, text in enumerate(snippets(page, "c"))]
    assert functions
    (tmp_path / "main.c").write_text(C_START + "".join(functions))
    run(tmp_path, "cc", "-std=c11", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only", f"-I{ROOT}/include", "main.c")


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_cpp_cannot_keep_a_pointer_to_a_temporary_descriptor():
    compiles = {}
    for declared in ("auto ", "wgnn_model_desc *"):
        source = f'#include <wgnn/wgnn.h>\nsize_t f() {{ {declared}d = WGNN_MODEL_DESC(.path = "a"); return d->size; }}'
        command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}/include", "-xc++", "-"]
        compiles[declared] = subprocess.run(command, input=source.encode(), capture_output=True).returncode == 0
    assert compiles == {"auto ": True, "wgnn_model_desc *": False}
