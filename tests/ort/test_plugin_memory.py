"""Tensors that ONNX Runtime keeps on the plugin's device."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from decoders import TINY, Weights, build, empty_past, feeds, reference
from graphs import Graph
from onnxruntime import OrtValue
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from plugin_sessions import left, session

X = np.arange(4096, dtype=np.float32).reshape(4, 1024)
WEIGHTS = Weights(TINY)
TOKENS = np.random.default_rng(1).integers(0, TINY.vocabulary, 20)
EXPECTED = reference(WEIGHTS, TOKENS)


def doubling(backend):
    g = Graph()
    return session(g.model(g.Mul(g.input(X, "x"), 2.0, name="y")), backend)


def run_on_device(made, value):
    binding = made.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y_0", "gpu")
    made.run_with_iobinding(binding)
    return binding.get_outputs()[0]


def test_outputs_feed_later_runs_and_outlive_the_session(backend):
    made = doubling(backend)
    values = [OrtValue.ortvalue_from_numpy(X, "gpu")]
    for _ in range(12):
        values.append(run_on_device(made, values[-1]))
    del made
    for power, value in enumerate(values):
        assert value.device_name() != "cpu"
        np.testing.assert_array_equal(value.numpy(), X * 2**power)


def test_an_input_that_is_read_often_and_then_changed(backend):
    made, value = doubling(backend), OrtValue.ortvalue_from_numpy(X, "gpu")
    for values in (X, X + 1):
        value.update_inplace(values)
        for _ in range(3):
            np.testing.assert_array_equal(run_on_device(made, value).numpy(), 2 * values)


def test_one_tensor_as_input_and_output(backend):
    made, value = doubling(backend), OrtValue.ortvalue_from_numpy(X, "gpu")
    binding = made.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y_0", value)
    for _ in range(3):
        made.run_with_iobinding(binding)
    np.testing.assert_array_equal(value.numpy(), 8 * X)


def test_parts_of_a_tensor_by_address(backend):
    made = doubling(backend)
    whole = run_on_device(made, OrtValue.ortvalue_from_numpy(X, "gpu"))
    binding, row = made.io_binding(), X[0].nbytes
    binding.bind_input("x", "gpu", 0, np.float32, [2, 512], whole.data_ptr() + row)
    binding.bind_output("y_0", "gpu", 0, np.float32, [2, 512], whole.data_ptr() + 3 * row)
    made.run_with_iobinding(binding)
    np.testing.assert_array_equal(whole.numpy(), [*(2 * X[:3]), 4 * X[1]])


def test_memory_from_elsewhere_is_refused(backend):
    made = doubling(backend)
    binding = made.io_binding()
    binding.bind_input("x", "gpu", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("y_0")
    with pytest.raises((RuntimeError, InvalidArgument), match="not from wgnn's allocator"):
        made.run_with_iobinding(binding)


def test_a_tensor_passes_between_back_ends():
    first, *others = os.environ.get("WGNN_TEST_BACKENDS", "vulkan,webgpu").split(",")
    value = run_on_device(doubling(first), OrtValue.ortvalue_from_numpy(X, "gpu"))
    np.testing.assert_array_equal(run_on_device(doubling(others[0] if others else "default"), value).numpy(), 4 * X)


def test_threads_share_a_session(backend):
    made = doubling(backend)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: made.run(None, {"x": X + i})[0], range(64)))
    np.testing.assert_array_equal(results, [2 * (X + i) for i in range(64)])


class Decoder:
    """Feeds the cache back. With `shared`, the past and the present are the same tensors, of a fixed capacity."""

    def __init__(self, backend, form, where, shared=False):
        self.form, self.where, self.shared, self.seen = form, where, shared, 0
        self.session = session(build(form, WEIGHTS), backend, severity=0)
        assert not left(self.session)
        past = empty_past(form, WEIGHTS)
        if shared and form == "gqa":
            past = {name: np.zeros((1, TINY.kv_heads, 24, TINY.head), np.float32) for name in past}
        self.past = {name: OrtValue.ortvalue_from_numpy(x, "gpu" if shared else "cpu") for name, x in past.items()}

    def expect(self, count):
        binding, new = self.session.io_binding(), slice(self.seen, self.seen + count)
        for name, array in feeds(self.form, [TOKENS[new]], self.seen).items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        for name, value in self.past.items():
            binding.bind_ortvalue_input(name, value)
            if self.shared:
                binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)
            else:
                binding.bind_output(name.replace("past_key_values", "present"), self.where)
        self.session.run_with_iobinding(binding)
        logits, *presents = binding.get_outputs()
        self.past = self.past if self.shared else dict(zip(self.past, presents, strict=True))
        np.testing.assert_allclose(logits.numpy()[0], EXPECTED[new], atol=2e-4)
        self.seen += count


@pytest.mark.parametrize(
    ("form", "where", "shared"),
    [
        ("gqa", "gpu", False),
        ("concat", "gpu", False),
        ("concat", "cpu", False),
        ("gqa", "gpu", True),
        ("scatter", "gpu", True),
    ],
)
def test_a_token_needs_no_plan_and_one_readback(backend, capfd, form, where, shared):
    decoder = Decoder(backend, form, where, shared)
    for count in (4, *[1] * 15):
        decoder.expect(count)
    runs = re.findall(
        r"with (\d+) of \d+ inputs on the GPU; so far (\d+) traces, (\d+) buffers and (\d+) readbacks",
        capfd.readouterr().err,
    )
    resident, traces, buffers, readbacks = np.array(runs, int)[-8:].T
    assert set(resident) == {len(decoder.past) if where == "gpu" else 0}
    assert len(set(traces)) == len(set(buffers)) == 1
    assert set(np.diff(readbacks)) == {1}


def test_a_copy_of_a_shared_cache_keeps_its_values(backend):
    decoder = Decoder(backend, "gqa", "gpu", shared=True)
    for count in (4, 1, 1):
        decoder.expect(count)
    cache = decoder.past["past_key_values.0.key"]
    before, copy = cache.numpy(), OrtValue.ortvalue_from_shape_and_type(cache.shape(), np.float32, "gpu")
    onnxruntime.copy_tensors([cache], [copy])
    decoder.expect(1)
    np.testing.assert_array_equal(copy.numpy(), before)
    assert not np.array_equal(cache.numpy(), before)

    decoder.shared, before = False, cache.numpy()
    decoder.expect(1)
    np.testing.assert_array_equal(cache.numpy(), before)
