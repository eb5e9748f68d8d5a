"""Runs the self-test and other tests on the software drivers that differ most from the usual one."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from ports import debian, mesa
from ports.testing import LAVAPIPE, Job, finish, model_cases, run_all
from setup_deps import ROOT

KERNELS_AND_MODELS = ["tests/c", "tests/kernels", "tests/models"]


def drivers() -> dict[str, dict[str, str]]:
    chromium = debian.unpack(debian.PORTS / "swiftshader", "bookworm", "chromium-common") / "usr/lib/chromium"
    lavapipe = {"VK_DRIVER_FILES": str(LAVAPIPE)}
    return {
        "SwiftShader": {"VK_DRIVER_FILES": str(mesa.driver_file(chromium / "libvk_swiftshader.so"))},
        "lavapipe with subgroups of 4": lavapipe | {"LP_NATIVE_VECTOR_WIDTH": "128"},
        "lavapipe with subgroups of 16": lavapipe | {"LP_NATIVE_VECTOR_WIDTH": "512"},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("paths", nargs="*", default=KERNELS_AND_MODELS, help="test files or folders")
    args = parser.parse_args()
    build, models = args.build.resolve(), model_cases()
    common = {"WGNN_BACKEND": "vulkan", "WGNN_TEST_BACKENDS": "vulkan", "WGNN_CACHE_DIR": str(build / "cache")}
    tests = [build / "python", ROOT / "scripts/run_tests.py", "--build", build, *args.paths]
    counts: Counter[str] = Counter()
    for name, driver in drivers().items():
        selftest = Job(f"selftest on {name}", [build / "wgnn", "selftest"], common | driver)
        counts += run_all([selftest, Job(f"models on {name}", [build / "wgnn", "test", *models], common | driver)])
        counts += Job(f"tests on {name}", tests, common | driver).run()
    finish(counts)


if __name__ == "__main__":
    main()
