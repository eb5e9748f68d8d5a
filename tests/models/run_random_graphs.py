"""Compares wgnn with ONNX Runtime on the random graphs of a range of seeds, with rewrites on and off."""

import argparse
import contextlib
import sys
from collections import Counter
from pathlib import Path

import onnx
from onnx import numpy_helper
from random_graphs import Case, ExtremeCase

import wgnn

# Graphs for each opening of a device, which keeps every shader that it has compiled.
BATCH = 50


def save(case, folder):
    """In the layout that `wgnn test` reads."""
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / "model.onnx")
    for kind, values in (("input", case.feeds.values()), ("output", case.wanted)):
        for index, value in enumerate(values):
            onnx.save_tensor(numpy_helper.from_array(value), data / f"{kind}_{index}.pb")


def failures(case, devices):
    for backend, device in devices.items():
        for rewrites in (True, False):
            try:
                case.check(device, rewrites)
            except (AssertionError, wgnn.Error) as failure:
                yield f"{backend}, rewrites {'on' if rewrites else 'off'}: {' '.join(str(failure).split())[:300]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", metavar="FIRST:END", type=lambda text: range(*map(int, text.split(":"))))
    parser.add_argument("--backends", default="vulkan,webgpu")
    parser.add_argument("--precision", choices=["f32", "f16"], default="f32")
    parser.add_argument("--extreme", action="store_true", help="put NaN, infinity and huge values in the inputs")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the graphs that fail")
    args = parser.parse_args()
    operators, failed = Counter(), []
    for first in range(0, len(args.seeds), BATCH):
        with contextlib.ExitStack() as stack:
            devices = {name: stack.enter_context(wgnn.Device(backend=name)) for name in args.backends.split(",")}
            for seed in args.seeds[first : first + BATCH]:
                case = (ExtremeCase if args.extreme else Case)(seed, args.precision)
                operators.update(node.op_type for node in case.model.graph.node)
                if found := list(failures(case, devices)):
                    failed.append(seed)
                    print(*[f"seed {seed}, {failure}" for failure in found], sep="\n", flush=True)
                    if args.save:
                        save(case, args.save / str(seed))
            adapters = " and ".join(f"{device.adapter.name} through {name}" for name, device in devices.items())
            print(f"up to seed {seed} on {adapters}", flush=True)
    print(f"{operators.total()} nodes of {len(operators)} operators, in {args.precision}")
    print(f"{len(args.seeds) - len(failed)} passed, {len(failed)} failed", *failed)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
