"""The output while it is being made: the folder OUT.partial, from which a later run can go on after any crash.

`pixels` is the future TIFF, or holds a detector's boxes. It starts with zeros in place of its header, so nothing takes
it for a raster, and then has the parts of each block, such as compressed tiles, in the order in which they came.
`journal` has a line of JSON that says what is being made, and then one for each block: [row, column, [the size of each
part], checksum]. Both only grow. A block counts as done if its bytes match its checksum, so nothing rests on the order
in which the two files reached the disk.
"""

import errno
import json
import os
import shutil
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from wgnn.raster._disk import lock, open_for_update, read_at, write_at
from wgnn.raster._grid import Block

_FORMAT, _VERSION = "wgnn-raster", 1
_SYNC_BYTES = 64 << 20  # Syncing as we go leaves little to wait for at the end.
_AFRESH = "run with --overwrite instead of --resume to start again"
# Of the identity. A journal that lacks any other key had None for it.
_UNCHECKED_IF_ABSENT = ("the input's own inputs", "the input's pixels")


class Record(NamedTuple):
    offset: int  # From the end of the header.
    sizes: list[int]


def _checksum(block: Block, sizes: list[int], data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(json.dumps([*block, sizes]).encode()))


class Draft:
    """Holds the folder against other runs until it is closed. The folder goes if no block is left in it."""

    def __init__(self, destination: Path, resume: bool = False, overwrite: bool = False) -> None:
        self.folder = destination.with_name(destination.name + ".partial")
        self.done: dict[Block, Record] = {}
        self.start = 0  # The room for the header.
        self.folder.mkdir(exist_ok=True)
        self._journal = open_for_update(self.folder / "journal")
        try:
            lock(self._journal)
        except BlockingIOError:
            self._journal.close()
            raise OSError(errno.EBUSY, "another run is writing it", str(destination)) from None
        except OSError:  # Some cluster file systems have no locks.
            pass
        self._pixels = open_for_update(self.folder / "pixels")
        first, newline, self._records = self._journal.read().partition(b"\n")
        self._first = first + newline if newline else b""
        self._worth_keeping = bool(self._records)
        self._resumes = resume and self._worth_keeping
        self._overwrite = overwrite
        self._finished = False
        self._syncer = ThreadPoolExecutor(1)
        self._sync: Future[None] | None = None

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, *exception: object) -> None:
        self._syncer.shutdown()
        for path in self.folder.glob("finished*"):
            path.unlink()
        if not self._worth_keeping:
            for name in ("pixels", "journal"):
                (self.folder / name).unlink(missing_ok=True)
        elif self._finished and (self.folder / "pixels").exists():  # A later step failed.
            with suppress(OSError):
                write_at(self._pixels, bytes(self.start), 0)
        self._pixels.close()
        self._journal.close()
        with suppress(OSError):
            self.folder.rmdir()

    @property
    def has_work(self) -> bool:
        return self._worth_keeping

    def _first_line(self) -> tuple[dict[str, Any], dict[str, Any], bool]:
        """The identity and the choices of the run that left work here, and whether it might replace its output."""
        try:
            found = json.loads(self._first)
            if found["format"] != _FORMAT:
                raise KeyError("format")
            if found["version"] != _VERSION:
                raise ValueError(f"cannot resume: {self.folder} is from another version of wgnn; {_AFRESH}")
            return dict(found["identity"]), dict(found["choices"]), bool(found.get("overwrite", True))
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise ValueError(f"cannot resume: the journal in {self.folder} is damaged; {_AFRESH}") from None

    def may_overwrite(self) -> bool:
        return self._overwrite or (self._resumes and self._first_line()[2])

    def began_unstacked(self) -> bool:
        """Whether the work that is resumed is from a release that always ran on the input's own grid."""
        return self._resumes and "the stack" not in self._first_line()[0]

    def earlier(self, identity: dict[str, Any]) -> dict[str, Any]:
        """The choices of the run that is resumed, if one is. It has to have had the same identity."""
        if not self._resumes:
            return {}
        found, choices, _ = self._first_line()
        found = {key: identity.get(key) for key in _UNCHECKED_IF_ABSENT} | found
        if changed := [key for key, value in identity.items() if json.dumps(value) != json.dumps(found.get(key))]:
            raise ValueError(f"cannot resume: the earlier run differs in {', '.join(changed)}; {_AFRESH}")
        return choices

    def begin(self, identity: dict[str, Any], choices: dict[str, Any], header_bytes: int) -> None:
        """If it resumes, it keeps the earlier run's blocks up to the first that is not whole."""
        earlier = self.earlier(identity)
        self._end = self.start = earlier.pop("header_bytes", header_bytes)
        if self._resumes and json.dumps(earlier) != json.dumps(choices):
            raise ValueError(f"cannot resume: the earlier run laid the output out differently; {_AFRESH}")
        kept = len(self._first) + self._replay() if self._resumes else 0
        self._journal.truncate(kept)
        self._journal.seek(kept)
        self._pixels.truncate(self._end)
        self._pixels.seek(0)
        self._records, self._worth_keeping = b"", bool(self.done)
        self._write(self._pixels, bytes(self.start))
        self._synced = self._end
        if not self._resumes:
            choices = choices | {"header_bytes": header_bytes}
            line: dict[str, Any] = {"format": _FORMAT, "version": _VERSION, "identity": identity, "choices": choices}
            line["overwrite"] = self._overwrite
            self._write(self._journal, json.dumps(line).encode() + b"\n")

    def _replay(self) -> int:
        """Returns the length of the records that hold."""
        length, available = 0, os.fstat(self._pixels.fileno()).st_size
        for record in self._records.splitlines(keepends=True):
            try:
                row, column, sizes, checksum = json.loads(record)
                if not record.endswith(b"\n") or not 0 <= sum(sizes) <= available - self._end:
                    break
                if checksum != _checksum((row, column), sizes, read_at(self._pixels, sum(sizes), self._end)):
                    break
            except (ValueError, TypeError):
                break
            self._place((row, column), sizes)
            length += len(record)
        return length

    def _place(self, block: Block, sizes: list[int]) -> None:
        self.done[block] = Record(self._end - self.start, sizes)
        self._end += sum(sizes)

    def _write(self, file: BinaryIO, data: bytes | bytearray) -> None:
        left = memoryview(data)
        try:
            while left:
                left = left[file.write(left) :]
        except OSError as failure:
            raise OSError(failure.errno, failure.strerror, str(self.folder)) from None

    def add(self, block: Block, parts: list[bytes]) -> None:
        data, sizes = b"".join(parts), [len(part) for part in parts]
        self._pixels.seek(self._end)
        self._write(self._pixels, data)
        self._write(self._journal, json.dumps([*block, sizes, _checksum(block, sizes, data)]).encode() + b"\n")
        self._worth_keeping = True
        self._place(block, sizes)
        if self._end - self._synced >= _SYNC_BYTES and (not self._sync or self._sync.done()):
            self._wait_for_sync()
            self._sync, self._synced = self._syncer.submit(os.fsync, self._pixels.fileno()), self._end

    def _wait_for_sync(self) -> None:
        if self._sync:
            self._sync.result()  # The system reports a failed write only once.

    def part(self, block: Block, index: int) -> bytes:
        offset, sizes = self.done[block]
        return read_at(self._pixels, sizes[index], self.start + offset + sum(sizes[:index]))

    def with_header(self, header: bytes | bytearray) -> Path:
        """A file that has the header, and the blocks from there or from `start`, whichever is later."""
        self._wait_for_sync()
        if len(header) <= self.start:
            self._finished = True
            self._pixels.seek(0)
            self._write(self._pixels, header)
            return self.folder / "pixels"
        self._pixels.seek(self.start)  # A resumed run may have been given longer names for its classes.
        with open(self.folder / "finished", "wb") as copy:
            copy.write(header)
            shutil.copyfileobj(self._pixels, copy)
        return self.folder / "finished"

    def discard(self) -> None:
        self._worth_keeping = False
