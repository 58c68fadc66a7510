"""UCSC's wiggle format: blocks of values, each under a fixedStep or variableStep line. It counts from 1."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamvit.io.tracks.cells import LARGEST_COORDINATE, Cells, split, stretches
from streamvit.io.tracks.intervals import Intervals, Track
from streamvit.io.tracks.text import Text, quoted

_DECLARATION = re.compile(r"\s*(fixed|variable)Step\b", re.IGNORECASE)
_SETTING = re.compile(r"""([^\s=]+)\s*=\s*(?:"([^"]*)"|(\S*))|(\S+)""")


class _Declaration(NamedTuple):
    name: str
    start: int  # of the next value, from 0
    step: int  # 0 for variableStep
    span: int  # 0 where it is not given


def is_wig(head: list[str]) -> bool:
    return any(map(_DECLARATION.match, head))


def read_wig(file: Text) -> Track:
    return Track(_intervals(file))


def _intervals(file: Text) -> Iterator[Intervals]:
    current: list[_Declaration] = []  # the one that carries on from earlier rows
    for block in file.blocks():
        for cells in split(file, block, (0, 1), " "):
            cells = cells.where(cells.counts > 0)
            initials = np.frombuffer(cells.text, np.uint8)[cells.spans[:, 0, 0]] | 0x20
            declares = (initials == ord("f")) | (initials == ord("v"))
            if not current:
                cells.refuse(~declares[:1], "comes before any fixedStep or variableStep line. Remove it.")
            declared = current + [_declaration(cells, row) for row in np.flatnonzero(declares).tolist()]
            if not declared:
                continue
            owners = np.cumsum(declares)[~declares] + (len(current) - 1)
            counts = np.bincount(owners, minlength=len(declared))
            if len(owners):
                yield from _values(cells.where(~declares), declared, owners, counts)
            last = declared[-1]
            current = [last._replace(start=last.start + int(counts[-1]) * last.step)]


def _values(
    cells: Cells, declared: list[_Declaration], owners: np.ndarray, counts: np.ndarray
) -> Iterator[Intervals]:
    """The rows under several declarations at once, since some files declare every few values."""
    firsts, steps, spans = (np.repeat(column, counts) for column in np.array([d[1:] for d in declared]).T)
    fixed = steps > 0
    cells.refuse(fixed & (cells.filled != 1), "is not one value, as fixedStep asks. Correct the line.")
    cells.refuse(
        ~fixed & (cells.filled != 2), "is not a position and a value, as variableStep asks. Correct it."
    )
    starts = firsts + steps * (np.arange(len(cells)) - np.repeat(np.cumsum(counts) - counts, counts))
    values = np.empty(len(cells))
    values[fixed] = cells.where(fixed).numbers(0)
    variable = cells.where(~fixed)
    starts[~fixed], values[~fixed] = variable.coordinates(0, least=1) - 1, variable.numbers(1)
    ends = starts + np.maximum(spans, 1)
    cells.refuse(
        ends > LARGEST_COORDINATE, f"lies past base {LARGEST_COORDINATE:,}. Check the step and span."
    )

    numbering: dict[str, int] = {}
    names = np.repeat([numbering.setdefault(d.name, len(numbering)) for d in declared], counts)
    points = fixed | (spans == 0)
    for rows in stretches((names[1:] == names[:-1]) & (points[1:] == points[:-1])):
        name, _, step, _ = declared[owners[rows.start]]
        arrays = values[rows], starts[rows], ends[rows], cells.lines[rows]
        yield Intervals(name, *arrays, step or None, bool(points[rows.start]))


def _declaration(cells: Cells, row: int) -> _Declaration:
    line = cells.line(row)
    kind = _DECLARATION.match(line)
    if not kind:
        raise cells.error(
            row, f"{quoted(line)} is not a value, nor a fixedStep or variableStep line. Correct it."
        )
    fixed = kind[1].lower() == "fixed"
    numbers = {"start": 0, "step": 1, "span": 0} if fixed else {"span": 0}
    name = ""
    for setting in _SETTING.finditer(line, kind.end()):
        key, value = (setting[1] or "").lower(), setting[2] or setting[3] or ""
        if key == "chrom":
            name = value
        elif key not in numbers:
            known = ", ".join(f"{key}=" for key in ("chrom", *numbers))
            raise cells.error(row, f"{quoted(setting[0])} is not a setting of this line. It takes {known}.")
        else:
            numbers[key] = _count(value)
            if not numbers[key]:
                problem = f"must be a whole number from 1 to {LARGEST_COORDINATE:,}: wig counts from 1."
                raise cells.error(row, f"{quoted(setting[0])} {problem}")
    if not name or numbers.get("start") == 0:
        raise cells.error(row, f"{quoted(line)} has no {'start' if name else 'chrom'}=. Add it.")
    return _Declaration(name, numbers.get("start", 1) - 1, numbers.get("step", 0), numbers["span"])


def _count(text: str) -> int:
    """A whole number in range, also as R writes them (1e+05), else 0."""
    try:
        value = float(text)
    except ValueError:
        return 0
    return int(value) if value.is_integer() and 1 <= value <= LARGEST_COORDINATE else 0
