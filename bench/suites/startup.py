"""What a fresh process costs: the time to its first result with empty and with warm caches, and its GPU memory."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from harness.measure import TOLERANCE, check
from harness.rows import BACKENDS, Measures, Row, Settings
from zoo.files import Work, prepare

__all__ = ["prepare", "rows"]

# Where wgnn, NVIDIA's driver and Mesa keep compiled shaders.
CACHE_VARIABLES = ("WGNN_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "XDG_CACHE_HOME", "HOME")
STARTS = 7


def nvidia_mb() -> float:
    """The memory in use on all NVIDIA cards, which includes what the driver keeps for each process."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(float, subprocess.check_output(query, text=True).split())) * 2**20 / 1e6


def first_result(command: list[str], environment: dict[str, str]) -> tuple[float, "subprocess.Popen[str]"]:
    """Seconds from starting wgnn run until its first line, which follows the first result; and the live process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    if not (process.stdout and process.stdout.readline()):
        raise ValueError(process.communicate()[1] or f"wgnn ended with status {process.returncode}")
    return time.perf_counter() - start, process


def memory_from_outside(command: list[str], environment: dict[str, str]) -> float:
    before = nvidia_mb()
    _, process = first_result([*command, "--runs", "100000"], environment)
    try:
        return nvidia_mb() - before
    finally:
        process.kill()
        process.communicate()


def weights_mb(work: Work) -> float:
    import onnx

    count = sum(np.prod(tensor.dims) for tensor in onnx.load(work.file(".onnx")).graph.initializer)
    return float(count) * (2 if work.precision == "f16" else 4) / 1e6


def cold_then_warm(work: Work, run: list[str]) -> Measures:
    measures = {}
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | dict.fromkeys(CACHE_VARIABLES, folder)
        for name in ("cold_s", "warm_s"):
            measures[name], process = first_result([*run, "-o", f"{folder}/{name}"], environment)
            process.communicate()  # Caches are written by the time that it ends.
            got = np.load(f"{folder}/{name}/output_0.npy")
            measures["error"] = check(got, work.expected(), TOLERANCE[work.precision])
    return measures


def start_wgnn(work: Work, cli: Path, backend: str, starts: int) -> Measures:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | dict.fromkeys(CACHE_VARIABLES, folder)
        np.save(f"{folder}/input.npy", work.input())
        arguments = [str(work.file(".onnx")), "-i", f"{folder}/input.npy"]
        arguments += ["--backend", backend, "--precision", work.precision]
        run = [str(cli), "run", *arguments]
        # This goes first, so that no timed start has to fetch the program, the driver or the model from the disk.
        bench = [str(cli), "bench", *arguments, "--json", "--runs", "1"]
        report = json.loads(subprocess.run(bench, env=environment, capture_output=True, check=True).stdout)
        samples = [cold_then_warm(work, run) for _ in range(starts)]
        measures = {name: statistics.median(sample[name] for sample in samples) for name in samples[0]}
        measures["weights_mb"] = weights_mb(work)
        measures |= {"gpu_mb": report["gpu_bytes"] / 1e6, "gpu_held_mb": report["gpu_held_bytes"] / 1e6}
        if "dispatches" in report:
            measures["dispatches"] = report["dispatches"]
        if "NVIDIA" in report["device"] and shutil.which("nvidia-smi"):
            measures["nvidia_smi_mb"] = memory_from_outside(run, environment)
        return measures


def rows(settings: Settings) -> list[Row]:
    work = Work("resnet50", 1, "f32", settings.cache)
    start = partial(start_wgnn, work, settings.cli, starts=min(STARTS, settings.runs))
    return [Row(f"start {work.name}", {side: partial(start, side) for side in BACKENDS}, work)]
