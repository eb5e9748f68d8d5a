"""What the plugin takes of a graph, and that the session then gives the CPU's results."""

import numpy as np
import onnx
import pytest
from decoders import TINY, Weights, build
from graphs import Graph, assert_close, oracle
from onnx import TensorProto, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail, InvalidArgument
from plugin_sessions import RELEASE, check, groups, left, session

import wgnn


def foreign(g, x):
    """A node that only the CPU's provider has."""
    return g.Scaler(x, scale=[0.5], offset=[0.25], domain="ai.onnx.ml")


def test_a_whole_model_at_any_size(backend):
    g = Graph()
    x = g.input(g.normal(1, 3, 8, 8), shape=["n", 3, "h", "w"])
    y = g.Relu(g.batch_norm(g.conv(x, 3, 4, 3), 4))
    y = g.Softmax(g.Reshape(y, g.Concat(g.Shape(y, end=1), [-1], axis=0)))
    made = check(g, backend, y)
    assert len(groups(made)) == 1 and not left(made)
    for shape in ((2, 3, 5, 7), (3, 3, 1, 4)):
        feeds = {x: g.normal(*shape)}
        assert_close(made.run(None, feeds), oracle(g.model(y), feeds))


def test_attributes_of_every_kind_and_an_old_opset(backend):
    g = Graph(opset=9)
    x = g.input(g.normal(3, 1, 4))
    states = g.RNN(
        x,
        g.normal(2, 2, 4),
        g.normal(2, 2, 2),
        hidden_size=2,
        direction="bidirectional",
        activations=["Relu", "LeakyRelu"],
        activation_alpha=[0.3, 0.3],
        activation_beta=[0.0, 0.0],
    )
    filled = g.ConstantOfShape(g.Shape(x), value=numpy_helper.from_array(np.float32([1.5])))
    padded = g.Pad(g.Clip(g.Mul(x, filled), min=-1.0, max=0.5), pads=[0, 0, 1, 0, 0, 2], mode="edge")
    assert not left(check(g, backend, states, g.Softmax(padded)))


def test_empty_scalar_and_integer_tensors(backend):
    g = Graph()
    outputs = [g.Neg(g.input(value)) for value in (np.zeros((0, 3), "f4"), np.float32(2), np.int64([2**40, -3]))]
    assert not left(check(g, backend, *outputs, g.Not(g.input([True, False, True]))))


def test_a_foreign_node_splits_a_model_in_two(backend):
    g = Graph()
    first = g.Relu(g.linear(g.input(g.normal(40, 32)), 32, 32))
    side = g.Tanh(first)
    weights = g.DequantizeLinear(g.random.integers(-99, 99, (32, 32), np.int8), np.float32(0.01))
    made = check(g, backend, g.Add(g.MatMul(foreign(g, first), weights), first), side)
    assert left(made) == {"Scaler": 1}
    assert sorted("DequantizeLinear" in group for group in groups(made)) == [False, True]
    assert all(("Tanh" in group) != ("DequantizeLinear" in group) for group in groups(made))


def test_light_work_between_foreign_nodes_stays_on_the_cpu(backend):
    g = Graph()
    x = g.input(g.normal(4, 8))
    for _ in range(3):
        x = foreign(g, g.Tanh(x))
    made = check(g, backend, g.Sigmoid(g.MatMul(x, g.normal(8, 8))))
    assert groups(made) == [["MatMul", "Sigmoid"]]


def test_of_many_groups_only_the_large_are_taken(backend):
    g = Graph()
    x = g.input(g.normal(64, 8), shape=[64, 8])
    for _ in range(12):
        x = foreign(g, g.Tanh(g.MatMul(x, g.normal(8, 8))))
    wide = g.MatMul(x, g.normal(8, 512))
    assert groups(check(g, backend, g.MatMul(wide, g.normal(512, 256)))) == [["MatMul", "MatMul"]]


def test_a_type_that_an_operator_refuses_after_a_foreign_node(backend):
    g = Graph()
    numbers = g.Cast(g.input(np.array([["1.5", "2"], ["3", "-4"]], object)), to=TensorProto.DOUBLE)
    assert left(check(g, backend, g.Cast(g.Softmax(numbers), to=TensorProto.FLOAT)))["Cast"] >= 1


