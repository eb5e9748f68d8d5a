"""BERT-base, the encoder of Whisper-small, and a latent diffusion model's U-Net and VAE decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.vision import doubled


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, context: int | None = None) -> None:
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.query, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.key, self.value = nn.Linear(context or width, width), nn.Linear(context or width, width)

    def forward(self, x: Tensor, context: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        context = x if context is None else context
        q, k, v = (
            y.reshape(x.shape[0], -1, self.heads, self.size).transpose(1, 2)
            for y in (self.query(x), self.key(context), self.value(context))
        )
        return self.output(functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    def __init__(self, width: int = 768) -> None:
        super().__init__()
        self.attention, self.norms = Attention(width, 12), nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


class Bert(nn.Module):
    """Token 0 is padding."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places, self.norm = nn.Embedding(30522, 768), nn.Embedding(512, 768), nn.LayerNorm(768)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(12))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.norm(self.words(tokens) + self.places.weight[: tokens.shape[1]])
        mask = (tokens == 0).to(x.dtype)[:, None, None, :] * -1e4
        for layer in self.layers:
            x = layer.norms[0](x + layer.attention(x, mask=mask))
            x = layer.norms[1](x + layer.feed(x))
        return x


class WhisperEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1d(80, 768, 3, 1, 1), nn.GELU(), nn.Conv1d(768, 768, 3, 2, 1), nn.GELU())
        self.places, self.norm = nn.Embedding(1500, 768), nn.LayerNorm(768)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(12))

    def forward(self, mels: Tensor) -> Tensor:
        x = self.stem(mels).transpose(1, 2) + self.places.weight
        for layer in self.layers:
            x = x + layer.attention(layer.norms[0](x))
            x = x + layer.feed(layer.norms[1](x))
        return self.norm(x)


def normed_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, time: int = 0) -> None:
        super().__init__()
        self.first, self.second = normed_convolution(inputs, outputs), normed_convolution(outputs, outputs)
        self.time = nn.Linear(time, outputs) if time else None
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor, time: Tensor | None = None) -> Tensor:
        y = self.first(x)
        if self.time is not None:
            y = y + self.time(time)[:, :, None, None]
        return self.skip(x) + self.second(y)


class DiffusionBlock(nn.Module):
    """A residual block, and a transformer layer over its pixels that also attends to the text."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.residual = Residual(inputs, width, time=1280)
        self.enter = nn.Sequential(nn.GroupNorm(32, width), nn.Conv2d(width, width, 1))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.own, self.cross = Attention(width, 8), Attention(width, 8, context=768)
        self.widen, self.narrow = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)
        self.leave = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor, time: Tensor, text: Tensor) -> Tensor:
        x = self.residual(x, time)
        y = self.enter(x).flatten(2).transpose(1, 2)
        y = y + self.own(self.norms[0](y))
        y = y + self.cross(self.norms[1](y), text)
        value, gate = self.widen(self.norms[2](y)).chunk(2, -1)
        y = y + self.narrow(value * functional.gelu(gate))
        return x + self.leave(y.transpose(1, 2).reshape(x.shape))


class DiffusionUNet(nn.Module):
    """Stable Diffusion 1.5's widths and heads, with the three levels and fewer blocks of its distilled forms."""

    def __init__(self) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(320, 1280), nn.SiLU(), nn.Linear(1280, 1280), nn.SiLU())
        self.first, self.last = nn.Conv2d(4, 320, 3, padding=1), normed_convolution(320, 4)
        self.down = nn.ModuleList(DiffusionBlock(i, o) for i, o in ((320, 320), (320, 640), (640, 1280)))
        self.halve = nn.ModuleList(nn.Conv2d(width, width, 3, 2, 1) for width in (320, 640))
        widths = ((2560, 1280), (1920, 1280), (1920, 640), (960, 640), (960, 320), (640, 320))
        self.up = nn.ModuleList(DiffusionBlock(i, o) for i, o in widths)
        self.double_size = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in (1280, 640))

    def forward(self, latent: Tensor, step: Tensor, text: Tensor) -> Tensor:
        time, skips = self.time(step), [self.first(latent)]
        for level, block in enumerate(self.down):
            if level:
                skips.append(self.halve[level - 1](skips[-1]))
            skips.append(block(skips[-1], time, text))
        x = skips[-1]
        for i, block in enumerate(self.up):
            if i in (2, 4):
                x = self.double_size[i // 2 - 1](doubled(x))
            x = block(torch.cat([x, skips.pop()], 1), time, text)
        return self.last(x)


class VaeDecoder(nn.Module):
    """Stable Diffusion's."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Conv2d(4, 512, 3, padding=1), Residual(512, 512))
        self.norm, self.attention = nn.GroupNorm(32, 512), Attention(512, 1)
        layers: list[nn.Module] = [Residual(512, 512)]
        for inputs, width in ((512, 512), (512, 512), (512, 256), (256, 128)):
            layers += [Residual(inputs, width), Residual(width, width), Residual(width, width)]
            if width > 128:
                layers += [nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, padding=1)]
        self.rest = nn.Sequential(*layers, normed_convolution(128, 3))

    def forward(self, latent: Tensor) -> Tensor:
        x = self.first(latent)
        attended = self.attention(self.norm(x).flatten(2).transpose(1, 2))
        return self.rest(x + attended.transpose(1, 2).reshape(x.shape))
