"""Models whose inputs or outputs are not one image: several of them, dates, single pixels, classes and tokens."""

import numpy as np
import onnx
import onnxruntime
import pytest
from networks import Net, assert_close, build, image, squeeze_and_excite
from onnx import helper
from small_models import port

import wgnn


def model_of(net, inputs, outputs):
    graph = helper.make_graph(net.nodes, "net", inputs, [port(name, None) for name in outputs], net.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9).SerializeToString()


def reference(model, **feeds):
    return onnxruntime.InferenceSession(model).run(None, {name: np.ascontiguousarray(x) for name, x in feeds.items()})


def tiled(device, model, pixels, **options):
    tiler = wgnn.Tiler(wgnn.Model(model, device), pixels.shape, pixels.dtype, tile=48, **options)
    assert tiler.layout.exact and min(tiler.layout.cells) > 1
    return tiler.apply(pixels)


@pytest.mark.parametrize("declared", [(3, 2), ("c", 2), (3, "c")])
def test_two_inputs_and_two_outputs(device, declared):
    net, pixels = Net(), image(70, 90, 5)
    net.channels["z"] = 2
    both = net.op("Sub", net.block("x"), net.block("z", size=5))
    outputs = [net.conv(both, 2), net.op("Transpose", net.conv(both, 3), perm=[0, 2, 3, 1])]
    model = model_of(net, [port(name, ("n", c, "h", "w")) for name, c in zip("xz", declared, strict=True)], outputs)
    first, second = reference(model, x=pixels[None, :3], z=pixels[None, 3:])
    want = np.concatenate([first[0], second[0].transpose(2, 0, 1)])
    assert_close(tiled(device, model, pixels, more_outputs=outputs[1:]), want)


def test_outputs_of_different_resolutions_are_refused():
    net = Net()
    outputs = [net.conv("x"), net.conv("x", stride=2)]
    model = wgnn.Model.inspect(model_of(net, [port("x", ("n", 3, "h", "w"))], outputs))
    with pytest.raises(wgnn.Error, match="differ in resolution"):
        wgnn.Tiler(model, (3, 99, 99), "uint8", more_outputs=outputs[1:])


@pytest.mark.parametrize(
    ("shape", "order", "options"),
    [
        (("n", 2, 3, "h", "w"), (0, 1, 2, 3), {"time_axis": 1}),
        (("n", 3, "t", "h", "w"), (1, 0, 2, 3), {"time_axis": 2}),
        (("n", "t", "c", "h", "w"), (0, 1, 2, 3), {"time_axis": 1, "dates": 2}),
        (("n", 2, "h", "w", 3), (0, 2, 3, 1), {"time_axis": 1}),
    ],
)
def test_a_time_axis(device, shape, order, options):
    def layers(n, x):
        x = n.op("Transpose", x, perm=[0, *(1 + np.argsort(order)).tolist()])
        early, late = (n.op("Gather", x, n.constant(date), axis=1, channels=3) for date in (0, 1))
        return n.op("Sub", n.conv(early), n.block(late))

    model, pixels = build(layers, shape=shape), image(70, 90, 6)
    want = reference(model, x=pixels.reshape(2, 3, 70, 90).transpose(order)[None])[0][0]
    assert_close(tiled(device, model, pixels, **options), want)


@pytest.mark.parametrize(("shape", "time_axis"), [(("n", 6), None), ((1, 6), None), (("n", 3, 2), 2)])
def test_a_model_of_single_pixels(device, shape, time_axis):
    def layers(n, x):
        hidden = n.op("Tanh", n.op("Gemm", n.op("Flatten", x), n.noise(6, 8), n.noise(8)))
        return n.op("Softmax", n.op("MatMul", hidden, n.noise(8, 4)))

    pixels = image(70, 90, 6)
    rows = pixels.reshape(6, -1).T if time_axis is None else pixels.reshape(2, 3, -1).T
    want = reference(build(layers, shape=("n", *shape[1:])), x=rows)[0].T.reshape(4, 70, 90)
    assert_close(tiled(device, build(layers, shape=shape), pixels, time_axis=time_axis), want)


