"""The files that each fuzzer starts from. `seeds.py TARGET FOLDER` writes them."""

import copy
import io
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

sys.path.append(str(Path(__file__).resolve().parents[1] / "models"))
from graphs import Graph
from large_graphs import SHAPES, build
from random_graphs import Case

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
MOST_BYTES = 6000
DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


def shorten(graph, names):
    """Gives tensors the names a, b, c..., so that a node from one model finds its inputs in another."""

    def short(name):
        return name and names.setdefault(name, chr(97 + len(names) % 26) + str(len(names) // 26 or ""))

    graph.ClearField("value_info")
    graph.ClearField("name")
    for item in [*graph.input, *graph.initializer]:
        item.name = short(item.name)
    for node in graph.node:
        node.ClearField("name")
        node.input[:], node.output[:] = map(short, list(node.input)), map(short, list(node.output))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                shorten(attribute.g, names)
    for port in graph.output:
        port.name = short(port.name)
        port.ClearField("type")


def onnx_cases():
    """Each of the onnx package's cases twice: with its small inputs as constants, and with all but the first so."""
    for case in sorted(DATA.glob("*/test_*/model.onnx")):
        if case.stat().st_size > 4 * MOST_BYTES:
            continue
        for variable in (0, 1):
            model = onnx.load(case)
            known = {tensor.name for tensor in model.graph.initializer}
            ports = [port for port in model.graph.input if port.name not in known]
            for index, port in list(enumerate(ports))[variable:]:
                path = case.parent / "test_data_set_0" / f"input_{index}.pb"
                if port.type.HasField("tensor_type") and path.exists() and path.stat().st_size < 300:
                    model.graph.initializer.append(onnx.load_tensor(path))
                    model.graph.initializer[-1].name = port.name
                    model.graph.input.remove(port)
            yield model


def filled(g, *shape):
    """A tensor whose sizes are free to change, since no data has to match them."""
    return g.Expand(g.input(np.float32(1)), list(shape))


def networks():
    """What the rewrites and the larger kernels look for."""
    for size, channels, group in [(1, 64, 1), (3, 64, 1), (3, 32, 32), (7, 8, 1), (3, 16, 4)]:
        g = Graph()
        x, weights = filled(g, 1, channels, 28, 28), g.ConstantOfShape([channels, channels // group, size, size])
        y = g.Conv(g.Pad(x, [0, 0, size // 2, size // 2] * 2), weights, group=group, strides=[1, 1], dilations=[1, 1])
        y = g.BatchNormalization(y, *[g.ConstantOfShape([channels])] * 4)
        y = g.Concat(g.Add(g.Mul(y, g.Sigmoid(y)), x), x, axis=1)
        yield g.model(g.Flatten(g.GlobalAveragePool(g.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2]))))

    for size, channels, side in [(3, 256, 56), (3, 128, 14), (31, 64, 64), (9, 128, 128), (7, 3, 224), (3, 3, 64)]:
        g = Graph()  # These are worth Winograd, the FFT or a copy of the input.
        x = g.Softmax(filled(g, 8, channels, side, side))
        yield g.model(g.Conv(x, g.ConstantOfShape([128, channels, size, size]), pads=[1] * 4, strides=[1, 1]))

    for dtype in (np.int8, np.uint8):
        g = Graph()
        weights = g.DequantizeLinear(np.zeros((1025, 4), dtype), 0.5)
        yield g.model(g.MatMul(filled(g, 3, 1025), weights))

    g = Graph()
    x = filled(g, 2, 16, 32)
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    x = g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), 1e-5)))
    q = g.Transpose(g.Reshape(g.MatMul(x, g.ConstantOfShape([32, 32])), [0, 0, 4, -1]), perm=[0, 2, 1, 3])
    scores = g.Add(g.Mul(g.MatMul(q, g.Transpose(q, perm=[0, 1, 3, 2])), 0.35), filled(g, 16, 16))
    y = g.Reshape(g.Transpose(g.MatMul(g.Softmax(scores), q), perm=[0, 2, 1, 3]), [-1, 32])
    y = g.Reshape(g.Gemm(y, g.ConstantOfShape([32, 32]), g.ConstantOfShape([32])), g.Shape(x))
    yield g.model(g.Mul(g.Mul(y, 0.5), g.Add(g.Erf(g.Div(y, 2**0.5)), 1.0)))

    for operator, gates in [("LSTM", 4), ("GRU", 3), ("RNN", 1)]:
        g = Graph()
        inputs = filled(g, 5, 2, 8), filled(g, 2, gates * 16, 8), filled(g, 2, gates * 16, 16)
        yield g.model(*getattr(g, operator)(*inputs, hidden_size=16, direction="bidirectional", outputs=2))

    g = Graph()
    x = filled(g, 1, 4, 9, 9)
    y = g.ConvTranspose(g.Resize(x, "", np.float32([1, 1, 2, 2]), mode="linear"), filled(g, 4, 4, 4, 4), strides=[2, 2])
    yield g.model(g.ArgMax(y), g.CumSum(x, 1), *g.TopK(x, [3], outputs=2), g.NonZero(x), g.Tile(x, [1, 2, 1, 3]))

    g = Graph()
    model = g.model(g.Block(g.Block(g.input(g.normal(3), shape=[3])), slope=2.0))
    body = [helper.make_node("LeakyRelu", ["a"], ["b"])]
    body[0].attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    defaults = [helper.make_attribute("slope", 0.25)]
    model.functions.append(helper.make_function("", "Block", ["a"], ["b"], body, model.opset_import, [], defaults))
    model.metadata_props.add(key="k", value="v")
    yield model


def emptied(model):
    """With no elements, the other sizes of an input can be far over every limit."""
    for port in model.graph.input:
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            dim.dim_value = {0: 0, 1: dim.dim_value}.get(axis, 1 << 24)
    return model


def mixed_graphs(count):
    """With the sizes of their inputs declared, since fuzz_onnx.c has nothing else to go by."""
    cases = [Case(seed) for seed in range(count)]
    for model, feeds in [(case.model, case.feeds) for case in cases] + [build(shape, 10) for shape in SHAPES]:
        for port in model.graph.input:
            if port.name in feeds:
                port.type.CopyFrom(
                    helper.make_tensor_type_proto(port.type.tensor_type.elem_type, feeds[port.name].shape)
                )
        yield model


def external_tensor():
    tensor = onnx.TensorProto(name="w", dims=[2, 4], data_type=onnx.TensorProto.FLOAT, data_location=1)
    for key, value in {"location": "weights", "offset": "16", "length": "32"}.items():
        tensor.external_data.add(key=key, value=value)
    return tensor


def onnx_seeds(mixed=20):
    """fuzz_onnx.c reads its options from model_version."""
    ours = [model for _ in range(5) for model in networks()]
    cases = list(onnx_cases())
    empty = [emptied(copy.deepcopy(model)) for model in cases[1::6]]
    for index, model in enumerate([*ours, *cases, *empty, *mixed_graphs(mixed)]):
        shorten(model.graph, {})
        model.ClearField("producer_name")
        model.model_version = index % 23
        if model.ByteSize() <= MOST_BYTES:
            yield model.SerializeToString()
    g = Graph()
    g.weights.append(external_tensor())
    model = g.model(g.Relu("w"))
    model.model_version = 6
    yield model.SerializeToString()


def pb_seeds():
    yield external_tensor().SerializeToString()
    for dtype in DTYPES:
        for array in (np.arange(6).reshape(2, 3).astype(dtype), np.ones((), dtype), np.ones((2, 0), dtype)):
            yield numpy_helper.from_array(array, "x").SerializeToString()
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            yield helper.make_tensor("x", kind, array.shape, array.ravel().tolist()).SerializeToString()


def npy_seeds():
    for index, dtype in enumerate(DTYPES):
        for shape, order, ends in [((2, 3), "C", "<"), ((2, 1, 3), "F", ">"), ((), "C", ">"), ((0, 2), "F", "<")]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, ends + dtype, order), version=(1 + index % 3, 0))
            yield file.getvalue()


