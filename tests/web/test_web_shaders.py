"""Every family of shaders compiles under Tint, Chromium's compiler, and the package's give known answers there."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from graphs import Graph, assert_close, oracle
from manual import ROOT

SOURCE = ROOT / "src"
# These are for tensor cores, which only Vulkan has.
NOT_WGSL = {"gpu/fragment_probe", "kernels/attention/matrix", "kernels/attention/registers"}
NOT_WGSL |= {"kernels/gemm/coopmat", "kernels/gemm/pack_fragments", "kernels/gemm/registers"}
RECORD = """
    const shaders = [], { createShaderModule } = GPUDevice.prototype;
    GPUDevice.prototype.createShaderModule = function (descriptor) {
        shaders.push([descriptor.label, descriptor.code]);
        return createShaderModule.call(this, descriptor);
    };"""


def families():
    """The templates that C launches, with their lines."""
    code = "".join(path.read_text() for path in SOURCE.rglob("*.c"))
    templates = {path.relative_to(SOURCE).with_suffix("").as_posix(): path for path in SOURCE.rglob("*.wgsl")}
    launched = (
        {name for name in templates if f'"{name}"' in code} - NOT_WGSL - {"gpu/shader/prelude", "gpu/shader/entry"}
    )
    return {name: set(map(str.strip, templates[name].read_text().splitlines())) for name in launched}


def family_of(known, label, code):
    """A label is only the last part of a template's path, so the likest of that name is taken."""
    lines = set(map(str.strip, code.splitlines()))
    return max(
        (name for name in known if Path(name).name == label), key=lambda n: len(known[n] & lines) / len(known[n])
    )


def many_operators():
    """What the self-test leaves out, and what only a card is given."""
    g = Graph(opset=23)
    image, rows, heads = (g.input(g.normal(*shape)) for shape in [(1, 4, 8, 8), (64, 64), (1, 1, 16, 16)])
    picks = g.input([[3, 1]])
    sequence, long_keys = g.Reshape(rows, [-1, 1, 16]), g.input(g.normal(1, 1, 4096, 16))
    table = g.DequantizeLinear(g.random.integers(-100, 100, (128, 64), np.int8), np.float32(0.01))
    recurrent = g.normal(1, 16, 16, scale=0.2), g.normal(1, 16, 16, scale=0.2)
    return g, [
        g.MatMul(rows, rows),
        g.MaxPool(image, kernel_shape=[2, 2]),
        g.Attention(heads, heads, heads),
        g.Attention(g.Slice(heads, [0], [1], [2]), long_keys, long_keys),
        g.RotaryEmbedding(g.Slice(heads, [0], [2], [2]), g.normal(8, 8), g.normal(8, 8), picks),
        g.Resize(image, "", np.float32([1, 1, 1.5, 1.5]), mode="linear"),
        g.ScatterElements(rows, picks, g.normal(1, 2)),
        g.Gather(table, picks),
        g.Cast(g.DynamicQuantizeLinear(rows, outputs=3)[0], to=onnx.TensorProto.FLOAT),
        g.ReduceSum(g.Cast(g.input(np.arange(64, dtype=np.uint8)), to=onnx.TensorProto.INT32)),
        g.ReduceSum(long_keys),
        g.RNN(sequence, *recurrent, hidden_size=16),
        g.RNN(sequence, *recurrent, "", g.input(np.int32([2])), hidden_size=16),
    ]


def run_as_a_card(page, folder):
    g, outputs = many_operators()
    onnx.save(g.model(*outputs), folder / "many.onnx")
    large = Graph()
    x = large.Expand(large.input(large.normal(1, 1)), [4096, 4096])
    onnx.save(large.model(large.ReduceMax(large.MatMul(x, x))), folder / "large.onnx")
    script = """
        poseAs("nvidia");
        const outputs = Object.values(await (await ort.InferenceSession.create(many)).run(feeds));
        // Long work has the card's speed measured. It is only planned here.
        const session = await ort.InferenceSession.create(large);
        GPUComputePassEncoder.prototype.dispatchWorkgroups = () => {};
        await session.run({ x0: new ort.Tensor("float32", [1], [1, 1]) });
        return [outputs, shaders];"""
    got, shaders = page.run(RECORD + script, many=folder / "many.onnx", large=folder / "large.onnx", feeds=g.feeds)
    assert_close(got, oracle(g.model(*outputs), g.feeds), 1e-3)
    return shaders


def run_selftest(page):
    checks, shaders = page.run(RECORD + "return [await Array.fromAsync(ort.selftest()), shaders];", seconds=300)
    others = [check for check in checks if check["outcome"] != "passed"]
    assert all(check["outcome"] == "skipped" and check["message"].startswith("needs ") for check in others), others
    assert len(others) < len(checks) / 2
    return shaders


def compile_native_ones(page, folder):
    """Chromium's software adapter has no f16."""
    settings = {"WGNN_DUMP_SHADERS": str(folder), "WGNN_BACKEND": "webgpu", "WGNN_DISABLE": "f16", "WGNN_CACHE_DIR": ""}
    settings["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run(
        [sys.executable, Path(__file__).with_name("native_shaders.py")], env=os.environ | settings, check=True
    )
    shaders = [[path.name.rpartition("-")[0], path.read_text()] for path in folder.glob("*.wgsl")]
    script = """
        const device = await ort.env.webgpu.device, { SUBGROUP_DIRECTIVES } = await import("/package/gpu.js");
        for (const [label, code] of shaders) {
            const module = device.createShaderModule({ label, code: SUBGROUP_DIRECTIVES + code });
            await device.createComputePipelineAsync({ label, layout: "auto", compute: { module } });
        }"""
    page.run(script, shaders=shaders)
    return shaders


def test_every_family_compiles_under_tint(chromium, tmp_path):
    shaders = run_selftest(chromium) + compile_native_ones(chromium, tmp_path / "dump")
    chromium.reload()
    shaders += run_as_a_card(chromium, tmp_path)
    known = families()
    missing = set(known) - {family_of(known, *shader) for shader in shaders}
    assert not missing, f"use {sorted(missing)} in many_operators, or else in native_shaders.py"
    assert any("subgroupAdd" in code for _, code in shaders)


def test_the_selftest_passes_in_firefox(firefox):
    assert any("enable f16" in code for _, code in run_selftest(firefox))
