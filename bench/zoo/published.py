"""Widely published architectures in PyTorch, with random weights, and their export by either of its exporters."""

from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn

from zoo import attentive, networks, vision


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.output, self.norms = nn.Linear(width, width), nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        q, k, v = (f(x).reshape(x.shape[0], -1, self.heads, self.size).transpose(1, 2) for f in self.projections)
        attended = (q @ k.transpose(2, 3) / self.size**0.5 + bias).softmax(-1) @ v
        x = self.norms[0](x + self.output(attended.transpose(1, 2).reshape(x.shape)))
        return self.norms[1](x + self.feed(x))


class MiniLM(nn.Module):
    """The architecture of all-MiniLM-L6-v2. Token 0 is padding."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.words, self.places, self.norm = nn.Embedding(30522, width), nn.Embedding(512, width), nn.LayerNorm(width)
        self.layers = nn.ModuleList(EncoderLayer(width, 12) for _ in range(6))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.norm(self.words(tokens) + self.places.weight[: tokens.shape[1]])
        bias = (tokens == 0).to(x.dtype)[:, None, None, :] * -1e4
        for layer in self.layers:
            x = layer(x, bias)
        return x


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = torchvision.models.get_model("deeplabv3_resnet50", weights=None, weights_backbone=None)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)["out"]


def build(name: str) -> nn.Module:
    own = {
        "minilm": MiniLM,
        "deeplabv3": Segmenter,
        "detector": vision.Detector,
        "upscaler": vision.Upscaler,
        "bert_base": attentive.Bert,
        "whisper_encoder": attentive.WhisperEncoder,
        "diffusion_unet": attentive.DiffusionUNet,
        "vae_decoder": attentive.VaeDecoder,
    }
    return own[name]() if name in own else networks.build(name)


def enliven(network: nn.Module) -> None:
    """Replaces the initial values that would hide most of a network from the check of its output."""
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name.endswith("layer_scale"):
                parameter.fill_(0.3)
            if name in ("heads.head.weight", "class_token"):
                parameter.normal_(std=0.02)
    if any(isinstance(module, nn.BatchNorm2d) for module in network.modules()):
        networks.calibrate(network)


def export(name: str, example: tuple[Tensor, ...], weights: Path, model: Path, *, dynamo: bool) -> None:
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)  # It has no ONNX form.
    network = build(name)
    enliven(network)
    inputs = ["input", "second", "third"][: len(example)]
    names = {"input_names": inputs, "output_names": ["output"]}
    if dynamo:
        torch.onnx.export(network.eval(), example, str(model), dynamo=True, external_data=False, **names)
        return
    torch.save(network.state_dict(), weights)
    axes = {0: "batch", 1: "length"} if name == "minilm" else {0: "batch"}
    open_sizes = dict.fromkeys([*inputs, "output"], axes)
    torch.onnx.export(
        network.eval(), example, str(model), dynamic_axes=open_sizes, opset_version=17, dynamo=False, **names
    )


def in_half(name: str, weights: Path) -> nn.Module:
    with torch.device("cuda"):
        network = build(name)
    network.load_state_dict(torch.load(weights, map_location="cuda"))
    return network.eval().half().to(memory_format=torch.channels_last)
