"""Recurrent layers and their cells, with PyTorch's weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict, cast

from wgnn._native import choice, lib
from wgnn.functional._call import Array, Call, Like

if TYPE_CHECKING:
    from typing_extensions import Unpack

# For each direction: w_ih, w_hh, and optionally b_ih and b_hh. This is all_weights of a PyTorch module of one layer.
Weights = Sequence[Sequence[Array | None]]
WEIGHT_FIELDS = {"w_ih": "input_weights", "w_hh": "hidden_weights", "b_ih": "input_bias", "b_hh": "hidden_bias"}


class SequenceOptions(TypedDict, total=False):
    bidirectional: bool
    batch_first: bool
    lengths: Array | None  # int32, [B]. The output is zero past a sequence's length.


def layer_fields(
    rank: int,
    arrays: dict[str, Array | None],
    states: dict[str, Array | None],
    weights: Weights,
    *,
    bidirectional: bool = False,
    batch_first: bool = False,
    lengths: Array | None = None,
) -> tuple[Call, dict[str, Any], tuple[int, ...]]:
    """The call, the fields that the forward and the backward pass share, and the shape of a state."""
    suffixes = ("", "_reverse") if bidirectional else ("",)
    if len(weights) != len(suffixes) or not all(isinstance(w, list | tuple) and len(w) in (2, 4) for w in weights):
        raise ValueError(f"weights has to hold {len(suffixes)} of (w_ih, w_hh) or (w_ih, w_hh, b_ih, b_hh)")
    named = {
        name + suffix: array
        for suffix, group in zip(suffixes, weights, strict=True)
        for name, array in zip(WEIGHT_FIELDS, group, strict=False)
    }
    c = Call(**arrays, lengths=lengths, **states, **named)
    x, hidden = c.need("input", rank), c.need("w_hh", 2).shape[1]
    fields: dict[str, Any] = {
        field: [c.need(name + suffix, 2) if name[0] == "w" else c.get(name + suffix, 1) for suffix in suffixes]
        for name, field in WEIGHT_FIELDS.items()
    }
    fields |= {f"initial_{name[0]}": c.get(name, rank) for name in states}
    state = (len(suffixes), x.shape[0 if batch_first else 1], hidden) if rank == 3 else (x.shape[0], hidden)
    fields |= {"direction": lib.WGNN_DIRECTION_BOTH if bidirectional else 0, "batch_first": bool(batch_first)}
    return c, fields | {"x": x, "lengths": c.get("lengths", 1)}, state


def _recur(
    cell: int,
    rank: int,
    input: Array,
    states: dict[str, Array | None],
    weights: Weights,
    **options: Unpack[SequenceOptions],
) -> list[Any]:
    """The output if the input is a sequence, of rank 3, and then the final states."""
    c, fields, state = layer_fields(rank, {"input": input}, states, weights, **options)
    results = {"y": c.new((*c.input.shape[:2], state[0] * state[2]))} if rank == 3 else {}
    results |= {f"final_{name[0]}": c.new(state) for name in states}
    c.start("rnn", cell=cell, **fields, **results)
    return [c.result(tensor) for tensor in results.values()]


def state_pair(hx: tuple[Array, Array] | None) -> dict[str, Array | None]:
    if hx is not None and not (isinstance(hx, list | tuple) and len(hx) == 2):
        raise TypeError("hx has to be the pair (h_0, c_0), or None")
    return dict(zip(("h_0", "c_0"), hx or (None, None), strict=True))


def lstm(
    input: Like, hx: tuple[Array, Array] | None, weights: Weights, **options: Unpack[SequenceOptions]
) -> tuple[Like, tuple[Like, Like]]:
    """One layer over [T, B, I]. Returns output, (h_n, c_n), as torch.nn.LSTM does."""
    y, h, c = _recur(lib.WGNN_CELL_LSTM, 3, input, state_pair(hx), weights, **options)
    return y, (h, c)


def gru(input: Like, hx: Array | None, weights: Weights, **options: Unpack[SequenceOptions]) -> tuple[Like, Like]:
    """One layer over [T, B, I]. Returns output, h_n, as torch.nn.GRU does."""
    y, h = _recur(lib.WGNN_CELL_GRU, 3, input, {"hx": hx}, weights, **options)
    return y, h


def rnn(
    input: Like, hx: Array | None, weights: Weights, nonlinearity: str = "tanh", **options: Unpack[SequenceOptions]
) -> tuple[Like, Like]:
    """One layer over [T, B, I]. Returns output, h_n, as torch.nn.RNN does."""
    cell = choice("nonlinearity", str(nonlinearity), "WGNN_CELL_", ("tanh", "relu"))
    y, h = _recur(cell, 3, input, {"hx": hx}, weights, **options)
    return y, h


def lstm_cell(
    input: Like,
    hx: tuple[Array, Array] | None,
    w_ih: Array,
    w_hh: Array,
    b_ih: Array | None = None,
    b_hh: Array | None = None,
) -> tuple[Like, Like]:
    """One step on [B, I]. Returns the next (h, c)."""
    h, c = _recur(lib.WGNN_CELL_LSTM, 2, input, state_pair(hx), [(w_ih, w_hh, b_ih, b_hh)])
    return h, c


def gru_cell(
    input: Like, hx: Array | None, w_ih: Array, w_hh: Array, b_ih: Array | None = None, b_hh: Array | None = None
) -> Like:
    """One step on [B, I]. Returns the next h."""
    return cast(Like, _recur(lib.WGNN_CELL_GRU, 2, input, {"hx": hx}, [(w_ih, w_hh, b_ih, b_hh)])[0])
