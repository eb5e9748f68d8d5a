"""Weights and intermediate tensors that pass the adapter's limit on a binding are computed in pieces."""

import numpy as np
import pytest
from graphs import Graph, assert_close, oracle
from onnx import TensorProto
from test_quantised import MICROSOFT

import wgnn

ROWS, WIDTH = 65601, 512  # As floats, just over WebGPU's default of 128 MiB.


@pytest.fixture(scope="module")
def modest(backend):
    with wgnn.Device(backend=backend, baseline=True) as opened:
        yield opened


@pytest.mark.parametrize(("dtype", "transposed"), [(np.float32, False), (np.float32, True), (np.float16, True)])
def test_embedding_table_and_its_projection(modest, dtype, transposed):
    g = Graph()
    table = np.resize(g.normal(100003).astype(dtype), (ROWS, WIDTH))
    tokens = np.array([[0, ROWS - 1, 65535, 65536, -2, 40000]])
    weights = g.constant(np.ascontiguousarray(table.T) if transposed else table)
    other = g.Transpose(weights)
    x = g.Gather(other if transposed else weights, g.input(tokens))
    model = g.load(modest, x, g.MatMul(g.Slice(x, [1], [2], [1]), weights if transposed else other))
    wanted = table[tokens[:, 1:2]].astype(np.float32) @ table.T.astype(np.float32)
    assert_close(model.run([tokens]), [table[tokens], wanted.astype(dtype)], 1e-3 if dtype == np.float16 else 1e-5)
    with pytest.raises(wgnn.Error, match=r"Gather.*out of range"):
        model.run([np.full_like(tokens, ROWS if transposed else -ROWS - 1)])


def test_packed_weights(modest):
    g = Graph()
    codes = np.resize(g.random.integers(0, 256, 100003, np.uint8), (4 * ROWS, WIDTH))
    scales, tokens = np.resize(g.normal(1009, scale=0.01), (4 * ROWS, 2)), np.array([4 * ROWS - 1, 3])
    parts, sizes = [g.constant(codes), g.constant(scales)], {"bits": 8, "block_size": 256, **MICROSOFT}
    x = g.GatherBlockQuantized(parts[0], g.input(tokens), parts[1], **sizes)
    before, model = modest.counter("bytes"), g.load(modest, g.MatMulNBits(x, *parts, K=WIDTH, N=4 * ROWS, **sizes))
    (got,) = model.run([tokens])
    assert modest.counter("bytes") - before < 1.2 * codes.nbytes
    some = np.r_[0 : 4 * ROWS : 97, tokens]
    values = (codes[some] - np.float32(128)) * scales[some].repeat(256, 1)
    assert_close([got[:, some]], [values[-2:] @ values.T])


def test_intermediate_tensor(modest):
    g = Graph()
    a, b = g.normal(1, ROWS, 1), g.normal(WIDTH)
    large = g.Mul(g.input(a), g.input(b))
    row = g.Cast(g.Slice(g.Add(large, large), [ROWS - 2], [ROWS], [1]), to=TensorProto.FLOAT)
    got = g.load(modest, g.ReduceMax(g.Transpose(large, perm=[2, 1, 0]), axes=[1]), row).run(g.feeds)
    assert_close(got, [(a * b).max(1).reshape(WIDTH, 1, 1), 2 * a[:, -2:] * b])


def test_pieces_of_a_sum_of_convolutions_that_are_merged(modest):
    g = Graph()
    x = g.Relu(g.input(g.normal(2, 8, 520, 520)))
    y = g.Add(*(g.conv(x, 8, 256, bias=False, strides=[2, 2]) for _ in range(2)))
    y = g.GlobalMaxPool(g.Relu(y))
    assert_close(g.load(modest, y).run(g.feeds), oracle(g.model(y), g.feeds))


def test_outside_case(cli, backend, cases):
    cli("test", cases / "reported" / "binding_over_128mib", env={"WGNN_BACKEND": backend, "WGNN_BASELINE": "1"})
