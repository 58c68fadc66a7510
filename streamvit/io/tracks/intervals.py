"""What every track format is parsed into, and the checks that they share."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamvit.errors import InputError
from streamvit.io.tracks.text import line_error, quoted


class Intervals(NamedTuple):
    """Neighbouring records of one chromosome, at least one. Coordinates are 0-based and half-open."""

    name: str
    values: np.ndarray  # (n,) or (n, features)
    starts: np.ndarray  # (n,) int64
    ends: np.ndarray
    lines: np.ndarray | None  # None in a binary file
    step: int | None = None  # the bin size, where the file states it
    points: bool = False  # each record names the first base of a bin, whatever the bin's size

    def error(self, origin: str, row: int, problem: str) -> InputError:
        """`problem` is the rest of a sentence that begins with the record."""
        record = f"{self.name}:{self.starts[row]:,}-{self.ends[row]:,} (counted from 0) {problem}"
        if self.lines is None:
            return InputError(f"{origin}: {record}")
        return line_error(origin, int(self.lines[row]), record)


class Rows(NamedTuple):
    """Neighbouring records without coordinates, at least one: each is the next bin."""

    name: str
    values: np.ndarray
    lines: np.ndarray  # at least the first


Records = Intervals | Rows


class Track(NamedTuple):
    """A file being parsed."""

    records: Iterator[Records]
    columns: tuple[str, ...] | None = None
    bin_size: int | None = None  # the format's default, where the records do not show one
    sizes: dict[str, int] | None = None  # the chromosomes' lengths
    bare: bool = False  # one sequence, named after the file


def in_order(records: Iterable[Records], origin: str) -> Iterator[Records]:
    """The same records, unless they are unsorted or overlap, or a chromosome comes back."""
    seen: set[str] = set()
    name, reached = None, 0
    for part in records:
        if part.name != name:
            if part.lines is not None:
                _check_name(part.name, seen, origin, int(part.lines[0]))
            seen.add(part.name)
            name, reached = part.name, 0
        if isinstance(part, Intervals):
            before = np.concatenate(([reached], part.ends[:-1]))
            bad = (part.starts < before) | (part.ends <= part.starts)
            if bad.any():
                row = int(bad.argmax())
                if part.ends[row] <= part.starts[row]:
                    raise part.error(origin, row, "is empty. An end must be greater than its start.")
                raise part.error(
                    origin,
                    row,
                    f"begins before the previous record's end, {before[row]:,}: the records are unsorted or "
                    "overlap. Sort them by chromosome and position, and merge or remove those that overlap.",
                )
            reached = int(part.ends[-1])
        yield part


def _check_name(name: str, seen: set[str], origin: str, line: int) -> None:
    if name in seen:
        problem = "comes back after another chromosome. Sort the file by chromosome and position."
    elif seen and name.lower() in ("total", "sum"):
        problem = "looks like a row of totals. Remove it."
    elif not name or re.search("[\0-\x1f\N{REPLACEMENT CHARACTER}]", name):
        problem = "cannot be a chromosome's name. Use printable characters, and save the file as UTF-8."
    else:
        return
    raise line_error(origin, line, f"{quoted(name)} {problem}")
