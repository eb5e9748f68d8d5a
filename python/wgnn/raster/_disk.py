"""The few calls on open files that differ between Windows and other systems."""

import os
import sys
import threading
from pathlib import Path
from typing import IO, BinaryIO

if sys.platform == "win32":
    import _winapi
    import msvcrt

    _SHARE_ALL, _OPEN_ALWAYS = 7, 4
    _LOCKED_BYTE = 1 << 30  # A lock keeps others from reading, so it is past all that a journal holds.
    _position = threading.Lock()

    def open_for_update(path: Path) -> BinaryIO:
        """Creates the file if need be. It can be renamed or deleted while it is open."""
        access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
        handle = _winapi.CreateFile(str(path), access, _SHARE_ALL, 0, _OPEN_ALWAYS, 0, 0)
        return open(msvcrt.open_osfhandle(handle, os.O_RDWR | os.O_NOINHERIT), "r+b", buffering=0)

    def lock(file: IO[bytes]) -> None:
        """Until the file is closed. Raises BlockingIOError if another holds it."""
        file.seek(_LOCKED_BYTE)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError as held:
            raise BlockingIOError(*held.args) from None
        finally:
            file.seek(0)

    def read_at(file: IO[bytes], size: int, offset: int) -> bytes:
        """This and the next may move the file's position."""
        with _position:
            os.lseek(file.fileno(), offset, os.SEEK_SET)
            return os.read(file.fileno(), size)

    def write_at(file: IO[bytes], data: bytes | memoryview, offset: int) -> int:
        with _position:
            os.lseek(file.fileno(), offset, os.SEEK_SET)
            return os.write(file.fileno(), data)

else:
    import fcntl

    def open_for_update(path: Path) -> BinaryIO:
        return open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0)

    def lock(file: IO[bytes]) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def read_at(file: IO[bytes], size: int, offset: int) -> bytes:
        return os.pread(file.fileno(), size, offset)

    def write_at(file: IO[bytes], data: bytes | memoryview, offset: int) -> int:
        return os.pwrite(file.fileno(), data, offset)
