"""Lays states, edges and maps out as a wgnn_sheaf_desc."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wgnn._native import descriptor
from wgnn.sheaf._arguments import Floats, floats, pointer, reals, shaped, whole_numbers
from wgnn.sheaf._maps import Maps


def pack_states(states: ArrayLike | Sequence[ArrayLike]) -> tuple[NDArray[np.uint32], NDArray[Any]]:
    """The dimension of each node, and all the states as [rows] or [rows, channels], not yet narrowed."""
    if isinstance(states, (list, tuple)):
        parts = [np.atleast_1d(reals(state, "states")) for state in states]
        dimensions, rows = np.array([len(part) for part in parts]), np.concatenate(parts or [np.zeros(0, np.float32)])
    else:
        array = reals(np.asarray(states), "states")
        array = array.reshape(-1, 1) if array.ndim < 2 else array
        dimensions, rows = (
            np.full(len(array), array.shape[1]),
            array.reshape(len(array) * array.shape[1], *array.shape[2:]),
        )
    if rows.ndim > 2 or 0 in rows.shape[1:]:
        raise ValueError("a state has to be [dimension] or [dimension, channels], with at least one channel")
    return dimensions.astype(np.uint32), rows


@dataclass(frozen=True)
class Description:
    desc: Any  # A wgnn_sheaf_desc,
    alive: object  # and what it points to.
    ends: NDArray[np.uint32]
    edge_maps: NDArray[np.uint32] | None
    maps: Maps
    weights: Floats | None


def describe(
    dimensions: NDArray[np.uint32],
    rows: Floats,
    edges: ArrayLike,
    maps: Maps | Sequence[Maps],
    edge_maps: ArrayLike | None,
    weights: ArrayLike | None,
) -> Description:
    ends, joined = whole_numbers(edges, "edge"), Maps.join(maps)
    count = len(np.atleast_1d(ends))
    columns = {"dimensions": dimensions, "indices": joined.indices}
    ends, numbers = shaped(ends, (count, 2), "edges"), None
    columns["sources"], columns["targets"] = ends.T.copy()
    if edge_maps is None and len(joined) and count:
        if len(joined) != 2 * count:
            raise ValueError(f"without edge_maps each of the {count} edges needs two maps, but there are {len(joined)}")
        edge_maps = np.arange(2 * count, dtype=np.uint32).reshape(count, 2)
    if edge_maps is not None:
        numbers = shaped(whole_numbers(edge_maps, "the maps of edge", -1), (count, 2), "edge_maps")
        columns["source_maps"], columns["target_maps"] = numbers.T.copy()
    given = None if weights is None else shaped(floats(weights, "weights"), (count,), "weights")
    alive = {name: pointer("uint32_t", column) for name, column in columns.items()}
    alive |= {"states": pointer("float", rows), "weights": pointer("float", given)}
    alive |= {"maps": pointer("wgnn_sheaf_map", joined.table), "values": pointer("float", joined.values)}
    counts = {"map_count": len(joined), "value_count": joined.values.size, "index_count": joined.indices.size}
    channels = math.prod(rows.shape[1:]) if len(dimensions) or rows.ndim > 1 else 0
    desc = descriptor(
        "wgnn_sheaf_desc", node_count=len(dimensions), edge_count=count, channels=channels, **counts, **alive
    )
    return Description(desc, alive, ends, numbers, joined, given)
