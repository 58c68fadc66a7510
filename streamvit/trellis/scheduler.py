"""Blocks of work on threads or dask workers: guess a block's first column, and redo it if that was wrong."""

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Self

import numpy as np

from streamvit.errors import PositionError
from streamvit.io.source import Source
from streamvit.kernels.vector import LANES
from streamvit.model import HMM
from streamvit.resources import Resources
from streamvit.trellis.evidence import derived
from streamvit.trellis.guessing import Guessing
from streamvit.trellis.problem import Problem, bind

GRANULE = 8 * LANES  # lanes take a multiple of this many positions
BLOCK_CYCLES = 1 << 30  # at most, so that a signal or a kill never waits or costs long
SHARE_CYCLES = 1 << 21  # at least, for a block that is worth handing to another thread
# A dask task costs some milliseconds, so blocks go to workers in batches of up to this much work and result.
BATCH_CYCLES, BATCH_BYTES = 1 << 33, 8 << 20
Job = tuple[Any, ...]  # start, stop, and any further arguments of the method


class Arena(threading.local):
    """A thread's memory for one block's tables, reused so that its pages are touched once."""

    def __init__(self) -> None:
        self._memory, self._used = np.empty(0, np.uint8), 0

    def clear(self, expected: int = 0) -> None:
        """Take back everything handed out, and grow if that or the `expected` bytes do not fit."""
        if (size := max(self._used, expected)) > len(self._memory):
            self._memory = np.empty(size + size // 16, np.uint8)
        self._used = 0

    def take(self, count: int, dtype: Any) -> np.ndarray:
        """An array that starts on a cache line, unless it is too small for that to matter."""
        size = count * np.dtype(dtype).itemsize
        if size < 2048:
            return np.empty(count, dtype)
        first, self._used = self._used, self._used + size + 64
        memory = self._memory[first:] if self._used <= len(self._memory) else np.empty(size + 64, np.uint8)
        return memory[-memory.ctypes.data % 64 :][:size].view(dtype)


class Scheduled(ABC):
    """Work on ranges of one problem. Use it in a `with` block, which ends its threads."""

    def __init__(self, problem: Problem, resources: Resources, *details: Any) -> None:
        """`details` are a subclass's further arguments, from which a worker builds its twin."""
        self.problem, self.resources, self._details = problem, resources, details
        self.arena = Arena()
        self.block = self.capacity = self._batch = 1
        self.pool: list[ThreadPoolExecutor] = []  # made when first needed

    @abstractmethod
    def guess(self, method: str, start: int, stop: int, run_up: int) -> np.ndarray:
        """The column that probably enters a range, from the `run_up` positions that lead to it."""

    @abstractmethod
    def agree(self, guess: np.ndarray, truth: np.ndarray) -> bool:
        """Whether work that began from a guess can be kept."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self.pool:
            self.pool.pop().shutdown(cancel_futures=True)

    def size_blocks(self, room: int, bytes_each: int, cycles_each: float, best: int) -> None:
        """Set `capacity`, the most positions that may be in work at once, and `block`, the usual number.

        `room` is the memory for one block, and `best` the length that suits the cache.
        """
        resources, length = self.resources, self.problem.length
        self.capacity = max(1, int(min(room / bytes_each, BLOCK_CYCLES / cycles_each)))
        block = min(self.capacity, resources.block_size or (4 * best if resources.client else best))
        if resources.block_size is None and block > 16 * GRANULE:
            if length and resources.threads > 1 and length * cycles_each > SHARE_CYCLES * resources.threads:
                rounds = math.ceil(length / (block * resources.threads))
                block = min(block, length // (rounds * resources.threads) + 2 * GRANULE)
            # Lanes whose lengths are a multiple of a power of two would compete for the same cache sets.
            block = ((block // GRANULE - 1) | 1) * GRANULE if block > GRANULE else block
        self.block = block
        if resources.client is not None and resources.block_size is None:
            self._batch = max(1, int(min(BATCH_CYCLES / cycles_each, BATCH_BYTES / 2) // block))

    def ranges(self, start: int, stop: int | None = None) -> Iterator[Job]:
        """Blocks from `start` to `stop` or the end."""
        while stop is None or start < stop:
            end = start + self.block
            end = self.problem.reach(end if stop is None else min(end, stop))
            if end <= start:
                return
            yield start, end
            start = end

    def each(self, method: str, jobs: Iterable[Job]) -> Iterator[Any]:
        """The results of independent jobs, in order."""
        jobs, pending = iter(jobs), deque[Any]()
        while True:
            room = self._width() - len(pending)
            fresh = list(islice(jobs, max(room, 0)))
            alone = not pending and len(fresh) == 1
            pending += [self._submit(method, *job, here=alone) for job in fresh]
            if not pending:
                return
            yield pending.popleft().result()

    def chain(
        self, method: str, jobs: Iterable[Job], column: np.ndarray, notes: dict[str, Any] | None = None
    ) -> Iterator[Any]:
        """The results of jobs that each begin from the `column` of the result before, in order.

        With saved `notes`, threads make the guesses that they would have made without the interruption.
        """
        jobs, waiting, pending, before = iter(jobs), list[Job](), deque[Any](), 0
        notes = {} if notes is None or self.resources.client is not None else notes
        guessing = Guessing(notes, self.block, self.capacity, self.resources.threads)

        def begin(batch: list[Job], run_up: int, alone: bool = False) -> int:
            start, stop = _span(batch)
            if run_up:
                future = self._submit("_from_guess", start, stop, method, batch, run_up, margin=run_up)
            else:
                future = self._submit("_in_turn", start, stop, method, batch, column, here=alone)
            pending.append((run_up, future, batch))
            return stop - start

        for run_up, job in zip(guessing.ahead, jobs, strict=False):
            before = begin([job], run_up)
        while True:
            fresh = self._batches(jobs, waiting, (1 if guessing.resting else self._width()) - len(pending))
            for batch in fresh:
                before = begin(batch, guessing.run_up(before) if pending else 0, len(fresh) == 1)
            if not pending:
                return
            run_up, future, batch = pending.popleft()
            results = future.result()
            kept = bool(run_up and results and self.agree(results[0], column))
            guessing.verdict(run_up, kept, [later for later, *_ in pending])
            if run_up:
                results = results[1:] if kept else []
            while batch:
                if not results:
                    results = self._submit(
                        "_in_turn", *_span(batch), method, batch, column, here=True
                    ).result()
                if len(results) < len(batch):
                    self._batch = len(results)
                batch, column = batch[len(results) :], results[-1].column
                while results:
                    yield results.pop(0)

    def _batches(self, jobs: Iterator[Job], waiting: list[Job], count: int) -> list[list[Job]]:
        """Up to `count` lists of jobs. They shorten towards the end, so that workers finish together."""
        batches, width = [], self._width() if self._batch > 1 else 1
        for _ in range(count):
            waiting += islice(jobs, max(self._batch * width - len(waiting), 0))
            size = min(max(1, len(waiting) // width), self._batch)
            batches += [waiting[:size]] if waiting else []
            del waiting[:size]
        return batches

    def _in_turn(self, start: int, stop: int, method: str, batch: list[Job], column: np.ndarray) -> list[Any]:
        """The results of a batch, or of as much of it as makes BATCH_BYTES."""
        results: list[Any] = []
        for first, end, *more in batch:
            results.append(getattr(self, method)(first, end, column, *more))
            column = results[-1].column
            if len(batch) > 1 and sum(result.nbytes for result in results) > BATCH_BYTES:
                break
        return results

    def _from_guess(self, start: int, stop: int, method: str, batch: list[Job], run_up: int) -> list[Any]:
        """The guess, and then the results."""
        try:
            column = self.guess(method, batch[0][0], batch[0][1], run_up)
            return [column, *self._in_turn(start, stop, method, batch, column)]
        except PositionError:
            return []  # if the fault is real, the rerun reports it in its turn

    def _width(self) -> int:
        """How many jobs to keep in flight."""
        if self.resources.client is not None:
            return self.resources.client.width()
        return 1 if self.resources.threads == 1 else self.resources.threads + 1

    def _submit(
        self, method: str, start: int, stop: int, *more: Any, here: bool = False, margin: int = 0
    ) -> Any:
        client = self.resources.client
        if client is not None:
            source = self.problem.portable(max(start - margin, 0), stop + margin)
            return client.submit(
                _perform, self.problem.model, source, type(self), self._details, method, start, stop, *more
            )
        if here:
            return _Done(getattr(self, method)(start, stop, *more))
        if not self.pool:
            self.pool.append(ThreadPoolExecutor(self.resources.threads, "streamvit"))
        return self.pool[0].submit(getattr(self, method), start, stop, *more)


def _span(batch: list[Job]) -> tuple[int, int]:
    """A batch may run in either direction."""
    return min(batch[0][0], batch[-1][0]), max(batch[0][1], batch[-1][1])


class _Done:
    def __init__(self, value: Any) -> None:
        self._value = value

    def result(self) -> Any:
        return self._value


def _perform(
    model: HMM, source: Source, kind: type[Scheduled], details: tuple, method: str, *arguments: Any
) -> Any:
    """One job on a dask worker. It changes nothing, so it may run twice."""
    twin = kind(bind(model, source), Resources(), *details)
    twin.arena = derived(model).setdefault("arena", twin.arena)
    return getattr(twin, method)(*arguments)
