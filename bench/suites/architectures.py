"""Fourteen of today's architectures in f16, resident, against PyTorch at its best.

That is the faster of torch.compile with frozen weights and TorchScript's optimize_for_inference, each replayed as a
CUDA graph. Compiling takes up to a few minutes a model, so the suite starts by doing that in a process for each, side
by side, which then take turns to be timed. Give it `--timeout 900`.
"""

import json
import multiprocessing
import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from threading import BrokenBarrierError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import cuda, ours
from harness.measure import TOLERANCE, check, median_ms
from harness.rows import BACKENDS, SIDES, Measures, Result, Row, Settings, Trial
from zoo import files
from zoo.files import Work

PHOTO = [(3, 224, 224)]
# The batch size, and the shapes of one item's inputs.
MODELS: dict[str, tuple[int, list[tuple[int, ...]]]] = {
    "resnet50": (32, [*PHOTO]),
    "mobilenet_v2": (32, [*PHOTO]),
    "efficientnet_b0": (32, [*PHOTO]),
    "convnext_tiny": (32, [*PHOTO]),
    "densenet121": (32, [*PHOTO]),
    "swin_t": (32, [*PHOTO]),
    "vit_b_16": (32, [*PHOTO]),
    "detector": (8, [(3, 640, 640)]),
    "upscaler": (1, [(3, 256, 256)]),
    "unet": (8, [(3, 512, 512)]),
    "bert_base": (32, [(128,)]),
    "whisper_encoder": (1, [(80, 3000)]),
    "diffusion_unet": (2, [(4, 64, 64), (320,), (77, 768)]),
    "vae_decoder": (1, [(4, 64, 64)]),
}
LATENCY = ("resnet50", 1)  # One more row, which is left out of the mean.
NOT_SCRIPTED = {"densenet121"}  # In PyTorch 2.11, TorchScript was still optimising it after seven minutes.
WAIT_SECONDS = 420  # For the slowest model to compile. After that the others are timed without it.


class Architecture(Work):
    """A model of published.build. A batch has two distinct items, since expected outputs come from a CPU."""

    def file(self, ending: str) -> Path:
        return self.cache / f"architecture-{self.model}{ending}"

    def torch_times(self) -> Path:
        return self.file(f"-b{self.batch}-torch.json")

    def items(self) -> list[NDArray[Any]]:
        random = np.random.default_rng(0)
        shapes = [(min(self.batch, 2), *shape) for shape in MODELS[self.model][1]]
        if self.model == "bert_base":
            return [random.integers(1, 30522, shapes[0])]
        return [random.standard_normal(shape, np.float32) for shape in shapes]

    def inputs(self) -> list[NDArray[Any]]:
        return [self._spread(items) for items in self.items()]

    def write_expected(self, path: Path) -> None:
        import onnxruntime

        session = onnxruntime.InferenceSession(self.file(".onnx"), providers=["CPUExecutionProvider"])
        feeds = {port.name: items for port, items in zip(session.get_inputs(), self.items(), strict=True)}
        np.save(path, session.run(None, feeds)[0])

    def write_onnx(self, path: Path) -> None:
        import torch

        from zoo import published

        torch.set_num_threads(4)
        example = tuple(torch.from_numpy(items[:1]) for items in self.items())
        published.export(self.model, example, self.file(".pt"), path, dynamo=False)


def time_wgnn(work: Architecture, settings: Settings, backend: str) -> Measures:
    import wgnn

    with wgnn.Model(work.file(".onnx"), ours.device(backend), precision=work.precision) as model:
        error = check(model.run(work.inputs())[0], work.expected(), TOLERANCE["f16"])
        measures = {"error": error, "resident_ms": median_ms(model.replay, settings.runs), **ours.dispatches(model)}
        kernels: Counter[str] = Counter()
        for timing in model.profile() if settings.profile else ():
            kernels[f"{timing.kernel}, us"] += round(1e3 * timing.ms)
        return measures | dict(kernels.most_common(8))


