"""Runs a Python program, unchanged, with wgnn as the first provider of its ONNX Runtime sessions."""

import argparse
import runpy
import sys
from pathlib import Path

from wgnn._native import Error
from wgnn.ort import install


def main() -> None:
    parser = argparse.ArgumentParser("python -m wgnn.ort", description=__doc__, allow_abbrev=False)
    parser.add_argument("--backend", choices=["vulkan", "webgpu"])
    parser.add_argument("--adapter", help="an index, or part of a name")
    parser.add_argument("--precision", choices=["f32", "f16"])
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGUMENT ...]")
    args = parser.parse_args()
    if not args.command:
        parser.error("name a script")
    script = args.command[0]
    if not args.is_module and not Path(script).exists():
        parser.error(f"there is no file {script!r}")
    try:
        install(backend=args.backend, adapter=args.adapter, precision=args.precision)
    except (Error, ImportError) as failure:
        sys.exit(f"wgnn: {failure}")
    sys.argv = args.command
    if args.is_module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
        return
    if not getattr(sys.flags, "safe_path", False) and not sys.flags.isolated:
        sys.path[0] = str(Path(script).resolve().parent)  # In place of the working folder, which -m put there.
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
