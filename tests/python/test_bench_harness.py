"""The benchmark's own machinery, which decides what gets published."""

import json
import os
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import chart
import compare
from harness.measure import BACK_TO_BACK, check
from harness.rows import Result, Settings
from harness.table import Table
from harness.workers import TrialFailed, Worker
from run_tests import count_cmocka
from suites import gemm

TIMES = {"vulkan": {"resident_ms": 3.0}, "torch": {"resident_ms": 2.0}, "torch-tf32": {"resident_ms": 1.0}}
RESULT = Result("models", "resnet50 b1 f32", 6e9, TIMES, {"webgpu": "wrong output"})


@pytest.mark.parametrize("got", [[100, 0.2], [100, np.nan], [[100, 0]]])
def test_a_wrong_output_gets_no_time(got):
    assert check([100, 0.05], [100, 0], 1e-3) == pytest.approx(5e-4)
    with pytest.raises(ValueError, match="wrong output"):
        check(got, [100, 0], 1e-3)


def test_a_worker_survives_an_error_an_exit_and_a_hang():
    worker = Worker(timeout=60)
    try:
        first = worker.call(os.getpid)
        with pytest.raises(TrialFailed, match="ValueError"):
            worker.call(partial(int, "x"))
        assert worker.call(os.getpid) == first
        with pytest.raises(TrialFailed, match="status 3"):
            worker.call(partial(os._exit, 3))
        assert worker.call(os.getpid) != first
    finally:
        worker.stop()
    with pytest.raises(TrialFailed, match="no answer"):
        Worker(timeout=0.1).call(partial(time.sleep, 60))


def test_the_table_and_the_chart_show_losses_and_failures(capsys):
    Table(["vulkan", "webgpu", "torch", "torch-tf32"], 10).print_result(RESULT)
    times, rates, failure = capsys.readouterr().out.splitlines()
    assert times.replace(" ", "").split("|")[3:8] == ["3.000", "failed", "2.000", "1.000", "1.50"]
    assert rates.replace(" ", "").split("|")[2:4] == ["TFLOP/s", "2.0"]
    assert failure.endswith("webgpu: wrong output")
    labels = [element.text for element in ElementTree.fromstring(chart.draw([RESULT], "a <card>"))]
    assert "ResNet-50, batch 1, f32" in labels and "3 ms (1.50\u00d7)" in labels


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.optional_features
def test_the_gemm_row_times_only_products(tmp_path, backend, precision):
    measures = gemm.row(128, precision, Settings(tmp_path, 1, Path())).trials[backend]()
    assert measures["dispatches"] in (BACK_TO_BACK, 2 * BACK_TO_BACK)  # A product this small may be split along K.


def test_a_crashed_c_test_counts_as_a_failure():
    output = "[ RUN      ] a\n[       OK ] a\n[ RUN      ] b\n[  SKIPPED ] b\n"
    assert count_cmocka(output + "[  SKIPPED ] b\n", 0) == {"passed": 1, "skipped": 1}
    assert count_cmocka(output + "[ RUN      ] c\n", -11)["failed"] == 1
    assert count_cmocka(output, 23)["failed"] == 1
    assert count_cmocka("", 0) == {"failed": 1}


def test_a_comparison_fails_for_a_slower_or_missing_time_of_ours_alone(tmp_path, capsys):
    def saved(name, ours, peer=1.0, **failures):
        measures = {"vulkan": {"resident_ms": ours, "gb_s": 1 / ours, "error": ours}, "torch": {"resident_ms": peer}}
        (tmp_path / name).write_text(json.dumps({"rows": [asdict(Result("memory", "relu", 0, measures, failures))]}))
        return tmp_path / name

    old, slower, level = compare.least_times([saved("a", 2.0)]), saved("b", 3.0), saved("c", 2.08, 9.0, ort="")
    assert old == {"relu, vulkan, resident_ms": 2.0}
    assert not compare.compare(old, compare.least_times([slower]), 0.05)
    assert "1.50  relu, vulkan, resident_ms: 2 to 3" in capsys.readouterr().out
    assert compare.compare(old, compare.least_times([level, slower]), 0.05)
    assert compare.compare(old, compare.least_times([saved("d", 1.0)]), 0.05)
    assert not compare.compare(old, {}, 0.05)
    assert "no time  relu" in capsys.readouterr().out
    assert not compare.compare(old, compare.least_times([level, saved("e", 2.0, vulkan="wrong output")]), 0.05)
