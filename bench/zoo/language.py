"""The files of the decoding suite: Llama-style models of random weights, as ONNX and as GGUF, and the right answers."""

import importlib
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "models"))
decoders: Any = importlib.import_module("decoders")  # The tests' builders.

ARCHITECTURES = {"tiny": "TINY", "135M": "SMOLLM2_135M", "1B": "LLAMA_1B"}
CHECKED_TOKENS = 12
GGUF_NAMES = {"q": "attn_q", "k": "attn_k", "v": "attn_v", "o": "attn_output"}
GGUF_NAMES |= {role: f"ffn_{role}" for role in ("gate", "up", "down")}


@dataclass(frozen=True)
class Language:
    """A model, and a prompt for it."""

    size: str
    precision: str  # f16, or int4 with f16 activations.
    form: str
    prompt_length: int
    cache: Path

    @property
    def weights(self) -> Any:
        return decoders.Weights(getattr(decoders, ARCHITECTURES[self.size]), np.float16, self.precision == "int4")

    def file(self, ending: str) -> Path:
        return self.cache / f"llama-{self.size}-{self.precision}{ending}"

    @property
    def onnx(self) -> Path:
        return self.file(f"-{self.form}.onnx")

    @property
    def gguf(self) -> Path:
        return self.file(".gguf")

    @property
    def answers(self) -> Path:
        return self.file(f"-after-{self.prompt_length}.npy")

    def prompt(self) -> list[int]:
        vocabulary = self.weights.architecture.vocabulary
        return [int(token) for token in np.random.default_rng(1).integers(vocabulary, size=self.prompt_length)]

    def check(self, tokens: list[int], tolerance: float) -> float:
        """Greedy tokens have to be the reference's, up to the first that its logits nearly tie on.

        Gives how far that one's logit is from the best, as a part of the largest.
        """
        for step, (token, logits) in enumerate(zip(tokens, np.load(self.answers), strict=True)):
            error = float((logits.max() - logits[token]) / np.abs(logits).max())
            if not error <= tolerance:
                raise ValueError(f"wrong output: token {step} is {token}, not {logits.argmax()}, by {error:.2g}")
            if token != logits.argmax():
                return error
        return 0


def write_onnx(work: Language) -> None:
    decoders.save(work.form, work.weights, work.onnx)


def write_answers(*works: Language) -> None:
    """The logits of each greedy step in float32, for prompts of one model. PyTorch computes them where it has a GPU."""
    xp: Any = np
    if find_spec("torch") and importlib.import_module("torch").cuda.is_available():
        xp = importlib.import_module("torch")
        xp.set_default_device("cuda")
    made = works[0].weights
    kept = SimpleNamespace(
        architecture=made.architecture,
        int4=made.int4,
        angles=cache(made.angles),
        norm=cache(made.norm),
        embedding=cache(made.embedding),
        dense=cache(lambda name: xp.asarray(made.dense(name))),
        packed=cache(lambda name: [xp.asarray(part) for part in made.packed(name)]),
    )
    for work in works:
        tokens, steps = work.prompt(), []
        for _ in range(CHECKED_TOKENS):
            steps.append(np.array(decoders.reference(kept, tokens, last=1, xp=xp)[0].tolist(), np.float32))
            tokens.append(int(steps[-1].argmax()))
        np.save(work.answers, steps)


def gguf_matrix(weights: Any, name: str) -> NDArray[Any]:
    """The ONNX file's numbers in another order, which changes no time."""
    outputs, inputs = weights.architecture.matrix(name)
    if not weights.int4:
        return np.asarray(weights.dense(name)).reshape(outputs, inputs)
    packed, scales = weights.packed(name)
    return np.concatenate([scales[..., None].view(np.uint8), packed], 2).reshape(outputs, -1)


def write_gguf(work: Language) -> None:
    import gguf

    weights, a = work.weights, work.weights.architecture
    writer = gguf.GGUFWriter(work.file(".partial"), "llama")
    writer.add_block_count(a.layers)
    writer.add_context_length(a.positions)
    writer.add_embedding_length(a.width)
    writer.add_feed_forward_length(a.mlp)
    writer.add_head_count(a.heads)
    writer.add_head_count_kv(a.kv_heads)
    writer.add_layer_norm_rms_eps(decoders.EPSILON)
    writer.add_rope_dimension_count(a.head)
    writer.add_vocab_size(a.vocabulary)
    writer.add_tokenizer_model("none")
    kind = gguf.GGMLQuantizationType.Q4_0 if weights.int4 else None
    # Without an output matrix of its own, the embedding serves as both, as in the published models.
    writer.add_tensor("token_embd.weight", gguf_matrix(weights, "lm_head"), raw_dtype=kind)
    writer.add_tensor("output_norm.weight", np.float32(weights.norm("final_norm")))
    for layer in range(a.layers):
        writer.add_tensor(f"blk.{layer}.attn_norm.weight", np.float32(weights.norm(f"{layer}.attention_norm")))
        writer.add_tensor(f"blk.{layer}.ffn_norm.weight", np.float32(weights.norm(f"{layer}.mlp_norm")))
        for role, name in GGUF_NAMES.items():
            writer.add_tensor(f"blk.{layer}.{name}.weight", gguf_matrix(weights, f"{layer}.{role}"), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    work.file(".partial").replace(work.gguf)


def write_missing(works: list[Language], *, with_gguf: bool) -> None:
    """Each file in a process of its own."""
    jobs: dict[Path, tuple[Callable[..., None], list[Language]]] = {}
    for work in works:
        if not work.answers.exists():
            same_model = jobs.setdefault(work.file(""), (write_answers, []))[1]
            same_model += [work] * all(other.answers != work.answers for other in same_model)
        if not work.onnx.exists():
            jobs[work.onnx] = write_onnx, [work]
        if with_gguf and not work.gguf.exists():
            jobs[work.gguf] = write_gguf, [work]
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        for job in [pool.submit(write, *arguments) for write, arguments in jobs.values()]:
            job.result()