def g2o_seeds():
    identity = " ".join("1" if column == row else "0" for row in range(6) for column in range(row, 6))
    flat = "# a comment\nVERTEX_SE2 0 0 0 0\nVERTEX_SE2 1 1 0 0.5\nFIX 0\nEDGE_SE2 0 2 1 0 -1e-1 4 1 0 4 0 9\n"
    solid = f"VERTEX_SE3:QUAT 7 0 0 0 0 0 0 1\nEDGE_SE3:QUAT 7 3 1 2 3 0.5 0.5 0.5 0.5 {identity}\n"
    flat += "VERTEX_XY 5 1 2\nEDGE_SE2_XY 0 5 1 2 4 0 4\nEDGE_PRIOR_SE2_XY 1 0 0 1 0 1\nFLASER 2 1.5 1.6\n"
    solid += f"PARAMS_SE3OFFSET 0 1 0 0 0 0 0 1\nEDGE_SE3_OFFSET 7 3 0 0 1 2 3 0 0 0 1 {identity}\n"
    solid += "EDGE_SE3_TRACKXYZ 7 9 0 1 2 3 1 0 0 1 0 1\nVERTEX3 3 0 0 1 0.1 0.2 0.3\nEDGE3 3 7 1 0 0 0 0 1\n"
    toro = "VERTEX2 0 0 0 0\nVERTEX2 1 1 0 0\nEDGE2 0 1 1 0 0 4 1 4 9 0 0\nODOMETRY 1 0 1 0 0 1 0 0 1 0 1\n"
    sightings = "BR 0 5 0.1 9 0.03 0.1\nLANDMARK 1 5 8 1 0.4 0 0.4\n"
    for text in (flat, solid, toro, toro + sightings, flat.replace("\n", "\r\n") * 2):
        yield from (text.encode(), text.encode("utf-8-sig"))


def cache_seeds():
    for name in (b"winograd_2x2", b"winograd_4x4", b"implicit_gemm", b"depthwise/", b"matrix", b"tiled", b""):
        yield from (b"\1" + name, b"\0wgnn\1\0\0\0" + bytes(16) + name)
    yield b"\2" + bytes(36)


SEEDS = {"onnx": onnx_seeds, "pb": pb_seeds, "g2o": g2o_seeds, "cache": cache_seeds, "npy": npy_seeds}


def write_seeds(target, folder, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for index, data in enumerate(SEEDS[target](**options)):
        (folder / f"{index:04}").write_bytes(data)
    return sorted(folder.iterdir())


if __name__ == "__main__":
    write_seeds(sys.argv[1], Path(sys.argv[2]), **({"mixed": 500} if sys.argv[1] == "onnx" else {}))
