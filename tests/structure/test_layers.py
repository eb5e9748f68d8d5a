"""Each layer includes only those below it, and the library keeps to what its dependencies really offer."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CORE = {"wgnn", "base", "gpu", "kernels"}
MAY_INCLUDE = {
    "base": {"wgnn"},
    "gpu": {"wgnn", "base"},
    "kernels": CORE,
    "api": CORE,
    "sheaf": CORE,
    "graph": CORE,
    "ops": CORE | {"graph"},
    "onnx": {"wgnn", "base", "graph", "ops"},
    "model": CORE | {"graph", "ops", "onnx"},
    "tiler": CORE | {"graph", "ops", "model"},
}
# wgpu-native exports these too, but calling one aborts the process.
ABORTING = re.compile(
    r"wgpu(InstanceWaitAny|ShaderModuleGetCompilationInfo|DeviceCreateComputePipelineAsync|BufferGetMapState"
    r"|DeviceGetAdapterInfo|DeviceGetLostFuture|GetProcAddress|\w*WGSLLanguageFeature\w*|\w*SetLabel|\w*Destroy)\b"
)


def sources(folder):
    return [path for path in sorted((ROOT / folder).rglob("*")) if path.suffix in (".c", ".h")]


def includes(path):
    return re.findall(r'^#include "([^"]+/[^"]+)"', path.read_text(), re.MULTILINE)


@pytest.mark.parametrize("layer", sorted(path.name for path in (ROOT / "src").iterdir()))
def test_a_layer_includes_only_those_below_it(layer):
    for path in sources(f"src/{layer}"):
        assert {name.split("/")[0] for name in includes(path)} <= MAY_INCLUDE[layer] | {layer}, path
        assert layer == "gpu" or not {"gpu/backend.h", "gpu/plan_parts.h"} & set(includes(path)), path


def test_front_ends_use_the_public_headers_only():
    for path in sources("cli") + sources("examples"):
        assert not [name for name in includes(path) if name.split("/")[0] in MAY_INCLUDE], path


def test_webgpu_is_called_from_one_file_and_never_where_it_aborts():
    callers = [path for path in sources("src") if re.search(r"\bwgpu[A-Z]\w+\(", path.read_text())]
    assert [path.name for path in callers] == ["webgpu.c"]
    assert not ABORTING.findall(callers[0].read_text())


def test_the_library_never_prints_aborts_or_allocates_on_its_own():
    forbidden = re.compile(r"(?<![\w.>])(printf|fprintf|puts|perror|abort|exit|malloc|calloc|realloc|strdup)\(")
    for path in sources("src"):
        allowed = {"malloc", "calloc", "realloc"} if path == ROOT / "src/base/memory.c" else set()
        assert set(forbidden.findall(path.read_text())) <= allowed, path
