"""Optimises pose graphs with wgnn and with GTSAM, and prints their chi2 and times as a table.

Each time is the median, over the runs after a first, from a graph that is read already to optimised poses. wgnn's
includes its chordal initialisation. GTSAM starts from the file's vertices with the first pose held by a prior, and
gets the faster of its Gauss-Newton and its Levenberg-Marquardt, of those that reach the optimum.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gtsam

import wgnn

AGREEMENT = 0.01


def timed(prepare: Callable[[], Callable[[], Any]], runs: int) -> tuple[Any, float]:
    """The result of the work that `prepare` returns, and its median time in ms."""
    times = []
    for _ in range(1 + runs):
        work = prepare()
        start = time.perf_counter()
        result = work()
        times.append(1e3 * (time.perf_counter() - start))
    return result, statistics.median(times[1:])


def time_gtsam(path: Path, solid: bool, runs: int) -> tuple[float, float]:
    factors, start = gtsam.readG2o(str(path), solid)
    held, first = gtsam.NonlinearFactorGraph(factors), min(start.keys())
    if solid:
        held.addPriorPose3(first, start.atPose3(first), gtsam.noiseModel.Unit.Create(6))
    else:
        held.addPriorPose2(first, start.atPose2(first), gtsam.noiseModel.Unit.Create(3))

    def optimize(method: Any) -> Any:
        return method(held, start).optimize()

    results = []
    for method in (gtsam.GaussNewtonOptimizer, gtsam.LevenbergMarquardtOptimizer):
        try:
            poses, ms = timed(partial(partial, optimize, method), runs)
        except RuntimeError:  # Without damping, a system can be too near singular for it.
            continue
        results.append((2 * factors.error(poses), ms))
    least = min(chi2 for chi2, _ in results)
    return least, min(ms for chi2, ms in results if chi2 <= least * (1 + AGREEMENT))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=30)
    args = parser.parse_args()
    print(f"On {wgnn.default_device().adapter.name}, the median of {args.runs} runs.\n")
    print("| Graph | Nodes, edges | χ², wgnn | χ², GTSAM | Steps, CG iterations | wgnn, ms | GTSAM, ms |")
    print("|---|---|---|---|---|---|---|")
    for path in args.files:
        graph = wgnn.PoseGraph.read(path)
        ours, our_ms = timed(lambda: wgnn.PoseGraph.read(path).optimize, args.runs)  # noqa: B023
        chi2, their_ms = time_gtsam(path, graph.dimension == 3, args.runs)
        if abs(ours.chi2 - chi2) > AGREEMENT * chi2 + 1e-9:
            sys.exit(f"{path}: chi2 is {ours.chi2}, but GTSAM's is {chi2}")
        sizes, work = f"{len(graph.nodes()):,}, {len(graph.edges()):,}", f"{ours.steps}, {ours.iterations:,}"
        print(f"| {path.stem} | {sizes} | {ours.chi2:.5g} | {chi2:.5g} | {work} | {our_ms:,.0f} | {their_ms:,.0f} |")


if __name__ == "__main__":
    main()
