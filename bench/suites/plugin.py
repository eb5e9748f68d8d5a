"""ResNet-50 and MiniLM, host to host, through wgnn's plugin for ONNX Runtime.

`vulkan` is a session on the plugin, beside wgnn.Model.run in the same process; the two are timed in turn, three times.
`ort` is a session on ONNX Runtime's WebGPU plugin, with validation off and with graph capture if that is faster.
"""

from functools import partial
from typing import Any

import numpy as np

from harness import ours
from harness.measure import TOLERANCE, WARM_UP_SECONDS, check, median_ms
from harness.rows import Measures, Row, Settings, Trial
from suites.decode import webgpu_plugin
from suites.models import F16_SUMS_TOLERANCE
from suites.published import Published
from zoo.files import Work, prepare

__all__ = ["prepare", "rows"]


def time_wgnn(work: Work, runs: int) -> Measures:
    import onnxruntime

    import wgnn

    wgnn.ort.install(backend="vulkan", adapter=ours.device("vulkan").adapter.index, precision=work.precision)
    session, feeds = onnxruntime.InferenceSession(work.file(".onnx"), enable_fallback=0), {"input": work.input()}
    with wgnn.Model(work.file(".onnx"), ours.device("vulkan"), precision=work.precision) as model:
        sides = [partial(session.run, None, feeds), partial(model.run, feeds)]
        error = max(check(run()[0], work.expected(), TOLERANCE[work.precision]) for run in sides)
        turns = [[median_ms(run, runs, warm_up) for run in sides] for warm_up in (WARM_UP_SECONDS / 2, 0.01, 0.01)]
    plugin, own = np.median(turns, axis=0)
    return {"error": error, "host_ms": plugin, "own_ms": own}


def captured(session: Any, x: Any, wanted: Any) -> Any:
    """A captured graph reads and writes the same buffers on the device each time."""
    import onnxruntime

    on_host = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in (x, np.empty_like(wanted))]
    source, result = (
        session.create_ortvalue_from_shape_and_type(list(a.shape), a.dtype.type, "webgpu") for a in (x, wanted)
    )
    binding = session.io_binding()
    binding.bind_ortvalue_input("input", source)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, result)

    def run() -> list[Any]:
        onnxruntime.copy_tensors(on_host[:1], [source])
        session.run_with_iobinding(binding)
        onnxruntime.copy_tensors([result], on_host[1:])
        return [on_host[1].numpy()]

    return run


def time_ort(work: Work, runs: int) -> Measures:
    import onnxruntime

    half, x, wanted = work.precision == "f16", work.input(), work.expected()

    def timed(capture: bool) -> Measures:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_free_dimension_override_by_name("batch", work.batch)
        options.add_free_dimension_override_by_name("length", x.shape[1])
        settings = {"validationMode": "disabled", "enableGraphCapture": str(int(capture))}
        options.add_provider_for_devices([webgpu_plugin()], settings)
        session = onnxruntime.InferenceSession(work.file("-f16.onnx" if half else ".onnx"), options, enable_fallback=0)
        run = captured(session, x, wanted) if capture else partial(session.run, None, {"input": x})
        run()
        error = check(run()[0], wanted, F16_SUMS_TOLERANCE if half else TOLERANCE["f32"])
        return {"error": error, "host_ms": median_ms(run, runs)}

    plain = timed(False)
    try:
        best = min(plain, timed(True), key=lambda measures: measures["host_ms"])
    except Exception as refusal:  # It refuses a model that leaves a node to the CPU, with no class of its own.
        print(f"{work.name}: no graph capture: {refusal}"[:300], flush=True)
        best = plain
    return best | {"uncaptured_ms": plain["host_ms"]}


def rows(settings: Settings) -> list[Row]:
    found = []
    for batch, precision in ((1, "f32"), (1, "f16"), (32, "f32"), (32, "f16")):
        for kind, model in ((Work, "resnet50"), (Published, "minilm")):
            work = kind(model, batch, precision, settings.cache)
            trials: dict[str, Trial] = {
                "vulkan": partial(time_wgnn, work, settings.runs),
                "ort": partial(time_ort, work, settings.runs),
            }
            found.append(Row(f"plugin {work.name}", trials, work))
    return found
