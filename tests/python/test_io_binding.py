"""OrtValue, IOBinding and run_async, held to ONNX Runtime's behaviour on the CPU."""

import queue

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import wgnn

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def session(ort, backend):
    nodes = [helper.make_node("Neg", ["x"], ["y"]), helper.make_node("Greater", ["x", "y"], ["z"])]
    x, y, z = (
        helper.make_tensor_value_info(n, TensorProto.BOOL if n == "z" else TensorProto.FLOAT, [None, 3]) for n in "xyz"
    )
    model = helper.make_model(
        helper.make_graph(nodes, "g", [x], [y, z]), opset_imports=[helper.make_opsetid("", 17)], ir_version=10
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2  # ONNX Runtime's run_async needs a pool.
    providers = [("WgnnExecutionProvider", {"backend": backend})] if ort is wgnn else None
    return ort.InferenceSession(model.SerializeToString(), options, providers)


def binding_script(ort, backend, where):
    s, seen = session(ort, backend), []
    binding = s.io_binding()
    x = ort.OrtValue.ortvalue_from_numpy(X.copy(), where, 0)
    y = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, where, 0)
    binding.bind_input("x", x.device_name(), 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("z", where)
    binding.bind_ortvalue_output("y", y)
    for scale in (1, -2):
        x.update_inplace(scale * X)
        s.run_with_iobinding(binding)
        seen += [y.numpy().tolist(), [array.tolist() for array in binding.copy_outputs_to_cpu()]]
    seen += [
        (v.shape(), v.data_type(), v.element_type(), v.is_tensor(), v.device_name() == where)
        for v in binding.get_outputs()
    ]
    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", y)
    host = np.zeros_like(X)
    binding.bind_output("y", "cpu", 0, np.float32, host.shape, host.ctypes.data)
    s.run_with_iobinding(binding)
    binding.bind_cpu_input("x", X)
    return [
        *seen,
        host.tolist(),
        len(binding.get_outputs()),
        s.run_with_ort_values(["y"], {"x": y})[0].numpy().tolist(),
    ]


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_binding_gives_what_it_gives_with_onnx_runtime(backend, where):
    assert binding_script(wgnn, backend, where) == binding_script(onnxruntime, backend, "cpu")


def test_value_on_the_gpu_is_fed_back_without_the_host(backend):
    s = session(wgnn, backend)
    binding, value = s.io_binding(), wgnn.OrtValue.ortvalue_from_numpy(X, "cuda")
    binding.bind_output("y", "cuda")
    for _ in range(5):
        binding.bind_ortvalue_input("x", value)
        s.run_with_iobinding(binding)
        (value,) = binding.get_outputs()
    assert s.model.device.counter("readbacks") == 0
    assert value.numpy().tolist() == (-X).tolist()


def test_mistakes_are_named(backend):
    s = session(wgnn, backend)
    binding = s.io_binding()
    with pytest.raises(ValueError, match="CUDA's memory cannot be bound"):
        binding.bind_input("x", "cuda", 0, np.float32, [2, 3], 0x7F0000000000)
    with pytest.raises(wgnn.Error, match="no output 'w'"):
        binding.bind_output("w")
    with pytest.raises(wgnn.Error, match="no output is bound"):
        s.run_with_iobinding(binding)
    binding.bind_cpu_input("x", X)
    for where in ("cpu", "cuda"):
        binding.bind_ortvalue_output("y", wgnn.OrtValue.ortvalue_from_numpy(X[:1].copy(), where))
        with pytest.raises(wgnn.Error, match="output 'y' is float32"):
            s.run_with_iobinding(binding)


@pytest.mark.parametrize("ort", [wgnn, onnxruntime])
def test_run_async_calls_back(backend, ort):
    s, calls = session(ort, backend), queue.SimpleQueue()
    for tag, x in (("good", X), ("bad", X.T.copy())):
        s.run_async(["y"], {"x": x}, lambda *arguments: calls.put(arguments), tag)
        outputs, user_data, error = calls.get(timeout=60)
        assert ([y.tolist() for y in outputs], user_data, bool(error)) == (
            [(-X).tolist()] * (tag == "good"),
            tag,
            tag == "bad",
        )


def test_value_on_the_cpu_shares_an_array_that_is_not_contiguous():
    whole = np.zeros((2, 3), np.float32)
    wgnn.OrtValue.ortvalue_from_numpy(whole[:, 1]).update_inplace(np.float32([4, 5]))
    assert whole.tolist() == [[0, 4, 0], [0, 5, 0]]
