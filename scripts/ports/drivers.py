"""Runs the self-test and other tests on the software drivers that differ most from the usual one."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from ports import debian, mesa
from ports.testing import LAVAPIPE, Job, finish, model_cases, run_all
from setup_deps import ROOT

KERNELS_AND_MODELS = ["tests/c", "tests/kernels", "tests/models"]
DRIVERS = ["swiftshader", "lavapipe-4", "lavapipe-16"]  # With the size of its subgroups.


def variables_of(driver: str) -> dict[str, str]:
    if driver == "swiftshader":
        chromium = debian.unpack(debian.PORTS / "swiftshader", "bookworm", "chromium-common") / "usr/lib/chromium"
        return {"VK_DRIVER_FILES": str(mesa.driver_file(chromium / "libvk_swiftshader.so"))}
    lanes = int(driver.removeprefix("lavapipe-"))
    return {"VK_DRIVER_FILES": str(LAVAPIPE), "LP_NATIVE_VECTOR_WIDTH": str(32 * lanes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--driver", action="append", choices=DRIVERS, help="by default all")
    parser.add_argument("paths", nargs="*", default=KERNELS_AND_MODELS, help="test files or folders")
    args = parser.parse_args()
    build, models = args.build.resolve(), model_cases()
    common = {"WGNN_BACKEND": "vulkan", "WGNN_TEST_BACKENDS": "vulkan", "WGNN_CACHE_DIR": str(build / "cache")}
    tests = [build / "python", ROOT / "scripts/run_tests.py", "--build", build, *args.paths]
    counts: Counter[str] = Counter()
    for name in args.driver or DRIVERS:
        driver = variables_of(name)
        selftest = Job(f"selftest on {name}", [build / "wgnn", "selftest"], common | driver)
        counts += run_all([selftest, Job(f"models on {name}", [build / "wgnn", "test", *models], common | driver)])
        counts += Job(f"tests on {name}", tests, common | driver, seconds=2 * 3600).run()
    finish(counts)


if __name__ == "__main__":
    main()
