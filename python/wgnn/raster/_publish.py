"""Puts finished files in their places in one step, so that a path holds either the old file or the whole new one."""

import errno
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

_SIDECARS = (".aux.xml", ".ovr", ".msk")  # GDAL would take an old output's for the new one's.


def check_destination(path: str | os.PathLike[str], needed: Iterable[str | os.PathLike[str]]) -> Path:
    """Finds out before the work, rather than after it, whether a file can go there. Links are followed."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", os.fspath(path))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "it is not an ordinary file", os.fspath(path))
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    for other in (os.path.realpath(each) for each in needed):
        if other == str(target) or (target.exists() and os.path.exists(other) and target.samefile(other)):
            raise ValueError(f"writing {os.fspath(path)} would replace {other}, which this run needs")
    return target


def _move(finished: Path, target: Path) -> None:
    with finished.open("rb") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, finished)
    finished.replace(target)


def publish_bytes(data: bytes, target: Path) -> None:
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        draft.write_bytes(data)
        _move(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def publish_raster(finished: Path, sidecar: bytes | None, target: Path) -> None:
    _move(finished, target)
    for ending in _SIDECARS:
        target.with_name(target.name + ending).unlink(missing_ok=True)
    if sidecar:
        publish_bytes(sidecar, target.with_name(target.name + _SIDECARS[0]))
