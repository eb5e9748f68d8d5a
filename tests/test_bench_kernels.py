"""The benchmark's kernel cases, shrunk: wgnn's side has to agree with the oracle that judges both sides."""

from dataclasses import replace
from pathlib import Path

import pytest

from harness.rows import Result, Settings
from kernels import conv, gradients, layers, linear, memory, recurrent
from kernels._case import time_wgnn
from kernels._conv import Conv

SETTINGS = Settings(Path(), 1, Path(), profile=True)
SMALL = {
    **{name: replace(case, x=(2, 4, *[8] * case.rank), filters=4) for name, case in (conv.CASES | conv.RIVALS).items()},
    **{name: replace(case, x=(1, 4, 8, 8), filters=4) for name, case in list(layers.CASES.items())[:2]},
    **{name: replace(case, m=12, k=16, n=8) for name, case in linear.CASES.items()},
    **{name: replace(case, steps=3, batch=min(case.batch, 3), hidden=8) for name, case in recurrent.CASES.items()},
    **{f"d{of}": gradients.ConvGradient(Conv((2, 4, 8, 8), 4, 3, 2), of) for of in "xw"},
    "lstm training": gradients.LstmTraining("lstm", 3, 3, 8),
    **memory.cases((4, 8, 16, 16)),
}


@pytest.mark.parametrize("name", SMALL)
def test_case_is_checked_and_timed(name, backend):
    measures = time_wgnn(SMALL[name], SETTINGS, backend)
    assert measures["error"] < 1e-5
    assert measures["resident_ms"] > 0


def test_resnet50_has_23_distinct_layers():
    assert len(layers.CASES) == 23


def test_mean_needs_every_layer():
    results = [Result("layers", name, measures={"vulkan": {"resident_ms": 2.0}}) for name in layers.CASES]
    results[0].measures["torch"] = {"resident_ms": 1.0}
    assert layers.summarise(results)[0].measures == {"vulkan": {"resident_ms": pytest.approx(2)}}
