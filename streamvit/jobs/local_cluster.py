"""A dask cluster on this machine, on loopback only, and as quick to start as can be."""

import contextlib
import logging
import multiprocessing.forkserver
import os
import tempfile
from collections.abc import Iterator
from typing import Any

from streamvit.errors import require

LONGEST_SOCKET_FOLDER = 70  # bytes; the fork server's socket may have a path of about 104


def prepare_workers() -> str:
    """Start the process that imports once for all the workers. Returns the method that starts them."""
    if len(os.fsencode(tempfile.gettempdir())) > LONGEST_SOCKET_FOLDER:
        return "spawn"
    multiprocessing.set_forkserver_preload(["streamvit.jobs.preload"])
    multiprocessing.forkserver.ensure_running()
    return "forkserver"


@contextlib.contextmanager
def local_client(workers: int, threads: int) -> Iterator[Any]:
    """The `distributed.Client` of a cluster that lasts as long as the `with` block."""
    method = prepare_workers()
    distributed = require("distributed", "cluster", "--workers")
    import dask

    import streamvit.jobs.preload  # noqa: F401  # now, while the workers are not ready anyway

    settings: dict[str, Any] = {
        "distributed.worker.multiprocessing-method": method,
        # Trimming would hand each block's buffers back to the system, only to fault them in again.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
        "distributed.worker.profile.enabled": False,
        "distributed.admin.system-monitor.gil.enabled": False,
        # Nobody watches these monitors, and they would share the workers' CPUs.
        "distributed.admin.system-monitor.interval": "60s",
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.tick.cycle": "60s",
        # dask serves HTTP even without a dashboard. With no routes it is quicker to start.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,  # the blocks are sized to the budget, and dask would count mapped files too
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False, direct_to_workers=True) as client,
    ):
        yield client
