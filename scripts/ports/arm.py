"""Cross-builds for Linux on aarch64, and runs the wheel's own files under qemu, on Debian's lavapipe for Arm."""

from __future__ import annotations

from pathlib import Path

from ports import debian, mesa, wheels
from ports.targets import ARM
from ports.testing import Job, finish, model_cases, run_all, source_install_jobs
from run_tests import BACKENDS


def main() -> None:
    qemu = debian.unpack(debian.PORTS / "qemu", "bookworm", "qemu-user-static") / "usr/bin/qemu-aarch64-static"
    root = debian.unpack(debian.PORTS / "arm/root", mesa.SUITES, "mesa-vulkan-drivers", "arm64", dependencies=True)
    emulator: list[str | Path] = [qemu, "-L", root, "-cpu", "cortex-a72"]
    command = [*emulator, wheels.distribution(ARM, wheels.build(ARM)) / "bin/wgnn"]
    environment = {
        "VK_DRIVER_FILES": str(mesa.driver_file(root / "usr/lib/aarch64-linux-gnu/libvulkan_lvp.so")),
        "WGNN_CACHE_DIR": str(wheels.BUILDS / "arm/cache"),
    }
    jobs = [Job("selftest", [*command, "selftest"], environment)]
    models = model_cases()
    jobs += [Job(f"models on {name}", [*command, "test", *models, "--backend", name], environment) for name in BACKENDS]
    finish(run_all(jobs + source_install_jobs(("Linux", "aarch64"), emulator, environment)))


if __name__ == "__main__":
    main()
