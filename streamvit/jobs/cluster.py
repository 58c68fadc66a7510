"""A dask cluster as the client sees it: starting or joining one, sending tasks and waiting for them."""

import contextlib
import dataclasses
import io
import itertools
import logging
import math
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
import numpy as np

from streamvit import __version__
from streamvit.errors import StreamvitError, require
from streamvit.io.tiles import TiledSource
from streamvit.jobs.local_cluster import local_client
from streamvit.jobs.signals import GRACE, POLL, stop_if_asked, stopping
from streamvit.resources import Resources

log = logging.getLogger("streamvit.jobs")

RECOUNT = 1.0  # seconds between counts of the cluster's threads
CONNECT_TIMEOUT = 10  # seconds
DASK_MEMORY = 48 << 20  # what dask adds to each process


class WorkersDied(StreamvitError):
    """One task outlived the patience of the scheduler, which gives it to a few workers in turn."""


class Cluster:
    """A `distributed.Client` in the form that `Resources.client` takes."""

    def __init__(self, client: Any) -> None:
        if not isinstance(client, require("distributed", "cluster", "A cluster").Client):
            raise StreamvitError(
                f"client is a {type(client).__name__}. Give a distributed.Client, such as Client(address)."
            )
        self._client, self._gate, self._numbers = client, _gate(__version__), itertools.count()
        self._model: object = None
        self._threads: int | None = None
        self._counted = -math.inf

    def width(self) -> int:
        """How many tasks to keep in flight: enough that no thread waits, and some for workers yet to join."""
        if time.monotonic() - self._counted > RECOUNT:
            with self._connected():
                threads = sum(self._client.nthreads().values())
            if not threads and self._threads != 0:
                log.info("waiting for workers to join the cluster")
            self._threads, self._counted = threads, time.monotonic()
        return 2 * (self._threads or 1) + 1

    def submit(self, function: Callable[..., Any], model: Any, source: Any, *arguments: Any) -> "Pending":
        """Have a worker call `function(model, source, *arguments)`, perhaps more than once."""
        # As bytes, the call is opaque to dask, and is not unpacked before the worker has been checked.
        call, files = _pack((function, source, *arguments))
        with self._connected():
            if model is not self._model:
                self._send(model)
            future = self._client.submit(
                self._gate, self._parcel, call, files, key=self._key(), fifo_timeout="0 ms"
            )
        return Pending(future, self._connected)

    def _send(self, model: object) -> None:
        """Replace the model on the cluster. As a task's result, it can be made again if its holders die."""
        self._model, self._group = model, f"streamvit-{uuid.uuid4().hex}"
        packed = cloudpickle.dumps(model)
        self._parcel = self._client.submit(np.frombuffer, packed, "u1", key=(f"model-{self._group}", 0))
        # dask sends a task to a worker that already has the model, unless the task's group outnumbers the
        # threads twice over. Idle members see to that, and to one group serving however many tasks follow.
        keys = [self._key() for _ in range(self.width())]
        self._ballast = self._client.map(int, range(len(keys)), key=keys)

    def _key(self) -> tuple[str, int]:
        return self._group, next(self._numbers)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise StreamvitError(
                "The connection to the dask scheduler is closed, or the scheduler cancelled the work.\n"
                "Start it again and rerun the job; saved progress is kept."
            ) from error


class Pending:
    """A task in flight. The cluster forgets it once its result is taken, or when this object goes."""

    def __init__(self, future: Any, connected: Callable[[], contextlib.AbstractContextManager]) -> None:
        self._future, self._connected = future, connected

    def add_done_callback(self, callback: Callable[["Pending"], None]) -> None:
        self._future.add_done_callback(lambda _: callback(self))

    def result(self) -> Any:
        from distributed import KilledWorker

        try:
            with self._connected():
                self._wait()
                return self._future.result()
        except ImportError as error:
            raise StreamvitError(
                f"A worker cannot run the job: {error}.\nInstall the same packages there as here."
            ) from error
        except KilledWorker as error:
            raise WorkersDied(
                f"{error.allowed_failures + 1} workers died on one task, the last at "
                f"{error.last_worker.address}.\nSee their logs, give them more memory than --max-memory, "
                "and rerun the job; saved progress is kept."
            ) from error
        finally:
            self._future.release()  # the client keeps a failure, whose traceback would keep the future

    def _wait(self) -> None:
        if self._future.done():
            return
        done = threading.Event()
        self.add_done_callback(lambda _: done.set())
        while not done.wait(POLL) and not self._future.done():
            # A result that comes soon after a signal lets the job save where it stands.
            if stopping() and not done.wait(GRACE / 2):
                stop_if_asked()


def _pack(call: tuple[Any, ...]) -> tuple[bytes, dict[str, int]]:
    """A call as bytes, and the stores that it reads, each with the time of its last change.

    Workers look for these first, since a zarr store that is not there would read as all fill values.
    """
    packed, files = io.BytesIO(), {}

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, part: object) -> Any:
            if isinstance(part, TiledSource) and part.files:
                files[part.files] = os.stat(part.files).st_mtime_ns
            return super().reducer_override(part)

    Packer(packed).dump(call)
    return packed.getvalue(), files


def _gate(version: str) -> Callable[..., Any]:
    """What every task runs. A nested function travels whole, so it works where streamvit is missing."""

    def gate(*task: Any) -> Any:
        import socket

        try:
            from streamvit import __version__ as found
        except ImportError:
            found = "not installed"
        if found != version:
            raise ImportError(f"on {socket.gethostname()}, streamvit is {found}, and here it is {version}")
        from streamvit.jobs.worker import perform

        return perform(*task)

    return gate


@contextlib.contextmanager
def connect(workers: int | None, scheduler: str | None, resources: Resources) -> Iterator[Resources]:
    """`resources` with a cluster: the one at `scheduler`, or else a local one of `workers` processes."""
    memory = max(resources.memory - DASK_MEMORY, resources.memory // 2)
    with _joined(scheduler) if scheduler else local_client(workers or 1, resources.threads) as client:
        yield dataclasses.replace(resources, memory=memory, client=Cluster(client))


def _joined(address: str) -> Any:
    distributed = require("distributed", "cluster", "--scheduler")
    for name in ("distributed", "distributed.client"):  # what matters arrives as an exception
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StreamvitError(
            f"No dask scheduler answers at {address} ({error}).\n"
            "Give the address that `dask scheduler` prints, such as tcp://node1:8786."
        ) from error
