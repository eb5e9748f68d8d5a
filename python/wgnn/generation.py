"""Generating tokens with a language model: the decoding loop, for the inputs and outputs that exporters give it."""

from __future__ import annotations

import operator
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wgnn._native import Error, c_string, call, descriptor, lib, rows, text
from wgnn.model import Model, Port
from wgnn.run import Run
from wgnn.session import InferenceSession
from wgnn.tensor import Tensor

_TOKEN_INPUTS = ("input_ids", "decoder_input_ids")


def _cache_pairs(model: Model) -> dict[str, str]:
    """The output that follows from each input of the KV cache."""
    pairs = {}
    for name in (port.name for port in model.inputs):
        spellings = name.replace("past_key_values", "present"), name.replace("past", "present"), f"updated_{name}"
        if found := [output for output in spellings if output in model._output_names]:
            pairs[name] = found[0]
    if not pairs:
        raise ValueError(
            "the model has no KV cache: no input such as past_key_values.0.key has an output present.0.key"
        )
    return pairs


def _empty_cache(port: Port, batch: int) -> NDArray[Any]:
    if port.shape is None:
        raise ValueError(f"the model declares no shape for {port.name!r}; give its empty value in inputs")
    shape = [size if isinstance(size, int) else None for size in port.shape]
    if None in shape[:2]:
        shape[shape.index(None)] = batch
    return np.zeros([size or 0 for size in shape], port.dtype)


def _token_rows(tokens: ArrayLike) -> tuple[list[list[int]], bool]:
    """The prompts, and whether they were given as a batch."""
    given: Any = tokens
    if isinstance(given, str | bytes):
        raise TypeError("tokens is text; a tokenizer has to turn it into numbers first")
    batched = len(given) > 0 and np.ndim(given[0]) > 0
    prompts = [list(map(operator.index, row)) for row in (given if batched else [given])]
    if not all(prompts):
        raise ValueError("a prompt is empty")
    if (least := min(map(min, prompts))) < 0:
        raise ValueError(f"the token {least} is out of range")
    return prompts, batched


