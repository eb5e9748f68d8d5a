"""Batches from the host with several runs in flight, beside the two things that overlap: uploading and computing."""

import time
from collections import deque
from functools import partial

from harness import ours
from harness.measure import TOLERANCE, check, median_ms
from harness.rows import BACKENDS, Measures, Row, Settings
from zoo.files import Work, prepare

__all__ = ["prepare", "rows"]

IN_FLIGHT = 3


def time_wgnn(work: Work, runs: int, backend: str) -> Measures:
    import wgnn

    device, pixels = ours.device(backend), work.input()
    pending: deque[wgnn.Run] = deque()
    with wgnn.Model(work.file(".onnx"), device, precision=work.precision) as model, wgnn.Tensor(pixels, device) as x:

        def upload() -> None:
            x.upload(pixels)
            device.wait()

        def step() -> None:
            pending.append(model.submit([pixels]))
            if len(pending) == IN_FLIGHT:
                pending.popleft().result()

        def mean_step_ms(steps: int) -> float:
            start = time.perf_counter()
            for _ in range(steps):
                step()
            return 1e3 * (time.perf_counter() - start) / steps

        model.run([pixels])
        measures = {"resident_ms": median_ms(model.replay, runs), "upload_ms": median_ms(upload, runs)}
        median_ms(step, 1)
        # Single steps alternate between waiting and not, so each timing is the mean of ten.
        measures["host_ms"] = sorted(mean_step_ms(10) for _ in range(runs))[runs // 2]
        measures["error"] = max(check(run.result()[0], work.expected(), TOLERANCE[work.precision]) for run in pending)
    return measures


def rows(settings: Settings) -> list[Row]:
    work = Work("resnet50", 32, "f16", settings.cache)
    trials = {backend: partial(time_wgnn, work, settings.runs, backend) for backend in BACKENDS}
    return [Row(f"{work.name}, in flight", dict(trials), work)]
