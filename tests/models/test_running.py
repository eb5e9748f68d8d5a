"""Runs: their inputs, the plans that they reuse, control flow, state and f16."""

import numpy as np
import pytest
from graphs import Graph, assert_close, counter, oracle, session
from onnx import TensorProto, helper

import wgnn


@pytest.fixture
def dense(device):
    g = Graph()
    x = g.input(g.normal(2, 4), "x", ["n", 4])
    return g.load(device, g.Add(g.MatMul(x, g.normal(4, 4), name="product"), g.input(g.normal(4), "b")))


X, B = np.ones((2, 4), np.float32), np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({"x": X}, "input 'b' is missing"),
        ({"x": X, "c": B}, "no input 'c'; it takes 'x', 'b'"),
        ([X, B, B], "3 inputs are given but the model takes 2"),
        ([X.astype(np.int32), B], "input 'x' is int32 but the model takes float32"),
        ([B, B], r"input 'x' has the shape \[4\] but the model takes 2 axes"),
        ([X.T, B], r"input 'x' has the shape \[4, 2\], but .*: axis 1 is 2, not 4\."),
    ],
)
def test_wrong_input_is_named_and_harms_nothing(dense, feeds, words):
    before = dense.run([X, B])
    with pytest.raises(wgnn.Error, match=words):
        dense.run(feeds)
    assert_close(dense.run({"b": B, "x": X}), before, 0)


def test_replay_needs_a_run(dense):
    with pytest.raises(wgnn.Error, match="no successful run"):
        dense.replay()


def test_initializer_that_is_an_input_is_optional(device):
    g = Graph()
    offset = g.input(B, g.constant(2 * B))
    model = g.load(device, g.Add(g.input(X, "x"), offset))
    assert [(port.name, port.optional) for port in model.inputs] == [("x", False), (offset, True)]
    assert [model.run(feeds)[0][0, 0] for feeds in ([X], {"x": X, offset: 5 * B}, [X])] == [3, 6, 3]


def test_shapes_seen_before_allocate_nothing(device, dense):
    for _ in range(2):
        before = counter(device, "BUFFERS"), counter(device, "PIPELINES")
        for rows in (2, 0, 5):
            assert dense.run([np.ones((rows, 4), np.float32), B])[0].shape == (rows, 4)
    assert (counter(device, "BUFFERS"), counter(device, "PIPELINES")) == before


def test_many_shapes_leave_memory_bounded(device, dense):
    held = []
    for rows in range(1300, 1000, -1):
        dense.run([np.ones((rows, 4), np.float32), B])
        held.append(counter(device, "BYTES"))
    assert max(held[100:]) <= max(held[:100])


def test_memory_limit_is_an_error_that_the_model_survives(backend):
    g = Graph()
    with wgnn.Device(backend=backend, memory_limit=32 << 20) as small:
        model = g.load(small, g.Relu(g.input(B)))
        with pytest.raises(wgnn.Error, match="memory") as failure:
            model.run([np.ones(6 << 20, np.float32)])
        assert failure.value.status == wgnn.lib.WGNN_OUT_OF_MEMORY
        assert model.run([-B])[0].tolist() == [0] * 4


def test_earlier_shapes_make_way_and_the_state_moves_once(backend):
    g = Graph()
    x = g.input(B, "x")
    count = g.Add(g.input(B[:1], "count"), 1.0)
    with wgnn.Device(backend=backend, memory_limit=32 << 20) as small:
        model = g.load(small, g.Add(x, count), count)
        model.bind_state("count", count)
        for turn in range(4):  # Each takes 20 MiB.
            feeds = {"x": np.zeros((5 << 19) + turn, np.float32)} | ({} if turn else {"count": np.float32([0])})
            assert np.unique(model.run(feeds)[0]).tolist() == [turn + 1]


