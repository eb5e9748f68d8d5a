"""Builds the browser's package in <build>/web: wgnn.wasm, the JavaScript, the npm tarball and the demo page."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import web_tools
from setup_deps import PREFIX, ROOT

WEB = ROOT / "web"


def build_wasm(folder: Path) -> Path:
    emscripten = web_tools.install("emscripten")
    environment = os.environ | {
        "PATH": os.pathsep.join([str(emscripten / "bin"), os.environ["PATH"]]),
        "EM_BINARYEN_ROOT": str(web_tools.install("binaryen")),
    }
    cmake = PREFIX / "bin/cmake"
    if not (folder / "build.ninja").exists():
        toolchain = next(emscripten.glob("lib/emscripten*/cmake/Modules/Platform/Emscripten.cmake"))
        options = {
            "CMAKE_TOOLCHAIN_FILE": toolchain,
            "CMAKE_MAKE_PROGRAM": PREFIX / "bin/ninja",
            "XXHASH_INCLUDE_DIR": PREFIX / "include",
        }
        defines = [f"-D{name}={value}" for name, value in options.items()]
        configure = [str(cmake), "-S", str(WEB), "-B", str(folder), "-G", "Ninja", "--log-level=WARNING", *defines]
        subprocess.run(configure, env=environment, check=True)
    subprocess.run([cmake, "--build", folder, "--", "--quiet"], env=environment, check=True)
    return folder / "wgnn.wasm"


def transpile(source: str, to: Path, *options: str) -> None:
    """Writes the JavaScript of one of web's folders."""
    shutil.rmtree(to, ignore_errors=True)
    to.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as draft:
        files = sorted(path.relative_to(WEB) for path in (WEB / source).glob("*.ts"))
        done = web_tools.deno("transpile", "--outdir", draft, *options, *files)
        if done.returncode:
            sys.exit(done.stdout)
        for path in Path(draft, source).iterdir():
            text = re.sub(r"^/// <amd-module .*\n", "", path.read_text())  # It holds the source's whole path.
            (to / path.name).write_text(re.sub(r'(from "\./\w+)\.ts"', r'\1.js"', text))


def manifest() -> dict[str, object]:
    version = re.findall(r'define WGNN_VERSION "(.*)"', (ROOT / "include/wgnn/core.h").read_text())[0]
    entry = {"types": "./index.d.ts", "default": "./index.js"}
    return {
        "name": "wgnn",
        "version": version,
        "description": "ONNX models on WebGPU, with onnxruntime-web's interface",
        "license": "MIT",
        "type": "module",
        "types": entry["types"],
        "exports": {".": entry, "./webgpu": entry, "./wgnn.wasm": "./wgnn.wasm"},
    }


def build_package(wasm: Path, package: Path) -> Path:
    transpile("src", package, "--declaration")
    for path in (wasm, WEB / "README.md", ROOT / "LICENSE"):
        shutil.copyfile(path, package / path.name)
    about = manifest()
    (package / "package.json").write_text(json.dumps(about, indent=2) + "\n")
    tarball = package.parent / f"wgnn-{about['version']}.tgz"
    with tarfile.open(tarball, "w:gz") as archive:
        archive.add(
            package, "package", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
        )
    return tarball


def build_demo(package: Path, demo: Path) -> None:
    """A folder that any web server can serve."""
    transpile("demo", demo)
    for path in (WEB / "demo").iterdir():
        if path.suffix != ".ts":
            shutil.copyfile(path, demo / path.name)
    shutil.copytree(package, demo / "wgnn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    folder = parser.parse_args().build.resolve() / "web"
    try:
        tarball = build_package(build_wasm(folder / "wasm"), folder / "package")
    except subprocess.CalledProcessError as failure:
        sys.exit(f"the browser's build failed in {Path(failure.cmd[0]).name}")
    build_demo(folder / "package", folder / "demo")
    print(os.path.relpath(tarball))


if __name__ == "__main__":
    main()
