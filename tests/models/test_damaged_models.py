"""ONNX's own cases with one thing changed at random. Each has to run or be refused: no crash, no internal error.

WGNN_DAMAGED_MODELS=FIRST:END runs more than the usual few, best under `make sanitize`.
"""

import os
import random

import numpy as np
import onnx
from onnx import numpy_helper
from test_onnx_suite import DATA, tensors

import wgnn

FIRST, END = map(int, os.environ.get("WGNN_DAMAGED_MODELS", "0:300").split(":"))
NUMBERS = [0, 0, 1, -1, -1, 2, 3, -3, 7, 9, 2**31 - 1, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63)]
REALS = [0.0, -1.0, 1e-30, 0.3, 1e30, float("inf"), float("nan")]


def change_attribute(pick, model, inputs):
    attributes = [a for node in model.graph.node for a in node.attribute if a.type in (a.INT, a.INTS, a.FLOAT)]
    if not attributes:
        return change_shape(pick, model, inputs)
    attribute = pick(attributes)
    attribute.i, attribute.f = pick(NUMBERS), pick(REALS)
    if attribute.ints:
        attribute.ints[pick(range(len(attribute.ints)))] = pick(NUMBERS)
        attribute.ints.extend(pick([[], [], [], [1]]))


def change_shape(pick, model, inputs):
    index = pick(range(len(inputs)))
    shape = list(inputs[index].shape)
    at = pick(range(len(shape) + 1))
    shape[at : at + pick([0, 1, 1, 1, 9])] = pick([[], [0], [0], [1], [2], [1] * (8 - len(shape))])
    inputs[index] = np.resize(inputs[index], shape[:8])


def change_value(pick, model, inputs):
    array = pick(sorted(inputs, key=np.size)[:2])
    if array.size:
        with np.errstate(all="ignore"):
            array.flat[pick(range(array.size))] = np.array(pick(REALS if array.dtype.kind == "f" else NUMBERS)).astype(
                array.dtype
            )


def change_type(pick, model, inputs):
    index = pick(range(len(inputs)))
    with np.errstate(all="ignore"):
        inputs[index] = inputs[index].astype(pick([np.float32, np.float16, np.int64, np.int8, np.bool_, np.uint32]))


def change_wiring(pick, model, inputs):
    node = pick(model.graph.node)
    if node.input:
        node.input[pick(range(len(node.input)))] = pick(["", *[port.name for port in model.graph.input]])


def damaged(case, pick):
    model = onnx.load(case / "model.onnx")
    inputs = [array.copy() for array in tensors(case / "test_data_set_0", "input")]
    if inputs:
        pick([change_attribute, change_shape, change_shape, change_value, change_type, change_wiring])(
            pick, model, inputs
        )
    for port in model.graph.input:
        port.ClearField("type")
    if pick([True, False]):  # As constants, they are folded on the host.
        model.graph.initializer.extend(map(numpy_helper.from_array, inputs, [port.name for port in model.graph.input]))
        inputs = []
    data = bytearray(model.SerializeToString())
    if pick(range(8)) == 0:
        data[pick(range(len(data)))] = pick(range(256))
    return bytes(data), inputs


def loads(case, device):
    try:
        return bool(wgnn.Model(case / "model.onnx", device))
    except wgnn.Error:
        return False


def test_damaged_models(backend):
    outcomes = set()
    with wgnn.Device(backend=backend, memory_limit=64 << 20) as device:
        families = {}
        for case in sorted((DATA / "node").iterdir()):
            if loads(case, device):
                families.setdefault(case.name.split("_")[1], []).append(case)
        for seed in range(FIRST, END):
            pick = random.Random(seed).choice
            case = pick(pick(list(families.values())))
            print(seed, case.name, flush=True)
            data, inputs = damaged(case, pick)
            try:
                wgnn.Model(data, device).run(inputs)
                outcomes.add("ran")
            except wgnn.Error as error:
                assert error.status not in (wgnn.lib.WGNN_INTERNAL, wgnn.lib.WGNN_DEVICE_LOST), f"{seed}: {error}"
                outcomes.add("refused")
    assert outcomes == {"ran", "refused"}
