"""The package's interface: tensors, sessions, buffers on the GPU, workers and failures."""

import decoders
import hostile_names
import numpy as np
import onnx
import pytest
import small_models
from graphs import Graph, assert_close, oracle
from test_web_models import PROMPT, assert_greedy

A, B = np.float32([[5, 7, 9], [2, 4, 6]]), np.float32([[1, 2, 3], [4, 5, 6]])


@pytest.fixture
def minus(tmp_path):
    return small_models.difference(tmp_path / "minus.onnx")


def saved(g, path, *outputs, **how):
    onnx.save(g.model(*outputs), path, **how)
    return path


def test_a_model_from_each_kind_of_source(page, minus):
    script = """
        const blob = await (await fetch(model)).blob(), buffer = await blob.arrayBuffer();
        const padded = new Uint8Array(buffer.byteLength + 5), results = [];
        padded.set(new Uint8Array(buffer), 3);
        for (const source of [[model], [new URL(model, location)], [blob], [buffer], [padded.subarray(3, -2)],
                              [padded.buffer, 3, buffer.byteLength, { executionProviders: ["webgpu", "wasm"] }]]) {
            const session = await ort.InferenceSession.create(...source);
            results.push([(await session.run({ b, a })).y, session.inputNames, session.outputMetadata]);
            await session.release();
        }
        return [results, crossOriginIsolated];"""
    results, isolated = page.run(script, model=minus, a=A, b=B)
    assert len(results) == 6 and not isolated
    for y, names, metadata in results:
        np.testing.assert_array_equal(y, A - B)
        assert names == ["a", "b"]
        assert metadata == [{"name": "y", "isTensor": True, "type": "float32", "shape": ["n", 3]}]


