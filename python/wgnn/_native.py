"""Loads libwgnn and declares it to cffi from the public headers."""

import ctypes
import os
import re
import sys
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import cffi

_PACKAGE = Path(__file__).resolve().parent
_CHECKOUT = _PACKAGE.parent.parent
# In a wheel, and in a build folder.
_LIBRARY_NAMES = {
    "linux": ("lib/libwgnn.so.0", "libwgnn.so"),
    "darwin": ("lib/libwgnn.0.dylib", "libwgnn.dylib"),
    "win32": ("bin/libwgnn.dll", "libwgnn.dll"),
}


def _declarations(folder: Path) -> str:
    """Every header in the folder, each after those that it includes, less what cffi cannot parse."""
    parts: dict[str, str] = {}

    def add(name: str) -> None:
        if name in parts:
            return
        text = (folder / name).read_text(encoding="utf-8").replace("\\\n", "")
        for included in re.findall(r'#include "wgnn/(.+?)"', text):
            add(included)
        text = re.sub(r"//.*", "", text)
        text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
        text = re.sub(r"^(#define \w+) +\((-\d+)\)", r"\1 \2", text, flags=re.MULTILINE)
        text = re.sub(r"^#(?!define \w+ +-?\d+ *$).*", "", text, flags=re.MULTILINE)  # Whole numbers stay.
        parts[name] = text.replace("WGNN_API", "")

    for header in sorted(folder.glob("*.h")):
        add(header.name)
    return "\n".join(parts.values())


def _existing(what: str, *paths: Path) -> Path:
    for path in paths:
        if path.exists():
            return path
    raise ImportError(f"cannot find wgnn's {what}; looked for {' and '.join(map(str, paths))}")


def _load() -> tuple[Any, Any, str]:
    interface = cffi.FFI()
    interface.cdef(_declarations(_existing("headers", _PACKAGE / "include/wgnn", _CHECKOUT / "include/wgnn")))
    packaged, built = _LIBRARY_NAMES.get(sys.platform, _LIBRARY_NAMES["linux"])
    library = os.environ.get("WGNN_LIBRARY") or _existing("library", _PACKAGE / packaged, _CHECKOUT / "build" / built)
    if sys.platform == "win32":
        ctypes.WinDLL(os.path.abspath(library))  # Unlike cffi, it looks for wgpu's DLL beside the library.
    return interface, interface.dlopen(str(library)), str(library)


ffi, lib, LIBRARY = _load()


class Error(RuntimeError):
    """A call into the library failed. status is one of lib.WGNN_INVALID, lib.WGNN_UNSUPPORTED and so on."""

    def __init__(self, message: str, status: int = lib.WGNN_INTERNAL) -> None:
        super().__init__(message)
        self.status = status


def text(pointer: Any) -> str:
    """A C string that may be NULL, and may hold any bytes if it came from a model."""
    return str(ffi.string(pointer).decode(errors="surrogateescape")) if pointer else ""


def c_string(value: str | os.PathLike[str] | None) -> Any:
    """A new C string, or NULL. A struct that points to it does not keep it alive."""
    if value is None:
        return ffi.NULL
    encoded = value.encode(errors="surrogateescape") if isinstance(value, str) else os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{value!r} holds a null character")
    return ffi.new("char[]", encoded)


def call(function: Callable[..., int], *arguments: Any) -> None:
    """Calls a function whose last parameter is a wgnn_error, and raises Error if it fails."""
    error = ffi.new("wgnn_error *")
    status = function(*arguments, error)
    if status:
        raise Error(ffi.string(error.message).decode(errors="backslashreplace"), status)


def create(c_type: str, function: Callable[..., int], *arguments: Any, free: Callable[[Any], None]) -> Any:
    """Calls a function that ends in (c_type **out, wgnn_error *err). The result is freed when it is collected."""
    out = ffi.new(f"{c_type} **")
    call(function, *arguments, out)
    return ffi.gc(out[0], free)


def descriptor(c_type: str, **fields: Any) -> Any:
    """A descriptor with its struct_size set and the other fields zero."""
    return ffi.new(f"{c_type} *", {"struct_size": ffi.sizeof(c_type), **fields})


def rows(getter: Callable[[Any, int], Any], owner: Any) -> Iterator[Any]:
    """The rows of a list whose getter returns NULL past the end."""
    for index in count():
        row = getter(owner, index)
        if not row:
            return
        yield row


def choice(what: str, name: str | None, prefix: str, names: tuple[str, ...]) -> int:
    """The value of an enum by the lower-case end of its name. None is the default, 0."""
    if name is None:
        return 0
    if name not in names:
        raise ValueError(f"{what} is {name!r}, expected one of {', '.join(names)}")
    return int(getattr(lib, prefix + name.upper()))
