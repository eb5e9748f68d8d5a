"""Some of the C programs again, under conditions that other vendors' drivers would impose."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("WGNN_CLI", Path(__file__).resolve().parents[2] / "build" / "wgnn")).parent


def run(program, **environment):
    if not (BUILD / "tests" / program).exists():
        pytest.skip(f"{program} is not built")
    done = subprocess.run([BUILD / "tests" / program], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("program", "driver"),
    [
        ("test_plan", {}),
        ("test_gemm", {}),
        ("test_reduce", {"LP_NATIVE_VECTOR_WIDTH": "128"}),  # Gives lavapipe at most 32 subgroups of 4 threads.
    ],
)
def test_vulkan_use_is_valid_and_synchronised(program, driver):
    layer = Path(sys.prefix) / "lib" / "libVkLayer_khronos_validation.so"
    if "vulkan" not in os.environ.get("WGNN_TEST_BACKENDS", "vulkan") or not layer.exists():
        pytest.skip("needs the Vulkan back end and the validation layer")
    output = run(
        program,
        WGNN_BACKEND="vulkan",
        VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation",
        VK_KHRONOS_VALIDATION_VALIDATE_SYNC="true",
        VK_KHRONOS_VALIDATION_REPORT_FLAGS="error,warn,info",
        VK_KHRONOS_VALIDATION_DEBUG_ACTION="VK_DBG_LAYER_ACTION_LOG_MSG",  # make validate would stop at the greeting.
        **driver,
    )
    assert "Validation Layer Active" in output  # An instance is created even if the layer fails to load.
    assert "SYNCHRONIZATION_VALIDATION" in output
    assert "Validation Error" not in output
    assert "Validation Warning" not in output


@pytest.mark.parametrize("program", ["test_plan", "test_conv"])
def test_kernels_work_within_the_default_limits_of_webgpu(backend, program):
    assert "PASSED" in run(program, WGNN_BACKEND=backend, WGNN_BASELINE="1")


@pytest.mark.parametrize("bits", ["512", "1024"])
def test_sums_are_right_whatever_subgroup_size_the_driver_claims(bits):
    """Both give Mesa 26.2's lavapipe subgroups of 16, but with 1024 it reports 32."""
    if "vulkan" not in os.environ.get("WGNN_TEST_BACKENDS", "vulkan"):
        pytest.skip("needs the Vulkan back end")
    output = run("test_reduce", WGNN_BACKEND="vulkan", LP_NATIVE_VECTOR_WIDTH=bits, CMOCKA_TEST_FILTER="strides_*")
    assert "OK ] strides_" in output


def test_make_validate_reaches_python(device):
    """An instance is created even if the layer fails to load."""
    if "validation" not in os.environ.get("VK_INSTANCE_LAYERS", ""):
        pytest.skip("only under make validate")
    assert "libVkLayer_khronos_validation" in Path("/proc/self/maps").read_text()
