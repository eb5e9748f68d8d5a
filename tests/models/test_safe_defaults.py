"""What happens around a model cannot change its answers: its files, other sizes, other threads, kept outputs."""

import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close

import wgnn


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def scaling(factor):
    g = Graph()
    return g.model(g.MatMul(g.input(np.ones((1, 128), np.float32)), factor * np.eye(128)))


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("fate", ["overwritten", "emptied"])
def test_files_may_change_once_the_model_is_loaded(device, tmp_path, external, fate):
    for name, factor in (("old", 2.0), ("new", 5.0)):
        (tmp_path / name).mkdir()
        onnx.save(scaling(factor), tmp_path / name / "net.onnx", save_as_external_data=external, location="weights")
    model = wgnn.Model(tmp_path / "old" / "net.onnx", device)
    for file in (tmp_path / "old").iterdir():
        file.write_bytes((tmp_path / "new" / file.name).read_bytes() if fate == "overwritten" else b"")
    assert np.unique(model.run([np.ones((3, 128), np.float32)])[0]).tolist() == [2]


@pytest.fixture
def fixed(tmp_path):
    g = Graph()
    onnx.save(g.model(g.Neg(g.input(np.float32(0), "image", ["n", 3, 4]))), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def test_declared_sizes_bind_unless_any_size_is_allowed(device, backend, fixed):
    swapped = np.ones((2, 4, 3), np.float32)
    with pytest.raises(wgnn.Error, match=r"'image'.*axis 1 is 4, not 3; axis 2 is 3, not 4\..*any_size"):
        wgnn.Model(fixed, device).run([swapped])
    assert_close(wgnn.Model(fixed, device, any_size=True).run([swapped]), [-swapped], 0)
    session = wgnn.InferenceSession(fixed, providers=[("WgnnExecutionProvider", {"backend": backend, "any_size": "1"})])
    assert_close(session.run(None, {"image": swapped}), [-swapped], 0)


def test_command_runs_another_size_only_when_asked(cli, backend, fixed, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 3, 5), np.float32))
    command = ["run", fixed, "--backend", backend, "-i", tmp_path / "x.npy", "-o", tmp_path / "out"]
    assert "axis 2 is 5, not 4" in cli(*command, status=1).stderr
    cli(*command, "--any-size")
    assert np.load(tmp_path / "out" / "output_0.npy").tolist() == [[[-1] * 5] * 3]


@pytest.mark.unsanitized("the sanitizer keeps freed memory")
def test_kept_output_does_not_keep_the_others(device):
    g = Graph()
    x = g.input(np.float32([1]))
    model = g.load(device, g.Neg(x), g.Expand(x, [10 << 20]))
    model.run(g.feeds)
    before = resident_bytes()
    kept = [model.run([np.float32([i])])[0] for i in range(8)]
    gc.collect()
    assert resident_bytes() - before < 100 << 20  # The others would be 320 MiB.
    assert np.concatenate(kept).tolist() == [-i for i in range(8)]


@pytest.mark.usefixtures("needs_f16")
def test_threads_that_share_a_model_each_get_whole_reports(device):
    g = Graph()
    y = g.input(g.normal(2, 8))
    for _ in range(6):
        y = g.MatMul(y, g.normal(8, 8))
    model = g.load(device, y)
    model.run(g.feeds)
    jobs = [lambda: len(model.check(g.feeds)), lambda: len(model.profile()), lambda: len(model.run(g.feeds))]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda job: job(), jobs * 40)) == [7, 6, 1] * 40
