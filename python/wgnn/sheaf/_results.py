"""The library's result structs, as dataclasses and as NumPy records."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from wgnn._native import ffi
from wgnn.sheaf._arguments import Floats

_Report = TypeVar("_Report", "Summary", "Change", "Solution")


@dataclass(frozen=True)
class Summary:
    minimum: float
    maximum: float
    mean: float
    deviation: float
    median: float


@dataclass(frozen=True)
class Change:
    old_energy: float
    new_energy: float
    recomputed: int


@dataclass(frozen=True)
class Solution:
    """See wgnn_sheaf_solution. weights are those of the last solve of a robust extension."""

    iterations: int
    solves: int
    converged: bool
    energy: float
    residual: float
    step: float
    weights: Floats | None = None


def _records(c_type: str) -> np.dtype[Any]:
    """The structured dtype of a C struct of 32-bit scalars, less its reserved words."""
    members = [(name, member) for name, member in ffi.typeof(c_type).fields if name != "reserved"]
    return np.dtype(
        {
            "names": [name for name, _ in members],
            "formats": ["f4" if member.type.cname == "float" else "u4" for _, member in members],
            "offsets": [member.offset for _, member in members],
            "itemsize": ffi.sizeof(c_type),
        }
    )


ATTENTION, TOKEN, DECISION, RANK = (_records(f"wgnn_sheaf_{n}") for n in ("attention", "token", "decision", "rank"))


def report(kind: type[_Report], struct: Any, **more: Any) -> _Report:
    return kind(**{field.name: getattr(struct, field.name, None) for field in fields(kind)} | more)  # type: ignore[arg-type]
