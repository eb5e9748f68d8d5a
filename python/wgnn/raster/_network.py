"""A model as it travels between processes, and the session that each process keeps for it."""

import hashlib
import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from wgnn.device import Device, default_device
from wgnn.model import Model

ModelSource = str | os.PathLike[str] | bytes

# How ONNX names the file of a tensor that is stored outside the model: the key, then the value's tag and length.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")


@dataclass(frozen=True)
class Network:
    """Two are equal if they compute the same thing on the same device."""

    digest: str
    precision: str
    backend: str | None
    device: str | int | None
    source: str | bytes = field(compare=False, repr=False)
    files: tuple[str, ...] = field(compare=False)  # The model's own, if it has one, and then those of its weights.

    @classmethod
    def of(cls, model: ModelSource, precision: str | None, backend: str | None, device: str | int | None) -> "Network":
        if precision not in (None, "f32", "f16"):
            raise ValueError(f"precision is {precision!r}, expected one of f32, f16")
        if not isinstance(model, (str, os.PathLike, bytes)):
            raise TypeError(f"model is a {type(model).__name__}, expected a path or an ONNX file's bytes")
        source = model if isinstance(model, bytes) else os.path.abspath(model)
        Model.inspect(model).close()  # Before reading what may be a huge raster, given in the wrong place.
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
        digest = hashlib.sha256(data)
        others = [] if isinstance(source, bytes) else _weight_files(data, Path(source).parent)
        for status in map(os.stat, others):
            digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
        files = () if isinstance(source, bytes) else (source, *map(str, others))
        return cls(digest.hexdigest(), precision or "f32", backend, device, source, files)

    def portable(self) -> "Network":
        """With the file's bytes, so that workers need no copy of it, unless it keeps weights in other files."""
        return replace(self, source=Path(self.files[0]).read_bytes(), files=()) if len(self.files) == 1 else self

    def inspect(self) -> Model:
        return Model.inspect(self.source, precision=self.precision)

    def load(self) -> Model:
        device = default_device() if self.backend is None and self.device is None else Device(self.backend, self.device)
        if device.adapter.kind == "software":
            logging.getLogger(__name__).info(
                "%s is a software adapter: it runs on the CPU, slowly", device.adapter.name
            )
        return Model(self.source, device, precision=self.precision)


def _weight_files(data: bytes, folder: Path) -> list[Path]:
    names = set()
    for found in _LOCATION.finditer(data):
        length = sum((byte & 127) << 7 * place for place, byte in enumerate(found[1]))
        names.add(os.fsdecode(data[found.end() : found.end() + length]))
    return [folder / name for name in sorted(names) if os.path.isfile(folder / name)]


_turn = threading.Lock()
_kept = lru_cache(maxsize=2)(Network.load)


@contextmanager
def session(network: Network) -> Iterator[Model]:
    """This process's one loaded copy of the model. A worker's threads take turns with it."""
    with _turn:
        yield _kept(network)


def close_sessions() -> None:
    _kept.cache_clear()
