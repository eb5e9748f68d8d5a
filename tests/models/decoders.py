"""Llama-style decoders of random weights, in each of the forms in which exporters write them.

One set of weights gives the same logits in every form, and `reference` computes them without ONNX.

| Form | As written by | Inputs beside input_ids and the past |
|---|---|---|
| gqa | onnxruntime-genai's model builder | attention_mask |
| attention | PyTorch at opset 23: Attention with a past | attention_mask, position_ids |
| scatter | opset 24: TensorScatter into a cache of fixed size | position_ids, write_indices, nonpad_kv_seqlen |
| concat | Optimum, with PyTorch's scaled_dot_product_attention | attention_mask, position_ids |
| eager | Optimum, with attention as Transformers spells it | attention_mask, position_ids |
"""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FORMS = ("gqa", "attention", "scatter", "concat", "eager")
BLOCK, EPSILON = 32, 1e-5
MICROSOFT = {"domain": "com.microsoft"}


@dataclass(frozen=True)
class Architecture:
    layers: int
    width: int
    heads: int
    kv_heads: int
    mlp: int
    vocabulary: int
    positions: int = 8192  # The length of the rotary tables, and of the cache in the scatter form.

    @property
    def head(self):
        return self.width // self.heads

    def matrix(self, name):
        """The outputs and inputs of a projection."""
        keys = self.kv_heads * self.head
        outputs = {"k": keys, "v": keys, "gate": self.mlp, "up": self.mlp, "lm_head": self.vocabulary}
        role = name.split(".")[-1]
        return outputs.get(role, self.width), self.mlp if role == "down" else self.width


TINY = Architecture(2, 64, 4, 2, 96, 211, positions=512)
SMOLLM2_135M = Architecture(30, 576, 9, 3, 1536, 49152)
LLAMA_1B = Architecture(16, 2048, 32, 8, 8192, 128256)


