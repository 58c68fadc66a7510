"""The one resume mechanism: what is saved when, where a rerun starts, and what a failure leaves behind.

A *mark* is whatever the work needs to carry on from a point. The job stores marks without reading them.
"""

import copy
import logging
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict

from streamvit.errors import (
    DamagedWork,
    InputError,
    ModelError,
    PositionError,
    ResumeError,
    StreamvitError,
)
from streamvit.io.durable import writing
from streamvit.jobs.destination import Destination
from streamvit.jobs.directory import RunDirectory
from streamvit.jobs.progress import Progress
from streamvit.jobs.signals import GRACE, stop_if_asked

log = logging.getLogger("streamvit.jobs")

CHECKPOINT_EVERY = 10.0  # seconds
REPORT_EVERY = 0.1

Mark = dict[str, Any]
Fingerprint = Callable[[], str | None]
Record = dict[str, Any]
Attempt = Callable[[Mark | None], tuple[Path | None, Any]]


class JobOptions(TypedDict, total=False):
    """The keywords that callers pass on to `open_job`."""

    checkpoint_dir: Path | None
    checkpoint_every: float
    force: bool
    on_progress: Callable[[Progress], None] | None  # at most ten times a second, from the job's own thread
    on_result: Callable[[str, Any], None] | None  # gets the stamp and totals just before OUT appears


class Job:
    """Work that goes to standard output or stays in memory. It reports and it stops, but saves nothing."""

    def __init__(self, scratch: Path | None, on_progress: Callable[[Progress], None] | None) -> None:
        self.scratch = self.columns = scratch  # folders for spools and for columns
        self.output: Path | None = None  # the folder in which the result is built
        self._on_progress = on_progress
        self._reported = -math.inf

    def carry_out(self, attempt: Attempt, identity: dict[str, str], fingerprint: Fingerprint) -> Any:
        """Do the work and return its totals.

        attempt      given a mark or None, works to the end; returns the synced result and JSON-able totals
        identity     what the result depends on besides the input, each under the name that a user knows
        fingerprint  of the input as it is now, or None for a pipe, which cannot be resumed
        """
        return attempt(None)[1]

    def pause(self, progress: Callable[[], Progress], mark: Callable[[], Mark] | None) -> None:
        """Called after each block. `mark` makes the work durable; it is None where nothing can be saved."""
        if self._on_progress and time.monotonic() - self._reported >= REPORT_EVERY:
            self._on_progress(progress())
            self._reported = time.monotonic()
        stop_if_asked()

    def milestone(
        self, progress: Callable[[], Progress], mark: Callable[[], Mark], save: bool = False
    ) -> None:
        """A pause at which no saved column is needed any more. `save` insists on saving."""
        self.pause(progress, mark)


