"""Reading files: every place that weights can be in, functions, and what is refused."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, oracle
from onnx import TensorProto, helper
from small_models import LFS_POINTER

import wgnn


def small():
    g = Graph()
    return g, g.model(g.linear(g.input(g.normal(2, 4)), 4, 4))


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", b"")
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "it is empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (b"\n <!DOCTYPE html><html></html>", "HTML"),
        (zipped(), "PyTorch"),
        (pickle.dumps({}, protocol=2), "PyTorch"),
        (pickle.dumps({}, protocol=3), "pickle"),
        (pickle.dumps({"a": 1}), "pickle"),
        # The length of the second begins as a pickle does.
        *((size.to_bytes(8, "little") + b'{"w":{}}'.ljust(size), "safetensors") for size in (8, 640)),
        (b'{"data":{"error":404}}', "JSON"),
        (b"\x1c\0\0\0TFL3\x14\0", "TensorFlow Lite"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (bz2.compress(b"model"), "bzip2"),
        (lzma.compress(b"model"), "xz"),
        (tarfile.TarInfo("net.onnx").tobuf(), "tar"),
        (b"ir_version: 8\ngraph {\n}\n", "written as text"),
        (b"II*\0\x08\0\0\0", "TIFF"),
        (b"Entry not found\r\n", "plain text"),
        (bytes(range(1, 200)), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "file",
)
def test_other_file_is_named_for_what_it_is(device, tmp_path, content, words):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(wgnn.Error, match=f"net.onnx: .*{words}"):
        wgnn.Model(tmp_path / "net.onnx", device)


def test_missing_file(device, tmp_path):
    with pytest.raises(wgnn.Error, match=r"cannot open .*absent\.onnx"):
        wgnn.Model(tmp_path / "absent.onnx", device)


def test_every_truncation_is_refused(device):
    data = small()[1].SerializeToString()
    for size in range(1, len(data)):
        with pytest.raises(wgnn.Error, match=r"truncated|holds no graph"):
            wgnn.Model(data[:size], device)


def test_every_unsupported_operator_is_listed(device):
    g, branch = Graph(), Graph(prefix="inner")
    x = g.Cast(g.Relu(g.Frobnicate(g.input(g.normal(2))), leak=1), to=TensorProto.FLOAT8E5M2)
    y = g.If(True, then_branch=branch.graph(branch.StringSplit(x)), else_branch=branch.graph(x))
    g.nodes[0].domain = "org.example"
    listed = r"Cast \(the type float8e5m2\), Relu \(the attribute leak\), StringSplit, org.example.Frobnicate"
    with pytest.raises(wgnn.Error, match=listed):
        g.load(device, y)


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "float64", "int64", "int32", "int8", "uint8", "uint32", "bool"]
)
def test_weights_in_typed_fields(device, dtype):
    g, values = Graph(), np.array([0, 1, -2, 100]).astype(dtype)
    g.weights.append(helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [4], values.tolist()))
    assert_close(g.load(device, g.Cast("w", to=1)).run([]), [values.astype(np.float32)], 0)


def test_weights_of_the_wrong_size(device):
    _, model = small()
    model.graph.initializer[0].dims[0] = 5
    with pytest.raises(wgnn.Error, match=r"tensor 'w0': float32 \[5, 4\] takes 80 bytes but it holds 64"):
        wgnn.Model(model.SerializeToString(), device)


def test_external_data(device, tmp_path):
    g, model = small()
    wanted, path = oracle(model, g.feeds), tmp_path / "inner" / "net.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    assert_close(wgnn.Model(path, device).run(g.feeds), wanted)
    with pytest.raises(wgnn.Error, match="loaded by path"):
        wgnn.Model(path.read_bytes(), device)

    outside = tmp_path / "net.data"
    outside.write_bytes((path.parent / "net.data").read_bytes())
    (path.parent / "link").symlink_to(outside)
    (path.parent / "short").write_bytes(b"1234")
    (path.parent / "pointer").write_bytes(LFS_POINTER)
    refusals = dict.fromkeys(["../net.data", str(outside), "link"], "outside the model's folder")
    for location, words in (refusals | {"short": "past the end", "absent": "cannot open", "pointer": "LFS"}).items():
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(wgnn.Error, match=words):
            wgnn.Model(path, device)


def with_function(g, output, body, **options):
    model = g.model(output)
    model.opset_import.append(helper.make_opsetid("local", 1))
    for node in [*model.graph.node, *body]:
        node.domain = "local" if node.op_type == "Block" else ""
    model.functions.append(
        helper.make_function("local", "Block", ["a", "low"], ["b"], body, model.opset_import, **options)
    )
    return model


def test_local_function_with_attributes_and_an_absent_input(device):
    leaky = helper.make_node("LeakyRelu", ["a"], ["t"])
    leaky.attribute.append(onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT))
    g = Graph()
    y = g.Block(g.Block(g.input(np.float32([-8, -1, 3])), -1.5), slope=2.0)
    body = [leaky, helper.make_node("Clip", ["t", "low"], ["b"])]
    model = with_function(g, y, body, attribute_protos=[helper.make_attribute("slope", 0.25)])
    assert wgnn.Model(model.SerializeToString(), device).run(g.feeds)[0].tolist() == [-3, -0.5, 3]


def test_function_that_calls_itself(device):
    g = Graph()
    model = with_function(g, g.Block(g.input(g.normal(1))), [helper.make_node("Block", ["a"], ["b"])])
    with pytest.raises(wgnn.Error, match="deeper than the limit of 32"):
        wgnn.Model(model.SerializeToString(), device)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([("Relu", ["nowhere"], ["y"])], "'nowhere' is used but nothing defines it"),
        ([("Relu", ["x"], ["y"]), ("Abs", ["x"], ["y"])], "'y' is defined twice"),
        ([("Add", ["x"], ["y"])], "Add 'y' lacks its input 1"),
        ([("Relu", ["z"], ["y"]), ("Abs", ["y"], ["z"])], "has a cycle"),
        ([("Relu", ["x"], ["y\x1b[2J"]), ("Abs", ["\x1b[2J"], ["y"])], r"'\\x1b\[2J' is used"),
    ],
)
def test_malformed_graph(device, nodes, words):
    g = Graph()
    g.input(g.normal(2), "x")
    g.nodes += [helper.make_node(*node) for node in nodes]
    with pytest.raises(wgnn.Error, match=words):
        g.load(device, "y").run(g.feeds)


def test_info_says_what_the_host_does(cli, tmp_path):
    g = Graph()
    x = g.input(g.normal(2, 3))
    y = g.NonZero(g.Reshape(x, g.Concat([1], g.Shape(x), axis=0)))
    onnx.save(g.model(y), tmp_path / "net.onnx")
    lines = [line.strip() for line in cli("info", tmp_path / "net.onnx").stdout.splitlines()]
    assert "1  Concat; 1 resolved while planning" in lines and "1  Reshape" in lines
    assert "1  NonZero; 1 data-dependent, with a readback" in lines


@pytest.mark.parametrize(("domain", "version"), [("", 29), ("com.microsoft", 2)])
def test_opset_newer_than_any_known_is_refused(device, domain, version):
    g = Graph()
    model = g.model(g.Relu(g.input(g.normal(3))))
    model.opset_import.add(domain=domain, version=version)
    with pytest.raises(wgnn.Error, match=f"opset {version} of {domain or 'ONNX'} is newer"):
        wgnn.Model(model.SerializeToString(), device)
