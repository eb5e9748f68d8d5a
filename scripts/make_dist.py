"""Fills <build>/dist with a relocatable command, library and headers that need only a GPU driver."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PATCHELF = shutil.which("patchelf", path=Path(sys.executable).parent) or "patchelf"
LIBRARY = "libwgnn.so.0"
PLUGIN = "libwgnn_ort.so"
HEADER_ONLY = {"xxhash", "webgpu-headers"}
LOADER = "libvulkan.so.1"
# Never shipped: a GPU driver in the same process needs the system's own, which may be newer than ours.
SYSTEM = re.compile(r"(ld-linux[-\w]*|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s))\.so")
NEWEST_SYMBOLS = {"GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12, 0, 0)}  # Debian 12, Ubuntu 22.04.
MOST_BYTES = 30_000_000


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def private_name(name: str) -> str:
    """A name that no driver asks for: the loader would hand it our libSPIRV-Tools.so in place of its own."""
    return name.replace("lib", "libwgnn-", 1)


def check_symbols(binary: Path) -> None:
    for family, version in re.findall(r"Name: ([A-Z]+)_([\d.]+)", output_of("readelf", "--version-info", binary)):
        if family in NEWEST_SYMBOLS and tuple(map(int, version.split("."))) > NEWEST_SYMBOLS[family]:
            sys.exit(f"{binary.name} needs {family}_{version}, which Debian 12's C++ runtime does not have")


def ship(source: Path, target: Path, folder: Path, run_path: str) -> None:
    """Copies a binary, stripped, and puts the libraries that it needs into folder under private names."""
    found = dict(re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", source)))
    target.parent.mkdir(parents=True, exist_ok=True)
    output_of("strip", "--strip-unneeded", "-o", target, source)
    target.chmod(0o755)
    check_symbols(target)
    if target.parent == folder:
        output_of(PATCHELF, "--set-soname", target.name, target)
    for name in output_of(PATCHELF, "--print-needed", target).split():
        if SYSTEM.match(name) or name == LIBRARY:
            continue
        if not (folder / private_name(name)).exists():
            ship(Path(found[name]), folder / private_name(name), folder, "$ORIGIN")
        output_of(PATCHELF, "--replace-needed", name, private_name(name), target)
    output_of(PATCHELF, *(["--set-rpath", run_path] if run_path else ["--remove-rpath"]), target)


def copy_licences(target: Path, dist: Path, prefix: Path, packages: set[str] = HEADER_ONLY) -> None:
    """The licence texts of the libraries shipped, from the folders that their conda packages were unpacked into."""
    shipped = {path.name.replace("libwgnn-", "lib") for path in dist.rglob("*.so*")} | {LOADER}
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] in packages or any(f"lib/{name}" in package["files"] for name in shipped):
            folder = target / package["name"]
            texts = Path(package.get("extracted_package_dir") or package["link"]["source"]) / "info/licenses"
            if texts.is_dir():
                shutil.copytree(texts, folder)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "VERSION").write_text(f"{package['name']} {package['version']}, {package.get('license')}\n")


def ship_loader(prefix: Path, lib: Path) -> None:
    """Outside the run path, so that it is used only where the system has no loader."""
    ship(prefix / "lib" / LOADER, lib / "fallback" / LOADER, lib, "")


def ship_plugin(build: Path, lib: Path) -> None:
    if (build / PLUGIN).exists():
        ship(build / PLUGIN, lib / PLUGIN, lib, "$ORIGIN")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--to", type=Path, help="a new folder to fill instead")
    parser.add_argument("--prefix", type=Path, default=Path(sys.prefix), help="the conda environment of the build")
    args = parser.parse_args()
    build = args.build.resolve()
    dist = args.to or build / "dist"
    if not args.to:
        shutil.rmtree(dist, ignore_errors=True)
    dist.mkdir()
    lib = dist / "lib"
    ship(build / LIBRARY, lib / LIBRARY, lib, "$ORIGIN")
    ship(build / "wgnn", dist / "bin/wgnn", lib, "$ORIGIN/../lib")
    (dist / "wgnn").symlink_to("bin/wgnn")
    (lib / "libwgnn.so").symlink_to(LIBRARY)
    ship_plugin(build, lib)
    ship_loader(args.prefix, lib)
    shutil.copytree(ROOT / "include", dist / "include")
    if (lib / private_name("libwgpu_native.so")).exists():
        (dist / "include/wgnn/webgpu").mkdir()
        for header in ("webgpu.h", "wgpu.h"):
            shutil.copy(args.prefix / "include" / header, dist / "include/wgnn/webgpu")
    shutil.copy(ROOT / "LICENSE", dist)
    copy_licences(dist / "licenses", dist, args.prefix)
    size = sum(path.lstat().st_size for path in dist.rglob("*") if path.is_file())
    print(f"{dist}: {size / 1e6:.1f} MB")
    if size > MOST_BYTES:
        sys.exit(f"the distribution is over {MOST_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
