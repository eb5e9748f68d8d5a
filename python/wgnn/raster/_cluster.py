"""Spreads a job's blocks over a dask.distributed cluster. Workers read and compute; only the caller writes."""

import logging
import os
import re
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
from wgnn.raster._gdal import environment
from wgnn.raster._grid import Block, Rect
from wgnn.raster._network import Network, close_sessions, session
from wgnn.raster._recipe import Recipe
from wgnn.raster._site import Deliver, Job, Parts
from wgnn.tiler import Layout

_SECRET = re.compile("SECRET|TOKEN|KEY|PASS|PWD|AUTH|BEARER|HEADER|COOKIE|SAS|CONNECTION_STRING", re.IGNORECASE)
_LOCAL = {
    "distributed.worker.multiprocessing-method": "spawn",  # A GPU driver does not survive a fork.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker. Ctrl-C reaches them too, but it is for the caller to stop them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _local_cluster(workers: int) -> Any:
    """Whoever can connect to it can run code, so only this process has the key.

    Every process opens a port for a dashboard, even if it has none. LocalCluster leaves the workers' to Dask, older
    releases of which then listen on all interfaces.
    """
    security = distributed.Security.temporary()
    private = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    private |= {"protocol": "tls", "security": security}
    options = {"nthreads": 1, "memory_limit": 0, "preload": [__name__], "silence_logs": logging.CRITICAL}
    return distributed.SpecCluster(
        {name: {"cls": distributed.Nanny, "options": private | options} for name in range(workers)},
        {"cls": distributed.Scheduler, "options": private | {"port": 0}},
        security=security,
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
        return recipe.layout(model)


def _work(network: Network, local: bool, job: Job, region: Rect) -> list[tuple[Block, list[Parts]]]:
    blocks: list[tuple[Block, list[Parts]]] = []
    with session(_on_own_gpu(network) if local else network) as model, environment(job.source.gdal_options):
        job.compute(model, [region], lambda block, parts: blocks.append((block, parts)), None)
    return blocks


def _same(value: Network) -> Network:
    return value


def _fit_to_send(job: Job, address: str) -> Job:
    """Without the credentials among GDAL's options, if they would cross a network in the clear."""
    for layer in job.source.layers:
        if layer.borrowed is not None:
            raise ValueError(f"workers cannot open {layer.path}, which exists only in this process; give them a file")
    options = job.source.gdal_options
    is_private = address.startswith(("tls://", "wss://", "inproc://", "tcp://127.0.0.1:", "tcp://localhost:"))
    secrets = [] if is_private else [name for name in options if _SECRET.search(name)]
    if not secrets:
        return job
    warnings.warn(f"the cluster is not encrypted, so its workers need their own {', '.join(secrets)}", stacklevel=2)
    source = replace(job.source, gdal_options={name: options[name] for name in options if name not in secrets})
    return replace(job, source=source)  # type: ignore[type-var]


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
        job = _fit_to_send(job, self._client.scheduler.address)
        regions = iter(job.regions(done, self._workers()))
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
            for block, parts in task.result():
                deliver(block, parts)
            self._tasks.remove(task)
            task.release()
