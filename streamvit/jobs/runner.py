"""Drives a run over each sequence of an input and into a sink, under a job."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from streamvit.decoders.store import ColumnStore
from streamvit.io.sinks import Sink
from streamvit.io.source import Input, Source
from streamvit.jobs.job import Job, Mark
from streamvit.jobs.progress import Progress, Summary

# Adding up a store's lengths opens each array, which a short job or a great many arrays would not repay.
MEASURE_AFTER = 0.5  # seconds
MEASURE_AT_MOST = 1000

Run = Callable[[Source, dict[str, Any], ColumnStore], Iterator[np.ndarray]]


def write_output(
    job: Job, input: Input, sink: Sink, run: Run, identity: dict[str, str], *, restarts: bool = False
) -> Summary:
    """Write what `run` yields for each sequence, carrying on from whatever the job has saved.

    A run keeps all its progress in the dict and the store that it is given, which describe at every yield
    exactly what it has yielded. One that does not, and `restarts` instead, is saved only between sequences.
    """

    def attempt(mark: Mark | None) -> tuple[Path | None, Summary]:
        with closing(sink):
            sink.open(mark["sink"] if mark else None)
            writer = _Writer(job, input, sink, _Place(**mark["place"]) if mark else _Place())
            summary = writer.write(run, restarts)
            return sink.finish(), summary

    return Summary(*job.carry_out(attempt, identity, input.fingerprint))


@dataclass
class _Place:
    """Where the work stands. Finished sequences leave only totals, so it does not grow with their number."""

    sources: int = 0
    sequences: int = 0
    length: int = 0
    score: float | None = None
    state: dict[str, Any] = field(default_factory=dict)  # the current source's run


class _Writer:
    def __init__(self, job: Job, input: Input, sink: Sink, place: _Place) -> None:
        self._job, self._input, self._sink, self._place = job, input, sink, place
        self._began = time.monotonic()

    def write(self, run: Run, restarts: bool) -> Summary:
        place = self._place
        for source in itertools.islice(self._input.sequences(pack=self._sink.packs), place.sources, None):
            self._source = source
            self._sink.begin(source)
            # Each source has its own file name, so that no state can meet another source's columns.
            with closing(ColumnStore(self._job.columns, str(place.sources))) as self._store:
                for block in run(source, place.state, self._store):
                    self._sink.append(block)
                    place.length += len(block)
                    self._job.pause(self._progress, None if restarts else self._mark_inside)
            self._end_sequence()
            self._job.milestone(self._progress, self._mark)
        return Summary(place.sequences, place.length, place.score)

    def _end_sequence(self) -> None:
        place, lengths = self._place, self._source.lengths
        score = place.state.get("score")
        self._sink.end({} if score is None else {"log_prob": float(score)})
        if score is not None:
            place.score = (place.score or 0.0) + float(score)
        place.sources += 1
        place.sequences += 1 if lengths is None else len(lengths)
        place.state = {}

    def _mark(self) -> Mark:
        return {"place": asdict(self._place), "sink": self._sink.commit()}

    def _mark_inside(self) -> Mark:
        self._store.sync()
        return self._mark()

    def _progress(self) -> Progress:
        source, state, done = self._source, self._place.state, self._place.length
        position = state.get("position", 0) if state else source.length or 0
        return Progress(source.name, state.get("phase", "done"), position, source.length, self._share(), done)

    def _share(self) -> float | None:
        share = self._input.progress()
        if share is None and self._source.length and time.monotonic() - self._began > MEASURE_AFTER:
            return self._place.length / self._total if self._total else None
        if share and self._source.length and (state := self._place.state):  # it was read ahead of the work
            left = max(self._source.length - state.get("written", 0), 0)
            return share * self._place.length / (self._place.length + left)
        return share

    @cached_property
    def _total(self) -> int | None:
        if self._input.fingerprint() is None:
            return None
        lengths = [source.length for source in itertools.islice(self._input.sequences(), MEASURE_AT_MOST)]
        return None if None in lengths or len(lengths) == MEASURE_AT_MOST else sum(filter(None, lengths))
