"""Recurrent cells and sequences as the descriptor spells them."""

import definitions
import numpy as np
import pytest

BLOCKS = {"lstm": 4, "gru": 3, "gru_reset_first": 3, "tanh": 1, "relu": 1}
ONNX_BLOCKS = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}
WEIGHTS = ("input_weights", "hidden_weights", "input_bias", "hidden_bias")
BOUND = 1e-5  # Of states no larger than a few units, after a few steps.
STEPS, BATCH, INPUTS, HIDDEN = 6, 3, 5, 7


def weights(gpu, cell):
    rows = BLOCKS[cell] * HIDDEN
    return [gpu.random(shape, spread=0.5) for shape in ((rows, INPUTS), (rows, HIDDEN), (rows,), (rows,))]


def fields(*passes):
    return {name: list(tensors) for name, tensors in zip(WEIGHTS, zip(*passes, strict=True), strict=True)}


def values(tensors):
    return [tensor.values for tensor in tensors]


@pytest.mark.parametrize("spread", [1, 1e4])
@pytest.mark.parametrize("cell", ["lstm", "gru", "gru_reset_first", "tanh"])
def test_a_cell_steps_its_states_in_place(gpu, cell, spread):
    x, w = gpu.random((BATCH, INPUTS), spread=spread), weights(gpu, cell)
    h, c = gpu.random((BATCH, HIDDEN)), gpu.random((BATCH, HIDDEN))
    states = {"initial_h": h, "final_h": h} | ({"initial_c": c, "final_c": c} if cell == "lstm" else {})
    for _ in range(2):
        gpu.call("rnn", x=x, cell=cell, **fields(w), **states)
    _, want_h, want_c = definitions.sequences(
        cell, np.stack([x.values] * 2), h.values, c.values, values(w), False, [2] * BATCH
    )
    h.expect(want_h, BOUND)
    c.expect(want_c, BOUND)


@pytest.mark.parametrize("direction", ["forward", "reverse", "both"])
@pytest.mark.parametrize("cell", BLOCKS)
def test_sequences_of_several_lengths(gpu, cell, direction):
    reverses = {"forward": [False], "reverse": [True], "both": [False, True]}[direction]
    passes, state, lengths = [weights(gpu, cell) for _ in reverses], (len(reverses), BATCH, HIDDEN), [STEPS, 0, 4]
    x, y = gpu.random((STEPS, BATCH, INPUTS)), gpu.output((STEPS, BATCH, len(reverses) * HIDDEN))
    h0, c0, h, c = gpu.random(state), gpu.random(state), gpu.output(state), gpu.output(state)
    states = {"initial_h": h0, "final_h": h} | ({"initial_c": c0, "final_c": c} if cell == "lstm" else {})
    gpu.call(
        "rnn",
        x=x,
        y=y,
        cell=cell,
        direction=direction,
        lengths=gpu.tensor(lengths, dtype=np.int32),
        **fields(*passes),
        **states,
    )
    runs = [
        definitions.sequences(cell, x.values, h0.values[d], c0.values[d], values(passes[d]), reverse, lengths)
        for d, reverse in enumerate(reverses)
    ]
    y.expect(np.concatenate([run[0] for run in runs], 2), BOUND)
    h.expect([run[1] for run in runs], BOUND)
    if cell == "lstm":
        c.expect([run[2] for run in runs], BOUND)


@pytest.mark.parametrize("cell", ONNX_BLOCKS)
def test_batch_first_in_onnx_order_with_one_bias_and_layer_norm(gpu, cell):
    w = values(weights(gpu, cell))
    w[2] *= 0
    shuffled = [
        gpu.tensor(np.concatenate([np.split(v, BLOCKS[cell])[i] for i in ONNX_BLOCKS[cell]])).packed() for v in w
    ]
    x, y = gpu.random((BATCH, STEPS, INPUTS)), gpu.output((BATCH, STEPS, HIDDEN))
    scale, shift = gpu.random((HIDDEN,)), gpu.random((HIDDEN,))
    options = {"batch_first": True, "onnx_order": True, "layer_norm": True, "epsilon": 0.1, "input_bias": None}
    gpu.call("rnn", x=x, y=y, cell=cell, scale=scale, shift=shift, **(fields(shuffled) | options))
    zeros = np.zeros((BATCH, HIDDEN))
    want = definitions.sequences(cell, x.values.swapaxes(0, 1), zeros, zeros, w, False, [STEPS] * BATCH)[0]
    y.expect(definitions.standardise(want, 2, 0.1)[0].swapaxes(0, 1) * scale.values + shift.values, BOUND)


def test_no_steps_pass_the_state_through(gpu):
    h0, h = gpu.random((BATCH, HIDDEN)), gpu.output((BATCH, HIDDEN))
    x, y = gpu.random((0, BATCH, INPUTS)), gpu.output((0, BATCH, HIDDEN))
    gpu.call("rnn", x=x, y=y, cell="gru", initial_h=h0, final_h=h, **fields(weights(gpu, "gru")))
    h.expect(h0.values)
