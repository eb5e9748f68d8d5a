"""The C interface: what the headers declare, how the compiler lays it out, and what the library exports."""

import copy
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pycparser import c_ast, c_generator, c_parser

from public_api import Facts

_CC = os.environ.get("CC", "cc").split()
_STANDARD_TYPES = ["size_t", "ptrdiff_t", *(f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64, "ptr"))]


def _output(*command: str | Path, source: str | None = None) -> str:
    environment = os.environ | {"LC_ALL": "C"}
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, env=environment, check=True).stdout


def exported(library: Path) -> set[str]:
    return {line.split()[-1] for line in _output("nm", "--dynamic", "--defined-only", library).splitlines()}


def soname(library: Path) -> str:
    return str(re.findall(r"soname: \[(.*)\]", _output("readelf", "--dynamic", library))[0])


def _preprocess(include: Path, source: str, *options: str) -> str:
    """With the standard headers empty, since pycparser cannot read the system's."""
    with tempfile.TemporaryDirectory() as empty:
        for header in include.rglob("*.h"):
            for name in re.findall(r"#include <(\w+\.h)>", header.read_text()):
                Path(empty, name).touch()
        flags = ["-nostdinc", f"-I{empty}", f"-I{include}", "-D__attribute__(x)=", "-E", "-P", "-xc"]
        return _output(*_CC, *flags, *options, "-", source=source)


def _macros(definitions: str) -> Facts:
    facts = {}
    for name, parameters, body in re.findall(r"^#define (WGNN_\w+)(\(.*?\))? *(.*)", definitions, re.MULTILINE):
        if body:  # The rest are include guards.
            facts[f"c macro {name}"] = "defined" if parameters or name in ("WGNN_API", "WGNN_VERSION") else body.strip()
    return facts


def _walk(node: Any) -> Iterator[Any]:
    yield node
    for child in node:
        yield from _walk(child)


def _spelling(declared: Any) -> str:
    """A type without the names of its parameters, which no caller depends on."""
    unnamed = copy.deepcopy(declared)
    for node in _walk(unnamed):
        if isinstance(node, c_ast.TypeDecl):
            node.declname = None
    return str(c_generator.CGenerator().visit(c_ast.Typename(None, [], None, unnamed)))


def _only_returned(tree: Any) -> set[str]:
    """The types that callers only ever get a pointer to, and so never allocate."""
    returned, held = set(), set()
    for node in _walk(tree):
        if isinstance(node, c_ast.FuncDecl) and isinstance(node.type, c_ast.PtrDecl):
            returned |= set(_spelling(node.type).split())
        if isinstance(node, c_ast.ParamList | c_ast.Struct):
            held |= {part.names[-1] for part in _walk(node) if isinstance(part, c_ast.IdentifierType)}
    return returned - held


def _struct(name: str, members: list[Any], only_returned: bool) -> Facts:
    last = members[-1].name
    if members[0].name == "struct_size":
        # A field that is appended later must not land in bytes that an older caller left undefined.
        whole = f"descriptor, <<sizeof({name}) - offsetof({name}, {last}) - sizeof((({name} *)0)->{last})>> bytes spare"
    else:
        whole = "may grow" if only_returned else f"<<sizeof({name})>> bytes"
    facts = {f"c struct {name}": whole}
    for member in members:
        if member.name != "reserved":
            facts[f"c struct {name}.{member.name}"] = f"{_spelling(member.type)} at <<offsetof({name}, {member.name})>>"
    return facts


def _declarations(tree: Any) -> Facts:
    """What only the compiler knows is left as a C expression between << and >>."""
    facts: Facts = {}
    only_returned = _only_returned(tree)
    for node in tree.ext:
        if isinstance(node, c_ast.StaticAssert) or node.name in _STANDARD_TYPES:
            continue
        inner = getattr(node.type, "type", None)
        if not isinstance(node, c_ast.Typedef):
            if not isinstance(node.type, c_ast.FuncDecl):
                raise ValueError(f"{node.coord}: expected a typedef or a function")
            facts[f"c function {node.name}"] = _spelling(node.type)
        elif isinstance(inner, c_ast.Enum):
            facts[f"c enum {node.name}"] = f"<<sizeof({node.name})>> bytes"
            facts |= {f"c enum {node.name}.{value.name}": f"<<{value.name}>>" for value in inner.values.enumerators}
        elif isinstance(inner, c_ast.Struct) and inner.decls:
            facts |= _struct(node.name, inner.decls, node.name in only_returned)
        else:
            facts[f"c type {node.name}"] = _spelling(node.type)
    return facts


def _evaluate(include: Path, source: str, facts: Facts) -> Facts:
    marked = re.compile(r"<<(.*?)>>")
    prints = [f'printf("%lld\\n", (long long)({it}));' for value in facts.values() for it in marked.findall(value)]
    program = "\n".join(["#include <stddef.h>", "#include <stdio.h>", source, "int main(void) {", *prints, "}"])
    with tempfile.TemporaryDirectory() as folder:
        _output(*_CC, f"-I{include}", "-xc", "-", "-o", Path(folder, "measure"), source=program)
        numbers = iter(_output(Path(folder, "measure")).split())
    return {name: marked.sub(lambda _: next(numbers), value) for name, value in facts.items()}


def describe(include: Path) -> Facts:
    """Of every header under the folder."""
    names = sorted(path.relative_to(include).as_posix() for path in include.rglob("*.h"))
    source = "".join(f'#include "{name}"\n' for name in names)
    standard = "".join(f"typedef int {name};\n" for name in _STANDARD_TYPES)
    tree = c_parser.CParser().parse(standard + _preprocess(include, source))
    facts = {f"c header {name}": "present" for name in names} | _macros(_preprocess(include, source, "-dM"))
    return facts | _evaluate(include, source, _declarations(tree))
