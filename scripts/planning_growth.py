"""Prints how the time and the memory of planning grow with the number of nodes. Fails if either is far from linear."""

import argparse
import importlib
import multiprocessing
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import wgnn

TESTS = Path(__file__).resolve().parent.parent / "tests"
NODES = (2_000, 20_000)
WORST_GROWTH = 25


def resident_mebibytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(small: tuple[bytes, Any], large: tuple[bytes, Any], backend: str) -> tuple[float, float]:
    """The small model compiles the shaders. The calling thread's clock leaves out what a software driver computes."""
    with wgnn.Device(backend=backend) as device:
        wgnn.Model(small[0], device).run(small[1])
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak.
        memory, started = resident_mebibytes("VmRSS"), time.thread_time()
        model = wgnn.Model(large[0], device)
        model.run(large[1])
        model.close()
        return 1000 * (time.thread_time() - started), resident_mebibytes("VmHWM") - memory


def main() -> None:
    sys.path += [str(TESTS / "fuzz"), str(TESTS / "models")]
    graphs = importlib.import_module("large_graphs")
    shapes = {shape.__name__: shape for shape in graphs.SHAPES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="vulkan")
    parser.add_argument("--repeats", type=int, default=3, help="the least of each figure counts")
    parser.add_argument("shapes", nargs="*", default=list(shapes), help=" ".join(shapes))
    args = parser.parse_args()
    if not set(args.shapes) <= set(shapes):
        parser.error(f"the shapes are {' '.join(shapes)}")

    def files(name: str, nodes: int) -> tuple[bytes, Any]:
        model, feeds = graphs.build(shapes[name], nodes)
        return model.SerializeToString(), feeds

    def in_new_process(small: tuple[bytes, Any], large: tuple[bytes, Any]) -> tuple[float, float]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(measure, small, large, args.backend).result()

    print(f"| Graph | ms, {NODES[0]:,} nodes | ms, {NODES[1]:,} | MiB, {NODES[0]:,} | MiB, {NODES[1]:,} |")
    print("|---|--:|--:|--:|--:|")
    steep = []
    for name in args.shapes:
        least = []
        for nodes in NODES:
            small, large = files(name, 1000), files(name, nodes)
            runs = [in_new_process(small, large) for _ in range(args.repeats)]
            least.append([min(figures) for figures in zip(*runs, strict=True)])
        (ms, memory), (more_ms, more_memory) = least
        print(f"| {name.replace('_', ' ')} | {ms:.0f} | {more_ms:.0f} | {memory:.1f} | {more_memory:.1f} |", flush=True)
        if more_ms > WORST_GROWTH * ms or more_memory > WORST_GROWTH * max(memory, 1):
            steep.append(name)
    if steep:
        sys.exit(f"ten times the nodes cost over {WORST_GROWTH} times as much: {' '.join(steep)}")


if __name__ == "__main__":
    main()
