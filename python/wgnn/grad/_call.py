"""Makes the outputs of a backward call, or takes them from the caller."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from wgnn.functional._call import Array, Call, sizes
from wgnn.tensor import Tensor


class Into(TypedDict, total=False):
    """Where a gradient goes, if not into a new array of grad_output's type."""

    out: Tensor | None
    accumulate: bool  # Add to out rather than overwrite it.


class Backward(Call):
    def __init__(
        self, grad_output: Array, *, out: Tensor | None = None, accumulate: bool = False, **arrays: Array | None
    ) -> None:
        if accumulate and out is None:
            raise ValueError("accumulate needs out")
        super().__init__(grad_output=grad_output, out=out, **arrays)
        self._accumulate = bool(accumulate)

    def one(self, kernel: str, field: str, shape: Sequence[int], layout: str = "nchw", /, **fields: Any) -> Any:
        """Calls a kernel for the one gradient that is named `field` there."""
        gradient = self.get("out") or self.new(shape, layout)
        if gradient.shape != tuple(shape):
            raise ValueError(f"out has the shape {gradient.shape}, expected {tuple(shape)}")
        self.start(f"{kernel}_backward", dy=self.input, accumulate=self._accumulate, **{field: gradient}, **fields)
        return self.result(gradient)

    def several(self, kernel: str, gradients: dict[str, Tensor], /, **fields: Any) -> Any:
        self.start(f"{kernel}_backward", dy=self.input, **gradients, **fields)
        return tuple(self.result(gradient) for gradient in gradients.values())

    def like(self, name: str) -> Tensor:
        """For the gradient of that argument, in its type and layout."""
        tensor = self.need(name)
        return Tensor.empty(tensor.shape, self.device, dtype=tensor.dtype, layout=tensor.layout)

    def like_weight(self, shape: Sequence[int]) -> Tensor:
        """For the gradient of a vector, in the type of the weight if there is one."""
        return Tensor.empty(shape, self.device, dtype=(self.get("weight") or self.input).dtype)


def shape_of(name: str, size: Sequence[int], rank: int) -> list[int]:
    if np.shape(size) != (rank,):
        raise ValueError(f"{name} is {size!r}, expected {rank} sizes")
    return sizes(name, size, rank, 0)
