"""Small models that ask for too much. GREEDY gives each one's builder, and the words that name the limit it passes."""

import numpy as np
from graphs import Graph
from onnx import TensorProto, helper

ELEMENTS = "limit of 2147483647 elements"
AXES = "limit of 8"
NODES = "limit of 250000 nodes"
NESTING = "limit of 32"
TRIPS = "limit of 10000 iterations"
OPERATIONS = "limit of 500000 operations"
PLANNING = "limit of 256 MiB of host memory"
FOLDING = "limit of 16777216 values computed on the host"
STEERING = "limit of 65536"
DISPATCHES = "limit of 1000000 dispatches"
MEMORY = r"out of \w+ memory: \d+ bytes are needed.* limit of \d+"

GREEDY = {}
MEGA, TERA = 1 << 20, 1 << 40
SIDE = 1 << 25  # Floats that any adapter can bind.


def greedy(words):
    def register(build):
        GREEDY[build.__name__] = build, words
        return build

    return register


def ones(g, *shape):
    return g.ConstantOfShape(list(shape), value=helper.make_tensor("", TensorProto.FLOAT, [1], [1]))


def loop(g, trips, step, *carried):
    """step(body, trip, *carried) gives the values to carry on, and then those to collect."""
    body = Graph(prefix=f"{g.prefix}{len(g.nodes)}b")
    trip, going = body.input(np.int64(0)), body.input(np.bool_(True))
    names = [body.input(np.float32(0)) for _ in carried]
    results = step(body, trip, *names)
    return g.Loop(trips, True, *carried, body=body.graph(going, *results), outputs=len(results))


def repeated(g, step):
    """A hundred million times."""
    return loop(g, 10_000, lambda outer, _, x: [loop(outer, 10_000, lambda b, _, y: [step(b, y)], x)], 0.0)


def case(name, words, build):
    GREEDY[name] = (lambda g: g.model(build(g))), words


case("ConstantOfShape", ELEMENTS, lambda g: ones(g, MEGA, MEGA))
case("Expand", ELEMENTS, lambda g: g.Expand(1.0, [TERA]))
case("Tile", ELEMENTS, lambda g: g.Tile([[1.0]], [MEGA, MEGA]))
case("Range", ELEMENTS, lambda g: g.Range(0, TERA, 1))
case("Resize by scales", ELEMENTS, lambda g: g.Resize([[1.0]], "", [1e6, 1e6]))
case("Resize by sizes", ELEMENTS, lambda g: g.Resize([1.0], "", "", [TERA]))
case("Pad", ELEMENTS, lambda g: g.Pad([[1.0]], [MEGA] * 4))
case("Pad along one axis", ELEMENTS, lambda g: g.Pad([1.0], [0, TERA], mode="edge"))
case("OneHot", ELEMENTS, lambda g: g.OneHot([0], TERA, [0.0, 1.0]))
case("HannWindow", ELEMENTS, lambda g: g.HannWindow(TERA))
case("broadcast", ELEMENTS, lambda g: g.Add(ones(g, MEGA, 1), ones(g, MEGA)))
case("MatMul", ELEMENTS, lambda g: g.MatMul(ones(g, MEGA, 1), ones(g, 1, MEGA)))
case("Gather", ELEMENTS, lambda g: g.Gather(ones(g, 1, MEGA), g.Expand(0, [MEGA])))
case("Conv", ELEMENTS, lambda g: g.Conv(ones(g, 1, 1, 1, 1), ones(g, 1, 1, 1, 1), pads=[MEGA] * 4))
case("AffineGrid", ELEMENTS, lambda g: g.AffineGrid(ones(g, 1, 2, 3), [1, 1, MEGA, MEGA]))
case("doubling", ELEMENTS, lambda g: loop(g, 40, lambda b, _, x: [b.Concat(x, x, axis=0)], [1.0]))

case("axes of a shape", AXES, lambda g: ones(g, *[1] * 9))
case("axes of a weight", AXES, lambda g: g.Abs(np.ones([1] * 9, np.float32)))
case("axes that are added", AXES, lambda g: g.Unsqueeze(1.0, list(range(9))))
case("long shape", STEERING, lambda g: g.Reshape(1.0, g.Expand(1, [MEGA])))

case("long Range", FOLDING, lambda g: g.Range(0, 2**31 - 1, 1))
case("wide Range", PLANNING, lambda g: g.Range(0, 100_000_000, 1))
case("long window", FOLDING, lambda g: g.HannWindow(1 << 28, output_datatype=TensorProto.FLOAT16))
case("long reflection", FOLDING, lambda g: g.Pad([1.0, 2.0], [0, 1 << 30], mode="reflect"))
case("wide filter", FOLDING, lambda g: g.Resize(ones(g, SIDE), "", "", [1], mode="linear", antialias=1))
case("repeated Range", PLANNING, lambda g: repeated(g, lambda b, _: b.Range(0, MEGA, 1)))
case("repeated window", FOLDING, lambda g: repeated(g, lambda b, _: b.BlackmanWindow(MEGA)))
case("repeated sum", FOLDING, lambda g: repeated(g, lambda b, x: b.Add(x, b.Range(0.0, 4096.0, 1.0))))
case("repeated Split", FOLDING, lambda g: repeated(g, lambda b, _: b.Split(np.float32([]), num_outputs=60_000)))
case("SplitToSequence", OPERATIONS, lambda g: g.SequenceLength(g.SplitToSequence(ones(g, MEGA))))
case("nested loops", OPERATIONS, lambda g: repeated(g, lambda b, x: b.Neg(x)))
case("long Loop", TRIPS, lambda g: loop(g, TERA, lambda b, _, x: [b.Neg(x)], 1.0))
case("endless Loop", TRIPS, lambda g: loop(g, "", lambda b, _, x: [b.Neg(x)], 1.0))
case("long GRU", DISPATCHES, lambda g: g.GRU(ones(g, 1 << 22, 1, 1), ones(g, 1, 3, 1), ones(g, 1, 3, 1)))


