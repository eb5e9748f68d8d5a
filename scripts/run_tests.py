"""Runs the C programs on both back ends, then pytest, and ends with one count of all their cases."""

import argparse
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
BACKENDS = ("vulkan", "webgpu")
PROGRAM_SECONDS = 900


def built_backends(build: Path) -> list[str]:
    cache = build / "CMakeCache.txt"
    options = cache.read_text() if cache.exists() else ""
    return [name for name in BACKENDS if f"WGNN_{name.upper()}:BOOL=OFF" not in options]


def count_cmocka(output: str, status: int) -> Counter[str]:
    """Counts cases in cmocka's plain output. A program that crashes or runs nothing is a failure."""
    counts: Counter[str] = Counter()
    for case in re.split(r"\[ RUN      \]", output)[1:]:
        verdict = re.search(r"\[ +(OK|SKIPPED|FAILED) +\]", case)
        counts[{"OK": "passed", "SKIPPED": "skipped"}.get(verdict[1] if verdict else "", "failed")] += 1
    if (status != 0 or not counts) and not counts["failed"]:
        counts["failed"] = 1
    return counts


def summary(counts: Counter[str]) -> str:
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


def run_program(program: Path, backend: str) -> Counter[str]:
    started = time.monotonic()
    environment = os.environ | {"WGNN_BACKEND": backend, "CMOCKA_MESSAGE_OUTPUT": "STANDARD"}
    pipe, merge = subprocess.PIPE, subprocess.STDOUT
    try:
        done = subprocess.run([program], cwd=ROOT, env=environment, stdout=pipe, stderr=merge, timeout=PROGRAM_SECONDS)
        output, status = done.stdout.decode(errors="replace"), done.returncode
    except subprocess.TimeoutExpired as late:
        output, status = (late.stdout or b"").decode(errors="replace") + "\ntimed out\n", 1
    except OSError as failure:
        output, status = f"{failure}\n", 1
    counts = count_cmocka(output, status)
    details = f"{output}exit status {status}\n" if counts["failed"] else ""
    print(f"{details}{program.name} on {backend}: {summary(counts)} ({time.monotonic() - started:.1f} s)", flush=True)
    return counts


def run_pytest(paths: list[str], build: Path, jobs: int) -> Counter[str]:
    report = build / "pytest.xml"
    report.unlink(missing_ok=True)
    command = [str(build / "python"), "-m", "pytest", "-q", f"--numprocesses={jobs}", f"--junitxml={report}", *paths]
    status = subprocess.run(command, cwd=ROOT).returncode
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in case}
        counts["failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"] += 1
    if status not in (0, 5) and not counts["failed"]:  # 5: nothing collected.
        counts["failed"] = 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("paths", nargs="*", default=["tests"], help="test files or folders")
    args = parser.parse_args()
    build = args.build.resolve()
    backends = os.environ.get("WGNN_TEST_BACKENDS", ",".join(built_backends(build))).split(",")
    os.environ["WGNN_TEST_BACKENDS"] = ",".join(backends)
    os.environ.setdefault("WGNN_CLI", str(build / "wgnn"))
    os.environ.setdefault("WGNN_CACHE_DIR", str(build / "cache"))
    os.environ.setdefault("XDG_RUNTIME_DIR", str(build))  # Mesa complains on stderr without it.

    chosen = [(ROOT / path).resolve() for path in args.paths]
    sources = [s for s in sorted(ROOT.glob("tests/c/test_*.c")) if any(s.is_relative_to(path) for path in chosen)]
    runs = [(build / "tests" / source.stem, backend) for source in sources for backend in backends]
    with ThreadPoolExecutor(args.jobs) as pool:
        counts: Counter[str] = sum(pool.map(lambda run: run_program(*run), runs), Counter())
    others = [path for path in args.paths if not (ROOT / path).resolve().is_relative_to(ROOT / "tests/c")]
    if others:
        counts += run_pytest(others, build, args.jobs)
    print(summary(counts))
    sys.exit(1 if counts["failed"] or not counts else 0)


if __name__ == "__main__":
    main()
