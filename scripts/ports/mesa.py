"""Mesa's real AMD and Intel drivers on stand-ins for their kernel drivers. They compile, and execute nothing."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ports import debian
from setup_deps import pins, pip_install

FOLDER = debian.PORTS / "mesa"
LIB = FOLDER / "usr/lib/x86_64-linux-gnu"
SUITES = "bookworm bookworm-backports"
# The driver, and Mesa's name for a GPU of the family.
GPUS = {
    "Polaris": ("radeon", "polaris10"),
    "RDNA2": ("radeon", "navi21"),
    "RDNA3": ("radeon", "navi31"),
    "Kaby Lake": ("intel", "kbl"),
    "Iris Xe": ("intel", "tgl"),
    "Arc": ("intel", "dg2"),
    "Xe2": ("intel", "lnl"),
}
# Debian builds no stand-in for Intel, and Mesa's own build would take minutes for these few files.
SHIM_SOURCES = """intel/tools/intel_noop_drm_shim drm-shim/device drm-shim/drm_shim intel/dev/intel_device_info
    intel/dev/i915/intel_device_info intel/dev/intel_debug intel/dev/intel_hwconfig util/anon_file util/hash_table
    util/set util/vma util/u_debug util/log util/ralloc util/os_misc util/os_file util/simple_mtx util/futex
    util/u_call_once util/u_process c11/impl/threads_posix"""
SHIM_FEATURES = (
    "PTHREAD STRUCT_TIMESPEC ENDIAN_H LIBDRM MEMFD_CREATE LINUX_FUTEX_H SECURE_GETENV PROGRAM_INVOCATION_NAME"
)


def build_intel_shim(shim: Path) -> None:
    source = debian.source("trixie", "mesa") / "src"
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        generated, scripts = work / "intel/dev", source / "intel/dev"
        generated.mkdir(parents=True)
        pip_install(
            sys.executable, "--root-user-action=ignore", "--target", temporary, f"mako=={pins('on-demand')['mako']}"
        )
        for step in (
            [
                scripts / "gen_wa_helpers.py",
                scripts / "mesa_defs.json",
                generated / "intel_wa.h",
                generated / "intel_wa.c",
            ],
            [scripts / "intel_device_info_gen_h.py", generated / "intel_device_info_gen.h"],
        ):
            subprocess.run([sys.executable, *step], env=os.environ | {"PYTHONPATH": temporary}, check=True)
        (work / "git_sha1.h").write_text('#define MESA_GIT_SHA1 ""\n')
        folders = [root / part for root in (work, source) for part in ("", "intel", "intel/dev", "util", "../include")]
        folders += [FOLDER / "usr/include", FOLDER / "usr/include/libdrm"]
        options = ["-w", "-shared", "-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-Wl,--gc-sections,-z,lazy"]
        options += ["-D_GNU_SOURCE", '-DPACKAGE_VERSION=""', *(f"-DHAVE_{name}" for name in SHIM_FEATURES.split())]
        files = [generated / "intel_wa.c", *(source / f"{name}.c" for name in SHIM_SOURCES.split())]
        subprocess.run(["cc", *options, *(f"-I{folder}" for folder in folders), *files, "-lm", "-o", shim], check=True)


def driver_file(library: Path) -> Path:
    """What tells Vulkan's loader of a driver."""
    manifest = library.with_suffix(".json")
    described = {"library_path": str(library), "api_version": "1.3.0"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": described}))
    return manifest


def environment(gpu: str) -> dict[str, str]:
    """In which wgnn finds this GPU and no other."""
    debian.unpack(FOLDER, SUITES, "mesa-vulkan-drivers mesa-drm-shim libdrm-dev", dependencies=True)
    driver, name = GPUS[gpu]
    shim = LIB / ("libamdgpu_noop_drm_shim.so" if driver == "radeon" else "libintel_noop_drm_shim.so")
    if not shim.exists():
        build_intel_shim(shim)
    return {
        "VK_DRIVER_FILES": str(driver_file(LIB / f"libvulkan_{driver}.so")),
        "LD_LIBRARY_PATH": str(LIB),
        # The stand-ins do not reach conda's libdrm.
        "LD_PRELOAD": f"{shim}:{LIB}/libdrm.so.2:{LIB}/libdrm_amdgpu.so.1",
        "AMDGPU_GPU_ID" if driver == "radeon" else "INTEL_STUB_GPU_PLATFORM": name,
        "MESA_SHADER_CACHE_DISABLE": "true",
        "NODEVICE_SELECT": "1",
        "WGNN_BACKEND": "vulkan",
        "WGNN_TRUST_DRIVER": "1",
    }
