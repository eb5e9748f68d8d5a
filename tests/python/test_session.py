"""ONNX Runtime's interface, against ONNX Runtime itself, and ONNX's backend interface."""

import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from small_models import difference, echo, port, save

import wgnn
import wgnn.backend

pytestmark = pytest.mark.usefixtures("default")
A = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def path(tmp_path):
    nodes = [helper.make_node("Sub", ["a", "b"], ["y"]), helper.make_node("Neg", ["k"], ["z"])]
    inputs = [port("a", ["n", 3]), port("b", [3]), port("k", [], np.int64)]
    outputs = [port("y", ["n", 3]), port("z", [], np.int64)]
    return save(tmp_path / "m.onnx", nodes, inputs, outputs, [numpy_helper.from_array(A[1], "b")], author="someone")


def script(ort, source, level):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.execution_mode, options.intra_op_num_threads = ort.ExecutionMode.ORT_SEQUENTIAL, 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(source, sess_options=options, providers=[("CPUExecutionProvider", {})])
    assert session.get_providers()[0] in ort.get_available_providers()
    ports = [session.get_inputs(), session.get_overridable_initializers(), session.get_outputs()]
    fields = "producer_name graph_name domain description graph_description version custom_metadata_map"
    feed = {"a": A[::-1], "k": np.array(7)}
    runs = [
        session.run(None, feed),
        session.run([], feed | {"b": A[0]}),
        session.run(["z", "y"], feed, ort.RunOptions()),
        session.run(output_names=["y"], input_feed=feed | {"a": [[1, 2, 3]]}),
    ]
    return (
        [[(arg.name, arg.type, arg.shape) for arg in group] for group in ports],
        {name: getattr(session.get_modelmeta(), name) for name in fields.split()},
        [[(y.dtype, y.shape, y.tolist(), y.flags.writeable) for y in outputs] for outputs in runs],
    )


def test_a_script_sees_what_it_sees_with_onnx_runtime(path):
    model = onnx.load(path)
    model.producer_name, model.producer_version, model.domain, model.model_version = "a b", "2", "org.x", 300
    model.doc_string, model.graph.doc_string = "über", "the graph"
    for source in (path, str(path), model.SerializeToString()):
        for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_ALL"):
            assert script(wgnn, source, level) == script(onnxruntime, source, level)


def test_the_names_of_types(tmp_path):
    types = ["f2", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "?"]
    path = echo(tmp_path / "m.onnx", [[None]] * len(types), types)
    ours, theirs = ([(a.type, a.shape) for a in m.InferenceSession(path).get_inputs()] for m in (wgnn, onnxruntime))
    assert ours == theirs


@pytest.mark.parametrize(
    ("outputs", "change", "named"),
    [
        (None, {"a": A.astype(np.float64)}, "'a'"),
        (None, {"a": A[0]}, "'a'"),
        (None, {"a": None}, "'a'"),
        (None, {"a": [[1], [2, 3]]}, "'a'"),
        (None, {"k": np.array("seven")}, "'k'"),
        (None, {"c": A}, "'c'"),
        (["w"], {}, "'w'"),
        ("y", {}, "output_names"),
    ],
)
def test_mistakes_are_named(path, outputs, change, named):
    with pytest.raises((wgnn.Error, TypeError), match=named):
        wgnn.InferenceSession(path).run(outputs, {"a": A, "k": np.int64(1)} | change)


def test_options(path, backend):
    name = wgnn.get_available_providers()[0]
    session = wgnn.InferenceSession(path, None, ["CUDAExecutionProvider", name], [{"x": 1}, {"backend": backend}])
    assert session.get_provider_options() == {name: {"backend": backend}, "CPUExecutionProvider": {}}
    with pytest.raises(wgnn.Error, match="terminate"):
        session.run(None, {}, wgnn.RunOptions(terminate=True))
    with pytest.raises(wgnn.Error, match="'k'"):
        session.run(None, {"a": A})
    for key, value, named in (("colour", 1, "colour"), ("precision", "f8", "f8"), ("adapter", "abacus", "abacus")):
        with pytest.raises((ValueError, wgnn.Error), match=named):
            wgnn.InferenceSession(path, providers=[(name, {key: value})])
    with pytest.warns(UserWarning, match="enable_profiling"):
        wgnn.InferenceSession(path, wgnn.SessionOptions(enable_profiling=True))


def test_onnx_runs_its_own_tests_on_the_backend():
    with warnings.catch_warnings(action="ignore"):  # Making the cases overflows on purpose.
        runner = onnx.backend.test.BackendTest(wgnn.backend, __name__)
    names = ("add", "relu", "basic_conv_with_padding", "gemm_all_attributes", "if", "split_equal_parts_2d", "Linear")
    cases = [runner.tests(f"test_{name}_cpu") for name in names]
    result = unittest.TestSuite(cases).run(unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (len(names), [], [], [])


def test_backend_calls(tmp_path):
    model = onnx.load(difference(tmp_path / "m.onnx"))
    assert wgnn.backend.is_compatible(model) and not wgnn.backend.supports_device("CUDA")
    np.testing.assert_array_equal(wgnn.backend.run_model(model, {"b": A, "a": 3 * A})["y"], 2 * A)
    np.testing.assert_array_equal(wgnn.backend.run_node(model.graph.node[0], [A, 2 * A])[0], -A)
    clip = helper.make_node("Clip", ["x", "", "most"], ["y"])
    np.testing.assert_array_equal(wgnn.backend.run_node(clip, [A, np.float32(2)])[0], np.minimum(A, 2))
    model.graph.node[0].op_type = "StringConcat"
    assert not wgnn.backend.is_compatible(model)


def test_the_checks_that_scripts_make_before_a_session():
    wgnn.disable_telemetry_events(), wgnn.preload_dlls(), wgnn.set_default_logger_verbosity(0)
    assert wgnn.get_available_providers() == ["WgnnExecutionProvider", "CPUExecutionProvider"]
    assert wgnn.get_version_string() == wgnn.__version__


def test_failures_have_the_classes_that_onnx_runtime_gives_them(default, tmp_path):
    good = difference(tmp_path / "good.onnx")
    (tmp_path / "text.onnx").write_text("no model")
    dangling = save(tmp_path / "dangling.onnx", [helper.make_node("Relu", ["x"], ["y"])], [], [port("y", [1])])
    wrong_type = {"a": np.zeros((1, 3)), "b": np.zeros((1, 3))}
    for name, attempt in {
        "NoSuchFile": lambda ort: ort.InferenceSession(tmp_path / "absent.onnx"),
        "InvalidProtobuf": lambda ort: ort.InferenceSession(tmp_path / "text.onnx"),
        "InvalidArgument": lambda ort: ort.InferenceSession(good).run(None, wrong_type),
    }.items():
        for package in (onnxruntime, wgnn):
            with pytest.raises(getattr(package.capi.onnxruntime_pybind11_state, name)):
                attempt(package)
    with pytest.raises(wgnn.InvalidGraph, match="nothing defines it"):
        wgnn.InferenceSession(dangling)
    assert issubclass(wgnn.InvalidGraph, wgnn.Error)


def test_set_seed(default, tmp_path, monkeypatch):
    model = save(tmp_path / "m.onnx", [helper.make_node("RandomNormal", [], ["y"], shape=[8])], [], [port("y", [8])])
    monkeypatch.setattr(wgnn.session_options, "_seed", None)
    draws = []
    for seed in (5, 5, 6):
        wgnn.set_seed(seed)
        draws.append(wgnn.InferenceSession(model).run(None, {})[0].tolist())
    assert draws[0] == draws[1] != draws[2]
