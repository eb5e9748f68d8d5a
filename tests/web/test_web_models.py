"""Published models and decoders give in a browser what ONNX Runtime or NumPy gives."""

import decoders
import numpy as np
import onnx
import pytest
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


@pytest.mark.parametrize(("form", "int4"), [("gqa", True), ("concat", False)])
def test_decoder_draws_40_tokens(page, tmp_path, form, int4):
    weights = decoders.Weights(int4=int4)
    drawn, left = page.run(GENERATE, model=decoders.save(form, weights, tmp_path / "decoder.onnx"), prompt=PROMPT)
    assert len(drawn) == 40 and left == 0
    assert_greedy(weights, PROMPT, drawn)
