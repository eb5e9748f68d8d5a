"""Carries exceptions across a C call that calls back into Python."""

import queue
import threading
from collections.abc import Callable
from typing import Any


class Relay:
    """Makes the C call on a thread of its own, while the caller's thread serves the callbacks that belong there.

    A KeyboardInterrupt can strike at any instruction of the main thread, and cffi would print and drop one that struck
    inside a callback. So that thread never enters C.
    """

    def __init__(self) -> None:
        self._failures: list[BaseException] = []
        self._requests: queue.SimpleQueue[tuple[Callable[..., object], tuple[Any, ...]] | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[None] = queue.SimpleQueue()

    def here(self, function: Callable[..., object], *arguments: Any) -> int:
        """For a callback: 0, or 1 if it or an earlier one failed."""
        try:
            if not self._failures:
                function(*arguments)
        except BaseException as failure:
            self._failures.append(failure)
        return int(bool(self._failures))

    def to_caller(self, function: Callable[..., object], *arguments: Any) -> None:
        """Inside `here`: has the thread that called serve make the call, and waits. One at a time."""
        self._requests.put((function, arguments))
        self._answers.get()

    def serve(self, work: Callable[[], object]) -> None:
        """Returns, or raises the first exception, once the work has ended."""

        # Thread.join and is_alive will not do: before Python 3.13 an interrupted join marks the thread as ended.
        working = threading.Lock()

        def background() -> None:
            with working:
                self.here(work)
            self._requests.put(None)

        try:
            threading.Thread(target=background, name="wgnn", daemon=True).start()
            while request := self._requests.get():
                request[0](*request[1])
                self._answers.put(None)
        except BaseException as failure:
            self._failures.append(failure)
            self._answers.put(None)
        # The work may be using memory that belongs to the caller, so a second interruption has to wait too. If it has
        # yet to start, the failure keeps it from starting.
        while True:
            try:
                with working:
                    break
            except BaseException as failure:
                self._failures.append(failure)
        if self._failures:
            # The list must not keep the exception, whose traceback holds it, nor become empty.
            first, self._failures = self._failures[0], [RuntimeError("the call has ended")]
            raise first
