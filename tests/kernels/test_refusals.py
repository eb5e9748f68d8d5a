"""Wrong calls are refused with their cause, and write nothing."""

import numpy as np
import pytest
from guarded import Tensor

import wgnn
from wgnn._native import lib

# A right call of each kernel. A tuple stands for a tensor of that shape.
RIGHT = {
    "activate": {"x": (2, 3), "y": (2, 3)},
    "add_bias": {"x": (2, 3), "bias": (3,), "y": (2, 3)},
    "conv": {"x": (1, 4, 5), "w": (6, 4, 3), "y": (1, 6, 3)},
    "unfold": {"x": (1, 2, 5), "kernel": [3], "y": (1, 6, 3)},
    "pool": {"x": (1, 2, 6), "kernel": [3], "y": (1, 2, 2)},
    "batch_norm": {"x": (2, 3), "running_mean": (3,), "running_variance": (3,), "y": (2, 3)},
    "layer_norm": {"x": (2, 3), "y": (2, 3)},
    "softmax": {"x": (2, 3), "y": (2, 3)},
    "gemm": {"a": (2, 3), "b": (3, 4), "y": (2, 4)},
    "gemm_backward": {"a": (2, 3), "b": (3, 4), "dy": (2, 4), "da": (2, 3)},
    "rnn": {"x": (5, 2, 3), "input_weights": [(8, 3)], "hidden_weights": [(8, 2)], "y": (5, 2, 2)},
}
HUGE = 2**63 - 1

WRONG = [
    ("activate", {"y": (3, 2)}, "y has the shape [3, 2], expected [2, 3]"),
    ("activate", {"activation": 8}, "there is no activation 8"),
    ("activate", {"alpha": np.nan}, "alpha is nan"),
    ("add_bias", {"bias": (2,)}, "bias has the shape [2], expected [3]"),
    ("add_bias", {"x": (3,)}, "expected 2 to 8 axes"),
    ("conv", {"x": (4, 5)}, "expected 3 to 5 axes"),
    ("conv", {"w": (6, 4, 3, 3)}, "w has the shape [6, 4, 3, 3], expected 3 axes"),
    ("conv", {"w": (6, 3, 3)}, "x has 4 channels"),
    ("conv", {"transposed": True}, "x has 4 channels"),
    ("conv", {"groups": 4}, "4 groups do not divide"),
    ("conv", {"groups": -1}, "-1 groups"),
    ("conv", {"w": (6, 4, 0)}, "the kernel size of spatial axis 0 is 0"),
    ("conv", {"w": (6, 4, 6)}, "the kernel spans 6 but the padded input has only 5"),
    ("conv", {"stride": [-1]}, "the stride of spatial axis 0 is -1"),
    ("conv", {"stride": [1, 2]}, "stride[1] is set, but x has no such spatial axis"),
    ("conv", {"dilation": [HUGE], "padding": "same_upper"}, "the dilation of spatial axis 0"),
    ("conv", {"pad_before": [HUGE]}, "the padding of spatial axis 0"),
    ("conv", {"pad_after": [1], "padding": "same_upper"}, "the padding is not explicit"),
    ("conv", {"padding": 3}, "there is no padding 3"),
    ("conv", {"output_padding": [1]}, "the convolution is not transposed"),
    ("conv", {"w": (4, 6, 3), "transposed": True, "output_padding": [1]}, "the output padding of spatial axis 0 is 1"),
    ("conv", {"w": (4, 6, 1), "transposed": True, "stride": [2], "padding": "same_upper"}, "less than the stride"),
    ("conv", {"algorithm": "magic"}, "there is no algorithm 'magic'"),
    ("conv", {"bias": (4,)}, "bias has the shape [4], expected [6]"),
    ("conv", {"scale": (6,), "mean": (6,)}, "needs both a mean and a variance"),
    ("conv", {"residual": (1, 6, 1)}, "residual has the shape [1, 6, 1]"),
    ("conv", {"residual_order": 2}, "there is no residual order 2"),
    ("conv", {"y": (1, 6, 4)}, "y has the shape [1, 6, 4], expected [1, 6, 3]"),
    ("unfold", {"kernel": [0]}, "the kernel size of spatial axis 0 is 0"),
    ("unfold", {"x": (1, 2, 5, 5, 5), "kernel": [3] * 3, "pad_after": [2**30] * 3}, "overflows"),
    ("unfold", {"y": (1, 3, 6)}, "expected [1, 6, 3]"),
    ("pool", {"kernel": [7]}, "the kernel spans 7"),
    ("pool", {"pad_after": [2]}, "over half of the window"),
    ("pool", {"pooling": 2}, "there is no pooling 2"),
    ("pool", {"stride": [1]}, "expected [1, 2, 4]"),
    ("batch_norm", {"running_mean": (2,)}, "running_mean has the shape [2], expected [3]"),
    ("batch_norm", {"batch_mean": (3,)}, "training only"),
    ("batch_norm", {"epsilon": -1}, "epsilon is -1"),
    ("batch_norm", {"training": True, "momentum": 1.5}, "the momentum is 1.5"),
    ("batch_norm", {"training": True, "x": (1, 3), "y": (1, 3)}, "more than one value for each channel"),
    ("layer_norm", {"axes": 3}, "cannot be normalised over 3 axes"),
    ("layer_norm", {"scale": (2, 3)}, "scale has the shape [2, 3], expected [3]"),
    ("softmax", {"axis": -3}, "no axis -3"),
    ("gemm", {"b": (5, 4)}, "a has 3 columns but b has 5 rows"),
    ("gemm", {"transpose_b": True}, "a has 3 columns but b has 4 columns"),
    ("gemm", {"a": (2, 2, 3), "b": (3, 3, 4)}, "their batches differ"),
    ("gemm", {"a": (3,)}, "expected 2 to 8 axes"),
    ("gemm", {"bias": (2,)}, "bias has the shape [2], expected [4]"),
    ("gemm", {"reserved": 1}, "reserved"),
    ("gemm_backward", {"dy": (4, 2)}, "dy has the shape [4, 2], expected [2, 4]"),
    ("gemm_backward", {"db": (4, 3)}, "db has the shape [4, 3], expected [3, 4]"),
    ("rnn", {"cell": "gru"}, "hidden_weights has the shape [8, 2], expected [6, 2]"),
    ("rnn", {"input_weights": [(8, 4)]}, "input_weights has the shape [8, 4], expected [8, 3]"),
    ("rnn", {"direction": "both"}, "the weights of the second direction are NULL"),
    ("rnn", {"input_bias": [(8,), (8,)]}, "weights for a second direction"),
    ("rnn", {"initial_h": (5, 2)}, "initial_h has the shape [5, 2], expected [2, 2]"),
    ("rnn", {"lengths": (2,)}, "lengths is float32, and has to be int32"),
    ("rnn", {"scale": (2,)}, "need layer_norm"),
    ("rnn", {"cell": 5}, "there is no cell 5"),
]


