"""One kernel on one shape, and how each side is checked and timed on it."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from harness import cuda, ours
from harness.measure import BACK_TO_BACK, TOLERANCE, check, median_ms
from harness.rows import BACKENDS, Measures, Row, Settings, Trial

if TYPE_CHECKING:
    from kernels._calls import Calls

Shape = tuple[int, ...]
Points = tuple[NDArray[np.int64], ...]  # The coordinates of some elements, by axis.
SAMPLES = 200
BRIEF = {"warm_up": 0.02, "budget": 0.08}  # Seconds, without --full.


@cache
def _pool(size: int) -> NDArray[np.float32]:
    block = np.random.default_rng(0).uniform(-1, 1, 1_000_003).astype(np.float32)  # A prime, so no rows repeat.
    return np.resize(block, size)


def noise(shape: Shape, seed: int = 0) -> NDArray[np.float32]:
    """Uniform from -1 to 1, and the same in every process. A view that must not be written."""
    start, count = 9973 * seed, math.prod(shape)
    return _pool((1 << (max(count, 1 << 22) - 1).bit_length()) + (1 << 18))[start : start + count].reshape(shape)


class Case(ABC):
    precision = "f32"

    @property
    @abstractmethod
    def output(self) -> Shape: ...

    @abstractmethod
    def expected(self, points: Points) -> NDArray[Any]:
        """The output there, in float64."""

    @abstractmethod
    def for_wgnn(self, calls: "Calls") -> tuple[str, dict[str, Any]]:
        """The kernel, and the fields of its descriptor. The output is y, unless `result` names another."""

    @abstractmethod
    def for_torch(self, torch: Any) -> list[Callable[[], Any]]:
        """The ways in which PyTorch can do it."""

    def result(self) -> str:
        return "y"

    def steps_for_wgnn(self, calls: "Calls") -> list[tuple[str, dict[str, Any]]]:
        """All the calls that are timed together. The last gives the output."""
        return [self.for_wgnn(calls)]

    def flops(self) -> float:
        return 0

    def moved(self) -> float:
        """The bytes that the maths has to read and write, for a kernel that memory limits."""
        return 0

    def points(self) -> Points:
        """The first and the last element, and others at random."""
        rng = np.random.default_rng(1)
        return tuple(np.concatenate([[0, size - 1], rng.integers(size, size=SAMPLES)]) for size in self.output)


def on_gpu(torch: Any, values: NDArray[np.float32], layout: str = "nchw") -> Any:
    tensor = torch.from_numpy(values).cuda()
    if layout == "nchw":
        return tensor
    return tensor.contiguous(memory_format=torch.channels_last if values.ndim == 4 else torch.channels_last_3d)


def _measure(case: Case, got: NDArray[Any], replay: Callable[[], None], settings: Settings) -> Measures:
    error = check(got, case.expected(case.points()), TOLERANCE[case.precision])
    ms = median_ms(replay, settings.runs, **({} if settings.full else BRIEF)) / BACK_TO_BACK
    return {"error": error, "resident_ms": ms, **({"gb_s": case.moved() / ms * 1e-6} if case.moved() else {})}


@cache
def _calls(backend: str) -> "Calls":
    from kernels._calls import Calls

    return Calls(ours.device(backend))


def time_wgnn(case: Case, settings: Settings, backend: str) -> Measures:
    calls = _calls(backend)
    steps = case.steps_for_wgnn(calls)
    replay = partial(calls.replay, calls.record(steps, BACK_TO_BACK))
    replay()
    measures = _measure(case, calls.sample(steps[-1][1][case.result()], case.points()), replay, settings)
    if settings.profile and calls.device.adapter.has_timestamps:
        rows = calls.profile(calls.record(steps, 1), 5)
        for name, count in Counter(name for name, _ in rows).items():
            measures[f"{count} x {name}, us"] = 1e3 * sum(ms for other, ms in rows if other == name)
    return measures


def _fastest(torch: Any, forms: list[Callable[[], Any]]) -> Callable[[], Any]:
    def eager_ms(form: Callable[[], Any]) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        try:
            form()  # cuDNN tunes.
        except RuntimeError:  # Its fused forms do not take every shape.
            return math.inf
        form()  # Keeps the GPU busy while the timed calls are queued.
        start.record()
        for _ in range(5):
            form()
        end.record()
        torch.cuda.synchronize()
        return float(start.elapsed_time(end))

    with torch.no_grad():
        return min(forms, key=eager_ms) if len(forms) > 1 else forms[0]


def time_torch(case: Case, settings: Settings) -> Measures:
    torch = cuda.torch_on_gpu()
    form = _fastest(torch, case.for_torch(torch))

    def back_to_back() -> Any:
        for _ in range(BACK_TO_BACK - 1):
            form()
        return form()

    replay, output = cuda.capture(back_to_back, warm_up=form)
    got = output[tuple(torch.from_numpy(axis).cuda() for axis in case.points())].cpu().numpy()
    return _measure(case, got, replay, settings)


def row(name: str, case: Case, settings: Settings, *, peer: bool = True) -> Row:
    trials: dict[str, Trial] = {backend: partial(time_wgnn, case, settings, backend) for backend in BACKENDS}
    if peer:
        trials["torch"] = partial(time_torch, case, settings)
    return Row(name, trials, flops=case.flops())
