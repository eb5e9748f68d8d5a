"""wgnn test: its pass rule, its counting, and the published models."""

import numpy as np
import pytest
from onnx import numpy_helper
from small_models import echo

X = np.float32([100, 0, np.nan, -np.inf])


def make_case(folder, *pairs):
    """A case whose model returns the first of each pair, where the second is expected."""
    folder.mkdir(parents=True)
    echo(folder / "model.onnx", [pairs[0][0].shape], [pairs[0][0].dtype])
    for index, pair in enumerate(pairs):
        (folder / f"test_data_set_{index}").mkdir()
        for name, array in zip(("input_0.pb", "output_0.pb"), pair, strict=False):
            (folder / f"test_data_set_{index}" / name).write_bytes(numpy_helper.from_array(array).SerializeToString())
    return folder


def nudged(index, value):
    changed = X.copy()
    changed[index] = value
    return changed


def test_the_pass_rule(cli, tmp_path):
    good = {"equal": [(X, X)], "near": [(X, nudged(1, 0.099))], "integers": [(np.int32([7]), np.int32([7]))]}
    bad = {
        "far": [(X, nudged(1, 0.101))],
        "second set": [(X, X), (X, nudged(0, 101))],
        "nan expected": [(X, nudged(1, np.nan))],
        "nan returned": [(X, nudged(2, 0))],
        "other infinity": [(X, nudged(3, np.inf))],
        "shape": [(X, X.reshape(1, 4))],
        "type": [(X, X.astype(np.float64))],
        "integer off by one": [(np.int32([10**9]), np.int32([10**9 + 1]))],
        "no expected output": [(X,)],
    }
    for name, pairs in (good | bad).items():
        make_case(tmp_path / name, *pairs)
    (tmp_path / "no data").mkdir()
    echo(tmp_path / "no data" / "model.onnx", [[1]])
    done = cli("test", tmp_path, tmp_path / "gone", status=1)
    *lines, count = done.stdout.splitlines()
    assert {name for name in good | bad if any(line.startswith(f"ok   {tmp_path / name} (") for line in lines)} == {
        *good
    }
    assert count == "3 passed, 11 failed"
    assert done.stderr == "wgnn: 11 of 14 cases failed\n"


@pytest.mark.parametrize(
    ("options", "status"), [("--rtol 1e-4", 1), ("--rtol 0 --atol 0.06", 0), ("--elementwise", 1), ("", 0)]
)
def test_tolerance_options(cli, tmp_path, options, status):
    cli("test", make_case(tmp_path / "case", (X, nudged(1, 0.05))), *options.split(), status=status)


def test_a_folder_with_no_case_fails(cli, tmp_path):
    assert cli("test", tmp_path, status=1).stdout.endswith("0 passed, 1 failed\n")


def test_published_models(cli, cases, backend):
    folders = [cases / "models" / name for name in ("ultraface_rfb320", "squeezenet_fp16")]
    assert cli("test", *folders, "--backend", backend).stdout.endswith("2 passed, 0 failed\n")


@pytest.mark.parametrize(
    "arguments", ["A B --keep-f32 * *", "--keep-f32 * * A B", "A --keep-f32 * * B", "--keep-f32 * -- A B"]
)
def test_layers_are_not_taken_for_cases(cli, tmp_path, arguments):
    folders = {name: make_case(tmp_path / name, (X, X)) for name in "AB"}
    assert cli("test", *(folders.get(word, word) for word in arguments.split())).stdout.endswith("2 passed, 0 failed\n")
