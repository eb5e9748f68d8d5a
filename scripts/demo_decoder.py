"""Fetches the demo's language model from its makers, and writes it as ONNX with 8-bit weights."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from demo_files import FOLDER

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL, TOKENIZER = FOLDER / "smollm2-135m.onnx", FOLDER / "tokenizer.json"
BLOCK = 32
MICROSOFT = "com.microsoft"


class Llama:
    """Lays a checkpoint with tied embeddings out as onnxruntime-genai's builder would."""

    def __init__(self, config: dict[str, Any], weights: dict[str, NDArray[np.float32]]) -> None:
        self.config, self.weights = config, weights
        self.head = config["hidden_size"] // config["num_attention_heads"]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, NDArray[Any]] = {}

    def add(self, operator: str, name: str, *inputs: str | NDArray[Any], more: tuple[str, ...] = (), **how: Any) -> str:
        names = [x if isinstance(x, str) else f"{name}.{i}" for i, x in enumerate(inputs)]
        self.constants |= {key: x for key, x in zip(names, inputs, strict=True) if not isinstance(x, str)}
        self.nodes.append(helper.make_node(operator, names, [name, *more], name, **how))
        return name

    def quantised(self, *names: str) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """Codes [outputs, blocks, BLOCK] around 128, and the scale of each block."""
        matrix = np.concatenate([self.weights[f"model.{name}.weight"] for name in names])
        blocks = matrix.reshape(len(matrix), -1, BLOCK)
        scales = np.maximum(np.abs(blocks).max(-1) / 127, np.float32(1e-12))
        return (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8), scales

    def project(self, name: str, x: str, *matrices: str) -> str:
        codes, scales = self.quantised(*matrices or [name])
        sizes = {"N": len(codes), "K": codes[0].size, "bits": 8, "block_size": BLOCK}
        return self.add("MatMulNBits", name, x, codes, scales, domain=MICROSOFT, **sizes)

    def norm(self, name: str, x: str) -> str:
        weight = self.weights[f"model.{name}.weight"]
        return self.add("SimplifiedLayerNormalization", name, x, weight, epsilon=self.config["rms_norm_eps"], axis=-1)

    def layer(self, index: int, x: str) -> str:
        at, heads = f"layers.{index}", self.config["num_attention_heads"]
        y = self.norm(f"{at}.input_layernorm", x)
        y = self.project(f"{at}.qkv_proj", y, *(f"{at}.self_attn.{role}_proj" for role in "qkv"))
        pasts, presents = ([f"{side}.{index}.key", f"{side}.{index}.value"] for side in ("past_key_values", "present"))
        inputs = [y, "", "", *pasts, "last", "total", "cos", "sin"]
        how = {"num_heads": heads, "kv_num_heads": self.config["num_key_value_heads"], "do_rotary": 1}
        y = self.add("GroupQueryAttention", f"{at}.attention", *inputs, more=tuple(presents), domain=MICROSOFT, **how)
        x = self.add("Add", f"{at}.attended", x, self.project(f"{at}.self_attn.o_proj", y))
        y = self.norm(f"{at}.post_attention_layernorm", x)
        gate = self.project(f"{at}.mlp.gate_proj", y)
        gate = self.add("Mul", f"{at}.silu", gate, self.add("Sigmoid", f"{at}.sigmoid", gate))
        y = self.add("Mul", f"{at}.gated", gate, self.project(f"{at}.mlp.up_proj", y))
        return self.add("Add", at, x, self.project(f"{at}.mlp.down_proj", y))

    def model(self) -> onnx.ModelProto:
        config, one = self.config, np.array([1])
        frequencies = float(config["rope_theta"]) ** -(np.arange(0, self.head, 2) / self.head)
        angles = np.arange(config["max_position_embeddings"])[:, None] * frequencies
        self.constants |= {"cos": np.cos(angles).astype(np.float32), "sin": np.sin(angles).astype(np.float32)}
        lengths = self.add("ReduceSum", "lengths", "attention_mask", one)
        self.add("Cast", "last", self.add("Sub", "last_int64", lengths, one), to=TensorProto.INT32)
        width = self.add("Gather", "width", self.add("Shape", "mask_shape", "attention_mask"), np.array(1))
        self.add("Cast", "total", width, to=TensorProto.INT32)
        table = self.add("Reshape", "table", "logits.1", np.array([config["vocab_size"], -1]))  # The output layer's.
        how: dict[str, Any] = {"bits": 8, "block_size": BLOCK, "gather_axis": 0, "quantize_axis": 1}
        x = self.add("GatherBlockQuantized", "embedding", table, "input_ids", "logits.2", domain=MICROSOFT, **how)
        layers = range(config["num_hidden_layers"])
        for index in layers:
            x = self.layer(index, x)
        self.project("logits", self.norm("norm", x), "embed_tokens")

        def caches(side: str) -> list[onnx.ValueInfoProto]:
            shape = ["batch", config["num_key_value_heads"], f"{side}_length", self.head]
            names = (f"{side}.{index}.{role}" for index in layers for role in ("key", "value"))
            return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]

        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", f"{name}_length"])
            for name in ("input_ids", "attention_mask")
        ]
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", None, config["vocab_size"]])
        graph = helper.make_graph(
            self.nodes,
            "smollm2",
            inputs + caches("past_key_values"),
            [logits, *caches("present")],
            [numpy_helper.from_array(array, name) for name, array in self.constants.items()],
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10, doc_string=f"From {REPOSITORY}.")


def fetch() -> None:
    """Makes MODEL and TOKENIZER, if they are missing. The model appears only when it is whole."""
    if MODEL.exists() and TOKENIZER.exists():
        return
    from huggingface_hub import hf_hub_download
    from safetensors import deserialize

    print(f"Fetching {REPOSITORY}", flush=True)
    config, checkpoint, tokenizer = (
        Path(hf_hub_download(REPOSITORY, name)) for name in ("config.json", "model.safetensors", TOKENIZER.name)
    )
    weights = {  # From bfloat16.
        name: (np.frombuffer(entry["data"], np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
        for name, entry in deserialize(checkpoint.read_bytes())  # type: ignore[no-untyped-call]
    }
    FOLDER.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(tokenizer, TOKENIZER)
    with tempfile.TemporaryDirectory(dir=FOLDER) as draft:
        onnx.save(Llama(json.loads(config.read_text()), weights).model(), Path(draft, MODEL.name))
        Path(draft, MODEL.name).replace(MODEL)
