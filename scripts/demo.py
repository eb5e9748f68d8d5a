"""Classifies a photo of a cup of coffee with a trained ResNet-50."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

import demo_files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    cli = parser.parse_args().build / "wgnn"
    try:
        demo_files.fetch()
    except Exception as failure:  # The download libraries have many kinds of their own.
        sys.exit(f"cannot fetch the demo's files: {failure}")
    model, photo, labels = map(os.path.relpath, (demo_files.MODEL, demo_files.PHOTO, demo_files.LABELS))
    command = [str(cli), "run", model, "-i", photo, "--labels", labels, *demo_files.PHOTO_OPTIONS, "--runs", "3"]
    print(shlex.join(command), flush=True)
    sys.exit(subprocess.run(command).returncode)


if __name__ == "__main__":
    main()
