"""The wgnn command of the wheel for Windows, where a command has to be an entry point and cannot become another."""

import signal
import subprocess
import sys
from pathlib import Path


def main() -> int:
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the native command too.
    return subprocess.call([str(Path(__file__).parent / "bin/wgnn.exe"), *sys.argv[1:]])
