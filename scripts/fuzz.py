"""Runs libFuzzer on each parser in turn, and stops at the first finding."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in ROOT.glob("tests/fuzz/fuzz_*.c"))
# Planning may take 512 MiB of host memory before it refuses, which is slow under the sanitizers.
OPTIONS = ["-max_len=8192", "-timeout=120", "-malloc_limit_mb=1024", "-rss_limit_mb=4096", "-print_final_stats=1"]
OPTIONS += ["-entropic_scale_per_exec_time=1"]  # Or the few slow inputs take most of the time.


def check_compiler(compiler: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [compiler, "-fsanitize=fuzzer,address,undefined", "-xc", "-", "-o", f"{folder}/probe"]
        try:
            subprocess.run(command, input=b"int LLVMFuzzerTestOneInput(void) { return 0; }", check=True)
        except (OSError, subprocess.CalledProcessError):
            sys.exit(
                f"make fuzz needs clang with libFuzzer and the sanitizers, and '{compiler}' is not that. On Debian and "
                "Ubuntu: apt install clang libclang-rt-dev llvm. CLANG=clang-18 names another."
            )


def fuzz(build: Path, target: str, seconds: int) -> None:
    folder = build / "runs" / target
    corpus, seeds, log = folder / "corpus", folder / "seeds", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, ROOT / "tests/fuzz/seeds.py", target, seeds], check=True)
    program = build / "tests" / f"fuzz_{target}"
    command = [str(program), *OPTIONS, f"-max_total_time={seconds}", f"-artifact_prefix={folder}/"]
    print(f"{target}: fuzzing for {seconds} s; see {log}", flush=True)
    environment = {"UBSAN_OPTIONS": "print_stacktrace=1"} | dict(os.environ)
    with log.open("wb") as output:
        status = subprocess.run([*command, corpus, seeds], stderr=output, env=environment).returncode
    text = log.read_text(errors="replace")
    done = re.search(r"#(\d+)\s+DONE +cov: (\d+)", text)
    if status or not done:
        report = re.split(r"(?m)^#\d+\t.*\n", text)[-1]
        sys.exit(f"{report}{target}: a finding. To see it again, give the saved file to {program}")
    print(f"{target}: no finding in {int(done[1]):,} runs, which covered {int(done[2]):,} edges", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check-compiler", metavar="CLANG", help="only say whether it can build the fuzzers")
    parser.add_argument("--build", type=Path, default=ROOT / "build/fuzz")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=" ".join(TARGETS))
    args = parser.parse_args()
    if args.check_compiler:
        return check_compiler(args.check_compiler)
    if not set(args.targets) <= set(TARGETS):
        parser.error(f"the fuzzers are {' '.join(TARGETS)}")
    for target in args.targets:
        fuzz(args.build, target, args.seconds)


if __name__ == "__main__":
    main()
