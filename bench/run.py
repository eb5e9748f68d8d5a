"""Prints wgnn, on both back ends, beside PyTorch fused, ONNX Runtime WebGPU and ncnn, where those are installed."""

import argparse
import importlib
import json
import os
import re
import sys
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from types import ModuleType

from harness.ours import describe_device
from harness.rows import BACKENDS, SIDES, Result, Row, Settings, Unavailable
from harness.table import Table
from harness.workers import TrialFailed, Worker

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
SUITES = {
    path.stem: f"{folder}.{path.stem}"
    for folder in ("suites", "kernels")
    for path in sorted((BENCH / folder).glob("[a-z]*.py"))
}


def names_from(known: list[str], text: str) -> list[str]:
    names = text.split(",")
    if unknown := set(names) - set(known):
        raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not among {', '.join(known)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", type=partial(names_from, list(SUITES)), nargs="+", help=f"of {', '.join(SUITES)} (default: all)")
    add("--filter", default="", metavar="REGEX", help="only rows whose names match, as in 'resnet50 b1 f32'")
    add("--sides", type=partial(names_from, [*SIDES, "wgnn"]), default=SIDES, help=f"of wgnn,{','.join(SIDES)}")
    add("--json", type=Path, metavar="OUT", help="also write the results here, after every row")
    add("--list", action="store_true", help="print the rows and their sides, and run nothing")
    add("--runs", type=int, default=30, help="timed runs behind each median (default 30)")
    add("--full", action="store_true", help="give single kernels all their runs, not only as many as fit in 0.08 s")
    add("--profile", action="store_true", help="for single kernels, also list the time of each of wgnn's dispatches")
    add("--timeout", type=float, default=120, help="seconds that one side may spend on one row (default 120)")
    add("--cache", type=Path, default=os.environ.get("WGNN_BENCH_CACHE", BUILD / "bench"), help="for exported models")
    add("--peers", default=os.environ.get("WGNN_BENCH_PEERS"), metavar="DIR", help="import ort and ncnn from here")
    return parser.parse_args()


def chosen_rows(suite: ModuleType, settings: Settings, pattern: str, sides: list[str]) -> list[Row]:
    rows = [row for row in suite.rows(settings) if re.search(pattern, row.name)]
    rows = [replace(row, trials={side: row.trials[side] for side in sides if side in row.trials}) for row in rows]
    return [row for row in rows if row.trials]


class Run:
    def __init__(self, sides: list[str], timeout: float, peers: str | None) -> None:
        self.workers = {side: Worker(timeout, peers if side in ("ort", "ncnn") else None) for side in SIDES}
        self.workers["torch-tf32"] = self.workers["torch"]
        self.sides = list(sides)
        self.devices: dict[str, str] = {}
        self.results: list[Result] = []

    def open_devices(self) -> None:
        for backend in (side for side in self.sides if side in BACKENDS):
            try:
                self.devices[backend] = self.workers[backend].call(partial(describe_device, backend))
            except TrialFailed as failure:
                self.devices[backend] = str(failure)
            print(f"{backend}: {self.devices[backend]}", flush=True)

    def prepare(self, suite: ModuleType, rows: list[Row], settings: Settings) -> None:
        """In PyTorch's process, since exports need it. A row whose files are missing then fails by itself."""
        try:
            if rows and hasattr(suite, "prepare"):
                self.workers["torch"].call(partial(suite.prepare, rows, settings))
        except (TrialFailed, Unavailable) as failure:
            print(f"preparing {suite.__name__}: {failure}", flush=True)

    def measure(self, suite: str, row: Row) -> Result:
        result = Result(suite, row.name, row.flops)
        for side in (side for side in row.trials if side in self.sides):
            try:
                result.measures[side] = self.workers[side].call(row.trials[side])
            except TrialFailed as failure:
                result.failures[side] = str(failure)
            except Unavailable as absent:
                print(f"leaving out {side}: {absent}", file=sys.stderr, flush=True)
                self.sides.remove(side)
        self.results.append(result)
        return result

    def summarise(self, name: str, suite: ModuleType) -> list[Result]:
        measured = [result for result in self.results if result.suite == name]
        summaries: list[Result] = suite.summarise(measured) if hasattr(suite, "summarise") else []
        self.results += summaries
        return summaries

    def save(self, path: Path) -> None:
        report = {"version": 1, "devices": self.devices, "rows": [asdict(result) for result in self.results]}
        path.write_text(json.dumps(report, indent=1) + "\n")


def main() -> None:
    args = parse_arguments()
    started = time.monotonic()
    sys.path.append(str(BENCH.parent / "python"))  # Workers inherit the path.
    cli = Path(os.environ.get("WGNN_CLI", BUILD / "wgnn"))
    settings = Settings(args.cache.resolve(), args.runs, cli, args.peers, args.full, args.profile)
    sides = [side for side in SIDES if side in args.sides or (side in BACKENDS and "wgnn" in args.sides)]
    names = [name for group in args.suite for name in group] if args.suite else list(SUITES)
    suites = {name: importlib.import_module(SUITES[name]) for name in names}
    rows = {name: chosen_rows(suite, settings, args.filter, sides) for name, suite in suites.items()}
    work = [(name, row) for name in suites for row in rows[name]]
    if not work:
        sys.exit("no row matches; --list shows them")
    if args.list:
        print("\n".join(f"{name}: {row.name} ({', '.join(row.trials)})" for name, row in work))
        return

    settings.cache.mkdir(parents=True, exist_ok=True)
    sides = [side for side in sides if any(side in row.trials for _, row in work)]
    run, table = Run(sides, args.timeout, args.peers), Table(sides, max(len(row.name) for _, row in work))
    try:
        run.open_devices()
        for name, suite in suites.items():
            run.prepare(suite, rows[name], settings)
        print(f"ready after {time.monotonic() - started:.0f} s\n")
        table.print_heading()
        for name, row in work:
            table.print_result(run.measure(name, row))
            for summary in run.summarise(name, suites[name]) if row is rows[name][-1] else ():
                table.print_result(summary)
            if args.json:
                run.save(args.json)
    finally:
        for worker in run.workers.values():
            worker.stop()
    failed = sum(len(result.failures) for result in run.results)
    print(f"\n{len(work)} rows in {time.monotonic() - started:.0f} s, {failed} trials failed")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
