"""The systems that wheels are built for, and their cross-compilers."""

from __future__ import annotations

import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ports import debian
from setup_deps import PREFIX, pins, pip_install

CMAKE = PREFIX / "bin/cmake"
MINGW = "x86_64-w64-mingw32"


@dataclass(frozen=True)
class Target:
    name: str
    system: str  # As CMake calls it.
    processor: str
    tag: str  # Of a wheel.
    triple: str  # Zig's, which brings the C library's headers for any glibc and for macOS, and its own libc++.

    @property
    def prefix(self) -> Path:
        """Holds the libraries that are built or fetched for it."""
        return debian.PORTS / self.name / "usr" / (self.triple or MINGW)

    @property
    def has_vulkan(self) -> bool:
        return self.system != "Darwin"


WINDOWS = Target("windows", "Windows", "AMD64", "win_amd64", "")
LINUX = Target("linux", "Linux", "x86_64", "manylinux_2_28_x86_64", "x86_64-linux-gnu.2.28")
ARM = Target("arm", "Linux", "aarch64", "manylinux_2_28_aarch64", "aarch64-linux-gnu.2.28")
MACOS = Target("macos", "Darwin", "arm64", "macosx_11_0_arm64", "aarch64-macos.11.0")
TARGETS = {target.name: target for target in (LINUX, ARM, MACOS, WINDOWS)}


def _mingw() -> dict[str, str | Path]:
    debian.require("gcc-mingw-w64-x86-64-posix g++-mingw-w64-x86-64-posix")
    tools = {"C_COMPILER": "gcc-posix", "CXX_COMPILER": "g++-posix", "RC_COMPILER": "windres"}
    # GCC's own libraries are linked in, as no Windows has them.
    static = {f"{kind}_LINKER_FLAGS": "-static -s" for kind in ("EXE", "SHARED", "MODULE")}
    return {
        **{name: f"/usr/bin/{MINGW}-{tool}" for name, tool in tools.items()},
        **static,
        "CXX_FLAGS": "-Wa,-mbig-obj",
    }


def _zig(target: Target) -> dict[str, str | Path]:
    version = pins("on-demand")["ziglang"]
    folder = debian.PORTS / "zig"
    if not (folder / f"ziglang-{version}.dist-info").exists():
        options = ["--root-user-action=ignore", "--upgrade", "--target", str(folder)]
        pip_install(sys.executable, *options, f"ziglang=={version}")
    compiling = f"-target {target.triple}"
    tools = {"C_COMPILER": f"cc {compiling}", "CXX_COMPILER": f"c++ {compiling}", "AR": "ar", "RANLIB": "ranlib"}
    settings: dict[str, str | Path] = {f"{kind}_LINKER_FLAGS": "-s" for kind in ("EXE", "SHARED", "MODULE")}
    for name, arguments in tools.items():
        script = settings[name] = target.prefix / "tools" / arguments.split()[0]
        if not script.exists():  # Or its new date would rebuild everything.
            script.parent.mkdir(parents=True, exist_ok=True)
            zig = shlex.quote(str(folder))
            script.write_text(f'#!/bin/sh\nZIG_GLOBAL_CACHE_DIR={zig}/cache exec {zig}/ziglang/zig {arguments} "$@"\n')
            script.chmod(0o755)
    return settings | {"LINK_DEPENDS_USE_LINKER": "OFF", "INSTALL_NAME_TOOL": "true"}


def cmake(target: Target, source: Path, build: Path, options: list[str], products: list[str]) -> None:
    """Configures and builds a CMake project for the target. Its output is shown only if that fails."""
    settings = {
        **(_zig(target) if target.triple else _mingw()),
        "SYSTEM_NAME": target.system,
        "SYSTEM_PROCESSOR": target.processor,
        "MAKE_PROGRAM": PREFIX / "bin/ninja",
        "FIND_ROOT_PATH": target.prefix,
        "PREFIX_PATH": "/",
        **{f"FIND_ROOT_PATH_MODE_{kind}": "ONLY" for kind in ("LIBRARY", "INCLUDE", "PACKAGE")},
    }
    configure = ["-S", str(source), "-B", str(build), "-GNinja", *options]
    configure += [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    for step in (configure, ["--build", str(build), "--target", *products]):
        done = subprocess.run([CMAKE, *step], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout}\n{source.name} does not build for {target.name}")
