"""Convolutions of each kind against cuDNN, and the FFT against our own implicit GEMM."""

from dataclasses import replace

from harness.rows import Result, Row, Settings
from kernels._case import row
from kernels._conv import Conv

SQUARE = Conv((32, 128, 56, 56), 128, 3)
DEPTHWISE = Conv((32, 384, 28, 28), 384, 3, depthwise=True)
WIDE = Conv((8, 32, 128, 128), 32, 31)
CASES = {
    "conv 3x3 32x128x56x56": SQUARE,
    "conv 3x3 32x128x56x56 nchw": replace(SQUARE, layout="nchw"),
    "depthwise 3x3 32x384x28x28": DEPTHWISE,
    "depthwise 7x7 32x384x28x28": replace(DEPTHWISE, kernel=7),
    "conv1d 9 16x256x4096": Conv((16, 256, 4096), 256, 9),
    "conv3d 3x3x3 2x32x64x64x64": Conv((2, 32, 64, 64, 64), 32, 3),
    "transposed 4x4/2 16x128x64x64": Conv((16, 128, 64, 64), 128, 4, stride=2, transposed=True),
}
RIVALS = {f"conv 31x31 8x32x128x128 {name}": replace(WIDE, algorithm=name) for name in ("implicit_gemm", "fft")}


def rows(settings: Settings) -> list[Row]:
    return [row(name, case, settings, peer=name in CASES) for name, case in (CASES | RIVALS).items()]


def summarise(results: list[Result]) -> list[Result]:
    rivals = [result.measures for result in results if result.name in RIVALS]
    if len(rivals) < 2:
        return []
    gemm, fft = rivals
    gains = {side: {"speed-up": gemm[side]["resident_ms"] / fft[side]["resident_ms"]} for side in fft if side in gemm}
    return [Result("conv", "conv 31x31 fft / implicit_gemm", measures=gains)]
