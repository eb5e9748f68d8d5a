"""A synthetic four-band scene, and a U-Net for it that is written once for both ONNX and PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BANDS, CLASSES, SCALE = 4, 2, 1e-4

# Applies an ONNX operator, by its name, to tensors and arrays of weights.
Apply = Callable[..., Any]


def unet(apply: Apply, image: Any, width: int, levels: int) -> Any:
    """The U-Net of networks.py with its batch norm folded. Every call draws the same weights."""
    random = np.random.default_rng(0)

    def drawn(fan_in: int, *shape: int) -> NDArray[np.float32]:
        return random.normal(0, (2 / fan_in) ** 0.5, shape).astype(np.float32)

    def twice(x: Any, inputs: int, outputs: int) -> Any:
        for count in (inputs, outputs):
            x = apply("Relu", apply("Conv", x, drawn(9 * count, outputs, count, 3, 3), drawn(200, outputs)))
        return x

    def level(x: Any, inputs: int, wide: int, below: int) -> Any:
        skip = twice(x, inputs, wide)
        if not below:
            return skip
        inner = level(apply("MaxPool", skip), wide, 2 * wide, below - 1)
        up = apply("ConvTranspose", inner, drawn(4 * wide, 2 * wide, wide, 2, 2), drawn(200, wide))
        return twice(apply("Concat", skip, up), 2 * wide, wide)

    return apply("Conv", level(image, BANDS, width, levels), drawn(width, CLASSES, width, 1, 1), drawn(200, CLASSES))


def write_unet(path: Path, width: int, levels: int) -> None:
    import onnx
    from onnx import helper, numpy_helper

    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def name(operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        weights.append(numpy_helper.from_array(operand, f"w{len(weights)}"))
        return weights[-1].name

    def apply(operator: str, *operands: Any) -> str:
        halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
        fixed: dict[str, dict[str, Any]] = {"MaxPool": halving, "ConvTranspose": halving, "Concat": {"axis": 1}}
        attributes = {"pads": [operands[1].shape[-1] // 2] * 4} if operator == "Conv" else fixed.get(operator, {})
        nodes.append(helper.make_node(operator, [name(each) for each in operands], [f"t{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    ports = (("input", BANDS), (unet(apply, "input", width, levels), CLASSES))
    given, made = ([helper.make_tensor_value_info(port, 1, ["n", count, "h", "w"])] for port, count in ports)
    graph = helper.make_graph(nodes, "unet", given, made, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def torch_unet(width: int, levels: int, device: str) -> Callable[[Any], Any]:
    """Eager PyTorch, in f16 and channels-last."""
    import torch
    from torch.nn import functional

    operators: dict[str, Apply] = {
        "Conv": lambda x, weight, bias: functional.conv2d(x, weight, bias, padding=weight.shape[-1] // 2),
        "ConvTranspose": lambda x, weight, bias: functional.conv_transpose2d(x, weight, bias, stride=2),
        "Relu": torch.relu_,
        "MaxPool": lambda x: functional.max_pool2d(x, 2),
        "Concat": lambda *parts: torch.cat(parts, 1),
    }
    steps: list[tuple[Apply, list[Any]]] = []

    def place(operand: Any) -> Any:
        if isinstance(operand, int):
            return operand
        weight = torch.from_numpy(operand).to(device, torch.half)
        return weight.contiguous(memory_format=torch.channels_last) if weight.ndim == 4 else weight

    def record(operator: str, *operands: Any) -> int:
        steps.append((operators[operator], [place(each) for each in operands]))
        return len(steps)

    def run(image: Any) -> Any:
        values = [image.contiguous(memory_format=torch.channels_last)]
        for function, operands in steps:
            values.append(function(*(values[each] if isinstance(each, int) else each for each in operands)))
        return values[-1]

    unet(record, 0, width, levels)
    return run


def write_scene(path: Path, side: int) -> None:
    """Fields of 60 pixels under sensor noise, stored as Sentinel-2's COGs are: uint16, deflated, in tiles."""
    import rasterio
    from rasterio.windows import Window

    random = np.random.default_rng(0)
    fields = random.integers(300, 4000, (BANDS, side // 60 + 1, side // 60 + 1), np.uint16)
    profile = {"width": side, "height": side, "count": BANDS, "dtype": "uint16", "crs": "EPSG:32633"}
    storage = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "predictor": 2}
    transform = rasterio.Affine(10, 0, 500_000, 0, -10, 5_200_000)
    with rasterio.open(path, "w", "GTiff", **profile, **storage, transform=transform, num_threads="all_cpus") as scene:
        for top in range(0, side, 512):
            rows = fields[:, np.arange(top, min(top + 512, side)) // 60].repeat(60, 2)[:, :, :side]
            scene.write(
                rows + random.integers(0, 128, rows.shape, np.uint16), window=Window(0, top, side, len(rows[0]))
            )