def time_forms(work: Architecture, runs: int, all_compiled: Any, turn: Any) -> Measures:
    """Runs in a process of its own. A form that fails is left out, unless both do."""
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "6")
    forms: dict[str, Callable[[], Any]] = {}
    failures = []
    try:
        from zoo import published

        torch = cuda.torch_on_gpu()
        torch.set_num_threads(1)
        inputs = [torch.from_numpy(values).cuda() for values in work.inputs()]
        inputs = [x.half() if x.is_floating_point() else x for x in inputs]
        inputs = [x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
        optimisers: dict[str, Callable[[Any], Any]] = {
            "compiled": lambda network: torch.compile(network, options={"freezing": True}),
            "scripted": lambda network: torch.jit.optimize_for_inference(torch.jit.trace(network, tuple(inputs))),
        }
        if work.model in NOT_SCRIPTED:
            del optimisers["scripted"]
        for name, optimise in optimisers.items():
            try:
                with torch.no_grad():
                    optimised = optimise(published.in_half(work.model, work.file(".pt")))
                    for _ in range(3):
                        optimised(*inputs)
                forms[name] = partial(optimised, *inputs)
            except Exception as failure:
                failures.append(f"{name}: {failure!r}"[:300])
        torch.cuda.synchronize()
        print(f"PyTorch has compiled {work.model} b{work.batch}", flush=True)
    finally:
        with suppress(BrokenBarrierError):
            all_compiled.wait(WAIT_SECONDS)

    def measure(form: Callable[[], Any]) -> tuple[float, float]:
        replay, output = cuda.capture(form)
        error = check(output.float().cpu().numpy(), work.expected(), TOLERANCE["f16"])
        return median_ms(replay, runs), error

    results = {}
    with turn, ThreadPoolExecutor(1) as thread:  # cuDNN keeps its choices by thread, and made these on a busy card.
        for name, form in forms.items():
            try:
                results[name] = thread.submit(measure, form).result()
            except Exception as failure:
                failures.append(f"{name}: {failure!r}"[:300])
    if failures:
        print(f"{work.model}: {'; '.join(failures)}", flush=True)
    best_ms, error = min(results.values())
    return {"error": error, "resident_ms": best_ms} | {f"{name}, us": 1e3 * ms for name, (ms, _) in results.items()}


def prepare(rows: list[Row], settings: Settings) -> None:
    """Makes the models' files, and times PyTorch on as many at once as there are cores."""
    files.prepare(rows, settings)
    works = [row.work for row in rows if "torch" in row.trials and isinstance(row.work, Architecture)]
    context, cores = multiprocessing.get_context("spawn"), os.cpu_count() or 1
    for work in works:
        work.torch_times().unlink(missing_ok=True)
    for together in (works[first : first + cores] for first in range(0, len(works), cores)):
        with context.Manager() as manager, ProcessPoolExecutor(len(together), context) as pool:
            shared = manager.Barrier(len(together)), manager.Lock()
            jobs = {pool.submit(time_forms, work, settings.runs, *shared): work for work in together}
            for job in as_completed(jobs):
                work = jobs[job]
                if failure := job.exception():
                    print(f"PyTorch on {work.model}: {failure!r}"[:300], flush=True)
                else:
                    work.torch_times().write_text(json.dumps(job.result()))


def time_torch(work: Architecture) -> Measures:
    cuda.torch_on_gpu()
    return dict(json.loads(work.torch_times().read_text()))


def rows(settings: Settings) -> list[Row]:
    found = []
    for model, batch in [*((model, batch) for model, (batch, _) in MODELS.items()), LATENCY]:
        work = Architecture(model, batch, "f16", settings.cache)
        trials: dict[str, Trial] = {backend: partial(time_wgnn, work, settings, backend) for backend in BACKENDS}
        found.append(Row(f"{model} b{batch}", trials | {"torch": partial(time_torch, work)}, work))
    return found


def summarise(results: list[Result]) -> list[Result]:
    """Only a side that ran every model has a mean."""
    results = [r for r in results if r.name != "{} b{}".format(*LATENCY)]
    times = {side: [r.measures[side]["resident_ms"] for r in results if side in r.measures] for side in SIDES}
    means = {side: {"resident_ms": geometric_mean(ms)} for side, ms in times.items() if len(ms) == len(MODELS)}
    return [Result("architectures", "architectures, geometric mean", measures=means)]
