"""One task over many inputs, largest first: side by side on threads, or on a cluster."""

import contextlib
import contextvars
import dataclasses
import os
import queue
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from streamvit.decoders import check_method
from streamvit.errors import InputError, StreamvitError
from streamvit.io.durable import writing
from streamvit.jobs import worker
from streamvit.jobs.cluster import WorkersDied
from streamvit.jobs.job import CHECKPOINT_EVERY
from streamvit.jobs.progress import Progress, Summary
from streamvit.jobs.receipts import RECEIPTS, Item
from streamvit.jobs.signals import POLL, Interrupted, stop_if_asked
from streamvit.jobs.tasks import Task, checked_content
from streamvit.model import HMM
from streamvit.resources import Resources

LEAST_MEMORY = 48 << 20  # for each of the inputs that run side by side


class Outcome(NamedTuple):
    """What became of one input of a batch."""

    input: Path
    out: Path
    status: str  # done, skipped or failed
    length: int | None
    log_prob: float | None  # the log-likelihood, for posteriors
    seconds: float
    error: str | None


class _Result(NamedTuple):
    status: str
    summary: Summary | None = None
    error: str | None = None
    seconds: float = 0.0


Results = Iterator[tuple[Item, _Result]]


def run_batch(
    task: Task,
    inputs: Sequence[Path],
    folder: Path,
    resources: Resources,
    *,
    format: str = "bed",
    share: tuple[int, int] = (1, 1),
    tracks: Sequence[Path] = (),
    protected: Sequence[Path] = (),
    force: bool = False,
    checkpoint_dir: Path | None = None,
    checkpoint_every: float = CHECKPOINT_EVERY,
    on_outcome: Callable[[Outcome, int, int], None] | None = None,
) -> list[Outcome]:
    """Write each input's result to `folder/<stem>.<format>`, and return the outcomes in the inputs' order.

    share       (i, n): take only the i-th of n shares, counted from 1
    on_outcome  gets each outcome as it comes, how many have come, and how many there will be
    """
    suffix = format.lstrip(".")
    check_method(task.method)
    checked_content(task, folder / f"*.{suffix}", resources)
    read = dataclasses.replace(task.read, chrom_sizes=_absolute(task.read.chrom_sizes))
    task = dataclasses.replace(task, read=read, exposure=_absolute(task.exposure))
    tracks, protected = ([path.absolute() for path in paths] for paths in (tracks, protected))
    saving = tuple(protected), force, _absolute(checkpoint_dir), checkpoint_every
    given = {
        Item((path.absolute(), *tracks), folder.absolute() / f"{stem}.{suffix}", *saving): path
        for stem, path in _share_of(inputs, *share).items()
    }
    with writing(folder):
        (folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
    outcomes = {}
    with contextlib.closing(_results(task, list(given), resources)) as results:  # type: ignore[type-var]
        for item, (status, summary, error, seconds) in results:
            length, score = (summary.length, summary.score) if summary else (None, None)
            out = folder / item.out.name
            outcomes[item] = Outcome(given[item], out, status, length, score, seconds, error)
            if on_outcome:
                on_outcome(outcomes[item], len(outcomes), len(given))
    return [outcomes[item] for item in given]


def _share_of(inputs: Sequence[Path], share: int, shares: int) -> dict[str, Path]:
    """Inputs by stem. Shares go by name alone, so that processes agree on them whenever they start."""
    if not 1 <= share <= shares:
        raise StreamvitError(f"There is no share {share} of {shares}. Count the shares from 1.")
    stems: dict[str, Path] = {}
    for path in inputs:
        if str(path) == "-":
            raise InputError("A batch cannot read standard input (-). Name files.")
        name = os.path.basename(os.path.abspath(path))
        stem = Path(re.sub(r"(?i)(?<=.)\.(b?gz|xz|bz2)$", "", name)).stem
        if stem in stems:
            raise InputError(
                f"{stems[stem]} and {path} both have the stem {stem}, so they would share one output.\n"
                "Rename one, or give it a batch and a folder of its own."
            )
        stems[stem] = path
    chosen = set(sorted(stems)[share - 1 :: shares])
    return {stem: path for stem, path in stems.items() if stem in chosen}


def _results(task: Task, items: list[Item], resources: Resources) -> Results:
    sizes = {}
    for item in items:
        stop_if_asked()
        result = _attempt("skipped", item.finished, task)
        if result.summary or result.error:
            yield item, result
        else:
            sizes[item] = _size(item.inputs[0])
    waiting = deque(sorted(sizes, key=sizes.__getitem__, reverse=True))
    if resources.client is not None:
        yield from _on_cluster(task, waiting, resources)
        return
    # Parsing and writing hardly gain from threads, so inputs run side by side, but for those that are so
    # large that the rest could not keep the other threads busy.
    abreast = max(1, min(resources.threads, resources.memory // LEAST_MEMORY, len(waiting)))
    left = sum(sizes.values())
    while waiting and (abreast == 1 or sizes[waiting[0]] * abreast > 1.5 * left):
        item = waiting.popleft()
        left -= sizes[item]
        yield item, _attempt("done", item.complete, task, resources)
    yield from _on_threads(task, waiting, resources, abreast)


def _on_threads(task: Task, waiting: deque[Item], resources: Resources, abreast: int) -> Results:
    part = dataclasses.replace(
        resources, threads=resources.threads // abreast, memory=resources.memory // abreast
    )
    cramped = []
    with ThreadPoolExecutor(abreast, "streamvit") as pool:

        def submit(item: Item) -> Any:  # the context carries the news of a signal
            return pool.submit(contextvars.copy_context().run, _attempt, "done", item.complete, task, part)

        for item, future in _as_they_end(waiting, submit, lambda: abreast):
            if "--max-memory" in (future.result().error or ""):
                cramped.append(item)
            else:
                yield item, future.result()
    for item in cramped:  # what did not fit in a part of the budget may fit in the whole
        yield item, _attempt("done", item.complete, task, resources)


def _on_cluster(task: Task, waiting: deque[Item], resources: Resources) -> Results:
    cluster, bare = resources.client, dataclasses.replace(task, model=None)

    def submit(item: Item) -> Any:
        return cluster.submit(_on_worker, task.model, item, bare, resources.memory, resources.block_size)

    for item, pending in _as_they_end(waiting, submit, cluster.width):
        try:
            yield item, pending.result()
        except WorkersDied as error:
            yield item, _Result("failed", error=f"{item.inputs[0]}: {error}")


def _on_worker(model: HMM, item: Item, task: Task, memory: int, block_size: int | None) -> _Result:
    def stop_if_abandoned(_: Progress) -> None:
        if worker.abandoned():
            raise Interrupted  # the job saves on its way out

    def complete() -> Summary:
        for path in (*item.inputs, item.receipt.parent):
            worker.seen(path)
        resources = Resources(1, memory // worker.threads(), block_size)
        return item.complete(dataclasses.replace(task, model=model), resources, stop_if_abandoned)

    try:
        return _attempt("done", complete)
    except Interrupted:
        return _Result("failed", error=f"{item.inputs[0]}: its task was cancelled. Run the batch again.")


def _as_they_end(
    waiting: deque[Item], submit: Callable[[Item], Any], width: Callable[[], int]
) -> Iterator[tuple[Item, Any]]:
    """Each item with its finished future, keeping `width()` of them in flight."""
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    running: dict[Any, Item] = {}
    while waiting or running:
        stop_if_asked()
        while len(running) < width() and waiting:
            future = submit(waiting[0])
            running[future] = waiting.popleft()
            future.add_done_callback(ended.put)
        with contextlib.suppress(queue.Empty):
            future = ended.get(timeout=POLL)
            yield running.pop(future), future


def _attempt(status: str, work: Callable[..., Summary | None], *arguments: Any) -> _Result:
    """Whatever goes wrong with one input must not stop the others."""
    began = time.monotonic()
    try:
        return _Result(status, work(*arguments), None, time.monotonic() - began)
    except Exception as error:
        message = str(error) if isinstance(error, StreamvitError) else f"{type(error).__name__}: {error}"
        return _Result("failed", None, message, time.monotonic() - began)


def _size(path: Path) -> int:
    """The bytes on disk, which is all that can be known of an input without reading it."""
    try:
        return sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]))
    except OSError:
        return 0  # whoever opens it has the better message


def _absolute(path: Path | None) -> Path | None:
    return path and path.absolute()
