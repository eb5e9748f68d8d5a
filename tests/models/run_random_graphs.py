"""Compares wgnn with ONNX Runtime on the random graphs of a range of seeds, with rewrites on and off."""

import argparse
import sys
from collections import Counter
from pathlib import Path

import onnx
from onnx import numpy_helper
from random_graphs import Case

import wgnn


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
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the graphs that fail")
    args = parser.parse_args()
    devices = {backend: wgnn.Device(backend=backend) for backend in args.backends.split(",")}
    for backend, device in devices.items():
        print(f"{backend}: {device.adapter.name}")
    operators, failed = Counter(), []
    for done, seed in enumerate(args.seeds, 1):
        case = Case(seed, args.precision)
        operators.update(node.op_type for node in case.model.graph.node)
        if found := list(failures(case, devices)):
            failed.append(seed)
            print(*[f"seed {seed}, {failure}" for failure in found], sep="\n", flush=True)
            if args.save:
                save(case, args.save / str(seed))
        if done % 100 == 0:
            print(f"{done} of {len(args.seeds)} graphs", flush=True)
    print(f"{operators.total()} nodes of {len(operators)} operators, in {args.precision}")
    print(f"{len(args.seeds) - len(failed)} passed, {len(failed)} failed", *failed)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
