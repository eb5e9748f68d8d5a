"""Models beyond convolutions: their speed, their output from both exporters, planning for a new size, and streaming.

Here `torch` is eager PyTorch replayed as a CUDA graph. In the streaming rows, which need the models in WGNN_CASES,
`ort` is ONNX Runtime on one thread of the CPU.
"""

import os
import statistics
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import cuda, ours
from harness.measure import TOLERANCE, check, median_ms
from harness.rows import BACKENDS, Measures, Row, Settings, Trial
from suites.models import time_ort, time_wgnn
from zoo.files import Work, prepare

__all__ = ["prepare", "rows"]

CLASSIFIERS = ("efficientnet_b0", "convnext_tiny", "vit_b_16")
STREAMS = {"silero_vad": {1: 1}, "gtcrn_stream": {1: 1, 2: 2, 3: 3}}  # From each state's input to its output.


class Published(Work):
    """A model of published.build. With -dynamo after its name, that exporter writes it, for this batch size only."""

    def _images(self) -> NDArray[Any]:
        random, count = np.random.default_rng(0), min(self.batch, 2)
        if self.model == "minilm":
            return random.integers(1, 30522, (count, 128))
        return random.standard_normal((count, 3, 224, 224), np.float32)

    def write_onnx(self, path: Path) -> None:
        import torch

        from zoo import published

        torch.set_num_threads(2)
        name, example = self.model.removesuffix("-dynamo"), torch.from_numpy(self._images())
        published.export(name, (example,), self.file(".pt"), path, dynamo=name != self.model)


def time_torch(work: Work, runs: int) -> Measures:
    from zoo import published

    torch = cuda.torch_on_gpu()
    network, x = published.in_half(work.model, work.file(".pt")), torch.from_numpy(work.input()).cuda()
    if x.is_floating_point():
        x = x.half().contiguous(memory_format=torch.channels_last)
    replay, output = cuda.capture(lambda: network(x))
    error = check(output.float().cpu().numpy(), work.expected(), TOLERANCE["f16"])
    return {"error": error, "resident_ms": median_ms(replay, runs)}


def check_wgnn(work: Work, profile: bool, backend: str) -> Measures:
    import wgnn

    with wgnn.Model(work.file(".onnx"), ours.device(backend), precision=work.precision) as model:
        error = check(model.run([work.input()])[0], work.expected(), TOLERANCE[work.precision])
        kernels: Counter[str] = Counter()
        for timing in model.profile() if profile else ():
            kernels[f"{timing.kernel}, us"] += round(1e3 * timing.ms)
        return {"error": error, **ours.dispatches(model), **dict(kernels.most_common(8))}


def time_planning(work: Work, backend: str) -> Measures:
    """A size's first run less its second, over the sizes that need no new shader."""
    import wgnn

    def counter(which: int) -> int:
        return int(wgnn.lib.wgnn_device_counter(ours.device(backend).handle, which))

    def seconds(x: NDArray[Any]) -> float:
        start = time.perf_counter()
        model.run([x])
        return time.perf_counter() - start

    whole, times = work.input(), []
    text = whole.ndim == 2
    with wgnn.Model(work.file(".onnx"), ours.device(backend), precision=work.precision, any_size=True) as model:
        for size in range(129, 329) if text else range(216, 225):
            x = np.resize(whole, (1, size) if text else (1, 3, size, size))
            shaders = counter(wgnn.lib.WGNN_COUNTER_PIPELINES)
            extra = seconds(x) - seconds(x)
            if counter(wgnn.lib.WGNN_COUNTER_PIPELINES) == shaders:
                times.append(1e3 * extra)
        return {"planning_ms": statistics.median(times), "gpu_mb": counter(wgnn.lib.WGNN_COUNTER_BYTES) / 1e6}


def tensors(case: Path, role: str) -> list[NDArray[Any]]:
    import onnx

    paths = sorted((case / "test_data_set_0").glob(f"{role}_*.pb"))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(str(path))) for path in paths]


def stream_wgnn(case: Path, runs: int, backend: str) -> Measures:
    import wgnn

    with wgnn.Model(case / "model.onnx", ours.device(backend)) as model:
        feeds = {port.name: value for port, value in zip(model.inputs, tensors(case, "input"), strict=False)}
        for to, source in STREAMS[case.name].items():
            model.bind_state(model.inputs[to].name, model.outputs[source].name)
        error = check(model.run(feeds)[0], tensors(case, "output")[0], TOLERANCE["f32"])
        for to in STREAMS[case.name]:
            del feeds[model.inputs[to].name]
        return {"error": error, "host_ms": median_ms(lambda: model.run(feeds), runs), **ours.dispatches(model)}


def stream_cpu(case: Path, runs: int) -> Measures:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(case / "model.onnx", options, providers=["CPUExecutionProvider"])
    feeds = {port.name: value for port, value in zip(session.get_inputs(), tensors(case, "input"), strict=True)}
    error = check(session.run(None, feeds)[0], tensors(case, "output")[0], TOLERANCE["f32"])
    return {"error": error, "host_ms": median_ms(lambda: session.run(None, feeds), runs)}


def on_both(trial: Any, *arguments: object) -> dict[str, Trial]:
    return {backend: partial(trial, *arguments, backend) for backend in BACKENDS}


def rows(settings: Settings) -> list[Row]:
    found, runs = [], settings.runs
    for model, batch in [*((name, 32) for name in CLASSIFIERS), ("minilm", 1)]:
        work = Published(model, batch, "f16", settings.cache)
        peers: dict[str, Trial] = {"torch": partial(time_torch, work, runs), "ort": partial(time_ort, work, runs)}
        found.append(Row(work.name, on_both(time_wgnn, work, runs) | peers, work))
        if settings.profile:
            found.append(Row(f"{work.name} by kernel", {"vulkan": partial(check_wgnn, work, True, "vulkan")}, work))
    for model in [name + exporter for name in (*CLASSIFIERS, "deeplabv3") for exporter in ("", "-dynamo")]:
        work = Published(model, 2, "f32", settings.cache)
        found.append(Row(work.name, on_both(check_wgnn, work, False), work))
    for sized in (Work("resnet50", 1, "f32", settings.cache), Published("minilm", 1, "f32", settings.cache)):
        found.append(Row(f"{sized.model}, a new size", on_both(time_planning, sized), sized))
    cases = Path(os.environ.get("WGNN_CASES", ".")) / "models"
    for case in (cases / name for name in STREAMS if (cases / name).is_dir()):
        trials = on_both(stream_wgnn, case, runs) | {"ort": partial(stream_cpu, case, runs)}
        found.append(Row(f"{case.name}, a step (ort on the CPU)", trials))
    return found
