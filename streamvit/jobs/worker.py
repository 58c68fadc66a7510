"""A dask cluster as a worker sees it: unpacking a task, and checking that its files are in sight."""

import os
import pickle
import socket
from pathlib import Path
from typing import Any

import numpy as np

from streamvit.errors import InputError, StreamvitError
from streamvit.trellis.evidence import derived


def perform(parcel: np.ndarray, call: bytes, files: dict[str, int]) -> Any:
    """Carry out what `Cluster.submit` packed. The model is unpacked once, and lasts as long as its parcel."""
    for path, changed in files.items():
        if seen(path).st_mtime_ns != changed:
            raise _out_of_sight(f"its {path} is another file, or has changed since the job began")
    kept = derived(parcel)
    model = kept.get("model") or kept.setdefault("model", pickle.loads(parcel.data))
    try:
        function, *arguments = pickle.loads(call)
        return function(model, *arguments)
    except InputError as error:
        if isinstance(cause := error.__cause__, FileNotFoundError | PermissionError):
            raise _out_of_sight(f"{cause.filename}: {cause.strerror}") from error
        raise


def seen(path: str | Path) -> os.stat_result:
    """The status of a file that the client has, or the error for a worker that lacks it."""
    try:
        return os.stat(path)
    except OSError as error:
        raise _out_of_sight(f"{path}: {error.strerror}") from error


def threads() -> int:
    """How many tasks this worker runs at once."""
    from distributed import get_worker

    return get_worker().state.nthreads


def abandoned() -> bool:
    """Whether this thread's task is no longer wanted. dask cannot stop a task, so a long one must ask."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"


def _out_of_sight(detail: str) -> StreamvitError:
    return StreamvitError(
        f"A worker on {socket.gethostname()} cannot see the job's files ({detail}).\n"
        "Keep the input, and the output or --checkpoint-dir, on a file system that every worker has at the "
        "same path."
    )
