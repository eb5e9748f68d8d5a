"""Cross-builds wgnn and packs it as wheels, in build/wheels."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from make_dist import HEADER_ONLY, LIBRARY, PATCHELF, copy_licences, output_of, ship_loader
from ports import debian, libraries
from ports.targets import LINUX, TARGETS, WINDOWS, Target, cmake
from setup_deps import PREFIX, ROOT

BUILDS = ROOT / "build/ports"
WHEELS = ROOT / "build/wheels"
# Of the build folder, by the folder of the distribution. Windows finds a DLL only beside what loads it.
PRODUCTS = {
    "Linux": {"bin": "wgnn", "lib": "libwgnn.so.0 libwgnn_ort.so"},
    "Darwin": {"bin": "wgnn", "lib": "libwgnn.0.dylib libwgnn_ort.so"},
    "Windows": {"bin": "wgnn.exe libwgnn.dll libwgnn_ort.dll"},
}
LICENCES = ("LICENSE*", "README.ijg")


def copy_folder(source: Path, target: Path) -> None:
    # The default function needs CopyFile2, which Wine 8 lacks.
    shutil.copytree(source, target, symlinks=True, copy_function=shutil.copy, dirs_exist_ok=True)


def compile_wgnn(target: Target, folder: Path, options: list[str], programs: Sequence[str] = ()) -> Path:
    origin = "@loader_path" if target.system == "Darwin" else "$ORIGIN"
    run_path = ["-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON", f"-DCMAKE_INSTALL_RPATH={origin}"]
    print(f"Building wgnn for {target.name}", flush=True)
    cmake(target, ROOT, folder, options + run_path, ["wgnn", "wgnn_cli", *programs])
    return folder


def build(target: Target, programs: Sequence[str] = ()) -> Path:
    """The library and the command, and these test programs."""
    options = libraries.install(target, tests=bool(programs))
    options += [f"-DWGNN_VULKAN={target.has_vulkan}", *(["-DWGNN_TESTS=ON"] if programs else [])]
    if target == WINDOWS:  # MSVC has none of GCC's extensions.
        options += ["-DCMAKE_C_FLAGS=-pedantic-errors"]
    return compile_wgnn(target, BUILDS / target.name, options, programs)


def gather_products(target: Target, built: Path) -> Path:
    """Starts a distribution, with wgnn's own files and wgpu-native."""
    dist = built / "dist" / target.tag
    shutil.rmtree(dist, ignore_errors=True)
    for folder, names in PRODUCTS[target.system].items():
        (dist / folder).mkdir(parents=True)
        for name in names.split():
            if (built / name).exists() or "_ort" not in name:
                shutil.copy(built / name, dist / folder)
    wgpu = libraries.WGPU[target.system]
    shutil.copy(target.prefix / wgpu, dist / wgpu)
    copy_folder(ROOT / "include", dist / "include")
    shutil.copy(ROOT / "LICENSE", dist)
    return dist


def distribution(target: Target, built: Path) -> Path:
    dist = gather_products(target, built)
    copy_licences(dist / "licenses", dist, PREFIX, HEADER_ONLY | {"wgpu-native"})
    if target.system == "Linux" and "/" in output_of(PATCHELF, "--print-needed", dist / "lib" / LIBRARY):
        sys.exit(f"{LIBRARY} needs a library by its path on this machine")
    if target == LINUX:  # conda-forge builds it for a glibc that is older still.
        ship_loader(PREFIX, dist / "lib")
    for package in libraries.shipped(target):
        (dist / "licenses" / package).mkdir()
        source = debian.source(libraries.SUITE, package)
        for text in (path for pattern in LICENCES for path in source.glob(pattern) if path.is_file()):
            shutil.copy(text, dist / "licenses" / package)
    return dist


def wheel(dist: Path) -> Path:
    for earlier in WHEELS.glob(f"*-{dist.name}.whl"):
        earlier.unlink()
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(WHEELS), str(ROOT)]
    subprocess.run(command, check=True, env=os.environ | {"WGNN_DIST": str(dist)})
    return next(WHEELS.glob(f"*-{dist.name}.whl"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", help=f"some of {', '.join(TARGETS)}; by default all")
    names = parser.parse_args().systems or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"there is no system {unknown.pop()}")
    for target in map(TARGETS.__getitem__, names):
        made = wheel(distribution(target, build(target)))
        print(f"{made}: {made.stat().st_size / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
