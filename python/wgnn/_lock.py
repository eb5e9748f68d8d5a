"""A lock that a forked child never finds held by a thread of its parent."""

from __future__ import annotations

import os
import threading


class ProcessLock:
    """Calling it gives this process's reentrant lock: `with lock():`."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def __call__(self) -> threading.RLock:
        return self._by_process.setdefault(os.getpid(), threading.RLock())
