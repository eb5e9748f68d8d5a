"""Each layer includes only those below it, and the library keeps to what its dependencies really offer."""

import os
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CORE = {"wgnn", "base", "gpu", "kernels"}
MAY_INCLUDE = {
    "wgnn": set(),  # The public headers.
    "base": {"wgnn"},
    "gpu": {"wgnn", "base"},
    "kernels": {"wgnn", "base", "gpu"},
    "api": CORE,
    "sheaf": CORE,
    "pose": {"wgnn", "base"},  # It solves through the public sheaf calls.
    "selftest": CORE,
    "graph": CORE | {"selftest"},
    "ops": CORE | {"graph"},
    "onnx": {"wgnn", "base", "graph", "ops"},
    "model": CORE | {"api", "graph", "ops", "onnx"},
    "tiler": CORE | {"graph", "ops", "model"},
    "ort": CORE | {"api", "graph", "ops", "onnx", "model"},
    "cli": {"wgnn"},
    "examples": {"wgnn"},
}
FOLDERS = {
    path.name: path for path in [*(ROOT / "src").iterdir(), ROOT / "include/wgnn", ROOT / "cli", ROOT / "examples"]
}
SEARCHED = [ROOT / "src", ROOT / "include", ROOT / "cli"]
# The headers of src/gpu that the layers above it may include.
GPU_INTERFACE = {
    f"src/gpu/{name}.h"
    for name in ("buffer", "cache", "device", "fast_paths", "fragments", "launch", "plan", "sources")
}
# The headers of other libraries and of the operating system, by where they may be included.
CONFINED = {
    r"vulkan/.*|glslang/.*": "src/gpu/vulkan/",
    r"(webgpu/)?(wgpu|webgpu)\.h": "src/gpu/webgpu/",
    r"onnxruntime.*": "src/ort/",
    r"sys/.*|(dirent|dlfcn|fcntl|pthread|threads|unistd|windows)\.h": "src/base/platform_",
}
# wgpu-native exports these too, but calling one aborts the process.
ABORTING = re.compile(
    r"wgpu(InstanceWaitAny|ShaderModuleGetCompilationInfo|DeviceCreateComputePipelineAsync|BufferGetMapState"
    r"|DeviceGetAdapterInfo|DeviceGetLostFuture|GetProcAddress|\w*WGSLLanguageFeature\w*|\w*SetLabel|\w*Destroy)\b"
)


def sources(folder, suffixes=(".c", ".h")):
    return [path for path in sorted((ROOT / folder).rglob("*")) if path.suffix in suffixes]


def name_of(path):
    return path.relative_to(ROOT).as_posix()


def includes(path, text):
    """The project's file for each #include of C or of a shader, however it is spelt, and the bare name of any other."""
    for name in re.findall(r'^[ \t]*#[ \t]*include[ \t]*["<]?([^">\s]+)', text, re.MULTILINE):
        file = name + ".wgsl" if path.suffix == ".wgsl" else name
        places = [Path(os.path.normpath(base / file)) for base in (path.parent, *SEARCHED)]
        yield next((place for place in places if place.exists()), name)


def layer_of(path):
    return next((layer for layer, folder in FOLDERS.items() if path.is_relative_to(folder)), None)


def is_allowed(path, included):
    layer, name = layer_of(path), name_of(path)
    if isinstance(included, str):
        homes = [home for pattern, home in CONFINED.items() if re.fullmatch(pattern, included)]
        return not homes or not name.startswith("src/") or name.startswith(homes[0])
    if layer_of(included) == "gpu" and layer != "gpu" and name_of(included) not in GPU_INTERFACE:
        return False
    if included.parent.name in ("vulkan", "webgpu"):
        return included.parent == path.parent
    return layer_of(included) in MAY_INCLUDE[layer] | {layer}


def forbidden_includes(path, text):
    return [included for included in includes(path, text) if not is_allowed(path, included)]


def test_the_layers_have_an_order():
    assert next(iter(TopologicalSorter(MAY_INCLUDE).static_order())) == "wgnn"  # A cycle raises an error.


@pytest.mark.parametrize("layer", sorted(FOLDERS))
def test_a_layer_includes_only_those_below_it(layer):
    assert layer in MAY_INCLUDE, "a new layer needs a row in MAY_INCLUDE"
    for path in sources(FOLDERS[layer], (".c", ".h", ".wgsl")):
        assert not forbidden_includes(path, path.read_text()), path


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("src/base/new.c", '#include "gpu/plan.h"'),
        ("src/base/new.c", "  #  include <gpu/plan.h>"),
        ("src/base/new.c", '#include "../gpu/plan.h"'),
        ("src/gpu/new.c", '#include "base/../kernels/tensor/view.h"'),
        ("src/gpu/new.wgsl", "    #include kernels/tensor/sink"),
        ("src/gpu/new.c", '#include "gpu/vulkan/vulkan.h"'),
        ("src/gpu/new.c", "#include <wgpu.h>"),
        ("src/kernels/new.c", '#include "gpu/staging.h"'),
        ("src/api/new.c", "#include <pthread.h>"),
        ("include/wgnn/new.h", '#include "base/error.h"'),
        ("cli/new.c", '#include "../src/base/error.h"'),
    ],
)
def test_a_forbidden_include_is_noticed(file, line):
    assert forbidden_includes(ROOT / file, line)


def test_webgpu_is_called_from_its_back_end_alone_and_never_where_it_aborts():
    callers = [path for path in sources("src") if re.search(r"\bwgpu[A-Z]\w+\(", path.read_text())]
    assert {name_of(path.parent) for path in callers} == {"src/gpu/webgpu"}
    assert not [name for path in callers for name in ABORTING.findall(path.read_text())]


def test_the_library_never_prints_aborts_or_allocates_on_its_own():
    calls = "printf|fprintf|puts|fputs|perror|abort|_?[eE]xit|malloc|calloc|realloc|free|strdup|setenv|setlocale|signal"
    exceptions = {
        "src/base/memory.c": {"malloc", "calloc", "realloc", "free"},
        "src/base/platform_posix.c": {"_exit"},  # In a forked child that has called exit itself.
    }
    for path in sources("src"):
        allowed = exceptions.get(name_of(path), set())
        assert set(re.findall(rf"(?<![\w.>])({calls})\(", path.read_text())) <= allowed, path


def test_the_c_keeps_to_what_msvc_has():
    """The build for Windows refuses GCC's extensions. These are standard C or mingw's own, and so would pass it."""
    lacking = r"max_align_t|aligned_alloc|_Complex|ssize_t|strn?casecmp|strtok_r|__builtin_\w+|__typeof__|__int128"
    lacking += r"|unistd\.h|dirent\.h|strings\.h|pthread\.h|(?<=\[)(?:static|restrict|const)"
    for path in (path for folder in ("src", "cli", "include") for path in sources(folder)):
        if not path.stem.endswith(("_posix", "_web")):
            assert not re.findall(rf"\b(?:{lacking})\b", path.read_text()), path