@dataclass(frozen=True)
class Weights:
    """Made on demand from a pool of random numbers, since drawing a billion takes too long.

    `dtype` is that of the activations and the cache. With `int4`, the projections are MatMulNBits.
    """

    architecture: Architecture = TINY
    dtype: type = np.float32
    int4: bool = False
    seed: int = 0

    @cached_property
    def pool(self):
        return np.random.default_rng(self.seed).standard_normal(1_000_003, np.float32)  # A prime, so rows differ.

    def _tiled(self, name, pool, shape):
        return np.resize(np.roll(pool, zlib.crc32(name.encode()))[: np.prod(shape)], shape)

    def normal(self, name, shape, scale=1.0, mean=0.0):
        drawn = self._tiled(name, self.pool, (min(self.pool.size, np.prod(shape)),))
        return np.resize((mean + scale * drawn).astype(self.dtype), shape)

    def norm(self, name):
        return self.normal(name, (self.architecture.width,), 0.1, 1.0)

    def embedding(self):
        return self.normal("embedding", (self.architecture.vocabulary, self.architecture.width))

    @cached_property
    def _bytes(self):
        nibbles = np.clip(np.rint(2.5 * self.pool) + 8, 1, 15).astype(np.uint8)
        return nibbles | nibbles[::-1] << 4

    def packed(self, name):
        """Bytes [outputs, blocks, BLOCK / 2] and scales [outputs, blocks]. The zero point is 8."""
        outputs, inputs = self.architecture.matrix(name)
        step = 0.4 * inputs**-0.5
        scales = self.normal(name + ".scales", (outputs, inputs // BLOCK), 0.1 * step, step)
        return self._tiled(name, self._bytes, (outputs, inputs // BLOCK, BLOCK // 2)), scales

    def dense(self, name):
        """[inputs, outputs], for a model that is not int4."""
        outputs, inputs = self.architecture.matrix(name)
        return self.normal(name, (inputs, outputs), inputs**-0.5)

    def frequencies(self):
        head = self.architecture.head
        return (10000.0 ** -(np.arange(0, head, 2) / head)).astype(np.float32)

    def angles(self):
        return np.arange(self.architecture.positions, dtype=np.float32)[:, None] * self.frequencies()


def reference(weights, tokens, last=None, xp=np):
    """The float32 logits after each token of one sequence, or after the `last` few. `xp` may be torch."""
    a, count = weights.architecture, len(tokens)

    def wide(array):
        return xp.asarray(xp.asarray(array), dtype=xp.float32)

    def project(x, name):
        if not weights.int4:
            return x @ wide(weights.dense(name))
        packed, scales = map(xp.asarray, weights.packed(name))
        nibbles = xp.stack([packed & 15, packed >> 4], -1).reshape(*scales.shape, BLOCK)
        return x @ ((wide(nibbles) - 8) * wide(scales)[..., None]).reshape(len(scales), -1).T

    def norm(x, name):
        return x / xp.sqrt((x * x).mean(-1)[:, None] + EPSILON) * wide(weights.norm(name))

    def heads(x, rotated=True):
        x = x.reshape(count, a.kv_heads, -1, a.head).swapaxes(0, 1).swapaxes(1, 2)
        low, high = x[..., : a.head // 2], x[..., a.head // 2 :]
        return xp.concatenate([low * cos - high * sin, high * cos + low * sin], -1) if rotated else x

    cos, sin = (wide(turn(weights.angles()[:count])) for turn in (np.cos, np.sin))
    future = wide(np.triu(np.full((count, count), -np.inf, np.float32), 1))
    x = wide(weights.embedding()[np.asarray(tokens)])
    for layer in range(a.layers):
        y = norm(x, f"{layer}.attention_norm")
        q, k, v = (heads(project(y, f"{layer}.{role}"), role != "v") for role in "qkv")
        scores = q @ k.swapaxes(2, 3) / a.head**0.5 + future
        shares = xp.exp(scores - xp.amax(scores, -1)[..., None])
        y = (shares / shares.sum(-1)[..., None] @ v).swapaxes(1, 2).swapaxes(0, 1).reshape(count, -1)
        x = x + project(y, f"{layer}.o")
        y = norm(x, f"{layer}.mlp_norm")
        gate = project(y, f"{layer}.gate")
        x = x + project(gate / (1 + xp.exp(-gate)) * project(y, f"{layer}.up"), f"{layer}.down")
    return project(norm(x, "final_norm")[-(last or count) :], "lm_head")


class _Writer:
    """What the forms share. w.Add(x, y) adds a node; an argument that is not a name becomes a constant."""

    opset = 18

    def __init__(self, weights, data):
        self.weights, self.a, self.data = weights, weights.architecture, data
        self.type = helper.np_dtype_to_tensor_dtype(np.dtype(weights.dtype))
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []

    def constant(self, value):
        if isinstance(value, str):
            return value
        array, name = np.asarray(value), f"constant{len(self.constants)}"
        if self.data is None or array.nbytes < 1024:
            self.constants.append(numpy_helper.from_array(array, name))
            return name
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, data_type=kind, dims=array.shape, data_location=TensorProto.EXTERNAL)
        self.data.write(bytes(-self.data.tell() % 4096))
        place = {"location": Path(self.data.name).name, "offset": self.data.tell(), "length": array.nbytes}
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=str(entry))
        self.data.write(np.ascontiguousarray(array).data)
        self.constants.append(tensor)
        return name

    def __getattr__(self, operator):
        def add(*inputs, outputs=(None,), **attributes):
            name = f"{operator}{len(self.nodes)}"
            names = [f"{name}_{i}" if output is None else output for i, output in enumerate(outputs)]
            self.nodes.append(helper.make_node(operator, list(map(self.constant, inputs)), names, name, **attributes))
            return names[0] if len(names) == 1 else names

        return add

    def input(self, name, *shape, kind=TensorProto.INT64):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def cache(self, layer, past="past_sequence_length", total="total_sequence_length"):
        """The names of a layer's past key and value, and of its present ones."""
        pasts = [f"past_key_values.{layer}.{role}" for role in ("key", "value")]
        presents = [f"present.{layer}.{role}" for role in ("key", "value")]
        for before, after in zip(pasts, presents, strict=True):
            self.input(before, "batch_size", self.a.kv_heads, past, self.a.head, kind=self.type)
            shape = ("batch_size", self.a.kv_heads, total, self.a.head)
            self.outputs.append(helper.make_tensor_value_info(after, self.type, shape))
        return pasts, presents

    def size(self, x, axis):
        return self.Gather(self.Shape(x), axis)

    def sizes(self, *parts):
        return self.Concat(*[self.Unsqueeze(x, [0]) if isinstance(x, str) else [x] for x in parts], axis=0)

    def tables(self):
        return [self.constant(turn(self.weights.angles()).astype(self.weights.dtype)) for turn in (np.cos, np.sin)]

    def project(self, x, *names, **options):
        if not self.weights.int4:
            matrices = [self.weights.dense(name) for name in names]
            return self.MatMul(x, np.concatenate(matrices, 1) if matrices[1:] else matrices[0], **options)
        packed, scales = map(np.concatenate, zip(*map(self.weights.packed, names), strict=True))
        sizes = {"N": len(packed), "K": packed.shape[1] * BLOCK}
        return self.MatMulNBits(x, packed, scales.ravel(), bits=4, block_size=BLOCK, **sizes, **MICROSOFT, **options)

    def heads(self, x, name):
        split = self.Reshape(self.project(x, name), self.sizes(self.size(x, 0), self.size(x, 1), -1, self.a.head))
        return self.Transpose(split, perm=[0, 2, 1, 3])

    def joined(self, x):
        return self.Reshape(self.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, -1])

    def norm(self, x, name):
        return self.RMSNormalization(x, self.weights.norm(name), epsilon=EPSILON)

    def add_and_norm(self, x, branch, name):
        total = self.Add(x, branch)
        return self.norm(total, name), total

    def model(self):
        x = self.Gather(self.weights.embedding(), self.input("input_ids", "batch_size", "sequence_length"))
        self.begin()
        y = self.norm(x, "0.attention_norm")
        for layer in range(self.a.layers):
            y, x = self.add_and_norm(x, self.project(self.attend(y, layer), f"{layer}.o"), f"{layer}.mlp_norm")
            gate = self.project(y, f"{layer}.gate")
            y = self.Mul(self.Mul(gate, self.Sigmoid(gate)), self.project(y, f"{layer}.up"))
            following = f"{layer + 1}.attention_norm" if layer + 1 < self.a.layers else "final_norm"
            y, x = self.add_and_norm(x, self.project(y, f"{layer}.down"), following)
        self.project(y, "lm_head", outputs=["logits"])
        logits = helper.make_tensor_value_info(
            "logits", self.type, ("batch_size", "sequence_length", self.a.vocabulary)
        )
        graph = helper.make_graph(self.nodes, "decoder", self.inputs, [logits, *self.outputs], self.constants)
        opsets = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        return helper.make_model(graph, opset_imports=[helper.make_opsetid(*o) for o in opsets.items()], ir_version=10)


class _GroupQuery(_Writer):
    opset = 21

    def begin(self):
        mask = self.input("attention_mask", "batch_size", "total_sequence_length")
        last = self.Cast(self.Sub(self.ReduceSum(mask, [1]), [1]), to=TensorProto.INT32)
        self.shared = [last, self.Cast(self.size(mask, 1), to=TensorProto.INT32), *self.tables()]

    def norm(self, x, name):
        return self.SimplifiedLayerNormalization(x, self.weights.norm(name), epsilon=EPSILON, axis=-1, stash_type=1)

    def add_and_norm(self, x, branch, name):
        y, _, _, total = self.SkipSimplifiedLayerNormalization(
            x, branch, self.weights.norm(name), epsilon=EPSILON, outputs=[None, "", "", None], **MICROSOFT
        )
        return y, total

    def attend(self, x, layer):
        pasts, presents = self.cache(layer)
        packed = self.project(x, *(f"{layer}.{role}" for role in "qkv"))
        attributes = {"num_heads": self.a.heads, "kv_num_heads": self.a.kv_heads, "scale": self.a.head**-0.5}
        return self.GroupQueryAttention(
            packed, "", "", *pasts, *self.shared, outputs=[None, *presents], do_rotary=1, **attributes, **MICROSOFT
        )[0]


class _Attention(_Writer):
    opset = 23

    def begin(self):
        mask = self.input("attention_mask", "batch_size", "total_sequence_length")
        allowed = self.Unsqueeze(self.Cast(mask, to=TensorProto.BOOL), [1, 2])
        self.mask = self.Expand(allowed, self.sizes(1, 1, self.size("input_ids", 1), 1))
        self.rotary = [*self.tables(), self.input("position_ids", "batch_size", "sequence_length")]

    def qkv(self, x, layer):
        q, k, v = (self.heads(x, f"{layer}.{role}") for role in "qkv")
        return self.RotaryEmbedding(q, *self.rotary), self.RotaryEmbedding(k, *self.rotary), v

    def attend(self, x, layer):
        pasts, presents = self.cache(layer)
        y = self.Attention(*self.qkv(x, layer), self.mask, *pasts, outputs=[None, *presents], is_causal=1)[0]
        return self.joined(y)


class _Scatter(_Attention):
    opset = 24

    def begin(self):
        self.rotary = [*self.tables(), self.input("position_ids", "batch_size", "sequence_length")]
        self.input("write_indices", "batch_size")
        self.input("nonpad_kv_seqlen", "batch_size")

    def attend(self, x, layer):
        pasts, presents = self.cache(layer, self.a.positions, self.a.positions)
        q, *updates = self.qkv(x, layer)
        for past, update, present in zip(pasts, updates, presents, strict=True):
            self.TensorScatter(past, update, "write_indices", outputs=[present])
        return self.joined(self.Attention(q, *presents, "", "", "", "nonpad_kv_seqlen", is_causal=1))


class _Concat(_Writer):
    def number(self, value):
        return np.asarray(value, self.weights.dtype)

    def cast(self, x):
        return self.Cast(x, to=self.type)

    def begin(self):
        mask = self.input("attention_mask", "batch_size", "past_sequence_length + sequence_length")
        past = self.size("past_key_values.0.key", 2)
        total = self.Add(past, self.size("input_ids", 1))
        queries = self.Unsqueeze(self.Range(past, total, 1), [0, 1, 3])
        causal = self.LessOrEqual(self.Unsqueeze(self.Range(0, total, 1), [0, 1, 2]), queries)
        self.mask = self.And(causal, self.Unsqueeze(self.Cast(mask, to=TensorProto.BOOL), [1, 2]))
        places = self.Unsqueeze(self.input("position_ids", "batch_size", "sequence_length"), [1])
        angles = self.MatMul(self.weights.frequencies()[None, :, None], self.Cast(places, to=TensorProto.FLOAT))
        angles = self.Transpose(angles, perm=[0, 2, 1])
        angles = self.Concat(angles, angles, axis=-1)
        self.cos, self.sin = self.cast(self.Cos(angles)), self.cast(self.Sin(angles))

    def norm(self, x, name):
        x = self.Cast(x, to=TensorProto.FLOAT)
        variance = self.Add(self.ReduceMean(self.Pow(x, np.float32(2)), [-1]), np.float32(EPSILON))
        return self.Mul(self.weights.norm(name), self.cast(self.Mul(x, self.Div(np.float32(1), self.Sqrt(variance)))))

    def rotated(self, x):
        half = self.Unsqueeze(self.Div(self.size(x, 3), 2), [0])
        low, high = self.Slice(x, [0], half, [3]), self.Slice(x, half, [np.iinfo(np.int64).max], [3])
        across = self.Mul(self.Concat(self.Neg(high), low, axis=-1), self.Unsqueeze(self.sin, [1]))
        return self.Add(self.Mul(x, self.Unsqueeze(self.cos, [1])), across)

    def repeated(self, x):
        batch, heads, length, size = (self.size(x, axis) for axis in range(4))
        group = self.a.heads // self.a.kv_heads
        wide = self.Expand(self.Unsqueeze(x, [2]), self.sizes(batch, heads, group, length, size))
        return self.Reshape(wide, self.sizes(batch, self.Mul(heads, group), length, size))

    def shares(self, q, k, allowed):
        scale = self.number(self.a.head**-0.25)
        scores = self.MatMul(self.Mul(q, scale), self.Mul(k, scale))
        y = self.Softmax(self.Add(scores, self.Where(allowed, self.number([0]), self.number([-np.inf]))), axis=-1)
        return self.Where(self.IsNaN(y), self.number([0]), y)

    def attend(self, x, layer):
        pasts, presents = self.cache(layer, total="past_sequence_length + sequence_length")
        q, k, v = (self.heads(x, f"{layer}.{role}") for role in "qkv")
        q, k = self.rotated(q), self.rotated(k)
        k = self.repeated(self.Concat(pasts[0], k, axis=-2, outputs=presents[:1]))
        v = self.repeated(self.Concat(pasts[1], v, axis=-2, outputs=presents[1:]))
        allowed = self.Slice(self.mask, [0], self.sizes(self.size(k, 2)), [3])
        return self.joined(self.MatMul(self.shares(q, self.Transpose(k, perm=[0, 1, 3, 2]), allowed), v))


class _Eager(_Concat):
    def begin(self):
        super().begin()
        self.mask = self.Where(self.mask, self.number(0), self.number(np.finfo(self.weights.dtype).min))

    def shares(self, q, k, allowed):
        scores = self.Add(self.Mul(self.MatMul(q, k), self.number(self.a.head**-0.5)), allowed)
        return self.cast(self.Softmax(self.Cast(scores, to=TensorProto.FLOAT), axis=-1))


_WRITERS = dict(zip(FORMS, (_GroupQuery, _Attention, _Scatter, _Concat, _Eager), strict=True))


def build(form, weights):
    """The model, with its weights inside."""
    return _WRITERS[form](weights, None).model()


def save(form, weights, path):
    """Writes the model, with its weights in a file beside it."""
    with Path(f"{path}.data").open("wb") as data:
        onnx.save(_WRITERS[form](weights, data).model(), path)
    return path


def empty_past(form, weights, batch=1):
    a = weights.architecture
    shape = (batch, a.kv_heads, a.positions if form == "scatter" else 0, a.head)
    names = (f"past_key_values.{layer}.{role}" for layer in range(a.layers) for role in ("key", "value"))
    return {name: np.zeros(shape, weights.dtype) for name in names}


def feeds(form, tokens, seen=0):
    """The inputs beside the past, for tokens [batch, count] that follow `seen` others."""
    tokens = np.asarray(tokens, np.int64)
    batch, total = len(tokens), seen + tokens.shape[1]
    given = {"input_ids": tokens}
    if form != "gqa":
        given["position_ids"] = np.tile(np.arange(seen, total), (batch, 1))
    if form == "scatter":
        return given | {"write_indices": np.full(batch, seen), "nonpad_kv_seqlen": np.full(batch, total)}
    return given | {"attention_mask": np.ones((batch, total), np.int64)}