def materialise(gpu, value):
    if isinstance(value, list):
        return [materialise(gpu, item) for item in value]
    return gpu.random(value, mean=2) if isinstance(value, tuple) else value


def refused(gpu, kernel, changes, words):
    fields = {name: materialise(gpu, value) for name, value in (RIGHT[kernel] | changes).items()}
    pipelines = gpu.device.counter("pipelines")
    with pytest.raises(wgnn.Error) as refusal:
        gpu.call(kernel, **fields)
    assert str(refusal.value).startswith(f"wgnn_{kernel}: ")
    assert words in str(refusal.value)
    assert refusal.value.status in (lib.WGNN_INVALID, lib.WGNN_UNSUPPORTED)
    assert gpu.device.counter("pipelines") == pipelines
    for tensor in fields.values():
        if isinstance(tensor, Tensor):
            assert (tensor.read() == tensor.values).all()


@pytest.mark.parametrize(("kernel", "changes", "words"), WRONG)
def test_wrong_field(gpu, kernel, changes, words):
    refused(gpu, kernel, changes, words)


@pytest.mark.parametrize("kernel", RIGHT)
def test_missing_integer_packed_and_overlapping_tensors(gpu, kernel):
    tensors = {name: shape for name, shape in RIGHT[kernel].items() if isinstance(shape, tuple)}
    first, *_, output = tensors
    for name, shape in tensors.items():
        refused(gpu, kernel, {name: None}, "is NULL")
        refused(gpu, kernel, {name: gpu.random(shape, dtype=np.int32)}, f"{name} is int32")
    refused(gpu, kernel, {output: gpu.random(tensors[output]).packed()}, f"{output} is packed")
    if tensors[first] != tensors[output] or kernel == "gemm_backward":
        both = gpu.random(tensors[first])
        refused(gpu, kernel, {first: both, output: both}, f"{output} overlaps {first}")
