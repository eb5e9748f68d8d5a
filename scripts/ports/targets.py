"""The systems that wheels are built for, and their cross-compilers."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ports import debian
from setup_deps import PREFIX, pins, pip_install

# In pip's build, they are on the path instead.
CMAKE, NINJA = (shutil.which(name, path=PREFIX / "bin") or shutil.which(name) or name for name in ("cmake", "ninja"))
MINGW = "x86_64-w64-mingw32"


@dataclass(frozen=True)
class Target:
    name: str
    system: str  # As CMake calls it.
    processor: str
    tag: str  # Of a wheel.
    triple: str  # Zig's, which brings the C library's headers for any glibc and for macOS, and its own libc++.
    root: Path = debian.PORTS  # Of its tools and libraries.

    @property
    def prefix(self) -> Path:
        """Holds the libraries that are built or fetched for it."""
        return self.root / self.name / "usr" / (self.triple or MINGW)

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


def _zig_script(stem: Path, folder: Path, arguments: str) -> Path:
    """CMake wants each tool to be one file."""
    if sys.platform == "win32":
        script, encoding = stem.with_suffix(".cmd"), "oem"
        text = f'@set "ZIG_GLOBAL_CACHE_DIR={folder}\\cache"\n@"{folder}\\ziglang\\zig.exe" {arguments} %*\n'
    else:
        script, encoding, zig = stem, None, shlex.quote(str(folder))
        text = f'#!/bin/sh\nZIG_GLOBAL_CACHE_DIR={zig}/cache exec {zig}/ziglang/zig {arguments} "$@"\n'
    if not script.exists():  # Or its new date would rebuild everything.
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(text, encoding)
        script.chmod(0o755)
    return script


def _zig(target: Target) -> dict[str, str | Path]:
    version = pins("on-demand")["ziglang"]
    folder = target.root / "zig"
    if not (folder / f"ziglang-{version}.dist-info").exists():
        options = ["--root-user-action=ignore", "--upgrade", "--target", str(folder)]
        pip_install(sys.executable, *options, f"ziglang=={version}")
    compiling = f"-target {target.triple}"
    tools = {"C_COMPILER": f"cc {compiling}", "CXX_COMPILER": f"c++ {compiling}", "AR": "ar", "RANLIB": "ranlib"}
    settings: dict[str, str | Path] = {f"{kind}_LINKER_FLAGS": "-s" for kind in ("EXE", "SHARED", "MODULE")}
    for name, arguments in (tools | {"RC_COMPILER": "rc"} if target.system == "Windows" else tools).items():
        settings[name] = _zig_script(target.prefix / "tools" / arguments.split()[0], folder, arguments)
    return settings | {"LINK_DEPENDS_USE_LINKER": "OFF", "INSTALL_NAME_TOOL": "true"}


def cmake(target: Target, source: Path, build: Path, options: list[str], products: list[str]) -> None:
    """Configures and builds a CMake project for the target. Its output is shown only if that fails."""
    settings = {
        **(_zig(target) if target.triple else _mingw()),
        "SYSTEM_NAME": target.system,
        "SYSTEM_PROCESSOR": target.processor,
        "MAKE_PROGRAM": Path(NINJA),
        "FIND_ROOT_PATH": target.prefix,
        "PREFIX_PATH": "/",
        **{f"FIND_ROOT_PATH_MODE_{kind}": "ONLY" for kind in ("LIBRARY", "INCLUDE", "PACKAGE")},
    }
    configure = ["-S", str(source), "-B", str(build), "-GNinja", *options]
    configure += [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    configure = [word.replace(os.sep, "/") for word in configure]  # To CMake, a backslash is an escape.
    for step in (configure, ["--build", str(build), "--target", *products]):
        done = subprocess.run([CMAKE, *step], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout}\n{source.name} does not build for {target.name}")
