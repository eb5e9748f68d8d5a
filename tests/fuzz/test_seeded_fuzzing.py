"""Each fuzz target on its seeds and on a fixed series of mutations, without libFuzzer. `make fuzz` goes further."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from seeds import write_seeds

BUILD = Path(os.environ.get("WGNN_CLI", Path(__file__).resolve().parents[2] / "build" / "wgnn")).parent
MUTATIONS = {"onnx": 10_000, "pb": 10_000, "g2o": 10_000, "npy": 5_000, "cache": 2_000}


@pytest.mark.parametrize("target", MUTATIONS)
def test_mutated_files_are_accepted_or_refused(target, tmp_path):
    seeds = [path.name for path in write_seeds(target, tmp_path / "seeds")]
    command = [BUILD / "tests" / f"fuzz_{target}", str(MUTATIONS[target]), *seeds]
    environment = os.environ | {"TMPDIR": str(tmp_path), "WGNN_BASELINE": "0"}  # The targets bring their own adapters.
    done = subprocess.run(command, cwd=tmp_path / "seeds", env=environment, capture_output=True, errors="replace")
    assert done.returncode == 0, f"{done.stderr}\nThe input is last-input, under {tmp_path}"
    accepted, refused = map(int, re.fullmatch(r"(\d+) accepted, (\d+) refused\n", done.stdout).groups())
    assert min(accepted, refused) > MUTATIONS[target] / 50
