"""Keeps each side in a process of its own, so that it is imported once and its crash or hang costs one row."""

import multiprocessing
import sys
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

from harness.rows import Unavailable

T = TypeVar("T")


class TrialFailed(Exception):
    pass


def _serve(connection: Connection, import_from: str | None) -> None:
    warnings.simplefilter("ignore")
    if import_from:
        sys.path.insert(0, import_from)
    while True:
        try:
            job = connection.recv()
        except EOFError:
            return
        try:
            connection.send(job())
        except Unavailable as absent:
            connection.send(absent)
        except Exception as failure:
            place = traceback.extract_tb(failure.__traceback__)[-1]
            connection.send(TrialFailed(f"{type(failure).__name__}: {failure} ({place.filename}:{place.lineno})"))


class Worker:
    def __init__(self, timeout: float, import_from: str | None = None) -> None:
        self._timeout, self._import_from = timeout, import_from
        self._running: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def call(self, job: Callable[[], T]) -> T:
        """Raises TrialFailed or Unavailable. After a crash or a hang the next call gets a new process."""
        if not self._running:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            started = context.Process(target=_serve, args=(theirs, self._import_from))
            started.start()
            theirs.close()
            self._running = started, ours
        process, connection = self._running
        try:
            connection.send(job)
            if not connection.poll(self._timeout):
                self.stop()
                raise TrialFailed(f"no answer in {self._timeout:g} s")
            answer: T = connection.recv()
        except (EOFError, OSError):
            self.stop()
            raise TrialFailed(f"the process ended with status {process.exitcode}") from None
        if isinstance(answer, Exception):
            if any(word in str(answer).lower() for word in ("cuda", "lost")):  # The device may be beyond use.
                self.stop()
            raise answer
        return answer

    def stop(self) -> None:
        if self._running:
            process, connection = self._running
            process.kill()
            process.join()
            connection.close()
        self._running = None
