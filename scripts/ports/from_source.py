"""Builds wgnn where conda-forge's builds of its libraries will not do, on any system and with no compiler installed.

Zig and wgpu-native are those of `make wheels`. Only apt can fetch the sources that it compiles, so the image libraries
come from conda-forge instead, and there is no glslang and so no Vulkan back end.
"""

from __future__ import annotations

import argparse
import asyncio
import importlib
import shutil
from dataclasses import replace
from pathlib import Path

from ports import libraries, wheels
from ports.targets import ARM, MACOS, WINDOWS, Target
from setup_deps import onnxruntime_specs, pins

# By Python's names for a system and a processor, with conda's for both.
SYSTEMS = {
    ("Windows", "AMD64"): (replace(WINDOWS, triple="x86_64-windows-gnu"), "win-64"),
    ("Darwin", "arm64"): (MACOS, "osx-arm64"),
    ("Linux", "aarch64"): (ARM, "linux-aarch64"),
}
# The files of those packages that the command loads.
IMAGE_LIBRARIES = {
    "Windows": "bin/libpng16.dll bin/jpeg8.dll bin/zlib.dll bin/vcruntime140.dll",
    "Darwin": "lib/libpng16.16.dylib lib/libjpeg.8.dylib lib/libz.1.dylib",
    "Linux": "lib/libpng16.so.16 lib/libjpeg.so.8 lib/libz.so.1",
}


def unpack(specs: list[str], platform: str, folder: Path) -> list[Path]:
    """The newest package for each, without its dependencies."""
    rattler, streaming = map(importlib.import_module, ("rattler", "rattler.package_streaming"))

    async def fetch(spec: str) -> Path:
        channels = await rattler.Gateway().query(["conda-forge"], [platform], [spec], recursive=False)
        if not channels or not channels[0]:
            raise RuntimeError(f"conda-forge has no {spec} for {platform}")
        record = max(channels[0], key=lambda found: (found.version, found.build_number))
        package = folder / str(record.name.normalized)
        await streaming.download_and_extract(rattler.Client(), record.url, package, record.sha256)
        return package

    return [asyncio.run(fetch(spec)) for spec in specs]


def fetch_libraries(target: Target, platform: str) -> list[Path]:
    """Fills the target's prefix, and returns the packages that it is made of."""
    folder, runtime = target.root / "packages", ["vc14_runtime"] if target.system == "Windows" else []
    shutil.rmtree(folder, ignore_errors=True)
    shutil.rmtree(target.prefix, ignore_errors=True)
    # Headers and licences are the same on every system.
    specs = [f"{name} =={pins('conda')[name]}" for name in ("xxhash", "wgpu-native")]
    headers = unpack(specs + onnxruntime_specs(), "linux-64", folder)
    for package in headers:
        wheels.copy_folder(package / "include", target.prefix / "include")
    binaries = unpack(["libpng 1.6.*", "libjpeg-turbo 3.*", "libzlib 1.*", "zlib 1.*", *runtime], platform, folder)
    for package in binaries:
        wheels.copy_folder(package / "Library" if target.system == "Windows" else package, target.prefix)
    libraries.fetch_wgpu(target)
    libraries.describe_system_libraries(target)
    return headers + binaries


def distribution(system: tuple[str, str], folder: Path) -> Path:
    portable, platform = SYSTEMS[system]
    target = replace(portable, root=folder)
    packages = fetch_libraries(target, platform)
    options = ["-DWGNN_VULKAN=OFF", f"-DWGPU_LIBRARY={target.prefix / libraries.WGPU[target.system]}"]
    options += [f"-DONNXRUNTIME_INCLUDE_DIR={target.prefix / 'include/onnxruntime/core/session'}"]
    dist = wheels.gather_products(target, wheels.compile_wgnn(target, folder / "build", options))
    for name in IMAGE_LIBRARIES[target.system].split():
        shutil.copy(target.prefix / name, dist / name)
    for package in packages:
        wheels.copy_folder(package / "info/licenses", dist / "licenses" / package.name)
    return dist


def main() -> None:
    names = {target.name: system for system, (target, _) in SYSTEMS.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=names)
    parser.add_argument("folder", type=Path, help="gets the tools, the libraries and CMake's build folder")
    args = parser.parse_args()
    print(distribution(names[args.system], args.folder.resolve()))


if __name__ == "__main__":
    main()