def test_values_that_steer_choose_the_plan(device):
    g, inner = Graph(), [Graph(prefix="then"), Graph(prefix="else")]
    x = g.Tanh(g.input(g.normal(2, 6), "x"))
    shaped = g.Reshape(x, g.Abs(g.input([3, 4], "shape")))
    branches = {"then_branch": inner[0].graph(inner[0].Neg(shaped)), "else_branch": inner[1].graph(inner[1].Exp(x))}
    y = g.If(g.Greater(g.ReduceSum(x, keepdims=0), 0.0), **branches)
    model, reference = g.load(device, y, x), session(g.model(y, x))
    for lap in range(2):
        before = counter(device, "BUFFERS"), counter(device, "READBACKS")
        for sign, shape in [(1, [3, 4]), (-1, [3, 4]), (1, [12, 1])]:
            feeds = {"x": sign * abs(g.normal(2, 6)), "shape": np.array(shape)}
            assert_close(model.run(feeds), reference.run(None, feeds))
        assert not lap or counter(device, "BUFFERS") == before[0]


def doubling(g, limit):
    """Doubles x, and collects it, until its sum passes the limit."""
    body = Graph(prefix="body")
    step, _, carried = body.input(0), body.input(True), body.input(B)
    doubled = body.Add(body.Mul(carried, 2.0), g.Abs(g.input(B / 8, "offset")))
    more = body.Less(body.ReduceSum(doubled, keepdims=0), limit)
    collected = body.Add(doubled, body.Cast(step, to=1))
    return g.Loop(g.input(50, "most"), True, g.input(B, "x"), body=body.graph(more, doubled, collected), outputs=2)


def test_loop_ends_when_its_data_says(device):
    g = Graph()
    outputs = doubling(g, 100.0)
    model, reference = g.load(device, *outputs), session(g.model(*outputs))
    for start, most in [(1, 50), (0.01, 50), (30, 50), (1, 2), (1, 50)]:
        feeds = g.feeds | {"x": np.float32(start) * B, "most": np.array(most)}
        assert_close(model.run(feeds), reference.run(None, feeds))


@pytest.mark.parametrize("declared", [[2, 3], [None, 3], []])
def test_loop_without_trips_gives_what_its_body_declares(device, declared):
    g, body = Graph(), Graph(prefix="body")
    x = np.ones([size or 2 for size in declared], np.int64)
    _, more, carried = body.input(0), body.input(True), body.input(x)
    inner = body.graph(body.Identity(more), body.Identity(carried))
    inner.node.append(helper.make_node("Neg", [carried], ["item"]))
    inner.output.append(helper.make_tensor_value_info("item", TensorProto.INT64, declared))
    g.check(device, *g.Loop(g.input(0), True, g.input(x), body=inner, outputs=2))


def test_list_that_a_loop_builds(device):
    g, body = Graph(), Graph(prefix="body")
    rows = g.SplitToSequence(g.Tanh(g.input(g.normal(5, 3))), keepdims=0)
    step, _ = body.input(0), body.input(True)
    body.inputs.append(helper.make_tensor_sequence_value_info("list", 1, None))
    row = body.Abs(body.SequenceAt(rows, step))
    more = body.Greater(body.ReduceSum(row, keepdims=0), 0.0)
    built = g.Loop(
        g.SequenceLength(rows), True, g.SequenceEmpty(), body=body.graph(more, body.SequenceInsert("list", row, 0))
    )
    parts = g.SequenceErase(g.SplitToSequence(g.ConcatFromSequence(built, axis=-1, new_axis=1), 2, axis=1), -2)
    g.check(device, g.ConcatFromSequence(parts, axis=1))
    for misuse in (rows, g.Neg(rows)):
        with pytest.raises(wgnn.Error, match="a sequence stands where a tensor is needed"):
            g.load(device, misuse).run(g.feeds)


