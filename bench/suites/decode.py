"""Decoding with Llama-style models, against llama.cpp's Vulkan back end and ONNX Runtime's WebGPU plugin.

A token's time is the mean over 128 that follow a prompt of 1 or of 4,096, and then the median of the runs. wgnn's is
that of `wgnn.generate`, with a temperature, top-k and top-p. The peers do not sample: llama-bench runs with flash
attention on a GGUF of the same architecture, f16 or Q4_0, and ONNX Runtime runs wgnn's file with its cache bound on the
GPU. It refuses graph capture for that file, whose mask it sums on the CPU. A prompt's time is that until the first
token.

Greedy tokens of wgnn and ONNX Runtime are checked against a float32 reference. llama-bench shows no output.
"""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from harness import ours
from harness.measure import TOLERANCE, median_ms
from harness.rows import Measures, Row, Settings, Trial, Unavailable
from zoo.language import CHECKED_TOKENS, Language, decoders, write_missing

TOKENS = 128
RUNS_PER_GENERATION = 6  # Its many tokens count as so many of the runs that are asked for.
SAMPLING: dict[str, Any] = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "seed": 1}  # llama.cpp's defaults.
F16_SUMS_TOLERANCE = 0.1  # ONNX Runtime sums in f16.


def generations(runs: int) -> int:
    return max(runs // RUNS_PER_GENERATION, 1)


def token_ms(generate: Callable[[], Iterator[object]], runs: int) -> float:
    """From the first of TOKENS + 1 tokens to the last. The first generation only warms up."""
    times = []
    for _ in range(generations(runs) + 1):
        moments = [time.perf_counter() for _ in generate()]
        times.append(1e3 * (moments[TOKENS] - moments[0]) / TOKENS)
    return statistics.median(times[1:])


@lru_cache(maxsize=1)
def load(path: Path, backend: str) -> Any:
    import wgnn

    return wgnn.Model(path, ours.device(backend))


def time_wgnn(work: Language, measure: str, runs: int, backend: str) -> Measures:
    import wgnn

    generate = partial(wgnn.generate, load(work.onnx, backend), work.prompt())
    error = work.check(list(generate(max_tokens=CHECKED_TOKENS, temperature=0)), TOLERANCE["f16"])
    if measure == "prompt_ms":
        return {"error": error, measure: median_ms(lambda: list(generate(max_tokens=1, **SAMPLING)), runs)}
    return {"error": error, measure: token_ms(partial(generate, max_tokens=TOKENS + 1, **SAMPLING), runs)}


@cache
def llama_bench(path: Path, prompt: int, tokens: int, depth: int, runs: int) -> float:
    """The median milliseconds of a run."""
    if not shutil.which("llama-bench"):
        raise Unavailable("llama-bench is not on the PATH")
    options = {"-m": path, "-p": prompt, "-n": tokens, "-d": depth, "-r": runs}
    command = ["llama-bench", "-dev", "Vulkan0", "-ngl", "99", "-fa", "1", "-o", "json"]
    command += [str(word) for option in options.items() for word in option]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ValueError(f"llama-bench ended with status {done.returncode}: {done.stderr}")
    return float(statistics.median(json.loads(done.stdout)[0]["samples_ns"])) / 1e6


def time_llama(work: Language, measure: str, runs: int) -> Measures:
    if measure == "prompt_ms":
        return {measure: llama_bench(work.gguf, work.prompt_length, 0, 0, runs)}
    depth = work.prompt_length if work.prompt_length > 1 else 0
    return {measure: llama_bench(work.gguf, 0, TOKENS, depth, generations(runs)) / TOKENS}


@cache
def webgpu_plugin() -> Any:
    if not find_spec("onnxruntime_ep_webgpu"):
        raise Unavailable("onnxruntime-ep-webgpu is not installed")
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    for device in onnxruntime.get_ep_devices():
        if device.ep_name == plugin.get_ep_name():
            return device
    raise Unavailable("ONNX Runtime's WebGPU plugin finds no device")


def time_ort(work: Language, runs: int) -> Measures:
    """One token at a time, with the past and the present in the same buffers."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_provider_for_devices([webgpu_plugin()], {"validationMode": "disabled"})
    session, a = onnxruntime.InferenceSession(work.onnx, options), work.weights.architecture
    binding, logits = session.io_binding(), np.zeros((1, 1, a.vocabulary), np.float16)
    binding.bind_ortvalue_output("logits", onnxruntime.OrtValue.ortvalue_from_numpy(logits))
    for name in decoders.empty_past("gqa", work.weights):
        buffer = session.create_ortvalue_from_shape_and_type([1, a.kv_heads, 2 * TOKENS, a.head], np.float16, "webgpu")
        binding.bind_ortvalue_input(name, buffer)
        binding.bind_ortvalue_output(name.replace("past_key_values", "present"), buffer)

    def step(token: int, seen: int) -> None:
        for name, array in decoders.feeds("gqa", [[token]], seen).items():
            binding.bind_cpu_input(name, array)
        session.run_with_iobinding(binding)

    tokens = work.prompt()
    for seen in range(CHECKED_TOKENS):
        step(tokens[-1], seen)
        tokens.append(int(logits.argmax()))
    error = work.check(tokens[1:], F16_SUMS_TOLERANCE)
    return {"error": error, "token_ms": token_ms(lambda: map(step, range(TOKENS + 1), range(TOKENS + 1)), runs)}


def row(settings: Settings, size: str, precision: str, form: str = "gqa", after: int = 1, prompt: int = 0) -> Row:
    work = Language(size, precision, form, prompt or after, settings.cache)
    measure = "prompt_ms" if prompt else "token_ms"
    trials: dict[str, Trial] = {
        "vulkan": partial(time_wgnn, work, measure, settings.runs, "vulkan"),
        "llama": partial(time_llama, work, measure, settings.runs),
    }
    what = f"prompt of {prompt}" if prompt else f"token after {after}" if after > 1 else "token"
    return Row(f"{what} {size} {precision} {form}", trials, work)


def webgpu_row(settings: Settings, size: str) -> Row:
    work = Language(size, "int4", "gqa", 1, settings.cache)
    trials: dict[str, Trial] = {
        "webgpu": partial(time_wgnn, work, "token_ms", settings.runs, "webgpu"),
        "ort": partial(time_ort, work, settings.runs),
    }
    return Row(f"webgpu token {size} int4 gqa", trials, work)


def rows(settings: Settings) -> list[Row]:
    """Those of one file are neighbours, so that it is loaded once. The tiny ones run without a GPU."""
    each = partial(row, settings)
    return [
        each("tiny", "f16", "concat", after=16),
        each("tiny", "int4", prompt=16),
        webgpu_row(settings, "tiny"),
        each("135M", "f16"),
        each("135M", "int4"),
        each("135M", "f16", "concat"),
        each("1B", "f16"),
        each("1B", "f16", prompt=512),
        each("1B", "int4"),
        each("1B", "int4", after=4096),
        each("1B", "int4", prompt=512),
        each("1B", "f16", "concat"),
        webgpu_row(settings, "1B"),
    ]


def prepare(chosen: list[Row], _settings: Settings) -> None:
    with_gguf = any("llama" in one.trials for one in chosen) and bool(shutil.which("llama-bench"))
    write_missing([one.work for one in chosen if isinstance(one.work, Language)], with_gguf=with_gguf)
