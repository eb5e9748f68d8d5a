"""Cross-builds for Windows and tests under Wine, on lavapipe: the C tests, the command, and the wheel in Python."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

from ports import debian, wheels
from ports.targets import MINGW, WINDOWS
from ports.testing import LAVAPIPE, Job, c_test, finish, model_cases, run, run_all, source_install_jobs
from run_tests import BACKENDS
from setup_deps import PREFIX, ROOT, conda_tool, create_environment, fetch_rattler, pins, pip_install

FOLDER = debian.PORTS / WINDOWS.name
WINE, WINESERVER = "/usr/lib/wine/wine64", "/usr/lib/wine/wineserver64"
# Wine's OpenGL may otherwise load the system's copies of lavapipe's libraries first, and they are too old for it.
PRELOAD = {"LD_PRELOAD": str(PREFIX / "lib/libvulkan_lvp.so")}
POSIX_ONLY = {"test_device", "test_endurance", "test_exit"}
QUICK = ["test_platform", "test_plan", "test_transfer"]
ENVIRONMENT = {
    "WINEPREFIX": str(FOLDER / "wine"),
    "WINEDEBUG": "-all",
    # No prompts, and no debugger. Shaders fail on Wine's Direct3D, and NumPy needs Microsoft's C library.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe,d3d12=;ucrtbase=n,b",
    "WINEPATH": str(WINDOWS.prefix / "bin"),
    "VK_DRIVER_FILES": str(LAVAPIPE),
    "WGNN_DEVICE": "llvmpipe",
    "WGNN_CACHE_DIR": str(wheels.BUILDS / "windows/cache"),
    "XDG_RUNTIME_DIR": str(wheels.BUILDS),
    "LC_ALL": "C.UTF-8",
}


def stop_wine() -> None:
    """Ends the server of our own prefix, and its programs."""
    for option in ("--kill", "--wait"):
        subprocess.run([WINESERVER, option], check=False)


def start_wine() -> None:
    random = FOLDER / "wine/drive_c/windows/system32/bcryptprimitives.dll"
    Path(ENVIRONMENT["WINEPREFIX"]).mkdir(parents=True, exist_ok=True)
    stop_wine()  # One that is left over would be on another display.
    quiet = subprocess.DEVNULL  # Its services outlive it, and would hold a pipe open.
    subprocess.run([WINESERVER, "--persistent"], stdout=quiet, stderr=quiet, check=False)
    subprocess.run([WINE, "wineboot", "--init"], stdout=quiet, stderr=quiet, check=True)
    if not random.exists():
        source = ROOT / "tests/ports/process_prng.c"
        subprocess.run([f"{MINGW}-gcc-posix", "-shared", "-o", random, source, "-ladvapi32"], check=True)


def python_with(wheel: Path, packages: list[str]) -> Path:
    """conda-forge's Python for Windows. This machine's pip fetches the packages, and that one's installs the wheel."""
    prefix = FOLDER / "python"
    if not (prefix / "python.exe").exists():
        if not conda_tool():
            fetch_rattler()
        create_environment(prefix, [f"python={pins('conda')['python']}"], platform="win-64")
    (prefix / "DLLs/_wmi.pyd").unlink(missing_ok=True)  # It ends the process on Wine 8, and Python can do without.
    site = prefix / "Lib/site-packages"
    wanted = [f"{name}=={pins('pip')[name]}" for name in packages if not list(site.glob(f"{name}-*.dist-info"))]
    if wanted:
        options = ["--platform", WINDOWS.tag, "--only-binary=:all:", "--root-user-action=ignore", "--upgrade"]
        pip_install(sys.executable, *options, "--target", str(site), *wanted, "colorama", "pip")
    install = ["-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--force-reinstall", f"Z:{wheel}"]
    status, output = run([WINE, prefix / "python.exe", *install], {})
    if status:
        sys.exit(output)
    return prefix / "python.exe"


def jobs(quick: bool) -> list[Job]:
    every = sorted({source.stem for source in ROOT.glob("tests/c/test_*.c")} - POSIX_ONLY)
    programs = QUICK if quick else every
    built = wheels.build(WINDOWS, programs)
    dist, models = wheels.distribution(WINDOWS, built), model_cases()
    start_wine()
    python = python_with(
        wheels.wheel(dist), ["cffi", "numpy", "pytest", *([] if quick else ["onnxruntime", "rasterio", "tqdm"])]
    )
    pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--noconftest", "tests/ports/installed_wheel.py"]
    found = [
        Job(
            "the wheel",
            [WINE, python, *pytest],
            {"WGNN_MODELS": f"Z:{models[0]}", "PYTHONPATH": "", "WINEPATH": ""} | PRELOAD,
        )
    ]
    for backend in BACKENDS:
        chosen = {"WGNN_BACKEND": backend}
        found += [Job(f"selftest on {backend}", [WINE, dist / "bin/wgnn.exe", "selftest"], chosen)]
        found += [Job(f"models on {backend}", [WINE, dist / "bin/wgnn.exe", "test", *models], chosen)]
        found += [c_test(f"{name} on {backend}", [WINE, built / f"tests/{name}.exe"], chosen) for name in programs]
    return found + ([] if quick else source_install_jobs(("Windows", "AMD64"), [WINE], {"WINEPATH": ""}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the C tests that touch the system, and no raster")
    parser.add_argument("--on-display", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.on_display:  # Wine's Vulkan needs an X server.
        debian.require("wine64 xvfb xauth libvulkan1")
        os.execvp("xvfb-run", ["xvfb-run", "-a", sys.executable, "-m", "ports.windows", "--on-display", *sys.argv[1:]])
    os.environ.update(ENVIRONMENT)
    try:
        finish(run_all(jobs(args.quick)))
    finally:
        stop_wine()


if __name__ == "__main__":
    main()
