"""Installs the versions in pins.ini into .deps/env. Runs on any Python from 3.9 and needs no root."""

from __future__ import annotations

import configparser
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEPS = (ROOT / ".deps").resolve()  # May be a link that several checkouts share.
PREFIX = DEPS / "env"


def pins(section: str) -> dict[str, str]:
    parser = configparser.ConfigParser()
    parser.read(ROOT / "scripts" / "pins.ini")
    return dict(parser[section])


def pip_install(python: str | Path, *arguments: str) -> None:
    subprocess.run([str(python), "-m", "pip", "install", "--quiet", *arguments], check=True)


def fetch_rattler() -> None:
    if not importlib.util.find_spec("pip"):
        sys.exit(f"set-up needs pip for {sys.executable} (python3-pip), or micromamba, mamba or conda on PATH")
    target = DEPS / "installer"
    pip_install(sys.executable, "--upgrade", "--target", str(target), f"py-rattler=={pins('on-demand')['py-rattler']}")
    sys.path.insert(0, str(target))


def install_with_rattler(prefix: Path, specs: list[str], platform: str | None = None) -> None:
    import asyncio

    rattler = importlib.import_module("rattler")

    async def solve_and_install() -> None:
        strict = [spec.removesuffix("=*") for spec in specs]
        system = rattler.Platform(platform) if platform else rattler.Platform.current()
        virtual = [] if platform else rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], strict, platforms=[system, "noarch"], virtual_packages=virtual)
        await rattler.install(records, target_prefix=str(prefix), platform=system, show_progress=False)

    asyncio.run(solve_and_install())


def conda_tool() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def create_environment(prefix: Path, specs: list[str], platform: str | None = None) -> None:
    """Needs a conda tool, or else rattler to be importable."""
    tool = conda_tool()
    if tool:
        channel = ["--override-channels", "--channel", "conda-forge", *(["--platform", platform] if platform else [])]
        subprocess.run([tool, "create", "--yes", "--quiet", "--prefix", str(prefix), *channel, *specs], check=True)
    else:
        install_with_rattler(prefix, specs, platform)


def install_conda(specs: list[str]) -> None:
    (DEPS / "pip.stamp").unlink(missing_ok=True)
    shutil.rmtree(PREFIX, ignore_errors=True)
    if not conda_tool():
        fetch_rattler()
    create_environment(PREFIX, specs)
    # The loader searches its own etc/ but not its own share/, and would quietly use the system's older lavapipe.
    for folder in ("icd.d", "explicit_layer.d"):
        shutil.copytree(PREFIX / "share/vulkan" / folder, PREFIX / "etc/vulkan" / folder, dirs_exist_ok=True)


def install_onnxruntime(specs: list[str]) -> None:
    shutil.rmtree(DEPS / "onnxruntime", ignore_errors=True)
    if not conda_tool():
        fetch_rattler()
    create_environment(DEPS / "onnxruntime", specs)


def onnxruntime_specs() -> list[str]:
    """With a build after the version, this is the one form that both mamba and rattler read."""
    return [f"{name} =={version}" for name, version in pins("onnxruntime").items()]


def install_pip(specs: list[str]) -> None:
    pip_install(PREFIX / "bin/python", "--root-user-action=ignore", "--no-warn-script-location", *specs)


def ensure(name: str, specs: list[str], install: Callable[[list[str]], None]) -> None:
    """Installs unless the stamp says that these pins are in place. The prefix is in it because it cannot be moved."""
    stamp = DEPS / f"{name}.stamp"
    wanted = "\n".join([str(PREFIX), *specs, ""])
    if stamp.exists() and stamp.read_text() == wanted and (PREFIX / "bin/python").exists():
        return
    print(f"Installing {len(specs)} {name} packages into {DEPS}", flush=True)
    stamp.unlink(missing_ok=True)
    install(specs)
    stamp.write_text(wanted)


def main() -> None:
    import fcntl  # pip imports this file on Windows too.

    # Packages that the caller's Python can see would count as installed, and be missing later.
    os.environ.pop("PYTHONPATH", None)
    os.environ["PYTHONNOUSERSITE"] = "1"
    DEPS.mkdir(parents=True, exist_ok=True)
    with open(DEPS / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            ensure("conda", [f"{name}={version}" for name, version in pins("conda").items()], install_conda)
            ensure("onnxruntime", onnxruntime_specs(), install_onnxruntime)
            ensure("pip", [f"{name}=={version}" for name, version in pins("pip").items()], install_pip)
        except subprocess.CalledProcessError as failure:
            sys.exit(f"set-up failed in: {' '.join(failure.cmd[:4])}. It needs to reach conda-forge and PyPI.")


if __name__ == "__main__":
    main()
