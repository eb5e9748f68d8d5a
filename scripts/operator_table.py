"""Rewrites the table in docs/operators.md from the operators that the built library has."""

from itertools import groupby
from pathlib import Path

from wgnn._native import ffi, lib

START, END = "<!-- scripts/operator_table.py writes this table. -->\n", "<!-- The end of the table. -->\n"


def table() -> str:
    names: list[str] = []
    while name := lib.wgnn_operator_name(len(names)):
        names.append(ffi.string(name).decode())
    letters = groupby(sorted(names, key=str.lower), key=lambda name: name[0])
    rows = "".join(f"| {letter} | {', '.join(f'`{name}`' for name in group)} |\n" for letter, group in letters)
    return f"{START}\n| | {len(names)} operators |\n|---|---|\n{rows}\n{END}"


if __name__ == "__main__":
    page = Path(__file__).resolve().parent.parent / "docs" / "operators.md"
    before, rest = page.read_text().split(START)
    page.write_text(before + table() + rest.split(END)[1])
