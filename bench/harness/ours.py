"""Runs wgnn's side of a row."""

from functools import cache
from typing import TYPE_CHECKING

from harness.rows import Measures

if TYPE_CHECKING:
    import wgnn


@cache
def device(backend: str) -> "wgnn.Device":
    """The worker's one device. Only workers load the library."""
    import wgnn

    return wgnn.Device(backend)


def describe_device(backend: str) -> str:
    adapter = device(backend).adapter
    return f"{adapter.name}, {adapter.driver}"


def dispatches(model: "wgnn.Model") -> Measures:
    return {"dispatches": len(model.profile())} if model.device.adapter.has_timestamps else {}
