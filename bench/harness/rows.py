"""A row is one piece of work, with a trial for each side that can do it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

BACKENDS = ("vulkan", "webgpu")
PEERS = ("torch", "torch-tf32", "ort", "ncnn", "llama")
SIDES = BACKENDS + PEERS

# By name. "error" is that of the output check; the others are listed in table.MEASURES.
Measures = dict[str, float]
# Runs in its side's worker process, so it has to be picklable: a functools.partial of a module's function.
Trial = Callable[[], Measures]


@dataclass(frozen=True)
class Settings:
    cache: Path
    runs: int
    cli: Path
    peers: str | None = None  # A folder to import ONNX Runtime WebGPU, ncnn and pnnx from.
    full: bool = False  # Single kernels get all their runs, however long that takes.
    profile: bool = False  # Single kernels also report the time of each of wgnn's dispatches.


@dataclass(frozen=True)
class Row:
    name: str
    trials: dict[str, Trial]  # By side.
    work: object = None  # For the suite's own prepare.
    flops: float = 0  # If set, the table gives rates too.


@dataclass
class Result:
    suite: str
    name: str
    flops: float = 0
    measures: dict[str, Measures] = field(default_factory=dict)  # By side.
    failures: dict[str, str] = field(default_factory=dict)

    def ratio(self, side: str, measure: str) -> float | None:
        """The side's time as a multiple of the fastest peer's. TF32 is other arithmetic, so it is no such peer."""
        times = {name: values[measure] for name, values in self.measures.items() if measure in values}
        peers = [time for name, time in times.items() if name in PEERS and name != "torch-tf32"]
        return times[side] / min(peers) if side in times and peers else None


class Unavailable(Exception):
    """A trial raises this when its side is not installed or has no GPU. The side is then left out of the run."""
