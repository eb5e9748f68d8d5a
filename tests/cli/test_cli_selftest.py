"""wgnn selftest, and the switches for fast paths."""

import json

import pytest


def test_every_check_passes_and_the_rates_are_measured(cli, backend):
    report = json.loads(cli("selftest", "--json", "--backend", backend).stdout)
    results = [check["result"] for check in report["checks"]]
    assert report["backend"] == backend
    assert report["failed"] == results.count("failed") == 0
    assert report["passed"] == results.count("passed") > 20
    skipped = {check["message"] for check in report["checks"] if check["result"] == "skipped"}
    lacking = {"needs f16": not report["f16"], "needs tensor cores": not report["tensor_cores"]}
    # Only Vulkan has them, and the report does not say whether this driver does.
    lacking["needs packed dot products"] = backend == "webgpu" or "needs packed dot products" in skipped
    assert skipped == {message for message, lacks in lacking.items() if lacks}
    assert report["bandwidth_gbps"] > 0 and report["gemm_f32_gflops"] > 0
    assert (report["gemm_f16_gflops"] is not None) == report["f16"]


@pytest.mark.parametrize(
    ("path", "feature"), [("f16", "f16"), ("subgroups", "subgroups"), ("tensor_cores", "tensor cores")]
)
def test_a_variable_switches_off_each_path(cli, backend, path, feature):
    def first_adapter(disabled):
        listed = cli("devices", "--backend", backend, env={"WGNN_DISABLE": disabled}).stdout
        return listed.split(f"{backend} 1:")[0]

    was_on = f"{feature} no" not in first_adapter("")
    after = first_adapter(path)
    assert f"{feature} no" in after and "tensor cores no" in after
    assert (f"{path}: named in WGNN_DISABLE" in after) == was_on


def test_an_unknown_path_is_refused(refused):
    assert "it can name f16, subgroups, tensor_cores" in refused("selftest", env={"WGNN_DISABLE": "f16,warp"})
