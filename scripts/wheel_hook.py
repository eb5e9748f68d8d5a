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
from setup_deps import conda_tool, create_environment, onnxruntime_specs, pins  # noqa: E402

ONLY_FOR_TESTS = {"python", "pip", "vulkan-validation-layers", "mesa-lavapipe", "cmocka"}


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def compile_in(folder: Path) -> Path:
    prefix, build = folder / "env", folder / "build"
    specs = [f"{name}={pin}" for name, pin in pins("conda").items() if name not in ONLY_FOR_TESTS]
    create_environment(prefix, specs + onnxruntime_specs())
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
    if library != "glibc":
        raise RuntimeError("pip compiles wgnn only on Linux with glibc; there `make wheels` builds this system's wheel")
    given = os.environ.get("WGNN_BUILD")
    build = Path(given) if given else compile_in(folder)
    dist = folder / f"manylinux_{'_'.join(release.split('.')[:2])}_{platform.machine()}"
    run(sys.executable, ROOT / "scripts/make_dist.py", "--build", build, "--to", dist, "--prefix", prefix_of(build))
    return dist


class NativeFiles(BuildHookInterface):
    def dependencies(self) -> list[str]:
        if os.environ.get("WGNN_DIST"):
            return []
        versions = pins("pip") | pins("on-demand")
        compiling = (
            [] if os.environ.get("WGNN_BUILD") else ["cmake", "ninja", *([] if conda_tool() else ["py-rattler"])]
        )
        return [f"{name}=={versions[name]}" for name in ("patchelf", *compiling)]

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
