"""The gradients of convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from wgnn.functional._call import Array, Like, Sizes
from wgnn.functional._windows import avg_pool_fields, conv_fields, max_pool_fields
from wgnn.grad._call import Backward, Into, shape_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _input(size: Sequence[int], weight: Array, grad_output: Array, geometry: dict[str, Any], into: Into) -> Any:
    c, rank = Backward(grad_output, weight=weight, **into), 2 + len(geometry["stride"])
    shape = shape_of("input_size", size, rank)
    return c.one("conv", "dx", shape, c.need("grad_output", rank).layout, w=c.need("weight", rank), **geometry)


def _weight(input: Array, size: Sequence[int], grad_output: Array, geometry: dict[str, Any], into: Into) -> Any:
    c, rank = Backward(grad_output, input=input, **into), 2 + len(geometry["stride"])
    c.need("grad_output", rank)
    return c.one("conv", "dw", shape_of("weight_size", size, rank), x=c.need("input", rank), **geometry)


class _Conv(NamedTuple):
    """The gradients of a convolution along so many axes."""

    axes: int

    def input(
        self,
        input_size: Sequence[int],
        weight: Array,
        grad_output: Like,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        **into: Unpack[Into],
    ) -> Like:
        geometry = conv_fields(self.axes, stride, padding, dilation, groups)
        return cast(Like, _input(input_size, weight, grad_output, geometry, into))

    def weight(
        self,
        input: Array,
        weight_size: Sequence[int],
        grad_output: Like,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        **into: Unpack[Into],
    ) -> Like:
        geometry = conv_fields(self.axes, stride, padding, dilation, groups)
        return cast(Like, _weight(input, weight_size, grad_output, geometry, into))


conv1d_input, conv1d_weight = _Conv(1).input, _Conv(1).weight
conv2d_input, conv2d_weight = _Conv(2).input, _Conv(2).weight
conv3d_input, conv3d_weight = _Conv(3).input, _Conv(3).weight


def conv_transpose2d_input(
    input_size: Sequence[int],
    weight: Array,
    grad_output: Like,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    **into: Unpack[Into],
) -> Like:
    geometry = conv_fields(2, stride, padding, dilation, groups, output_padding)
    return cast(Like, _input(input_size, weight, grad_output, geometry, into))


def conv_transpose2d_weight(
    input: Array,
    weight_size: Sequence[int],
    grad_output: Like,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    **into: Unpack[Into],
) -> Like:
    geometry = conv_fields(2, stride, padding, dilation, groups, output_padding)
    return cast(Like, _weight(input, weight_size, grad_output, geometry, into))


def conv_bias(grad_output: Like, **into: Unpack[Into]) -> Like:
    """Of a convolution of any kind."""
    c = Backward(grad_output, **into)
    return cast(Like, c.one("conv", "dbias", c.need("grad_output", 3, 4, 5).shape[1:2]))


def max_pool2d_input(
    input: Array,
    grad_output: Like,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    **into: Unpack[Into],
) -> Like:
    fields = max_pool_fields(kernel_size, stride, padding, dilation, ceil_mode)
    c = Backward(grad_output, input=input, **into)
    x = c.need("input", 4)
    return cast(Like, c.one("pool", "dx", x.shape, x.layout, x=x, **fields))


def avg_pool2d_input(
    input_size: Sequence[int],
    grad_output: Like,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    **into: Unpack[Into],
) -> Like:
    fields = avg_pool_fields(kernel_size, stride, padding, ceil_mode, count_include_pad)
    c = Backward(grad_output, **into)
    return cast(Like, c.one("pool", "dx", shape_of("input_size", input_size, 4), c.input.layout, **fields))
