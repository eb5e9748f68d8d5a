"""Lists wgnn's times that differ between two builds, from files of run.py --json that were made on one machine."""

import argparse
import json
import math
import statistics
import sys
from pathlib import Path

from harness.rows import BACKENDS, Result

Times = dict[str, float]


def least_times(paths: list[Path]) -> Times:
    """Leaves out a trial that failed in any of the files."""
    rows = [Result(**row) for path in paths for row in json.loads(path.read_text())["rows"]]
    failed = {(row.name, side) for row in rows for side in row.failures}
    times: Times = {}
    for row in rows:
        for side in (side for side in BACKENDS if (row.name, side) not in failed):
            for measure, time in row.measures.get(side, {}).items():
                if measure.endswith(("_ms", "_s")) and measure != "gb_s":
                    name = f"{row.name}, {side}, {measure}"
                    times[name] = min(time, times.get(name, time))
    return times


def compare(old: Times, new: Times, tolerance: float) -> bool:
    """Prints those that moved, the worst first. True if none fell back."""
    ratios = {name: new.get(name, math.inf) / time for name, time in old.items()}
    for name in sorted(ratios, key=lambda name: -ratios[name]):
        if name not in new:
            print(f"no time  {name}")
        elif abs(ratios[name] - 1) > tolerance:
            print(f"{ratios[name]:7.2f}  {name}: {old[name]:.3g} to {new[name]:.3g}")
    if shared := [ratios[name] for name in old if name in new]:
        print(f"{statistics.geometric_mean(shared):7.2f}  the geometric mean of {len(shared)} times")
    return max(ratios.values()) <= 1 + tolerance


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, nargs="+", required=True, metavar="JSON")
    parser.add_argument("--new", type=Path, nargs="+", required=True, metavar="JSON")
    parser.add_argument("--tolerance", type=float, default=0.05, help="the part by which a time may grow (0.05)")
    args = parser.parse_args()
    if not (old := least_times(args.old)):
        parser.error("the old files hold none of wgnn's times")
    sys.exit(0 if compare(old, least_times(args.new), args.tolerance) else 1)


if __name__ == "__main__":
    main()
