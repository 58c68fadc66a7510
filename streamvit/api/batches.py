"""One model over many files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamvit.api.arguments import FilePath, check_model, optional_path, resources_of
from streamvit.errors import InputError
from streamvit.jobs.batch import Outcome, run_batch
from streamvit.jobs.signals import interruptible
from streamvit.jobs.tasks import Task
from streamvit.model import HMM


def batch(
    model: HMM,
    inputs: Iterable[FilePath],
    out: FilePath,
    *,
    posterior: bool = False,
    format: str = "bed",
    method: str = "online",
    force: bool = False,
    checkpoint_dir: FilePath | None = None,
    checkpoint_every: float = 10.0,
    threads: int | None = None,
    max_memory: int | str | None = None,
    block_size: int | None = None,
    client: Any = None,
) -> list[Outcome]:
    """Decode each file to `out/<stem>.<format>`. The same call skips what is finished and resumes the rest.

    A bad input raises nothing: its outcome has the status "failed" and an `error`.

    posterior  write what `posterior` would instead
    client     a dask client, whose workers then take an input each

    The other arguments are those of `decode`.
    """
    check_model(model, inputs)
    files = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise InputError("A batch takes the paths of files. For many arrays, join them and give `lengths`.")
    return interruptible(
        lambda: run_batch(
            Task("posterior" if posterior else "decode", model, method),
            [Path(file) for file in files],
            Path(out),
            resources_of(threads, max_memory, block_size, client),
            format=format,
            force=force,
            checkpoint_dir=optional_path(checkpoint_dir),
            checkpoint_every=checkpoint_every,
        )
    )
