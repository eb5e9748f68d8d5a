"""The Python binding: declarations, arrays, errors and lifetimes."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hostile_names import NAME, X, Y, assert_printable, broken_models, named_model
from small_models import difference

import wgnn

A = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def model(device, tmp_path):
    return wgnn.Model(difference(tmp_path / "m.onnx"), device)


def test_device(device, backend):
    assert device.adapter.backend == backend
    assert device.adapter.name in [adapter.name for adapter in wgnn.adapters(backend)]
    assert device.counter("peak_bytes") >= device.counter("bytes")
    with pytest.raises(ValueError, match="vulkan, webgpu"):
        wgnn.Device("metal")
    with pytest.raises(wgnn.Error, match="abacus") as raised:
        wgnn.Device(backend, "abacus")
    assert raised.value.status == wgnn.lib.WGNN_NO_DEVICE


def test_description(model):
    assert model.inputs == [wgnn.Port(name, np.dtype(np.float32), ("n", 3), False) for name in "ab"]
    assert model.properties(custom=True) == {"author": "someone"}


def test_arrays_of_any_layout_by_name_or_in_order(model):
    unaligned = np.frombuffer(b"." + A.tobytes(), np.float32, offset=1).reshape(2, 3)
    for a in (A, np.asfortranarray(A), A[::-1], A.astype(">f4"), unaligned, np.broadcast_to(A[0], (2, 3)), A[:0]):
        b = np.ones(a.shape, np.float32)
        np.testing.assert_array_equal(model.run([a, b])[0], a - b, strict=True)
        np.testing.assert_array_equal(model.run({"b": a, "a": b})[0], b - a, strict=True)


def test_whatever_names_no_device_takes_the_default(default, tmp_path):
    made = [wgnn.Model(difference(tmp_path / "m.onnx")), wgnn.Sheaf([[0]], []), wgnn.Tensor(A)]
    assert [thing.device.handle for thing in made] == [default.handle] * 3
    before = default.counter("readbacks")
    wgnn.energy_masks(A[None], 2)
    assert default.counter("readbacks") > before


@pytest.mark.optional_features
def test_names_from_a_model_are_escaped_in_errors_and_can_be_used(default):
    session, name = wgnn.InferenceSession(named_model()), NAME.decode(errors="surrogateescape")
    np.testing.assert_array_equal(session.run([f"y{name}"], {f"x{name}": X})[0], Y)
    assert_printable(*map(repr, [session.get_inputs(), session.get_modelmeta(), session.model.profile()]))
    for outputs, feed in ((["z"], {f"x{name}": X}), (None, {"z": X}), (None, {f"x{name}": X * 1j}), (None, {})):
        with pytest.raises((wgnn.Error, TypeError), match="MARK") as raised:
            session.run(outputs, feed)
        assert_printable(str(raised.value))
    for content in broken_models().values():
        with pytest.raises(wgnn.Error) as raised:
            wgnn.Model(content).run([X])
        assert_printable(str(raised.value))


def test_errors_name_the_input(model):
    with pytest.raises(wgnn.Error, match="'b'"):
        model.run({"a": A, "b": A.astype(np.int32)})
    with pytest.raises(wgnn.Error, match="'c'"):
        model.run({"a": A, "c": A})
    with pytest.raises(TypeError, match=r"'b'.*complex64"):
        model.run({"a": A, "b": A.astype(np.complex64)})
    with pytest.raises(TypeError, match="list of arrays"):
        model.run(A)


def test_outputs_outlive_later_runs_the_model_and_the_device(backend, tmp_path):
    device = wgnn.Device(backend)
    model = wgnn.Model(difference(tmp_path / "m.onnx").read_bytes(), device)
    device.close()
    row = model.run([A, -A])[0][1]
    gc.collect()
    later = [model.run([A, A]) for _ in range(20)]
    model.close()
    np.testing.assert_array_equal(row, 2 * A[1])
    assert not np.any(later)
    with pytest.raises(ValueError, match="closed"):
        model.run([A, A])


def test_threads_share_a_model(model):
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda i: model.run([A * i, A])[0], range(40)))
    np.testing.assert_array_equal(outputs, [A * (i - 1) for i in range(40)])


@pytest.mark.optional_features
def test_replay_and_profile(model):
    model.run([A, A])
    model.replay()
    assert sum(row.bytes for row in model.profile()) >= 3 * A.nbytes


def test_an_inspected_model_is_described_but_does_not_run(tmp_path):
    path = difference(tmp_path / "m.onnx")
    for source in (path, path.read_bytes()):
        model = wgnn.Model.inspect(source)
        assert [port.shape for port in model.inputs + model.outputs] == [("n", 3)] * 3
        assert model.properties(custom=True) == {"author": "someone"}
        with pytest.raises(wgnn.Error):
            model.run([A, A])
