"""Fixtures for every Python test: the back ends, a device on each, the command line and the outside test cases."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CLI = os.environ.get("WGNN_CLI", str(ROOT / "build" / "wgnn"))

os.environ.setdefault("WGNN_CACHE_DIR", str(ROOT / "build" / "cache"))
os.environ.setdefault("XDG_RUNTIME_DIR", str(ROOT / "build"))  # Mesa complains on stderr without it.

# A shell starts a background job with SIGINT ignored, and the tests of interruption would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("optional_features") and os.environ.get("WGNN_BASELINE") == "1":
        pytest.skip("the baseline has neither f16 nor timestamps")
    if (marker := item.get_closest_marker("unsanitized")) and "asan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip(*marker.args)


@pytest.fixture(scope="session", params=os.environ.get("WGNN_TEST_BACKENDS", "vulkan,webgpu").split(","))
def backend(request):
    """The name of each back end in turn."""
    return request.param


@pytest.fixture(scope="session")
def device(backend):
    """One open wgnn.Device for each back end, shared so that tests share compiled shaders."""
    import wgnn

    with wgnn.Device(backend=backend) as opened:
        yield opened


@pytest.fixture
def needs_f16(device):
    if not device.adapter.has_f16:
        pytest.skip("this adapter has no f16")


@pytest.fixture(scope="session")
def hurried(backend):
    """A device that cuts even small work into pieces, as others cut what would outlast a watchdog."""
    import wgnn

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WGNN_SUBMISSION_US", "5")
        opened = wgnn.Device(backend=backend)
    with opened:
        yield opened


@pytest.fixture(scope="session")
def cli():
    """Runs the wgnn command and checks its exit status, unless status is None."""

    def run(*arguments, status=0, env=None):
        command = [CLI, *map(str, arguments)]
        environment = os.environ | {"ASAN_OPTIONS": ""} | (env or {})  # Unlike Python, it is checked for leaks.
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment, timeout=600)
        assert status in (None, done.returncode), f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    return run


@pytest.fixture(scope="session")
def cases():
    """The folder of published models that is kept outside the repository. Skips the test where it is absent."""
    folder = Path(os.environ.get("WGNN_CASES", ROOT.parent / "shared" / "cases"))
    if not folder.is_dir():
        pytest.skip(f"no outside test cases at {folder}; set WGNN_CASES")
    return folder
