"""Runs the formatters and linters on the given files and folders, or on the whole project."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import web_tools

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
FOLDERS = ["bench", "cli", "examples", "include", "python", "scripts", "src", "tests", "web"]
WEB_SUFFIXES = (".ts", ".js", ".html", ".css")


def find_files(paths: list[str]) -> list[str]:
    found: set[Path] = set()
    for path in (ROOT / name for name in paths):
        found.update(path.rglob("*") if path.is_dir() else [path])
    return sorted(os.path.relpath(path, ROOT) for path in found if path.suffix in (".c", ".h", ".py", *WEB_SUFFIXES))


def run(tool: str, options: list[str], files: list[str]) -> bool:
    """Prints the tool's output only if it fails."""
    if not files:
        return True
    done = subprocess.run([TOOLS / tool, *options, *files], cwd=ROOT, capture_output=True, text=True, errors="replace")
    if done.returncode:
        output = done.stdout + done.stderr
        if tool == "clang-tidy":  # Each finding comes with pages of notes on the path that leads to it.
            output = "".join(line for line in output.splitlines(keepends=True) if "error:" in line) or output
        print(f"{output}{tool} failed", flush=True)
    return done.returncode == 0


def deno(command: list[str], files: list[str]) -> bool:
    if not files:
        return True
    done = web_tools.deno(*command, "--config=web/deno.json", *files, folder=ROOT)
    if done.returncode:
        print(f"{done.stdout}deno {command[0]} failed", flush=True)
    return done.returncode == 0


def check_web(files: list[str]) -> bool:
    typed = [name for name in files if name.endswith(".ts")]
    return deno(["fmt", "--check"], files) & deno(["lint"], typed) & deno(["check"], typed)


def check(c_files: list[str], python_files: list[str], build: Path) -> bool:
    compiled = {Path(entry["file"]).resolve() for entry in json.loads((build / "compile_commands.json").read_text())}
    jobs = [
        ("mypy", [], [name for name in python_files if not name.startswith("tests/")]),
        ("clang-format", ["--dry-run", "--Werror"], c_files),
        ("ruff", ["check"], python_files),
        ("ruff", ["format", "--check"], python_files),
    ]
    jobs += [("clang-tidy", ["--quiet", f"-p={build}"], [name]) for name in c_files if ROOT / name in compiled]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(lambda job: run(*job), jobs)))


def fix(c_files: list[str], python_files: list[str]) -> bool:
    return (
        run("clang-format", ["-i"], c_files)
        & run("ruff", ["check", "--fix-only"], python_files)
        & run("ruff", ["format"], python_files)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--fix", action="store_true", help="reformat in place instead of checking")
    parser.add_argument("paths", nargs="*", default=FOLDERS, help="files or folders")
    args = parser.parse_args()
    files = find_files(args.paths)
    python_files = [name for name in files if name.endswith(".py")]
    c_files = [name for name in files if name.endswith((".c", ".h"))]
    web_files = [name for name in files if name.endswith(WEB_SUFFIXES)]
    clean = fix(c_files, python_files) if args.fix else check(c_files, python_files, args.build.resolve())
    clean &= deno(["fmt"], web_files) if args.fix else check_web(web_files)
    print(f"{'format' if args.fix else 'lint'}: {len(files)} files, {'clean' if clean else 'problems found'}")
    sys.exit(0 if clean else 1)


if __name__ == "__main__":
    main()