@pytest.mark.parametrize("attribute", [{"qk_output": 1}, {"k_quant_type": "PER_TENSOR"}, {"causal": 0}])
def test_attributes_that_onnx_runtime_fills_in_have_to_keep_their_defaults(device, attribute):
    model = build("gqa", Weights(TINY))
    node = next(node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    node.attribute.append(onnx.helper.make_attribute(*next(iter(attribute.items()))))
    with pytest.raises(wgnn.Error, match=next(iter(attribute))):
        wgnn.Model(model.SerializeToString(), device)


def test_a_list_may_be_used_inside_but_not_given_out(backend):
    g = Graph()
    y = g.MatMul(g.input(g.normal(4, 8)), g.normal(8, 8))
    parts = g.SplitToSequence(y)
    assert not left(check(g, backend, g.ConcatFromSequence(parts, axis=1)))
    made = session(g.model(parts), backend)
    assert groups(made) == [["MatMul"]]
    assert_close(made.run(None, g.feeds)[0], oracle(g.model(parts), g.feeds)[0])


def test_a_default_that_a_run_replaces(backend):
    g = Graph()
    weights = g.input(g.normal(8, 8), "weights")
    g.weights.append(numpy_helper.from_array(g.normal(8, 8), weights))
    y = g.MatMul(g.input(g.normal(2, 8), "x"), weights)
    made = check(g, backend, y)
    assert_close(made.run(None, {"x": g.feeds["x"]}), oracle(g.model(y), {"x": g.feeds["x"]}))


def test_weights_in_a_file_beside_the_model(backend, tmp_path):
    g = Graph()
    model = g.model(g.linear(g.input(g.normal(2, 64)), 64, 64))
    wanted = oracle(model, g.feeds)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    made = session(tmp_path / "m.onnx", backend)
    assert not left(made)
    assert_close(made.run(None, g.feeds), wanted)


def branches(g, x, heavy, other=lambda g, x: g.Neg(x)):
    yes, no = Graph(prefix="yes"), Graph(prefix="no")
    taken = yes.MatMul(x, g.constant(g.normal(8, 8))) if heavy else yes.Relu(x)
    return {"then_branch": yes.graph(yes.Add(taken, yes.normal(8))), "else_branch": no.graph(other(no, x))}


def check_both_ways(g, backend, y):
    for condition in (True, False):
        g.feeds["condition"] = np.array(condition)
        made = check(g, backend, y)
    return made


def test_a_branch_within_a_group(backend):
    g = Graph()
    x = g.MatMul(g.input(g.normal(4, 8)), g.normal(8, 8))
    made = check_both_ways(g, backend, g.Tanh(g.If(g.input(True, "condition"), **branches(g, x, False))))
    assert groups(made) == [["If", "MatMul", "Tanh"]]


def test_a_heavy_branch_that_captures_an_input(backend):
    g = Graph()
    made = check_both_ways(g, backend, g.If(g.input(True, "condition"), **branches(g, g.input(g.normal(4, 8)), True)))
    assert not {"If", "MatMul", "Gemm"} & left(made).keys()
    assert RELEASE < (1, 27) or groups(made) == [["If"]]


def test_a_heavy_branch_beside_a_foreign_one(backend):
    g = Graph()
    y = g.If(g.input(True, "condition"), **branches(g, g.input(g.normal(4, 8)), True, foreign))
    g.Scaler("x1", scale=[1.0], offset=[0.0], domain="ai.onnx.ml")  # For the model to import that domain.
    assert left(check_both_ways(g, backend, y)).keys() == {"Scaler"}


@pytest.mark.parametrize("captures", [False, True])
def test_a_loop(backend, captures):
    g, body = Graph(), Graph(prefix="body")
    _, going, state = (body.input(value) for value in (np.int64(0), True, g.normal(4, 8)))
    weights = g.input(g.normal(8, 8)) if captures else body.normal(8, 8)
    result = body.Tanh(body.MatMul(state, weights))
    graph = body.graph(body.Identity(going), result, body.Neg(result))
    made = check(
        g, backend, *g.Loop(g.input(np.int64(3)), np.array(True), g.input(g.normal(4, 8)), body=graph, outputs=2)
    )
    assert "MatMul" not in left(made)
    assert (captures and RELEASE < (1, 27)) or groups(made) == [["Loop"]]


def test_a_bad_index_fails_the_run_and_not_the_session(backend):
    g = Graph()
    y = g.Gather(g.normal(5, 3), g.input(np.int64([4, 0]), "index"))
    made = session(g.model(y), backend)
    with pytest.raises(InvalidArgument, match="index"):
        made.run(None, {"index": np.int64([5, 0])})
    assert_close(made.run(None, g.feeds), oracle(g.model(y), g.feeds))


@pytest.mark.optional_features
def test_the_option_precision(backend):
    g = Graph()
    model = g.model(g.linear(g.input(g.normal(16, 64)), 64, 64))
    wanted = oracle(model, g.feeds)[0]
    errors = [np.abs(session(model, backend, precision=p).run(None, g.feeds)[0] - wanted).max() for p in ("f32", "f16")]
    assert errors[0] < 1e-5 < errors[1] < 2e-2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"precision": "f8"}, "precision is 'f8'"),
        ({"speed": "1"}, "no option 'speed'"),
        ({"adapter": "abacus"}, "no adapter matches"),
    ],
)
def test_a_wrong_option(backend, settings, cause):
    g = Graph()
    with pytest.raises((RuntimeError, InvalidArgument, EPFail), match=cause):
        session(g.model(g.Relu(g.input(g.normal(2)))), backend, **settings)


def read_value(path, port):
    if port.type.startswith("seq"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if port.type.startswith("optional"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


@pytest.mark.parametrize("name", ["strings", "sklearn_operators", "sequence_output", "optional_input"])
def test_models_that_are_not_for_a_gpu_alone(cases, backend, name):
    folder = cases / "host" / name
    made = session(folder / "model.onnx", backend)
    data = folder / "test_data_set_0"
    feeds = {port.name: read_value(data / f"input_{i}.pb", port) for i, port in enumerate(made.get_inputs())}
    for i, (port, got) in enumerate(zip(made.get_outputs(), made.run(None, feeds), strict=True)):
        wanted = read_value(data / f"output_{i}.pb", port)
        assert_close(*((got, wanted) if isinstance(wanted, list) else ([got], [wanted])))
