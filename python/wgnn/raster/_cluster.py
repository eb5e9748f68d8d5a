"""Spreads a job's blocks over a dask.distributed cluster. Workers read and compute; only the caller writes."""

import re
import uuid
import warnings
from collections.abc import Container
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import distributed

from wgnn.raster._grid import Block
from wgnn.raster._network import Network, close_sessions
from wgnn.raster._recipe import Recipe
from wgnn.raster._site import Deliver, Job, check_portable, compute_region, find_layout
from wgnn.tiler import Layout

_SECRET = re.compile("SECRET|TOKEN|KEY|PASS|PWD|AUTH|BEARER|HEADER|COOKIE|SAS|CONNECTION_STRING", re.IGNORECASE)


def _same(value: Network) -> Network:
    return value


def _fit_to_send(job: Job, address: str) -> Job:
    """Without the credentials among GDAL's options, if they would cross a network in the clear."""
    check_portable(job)
    options = job.source.gdal_options
    is_private = address.startswith(("tls://", "wss://", "inproc://", "tcp://127.0.0.1:", "tcp://localhost:"))
    secrets = [] if is_private else [name for name in options if _SECRET.search(name)]
    if not secrets:
        return job
    warnings.warn(f"the cluster is not encrypted, so its workers need their own {', '.join(secrets)}", stacklevel=2)
    source = replace(job.source, gdal_options={name: options[name] for name in options if name not in secrets})
    return replace(job, source=source)  # type: ignore[type-var]


class Cluster:
    """A scheduler's address, or a Dask cluster or client."""

    def __init__(self, network: Network, scheduler: Any) -> None:
        self._tasks: set[Any] = set()
        with ExitStack() as stack:
            if not isinstance(scheduler, distributed.Client):
                scheduler = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
            self._client = scheduler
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
            self._client.run(close_sessions, on_error="ignore")

    def _workers(self) -> int:
        return max(1, len(self._client.nthreads()))

    def layout(self, recipe: Recipe) -> Layout:
        found: Layout = self._client.submit(find_layout, recipe, self._model, pure=False).result()
        return found

    def compute(self, job: Job, done: Container[Block], deliver: Deliver) -> None:
        job = _fit_to_send(job, self._client.scheduler.address)
        regions = iter(job.regions(done, self._workers()))
        finished = distributed.as_completed(loop=self._client.loop)
        while True:
            # Few at a time, so that results do not pile up. Workers may come and go.
            for region in islice(regions, max(0, 3 * self._workers() - len(self._tasks))):
                task = self._client.submit(compute_region, job, region, self._model, pure=False)
                self._tasks.add(task)
                finished.add(task)
            if not self._tasks:
                return
            task = next(finished)
            for block, parts in task.result():
                deliver(block, parts)
            self._tasks.remove(task)
            task.release()
