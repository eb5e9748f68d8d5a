"""The networks in PyTorch, with random weights that keep activations in the range of trained ones."""

from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn


def double_convolution(inputs: int, outputs: int) -> nn.Module:
    def stage(width: int) -> list[nn.Module]:
        return [nn.Conv2d(width, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

    return nn.Sequential(*stage(inputs), *stage(outputs))


class UNetLevel(nn.Module):
    """One level of a U-Net, with the levels below it inside."""

    def __init__(self, inputs: int, width: int, levels: int) -> None:
        super().__init__()
        below = UNetLevel(width, 2 * width, levels - 1) if levels > 1 else double_convolution(width, 2 * width)
        self.encoder = double_convolution(inputs, width)
        self.inner = nn.Sequential(nn.MaxPool2d(2), below, nn.ConvTranspose2d(2 * width, width, 2, stride=2))
        self.decoder = double_convolution(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.encoder(x)
        return self.decoder(torch.cat([skip, self.inner(skip)], dim=1))


def build(name: str) -> nn.Module:
    if name == "unet":
        return nn.Sequential(UNetLevel(3, 64, levels=4), nn.Conv2d(64, 2, 1))
    return torchvision.models.get_model(name, weights=None)


def calibrate(network: nn.Module) -> None:
    """Sets batch norm statistics from data. With the initial ones, activations vanish or overflow f16.

    A random normalised network also amplifies rounding at every layer, as a trained one does not. Positive shifts and
    weak residual branches stop that.
    """
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight.uniform_(0.5, 1.0)
                module.bias.uniform_(0.5, 1.0)
        for module in network.modules():
            if hasattr(module, "bn3") or getattr(module, "use_res_connect", False):
                last = [inner for inner in module.modules() if isinstance(inner, nn.BatchNorm2d)][-1]
                last = getattr(module, "bn3", last)
                last.weight.mul_(0.25)
                last.bias.uniform_(-0.1, 0.1)
        network.train()(torch.randn(4, 3, 224, 224))
    network.eval()


def export(name: str, side: int, weights: Path, model: Path) -> None:
    """Writes the same weights for PyTorch and as ONNX with an open batch size."""
    torch.manual_seed(0)
    network = build(name)
    calibrate(network)
    torch.save(network.state_dict(), weights)
    torch.onnx.export(
        network,
        (torch.zeros(1, 3, side, side),),
        str(model),
        input_names=["input"],
        output_names=["output"],
        dynamic_axes={"input": {0: "batch"}, "output": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def fused(name: str, weights: Path, *, half: bool) -> nn.Module:
    """On the GPU with batch norm folded, and bias, ReLU and residual fused by cuDNN; channels-last in f16."""
    with torch.device("cuda"):  # Drawing the weights that are about to be replaced is slow on the CPU.
        network = build(name)
    network.load_state_dict(torch.load(weights, map_location="cuda"))
    if half:
        network = network.half().to(memory_format=torch.channels_last)
    return torch.jit.optimize_for_inference(torch.jit.script(network.eval()))
