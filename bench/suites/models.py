"""Whole models: resident against PyTorch fused, and host to host against ONNX Runtime WebGPU and ncnn."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from harness import cuda, ours
from harness.measure import TOLERANCE, check, median_ms
from harness.rows import BACKENDS, Measures, Row, Settings, Trial, Unavailable
from zoo.files import Work, prepare

__all__ = ["prepare", "rows"]

F16_SUMS_TOLERANCE = 0.1  # These two peers sum in f16, where wgnn and cuDNN sum in f32.


def time_wgnn(work: Work, runs: int, backend: str) -> Measures:
    import wgnn

    inputs = [work.input()]
    with wgnn.Model(work.file(".onnx"), ours.device(backend), precision=work.precision) as model:
        return {
            "error": check(model.run(inputs)[0], work.expected(), TOLERANCE[work.precision]),
            "resident_ms": median_ms(model.replay, runs),
            "host_ms": median_ms(lambda: model.run(inputs), runs),
            **ours.dispatches(model),
        }


@lru_cache(maxsize=1)
def fused_network(work: Work) -> Any:
    """One for each batch size, since TorchScript specialises its fused kernels on the shapes that it first sees."""
    from zoo import networks

    return networks.fused(work.model, work.file(".pt"), half=work.precision == "f16")


def time_torch(work: Work, runs: int, tf32: bool) -> Measures:
    torch = cuda.torch_on_gpu(tf32=tf32)
    network, x = fused_network(work), torch.from_numpy(work.input()).cuda()
    if work.precision == "f16":
        x = x.half().contiguous(memory_format=torch.channels_last)
    replay, output = cuda.capture(lambda: network(x))
    error = check(output.float().cpu().numpy(), work.expected(), TOLERANCE["tf32" if tf32 else work.precision])
    return {"error": error, "resident_ms": median_ms(replay, runs)}


def time_ort(work: Work, runs: int) -> Measures:
    provider, half = "WebGpuExecutionProvider", work.precision == "f16"
    import onnxruntime

    if provider not in onnxruntime.get_available_providers():
        raise Unavailable("onnxruntime-webgpu is not installed")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_free_dimension_override_by_name("batch", work.batch)
    options.add_free_dimension_override_by_name("length", work.input().shape[1])
    session = onnxruntime.InferenceSession(work.file("-f16.onnx" if half else ".onnx"), options, providers=[provider])
    if session.get_providers()[0] != provider:
        raise Unavailable("ONNX Runtime fell back to the CPU")
    run = partial(session.run, None, {"input": work.input()})
    error = check(run()[0], work.expected(), F16_SUMS_TOLERANCE if half else TOLERANCE["f32"])
    return {"error": error, "host_ms": median_ms(run, runs)}


def time_ncnn(work: Work, runs: int) -> Measures:
    try:
        import ncnn
    except ImportError as missing:
        raise Unavailable(f"ncnn cannot be imported: {missing}") from missing
    if not ncnn.get_gpu_count() or not work.file(".param").exists():
        raise Unavailable("ncnn finds no Vulkan device, or pnnx has not converted the model")
    network, image = ncnn.Net(), work.input()[0]
    network.opt.use_vulkan_compute = True  # f16 storage and arithmetic are its defaults.
    if network.load_param(str(work.file(".param"))) or network.load_model(str(work.file(".bin"))):
        raise ValueError("ncnn cannot load the converted model")

    def run() -> Any:
        with network.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image))
            return np.array(extractor.extract("out0")[1]).reshape(1, -1)

    return {"error": check(run(), work.expected(), F16_SUMS_TOLERANCE), "host_ms": median_ms(run, runs)}


def row(work: Work, runs: int) -> Row:
    trials: dict[str, Trial] = {backend: partial(time_wgnn, work, runs, backend) for backend in BACKENDS}
    trials["torch"] = partial(time_torch, work, runs, False)
    if work.precision == "f32":
        trials["torch-tf32"] = partial(time_torch, work, runs, True)
    if work.model != "unet":
        trials["ort"] = partial(time_ort, work, runs)
    if work.batch == 1 and work.precision == "f16":  # ncnn has no batches.
        trials["ncnn"] = partial(time_ncnn, work, runs)
    return Row(work.name, trials, work)


def rows(settings: Settings) -> list[Row]:
    classifiers = [(m, b, p) for p in ("f32", "f16") for m in ("resnet50", "mobilenet_v2") for b in (1, 32)]
    return [row(Work(*case, settings.cache), settings.runs) for case in [*classifiers, ("unet", 8, "f16")]]
