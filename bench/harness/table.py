"""Prints results as a Markdown table, a row at a time."""

from harness.rows import BACKENDS, Result

# The label and the format of each measure. One that is not listed is printed under its own name.
MEASURES = {
    "resident_ms": ("resident, ms", ".3f"),
    "host_ms": ("host to host, ms", ".3f"),
    "own_ms": ("without ONNX Runtime, ms", ".3f"),
    "uncaptured_ms": ("without graph capture, ms", ".3f"),
    "upload_ms": ("upload alone, ms", ".3f"),
    "token_ms": ("a token, ms", ".3f"),
    "prompt_ms": ("the prompt, ms", ".2f"),
    "file_ms": ("file to file, ms", ".0f"),
    "file_mb": ("output, MB", ".1f"),
    "tflops": ("TFLOP/s", ".1f"),
    "gb_s": ("GB/s", ".0f"),
    "copy_share": ("% of best copy", ".0f"),
    "cold_s": ("cold start, s", ".2f"),
    "warm_s": ("warm start, s", ".2f"),
    "dispatches": ("dispatches", ".0f"),
    "weights_mb": ("weights, MB", ".1f"),
    "gpu_mb": ("buffers, MB", ".1f"),
    "gpu_held_mb": ("held, MB", ".1f"),
    "nvidia_smi_mb": ("nvidia-smi, MB", ".0f"),
    "error": ("output error", ".1e"),
}


class Table:
    def __init__(self, sides: list[str], name_width: int) -> None:
        self._sides = sides
        self._ours = [side for side in sides if side in BACKENDS]
        self._headings = ["work", "measure", *sides, *(f"{side}/peer" for side in self._ours)]
        self._widths = [name_width, 16, *(max(8, len(heading)) for heading in self._headings[2:])]

    def _print(self, cells: list[str]) -> None:
        sized = zip(cells, self._widths, strict=True)
        padded = (cell.ljust(width) if i < 2 else cell.rjust(width) for i, (cell, width) in enumerate(sized))
        print(f"| {' | '.join(padded)} |", flush=True)

    def print_heading(self) -> None:
        self._print(self._headings)
        self._print(["-" * width for width in self._widths])

    def print_result(self, result: Result) -> None:
        values = {side: dict(result.measures.get(side, {})) for side in self._sides}
        for measured in values.values():
            if result.flops and "resident_ms" in measured:
                measured["tflops"] = result.flops / measured["resident_ms"] * 1e-9
        present = dict.fromkeys(name for measured in values.values() for name in measured)
        names = [name for name in MEASURES if name in present] + [name for name in present if name not in MEASURES]
        for line, name in enumerate(names):
            label, form = MEASURES.get(name, (name, ".4g"))
            cells = [
                format(values[side][name], form) if name in values[side] else "failed" * (side in result.failures)
                for side in self._sides
            ]
            ratios = [result.ratio(side, name) if name.endswith("_ms") else None for side in self._ours]
            self._print([result.name * (line == 0), label, *cells, *(f"{r:.2f}" if r else "" for r in ratios)])
        for side, cause in result.failures.items():
            print(f"FAILED {result.name}, {side}: {' '.join(cause.split())[-600:]}", flush=True)
