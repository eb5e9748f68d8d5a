"""No command destroys an input or another file."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from small_models import echo

LAPS = Path(__file__).resolve().parents[2] / "examples/laps.g2o"


@pytest.fixture
def graph(tmp_path):
    return Path(shutil.copy(LAPS, tmp_path / "g.g2o"))


@pytest.mark.parametrize("option", ["--svg", "--output"])
def test_no_name_of_the_graph_is_replaced(refused, graph, tmp_path, option):
    (tmp_path / "soft.g2o").symlink_to(graph)
    (tmp_path / "hard.g2o").hardlink_to(graph)
    (tmp_path / "folder").symlink_to(tmp_path)
    for name in ("g.g2o", "./g.g2o", "folder/g.g2o", "soft.g2o", "hard.g2o"):
        assert "is an input" in refused("sheaf", graph, option, f"{tmp_path}/{name}", "--overwrite")
    assert "is an input" in refused("sheaf", tmp_path / "soft.g2o", option, graph, "--overwrite")
    assert graph.read_bytes() == LAPS.read_bytes()


@pytest.mark.parametrize("option", ["--svg", "--output"])
def test_another_file_needs_overwrite(cli, refused, graph, option):
    """As in `wgnn sheaf --svg *.g2o`, with OUT forgotten."""
    graph.chmod(0o600)
    assert "--overwrite" in refused("sheaf", option, graph, LAPS)
    graph.write_text("to be replaced")
    cli("sheaf", option, graph, LAPS, "--overwrite")
    assert graph.stat().st_size > 1000 and stat.S_IMODE(graph.stat().st_mode) == 0o600


def test_a_picture_is_replaced_and_a_pipe_is_not(cli, graph, tmp_path):
    (tmp_path / "map.svg").write_text("an earlier picture")
    cli("sheaf", graph, "--svg", tmp_path / "map.svg")
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    cli("sheaf", graph, "--svg", tmp_path / "pipe")
    assert os.read(reader, 1 << 16) == (tmp_path / "map.svg").read_bytes()
    os.close(reader)
    assert (tmp_path / "pipe").is_fifo()


def test_run_replaces_earlier_outputs_but_not_its_inputs(cli, refused, tmp_path):
    model, out = echo(tmp_path / "m.onnx", [[1], [1]]), tmp_path / "out"
    for name, value in (("a", 1), ("b", 2)):
        np.save(tmp_path / name, np.float32([value]))
    a, b = tmp_path / "a.npy", tmp_path / "b.npy"
    cli("run", model, "-i", b, a, "-o", out)
    cli("run", model, "-i", a, b, "-o", out)
    assert "output_1.npy' is an input" in refused("run", model, "-i", out / "output_1.npy", a, "-o", out)
    assert [np.load(out / f"output_{i}.npy").item() for i in range(2)] == [1, 2]
