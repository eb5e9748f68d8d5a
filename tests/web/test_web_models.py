"""Published models and decoders give in a browser what ONNX Runtime or NumPy gives."""

import os

import decoders
import numpy as np
import onnx
import pytest
from graphs import Graph, oracle
from onnx import numpy_helper

MODELS = (
    "fsrcnn_x2 gtcrn_stream meshnet_conv3d ppocr_v2_rec_en ppocr_v3_det silero_vad squeezenet_fp16 ultraface_rfb320"
)
QUANTISED = """conv_integer dequantize_int4 group_query_attention matmul_nbits qlinear_contrib qlinear_conv
simplified_layer_norm"""


def tensors(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{i}.pb")) for i in range(count)]


def run_case(page, case, options=None, vendor=None):
    """Each output of each data set, with what it should be."""
    sets = sorted(case.glob("test_data_set_*"))
    script = """
        if (vendor) poseAs(vendor);
        const session = await ort.InferenceSession.create(model, options), results = [];
        for (const inputs of sets) {
            const outputs = await session.run(Object.fromEntries(inputs.map((x, i) => [session.inputNames[i], x])));
            results.push(...session.outputNames.map((name) => outputs[name]));
        }
        await session.release();
        return [results, onGpu().count];"""
    inputs = [tensors(folder, "input") for folder in sets]
    got, left = page.run(script, model=case / "model.onnx", sets=inputs, options=options or {}, vendor=vendor)
    wanted = [output for folder in sets for output in tensors(folder, "output")]
    assert wanted and left == 0
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in wanted]
    return list(zip(got, wanted, strict=True))


def check_model(page, case, tolerance=1e-3, **how):
    for got, wanted in run_case(page, case, **how):
        assert np.abs(got.astype(float) - wanted).max() <= tolerance * np.abs(wanted).max() + 1e-5


@pytest.mark.parametrize("name", MODELS.split())
def test_model(chromium, cases, name):
    check_model(chromium, cases / "models" / name)


def test_model_with_the_kernels_for_a_card(chromium, cases):
    check_model(chromium, cases / "models/fsrcnn_x2", vendor="nvidia")


@pytest.mark.parametrize("name", ["fsrcnn_x2", "silero_vad", "squeezenet_fp16"])
def test_model_in_firefox(firefox, cases, name):
    half = name.endswith("fp16")
    assert not half or firefox.run("return (await ort.env.webgpu.device).features.has('shader-f16')")
    check_model(
        firefox, cases / "models" / name, 1e-2 if half else 1e-3, options={"precision": "f16" if half else "f32"}
    )


@pytest.mark.parametrize("name", QUANTISED.split())
def test_quantised(chromium, cases, name):
    for got, wanted in run_case(chromium, cases / "quantised" / name):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5)
        else:
            np.testing.assert_array_equal(got, wanted)


def test_functions_where_wgsl_leaves_them_open(page, tmp_path):
    g = Graph(opset=20)
    x = g.input(np.float32([np.nan, np.inf, -np.inf, 0, -0.0, -2, 2, 1, -1, 100, -100, 1e30]))
    names = "Log Sqrt Exp Reciprocal Sigmoid Tanh Sin Cos Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Softplus Sign"
    model = g.model(*(getattr(g, name)(x) for name in names.split()), g.Pow(x, 3.0), g.Div(x, [0.0]))
    onnx.save(model, tmp_path / "functions.onnx")
    script = "return Object.values(await (await ort.InferenceSession.create(model)).run({ x0 }));"
    got = page.run(script, model=tmp_path / "functions.onnx", **g.feeds)
    np.testing.assert_allclose(got, oracle(model, g.feeds), rtol=1e-3, atol=1e-5)


def assert_greedy(weights, prompt, drawn):
    """Each token is the likeliest after those before it."""
    logits = decoders.reference(weights, prompt + drawn[:-1], len(drawn))
    assert drawn == logits.argmax(-1).tolist()


PROMPT = [5, 17, 200, 3, 99]
GENERATE = """
    const session = await ort.InferenceSession.create(model), drawn = [];
    for await (const token of session.generate(prompt, { maxTokens: 40 })) drawn.push(token);
    await session.release();
    return [drawn, onGpu().count];"""


@pytest.mark.skipif(not os.environ.get("WGNN_WEB_LARGE"), reason="takes minutes and 8 GB; set WGNN_WEB_LARGE=1")
def test_a_billion_weights_pass_through_a_small_heap(chromium, tmp_path):
    weights = decoders.Weights(decoders.LLAMA_1B, np.float16, int4=True)
    script = """
        const { instantiate } = WebAssembly;
        let instance;
        WebAssembly.instantiate = async (...given) => instance = await instantiate(...given);
        const session = await ort.InferenceSession.create(model, { precision: "f32" });
        const drawn = await Array.fromAsync(session.generate([5], { maxTokens: 2 }));
        return [drawn, instance.exports.memory.buffer.byteLength, (await session.memory()).gpuBytes];"""
    model = decoders.save("gqa", weights, tmp_path / "decoder.onnx")
    drawn, heap, on_gpu = chromium.run(script, seconds=1200, model=model)
    print(f"{(tmp_path / 'decoder.onnx.data').stat().st_size} bytes of weights, {heap} of heap, {on_gpu} on the GPU")
    assert heap < 128 << 20 and on_gpu > 600e6
    assert_greedy(weights, [5], drawn)


@pytest.mark.parametrize(("form", "int4"), [("gqa", True), ("concat", False)])
def test_decoder_draws_40_tokens(page, tmp_path, form, int4):
    weights = decoders.Weights(int4=int4)
    drawn, left = page.run(GENERATE, model=decoders.save(form, weights, tmp_path / "decoder.onnx"), prompt=PROMPT)
    assert len(drawn) == 40 and left == 0
    assert_greedy(weights, PROMPT, drawn)