class DurableJob(Job):
    """Work for a file, kept in a locked run directory."""

    def __init__(
        self,
        directory: RunDirectory,
        destination: Destination,
        every: float,
        on_progress: Callable[[Progress], None] | None,
        on_result: Callable[[str, Any], None] | None,
    ) -> None:
        super().__init__(directory.spool, on_progress)
        self._on_result = on_result
        self.columns, self.output = directory.columns, directory.output
        self._directory, self._destination, self._every = directory, destination, every
        self._records = directory.load()
        self._latest: Record | None = self._records[0] if self._records else None
        self._identity: dict[str, str | None] = {}
        self._paused = self._saved = time.monotonic()
        self._worked = False
        destination.tidy()
        self._published = self._latest is not None and destination.holds(self._latest.get("stamp"))

    def check_free(self) -> None:
        if not self._published:
            self._destination.check_free()

    def carry_out(self, attempt: Attempt, identity: dict[str, str], fingerprint: Fingerprint) -> Any:
        self._identity = {"input": fingerprint(), **identity}
        if self._latest and self._published and not self._changes(self._latest["identity"]):
            log.info("%s was already complete", self._destination.out)
            return self._latest["totals"]
        result, totals = self._attempt_from_the_last_good_point(attempt)
        assert result is not None
        if self._identity["input"] is None:
            stop_if_asked()  # a signal that also stopped the pipe's writer has cut the input short
        elif fingerprint() != self._identity["input"]:
            raise InputError(
                f"The input changed while {self._destination.out} was being written, so the result is void.\n"
                "Run the job again once nothing else is writing to the input."
            )
        self._destination.publish(result, lambda stamp: self._sign(stamp, totals))
        stop_if_asked()
        return totals

    def pause(self, progress: Callable[[], Progress], mark: Callable[[], Mark] | None) -> None:
        self._pause(progress, mark, milestone=False, insist=False)

    def milestone(
        self, progress: Callable[[], Progress], mark: Callable[[], Mark], save: bool = False
    ) -> None:
        # Columns can go only once the newest state does not point to them.
        inside = self._latest is not None and not self._latest["milestone"]
        self._pause(progress, mark, milestone=True, insist=save or inside)
        self._directory.drop_columns()

    def worth_keeping(self, error: BaseException) -> bool:
        """Whether a rerun could use what is saved. Mending a bad input or model would void it."""
        if self._latest is None:
            return False
        if self._latest["mark"] is None:
            return self._destination.holds(self._latest["stamp"])
        passing = isinstance(error.__cause__, OSError) and error.__cause__.errno is not None
        if isinstance(error, InputError | ModelError) and not passing:
            # Before the first block, the fault may lie in how this one rerun was typed.
            return not (self._worked or isinstance(error, PositionError))
        return True

    def _pause(
        self, progress: Callable[[], Progress], mark: Callable[[], Mark] | None, milestone: bool, insist: bool
    ) -> None:
        now = time.monotonic()
        # A signal could not wait for another block as slow as the last.
        due = insist or now - self._saved >= self._every or now - self._paused > GRACE
        self._worked = True
        try:
            super().pause(progress, mark)
        except KeyboardInterrupt:
            self._save(progress, mark, milestone)
            raise
        if due:
            self._save(progress, mark, milestone)
        self._paused = time.monotonic()

    def _save(
        self, progress: Callable[[], Progress], mark: Callable[[], Mark] | None, milestone: bool
    ) -> None:
        if mark is None or self._identity["input"] is None:
            return
        record = {"identity": self._identity, "mark": mark(), "progress": progress(), "milestone": milestone}
        if self._latest and not milestone:
            record["fallback"] = self._latest if self._latest["milestone"] else self._latest.get("fallback")
        self._directory.sync()
        self._write(record)

    def _sign(self, stamp: str, totals: Any) -> None:
        """Leave a receipt, by which a rerun knows that OUT is this job's own."""
        if self._on_result:
            self._on_result(stamp, totals)
        if self._identity["input"] is not None:
            start = {"identity": self._identity, "mark": None}
            self._write({**(self._latest or start), "stamp": stamp, "totals": totals})

    def _write(self, record: Record) -> None:
        self._directory.save({**record, "time": time.time()})
        self._latest, self._saved = record, time.monotonic()

    def _changes(self, other: dict[str, str | None]) -> str:
        keys = [key for key in self._identity | other if self._identity.get(key) != other.get(key)]
        return f"The {' and the '.join(keys)} changed" if keys else ""

    def _starting_points(self) -> list[Record]:
        """The saved states that this job may start from, newest first."""
        if self._published:  # by a job with other settings, which only failed to clean up
            self._latest = None
            self._destination.check_free()
            return []
        points = [record for record in self._records if record["mark"] is not None]
        if points and (changes := self._changes(points[0]["identity"])):
            raise ResumeError(
                f"{changes} since the unfinished work on {self._destination.out} was saved.\n"
                f"Restore what changed to carry on, or delete {self._directory.path} to start again."
            )
        return points + [record["fallback"] for record in points[:1] if record.get("fallback")]

    def _attempt_from_the_last_good_point(self, attempt: Attempt) -> tuple[Path | None, Any]:
        for record in self._starting_points():
            self._directory.prepare()
            if record is not self._latest:
                self._directory.rewind(record)
            self._latest = record
            log.info("resuming from %s", Progress(*record["progress"]))
            try:
                return attempt(copy.deepcopy(record["mark"]))
            except DamagedWork as error:
                log.warning("%s That work will be done again.", error)
        self._latest = None
        self._directory.rewind(None)
        return attempt(None)


@contextmanager
def open_job(
    out: Path | None,
    protected: Sequence[Path],
    *,
    checkpoint_dir: Path | None = None,
    checkpoint_every: float = CHECKPOINT_EVERY,
    force: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    on_result: Callable[[str, Any], None] | None = None,
) -> Iterator[Job]:
    """Claim OUT for the length of a `with` block. `protected` lists the files that the job reads."""
    if not isinstance(checkpoint_every, Real) or not checkpoint_every >= 0:
        raise StreamvitError(
            f"checkpoint_every is {checkpoint_every!r}. Give a number of seconds, 0 or more."
        )
    with writing(out or "standard output"):
        if out is None:
            with _scratch(checkpoint_dir) as scratch:
                yield Job(scratch, on_progress)
            return
        directory = RunDirectory(out, checkpoint_dir)
        destination = Destination(out, directory.path, force)
        destination.check_place(protected)
        if not directory.path.exists():
            destination.check_free()
        try:
            directory.acquire()
            job = DurableJob(directory, destination, checkpoint_every, on_progress, on_result)
            try:
                job.check_free()
                yield job
            except BaseException as error:
                destination.tidy()
                (directory.drop_spools if job.worth_keeping(error) else directory.remove)()
                raise
            destination.tidy()
            directory.remove()
        finally:
            directory.release()


@contextmanager
def _scratch(checkpoint_dir: Path | None) -> Iterator[Path | None]:
    if checkpoint_dir is None:
        yield None
        return
    checkpoint_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="streamvit.", dir=checkpoint_dir) as folder:
        yield Path(folder)
