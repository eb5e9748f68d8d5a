"""What the test runs on other systems and drivers share: running programs, and counting their cases."""

from __future__ import annotations

import os
import re
import select
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from PIL import Image

from ports import from_source, wheels
from run_tests import count_cmocka, summary
from setup_deps import PREFIX, ROOT, fetch_rattler

LAVAPIPE = next((PREFIX / "etc/vulkan/icd.d").glob("lvp*.json"), Path("lavapipe is not installed"))
SECONDS = 1800
JOBS = int(os.environ.get("JOBS", "2"))


def count_lines(output: str, status: int) -> Counter[str]:
    """By the last count that wgnn or pytest printed. A program that fails without saying so is one failure."""
    lines = [line for line in output.splitlines() if re.search(r"\d+ (passed|failed)(,| in |\s*$)", line)]
    found = re.findall(r"(\d+) (passed|failed|skipped)", lines[-1]) if lines else []
    counts = Counter({outcome: int(number) for number, outcome in found})
    if (status or not counts["passed"]) and not counts["failed"]:
        counts["failed"] = 1
    return counts


def count_status(output: str, status: int) -> Counter[str]:
    return Counter(["failed" if status else "passed"])


def run(command: Sequence[str | Path], environment: dict[str, str], seconds: int = SECONDS) -> tuple[int, str]:
    """Python under Wine takes only pipes, and Wine's services keep them open, so this does not wait for their end."""
    limited, pipe, merge = ["timeout", str(seconds), *command], subprocess.PIPE, subprocess.STDOUT
    with subprocess.Popen(
        limited, cwd=ROOT, env=os.environ | environment, stdin=pipe, stdout=pipe, stderr=merge
    ) as child:
        assert child.stdin and child.stdout
        child.stdin.close()
        output, ended = b"", False
        while not ended:
            ended = child.poll() is not None
            while select.select([child.stdout], [], [], 0.1)[0]:
                if not (piece := os.read(child.stdout.fileno(), 1 << 16)):
                    return child.wait(), output.decode(errors="replace")
                output += piece
    return child.returncode, output.decode(errors="replace")


@dataclass
class Job:
    name: str
    command: Sequence[str | Path]
    environment: dict[str, str] = field(default_factory=dict)
    count: Callable[[str, int], Counter[str]] = count_lines
    seconds: int = SECONDS

    def run(self) -> Counter[str]:
        started = time.monotonic()
        status, output = run(self.command, self.environment, self.seconds)
        counts = self.count(output, status)
        details = f"{output}exit status {status}\n" if counts["failed"] else ""
        print(f"{details}{self.name}: {summary(counts)} ({time.monotonic() - started:.1f} s)", flush=True)
        return counts


def c_test(name: str, command: Sequence[str | Path], environment: dict[str, str]) -> Job:
    return Job(name, command, environment, count_cmocka)


def model_cases() -> list[Path]:
    """Small models with ONNX Runtime's outputs, in a folder whose name is not ASCII."""
    folder = ROOT / "build/ports/mod\u00e8les \u6a21\u578b"
    subprocess.run([sys.executable, ROOT / "tests/ports/architectures.py", folder], check=True)
    return [folder]


def source_install_jobs(system: tuple[str, str], runner: list[str | Path], environment: dict[str, str]) -> list[Job]:
    """Cross-builds what pip would compile on that system, whose command has libraries of its own for images."""
    fetch_rattler()
    folder, models = wheels.BUILDS / f"from-source-{system[0]}", model_cases()[0]
    command = [*runner, next(from_source.distribution(system, folder).glob("bin/wgnn*"))]
    jobs = [Job("models, as installed from source", [*command, "test", models], environment)]
    for photo in (folder / "photo.png", folder / "photo.jpg"):
        Image.radial_gradient("L").resize((8, 8)).convert("RGB").save(photo)
        reading = [*command, "run", models / "unet/model.onnx", "-i", photo, "-o", folder / photo.suffix[1:]]
        jobs += [Job(f"{photo.name}, as installed from source", reading, environment, count_status)]
    return jobs


def run_all(jobs: Iterable[Job]) -> Counter[str]:
    with ThreadPoolExecutor(JOBS) as pool:
        return sum(pool.map(Job.run, jobs), Counter())


def finish(counts: Counter[str]) -> NoReturn:
    print(summary(counts))
    sys.exit(1 if counts["failed"] or not counts["passed"] else 0)
