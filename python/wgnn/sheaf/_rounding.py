"""Refuses results that narrowing the caller's numbers to float32 has made wrong.

Rounding 20.1 does no harm, but a UTM northing moves by up to 25 cm and a Unix time by a minute. Whether that matters
depends on the maps, the weights and how far apart the neighbours are, so it is judged edge by edge, against the energy.
A bound from the largest numbers alone spares most sheaves that work.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgnn._native import lib
from wgnn.sheaf._arguments import Floats
from wgnn.sheaf._maps import Maps

# What rounding may do to an edge's energy. The second is a hundredth of the first lane's default threshold.
_RELATIVE, _ABSOLUTE = 0.01, 1e-4
# A weighted residual that is off by no more than this is within those, whatever its size.
_HARMLESS = (_RELATIVE * _ABSOLUTE / (1 + _RELATIVE)) ** 0.5
_ROUNDOFF = 2.0**-24
_NO_MAP = 2**32 - 1
_REMEDY = (
    "Sheaves are computed in float32: subtract a common origin from the states and biases in float64 first, "
    "or pass float32 arrays to accept the rounding"
)


def _largest(values: NDArray[Any]) -> float:
    """The largest magnitude, NaN aside."""
    return float(max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0)))


def _largest_in_runs(values: NDArray[Any], starts: NDArray[Any]) -> NDArray[np.float64]:
    """The largest magnitude from each start to the next, or to the end; 0 where there is none or it is not finite."""
    sizes = np.append(np.nan_to_num(np.abs(values), posinf=0), 0).astype(np.float64)
    is_empty = np.diff(starts, append=len(values)) == 0
    return np.where(is_empty, 0, np.maximum.reduceat(sizes, starts)) if len(starts) else np.zeros(0)


def state_errors(given: NDArray[Any], narrowed: Floats, dimensions: NDArray[Any]) -> NDArray[np.float64]:
    """For each node, the most that narrowing moved an element of its state."""
    if np.can_cast(given.dtype, np.float32) or not len(dimensions):
        return np.zeros(len(dimensions))
    sizes = dimensions.astype(np.int64) * (given.size // max(int(dimensions.sum()), 1))
    with np.errstate(invalid="ignore"):
        return _largest_in_runs((given.astype(np.float64) - narrowed).ravel(), np.cumsum(sizes) - sizes)


@dataclass
class Rounding:
    """What a sheaf's numbers lost on their way to the device, and enough of its structure to judge that."""

    errors: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))  # As state_errors gives them.
    ends: NDArray[np.uint32] = field(default_factory=lambda: np.zeros((0, 2), np.uint32))
    edge_maps: NDArray[np.uint32] = field(default_factory=lambda: np.zeros((0, 2), np.uint32))
    table: NDArray[np.uint32] = field(default_factory=lambda: np.zeros((0, 5), np.uint32))  # As in Maps.
    maps_rounded: bool = False
    # Of all that was ever written.
    largest_error: float = 0
    largest_state: float = 0
    largest_weight: float = 1
    largest_value: float = 1
    checked: bool = False

    def edit(self, removed: NDArray[Any], nodes: int, ends: NDArray[Any], edge_maps: NDArray[Any] | None) -> None:
        numbers = np.full(ends.shape, _NO_MAP, np.uint32) if edge_maps is None else edge_maps
        self.errors = np.concatenate([self.errors, np.zeros(nodes)])
        self.ends = np.concatenate([np.delete(self.ends, removed, 0), ends])
        self.edge_maps = np.concatenate([np.delete(self.edge_maps, removed, 0), numbers])
        self.checked = False

    def add_maps(self, maps: Maps) -> None:
        self.table = np.concatenate([self.table, maps.table])
        self.wrote_values(maps.values, maps.rounded)

    def wrote_states(self, first_node: int, errors: NDArray[np.float64], states: Floats) -> None:
        self.errors[first_node : first_node + len(errors)] = errors
        self.largest_error = max(self.largest_error, _largest(errors))
        self.largest_state = max(self.largest_state, _largest(states))
        self.checked = False

    def wrote_weights(self, weights: Floats) -> None:
        self.largest_weight = max(self.largest_weight, _largest(weights))
        self.checked = False

    def wrote_values(self, values: Floats, rounded: bool) -> None:
        self.largest_value = max(self.largest_value, _largest(values))
        self.maps_rounded |= rounded
        self.checked = False

    def solved(self, pinned: NDArray[np.uint8] | None) -> None:
        """The states that a solver found are its own, and were rounded from nothing."""
        self.errors *= 0 if pinned is None else pinned
        self.checked = False

    def may_matter(self) -> bool:
        from_maps = _ROUNDOFF * (self.largest_state + 1) if self.maps_rounded else 0
        return bool(2 * self.largest_weight**0.5 * self.largest_value * (self.largest_error + from_maps) > _HARMLESS)

    def check_spread(self, given: NDArray[Any], narrowed: Floats) -> None:
        """With no maps, for all the states as [nodes, elements]. Energies in small units, such as degrees, lie below
        any absolute limit, so this asks of a sample of the edges whether their total has survived."""
        sample = self.ends[:: len(self.ends) // 4096 + 1]
        with np.errstate(invalid="ignore", over="ignore"):
            exact, rounded = (np.diff(x[sample].astype(np.float64), axis=1) for x in (given, narrowed))
            want, got = np.sum(exact**2), np.sum(rounded**2)
            agree = want <= 1e-24 * np.sum(given[sample].astype(np.float64) ** 2)  # As far as float64 can tell.
            if not agree and abs(got - want) > 10 * _RELATIVE * want:
                raise ValueError(f"the states differ too little for their size, {_largest(narrowed):.3g}. {_REMEDY}")

    def _map_sizes(self, values: Floats) -> NDArray[np.float64]:
        """A row for each map and a last one for the identity: its largest entry, whether it has values, its bias."""
        kind, rows, columns, entries, has_bias = self.table.astype(np.int64).T
        own = np.select(
            [kind == lib.WGNN_SHEAF_MAP_DIAGONAL, kind == lib.WGNN_SHEAF_MAP_DENSE], [rows, rows * columns], entries
        )
        lengths = np.column_stack([own, rows * has_bias]).ravel()
        gain, bias = _largest_in_runs(values, np.cumsum(lengths) - lengths).reshape(-1, 2).T
        return np.vstack([np.column_stack([np.where(own, gain, 1), own > 0, bias]), [1, 0, 0]])

    def check(self, read: Callable[[str], Floats], state_starts: Callable[[], NDArray[Any]]) -> None:
        """`read` fetches a field of the sheaf, and `state_starts` says where each node's state lies in that field."""
        if self.checked or not self.may_matter():
            return
        sizes = self._map_sizes(read("map_values"))[np.minimum(self.edge_maps, len(self.table))]
        gain, has_values, bias = np.moveaxis(sizes, -1, 0)
        end_errors = gain * self.errors[self.ends]
        if self.maps_rounded:
            states = _largest_in_runs(read("states"), state_starts())
            end_errors += _ROUNDOFF * (has_values * gain * states[self.ends] + bias)
        error = np.sqrt(read("weights")) * end_errors.sum(1)
        energy = read("edge_energy").astype(np.float64)
        with np.errstate(invalid="ignore"):
            doubt = error * (2 * np.sqrt(energy) + error)
            wrong = np.flatnonzero(doubt > _RELATIVE * energy + _ABSOLUTE)
        if len(wrong):
            e = wrong[0]
            raise ValueError(f"edge {e}: its energy, {energy[e]:.3g}, could be off by {doubt[e]:.3g}. {_REMEDY}")
        self.checked = True
