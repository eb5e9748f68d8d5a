"""Each distinct convolution of ResNet-50 at batch 32, with bias and ReLU, against cuDNN."""

from statistics import geometric_mean

from harness.rows import SIDES, Result, Row, Settings
from kernels._case import row
from kernels._conv import Conv


def resnet50_layers(batch: int) -> list[Conv]:
    """torchvision's form, which strides in the 3x3 convolution."""
    layers = [(3, 224, 64, 7, 2)]
    channels, size = 64, 56
    for width, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        wide, small = 4 * width, size // stride
        layers += [(channels, size, width, 1, 1), (width, size, width, 3, stride), (width, small, wide, 1, 1)]
        layers += [(channels, size, wide, 1, stride), (wide, small, width, 1, 1), (width, small, width, 3, 1)]
        channels, size = wide, small
    return [Conv((batch, c, s, s), m, k, step, bias_relu=True) for c, s, m, k, step in dict.fromkeys(layers)]


CASES = {
    f"layer {c.kernel}x{c.kernel}/{c.stride} {c.x[1]}x{c.x[2]}x{c.x[3]} to {c.filters}": c for c in resnet50_layers(32)
}


def rows(settings: Settings) -> list[Row]:
    return [row(name, case, settings) for name, case in CASES.items()]


def summarise(results: list[Result]) -> list[Result]:
    """Only a side that ran every layer has a mean."""
    times = {side: [r.measures[side]["resident_ms"] for r in results if side in r.measures] for side in SIDES}
    means = {side: {"resident_ms": geometric_mean(ms)} for side, ms in times.items() if len(ms) == len(CASES)}
    return [Result("layers", "layers, geometric mean", measures=means)]
