"""The gradients of wgnn.functional, under the names and argument order of torch.nn.grad.

A result is a NumPy array if grad_output is one, and stays on the device if grad_output is a wgnn.Tensor.
"""

from wgnn.grad._windows import (
    conv1d_input,
    conv1d_weight,
    conv2d_input,
    conv2d_weight,
    conv3d_input,
    conv3d_weight,
    conv_bias,
    conv_transpose2d_input,
    conv_transpose2d_weight,
)

__all__ = [
    "conv1d_input",
    "conv1d_weight",
    "conv2d_input",
    "conv2d_weight",
    "conv3d_input",
    "conv3d_weight",
    "conv_bias",
    "conv_transpose2d_input",
    "conv_transpose2d_weight",
]
