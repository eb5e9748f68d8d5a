"""What docs/limits.md states: past a limit comes a refusal that names it, before the memory is taken."""

import io
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from greedy_models import DISPATCHES, GREEDY, MEMORY, TERA, Graph, loop, ones
from PIL import Image

import wgnn


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.fixture(scope="module")
def default_device():
    with wgnn.Device() as device:
        yield device


@pytest.mark.parametrize("name", GREEDY)
def test_greedy_model_is_refused(default_device, name):
    build, words = GREEDY[name]
    if words in (MEMORY, DISPATCHES) and default_device.adapter.kind != "software":
        pytest.skip("a card has memory of its own, and runs a small recurrent layer in one dispatch")
    g = Graph(opset=20)
    data = build(g).SerializeToString()
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak.
    before = resident_bytes("VmRSS")
    with pytest.raises(wgnn.Error, match=words):
        wgnn.Model(data, default_device).run(g.feeds)
    assert resident_bytes("VmHWM") - before < 1 << 30
    assert default_device.counter("peak_bytes") < 1 << 28  # One output has its buffer by then.


@pytest.mark.parametrize("name", [name for name, (_, words) in GREEDY.items() if words == MEMORY])
def test_memory_limit_refuses_before_anything_is_allocated(backend, name):
    g = Graph(opset=20)
    data = GREEDY[name][0](g).SerializeToString()
    with wgnn.Device(backend=backend, memory_limit=1 << 30) as device:
        with pytest.raises(wgnn.Error, match=MEMORY):
            wgnn.Model(data, device).run(g.feeds)
        assert device.counter("peak_bytes") < 1 << 28  # One output has its buffer by then.


def test_constants_that_take_turns_need_no_room_together(backend):
    g = Graph()
    y = loop(g, 50, lambda body, _, x: [body.Softmax(x)], ones(g, 1 << 16))
    with wgnn.Device(backend=backend, memory_limit=2 << 20) as device:
        np.testing.assert_allclose(g.load(device, y).run([])[0], 2.0**-16, rtol=1e-4)


def test_declared_sizes_cost_nothing(default_device):
    g = Graph()
    y = g.Neg(g.input(np.float32([[1, 2]]), shape=[TERA, TERA]))
    assert g.load(default_device, y, any_size=True).run(g.feeds)[0].tolist() == [[-1, -2]]


def test_long_names_are_cut_in_a_plan(default_device):
    g = Graph()
    model = g.load(default_device, g.Neg(g.input(np.float32([1])), name="n" * 100_000))
    assert model.run(g.feeds)[0].tolist() == [-1]
    if default_device.adapter.has_timestamps:
        assert [row.layer for row in model.profile()] == ["n" * 511]


def claiming(kind, width, height):
    """A picture of one pixel, whose header gives another size."""
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), kind)
    data = bytearray(file.getvalue())
    if kind == "png":
        data[16:24] = struct.pack(">II", width, height)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    else:
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    return data


def array_claiming(*shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("x.png", claiming("png", 16385, 16384), "limit of 1 to 268435456 pixels"),
        ("x.png", claiming("png", 2**31 - 1, 2**31 - 1), "limit of 1 to 268435456 pixels"),
        ("x.jpg", claiming("jpeg", 65000, 65000), "limit of 1 to 268435456 pixels"),
        ("x.npy", array_claiming(1, 1, 1 << 20, 1 << 20), "truncated"),
        ("x.pb", onnx.TensorProto(dims=[1, 1, 1, TERA], data_type=1).SerializeToString(), "holds 0 values"),
    ],
    ids=["png", "widest png", "jpeg", "npy", "pb"],
)
def test_header_that_claims_too_much(cli, tmp_path, name, data, words):
    g = Graph()
    onnx.save(g.model(g.Neg(g.input(g.normal(1, 3, 2, 2), shape=[1, 3, "h", "w"]))), tmp_path / "net.onnx")
    (tmp_path / name).write_bytes(data)
    assert words in cli("run", tmp_path / "net.onnx", "-i", tmp_path / name, status=1).stderr
