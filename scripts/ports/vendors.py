"""Compiles the pipelines that the built-in rule picks with Mesa's AMD and Intel compilers, and fails on any spill."""

from __future__ import annotations

import argparse
import math
import os
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ports import mesa
from ports.testing import JOBS, finish
from setup_deps import ROOT

MOST_SECONDS = 3
QUICK_GPUS = ["RDNA3", "Iris Xe"]


@dataclass
class Pipeline:
    kernel: str
    file: Path
    registers: int  # Vector registers of a thread. Intel's compiler does not say: it has 128, and narrows the SIMD.
    width: int
    spills: int  # Registers on AMD, and instructions on Intel.
    scratch_bytes: int  # Also for arrays that are kept in memory.
    seconds: float  # Of CPU time, so that a busy machine gives the same.

    @property
    def is_spilling(self) -> bool:
        return self.spills > 0 or self.scratch_bytes > 0


def read_statistics(file: Path) -> Pipeline:
    facts = dict(line.split(": ", 1) for line in file.read_text().splitlines())
    names = ("Spilled VGPRs", "Scratch size") if "VGPRs" in facts else ("Spill Count", "Scratch Memory Size")
    spills, scratch_bytes = (int(facts[name]) for name in names)
    registers, width = int(facts.get("VGPRs", 0)), int(facts["Subgroup size"])
    seconds = float(facts["CPU milliseconds to compile"]) / 1000
    return Pipeline(facts["Kernel"], file, registers, width, spills, scratch_bytes, seconds)


def compile_for(gpu: str, driver: dict[str, str], build: Path, quick: bool) -> list[Pipeline]:
    folder = build / "ports/vendors" / gpu.replace(" ", "-")
    shutil.rmtree(folder, ignore_errors=True)
    settings = {"WGNN_DUMP_SHADERS": str(folder), "WGNN_CACHE_DIR": "", "PYTHONPATH": str(ROOT / "tests/models")}
    command = [str(build / "python"), str(ROOT / "tests/ports/plan_models.py"), *["--quick"] * quick]
    done = subprocess.run(command, env=os.environ | driver | settings, capture_output=True, text=True)
    if done.returncode:
        print(f"{done.stderr}{gpu}: exit status {done.returncode}", flush=True)
        return []
    return [read_statistics(file) for file in sorted(folder.glob("*.txt"))]


def row(gpu: str, pipelines: list[Pipeline]) -> str:
    times = sorted(each.seconds for each in pipelines)
    widths = ", ".join(map(str, sorted({each.width for each in pipelines})))
    registers, spilling = max(each.registers for each in pipelines), sum(each.is_spilling for each in pipelines)
    cells = [
        gpu,
        len(pipelines),
        widths,
        registers or "",
        spilling,
        f"{times[len(times) // 2]:.2f}",
        f"{times[-1]:.2f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--quick", action="store_true", help="a few models on two GPUs, with no limit on time")
    parser.add_argument("--gpu", action="append", choices=list(mesa.GPUS))
    args = parser.parse_args()
    drivers = {gpu: mesa.environment(gpu) for gpu in args.gpu or (QUICK_GPUS if args.quick else mesa.GPUS)}
    most_seconds = math.inf if args.quick else MOST_SECONDS
    counts: Counter[str] = Counter()
    print(
        "| GPU | Pipelines | Subgroup sizes | Most registers | Spilling | Median s | Longest s |",
        "|---" * 7 + "|",
        sep="\n",
    )
    with ThreadPoolExecutor(JOBS) as pool:
        results = pool.map(lambda gpu: compile_for(gpu, drivers[gpu], args.build.resolve(), args.quick), drivers)
        for gpu, pipelines in zip(drivers, results, strict=True):
            failures = [each for each in pipelines if each.is_spilling or each.seconds > most_seconds]
            counts.update(passed=len(pipelines) - len(failures), failed=len(failures) if pipelines else 1)
            if pipelines:
                print(row(gpu, pipelines), flush=True)
            for each in failures:
                cost = f"{each.spills} spills, {each.scratch_bytes} bytes of scratch, {each.seconds:.1f} s"
                print(f"  {each.kernel} ({each.file.stem}): {cost}", flush=True)
    finish(counts)


if __name__ == "__main__":
    main()
