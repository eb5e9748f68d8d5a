"""ResNet-50 at batch 32 in int8, beside wgnn's own f16.

The model is what ONNX Runtime's quantize_static makes by default, but for a scale in each channel: the QDQ format, with
int8 activations and symmetric int8 weights. Two runtimes differ on such a model by about its quantisation error, so the
output is held to the float model's, with an error of at most 1.25 times that of ONNX Runtime on the same file.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from harness import ours
from harness.measure import median_ms
from harness.rows import Measures, Row, Settings
from suites import models
from zoo import files
from zoo.files import Work

CALIBRATION_IMAGES = 4
ERROR_RATIO = 1.25


def model_file(work: Work) -> Path:
    return work.file("-int8.onnx")


def peer_output_file(work: Work) -> Path:
    return work.file(f"-int8-b{work.batch}.npy")


def write_model(work: Work, path: Path) -> None:
    import onnx
    from onnxruntime import quantization

    # The exporter shares equal constants through Identity nodes, which the quantiser takes for activations.
    model = onnx.load(work.file(".onnx"))
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in [node for node in model.graph.node if node.op_type == "Identity" and node.input[0] in constants]:
        copy = model.graph.initializer.add()
        copy.CopyFrom(constants[node.input[0]])
        copy.name = node.output[0]
        model.graph.node.remove(node)
    onnx.save(model, path.with_name("float.onnx"))
    samples = SimpleNamespace(get_next=partial(next, iter([{"input": work.input()[:CALIBRATION_IMAGES]}]), None))
    quantization.quantize_static(path.with_name("float.onnx"), path, samples, per_channel=True)


def write_peer_output(work: Work, path: Path) -> None:
    """Unoptimised, since the sums of its integer kernels saturate on some CPUs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model_file(work), options, providers=["CPUExecutionProvider"])
    np.save(path, session.run(None, {"input": work.input()})[0])


def prepare(rows: Iterable[Row], settings: Settings) -> None:
    rows = list(rows)
    files.prepare(rows, settings)
    for row in rows:
        if isinstance(work := row.work, Work) and work.precision == "int8":
            for path, write in [(model_file(work), write_model), (peer_output_file(work), write_peer_output)]:
                if not path.exists():
                    files.write_whole(path, partial(write, work))


def checked(work: Work, output: NDArray[np.float32]) -> float:
    """The RMS error against the float model, as a part of that model's RMS. Raises if ONNX Runtime's is much less."""
    floats = work.expected()
    error, peer = (
        float(np.linalg.norm(y - floats) / np.linalg.norm(floats)) for y in (output, np.load(peer_output_file(work)))
    )
    if not error <= ERROR_RATIO * peer:
        raise ValueError(f"wrong output: the error is {error:.2g}, and ONNX Runtime's {peer:.2g}")
    return error


def time_int8(work: Work, runs: int) -> Measures:
    import wgnn

    inputs = [work.input()]
    with wgnn.Model(model_file(work), ours.device("vulkan")) as model:
        return {
            "error": checked(work, model.run(inputs)[0]),
            "resident_ms": median_ms(model.replay, runs),
            "host_ms": median_ms(lambda: model.run(inputs), runs),
            **ours.dispatches(model),
        }


def rows(settings: Settings) -> list[Row]:
    half, int8 = (Work("resnet50", 32, precision, settings.cache) for precision in ("f16", "int8"))
    return [
        Row(half.name, {"vulkan": partial(models.time_wgnn, half, settings.runs, "vulkan")}, half),
        Row(int8.name, {"vulkan": partial(time_int8, int8, settings.runs)}, int8),
    ]
