"""Reads the names at the top of an ONNX file, which the library has no use for, without the onnx package."""

import mmap
import os
from typing import Any

_Bytes = bytes | mmap.mmap
_MODEL = {2: "producer_name", 4: "domain", 6: "description"}
_GRAPH = {2: "graph_name", 10: "graph_description"}
_MODEL_VERSION, _MODEL_GRAPH = 5, 7
_VARINT, _FIXED64, _SIZED = 0, 1, 2


def _varint(data: _Bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def _scan(data: _Bytes, at: int, end: int, names: dict[int, str], found: dict[str, Any]) -> None:
    while at < end:
        tag, at = _varint(data, at)
        number, kind = divmod(tag, 8)
        if kind not in (_VARINT, _SIZED):
            at += 8 if kind == _FIXED64 else 4
            continue
        value, at = _varint(data, at)
        if kind == _VARINT:
            if names is _MODEL and number == _MODEL_VERSION:
                found["version"] = (value + 2**63) % 2**64 - 2**63
            continue
        if number in names:
            found[names[number]] = data[at : at + value].decode(errors="surrogateescape")
        elif names is _MODEL and number == _MODEL_GRAPH:
            _scan(data, at, at + value, _GRAPH, found)
        at += value


def read(source: str | os.PathLike[str] | bytes) -> dict[str, Any]:
    """The fields of ModelMetadata that are set, in a model that the library has accepted as well formed."""
    found: dict[str, Any] = {}
    if isinstance(source, bytes):
        _scan(source, 0, len(source), _MODEL, found)
    else:
        with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            _scan(data, 0, len(data), _MODEL, found)
    return found
