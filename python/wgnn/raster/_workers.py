"""Spreads a job's blocks over processes of our own. They are reached by pipes, so no one else can send them work."""

import multiprocessing
import os
import pickle
import signal
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from multiprocessing.connection import wait
from typing import Any

from wgnn.device import adapters
from wgnn.raster._grid import Block
from wgnn.raster._network import Network
from wgnn.raster._recipe import Recipe
from wgnn.raster._site import Deliver, Job, check_portable, compute_region, find_layout
from wgnn.tiler import Layout

_MOST_DEATHS = 3  # Of the workers that one task is given to.


@dataclass
class _Task:
    function: Callable[[Network], Any]
    deaths: int = 0


@cache
def _on_own_gpu(network: Network, number: int) -> Network:
    """Workers take the machine's best GPUs in turn."""
    if network.device is not None or os.environ.get("WGNN_DEVICE"):
        return network
    found = adapters(network.backend or os.environ.get("WGNN_BACKEND") or None)
    best = [one for one in found if (one.backend, one.kind) == (found[0].backend, found[0].kind)]
    if len(best) < 2 or best[0].kind == "software":
        return network
    mine = best[number % len(best)]
    return replace(network, backend=mine.backend, device=mine.index)


def _portable(failure: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(failure))
    except Exception:  # As it is for GDAL's.
        return RuntimeError(str(failure))
    return failure


def _serve(link: Any, number: int) -> None:
    """A worker's life, which ends when the caller's does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches it too, but it is for the caller to stop it.
    with suppress(EOFError, ConnectionError):
        network = link.recv()
        while True:
            function = link.recv()
            try:
                reply = function(_on_own_gpu(network, number))
            except Exception as failure:
                reply = _portable(failure)
            link.send(reply)


class _Worker:
    def __init__(self, network: Network, number: int) -> None:
        context = multiprocessing.get_context("spawn")  # A GPU driver does not survive a fork.
        self.number, self._unsent = number, [network]
        self.link, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, number), daemon=True)
        self._process.start()
        theirs.close()

    def give(self, task: _Task) -> None:
        with suppress(ConnectionError):  # Its death shows when the reply is read.
            while self._unsent:
                self.link.send(self._unsent.pop())
            self.link.send(task.function)

    def stop(self) -> None:
        self.link.close()
        self._process.kill()
        self._process.join()


class Workers:
    def __init__(self, network: Network, count: int) -> None:
        self._network = network.portable()
        self._workers = [_Worker(self._network, number) for number in range(count)]

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _replace(self, dead: _Worker, task: _Task) -> _Worker:
        dead.stop()
        task.deaths += 1
        if task.deaths == _MOST_DEATHS:
            raise RuntimeError(
                f"{_MOST_DEATHS} workers died on one task. They may lack memory, or the script may lack its "
                'if __name__ == "__main__" guard'
            )
        self._workers[dead.number] = _Worker(self._network, dead.number)
        return self._workers[dead.number]

    def _results(self, functions: Iterable[Callable[[Network], Any]]) -> Iterator[Any]:
        """As they come. A worker that dies is replaced, and its task is given out again."""
        waiting, idle = deque(map(_Task, functions)), deque(self._workers)
        busy: dict[Any, tuple[_Worker, _Task]] = {}
        replies: list[Any] = []
        while waiting or busy or replies:
            while waiting and idle:
                worker, task = idle.popleft(), waiting.popleft()
                worker.give(task)
                busy[worker.link] = worker, task
            while replies:  # Only now, so that no worker is idle while they are written.
                yield replies.pop()
            for link in wait(list(busy)) if busy else ():
                worker, task = busy.pop(link)
                try:
                    replies.append(worker.link.recv())
                except (EOFError, OSError):
                    worker = self._replace(worker, task)
                    waiting.appendleft(task)
                idle.append(worker)
            if failure := next((reply for reply in replies if isinstance(reply, Exception)), None):
                raise failure

    def layout(self, recipe: Recipe) -> Layout:
        found: list[Layout] = list(self._results([partial(find_layout, recipe)]))
        return found[0]

    def compute(self, job: Job, done: Container[Block], deliver: Deliver) -> None:
        check_portable(job)
        regions = job.regions(done, len(self._workers))
        for blocks in self._results(partial(compute_region, job, region) for region in regions):
            for block, parts in blocks:
                deliver(block, parts)
