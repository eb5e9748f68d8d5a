"""Measures what the Python binding adds to a run, over a bare call of the library with its arguments ready."""

import statistics
import time
from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper

import wgnn
from wgnn import ffi, lib
from wgnn._arrays import describe

RUNS = 5000


def negations(count: int) -> bytes:
    nodes = [helper.make_node("Neg", [f"x{i}"], [f"y{i}"]) for i in range(count)]
    inputs, outputs = (
        [helper.make_tensor_value_info(f"{side}{i}", TensorProto.FLOAT, [1, 4]) for i in range(count)] for side in "xy"
    )
    graph = helper.make_graph(nodes, "negations", inputs, outputs)
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString())


def medians(trials: list[Callable[[], object]]) -> list[float]:
    """In microseconds. The trials take turns, so that a change in the machine's load falls on all alike."""
    times: list[list[int]] = [[] for _ in trials]
    for _ in range(RUNS):
        for trial, taken in zip(trials, times, strict=True):
            start = time.perf_counter_ns()
            trial()
            taken.append(time.perf_counter_ns() - start)
    return [statistics.median(taken) / 1e3 for taken in times]


def measure(count: int) -> str:
    session = wgnn.InferenceSession(negations(count))
    feed = {f"x{i}": np.ones((1, 4), np.float32) for i in range(count)}
    alive = [describe(value, name, i) for i, (name, value) in enumerate(feed.items())]
    arrays, outputs, handle = ffi.new("wgnn_array[]", alive), ffi.new("wgnn_arrays **"), session.model.handle

    def bare() -> None:
        if lib.wgnn_model_run(handle, arrays, len(alive), outputs, ffi.NULL):
            raise RuntimeError("the run failed")
        lib.wgnn_arrays_free(outputs[0])

    base, model, whole = medians([bare, lambda: session.model.run(feed), lambda: session.run(None, feed)])
    return f"{count} in, {count} out: {base:.1f} us; Model adds {model - base:.1f}, InferenceSession {whole - base:.1f}"


if __name__ == "__main__":
    print(wgnn.default_device().adapter.name, *map(measure, (1, 3)), sep="\n")
