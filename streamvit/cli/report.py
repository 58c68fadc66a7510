"""Everything that a command says on standard error."""

import contextlib
import logging
import sys
import time
import warnings
from typing import Any, Self

from streamvit.cli.memory import peak_memory
from streamvit.cli.pace import Pace
from streamvit.jobs.progress import Progress, Summary

BAR_AFTER = 0.5  # seconds of work before a terminal gets a bar
LINE_EVERY = 10.0  # seconds between progress lines anywhere else


class Reporter(logging.Handler):
    """Messages and progress. While entered, it also shows the library's log and Python's warnings."""

    def __init__(self) -> None:
        super().__init__()
        self.quiet = False
        self.resumable = False  # whether the same command would carry on after an interruption
        self._began = time.monotonic()
        self._terminal = sys.stderr.isatty()
        self._said_compiling = False
        self._pace: Pace | None = None
        self._due = 0.0
        self._bar: Any = None
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Self:
        log = logging.getLogger("streamvit")
        self._undo.callback(log.setLevel, log.level)
        self._undo.callback(log.removeHandler, self)
        log.setLevel(logging.INFO)
        log.addHandler(self)
        self._undo.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: self.warn(str(message))
        return self

    def __exit__(self, *_: object) -> None:
        self._clear_bar()
        self._undo.close()

    def alert(self, message: str) -> None:
        """Say something that --quiet does not hide."""
        self._clear_bar()
        with contextlib.suppress(OSError):  # a lost terminal must not cost the job
            print(f"streamvit: {message}", file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.alert("warning: " + " ".join(message.split()))

    def note(self, message: str) -> None:
        if not self.quiet:
            self.alert(message)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.warn(record.getMessage())
        elif record.name != "streamvit.compile":
            self.note(record.getMessage())
        elif not self._said_compiling:
            self._said_compiling = True
            self.note(record.getMessage())

    def progress(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._pace is None:
            self._pace = Pace(progress, now)
            self._due = now + (BAR_AFTER if self._terminal else LINE_EVERY)
        self._pace.update(progress, now)
        if self.quiet or now < self._due:
            return
        if self._terminal:
            self._draw_bar(self._pace)
        else:
            self.note(str(self._pace))
            self._due = now + LINE_EVERY

    def summary(self, summary: Summary, score_name: str = "") -> None:
        """The last line of a command that went through its input."""
        facts = [f"{counted(summary.length, 'position')} in {counted(summary.sequences, 'sequence')}"]
        if summary.score is not None:
            facts.append(f"{score_name} {summary.score:.4f}")
        self.finish(", ".join(facts))

    def finish(self, outcome: str) -> None:
        seconds = time.monotonic() - self._began
        self.note(f"{outcome}, {seconds:.1f} s, peak memory {peak_memory() >> 20} MB")

    def _draw_bar(self, pace: Pace) -> None:
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(total=1, leave=False, dynamic_ncols=True, bar_format="|{bar:10}| {desc}")
        self._bar.n = pace.share
        self._bar.set_description_str(str(pace))

    def _clear_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
