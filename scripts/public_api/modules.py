"""The Python interface: whatever the modules of a package list in __all__."""

import ast
import enum
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from public_api import REQUIRED, Facts

# Special methods that give a class a use. The others, such as __repr__, are not promised.
_PROTOCOLS = {f"__{name}__" for name in ("array", "call", "enter", "exit", "getitem", "iter", "len", "setitem")}


def _public_modules(package: ModuleType) -> Iterator[ModuleType]:
    folder = Path(package.__path__[0])
    for path in sorted(folder.rglob("*.py")):
        parts = [part for part in path.relative_to(folder.parent).with_suffix("").parts if part != "__init__"]
        if not any(part.startswith("_") for part in parts) and re.search(r"^__all__\b", path.read_text(), re.MULTILINE):
            yield importlib.import_module(".".join(parts))


def _unpacked(function: Any, parameter: inspect.Parameter) -> list[str]:
    """The keywords of `**options: Unpack[SomeTypedDict]`."""
    found = re.fullmatch(r"Unpack\[(\w+)\]", str(parameter.annotation))
    return list(inspect.unwrap(function).__globals__[found[1]].__annotations__) if found else []


def _parameters(name: str, function: Any, bound: bool = False) -> Facts:
    facts = {}
    for place, parameter in enumerate(list(inspect.signature(function).parameters.values())[bound:]):
        if parameter.kind == parameter.VAR_POSITIONAL:
            facts[f"{name} *"] = f"from place {place}"
        elif parameter.kind == parameter.VAR_KEYWORD:
            facts |= {f"{name} {keyword}=": "optional" for keyword in _unpacked(function, parameter) or ["**"]}
        else:
            default = re.sub(r" at 0x\w+", "", repr(parameter.default))
            need = REQUIRED if parameter.default is parameter.empty else f"default {default}"
            where = {"KEYWORD_ONLY": "", "POSITIONAL_ONLY": f", only at place {place}"}
            facts[f"{name} {parameter.name}="] = need + where.get(parameter.kind.name, f", at place {place}")
    return facts


def _attributes(cls: type) -> set[str]:
    """Those that the class declares, and those that its methods assign."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(cls)))
    except OSError:  # It was not made by a class statement.
        tree = ast.parse("")
    stored = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    return {node.attr for node in stored if ast.unparse(node.value) == "self"} | set(inspect.get_annotations(cls))


def _class(name: str, cls: type, package: str) -> Facts:
    if issubclass(cls, enum.Enum):
        return {name: "an enum"} | {f"{name}.{key}": repr(member.value) for key, member in cls.__members__.items()}
    own = [base for base in cls.__mro__ if base.__module__.split(".")[0] == package]
    facts = {name: "a class"}
    facts |= {f"{name} is {base.__name__}": "a base" for base in cls.__mro__[1:-1] if base not in own}
    if any("__init__" in vars(base) or "__new__" in vars(base) for base in own):
        facts |= _parameters(name, cls)
    for key in {key for base in own for key in {*vars(base), *_attributes(base)}}:
        if key.startswith("_") and key not in _PROTOCOLS:
            continue
        member = inspect.getattr_static(cls, key, None)
        if inspect.isfunction(member) or isinstance(member, staticmethod | classmethod):
            facts[f"{name}.{key}"] = "a method" if inspect.isfunction(member) else "a method of the class"
            facts |= _parameters(f"{name}.{key}", getattr(cls, key), inspect.isfunction(member))
        else:
            facts[f"{name}.{key}"] = "an attribute"
    return facts


def describe(package: ModuleType) -> Facts:
    facts: Facts = {}
    seen: dict[int, str] = {}
    for module in _public_modules(package):
        facts[f"python {module.__name__}"] = "a module"
        for key in module.__all__:
            name, value = f"python {module.__name__}.{key}", getattr(module, key)
            if inspect.ismodule(value):
                facts[name] = "a module"
            elif not (inspect.isclass(value) or inspect.isroutine(value)):
                facts[name] = "a value"
            elif id(value) in seen:
                facts[name] = f"the same as {seen[id(value)]}"
            else:
                seen[id(value)] = name.removeprefix("python ")
                facts[name] = "a function"
                facts |= _class(name, value, package.__name__) if inspect.isclass(value) else _parameters(name, value)
    return facts
