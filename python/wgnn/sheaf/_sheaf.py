"""A sheaf on a device, and what can be asked of it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wgnn._handle import Handle
from wgnn._native import call, choice, create, descriptor, ffi, lib
from wgnn.device import Device, default_device
from wgnn.sheaf._arguments import Floats, chosen, floats, is_rounded, pointer, reals, shaped, whole_numbers
from wgnn.sheaf._graph import Description, describe, pack_states
from wgnn.sheaf._maps import Maps
from wgnn.sheaf._masks import Mask, masks_of
from wgnn.sheaf._results import ATTENTION, DECISION, RANK, TOKEN, Change, Solution, Summary, report
from wgnn.sheaf._rounding import Rounding, state_errors

_FIELDS = tuple(name.removeprefix("WGNN_SHEAF_").lower() for name in ffi.typeof("wgnn_sheaf_field").relements)


def _field(name: str) -> int:
    return choice("field", name, "WGNN_SHEAF_", _FIELDS)


class Sheaf(Handle):
    """A graph with a state on each node and two restriction maps on each edge, resident on a device.

    states is [nodes, dimension] or [nodes, dimension, channels], or a list of states of different dimensions; results
    that are laid out like them then come end to end, and node v has the rows offsets[v]:offsets[v + 1].
    edges is [edges, 2]: source, target. edge_maps is [edges, 2] too: numbers among the maps, or -1 for the identity.
    Without it edge e has the maps 2e and 2e + 1, or identities if there are no maps.
    """

    def __init__(
        self,
        states: ArrayLike | Sequence[ArrayLike],
        edges: ArrayLike,
        maps: Maps | Sequence[Maps] = (),
        edge_maps: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        device: Device | None = None,
    ) -> None:
        dimensions, given = pack_states(states)
        rows = floats(given, "states")
        parts = describe(dimensions, rows, edges, maps, edge_maps, weights)
        self.device = device or default_device()
        desc = parts.desc
        self._pointer = create("wgnn_sheaf", lib.wgnn_sheaf_create, self.device.handle, desc, free=lib.wgnn_sheaf_free)
        self._channels = rows.shape[1:]
        self._set_dimensions(dimensions)
        self._rounding = Rounding()
        self._note_edit(np.zeros(0, np.uint32), parts, state_errors(given, rows, dimensions), rows)
        self._check_spread(given, rows)
        self._check_rounding()

    def _note_edit(self, removed: NDArray[Any], parts: Description, errors: NDArray[Any], rows: Floats) -> None:
        self._rounding.edit(removed, len(errors), parts.ends, parts.edge_maps)
        self._rounding.wrote_states(self.node_count - len(errors), errors, rows)
        self._rounding.add_maps(parts.maps)
        if parts.weights is not None:
            self._rounding.wrote_weights(parts.weights)

    def _check_spread(self, given: NDArray[Any], rows: Floats) -> None:
        one_dimension = len(self._shape) == 2 + len(self._channels)
        if one_dimension and not len(self._rounding.table) and given.dtype != np.float32:
            self._rounding.check_spread(given.reshape(self.node_count, -1), rows.reshape(self.node_count, -1))

    def _check_rounding(self) -> None:
        self._rounding.check(self._read_as_is, lambda: self.offsets[:-1] * math.prod(self._channels))

    @property
    def _trusted_handle(self) -> Any:
        """The handle, for a call whose result depends on the energies."""
        self._check_rounding()
        return self.handle

    def _set_dimensions(self, dimensions: NDArray[Any]) -> None:
        self.offsets = np.concatenate([[0], np.cumsum(dimensions, dtype=np.int64)])
        same = len(dimensions) and (dimensions == dimensions[0]).all()
        self._shape = (*((len(dimensions), int(dimensions[0])) if same else (int(self.offsets[-1]),)), *self._channels)

    @property
    def node_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def edge_count(self) -> int:
        return int(lib.wgnn_sheaf_count(self.handle, lib.WGNN_SHEAF_WEIGHTS))

    def _read(self, name: str, dtype: Any = np.float32) -> NDArray[Any]:
        self._check_rounding()
        return self._read_as_is(name, dtype)

    def _read_as_is(self, name: str, dtype: Any = np.float32) -> NDArray[Any]:
        out = np.empty(lib.wgnn_sheaf_count(self.handle, _field(name)), dtype)
        call(lib.wgnn_sheaf_read, self.handle, _field(name), 0, ffi.from_buffer(out), len(out))
        return out

    def _write(self, name: str, first: int, values: Floats) -> None:
        if first < 0:
            raise ValueError(f"the index {first} is out of range")
        call(lib.wgnn_sheaf_write, self.handle, _field(name), first, pointer("float", values), values.size)

    def _write_states(self, first_node: int, dimensions: NDArray[Any], given: NDArray[Any], rows: Floats) -> None:
        """Puts the old states back if float32 cannot resolve the new ones."""
        rounding, first = self._rounding, int(self.offsets[first_node]) * math.prod(self._channels)
        old_errors = rounding.errors[first_node : first_node + len(dimensions)].copy()
        rounding.wrote_states(first_node, state_errors(given, rows, dimensions), rows)
        can_be_refused = rounding.may_matter() and given.dtype != np.float32
        old = self._read_as_is("states")[first : first + rows.size] if can_be_refused else None
        self._write("states", first, rows)
        if old is None:
            return
        try:
            self._check_rounding()
        except ValueError:
            self._write("states", first, old)
            rounding.wrote_states(first_node, old_errors, old)
            raise

    def states(self) -> Floats:
        return self._read_as_is("states").reshape(self._shape)

    def weights(self) -> Floats:
        return self._read_as_is("weights")

    def map_values(self) -> Floats:
        return self._read_as_is("map_values")

    def set_states(self, states: ArrayLike | Sequence[ArrayLike]) -> None:
        """Replaces them all. They are laid out as the constructor takes them, or as states() gives them."""
        packed = isinstance(states, np.ndarray) and states.shape == self._shape
        if packed:
            dimensions, given = np.diff(self.offsets), reals(np.asarray(states), "states")
        else:
            dimensions, given = pack_states(states)
            if not np.array_equal(dimensions, np.diff(self.offsets)) or given.shape[1:] != self._channels:
                raise ValueError("the states differ from the sheaf's in number, dimension or channels")
        rows = floats(given, "states")
        self._check_spread(given, rows)
        self._write_states(0, dimensions, given, rows)

    def set_state(self, node: int, state: ArrayLike) -> None:
        if not 0 <= node < self.node_count:
            raise ValueError(f"node {node} is out of range for {self.node_count} nodes")
        start, end = self.offsets[node : node + 2].tolist()
        given = shaped(np.atleast_1d(reals(state, "state")), (end - start, *self._channels), "the state")
        self._write_states(node, np.array([end - start]), given, floats(given, "state"))

    def set_weights(self, weights: ArrayLike, first: int = 0) -> None:
        narrowed = floats(weights, "weights")
        self._write("weights", first, narrowed)
        self._rounding.wrote_weights(narrowed)

    def set_map_values(self, values: ArrayLike | Maps, first: int = 0) -> None:
        """Replaces values from the first'th on. Each map's lie together, with its bias last, as in Maps.values."""
        narrowed = values.values if isinstance(values, Maps) else floats(values, "values")
        self._write("map_values", first, narrowed)
        self._rounding.wrote_values(
            narrowed, values.rounded if isinstance(values, Maps) else is_rounded(values, narrowed)
        )

    def edit(
        self,
        *,
        remove: ArrayLike = (),
        states: ArrayLike | Sequence[ArrayLike] = (),
        edges: ArrayLike = (),
        maps: Maps | Sequence[Maps] = (),
        edge_maps: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        """Removes edges, then appends nodes, edges and maps. edge_maps counts the sheaf's old maps too."""
        if edge_maps is None and np.size(edges) and len(Maps.join(maps)):
            raise ValueError("new edges and maps need edge_maps")
        removed = whole_numbers(remove, "removed edge")
        dimensions, given = pack_states(states)
        rows = floats(given, "states")
        parts = describe(dimensions, rows, edges, maps, edge_maps, weights)
        call(lib.wgnn_sheaf_edit, self.handle, pointer("uint32_t", removed), removed.size, parts.desc)
        self._set_dimensions(np.concatenate([np.diff(self.offsets), dimensions]))
        self._note_edit(removed.ravel(), parts, state_errors(given, rows, dimensions), rows)

    def update(self) -> Change:
        """Recomputes the energies of the edges that have changed. The other methods do that as they need to."""
        change = ffi.new("wgnn_sheaf_change *")
        call(lib.wgnn_sheaf_update, self.handle, change)
        self._check_rounding()
        return report(Change, change)

    def evaluate(self, *names: str) -> None:
        """Starts computing fields such as "energy", "attention" and "decisions" together, and returns at once."""
        call(lib.wgnn_sheaf_evaluate, self.handle, sum({_field(name) for name in names}))

    def energy(self) -> float:
        return float(self._read("energy")[0])

    def edge_energies(self) -> Floats:
        return self._read("edge_energy")

    def local_energies(self) -> Floats:
        return self._read("local_energy")

    def residuals(self) -> Floats:
        """Those of all the edges, end to end: [rows] or [rows, channels]."""
        return self._read("residuals").reshape(-1, *self._channels)

    def laplacian(self, form: str = "plain") -> Floats:
        """The product with the states. The form is "plain", "normalized" or "augmented"."""
        if form not in ("plain", "normalized", "augmented"):
            raise ValueError(f"form is {form!r}, expected one of plain, normalized, augmented")
        return self._read("laplacian" if form == "plain" else form).reshape(self._shape)

    def gradient(self) -> Floats:
        """Half the gradient of the energy."""
        return self._read("gradient").reshape(self._shape)

    def attention(self, beta: float = 1, threshold: float = math.inf) -> NDArray[Any]:
        """A record for each edge: edge, source, target, score, attention and weight."""
        call(lib.wgnn_sheaf_set_attention, self.handle, beta, threshold)
        return self._read("attention", ATTENTION)

    def attention_sums(self) -> Floats:
        """The sum of the weights that leave each node, under the last attention's beta and threshold."""
        return self._read("attention_sum")

    def route(
        self,
        nodes: ArrayLike,
        ids: ArrayLike | None = None,
        thresholds: ArrayLike | None = None,
        high: float | None = None,
    ) -> NDArray[Any]:
        """A wgnn_sheaf_decision for a token on each of the nodes. The ids count from 0 unless they are given."""
        places = whole_numbers(nodes, "token").ravel()
        tokens = np.zeros(len(places), TOKEN)
        tokens["node"] = places
        tokens["token_id"] = (
            np.arange(len(places)) if ids is None else shaped(whole_numbers(ids, "id"), places.shape, "ids")
        )
        limits = None if thresholds is None else shaped(floats(thresholds, "thresholds"), (3,), "thresholds")
        above = ffi.NULL if high is None else ffi.new("float *", high)
        call(lib.wgnn_sheaf_set_routing, self.handle, pointer("float", limits), above)
        call(lib.wgnn_sheaf_set_tokens, self.handle, pointer("wgnn_sheaf_token", tokens), len(tokens))
        return self._read("decisions", DECISION)

    def lanes(self) -> tuple[NDArray[np.uint32], Floats]:
        """The number of the last route's tokens in each lane, and the sum of their local energies."""
        lanes = self._read("lanes", [("count", "u4", 4), ("energy", "f4", 4)])[0]
        return lanes["count"], lanes["energy"]

    def summary(self) -> Summary:
        summary = ffi.new("wgnn_sheaf_summary *")
        call(lib.wgnn_sheaf_summarize, self._trusted_handle, summary)
        return report(Summary, summary)

    def above(self, threshold: float) -> NDArray[np.uint32]:
        """The edges whose energy is above the threshold, or is not finite."""
        edges, count = np.empty(self.edge_count, np.uint32), ffi.new("size_t *")
        call(lib.wgnn_sheaf_above, self._trusted_handle, threshold, pointer("uint32_t", edges), len(edges), count)
        return edges[: count[0]].copy()

    def scope_sums(self, labels: ArrayLike, count: int | None = None) -> Floats:
        """The energy under each label, given one for each edge."""
        scopes = shaped(whole_numbers(labels, "the label of edge"), (self.edge_count,), "labels")
        needed = int(scopes.max()) + 1 if scopes.size else 0
        sums = np.empty(needed if count is None else count, np.float32)
        call(
            lib.wgnn_sheaf_scope_sums,
            self._trusted_handle,
            pointer("uint32_t", scopes),
            pointer("float", sums),
            len(sums),
        )
        return sums

    def top(self, k: int) -> NDArray[Any]:
        """Records of the k worst edges: edge, source, target, rank, energy and share."""
        ranks = np.empty(min(k, self.edge_count), RANK)
        call(
            lib.wgnn_sheaf_top, self._trusted_handle, pointer("wgnn_sheaf_rank", ranks), len(ranks), ffi.new("size_t *")
        )
        return ranks

    def mask(self, threshold: float, capacity: int | None = None) -> Mask:
        """Keeps the edges whose energy is below the threshold, as the columns of one row."""
        return masks_of(self.device, (1, 1, self.edge_count), threshold, capacity, sheaf=self._trusted_handle)[0]

    def _solve(self, function: Any, *arguments: float, pinned: ArrayLike | None, tolerance: float, **more: Any) -> Any:
        if tolerance < 0:
            raise ValueError(f"tolerance is {tolerance}, expected one that is not negative")
        held = chosen(pinned, self.node_count, "pinned")
        flags = pointer("uint8_t", held)
        desc = descriptor("wgnn_sheaf_solve_desc", pinned=flags, tolerance=tolerance or -1, **more)
        solution = ffi.new("wgnn_sheaf_solution *")
        call(function, self._trusted_handle, *arguments, desc, solution)
        self._rounding.solved(held)
        self._check_rounding()
        return solution

    def diffuse(
        self, steps: int = 100, *, step: float | None = None, pinned: ArrayLike | None = None, tolerance: float = 1e-6
    ) -> Solution:
        """Steps down the gradient, by default safely, until the energy changes by less than the tolerance.

        pinned is a list of nodes, or a bool for each.
        """
        if steps < 1 or step == 0:
            raise ValueError(f"steps is {steps} and step is {step}, expected positive ones")
        found = self._solve(
            lib.wgnn_sheaf_diffuse, pinned=pinned, tolerance=tolerance, max_iterations=steps, step=step or 0
        )
        return report(Solution, found, converged=bool(found.converged))

    def extend(
        self,
        pinned: ArrayLike,
        *,
        tolerance: float = 1e-6,
        max_iterations: int | None = None,
        precondition: bool = True,
        ceiling: float | None = None,
        trusted: ArrayLike | None = None,
    ) -> Solution:
        """Minimises the energy over the nodes that are not pinned.

        With a ceiling, the most energy expected of a good edge, it discounts outliers, except among the trusted edges.
        """
        if (max_iterations is not None and max_iterations < 1) or (ceiling is None and trusted is not None):
            raise ValueError("max_iterations has to be positive, and trusted needs a ceiling")
        weights = None if ceiling is None else np.empty(self.edge_count, np.float32)
        found = self._solve(
            *((lib.wgnn_sheaf_extend,) if ceiling is None else (lib.wgnn_sheaf_extend_robustly, ceiling)),
            pinned=pinned,
            tolerance=tolerance,
            max_iterations=max_iterations or 0,
            no_preconditioner=not precondition,
            trusted=pointer("uint8_t", chosen(trusted, self.edge_count, "trusted")),
            final_weights=pointer("float", weights),
        )
        return report(Solution, found, converged=bool(found.converged), weights=weights)
