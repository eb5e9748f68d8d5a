"""The gradients of recurrent layers, through time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wgnn._native import choice, lib
from wgnn.functional._call import Array, Like
from wgnn.functional._recurrent import WEIGHT_FIELDS, SequenceOptions, Weights, layer_fields, state_pair
from wgnn.tensor import Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _through_time(
    cell: int,
    input: Array,
    states: dict[str, Array | None],
    weights: Weights,
    given: dict[str, Array | None],
    options: SequenceOptions,
) -> list[Any]:
    """The gradients of the input, of each state and of the weights. `given` has those of the results."""
    present = {name: array for name, array in given.items() if array is not None}
    if not present:
        raise TypeError(f"one of {', '.join(given)} is needed")
    c, fields, state = layer_fields(3, {**present, "input": input}, states, weights, **options)

    def like(tensor: Tensor | None) -> Tensor | None:
        return tensor and Tensor.empty(tensor.shape, c.device, dtype=tensor.dtype)

    of_weights = {f"d{field}": [like(tensor) for tensor in fields[field]] for field in WEIGHT_FIELDS.values()}
    gradients = {"dx": c.new(fields["x"].shape)} | {f"dinitial_{name[0]}": c.new(state) for name in states}
    fields |= {field: c.get(name, 3) for field, name in zip(("dy", "dfinal_h", "dfinal_c"), given, strict=False)}
    c.start("rnn_backward", cell=cell, **fields, **gradients, **of_weights)
    directions = zip(zip(*of_weights.values(), strict=True), weights, strict=True)
    nested = [[tensor and c.result(tensor) for tensor in made[: len(group)]] for made, group in directions]
    return [*(c.result(gradient) for gradient in gradients.values()), nested]


def lstm(
    input: Array,
    hx: tuple[Array, Array] | None,
    weights: Weights,
    grad_output: Like | None,
    grad_h_n: Like | None = None,
    grad_c_n: Like | None = None,
    **options: Unpack[SequenceOptions],
) -> tuple[Like, tuple[Like, Like], list[list[Like]]]:
    """The gradients of input, hx and weights, nested as those are."""
    given: dict[str, Array | None] = {"grad_output": grad_output, "grad_h_n": grad_h_n, "grad_c_n": grad_c_n}
    dx, dh, dc, of_weights = _through_time(lib.WGNN_CELL_LSTM, input, state_pair(hx), weights, given, options)
    return dx, (dh, dc), of_weights


def gru(
    input: Array,
    hx: Array | None,
    weights: Weights,
    grad_output: Like | None,
    grad_h_n: Like | None = None,
    **options: Unpack[SequenceOptions],
) -> tuple[Like, Like, list[list[Like]]]:
    """The gradients of input, hx and weights, nested as those are."""
    given: dict[str, Array | None] = {"grad_output": grad_output, "grad_h_n": grad_h_n}
    dx, dh, of_weights = _through_time(lib.WGNN_CELL_GRU, input, {"hx": hx}, weights, given, options)
    return dx, dh, of_weights


def rnn(
    input: Array,
    hx: Array | None,
    weights: Weights,
    grad_output: Like | None,
    grad_h_n: Like | None = None,
    nonlinearity: str = "tanh",
    **options: Unpack[SequenceOptions],
) -> tuple[Like, Like, list[list[Like]]]:
    """The gradients of input, hx and weights, nested as those are."""
    cell = choice("nonlinearity", str(nonlinearity), "WGNN_CELL_", ("tanh", "relu"))
    given: dict[str, Array | None] = {"grad_output": grad_output, "grad_h_n": grad_h_n}
    dx, dh, of_weights = _through_time(cell, input, {"hx": hx}, weights, given, options)
    return dx, dh, of_weights
