"""Draws the resident times in a file from run.py --json as an SVG bar chart, each row scaled to its slowest side."""

import argparse
import json
import re
from html import escape
from pathlib import Path

from harness.rows import Result

SERIES = {
    "vulkan": ("wgnn, Vulkan", "#0b6bcb"),
    "webgpu": ("wgnn, WebGPU", "#8fc1f0"),
    "torch": ("PyTorch (CUDA)", "#8a8f98"),
}
TITLES = {
    "resnet50": "ResNet-50",
    "mobilenet_v2": "MobileNetV2",
    "efficientnet_b0": "EfficientNet-B0",
    "convnext_tiny": "ConvNeXt-T",
    "densenet121": "DenseNet-121",
    "swin_t": "Swin-T",
    "vit_b_16": "ViT-B/16",
    "detector": "Detector",
    "upscaler": "Upscaler",
    "unet": "U-Net",
    "bert_base": "BERT-base",
    "whisper_encoder": "Whisper's encoder",
    "diffusion_unet": "Diffusion U-Net",
    "vae_decoder": "VAE decoder",
}
WIDTH, LEFT, LONGEST_BAR, BAR, GAP, TOP = 780, 220, 420, 14, 12, 70


def title(name: str) -> str:
    model, *details = name.split()
    return ", ".join([TITLES.get(model, model), *(re.sub(r"^b(\d+)$", r"batch \1", detail) for detail in details)])


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def bars(result: Result, series: list[str], top: float) -> list[str]:
    times = {side: result.measures.get(side, {}).get("resident_ms", 0.0) for side in series}
    parts = [text(LEFT - 10, top + BAR * len(series) / 2 + 4, title(result.name), 'text-anchor="end" font-size="13"')]
    for place, (side, ms) in enumerate(times.items()):
        y, length = top + place * BAR, LONGEST_BAR * ms / max(times.values())
        ratio = result.ratio(side, "resident_ms") if side != "torch" else None
        label = f"{ms:.3g} ms" + (f" ({ratio:.2f}\u00d7)" if ratio else "") if ms else "no result"
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{BAR - 2}" fill="{SERIES[side][1]}"/>')
        parts.append(text(LEFT + length + 6, y + BAR - 4, label))
    return parts


def draw(results: list[Result], device: str) -> str:
    series = [side for side in SERIES if any(side in result.measures for result in results)]
    step = BAR * len(series) + GAP
    height = TOP + step * len(results)
    parts = [text(16, 26, f"Time of one run on {device}: shorter is faster", 'font-size="15" font-weight="bold"')]
    for place, side in enumerate(series):
        parts.append(f'<rect x="{LEFT + 130 * place}" y="42" width="12" height="12" fill="{SERIES[side][1]}"/>')
        parts.append(text(LEFT + 130 * place + 17, 52, SERIES[side][0]))
    for place, result in enumerate(results):
        parts += bars(result, series, TOP + place * step)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="11" fill="#1f2328">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--filter", default="", metavar="REGEX", help="only rows whose names match")
    args = parser.parse_args()
    report = json.loads(args.results.read_text())
    results = [Result(**row) for row in report["rows"] if re.search(args.filter, row["name"])]
    results = [row for row in results if any("resident_ms" in row.measures.get(side, {}) for side in SERIES)]
    if not results:
        parser.error("no row with a resident time matches")
    device = next(iter(report["devices"].values()), "the GPU").split(",")[0]
    args.svg.write_text(draw(results, device), encoding="utf-8")


if __name__ == "__main__":
    main()
