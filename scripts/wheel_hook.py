"""Hatchling's build hook: puts the library, the command and their private libraries into the wheel.

They are compiled in a temporary folder, unless WGNN_BUILD names a folder that `make` has built. For another system,
scripts/ports/wheels.py gives the finished files in WGNN_DIST, whose name is the wheel's platform tag.
"""

import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "scripts"))
from ports import from_source  # noqa: E402
from setup_deps import conda_tool, create_environment, onnxruntime_specs, pins  # noqa: E402

ONLY_FOR_TESTS = {"python", "pip", "vulkan-validation-layers", "mesa-lavapipe", "cmocka"}
SYSTEM = platform.system(), platform.machine()


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def fetch_from_conda_forge(prefix: Path) -> bool:
    """False where it does not have all the libraries, and there is another way."""
    specs = [f"{name}={pin}" for name, pin in pins("conda").items() if name not in ONLY_FOR_TESTS]
    try:
        create_environment(prefix, specs + onnxruntime_specs())
    except Exception as failure:  # Each installer has errors of its own.
        if SYSTEM not in from_source.SYSTEMS:
            raise
        print(f"wgnn is built without its Vulkan back end, since conda-forge's libraries failed: {failure}")
        return False
    return True


def compile_with(prefix: Path, build: Path) -> Path:
    run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    return build


def prefix_of(build: Path) -> str:
    found = re.search(r"^CMAKE_PREFIX_PATH:\w+=(.+)", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    if not found:
        raise RuntimeError(f"{build} was not configured by make")
    return found[1]


def native_distribution(folder: Path) -> Path:
    library, release = platform.libc_ver()
    given = os.environ.get("WGNN_BUILD")
    if library != "glibc" and (SYSTEM[0] == "Linux" or SYSTEM not in from_source.SYSTEMS):
        raise RuntimeError("pip compiles wgnn only on Linux with glibc, Windows on x64 and macOS on Apple silicon")
    if library != "glibc" or not (given or fetch_from_conda_forge(folder / "env")):
        return from_source.distribution(SYSTEM, folder)
    build = Path(given) if given else compile_with(folder / "env", folder / "build")
    dist = folder / f"manylinux_{'_'.join(release.split('.')[:2])}_{platform.machine()}"
    run(sys.executable, ROOT / "scripts/make_dist.py", "--build", build, "--to", dist, "--prefix", prefix_of(build))
    return dist


class NativeFiles(BuildHookInterface):
    def dependencies(self) -> list[str]:
        if os.environ.get("WGNN_DIST"):
            return []
        versions = pins("pip") | pins("on-demand")
        tools = ["patchelf"] if SYSTEM[0] == "Linux" else []
        if not os.environ.get("WGNN_BUILD"):
            tools += ["cmake", "ninja", *(["py-rattler"] if SYSTEM in from_source.SYSTEMS or not conda_tool() else [])]
        return [f"{name}=={versions[name]}" for name in tools] + (["pip"] if SYSTEM in from_source.SYSTEMS else [])

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        if version == "editable":  # The package then loads the checkout's own build.
            return
        given = os.environ.get("WGNN_DIST")
        dist = Path(given) if given else native_distribution(Path(self._folder.name))
        for path in dist.rglob("*"):
            if path.is_file() and not path.is_symlink():
                build_data["force_include"][str(path)] = f"wgnn/{path.relative_to(dist)}"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{dist.name}"
        if dist.name.startswith("win"):
            self.metadata.core.scripts["wgnn"] = "wgnn._launcher:main"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