@pytest.mark.parametrize("place", ["cpu", "gpu-buffer"])
def test_each_type_and_shape_crosses_unchanged(page, tmp_path, place):
    arrays = [np.int64([2**62 + 1, -5]), np.float16([[0.5, -3, 65504]]), np.array([True, False, True]), np.int8(-7)]
    arrays += [
        np.zeros((2, 0), np.float32),
        np.float64([0.1]),
        np.random.default_rng(0).integers(0, 255, 5_000_001, np.uint8),
    ]
    model = small_models.echo(tmp_path / "echo.onnx", [x.shape for x in arrays], [x.dtype for x in arrays])
    script = """
        const session = await ort.InferenceSession.create(model, { preferredOutputLocation: place });
        const outputs = Object.values(await session.run(Object.fromEntries(arrays.map((x, i) => [`x${i}`, x]))));
        await session.release();
        const places = outputs.map((y) => y.location);
        for (const y of outputs) await y.getData(true);
        return [outputs, places];"""
    outputs, places = page.run(script, model=model, arrays=[np.asarray(x) for x in arrays], place=place)
    assert set(places) == {place}
    for got, wanted in zip(outputs, arrays, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_tensors_are_made_as_in_onnxruntime_web(page):
    script = """
        const made = [new ort.Tensor("int64", [1, 2n]), new ort.Tensor(new Int32Array(6), [2, 3]).reshape([3, 2]),
                      new ort.Tensor([true, false]), new ort.Tensor("float32", [1.5], [])];
        const mistakes = [["float32", [1, 2], [3]], ["float32", new Int32Array(1)], ["string", ["a"]],
                          ["int8", [], [-1]]];
        return [made, await Promise.all(mistakes.map((given) => failure((async () => new ort.Tensor(...given))())))];"""
    made, mistakes = page.run(script)
    for got, wanted in zip(
        made, [np.int64([1, 2]), np.zeros((3, 2), np.int32), np.array([True, False]), np.float32(1.5)], strict=True
    ):
        np.testing.assert_array_equal(got, wanted, strict=True)
    for mistake, cause in zip(mistakes, ["has 3 elements", "Float32Array", "'string'", "not negative"], strict=True):
        assert cause in mistake["message"]


def test_any_size_lifts_the_declared_sizes(page, minus):
    script = "return (await (await ort.InferenceSession.create(model, { any_size: true })).run({ a, b })).y;"
    np.testing.assert_array_equal(page.run(script, model=minus, a=A.T, b=B.T), (A - B).T)


def test_fetches_choose_outputs_and_receive_them(page, tmp_path):
    model = small_models.echo(tmp_path / "echo.onnx", [A.shape, B.shape])
    script = """
        const session = await ort.InferenceSession.create(model), mine = new ort.Tensor(new Float32Array(6), [2, 3]);
        const named = await session.run({ x0, x1 }, ["y1"]), into = await session.run({ x0, x1 }, { y0: mine }, {});
        const all = await session.run({ x0, x1 }, { logSeverityLevel: 3 });
        return [named, into, into.y0 === mine, Object.keys(all),
                await failure(session.run({ x0, x1 }, { y0: mine.reshape([6]) }))];"""
    named, into, same, names, mistake = page.run(script, model=model, x0=A, x1=B)
    np.testing.assert_equal([named, into], [{"y1": B}, {"y0": A}])
    assert same and names == ["y0", "y1"]
    assert mistake["message"] == "output 'y0' is float32 [2,3], but its tensor is float32 [6]"


OWN_DEVICE = """
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const options = { executionProviders: [{ name: "webgpu", device }] };
    const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    const wrap = (buffer) => ort.Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: [2, 3] });
    function upload(tensor) {
        const buffer = device.createBuffer({ size: 32, usage: STORAGE | COPY_SRC | COPY_DST });
        device.queue.writeBuffer(buffer, 0, tensor.data);
        return wrap(buffer);
    }
    async function download({ gpuBuffer, size, dims }) {
        const staging = device.createBuffer({ size: 4 * size, usage: MAP_READ | COPY_DST });
        const encoder = device.createCommandEncoder();
        encoder.copyBufferToBuffer(gpuBuffer, 0, staging, 0, staging.size);
        device.queue.submit([encoder.finish()]);
        await staging.mapAsync(GPUMapMode.READ);
        return new ort.Tensor(new Float32Array(staging.getMappedRange()), dims);
    }"""


def test_an_application_s_device_and_buffers(page, minus):
    script = """
        const preferredOutputLocation = { y: "gpu-buffer" };
        const first = await ort.InferenceSession.create(model, { ...options, preferredOutputLocation });
        const second = await ort.InferenceSession.create(model, options), mine = upload(a), target = upload(a);
        const { y } = await first.run({ a: mine, b });
        const again = await first.run({ a: y, b }), across = await second.run({ a: y, b: mine });
        device.queue.writeBuffer(mine.gpuBuffer, 0, b.data);
        await second.run({ a, b: mine }, { y: target });
        await second.run({ a: mine, b: a }, { y: mine });
        await Promise.all([first.release(), second.release()]);
        return [await download(y), await download(again.y), across.y, await download(target), await download(mine)];"""
    got = page.run(OWN_DEVICE + script, model=minus, a=A, b=B)
    np.testing.assert_array_equal(got, [A - B, A - 2 * B, -B, A - B, B - A])


def test_a_buffer_that_cannot_be_used_fails_only_its_run(page, minus):
    script = """
        const session = await ort.InferenceSession.create(model, options), destroyed = upload(a), failures = [];
        await session.run({ a: destroyed, b });
        destroyed.gpuBuffer.destroy();
        const others = [(await ort.env.webgpu.device).createBuffer({ size: 32, usage: STORAGE }),
                        device.createBuffer({ size: 32, usage: COPY_DST }),
                        device.createBuffer({ size: 16, usage: STORAGE })];
        for (const tensor of [destroyed, ...others.map(wrap)])
            failures.push(await failure(session.run({ a: tensor, b })));
        return [failures, (await session.run({ a, b })).y];"""
    failures, y = page.run(OWN_DEVICE + script, model=minus, a=A, b=B)
    assert [failure["code"] for failure in failures] == ["invalid"] * 4
    assert all("GPUBuffer cannot be used" in failure["message"] for failure in failures[:3])
    assert "24 bytes at offset 0 do not fit" in failures[3]["message"]
    np.testing.assert_array_equal(y, A - B)


def test_runs_in_flight_end_even_if_the_session_is_released(page, minus):
    script = """
        const session = await ort.InferenceSession.create(model);
        const runs = inputs.map((a) => session.run({ a, b: new ort.Tensor(a.data.map(() => 1), a.dims) }));
        await session.release();
        return [(await Promise.all(runs)).map(({ y }) => y), await failure(session.run({})), onGpu().count];"""
    inputs = [np.full((1 + i % 3, 3), i, np.float32) for i in range(12)]
    outputs, failure, left = page.run(script, model=minus, inputs=inputs)
    np.testing.assert_equal(outputs, [x - 1 for x in inputs])
    assert "has been released" in failure["message"] and left == 0


def test_a_worker_without_jspi(page, minus):
    script = """
        const source = `
            delete WebAssembly.Suspending, delete WebAssembly.promising;
            const ort = await import("${new URL("/package/index.js", location)}");
            const session = await ort.InferenceSession.create("${new URL(model, location)}");
            const [a, b] = [[5, 7, 9], [1, 2, 4]].map((values) => new ort.Tensor("float32", values, [1, 3]));
            postMessage([...(await session.run({ a, b })).y.data]);`;
        const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
        const worker = new Worker(url, { type: "module" });
        return (await new Promise((onmessage, onerror) => Object.assign(worker, { onmessage, onerror }))).data;"""
    assert page.run(script, model=minus) == [4, 5, 5]


def test_the_page_s_timers_fire_while_the_gpu_works(chromium, tmp_path):
    g = Graph()
    x = g.input(g.normal(256, 256))
    model = saved(g, tmp_path / "slow.onnx", g.MatMul(g.MatMul(x, x), x))
    script = """
        const session = await ort.InferenceSession.create(model);
        await session.run({ x0 });
        return Promise.race([session.run({ x0 }).then(() => "run"),
                             new Promise((resolve) => setTimeout(resolve, 0, "timer"))]);"""
    assert chromium.run(script, model=model, **g.feeds) == "timer"


def test_mistakes_name_their_cause_and_the_page_goes_on(page, minus, tmp_path):
    (tmp_path / "page.onnx").write_text("<!DOCTYPE html><title>Sign in</title>")
    (tmp_path / "half.onnx").write_bytes(minus.read_bytes()[:60])
    g = Graph()
    saved(g, tmp_path / "strange.onnx", g.Strange(g.input(A)))
    g = Graph()
    saved(g, tmp_path / "gather.onnx", g.Gather(g.input(A, "a"), g.input([0], "i")))
    script = """
        const at = (name) => model.replace("minus", name), create = (...given) => ort.InferenceSession.create(...given);
        const session = await create(model), gather = await create(at("gather"));
        const index = (i) => new ort.Tensor("int64", [i]);
        const failures = [];
        for (const attempt of [
            () => create(at("missing")), () => create("/cut-short.onnx"),
            () => create(model, { signal: AbortSignal.abort() }),
            () => create(at("page")), () => create(at("half")), () => create(at("half"), { heapBudget: 0 }),
            () => create(at("strange")), () => create(model, { preferredOutputLocation: { z: "cpu" } }),
            () => session.run({ a }), () => session.run({ a, b, c: a }), () => session.run({ a, b: index(1) }),
            () => session.run({ a, b: b.reshape([3, 2]) }), () => session.generate([1]).next(),
            () => gather.run({ a, i: index(2) }),
        ]) failures.push(await failure(attempt()));
        const results = [(await session.run({ a, b })).y, ...Object.values(await gather.run({ a, i: index(1) }))];
        await Promise.all([session.release(), gather.release()]);
        return [failures, results, onGpu().count];"""
    failures, results, left = page.run(script, model=minus, a=A, b=B)
    wanted = [("io", "missing.onnx: HTTP 404"), ("io", "cannot download /cut-short.onnx"), ("cancelled", "abort")]
    wanted += [("invalid", "page.onnx: not an ONNX model: it is an HTML page"), *[("invalid", "truncated")] * 2]
    wanted += [
        ("unsupported", "Strange"),
        ("invalid", "no output 'z'"),
        ("invalid", "'b'"),
        ("invalid", "no input 'c'"),
    ]
    wanted += [("invalid", "int64"), ("invalid", "[3, 2]"), ("invalid", "no KV cache"), ("invalid", "out of range")]
    for failure, (code, cause) in zip(failures, wanted, strict=True):
        assert (failure["name"], failure["code"]) == ("WgnnError", code) and cause in failure["message"], failure
    np.testing.assert_equal(results, [A - B, A[1:]])
    assert left == 0


@pytest.mark.parametrize("when", ["idle", "running"])
def test_a_lost_device_rejects_and_the_next_session_has_another(chromium, minus, when):
    """Firefox 157 itself sometimes crashes when a device is opened just after a busy one was destroyed."""
    script = """
        const session = await ort.InferenceSession.create(model), device = await ort.env.webgpu.device;
        await session.run({ a, b });
        if (when === "idle") device.destroy();
        else device.queue.submit = () => (delete device.queue.submit, device.destroy());
        const failures = [await failure(session.run({ a, b })), await failure(session.run({ a, b }))];
        await session.release();
        const left = onGpu().count;
        return [failures, left, (await (await ort.InferenceSession.create(model)).run({ a, b })).y];"""
    failures, left, y = chromium.run(script, model=minus, a=A, b=B, when=when)
    assert all(failure["code"] == "device-lost" and "the GPU was lost" in failure["message"] for failure in failures)
    assert left == 0
    np.testing.assert_array_equal(y, A - B)


def test_an_error_of_webgpu_is_never_taken_for_a_result(page, minus):
    script = """
        const session = await ort.InferenceSession.create(model);
        await session.run({ a, b });
        GPUComputePassEncoder.prototype.setBindGroup = () => {};
        return failure(session.run({ a: b, b: a }));"""
    assert "WebGPU failed while running" in page.run(script, model=minus, a=A, b=B)["message"]


def test_a_browser_without_webgpu_is_told_so(page, minus):
    script = "delete Navigator.prototype.gpu; return failure(ort.InferenceSession.create(model))"
    assert page.run(script, model=minus) == {
        "name": "WgnnError",
        "code": "no-device",
        "message": "this browser has no WebGPU",
    }


def test_names_that_are_not_text_still_work(page, tmp_path):
    (tmp_path / "named.onnx").write_bytes(hostile_names.named_model())
    script = """
        const session = await ort.InferenceSession.create(model);
        return (await session.run({ [session.inputNames[0]]: x }))[session.outputNames[0]];"""
    np.testing.assert_array_equal(page.run(script, model=tmp_path / "named.onnx", x=hostile_names.X), hostile_names.Y)


def convolutions():
    g = Graph()
    y = g.Relu(g.batch_norm(g.conv(g.input(g.normal(1, 3, 12, 12)), 3, 8, 3), 8))
    return g, g.Softmax(g.linear(g.Flatten(g.GlobalAveragePool(g.conv(y, 8, 16, 3))), 16, 10))


def test_200_runs_and_20_loads_leave_memory_level(chromium, tmp_path):
    g, y = convolutions()
    script = """
        const levels = [], options = { preferredOutputLocation: "gpu-buffer" }, loads = [];
        const session = await ort.InferenceSession.create(model);
        const resident = await ort.InferenceSession.create(model, options);
        for (let run = 1; run <= 210; run++) {
            await session.run({ x0 });
            Object.values(await resident.run({ x0 }))[0].dispose();
            if (run % 100 === 10) levels.push([await session.memory(), await resident.memory(), onGpu()]);
        }
        await Promise.all([session.release(), resident.release()]);
        const heaps = [], { instantiate } = WebAssembly;
        WebAssembly.instantiate = async (...given) => {
            const instance = await instantiate(...given);
            heaps.push(new WeakRef(instance.exports.memory));
            return instance;
        };
        const load = async () => {
            const another = await ort.InferenceSession.create(model);
            await another.run({ x0 });
            await another.release();
            return another;
        };
        const kept = [];
        for (let i = 0; i < 20; i++) kept.push(await load()), loads.push(onGpu().count);
        for (let i = 0; i < 3; i++) await gc({ type: "major", execution: "async" });
        return [levels, loads, heaps.filter((heap) => heap.deref()).length, heaps.length, kept.length];"""
    levels, loads, *heaps = chromium.run(script, model=saved(g, tmp_path / "model.onnx", y), **g.feeds)
    assert levels[0] == levels[1] == levels[2] and levels[0][2]["count"] > 0
    assert loads == [0] * 20 and heaps == [0, 20, 20]


def test_each_layer_has_a_time(page, tmp_path):
    g, y = convolutions()
    script = """
        const session = await ort.InferenceSession.create(model);
        await session.run({ x0 });
        return [await session.profile(), await session.profile()];"""
    for layers in page.run(script, model=saved(g, tmp_path / "model.onnx", y), **g.feeds):
        assert len(layers) >= 4 and any(layer["layer"].startswith("Conv") for layer in layers)
        assert sum(layer["ms"] for layer in layers) > 0 and max(layer["flops"] for layer in layers) >= 2 * 144 * 72 * 16


def large_weights():
    """Each is large enough to be paged, and is used in a way for which planning would like to read it."""
    g = Graph()
    x, table = g.input(g.normal(1, 96, 4, 4)), g.constant(g.normal(1100, 64))
    scaled = g.batch_norm(g.conv(x, 96, 96, 3), 96)
    half = g.MatMul(g.Flatten(x), g.Cast(g.normal(1536, 128, scale=0.03).astype(np.float16), to=1))
    odd = g.ReduceMean(g.Cast(g.normal(140001).astype(np.float16), to=1))
    codes = g.DequantizeLinear(g.random.integers(-100, 100, (1536, 192), np.int8), np.float32(0.01))
    picked = g.Gather(g.Reshape(x, [-1]), g.random.integers(0, 1536, 40000))
    outputs = [scaled, half, odd, g.MatMul(g.Flatten(x), codes), picked, g.Identity(table)]
    return g, [*outputs, g.Gather(table, [3, 1000, 7]), g.Slice(table, [5], [6])]


@pytest.mark.parametrize("layout", ["one file", "beside the model", "given"])
def test_weights_outside_the_heap(page, tmp_path, layout):
    g, outputs = large_weights()
    wanted = oracle(g.model(*outputs), g.feeds)
    how = {} if layout == "one file" else {"save_as_external_data": True, "location": "the #1 weights.bin"}
    script = """
        const progress = [], options = { heapBudget: 0, onProgress: (step) => progress.push(step) };
        let source = model, missing;
        if (layout === "given") {
            source = await (await fetch(model)).blob();
            missing = await failure(ort.InferenceSession.create(source));
            const data = model.replace("model.onnx", "the %231 weights.bin");
            options.externalData = [{ path: "./the #1 weights.bin", data }];
        }
        const session = await ort.InferenceSession.create(source, options), paged = await session.memory();
        const whole = await (await ort.InferenceSession.create(model)).memory();
        const outputs = Object.values(await session.run({ x0 }));
        return [outputs, whole.heapBytes - paged.heapBytes, progress.at(-1), missing];"""
    model = saved(g, tmp_path / "model.onnx", *outputs, **how)
    got, spared, progress, missing = page.run(script, model=model, layout=layout, **g.feeds)
    assert_close(got, wanted, 1e-3)
    assert spared > 1_250_000
    assert progress["loaded"] == progress["total"] == (tmp_path / how.get("location", "model.onnx")).stat().st_size
    assert layout != "given" or "'the #1 weights.bin', which externalData lacks" in missing["message"]


def test_conversations_continue_interleave_and_survive_mistakes(chromium, tmp_path):
    weights = decoders.Weights()
    script = """
        const session = await ort.InferenceSession.create(model);
        const draw = (tokens, options) => Array.fromAsync(session.generate(tokens, { maxTokens: 5, ...options }));
        const first = await draw(prompt), stopped = await draw(prompt, { stop: first[3] });
        const longer = [...prompt, ...stopped, first[stopped.length], 8, 9], continued = await draw(longer);
        const mistake = await failure(draw([...longer, ...continued, 5000]));
        const together = await Promise.all([draw(prompt), draw([7, 7, 1])]);
        const sampled = [];
        for (const seed of [1, 1, 2]) sampled.push(await draw(prompt, { temperature: 2, topK: 50, topP: 0.95, seed }));
        await session.generate(prompt).next();
        const { logits } = await session.run(feeds);
        await session.generate(prompt).next();
        await session.release();
        return { first, stopped, longer, continued, mistake, together, sampled, logits, left: onGpu().count };"""
    feeds = decoders.feeds("gqa", [PROMPT]) | decoders.empty_past("gqa", weights)
    got = chromium.run(script, model=decoders.save("gqa", weights, tmp_path / "m.onnx"), prompt=PROMPT, feeds=feeds)
    assert_greedy(weights, PROMPT, got["first"])
    assert got["stopped"] == got["first"][: got["first"].index(got["first"][3])]
    assert_greedy(weights, got["longer"], got["continued"])
    assert "out of range" in got["mistake"]["message"]
    assert got["together"][0] == got["first"]
    assert_greedy(weights, [7, 7, 1], got["together"][1])
    assert got["sampled"][0] == got["sampled"][1] != got["sampled"][2]
    np.testing.assert_allclose(got["logits"][0], decoders.reference(weights, PROMPT), atol=1e-4)
    assert got["left"] == 0


def test_a_kv_cache_stays_on_the_gpu_between_runs(chromium, tmp_path):
    """The loop that applications of onnxruntime-web write. Looking at a cache must not disturb it."""
    weights, tokens = decoders.Weights(), [*PROMPT, 1, 2, 3, 4]
    script = """
        const session = await ort.InferenceSession.create(model, { ...options, preferredOutputLocation: "gpu-buffer" });
        const rows = [], keys = [];
        for (const [step, feeds] of steps.entries()) {
            const { logits, ...presents } = await session.run({ ...feeds, ...past });
            await logits.getData(true);
            rows.push(logits);
            if (step === 2) keys.push(await download(presents["present.0.key"]));
            for (const [name, tensor] of Object.entries(presents)) {
                past[name.replace("present", "past_key_values")].dispose();
                past[name.replace("present", "past_key_values")] = tensor;
            }
        }
        await past["past_key_values.0.key"].getData();
        return [rows, ...keys, past["past_key_values.0.key"]];"""
    steps = [decoders.feeds("gqa", [PROMPT]), *(decoders.feeds("gqa", [[tokens[i]]], i) for i in range(5, 9))]
    model, past = decoders.save("gqa", weights, tmp_path / "m.onnx"), decoders.empty_past("gqa", weights)
    rows, early, last = chromium.run(OWN_DEVICE + script, model=model, steps=steps, past=past)
    np.testing.assert_allclose(np.concatenate(rows, 1)[0], decoders.reference(weights, tokens), atol=1e-4)
    _, keys, *_ = oracle(decoders.build("gqa", weights), decoders.feeds("gqa", [tokens]) | past)
    np.testing.assert_allclose(last, keys, atol=1e-4)
    np.testing.assert_allclose(early, keys[:, :, :7], atol=1e-4)
