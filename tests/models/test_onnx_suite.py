"""The test data that the onnx package ships: each case passes by its own tolerance, or is refused as unsupported."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import is_swiftshader
from onnx import numpy_helper

import wgnn

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
SUITES = ("node", "pytorch-converted", "pytorch-operator")
# These expect the very numbers of NumPy's generator, so only their types and shapes can be compared.
RANDOM = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)")

# Their outputs wrap around where the specification, and ONNX Runtime, saturate.
WRAPPED = re.compile(r"test_qlinearmatmul_\dD_int8_float\d+")


def tensors(folder, role):
    paths = sorted(folder.glob(f"{role}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def expected(folder):
    if not folder.parent.name.startswith("test_dft_inverse"):
        return tensors(folder, "output")
    # The stored outputs were computed in float32, and have 1.9e-7, which is over their tolerance, where 0 is exact.
    exact = np.fft.ifft(tensors(folder, "input")[0].astype(float).view(complex), axis=1)
    return [np.ascontiguousarray(exact).view(float).astype(np.float32)]


def passes(case, device, rewrites):
    """False if the case is refused. A wrong answer, or an error of any other kind, raises."""
    try:
        model = wgnn.Model(case / "model.onnx", device, rewrites=rewrites)
        got = model.run(tensors(case / "test_data_set_0", "input"))
    except wgnn.Error as error:
        if error.status != wgnn.lib.WGNN_UNSUPPORTED:
            raise
        return False
    wanted = expected(case / "test_data_set_0")
    if WRAPPED.fullmatch(case.name):
        a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = (
            x.astype(float) for x in tensors(case / "test_data_set_0", "input")
        )
        steps = np.round((a - a_zero) @ (b - b_zero) * a_scale * b_scale / y_scale) + y_zero
        wanted = [steps.clip(-128, 127).astype(np.int8)]
    for ours, theirs in zip(got, wanted, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if RANDOM.fullmatch(case.name):
            continue
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-7)
        else:
            np.testing.assert_array_equal(ours, theirs)
    return True


@pytest.mark.parametrize("rewrites", [True, False])
def test_suite(device, rewrites):
    cases = [case for suite in SUITES for case in sorted((DATA / suite).glob("test_*"))]
    refused, wrong = [], {}
    for case in cases:
        try:
            if not passes(case, device, rewrites):
                refused.append(case.name)
        except (AssertionError, wgnn.Error) as failure:
            wrong[case.name] = " ".join(str(failure).split())[:300]
    assert not wrong
    if is_swiftshader(device):  # These are in float64, whose exp is too large for its compiler.
        refused = [name for name in refused if not name.startswith("test_reduce_log_sum_exp_")]
    assert refused == Path(__file__).with_name("refused_onnx_cases.txt").read_text().split()
    assert len(cases) > 1700
