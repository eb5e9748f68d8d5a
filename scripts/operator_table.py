"""Rewrites the table in docs/operators.md from the operators that the built library has."""

from itertools import groupby
from pathlib import Path

from wgnn._native import ffi, lib

START, END = "<!-- scripts/operator_table.py writes this table. -->\n", "<!-- The end of the table. -->\n"


def heading(name: str) -> str:
    """An operator's domain, or its initial if that is ONNX's own."""
    return name.rpartition(".")[0] or name[0]


def quoted(name: str) -> str:
    return f"`{name.rpartition('.')[2]}`"


def table() -> str:
    names: list[str] = []
    while name := lib.wgnn_operator_name(len(names)):
        names.append(ffi.string(name).decode())
    groups = groupby(sorted(names, key=lambda name: ("." in name, name.lower())), key=heading)
    rows = "".join(f"| {title} | {', '.join(map(quoted, group))} |\n" for title, group in groups)
    return f"{START}\n| | Operators |\n|---|---|\n{rows}\n{END}"


if __name__ == "__main__":
    page = Path(__file__).resolve().parent.parent / "docs" / "operators.md"
    before, rest = page.read_text().split(START)
    page.write_text(before + table() + rest.split(END)[1])
