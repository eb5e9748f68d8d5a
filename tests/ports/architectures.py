"""The benchmark's architectures as ONNX with random weights, written without PyTorch.

As a program, it writes small ones into a folder as cases for `wgnn test`, with ONNX Runtime's outputs.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    def __init__(self):
        self.nodes, self.weights = [], []
        self.pool = np.random.default_rng(0).standard_normal(100_003, np.float32)

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def drawn(self, fan_in, *shape):
        return np.resize(np.roll(self.pool, 97 * len(self.weights)) * np.float32(fan_in**-0.5), shape)

    def __call__(self, operator, *operands, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        self.nodes.append(helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, inputs, outputs, size, stride=1, groups=1):
        w = self.drawn(inputs // groups * size**2, outputs, inputs // groups, size, size)
        return self("Conv", x, w, self.drawn(100, outputs), strides=[stride] * 2, pads=[size // 2] * 4, group=groups)

    def linear(self, x, inputs, outputs):
        return self("Add", self("MatMul", x, self.drawn(inputs, inputs, outputs)), self.drawn(100, outputs))

    def classify(self, x, width):
        return self.linear(self("Flatten", self("GlobalAveragePool", x)), width, 1000)

    def model(self, output, *axes):
        given = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, axes)]
        made = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "model", given, made, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def resnet50(base=64):
    """With two blocks in each stage, since further ones repeat the second."""
    b = Builder()
    x = b("MaxPool", b("Relu", b.conv("x", 3, base, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    inputs = base
    for stage in range(4):
        for block in range(2):
            width, stride = base << stage, 2 if stage and not block else 1
            y = b("Relu", b.conv(b("Relu", b.conv(x, inputs, width, 1)), width, width, 3, stride))
            skip = x if block else b.conv(x, inputs, 4 * width, 1, stride)
            x, inputs = b("Relu", b("Add", b.conv(y, width, 4 * width, 1), skip)), 4 * width
    return b.model(b.classify(x, inputs), "n", 3, "h", "w")


def mobilenet_v2():
    b = Builder()

    def relu6(x):
        return b("Clip", x, np.float32(0), np.float32(6))

    x, inputs = relu6(b.conv("x", 3, 32, 3, 2)), 32
    for width, stride, blocks in [(16, 1, 1), (24, 2, 2), (32, 2, 2), (64, 2, 2), (96, 1, 2), (160, 2, 2), (320, 1, 1)]:
        for block in range(blocks):
            wide = inputs if width == 16 else 6 * inputs
            y = x if wide == inputs else relu6(b.conv(x, inputs, wide, 1))
            y = b.conv(relu6(b.conv(y, wide, wide, 3, 1 if block else stride, wide)), wide, width, 1)
            x, inputs = b("Add", x, y) if block else y, width
    return b.model(b.classify(relu6(b.conv(x, inputs, 1280, 1)), 1280), "n", 3, "h", "w")


def unet(base=64, levels=4):
    b = Builder()

    def twice(x, inputs, width):
        return b("Relu", b.conv(b("Relu", b.conv(x, inputs, width, 3)), width, width, 3))

    def level(x, inputs, width, below):
        skip = twice(x, inputs, width)
        if not below:
            return skip
        inner = level(b("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2]), width, 2 * width, below - 1)
        up = b("ConvTranspose", inner, b.drawn(2 * width, 2 * width, width, 2, 2), b.drawn(100, width), strides=[2, 2])
        return twice(b("Concat", skip, up, axis=1), 2 * width, width)

    return b.model(b.conv(level("x", 3, base, levels), base, 2, 1), "n", 3, "h", "w")


def encoder(width, heads):
    """One layer of BERT, MiniLM or a vision transformer."""
    b = Builder()

    def norm(x):
        return b("LayerNormalization", x, 1 + b.drawn(100, width), b.drawn(100, width))

    def split(order):
        return b("Transpose", b("Reshape", b.linear("x", width, width), [0, 0, heads, width // heads]), perm=order)

    scores = b("Mul", b("MatMul", split([0, 2, 1, 3]), split([0, 2, 3, 1])), np.float32((heads / width) ** 0.5))
    attended = b("Transpose", b("MatMul", b("Softmax", scores), split([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = norm(b("Add", "x", b.linear(b("Reshape", attended, [0, 0, width]), width, width)))
    fed = b.linear(b("Gelu", b.linear(x, width, 4 * width)), 4 * width, width)
    return b.model(norm(b("Add", x, fed)), "n", "tokens", width)


def write_case(folder, model, shape):
    import onnxruntime

    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    x = np.random.default_rng(1).standard_normal(shape, np.float32)
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    onnx.save_tensor(numpy_helper.from_array(x, "x"), data / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(y), data / "output_0.pb")
    (folder / "weights").unlink(missing_ok=True)
    onnx.save(model, str(folder / "model.onnx"), save_as_external_data=True, location="weights")


if __name__ == "__main__":
    write_case(Path(sys.argv[1], "resnet"), resnet50(8), (1, 3, 64, 64))
    write_case(Path(sys.argv[1], "unet"), unet(8, 2), (1, 3, 32, 32))
    write_case(Path(sys.argv[1], "encoder"), encoder(64, 2), (2, 20, 64))
