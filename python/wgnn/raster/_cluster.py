"""Spreads a job's blocks over a dask.distributed cluster. Workers read and compute; only the caller writes."""

import logging
import math
import os
import signal
import uuid
import warnings
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import dask
import distributed

from wgnn.device import adapters
from wgnn.raster._compute import Deliver, Job, compute
from wgnn.raster._gdal import environment
from wgnn.raster._grid import Block, Rect
from wgnn.raster._network import Network, close_sessions, session
from wgnn.raster._recipe import Recipe
from wgnn.tiler import Layout

_TASK_BYTES = 64 << 20  # Of pixels, read and written.
_LOCAL = {
    "distributed.worker.multiprocessing-method": "spawn",  # A GPU driver does not survive a fork.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker. Ctrl-C reaches them too, but it is for the caller to stop them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _local_cluster(workers: int) -> Any:
    """Every process opens a port for a dashboard, even if it has none. LocalCluster leaves the workers' to Dask, older
    releases of which then listen on all interfaces."""
    private = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"nthreads": 1, "memory_limit": 0, "preload": [__name__], "silence_logs": logging.CRITICAL}
    return distributed.SpecCluster(
        {name: {"cls": distributed.Nanny, "options": private | options} for name in range(workers)},
        {"cls": distributed.Scheduler, "options": private | {"port": 0}},
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def _connect(scheduler: Any, workers: int | None) -> Iterator[Any]:
    with ExitStack() as stack:
        if workers:
            stack.enter_context(dask.config.set(_LOCAL))
            scheduler = stack.enter_context(_local_cluster(workers))
        if not isinstance(scheduler, distributed.Client):
            scheduler = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
        yield scheduler


_spread: dict[Network, Network] = {}


def _on_own_gpu(network: Network) -> Network:
    """The workers of a local cluster are named 0, 1 and so on, and take the machine's best GPUs in turn."""
    if network.device is not None or os.environ.get("WGNN_DEVICE"):
        return network
    if network not in _spread:
        found = adapters(network.backend or os.environ.get("WGNN_BACKEND") or None)
        best = [one for one in found if (one.backend, one.kind) == (found[0].backend, found[0].kind)]
        several = len(best) > 1 and best[0].kind != "software"
        mine = best[int(distributed.get_worker().name) % len(best)] if several else None
        _spread[network] = replace(network, backend=mine.backend, device=mine.index) if mine else network
    return _spread[network]


def _layout(network: Network, local: bool, recipe: Recipe) -> Layout:
    with session(_on_own_gpu(network) if local else network) as model:
        return recipe.tiler(model).layout


def _work(network: Network, local: bool, job: Job, region: Rect) -> list[tuple[Block, list[bytes]]]:
    blocks: list[tuple[Block, list[bytes]]] = []
    with session(_on_own_gpu(network) if local else network) as model, environment():
        compute(job, model, [region], lambda block, tiles: blocks.append((block, tiles)))
    return blocks


def _same(value: Network) -> Network:
    return value


def _regions(job: Job, done: Container[Block], workers: int) -> list[Rect]:
    """Several for each worker. They are square where that saves reading halos and computing overlaps twice."""
    rows, columns, recipe = job.grid.rows, job.grid.columns, job.recipe
    read = math.prod(job.layout.window) * rows.step * columns.step * recipe.shape[0] * 2
    blocks = max(1, min(_TASK_BYTES // (read + job.block_bytes), rows.blocks * columns.blocks // (8 * workers)))
    height = 1 if job.source.striped and job.layout.exact else min(rows.blocks, math.isqrt(blocks))
    return job.grid.regions(done, height, blocks // height)


class Cluster:
    """A scheduler's address, a Dask cluster or client, or else a number of local workers."""

    def __init__(self, network: Network, scheduler: Any, workers: int | None) -> None:
        self._local = bool(workers)
        self._tasks: set[Any] = set()
        with ExitStack() as stack:
            self._client = stack.enter_context(_connect(scheduler, workers))
            if not self._client.nthreads():
                warnings.warn("the cluster has no workers yet; waiting for one", stacklevel=3)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                # A task, unlike scattered data, is made again if the workers that hold its result die.
                self._model = self._client.submit(_same, network.portable(), key=f"wgnn-model-{uuid.uuid4().hex}")
            self._connection = stack.pop_all()

    def close(self) -> None:
        with self._connection, suppress(Exception):  # The cluster may be what failed.
            self._client.cancel([*self._tasks, self._model])
            if not self._local:
                self._client.run(close_sessions, on_error="ignore")

    def _workers(self) -> int:
        return max(1, len(self._client.nthreads()))

    def layout(self, recipe: Recipe) -> Layout:
        """A worker chooses, since the tile and the batch depend on the device, and the last bits on them."""
        found: Layout = self._client.submit(_layout, self._model, self._local, recipe, pure=False).result()
        return found

    def compute(self, job: Job, done: Container[Block], deliver: Deliver) -> None:
        regions = iter(_regions(job, done, self._workers()))
        finished = distributed.as_completed(loop=self._client.loop)
        while True:
            # Few at a time, so that results do not pile up. Workers may come and go.
            for region in islice(regions, max(0, 3 * self._workers() - len(self._tasks))):
                task = self._client.submit(_work, self._model, self._local, job, region, pure=False)
                self._tasks.add(task)
                finished.add(task)
            if not self._tasks:
                return
            task = next(finished)
            for block, tiles in task.result():
                deliver(block, tiles)
            self._tasks.remove(task)
            task.release()
