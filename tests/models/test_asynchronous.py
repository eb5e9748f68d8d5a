"""Runs in flight, and tensors that stay on the device."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, counter, oracle

import wgnn

TYPES = ["float32", "float16", "int64", "int32", "uint32", "int16", "uint16", "int8", "uint8", "bool"]


def values(dtype, *shape):
    random = np.random.default_rng(1)
    if np.dtype(dtype).kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.standard_normal(shape) > 0 if dtype == "bool" else random.standard_normal(shape).astype(dtype)


def part_of(whole, offset, shape, dtype):
    return wgnn.Tensor.__new__(wgnn.Tensor)._create(
        whole.device, shape, dtype, "nchw", storage=whole.handle, offset=offset
    )


def cancellable(model, inputs):
    """As Model.run submits it, and with no poll that could let an earlier run end."""
    return wgnn.Run.__new__(wgnn.Run)._submit(model, inputs, None, False, True)


@pytest.fixture(scope="module")
def plain(backend):
    with wgnn.Device(backend=backend, baseline=True) as opened:
        yield opened


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_goes_in_and_out_as_a_tensor(device, plain, dtype):
    x, g = values(dtype, 3, 5, 7), Graph()
    y = g.Transpose(g.input(x), perm=[2, 1, 0])
    for dev in [device, plain][: 1 + (dtype == "float16")]:
        model = g.load(dev, y)
        for layout in ("nchw", "nhwc"):
            given, target = (
                wgnn.Tensor(x, dev, layout=layout),
                wgnn.Tensor.empty(x.T.shape, dev, dtype=dtype, layout=layout),
            )
            (made,) = model.run([given], on_device=True)
            model.run([given], {y: target})
            assert_close([made.numpy(), target.numpy(), model.run([given])[0]], [x.T] * 3, 0)


@pytest.mark.parametrize("offset", [4, 256])
def test_part_of_a_tensor_leaves_its_neighbours_alone(device, offset):
    g = Graph()
    y = g.Add(g.input(np.uint8([0])), np.uint8(1))
    before = values("uint8", 1024)
    whole, after = wgnn.Tensor(before, device), before.copy()
    after[offset : offset + 5] = before[512:517] + np.uint8(1)
    g.load(device, y).run([part_of(whole, 512, [5], "uint8")], {y: part_of(whole, offset, [5], "uint8")})
    assert_close([whole.numpy()], [after], 0)


def test_output_may_be_written_over_an_input(device):
    g = Graph()
    y = g.Transpose(g.input(x := g.normal(40, 40)))
    tensor = wgnn.Tensor(x, device)
    g.load(device, y).run([tensor], {y: tensor})
    assert_close([tensor.numpy()], [x.T], 0)


def test_tensor_that_does_not_fit_is_refused(device):
    g = Graph()
    x = g.input(np.float32([1, 2]), "x")
    a, b = g.Neg(x), g.Abs(x)
    model, pair = g.load(device, a, b), wgnn.Tensor([0, 0], device)
    for outputs, words in [
        ({a: wgnn.Tensor([0, 0, 0], device)}, r"is float32 \[2\], but its tensor is float32 \[3\]"),
        ({a: pair, b: pair}, "overlap"),
        ({a: pair.packed()}, "packed"),
        ([a, a], "twice"),
        (["c"], "no output 'c'"),
    ]:
        with pytest.raises(wgnn.Error, match=words):
            model.run(g.feeds, outputs)
    with pytest.raises(wgnn.Error, match="'x' is int32"):
        model.run([wgnn.Tensor(np.int32([1]), device)])
    assert model.run(g.feeds, [b, a])[1].tolist() == [-1, -2]


@pytest.mark.parametrize("where", ["desc", "output"])
def test_reserved_field_is_refused(device, where):
    g = Graph()
    y = g.Neg(g.input(np.float32([1]), "x"))
    model, name, ffi = g.load(device, y), wgnn.ffi.new("char[]", y.encode()), wgnn.ffi
    output = ffi.new("wgnn_run_output *", {"name": name, "reserved": where == "output"})
    fields = {"outputs": output, "output_count": 1, "reserved": where == "desc"}
    desc, error = (
        ffi.new("wgnn_run_desc *", {"struct_size": ffi.sizeof("wgnn_run_desc"), **fields}),
        ffi.new("wgnn_error *"),
    )
    assert wgnn.lib.wgnn_model_submit(model.handle, desc, ffi.new("wgnn_run **"), error) == wgnn.lib.WGNN_UNSUPPORTED
    assert b"reserved" in ffi.string(error.message)


def test_only_the_outputs_asked_for_are_computed(device):
    g = Graph()
    x = g.input(np.float32([1, 2]))
    failing, y = g.NonZero(g.Gather(x, g.input([7]))), g.Neg(x)
    model = g.load(device, failing, y)
    assert model.run(g.feeds, [y])[0].tolist() == [-1, -2]
    with pytest.raises(wgnn.Error, match="out of range"):
        model.run(g.feeds)


def test_outputs_feed_a_model_and_a_kernel_without_the_host(device):
    first, second = Graph(), Graph()
    a = first.Mul(first.input(first.normal(4, 8)), 2.0)
    b = second.Add(second.input(first.normal(4, 8)), 1.0)
    one, two = first.load(device, a), second.load(device, b)
    for lap in range(3):
        before = [counter(device, name) for name in ("READBACKS", "TRACES")]
        x = first.normal(4, 8)
        middle = one.submit([wgnn.Tensor(x, device)], on_device=True).tensor(a)
        last = wgnn.functional.relu(two.submit([middle], on_device=True).tensor(b))
        assert [counter(device, "READBACKS"), counter(device, "TRACES")] == [before[0], before[1] + 2 * (not lap)]
        assert_close([last.numpy()], [np.maximum(2 * x + 1, 0)])


def test_runs_in_flight_keep_their_own_inputs_and_outputs(device):
    g = Graph()
    x = g.Relu(g.input(np.zeros(300_000, np.float32)))
    outputs = g.Neg(x), g.NonZero(g.Slice(x, [0], [50]))
    model, frame = g.load(device, *outputs), np.empty(300_000, np.float32)
    for asked in ([outputs[0]], outputs):
        runs, wanted = [], []
        for _ in range(12):
            frame[:] = g.normal(frame.size)
            runs.append(model.submit([frame], asked))
            wanted.append(oracle(g.model(*asked), {"x0": frame}))
        for run, answer in reversed(list(zip(runs, wanted, strict=True))):
            assert_close(run.result(), answer, 0)
            assert run.done()


def test_tensor_may_be_overwritten_while_a_run_that_branches_is_in_flight(device):
    g = Graph()
    x = g.input(np.zeros(5000, np.float32))
    model = g.load(device, g.Compress(x, g.Greater(x, 4990.0)))
    ramp = np.arange(5000, dtype=np.float32)
    tensor = wgnn.Tensor(ramp, device)
    model.run([tensor])
    run = model.submit([tensor])
    tensor.upload(-ramp)
    assert run.result()[0].tolist() == list(range(4991, 5000))


@pytest.fixture
def counting(device):
    """Adds table[index] to its state."""
    g = Graph()
    total = g.Add(g.input(np.float32([0]), "total"), g.Gather(np.float32([1, 2, 100]), g.input([0], "index")))
    model = g.load(device, g.Neg(total), total)
    model.bind_state("total", total)
    model.run({"total": np.float32([0]), "index": [0]})
    return model


def test_failed_run_leaves_the_state_as_it_was(counting):
    for feeds in ({"index": [9]}, {"index": [9], "total": np.float32([50])}):
        with pytest.raises(wgnn.Error, match="out of range"):
            counting.run(feeds)
    assert counting.run({"index": [1]})[0].tolist() == [-3]


def test_failure_reaches_the_runs_in_flight_that_follow_from_it(counting):
    name = counting.outputs[0].name
    runs = [counting.submit({"index": [index]}, on_device=[name]) for index in (1, 9)]
    with pytest.raises(wgnn.Error, match=r"out of range|a run that failed"):
        runs[1].tensor(name).numpy()
    assert runs[0].result()[0].numpy().tolist() == [-3]
    first, follower = (cancellable(counting, {"index": [0]}) for _ in range(2))
    first.cancel()
    with pytest.raises(wgnn.Error, match="earlier run that failed"):
        follower.wait()
    assert counting.run({"index": [0]})[0].tolist() == [-4]


def test_run_that_nobody_waits_for_still_advances_the_state(counting):
    for _ in range(20):
        counting.submit({"index": [0]})
    assert counting.run({"index": [0]})[0].tolist() == [-22]


def test_cancelled_run_leaves_the_state_as_it_was(counting):
    run = cancellable(counting, {"index": [2]})
    run.cancel()
    with pytest.raises(wgnn.Error, match="cancelled"):
        run.wait()
    assert counting.run({"index": [0]})[0].tolist() == [-2]


@pytest.mark.parametrize("unchanged", ["placeholder", "identity"])
def test_state_may_stay_unchanged(device, unchanged):
    g, cached, fresh = Graph(), Graph(prefix="cached"), Graph(prefix="fresh")
    past, source = g.input(np.zeros((1, 2, 0, 4), np.float32), "past"), g.input(g.normal(1, 2, 3, 4), "source")
    empty = cached.Constant(value=onnx.numpy_helper.from_array(np.zeros((0, 2, 1, 4), np.float32)))
    kept, computed = empty if unchanged == "placeholder" else cached.Identity(past), fresh.Neg(source)
    branches = {
        "then_branch": cached.graph(cached.ReduceSum(past), kept),
        "else_branch": fresh.graph(fresh.ReduceSum(computed), computed),
    }
    total, present = g.If(g.input([False], "use_cache"), outputs=2, **branches)
    model = g.load(device, total, present)
    model.bind_state("past", present)
    sums = [model.run(g.feeds)[0]] + [
        model.run({"source": 0 * g.feeds["source"], "use_cache": [True]})[0] for _ in range(4)
    ]
    assert_close(sums, [-g.feeds["source"].sum(keepdims=True)] * 5)


def slow_loop():
    """Thousands of waits for the GPU, unless x starts near the limit."""
    g, body = Graph(), Graph(prefix="body")
    _, _, carried = body.input(0), body.input(True), body.input(np.zeros(100_000, np.float32))
    after = body.Add(carried, 1.0)
    more = body.Less(body.ReduceMax(after, keepdims=0), 9000.0)
    return g, g.Loop("", True, g.input(np.zeros(100_000, np.float32), "x"), body=body.graph(more, after))


def test_terminate_and_ctrl_c_stop_a_run(backend):
    g, y = slow_loop()
    session = wgnn.InferenceSession(
        g.model(y).SerializeToString(), providers=[("WgnnExecutionProvider", {"backend": backend})]
    )
    quick, options = {"x": g.feeds["x"] + 8996}, wgnn.RunOptions()
    session.run(None, quick)

    def once_running(action):
        start = counter(session.model.device, "READBACKS")

        def watch():
            while counter(session.model.device, "READBACKS") < start + 3:
                time.sleep(0.001)
            action()

        threading.Thread(target=watch).start()

    once_running(lambda: setattr(options, "terminate", True))
    with pytest.raises(wgnn.Error, match="cancelled"):
        session.run(None, g.feeds, options)
    once_running(lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        session.run(None, g.feeds)
    assert np.unique(session.run(None, quick)[0]).tolist() == [9000]


def test_other_work_may_come_between_the_submissions_of_a_long_run(hurried):
    g = Graph()
    y = g.input(g.normal(16, 16))
    for _ in range(12):
        y = g.Tanh(g.MatMul(y, g.normal(16, 16, scale=0.3)))
    model, wanted = g.load(hurried, y), oracle(g.model(y), g.feeds)
    paced = [cancellable(model, g.feeds) for _ in range(3)]
    paced[2].cancel()
    model.submit({"x0": -g.feeds["x0"]})
    assert_close(paced[0].result() + paced[1].result() + model.run(g.feeds), wanted * 3)


def test_idle_model_makes_way_for_another(backend):
    g = Graph()
    y = g.Neg(g.input(np.zeros(3 << 20, np.float32)))  # A run takes 24 MiB.
    with wgnn.Device(backend=backend, memory_limit=32 << 20) as small:
        models = [g.load(small, y) for _ in range(3)]
        for turn, model in enumerate(models * 2):
            assert np.unique(model.run([g.feeds["x0"] + turn])[0]).tolist() == [-turn]


def test_threads_may_submit_and_wait_at_once(device):
    g = Graph()
    y = g.Add(g.input(np.float32([0])), 1.0)
    model = g.load(device, y)

    def work(start):
        value = wgnn.Tensor([start], device)
        for _ in range(50):
            value = model.submit([value], on_device=True).tensor(y)
        return model.run([value])[0].item()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(12))) == list(range(51, 63))


def test_kernel_does_not_hide_that_the_run_before_it_failed(device):
    g = Graph()
    model = g.load(device, g.Gather(g.input(g.normal(4), "x"), g.input([0, 1], "index")))
    name = model.outputs[0].name
    run = wgnn.Run.__new__(wgnn.Run)._submit(model, g.feeds | {"index": [0, 99]}, None, True, False)
    with pytest.raises(wgnn.Error, match=r"out of range|a run that failed"):
        wgnn.functional.relu(run.tensor(name))


def test_state_that_is_handed_out_is_a_copy(counting):
    _, state = counting.run({"index": [0]}, on_device=True)
    assert state.numpy().tolist() == [2]
    state.upload(np.float32([100]))
    assert counting.run({"index": [0]})[0].tolist() == [-3]


def test_binding_one_state_leaves_the_others(counting):
    counting.bind_state("index", None)
    assert counting.run({"index": [0]})[0].tolist() == [-2]


@pytest.mark.parametrize("written", ["input", "output"])
def test_replay_never_changes_a_result(counting, written):
    index = wgnn.Tensor(np.int64([0]), counting.device)
    (result,) = counting.run({"index": index}, [counting.outputs[0].name], on_device=True)
    counting.replay()
    index.upload(np.int64([2])) if written == "input" else result.upload(np.float32([7]))
    with pytest.raises(wgnn.Error, match="has been written since"):
        counting.replay()
    assert result.numpy().tolist() == [-2 if written == "input" else 7]
    assert counting.run({"index": [0]})[0].tolist() == [-3]


def test_state_may_be_emptied(device):
    g, emptied, grown = Graph(), Graph(prefix="emptied"), Graph(prefix="grown")
    past = g.input(np.ones((2, 1, 4), np.float32), "past")
    empty = emptied.Constant(value=onnx.numpy_helper.from_array(np.zeros((0, 1, 4), np.float32)))
    branches = {"then_branch": emptied.graph(empty), "else_branch": grown.graph(grown.Concat(past, past, axis=0))}
    present = g.If(g.input([True], "reset"), **branches)
    model = g.load(device, g.Size(past), present)
    model.bind_state("past", present)
    assert [model.run(feeds)[0] for feeds in (g.feeds, {"reset": [False]})] == [8, 0]


def test_output_that_grows_with_a_cache_may_go_to_the_host_and_then_stay(device):
    text = """<ir_version: 10, opset_import: ["": 21]>
    g(float[1, 2, n, 4] past, float[1, 2, 1, 4] key) => (float[1, 2, m, 4] present, bool[1, 2, m, 4] positive) {
        present = Concat<axis = 2>(past, key)
        zero = Constant<value = float {0}>()
        positive = Greater(present, zero)
    }"""
    model = wgnn.Model(onnx.parser.parse_model(text).SerializeToString(), device)
    inputs = [values("float32", 1, 2, 5, 4), values("float32", 1, 2, 1, 4)]
    for on_device in (False, True):
        assert np.array_equal(model.run(inputs, on_device=on_device)[1], np.concatenate(inputs, 2) > 0)
