"""The tools for the browser, installed when first needed. Each pinned one has its own folder under .deps/web."""

import fcntl
import os
import shutil
import subprocess
from ctypes.util import find_library
from pathlib import Path

from ports import debian
from setup_deps import DEPS, ROOT, conda_tool, create_environment, fetch_rattler, pins

TOOLS = DEPS / "web"


def install(name: str) -> Path:
    """The tool's prefix."""
    prefix, stamp, spec = TOOLS / name, TOOLS / f"{name}.stamp", f"{name}={pins('web')[name]}"
    wanted = f"{prefix}\n{spec}\n"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with open(TOOLS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {spec} into {prefix}", flush=True)
            stamp.unlink(missing_ok=True)
            shutil.rmtree(prefix, ignore_errors=True)
            if not conda_tool():
                fetch_rattler()
            create_environment(prefix, [spec])
            stamp.write_text(wanted)
    return prefix


def deno(*arguments: str | Path, folder: Path = ROOT / "web") -> "subprocess.CompletedProcess[str]":
    """Deno is the TypeScript compiler, formatter and linter. What it prints is in `stdout`."""
    quiet = {"DENO_DIR": str(TOOLS / "deno-cache"), "DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1", "RUST_BACKTRACE": "0"}
    command, pipe, merge = [install("deno") / "bin/deno", *arguments], subprocess.PIPE, subprocess.STDOUT
    return subprocess.run(command, cwd=folder, env=os.environ | quiet, stdout=pipe, stderr=merge, text=True)


def chromium() -> str:
    """The system's, since conda-forge has none. Root gets Debian's installed."""
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        debian.require("chromium fonts-dejavu-core")
    return found or "chromium"


def firefox() -> Path:
    """conda-forge's, which links to the system's desktop libraries even when it is headless."""
    if not all(map(find_library, ("gtk-3", "asound", "X11-xcb"))):
        debian.require("libgtk-3-0 libasound2 libx11-xcb1")
    return install("firefox") / "bin/FirefoxApp/firefox"
