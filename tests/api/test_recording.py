"""The record tells a break from an addition, in a small interface that is changed in one way at a time."""

import importlib
import sys

import pytest

import record_api
from public_api import commands, headers, modules
from record_api import breaks

HEADER = """
#include <stddef.h>
#include <stdint.h>
#define WGNN_MOST 8
typedef enum kind { KIND_A, KIND_B } kind;
typedef struct desc { size_t struct_size; uint32_t a; int64_t b; } desc;
typedef struct point { float x; uint32_t reserved; } point;
typedef struct row { double ms; } row;
const row *get(const desc *from, point *out);
"""
MODULE = """
__all__ = ["Model", "load"]
def load(path, fast=False): ...
class Model:
    def __init__(self): self.inputs = []
    def run(self, x, *, top=5): ...
"""
SCRIPT = """
import argparse
def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("-t", "--tile", help="the side")
    parser.add_argument("--precision", choices=["f32", "f16"])
    parser.parse_args()
"""


@pytest.fixture
def describe(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def of(original, text, version):
        if original == HEADER:
            (tmp_path / "a.h").write_text(text)
            return headers.describe(tmp_path)
        (tmp_path / version).mkdir()
        (tmp_path / version / "__init__.py").write_text(text)
        if original == SCRIPT:
            (tmp_path / "pyproject.toml").write_text(f'[project.scripts]\ntool = "{version}:main"')
            return commands.describe_scripts(tmp_path / "pyproject.toml")
        importlib.invalidate_caches()
        facts = modules.describe(importlib.import_module(version))
        del sys.modules[version]
        return {name.replace(version, "package"): value for name, value in facts.items()}

    return of


@pytest.mark.parametrize(
    ("original", "old", "new", "verdict"),
    [
        (HEADER, "MOST 8", "MOST 9", "WGNN_MOST was '8' and is '9'"),
        (HEADER, "KIND_A,", "KIND_A, KIND_C,", "KIND_B was '1' and is '2'"),
        (HEADER, "KIND_B }", "KIND_B, KIND_C }", "added"),
        (HEADER, "uint32_t a;", "float a;", "desc.a was 'uint32_t at 8' and is 'float at 8'"),
        (HEADER, "uint32_t a;", "uint32_t a, c;", "desc.c lies in bytes"),
        (HEADER, "int64_t b;", "int64_t b, c;", "added"),
        (HEADER, "int64_t b;", "int64_t b; float c;", "4 bytes spare"),
        (HEADER, "reserved;", "reserved, y;", "point was '8 bytes' and is '12 bytes'"),
        (HEADER, "reserved;", "y;", "added"),
        (HEADER, "double ms;", "double ms, flops;", "added"),
        (HEADER, "const desc *", "desc *", "function get was"),
        (HEADER, "*get(", "*fetch(", "function get is gone"),
        (HEADER, "*from", "*source", "same"),
        (MODULE, ', "load"', "", "package.load is gone"),
        (MODULE, "path, fast=False", "path, fast=True", "fast= was 'default False, at place 1'"),
        (MODULE, "path, fast", "path, safe=True, fast", "is 'default False, at place 2'"),
        (MODULE, "fast=False", "fast=False, safe=True", "added"),
        (MODULE, "top=5", "top=5, labels", "Model.run labels= is new and has no default"),
        (MODULE, "self.inputs", "self.ports", "Model.inputs is gone"),
        (MODULE, "    def run", "    def check(self, x): ...\n    def run", "added"),
        (MODULE, "    def run", "    def _check(self, x): ...\n    def run", "same"),
        (SCRIPT, '"-t", ', "", "tool -t is gone"),
        (SCRIPT, 'help="the side"', 'action="store_true"', "--tile was 'a value' and is 'a flag'"),
        (SCRIPT, '"f32", ', "", "--precision f32 is gone"),
        (SCRIPT, '"f16"', '"f16", "i8"', "added"),
        (SCRIPT, '"model"', '"--model"', "tool was 'takes model'"),
        (SCRIPT, "the side", "Of a window", "same"),
    ],
    ids=lambda value: {HEADER: "c", MODULE: "python", SCRIPT: "command"}.get(value),
)
def test_a_change(describe, original, old, new, verdict):
    before, now = describe(original, original, "before"), describe(original, original.replace(old, new), "after")
    assert verdict in ("\n".join(breaks(before, now)) or ("same" if before == now else "added"))


def test_a_break_is_recorded_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(record_api, "RECORD", tmp_path / "record.txt")
    monkeypatch.setattr(record_api, "describe", lambda build: {"c function new": "void ()"})
    record_api.RECORD.write_text("# heading\nc function old: void ()\n")
    monkeypatch.setattr(sys, "argv", ["record_api.py"])
    with pytest.raises(SystemExit, match="function old is gone"):
        record_api.main()
    assert list(record_api.recorded()) == ["c function old"]
    monkeypatch.setattr(sys, "argv", ["record_api.py", "--break"])
    record_api.main()
    assert list(record_api.recorded()) == ["c function new"]
