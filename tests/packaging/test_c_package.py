"""`cmake --install`, used from C and C++ outside the tree after the installed copy has been moved."""

import os
import re
import shutil
import textwrap

import pytest
from installing import BACKENDS, BUILD, DRIVER, PREFIX, ROOT, example_files, run
from manual import snippets

import wgnn

pytestmark = pytest.mark.skipif(not (BUILD / "CMakeCache.txt").exists(), reason="needs a build folder")
CMAKE = PREFIX / "bin/cmake"

AROUND_THE_README = """
#include <stdio.h>
#include <wgnn/wgnn.h>
static float pixels[3 * 224 * 224];
int main(void) {
    wgnn_error err;
    wgnn_device *device;
    wgnn_model *model;
    wgnn_arrays *outputs;
    for (int i = 0; i < 3 * 224 * 224; i++) pixels[i] = (float)(1 << i / (224 * 224));
SNIPPET
    const float *means = wgnn_arrays_get(outputs, 0)->data;
    printf("%.3f %.3f %.3f\\n", means[0], means[1], means[2]);
}
"""
CPP = snippets("docs/c-api.md", "cpp")[0]
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(user LANGUAGES {language})
find_package(wgnn 0.1 REQUIRED)
set(CMAKE_CXX_STANDARD 20)
add_executable(program {source})
target_link_libraries(program wgnn::wgnn)
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(CMAKE, "--install", BUILD, "--prefix", "/first", DESTDIR=folder)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.rglob("libwgnn.so")).parent


def test_the_library(prefix, lib):
    library = (lib / "libwgnn.so").resolve()
    assert library.name == f"libwgnn.so.{wgnn.__version__}"
    assert "soname: [libwgnn.so.0]" in run("readelf", "--dynamic", library, LC_ALL="C")
    assert library.stat().st_size < 2_000_000


def test_the_plugin_finds_the_library_beside_it(lib):
    needed = run("ldd", lib / "libwgnn_ort.so")
    assert f"{lib}/libwgnn.so.0" in needed and "not found" not in needed and "onnxruntime" not in needed


def test_the_command_needs_nothing_from_the_checkout(prefix):
    needed = run("ldd", prefix / "bin/wgnn")
    assert not [part for part in ("not found", f"{ROOT}/", str(PREFIX), str(BUILD)) if part in needed]
    assert wgnn.__version__ in run(prefix / "bin/wgnn", "--version")


@pytest.mark.parametrize("finder", ["pkg-config", "cmake"])
@pytest.mark.parametrize("language", ["C", "CXX"])
def test_a_program(prefix, lib, tmp_path, language, finder):
    compiler = os.environ.get("CC", "cc") if language == "C" else os.environ.get("CXX", "c++")
    for tool in {compiler, finder} - {"cmake"}:
        if not shutil.which(tool):
            pytest.skip(f"there is no {tool}")
    source = tmp_path / ("main.c" if language == "C" else "main.cpp")
    snippet = textwrap.indent(snippets("README.md", "c")[0], "    ")
    source.write_text(AROUND_THE_README.replace("SNIPPET", snippet) if language == "C" else CPP)
    if finder == "cmake":
        (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(language=language, source=source.name))
        run(CMAKE, ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
        run(CMAKE, "--build", tmp_path)
    else:
        flags = run("pkg-config", "--cflags", "--libs", "wgnn >= 0.1", PKG_CONFIG_PATH=lib / "pkgconfig").split()
        strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-std=c11" if language == "C" else "-std=c++20"]
        run(compiler, *strict, source, *flags, f"-Wl,-rpath,{lib}", "-o", tmp_path / "program")
    example_files(tmp_path)
    for backend in BACKENDS:
        printed = run(tmp_path / "program", cwd=tmp_path, WGNN_BACKEND=backend, **DRIVER)
        assert printed == ("1.000 2.000 4.000\n" if language == "C" else "0 2\n")


@pytest.mark.skipif("webgpu" not in BACKENDS, reason="needs the WebGPU back end")
@pytest.mark.parametrize("finder", ["pkg-config", "cmake"])
def test_a_program_with_its_own_webgpu_device(prefix, lib, tmp_path, finder):
    source = ROOT / "examples/own_webgpu.c"
    if finder == "cmake":
        project = PROJECT.format(language="C", source=source).replace("wgnn::wgnn", "wgnn::webgpu")
        (tmp_path / "CMakeLists.txt").write_text(project)
        run(CMAKE, ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
        run(CMAKE, "--build", tmp_path)
    else:
        if not shutil.which(finder):
            pytest.skip(f"there is no {finder}")
        flags = run("pkg-config", "--cflags", "--libs", "wgnn-webgpu", PKG_CONFIG_PATH=lib / "pkgconfig").split()
        run(os.environ.get("CC", "cc"), source, *flags, f"-Wl,-rpath,{lib}", "-o", tmp_path / "program")
    loader = {"LD_LIBRARY_PATH": lib / "fallback"}  # The application opens Vulkan before wgnn can.
    assert run(tmp_path / "program", **DRIVER, **loader).endswith("0 2 0 4\n")


def test_only_the_platform_files_include_system_headers():
    standard = "assert|ctype|errno|float|inttypes|limits|math|std[a-z]+|string"
    other = re.compile(rf"#include <(?!({standard})\.h|sanitizer/|vulkan/|glslang/|onnxruntime_|xxhash\.h|wgpu\.h)")
    paths = [path for folder in ("src", "include") for path in (ROOT / folder).rglob("*.[ch]")]
    found = {path.name for path in paths if other.search(path.read_text())}
    assert found == {"platform_posix.c", "platform_windows.c"}
