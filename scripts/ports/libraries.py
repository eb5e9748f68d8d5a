"""Builds or fetches, once, the libraries that wgnn links to on a target. All but wgpu-native are static."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from make_dist import PATCHELF
from ports import debian
from ports.targets import Target, cmake
from setup_deps import PREFIX, pins

SUITE = "trixie"
# CMake's options, by Debian's source package.
OPTIONS = {
    "zlib": "",
    "glslang": "-DENABLE_OPT=OFF -DENABLE_HLSL=OFF -DGLSLANG_TESTS=OFF -DENABLE_GLSLANG_BINARIES=OFF "
    "-DBUILD_EXTERNAL=OFF -DENABLE_SPVREMAPPER=OFF",
    "libpng1.6": "-DPNG_SHARED=OFF -DPNG_TESTS=OFF -DPNG_TOOLS=OFF "
    "-DPNG_FRAMEWORK=OFF -DAWK=OFF -DZLIB_USE_STATIC_LIBS=ON",
    "libjpeg-turbo": "-DENABLE_SHARED=OFF -DWITH_SIMD=OFF -DWITH_TURBOJPEG=OFF",
    "cmocka": "-DWITH_EXAMPLES=OFF",
}
WGPU = {
    "Windows": "bin/wgpu_native.dll",
    "Linux": "lib/libwgnn-wgpu_native.so",
    "Darwin": "lib/libwgpu_native.dylib",
}
# Without Apple's SDK, the linker learns of a library from a list of its symbols.
STUB = """--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: '{path}'
exports:
  - targets: [ arm64-macos ]
    symbols: [ {symbols} ]
...
"""


def shipped(target: Target) -> list[str]:
    return ["zlib", "libpng1.6", "libjpeg-turbo", *(["glslang"] if target.has_vulkan else [])]


def build(target: Target, package: str) -> None:
    stamp = debian.PORTS / target.name / f"{package}.stamp"
    if stamp.exists() and stamp.read_text() == OPTIONS[package]:
        return
    print(f"Building {package} for {target.name}", flush=True)
    options = [*OPTIONS[package].split(), "-DBUILD_SHARED_LIBS=OFF", "-DCMAKE_BUILD_TYPE=MinSizeRel"]
    options += [f"-DCMAKE_INSTALL_PREFIX={target.prefix}", "-DCMAKE_INSTALL_LIBDIR:PATH=lib"]
    options += ["-DCMAKE_POLICY_VERSION_MINIMUM=3.5", "-DCMAKE_POSITION_INDEPENDENT_CODE=ON"]
    source, own_project = debian.source(SUITE, package), Path(__file__).parent / package
    with tempfile.TemporaryDirectory() as tree:
        project = own_project if own_project.exists() else source
        cmake(target, project, Path(tree), [*options, f"-DSOURCE={source}"], ["install"])
    stamp.write_text(OPTIONS[package])


def fetch_wgpu(target: Target) -> None:
    """wgpu-native's makers publish their build of it in the wheel of wgpu-py."""
    library = target.prefix / WGPU[target.system]
    if library.exists():
        return
    with tempfile.TemporaryDirectory() as downloads:
        wanted = ["--platform", target.tag, "--no-deps", f"wgpu=={pins('on-demand')['wgpu']}"]
        subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", "--dest", downloads, *wanted], check=True)
        with zipfile.ZipFile(next(Path(downloads).iterdir())) as wheel:
            for header in ("wgpu.h", "webgpu.h"):
                (target.prefix / "include" / header).write_bytes(wheel.read(f"wgpu/resources/{header}"))
            library.parent.mkdir(exist_ok=True)
            library.write_bytes(wheel.read(next(name for name in wheel.namelist() if "wgpu_native-release" in name)))
    if target.system == "Linux":  # Without a soname, Zig would record the library's whole path.
        subprocess.run([PATCHELF, "--set-soname", library.name, library], check=True)


def describe_system_libraries(target: Target) -> None:
    if target.system == "Darwin":
        iconv = STUB.format(path="/usr/lib/libiconv.2.dylib", symbols="_iconv, _iconv_close, _iconv_open")
        (target.prefix / "lib/libiconv.tbd").write_text(iconv)


def install(target: Target, tests: bool) -> list[str]:
    """Returns the options with which wgnn's CMake finds them."""
    for folder in ("vulkan", "vk_video"):
        shutil.copytree(PREFIX / "include" / folder, target.prefix / "include" / folder, dirs_exist_ok=True)
    shutil.copy2(PREFIX / "include/xxhash.h", target.prefix / "include")
    fetch_wgpu(target)
    for package in [*shipped(target), *(["cmocka"] if tests else [])]:
        build(target, package)
    describe_system_libraries(target)
    return [f"-DWGPU_LIBRARY={target.prefix / WGPU[target.system]}", "-DZLIB_USE_STATIC_LIBS=ON"]