@greedy(TRIPS)
def long_scan(g):
    body = Graph(prefix="b")
    return g.model(g.Scan(ones(g, SIDE), body=body.graph(body.Neg(body.input(np.float32(0)))), num_scan_inputs=1))


@greedy(DISPATCHES)
def repeated_layers(g):
    w, start = ones(g, 1, 3, 1), g.Expand(g.input(np.float32(1)), [1 << 15, 1, 1])
    return g.model(loop(g, 100, lambda b, _, x: [b.Squeeze(b.GRU(x, w, w), [1])], start))


@greedy(FOLDING)
def repeated_indices(g):
    indices, table = g.Range(0, MEGA, 1), ones(g, MEGA)
    return g.model(repeated(g, lambda b, _: b.Gather(table, indices)))


@greedy(FOLDING)
def repeated_upload(g):
    table = g.Range(0.0, 4e6, 1.0)
    return g.model(loop(g, 10_000, lambda b, _, x: [b.Add(x, b.ReduceSum(b.Reshape(table, [2, -1])))], 0.0))


@greedy(OPERATIONS)
def repeated_phases(g):
    w = ones(g, 1, 1, 64, 64)
    return g.model(loop(g, 10_000, lambda b, _, x: [b.ReduceSum(b.ConvTranspose(x, w, strides=[64, 64]))], [[[[1.0]]]]))


def all_alive(g, start):
    """The largest of 10,000 tensors, from the last to the first."""
    items = loop(
        g, 9_999, lambda b, _, x, items: [y := b.Softmax(x), b.SequenceInsert(items, y)], start, g.SequenceEmpty()
    )
    return g.model(loop(g, 9_999, lambda b, i, x: [b.Add(x, b.SequenceAt(items[1], b.Sub(-1, i)))], items[0]))


@greedy(MEMORY)
def many_constants(g):
    return all_alive(g, ones(g, SIDE))


@greedy(MEMORY)
def many_temporaries(g):
    return all_alive(g, g.Expand(g.input(np.float32(1)), [SIDE]))


@greedy(MEMORY)
def many_outputs(g):
    return g.model(*[ones(g, SIDE)] * 10_000)


@greedy(MEMORY)
def many_outputs_from_the_host(g):
    return g.model(*[g.Range(0, SIDE // 2, 1)] * 10_000)


@greedy(r"its shape is \[1048576, 1048576\] but it holds 0 values")
def declared_weight(g):
    g.weights.append(TensorProto(name="w", dims=[MEGA, MEGA], data_type=TensorProto.FLOAT))
    return g.model(g.Abs("w"))


def functions(g, levels, calls, leaf):
    """Each function calls the one before it several times. None has an output."""
    g.nodes.append(helper.make_node(f"f{levels}", [], []))
    model = g.model(g.Abs(1.0))
    for level in range(levels + 1):
        body = [helper.make_node(f"f{level - 1}", [], [])] * calls if level else leaf
        model.functions.append(helper.make_function("", f"f{level}", [], [], body, []))
    return model


@greedy(NODES)
def functions_that_multiply(g):
    return functions(g, 12, 10, [helper.make_node("Constant", [], [], value_int=1)])


@greedy(NODES)
def empty_functions_that_multiply(g):
    return functions(g, 12, 10, [])


@greedy("limit of 16 MiB plus four times the file")
def large_functions_that_multiply(g):
    return functions(g, 12, 10, [helper.make_node("Constant", [], [], value_ints=[1] * 500)])


@greedy("limit of 1000000 tensors")
def outputs_that_multiply(g):
    return functions(g, 12, 10, [helper.make_node("Split", [], [str(i) for i in range(99)])])


@greedy("limit of 1000000 attributes")
def attributes_that_multiply(g):
    leaf = helper.make_node("Constant", [], [])
    for _ in range(256):
        leaf.attribute.add()
    return functions(g, 12, 10, [leaf])


@greedy(NESTING)
def deep_functions(g):
    return functions(g, 40, 1, [])


@greedy(NESTING)
def deep_branches(g):
    inner = Graph(prefix="0_")
    graph = inner.graph(inner.Abs(1.0))
    for level in range(1, 17):  # Python's protobuf refuses much more.
        inner = Graph(prefix=f"{level}_")
        graph = inner.graph(inner.If(True, then_branch=graph))
    return functions(g, 16, 1, [helper.make_node("If", [], [], then_branch=graph)])


@greedy("limit of 256 attributes")
def many_attributes(g):
    return g.model(g.Abs(1.0, **{f"a{i}": 0 for i in range(257)}))
