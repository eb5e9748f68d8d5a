"""The kernels under the names and argument order of torch.nn.functional.

A result is a NumPy array if the input is one, and stays on the device if the input is a wgnn.Tensor.
"""

from wgnn.functional._layers import (
    batch_norm,
    gelu,
    layer_norm,
    leaky_relu,
    linear,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    tanh,
)
from wgnn.functional._recurrent import gru, gru_cell, lstm, lstm_cell, rnn
from wgnn.functional._windows import Norm, avg_pool2d, conv1d, conv2d, conv3d, conv_transpose2d, max_pool2d, unfold

__all__ = [
    "Norm",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose2d",
    "gelu",
    "gru",
    "gru_cell",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "lstm",
    "lstm_cell",
    "max_pool2d",
    "relu",
    "rnn",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
    "unfold",
]
