"""Small image networks, and their results on whole images by ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from small_models import port


class Net:
    """Builds a model layer by layer. Each method takes the names of tensors and gives a new one."""

    def __init__(self, bands=3, seed=0):
        self.bands, self.random = bands, np.random.default_rng(seed)
        self.nodes, self.weights, self.channels = [], [], {"x": bands}

    def constant(self, values, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def noise(self, *shape, terms=1):
        return self.constant(self.random.normal(size=shape) / np.sqrt(terms), np.float32)

    def op(self, kind, *inputs, channels=None, **attributes):
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = channels or self.channels.get(inputs[0])
        return name

    def conv(self, x, channels=4, size=3, stride=1, dilation=1, pads=None, **more):
        size, stride, dilation = (np.broadcast_to(value, 2).tolist() for value in (size, stride, dilation))
        if "auto_pad" not in more:
            more["pads"] = [(k - 1) * d // 2 for k, d in zip(size, dilation, strict=True)] * 2 if pads is None else pads
        weights = self.noise(channels, self.channels[x], *size, terms=self.channels[x] * size[0] * size[1])
        return self.op(
            "Conv", x, weights, self.noise(channels), channels=channels, strides=stride, dilations=dilation, **more
        )

    def block(self, x, channels=4, **how):
        return self.op("Tanh", self.conv(x, channels, **how))

    def up(self, x, channels=4, size=2, stride=2, pad=0, extra=0):
        weights = self.noise(self.channels[x], channels, size, size, terms=self.channels[x])
        how = {"strides": [stride] * 2, "pads": [pad] * 4, "output_padding": [extra] * 2}
        return self.op("ConvTranspose", x, weights, channels=channels, **how)

    def pool(self, x, kind="MaxPool", size=2, stride=2, **more):
        return self.op(kind, x, kernel_shape=[size] * 2, strides=[stride] * 2, **more)

    def scale(self, x, by, mode="linear", mapping="half_pixel"):
        scales = self.constant([1, 1, by, by], np.float32)
        rounding = {"nearest_mode": "floor"} if mapping == "asymmetric" else {}
        return self.op("Resize", x, "", scales, mode=mode, coordinate_transformation_mode=mapping, **rounding)

    def size(self, x):
        return self.op("Shape", x, start=2)

    def resize_like(self, x, other, mode="nearest"):
        sizes = self.op("Concat", self.op("Shape", x, end=2), self.size(other), axis=0)
        how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"} if mode == "nearest" else {}
        return self.op("Resize", x, "", "", sizes, mode=mode, **how)

    def crop_like(self, x, other, centred=False):
        start = self.constant([0, 0])
        if centred:
            start = self.op("Div", self.op("Sub", self.size(x), self.size(other)), self.constant(2))
        return self.op("Slice", x, start, self.op("Add", start, self.size(other)), self.constant([2, 3]))

    def pad(self, x, amounts, mode):
        top, left, bottom, right = amounts
        return self.op("Pad", x, self.constant([0, 0, top, left, 0, 0, bottom, right]), mode=mode)

    def join(self, *parts):
        return self.op("Concat", *parts, axis=1, channels=sum(self.channels[part] for part in parts))

    def reshape(self, x, *shape):
        return self.op("Reshape", x, self.constant(shape))

    def finish(self, y, shape=None, dtype=np.float32, output_dtype=np.float32):
        source = port("x", ("n", self.bands, "h", "w") if shape is None else shape, dtype)
        graph = helper.make_graph(self.nodes, "net", [source], [port(y, None, output_dtype)], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9).SerializeToString()


def build(layers, bands=3, **how):
    net = Net(bands)
    return net.finish(layers(net, "x"), **how)


def identity(bands=3):
    return build(lambda n, x: n.op("Identity", x), bands)


def unet(n, x, fit=None, depth=2):
    """Strided. `fit` makes an upsampled tensor match its skip connection; without it only some sizes work."""
    x = n.block(x)
    if not depth:
        return x
    below = unet(n, n.block(x, stride=2), fit, depth - 1)
    return n.block(n.join(x, fit(n, below, x) if fit else n.up(below)))


def squeeze_and_excite(n, x):
    x = n.block(x)
    return n.conv(n.op("Mul", x, n.op("Sigmoid", n.conv(n.op("GlobalAveragePool", x), size=1))), 2)


def whole(model, image):
    """The model's output for one image, without the batch."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, {"x": image[None]})[0][0]


def image(rows, columns, bands=3):
    return np.random.default_rng(rows * columns).normal(size=(bands, rows, columns)).astype(np.float32)


def mirrored(pixels, layout):
    return np.pad(pixels, [(0, 0), *zip(layout.pad_before, layout.pad_after, strict=True)], "reflect")


def assert_close(got, expected):
    assert got.shape == expected.shape
    assert np.abs(got - expected).max() <= 1e-4 * np.abs(expected).max()