def as_float(n, x):
    return n.op("Cast", x, to=onnx.TensorProto.FLOAT)


@pytest.mark.parametrize(
    ("after", "classes"),
    [
        (lambda n, x: x, 2),
        (lambda n, x: n.op("Cast", x, to=onnx.TensorProto.UINT8), 2),
        (lambda n, x: n.scale(as_float(n, x), 2, "nearest", "asymmetric"), 2),
        (lambda n, x: n.op("Gather", n.constant([10, 40]), x), 41),
        (lambda n, x: n.op("Mul", x, n.constant(-7)), -1),
        (lambda n, x: n.scale(as_float(n, x), 2), 0),
        (lambda n, x: n.op("Add", as_float(n, x), "x"), 0),
    ],
)
def test_what_an_argmax_in_the_model_gives_are_classes(after, classes):
    model = build(lambda n, x: as_float(n, after(n, n.op("ArgMax", squeeze_and_excite(n, x), axis=1))))
    layout = wgnn.Tiler(wgnn.Model.inspect(model), (3, 900, 900), "float32").layout
    assert layout.classes == classes and ("blended" in layout.warning) == (classes == 0)


@pytest.mark.parametrize("last", ["Sigmoid", "Tanh", "Softmax", "LogSoftmax", "Relu"])
def test_fractions_are_told_from_the_last_layer(last):
    model = wgnn.Model.inspect(build(lambda n, x: n.scale(n.op(last, n.block(x)), 2)))
    assert wgnn.Tiler(model, (3, 99, 99), "uint8").layout.fractions == (last in ("Sigmoid", "Tanh", "Softmax"))


@pytest.mark.parametrize(("options", "want"), [({}, np.nan), ({"argmax": True}, 255), ({"output_nodata": 0}, 0)])
def test_missing_pixels_become_0_only_on_request(device, options, want):
    pixels = image(9, 9)
    pixels[0, 4, 4] = np.nan
    tiler = wgnn.Tiler(wgnn.Model(build(lambda n, x: n.op("Abs", x)), device), pixels.shape, "float32", **options)
    np.testing.assert_equal([tiler.output_nodata, tiler.apply(pixels)[0, 4, 4]], [want, want])


@pytest.mark.parametrize("last", ["Identity", "Transpose", "MatMul"])
def test_tokens_are_no_image(last):
    def layers(n, x):
        tokens = n.op("Transpose", n.reshape(n.conv(x, 64, 8, 8, pads=[0] * 4), 0, 64, -1), perm=[0, 2, 1])
        tokens = n.op("LayerNormalization", n.op("Add", tokens, n.noise(1, 64, 64)), n.noise(64))
        if last == "MatMul":
            return n.op("Add", n.op("MatMul", tokens, n.noise(64, 64)), n.noise(64))
        return n.op(last, tokens, **({"perm": [0, 2, 1]} if last == "Transpose" else {}))

    with pytest.raises(wgnn.Error, match=r"\[1, 64, 64\] .* no image"):
        wgnn.Tiler(wgnn.Model.inspect(build(layers, shape=(1, 3, 64, 64))), (3, 200, 200), "uint8")


def test_integers_are_never_rounded(device):
    model = build(lambda n, x: n.op("Mul", x, n.constant(4097)), 1, dtype=np.int64, output_dtype=np.int64)
    tiler = wgnn.Tiler(wgnn.Model(model, device), (1, 9, 9), "int32", nodata=-(2**31), output_dtype="int32")
    pixels = np.full((1, 9, 9), 4001, np.int32)
    pixels[0, 0, 0] = -(2**31)
    np.testing.assert_array_equal(tiler.apply(pixels).ravel(), [2**31 - 1] + [4001 * 4097] * 80)
    for value, verb in [(4099, "gives"), (2**24 + 1, "takes")]:
        pixels[0, 5, 5] = value
        with pytest.raises(wgnn.Error, match=f"the model {verb} an integer of 2\\^24"):
            tiler.apply(pixels)