class Generation(Iterator[Any]):
    """What generate returns. It keeps the conversation, and works one token ahead of its reader."""

    def __init__(
        self,
        model: Model,
        tokens: ArrayLike,
        max_tokens: int | None,
        sampling: Mapping[str, Any],
        stop: Collection[int],
        inputs: Mapping[str, ArrayLike | Tensor],
    ) -> None:
        prompts, self._batched = _token_rows(tokens)
        self._model, self._pairs, self._stop = model, _cache_pairs(model), frozenset(stop)
        self._ports = {port.name: port for port in model.inputs if port.name not in inputs}
        self._token_input = next((name for name in _TOKEN_INPUTS if name in self._ports), "")
        if not self._token_input:
            raise ValueError("the model has no input 'input_ids'")
        self._logits = "logits" if "logits" in model._output_names else model._output_names[0]
        self._logits_name = c_string(self._logits)
        self._sampling = descriptor("wgnn_sampling", logits=self._logits_name, **sampling)
        self._first_past = {name: value for name, value in inputs.items() if name in self._pairs}
        self._constant = {
            name: value if isinstance(value, Tensor) or np.size(value) < 2 else Tensor(np.asarray(value), model.device)
            for name, value in inputs.items()
            if name not in self._pairs
        }

        # Shorter prompts are padded on the left.
        width = max(map(len, prompts))
        self._padding = np.array([[width - len(prompt)] for prompt in prompts])
        self._history = [[0] * (width - len(prompt)) + prompt for prompt in prompts]
        self._sound = 0  # The columns of the history that the model has taken without an error.
        self._seen = 0  # Those that are in its cache, or on their way there.
        self._ahead: Run | None = None
        self._steps, self._left = 0, max_tokens
        self._ends: list[int | None] = [None] * len(prompts)  # In the history, of the rows that have stopped.

    @property
    def tokens(self) -> list[Any]:
        """The whole conversation, stop tokens included. For a batch, a list for each row."""
        found = [row[start:end] for row, (start,), end in zip(self._history, self._padding, self._ends, strict=True)]
        return found if self._batched else found[0]

    def feed(self, tokens: ArrayLike, max_tokens: int | None = None) -> Generation:
        """Adds tokens after those that have been generated, and goes on from there. Not for a batch."""
        prompts, batched = _token_rows(tokens)
        if batched or self._batched:
            raise ValueError("only a single conversation can be continued, not a batch")
        ahead, self._ahead = self._ahead, None
        try:
            if ahead:
                ahead.wait()
        except Error:
            self._seen = 0
        self._history[0] += prompts[0]
        self._left, self._ends = max_tokens, [None]
        return self

    def __next__(self) -> Any:
        if all(self._ends) or (self._left is not None and self._left <= 0):
            raise StopIteration
        try:
            with self._model._turn():
                drawn = self._draw()
        except BaseException as error:
            # The next call starts over from the history, less whatever the model has just refused.
            self._seen, self._ahead = 0, None
            if isinstance(error, Error) and self._sound:
                self._history = [row[: self._sound] for row in self._history]
            raise
        for i, token in enumerate(drawn):
            self._history[i].append(token)
            if token in self._stop and not self._ends[i]:
                self._ends[i] = len(self._history[i])
        self._sound, self._steps = len(self._history[0]), self._steps + 1
        self._left = None if self._left is None else self._left - 1
        if all(self._ends):
            raise StopIteration
        if not self._batched:
            return drawn[0]
        return [None if end else token for token, end in zip(drawn, self._ends, strict=True)]

    def _draw(self) -> list[int]:
        if self._model._generation is not self._sampling:  # Something else has used the model meanwhile.
            self._seen, self._ahead = 0, None
        run, self._ahead = self._ahead or self._catch_up(), None
        if self._left != 1 and self._ports[self._token_input].dtype == np.int64:
            with suppress(Error):  # It will come again, if that token is ever asked for.
                self._ahead = self._submit(run.tensor(self._logits), 1, self._steps + 1)
        run._resident = ()
        return run.result()[0][:, 0].tolist()  # type: ignore[no-any-return]

    def _catch_up(self) -> Run:
        """Submits the part of the history that is not in the cache."""
        if not self._seen:
            self._take_model()
        ids = np.array([row[self._seen :] for row in self._history])
        if not self._seen and self._padding.any() and self._writes_at_lengths():
            # Such a cache has to be padded on the right. The rows' later tokens then overwrite the padding.
            aligned = np.array([np.roll(row, -padding) for row, padding in zip(ids, self._padding, strict=True)])
            self._submit(aligned[:, :-1], ids.shape[1] - 1, 0, padded_right=True).wait()
            ids = ids[:, -1:]
        elif self._padding.any() and not self._writes_at_lengths() and "attention_mask" not in self._ports:
            raise ValueError("the prompts differ in length, but the model takes no attention_mask")
        return self._submit(ids, ids.shape[1], self._steps)

    def _take_model(self) -> None:
        model = self._model
        if not model._generation_states:  # Those that an earlier generation bound will do, as the first run gives them.
            for past, present in self._pairs.items():
                call(lib.wgnn_model_bind_state, model.handle, c_string(past), c_string(present))
        model._generation, model._generation_states = self._sampling, list(self._pairs)

    def _writes_at_lengths(self) -> bool:
        operators = (text(row.name) for row in rows(lib.wgnn_model_operator, self._model.handle))
        return "write_indices" in self._ports or any(name.endswith("GroupQueryAttention") for name in operators)

    def _submit(self, ids: NDArray[Any] | Tensor, count: int, step: int, padded_right: bool = False) -> Run:
        seen, total, padding = self._seen, self._seen + count, self._padding
        mask = np.arange(total) >= padding
        if padded_right:
            mask, padding = mask[:, ::-1], 0 * padding
        given: dict[str, Any] = self._constant | {self._token_input: ids}
        if not seen:
            given |= {
                name: _empty_cache(self._ports[name], len(padding)) for name in self._pairs if name in self._ports
            }
            given |= self._first_past
        known: dict[str, Callable[[], NDArray[Any]]] = {
            "attention_mask": lambda: mask,
            "decoder_attention_mask": lambda: mask,
            "position_ids": lambda: np.maximum(np.arange(seen, total) - padding, 0),
            "cache_position": lambda: np.arange(seen, total),
            "write_indices": lambda: seen - padding[:, 0],
            "nonpad_kv_seqlen": lambda: total - padding[:, 0],
            "use_cache_branch": lambda: np.array([seen > 0]),
        }
        given |= {name: make().astype(self._ports[name].dtype) for name, make in known.items() if name in self._ports}
        if not isinstance(ids, Tensor):
            given[self._token_input] = ids.astype(self._ports[self._token_input].dtype, casting="same_kind")
        self._sampling.step = step
        run = Run.__new__(Run)._submit(self._model, given, [self._logits], True, False, sampling=self._sampling)
        self._seen = total
        return run


def generate(
    model: Model | InferenceSession,
    tokens: Sequence[int] | Sequence[Sequence[int]] | ArrayLike,
    max_tokens: int | None = None,
    *,
    temperature: float = 0,
    top_k: int = 0,
    top_p: float = 1,
    seed: int | None = None,
    stop: int | Collection[int] = (),
    inputs: Mapping[str, ArrayLike | Tensor] | None = None,
) -> Generation:
    """An iterator over the tokens that follow a prompt. They are drawn on the GPU; a temperature of 0 is greedy.

    It ends after max_tokens, or before a token in stop. For a list of prompts it gives a list at each step, with None
    for the rows that have stopped. inputs has whatever else the model takes, such as encoder_hidden_states.
    """
    if not 0 <= temperature < float("inf") or not 0 < top_p <= 1 or top_k < 0:
        raise ValueError(
            f"temperature={temperature}, top_k={top_k}, top_p={top_p}: none may be negative, top_p in (0, 1]"
        )
    drawn = secrets.randbits(64) if seed is None else operator.index(seed) % 2**64
    sampling = {"temperature": temperature, "top_k": min(top_k, 2**31 - 1), "top_p": top_p, "seed": drawn}
    stops = [operator.index(token) for token in (stop if isinstance(stop, Collection) else [stop])]
    loaded = model.model if isinstance(model, InferenceSession) else model
    return Generation(loaded, tokens, max_tokens, sampling, stops, inputs or {})
