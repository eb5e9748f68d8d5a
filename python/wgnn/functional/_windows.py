"""Operations that slide a window: convolutions, unfold and pooling."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, cast

from wgnn._native import c_string, lib
from wgnn.functional._call import (
    Array,
    Call,
    Like,
    Sizes,
    activation_fields,
    padding_fields,
    real,
    residual_fields,
    sizes,
)
from wgnn.tensor import Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Norm(NamedTuple):
    """A batch norm to fold into a convolution, in the order of batch_norm's arguments."""

    running_mean: Array
    running_var: Array
    weight: Array | None = None
    bias: Array | None = None
    eps: float = 1e-5


class ConvOptions(TypedDict, total=False):
    """What a convolution takes beyond PyTorch's arguments. It computes activation(norm(conv + bias) + residual)."""

    algorithm: str
    norm: Norm | None
    activation: str | None
    negative_slope: float
    residual: Array | None
    residual_after: bool  # Add the residual after the activation.
    out: Tensor | None


def _window(axes: int, stride: Sizes, padding: Sizes | str, dilation: Sizes) -> dict[str, Any]:
    fields = {"stride": sizes("stride", stride, axes), "dilation": sizes("dilation", dilation, axes)}
    if not isinstance(padding, str):
        return fields | padding_fields(padding, axes)
    if padding not in ("same", "valid"):
        raise ValueError(f"padding is {padding!r}, expected numbers, 'same' or 'valid'")
    return fields | ({"padding": lib.WGNN_PADDING_SAME_UPPER} if padding == "same" else {})


def conv_fields(
    axes: int, stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int, output_padding: Sizes | None = None
) -> dict[str, Any]:
    """With an output_padding, the convolution is transposed."""
    fields = _window(axes, stride, padding, dilation) | {"groups": sizes("groups", groups, 1)[0]}
    if output_padding is not None:
        fields |= {"transposed": True, "output_padding": sizes("output_padding", output_padding, axes, 0)}
    return fields


def _conv(
    axes: int,
    input: Array,
    weight: Array,
    bias: Array | None,
    geometry: tuple[Sizes, Sizes | str, Sizes, int, Sizes | None],
    *,
    algorithm: str = "auto",
    norm: Norm | None = None,
    activation: str | None = None,
    negative_slope: float = 0.01,
    residual: Array | None = None,
    residual_after: bool = False,
    out: Tensor | None = None,
) -> Any:
    fields = conv_fields(axes, *geometry) | activation_fields(activation, negative_slope)
    fields |= residual_fields(residual_after)
    norm = None if norm is None else Norm(*norm)
    statistics = dict(zip((f"norm.{name}" for name in Norm._fields), norm[:4], strict=False)) if norm else {}
    c = Call(input=input, weight=weight, bias=bias, residual=residual, out=out, **statistics)
    c.batch(axes + 2)
    if norm:
        fields |= {"mean": c.need("norm.running_mean", 1), "variance": c.need("norm.running_var", 1)}
        fields |= {"scale": c.get("norm.weight", 1), "shift": c.get("norm.bias", 1), "epsilon": real("eps", norm.eps)}
    fields |= {"w": c.need("weight", axes + 2), "bias": c.get("bias", 1), "residual": c.get("residual", axes + 2)}
    return c.run("conv", x=c.input, algorithm=c_string(algorithm), **fields)


def conv1d(
    input: Like,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    **options: Unpack[ConvOptions],
) -> Like:
    """Convolves [N, C, W] with a weight of [M, C / groups, kW]."""
    return cast(Like, _conv(1, input, weight, bias, (stride, padding, dilation, groups, None), **options))


def conv2d(
    input: Like,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    **options: Unpack[ConvOptions],
) -> Like:
    """Convolves [N, C, H, W] with a weight of [M, C / groups, kH, kW]."""
    return cast(Like, _conv(2, input, weight, bias, (stride, padding, dilation, groups, None), **options))


def conv3d(
    input: Like,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    **options: Unpack[ConvOptions],
) -> Like:
    """Convolves [N, C, D, H, W] with a weight of [M, C / groups, kD, kH, kW]."""
    return cast(Like, _conv(3, input, weight, bias, (stride, padding, dilation, groups, None), **options))


def conv_transpose2d(
    input: Like,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    **options: Unpack[ConvOptions],
) -> Like:
    """The transpose of conv2d, with a weight of [C, M / groups, kH, kW]."""
    return cast(Like, _conv(2, input, weight, bias, (stride, padding, dilation, groups, output_padding), **options))


def unfold(input: Like, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Like:
    """The windows of [N, C, H, W] as columns: [N, C * taps, positions]."""
    window = _window(2, stride, sizes("padding", padding, 2, 0), dilation)
    c = Call(input=input)
    c.batch(4)
    return cast(Like, c.run("unfold", x=c.input, kernel=sizes("kernel_size", kernel_size, 2), **window))


def max_pool_fields(
    kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> dict[str, Any]:
    kernel = sizes("kernel_size", kernel_size, 2)
    window = _window(2, kernel if stride is None else stride, padding, dilation)
    return window | {"kernel": kernel, "ceil_mode": bool(ceil_mode)}


def avg_pool_fields(
    kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool, count_include_pad: bool
) -> dict[str, Any]:
    mode = {"pooling": lib.WGNN_POOLING_AVERAGE, "exclude_padding": not count_include_pad}
    return max_pool_fields(kernel_size, stride, padding, 1, ceil_mode) | mode


def _pool(input: Array, out: Tensor | None, fields: dict[str, Any]) -> Any:
    c = Call(input=input, out=out)
    c.batch(4)
    return c.run("pool", x=c.input, **fields)


def max_pool2d(
    input: Like,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    out: Tensor | None = None,
) -> Like:
    """The largest value in each window of [N, C, H, W]."""
    return cast(Like, _pool(input, out, max_pool_fields(kernel_size, stride, padding, dilation, ceil_mode)))


def avg_pool2d(
    input: Like,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    out: Tensor | None = None,
) -> Like:
    """The mean of each window of [N, C, H, W]."""
    return cast(Like, _pool(input, out, avg_pool_fields(kernel_size, stride, padding, ceil_mode, count_include_pad)))
