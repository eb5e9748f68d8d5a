"""Sparse masks: the energies that lie below a threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wgnn._native import call, descriptor, lib
from wgnn.device import Device, default_device
from wgnn.sheaf._arguments import floats, pointer


@dataclass(frozen=True)
class Mask:
    """What was kept of one matrix: as CSR, as (row, column) pairs and as bits. The lists stop at the capacity."""

    count: int
    fraction: float
    row_starts: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    energies: NDArray[np.float32]
    pairs: NDArray[np.uint32]
    bits: NDArray[np.uint32]


def masks_of(
    device: Device, shape: tuple[int, ...], threshold: float, capacity: int | None, **source: Any
) -> list[Mask]:
    batch, rows, columns = shape
    if capacity is not None and capacity < 0:
        raise ValueError(f"capacity is {capacity}, expected a count")
    room = rows * columns if capacity is None else min(capacity, rows * columns)
    whole = {"counts": (), "row_starts": (rows + 1,), "bits": (-(-rows * columns // 32),)}
    whole |= {"kept_columns": (room,), "kept_pairs": (room, 2)}
    out: dict[str, NDArray[Any]] = {name: np.zeros((batch, *tail), np.uint32) for name, tail in whole.items()}
    out |= {"fractions": np.zeros(batch, np.float32), "kept_energies": np.zeros((batch, room), np.float32)}
    alive = {name: pointer("float" if array.dtype == np.float32 else "uint32_t", array) for name, array in out.items()}
    sizes = {"batch": batch, "rows": rows, "columns": columns, "capacity": room}
    call(
        lib.wgnn_sheaf_mask,
        device.handle,
        descriptor("wgnn_sheaf_mask_desc", threshold=threshold, **sizes, **source, **alive),
    )
    masks = []
    for i, count in enumerate(out["counts"].tolist()):
        kept_columns, energies, pairs = (out[f"kept_{name}"][i, :count] for name in ("columns", "energies", "pairs"))
        masks.append(
            Mask(count, float(out["fractions"][i]), out["row_starts"][i], kept_columns, energies, pairs, out["bits"][i])
        )
    return masks


def energy_masks(
    energies: ArrayLike,
    threshold: float,
    *,
    causal: bool = False,
    capacity: int | None = None,
    device: Device | None = None,
) -> list[Mask]:
    """For each matrix of energies [batch, rows, columns], keeps the finite entries below the threshold."""
    array = floats(energies, "energies")
    if array.ndim != 3:
        raise ValueError(f"energies has the shape {array.shape}, expected [batch, rows, columns]")
    return masks_of(
        device or default_device(), array.shape, threshold, capacity, energies=pointer("float", array), causal=causal
    )
