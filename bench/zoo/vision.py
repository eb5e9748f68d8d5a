"""Two architectures that torchvision lacks: a detector in the style of YOLOv8-S, and the upscaler of ESRGAN."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def unit(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


def doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="nearest")


class CrossStage(nn.Module):
    """Half of the channels go through a chain of bottlenecks, and every link of it is concatenated."""

    def __init__(self, inputs: int, outputs: int, links: int, *, residual: bool = False) -> None:
        super().__init__()
        half, self.residual = outputs // 2, residual
        self.first, self.last = unit(inputs, outputs), unit((2 + links) * half, outputs)
        self.links = nn.ModuleList(nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(links))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for link in self.links:
            parts.append(parts[-1] + link(parts[-1]) if self.residual else link(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """Gives 64 box logits and 80 class logits for each cell of three scales."""

    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, links: int) -> nn.Module:
            return nn.Sequential(unit(width // 2, width, 3, 2), CrossStage(width, width, links, residual=True))

        def branch(inputs: int, width: int, outputs: int) -> nn.Module:
            return nn.Sequential(unit(inputs, width, 3), unit(width, width, 3), nn.Conv2d(width, outputs, 1))

        self.fine = nn.Sequential(unit(3, 32, 3, 2), stage(64, 1), stage(128, 2))
        self.middle, self.coarse = stage(256, 2), nn.Sequential(stage(512, 1), unit(512, 256))
        self.pool, self.pyramid = nn.MaxPool2d(5, 1, 2), unit(1024, 512)
        self.necks = nn.ModuleList(CrossStage(i, o, 1) for i, o in ((768, 256), (384, 128), (384, 256), (768, 512)))
        self.downs = nn.ModuleList(unit(width, width, 3, 2) for width in (128, 256))
        self.boxes = nn.ModuleList(branch(width, 64, 64) for width in (128, 256, 512))
        self.classes = nn.ModuleList(branch(width, 128, 80) for width in (128, 256, 512))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        pooled = [self.coarse(middle)]
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        coarse = self.pyramid(torch.cat(pooled, 1))
        middle = self.necks[0](torch.cat([doubled(coarse), middle], 1))
        fine = self.necks[1](torch.cat([doubled(middle), fine], 1))
        middle = self.necks[2](torch.cat([self.downs[0](fine), middle], 1))
        coarse = self.necks[3](torch.cat([self.downs[1](middle), coarse], 1))
        scales = zip((fine, middle, coarse), self.boxes, self.classes, strict=True)
        return torch.cat([torch.cat([box(y), kind(y)], 1).flatten(2) for y, box, kind in scales], 2)


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.grow = nn.ModuleList(nn.Conv2d(64 + 32 * i, 32, 3, padding=1) for i in range(4))
        self.last = nn.Conv2d(192, 64, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for layer in self.grow:
            parts.append(functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
        return self.last(torch.cat(parts, 1)) * 0.2 + x


class Upscaler(nn.Module):
    """23 residual-in-residual dense blocks, and four times the size."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Conv2d(3, 64, 3, padding=1), nn.Conv2d(64, 3, 3, padding=1)
        self.blocks = nn.ModuleList(nn.Sequential(DenseBlock(), DenseBlock(), DenseBlock()) for _ in range(23))
        self.after = nn.ModuleList(nn.Conv2d(64, 64, 3, padding=1) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        x = features = self.first(x)
        for block in self.blocks:
            x = block(x) * 0.2 + x
        x = features + self.after[0](x)
        for layer in (self.after[1], self.after[2]):
            x = functional.leaky_relu(layer(doubled(x)), 0.2)
        return self.last(functional.leaky_relu(self.after[3](x), 0.2))