def test_state_stays_on_the_device_and_may_grow(device):
    g = Graph()
    longer = g.Concat(g.input(B[:0], "past"), g.input(B[:1], "x"), axis=0)
    model = g.load(device, g.ReduceSum(longer), longer)
    model.bind_state("past", longer)
    with pytest.raises(wgnn.Error, match="input 'past' is missing"):
        model.run({"x": B[:1]})
    for _ in range(2):
        sums = [model.run({"x": B[:1], "past": B[:0]})[0]] + [model.run({"x": n * B[:1]})[0] for n in (2, 3, 4)]
        assert np.concatenate(sums).tolist() == [1, 3, 6, 10]
    model.bind_state("past", None)
    assert model.run([B, B[:1]])[1].shape == (5,)
    with pytest.raises(wgnn.Error, match="no output 'future'"):
        model.bind_state("past", "future")


def overflowing():
    """The layer 'grow' passes 65504, and 'shrink' comes back."""
    g = Graph()
    x = g.MatMul(g.input(g.normal(8, 8)), g.normal(8, 8), name="first")
    x = g.Relu(g.MatMul(x, g.normal(8, 8, scale=2e4), name="grow"))
    return g, g.MatMul(x, g.normal(8, 8, scale=1e-3), name="shrink")


@pytest.fixture
def f16_device(device):
    if not device.adapter.has_f16:
        pytest.skip("the adapter has no f16")
    return device


def test_check_names_the_layer_that_overflows(f16_device):
    g, y = overflowing()
    rows = g.load(f16_device, y).check(g.feeds)
    assert [(row.layer, row.overflows > 0, row.output) for row in rows] == [
        ("first", False, False),
        ("grow", True, False),
        ("shrink", True, False),
        (y, True, True),
    ]
    assert 1e-5 < rows[0].error < 5e-3 and rows[1].largest > 65504
    model = g.load(f16_device, y, precision="f16", f32_layers=["gr*", y])
    assert_close(model.run(g.feeds), oracle(g.model(y), g.feeds), 1e-2)
    with pytest.raises(wgnn.Error, match="no layer 'grew'"):
        g.load(f16_device, y, f32_layers=["grew"])


def test_check_command(cli, f16_device, backend, tmp_path):
    g, y = overflowing()
    (tmp_path / "net.onnx").write_bytes(g.model(y).SerializeToString())
    np.save(tmp_path / "x.npy", g.feeds["x0"])
    command = ["check", tmp_path / "net.onnx", "--backend", backend, "-i", tmp_path / "x.npy"]
    assert "layer 'grow' overflows" in cli(*command, status=1).stderr
    command += ["--keep-f32", "grow", "shrink"]
    assert "f16 is sound" in cli(*command).stdout
    assert "layer 'first' is the first to drift" in cli(*command, "--tolerance", "1e-6", status=1).stderr


def test_f16_model_runs_on_an_adapter_without_f16(backend):
    g = Graph()
    y = g.Relu(g.MatMul(g.input(g.normal(3, 4).astype(np.float16)), g.normal(4, 1100).astype(np.float16)))
    with wgnn.Device(backend=backend, baseline=True) as plain:
        g.check(plain, y, tolerance=2e-3)


def test_terabyte_is_refused_without_being_allocated(device):
    g = Graph()
    y = g.Add(g.ConstantOfShape([1 << 19, 1 << 19]), g.input(np.float32(1)))
    with pytest.raises(wgnn.Error, match=r"\[524288, 524288\] is over the limit"):
        g.load(device, y).run(g.feeds)


def test_endless_loop_is_refused(device):
    g, body = Graph(), Graph(prefix="body")
    _, more, carried = body.input(0), body.input(True), body.input(B)
    y = g.Loop("", True, g.input(B), body=body.graph(body.Identity(more), body.Neg(carried)))
    with pytest.raises(wgnn.Error, match="limit of 10000 iterations"):
        g.load(device, y).run(g.feeds)


def test_long_chain_does_not_exhaust_the_stack(device):
    g = Graph()
    y = g.input(B)
    for _ in range(10000):
        y = g.Neg(g.Add(y, 0.25))
    g.nodes.reverse()
    assert g.load(device, y).run(g.feeds)[0].tolist() == [1] * 4
