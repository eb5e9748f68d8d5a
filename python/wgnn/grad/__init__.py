"""The gradients of wgnn.functional, under the names and argument order of torch.nn.grad, and the steps of optimisers.

A result is a NumPy array if grad_output is one, and stays on the device if grad_output is a wgnn.Tensor.
"""

from wgnn.grad._layers import (
    activation_input,
    batch_norm,
    cross_entropy,
    layer_norm,
    linear,
    log_softmax_input,
    softmax_input,
)
from wgnn.grad._recurrent import gru, lstm, rnn
from wgnn.grad._training import adamw_step, dropout, sgd_step
from wgnn.grad._windows import (
    avg_pool2d_input,
    conv1d_input,
    conv1d_weight,
    conv2d_input,
    conv2d_weight,
    conv3d_input,
    conv3d_weight,
    conv_bias,
    conv_transpose2d_input,
    conv_transpose2d_weight,
    max_pool2d_input,
)

__all__ = [
    "activation_input",
    "adamw_step",
    "avg_pool2d_input",
    "batch_norm",
    "conv1d_input",
    "conv1d_weight",
    "conv2d_input",
    "conv2d_weight",
    "conv3d_input",
    "conv3d_weight",
    "conv_bias",
    "conv_transpose2d_input",
    "conv_transpose2d_weight",
    "cross_entropy",
    "dropout",
    "gru",
    "layer_norm",
    "linear",
    "log_softmax_input",
    "lstm",
    "max_pool2d_input",
    "rnn",
    "sgd_step",
    "softmax_input",
]
