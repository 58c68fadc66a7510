"""Tables with a row for each observation: CSV, TSV and bedGraph."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamvit.errors import InputError
from streamvit.io.source import ReadOptions
from streamvit.io.tracks import spelling
from streamvit.io.tracks.cells import Cells, split
from streamvit.io.tracks.header import Header, find_header, role
from streamvit.io.tracks.intervals import Intervals, Records, Rows, Track
from streamvit.io.tracks.text import Text, quoted

_BEDGRAPH = {"chromosome": 0, "start": 1, "end": 2}
_NOT_OBSERVED = re.compile(r"|Unnamed: \d+|index|width|strand")  # what pandas and GRanges add


class _Plan(NamedTuple):
    """Which columns to read, and how."""

    observed: list[int]
    roles: dict[str, int]
    words: bool
    origin: int  # the number that a chromosome's first base has among the starts or positions


def read_table(file: Text, stem: str, bedgraph: bool, options: ReadOptions) -> Track:
    """`stem` names the sequence of a table that has no chromosomes. `bedgraph` is what the suffix says."""
    options = dataclasses.replace(options, words=tuple(map(str.lower, options.words)))
    header = find_header(file, options.columns, options.words)
    if header is None or not header.sample:
        return Track(iter(()))
    roles = _roles(file, header, bedgraph, options.columns)
    observed = _observed(file, header, roles, options)
    words = not all(header.numeric[column] for column in observed) or _spelled_out(header, observed, options)
    if words and len(observed) > 1:
        raise InputError(
            f"{file.origin} has several columns, and words among them: {_describe(header, observed)}. "
            "Choose one column of words, or columns of numbers, with --column."
        )
    plan = _Plan(observed, roles, words, 0 if bedgraph else _counted_from(header, roles))
    names = tuple(header.names[column] for column in observed) if header.names else ()
    records = _records(file, header, plan, stem, options.words)
    return Track(records, names if names and all(names) else None, bare="chromosome" not in roles)


def _roles(file: Text, header: Header, bedgraph: bool, chosen: tuple[str, ...]) -> dict[str, int]:
    """The columns that hold coordinates."""
    roles: dict[str, int] = {}
    for column, name in enumerate(header.names or ()):
        found = role(name)
        if found and name not in chosen and (found == "chromosome" or header.numeric[column]):
            roles.setdefault(found, column)
    if "start" in roles:
        roles.pop("position", None)
    elif "position" in roles:
        roles["start"] = roles["position"]
    elif "end" in roles:
        raise InputError(f"{file.origin} has an end column but no start. Add a column named start.")
    if len(header.numeric) == 1:
        return {}
    if roles:
        return roles
    if bedgraph:
        if len(header.numeric) < 4:
            problem = "has too few columns. A bedGraph has chromosome, start, end and value."
            raise file.error(header.skip + 1, f"{quoted(file.head[header.skip])} {problem}")
        return dict(_BEDGRAPH)
    return {} if header.names else _unnamed_roles(header)


def _unnamed_roles(header: Header) -> dict[str, int]:
    """Without a header, words and then numbers are a chromosome and a position, or a start and an end."""
    width, sample = len(header.numeric), header.sample
    if width < 3 or not header.numeric[1]:
        return {}
    pairs = _pairs(header, 1, 2) if width > 3 else []
    if header.numeric[0]:  # numbered chromosomes show only by intervals that follow on
        joined = sum(a < b == c for (a, b), (c, _) in itertools.pairwise(pairs))
        return dict(_BEDGRAPH) if 2 * joined > max(len(pairs), 2) else {}
    if len(sample) > 2 and len({row[0] for row in sample}) == len(sample):  # the rows' names
        return {}
    if 2 * sum(end >= start for start, end in pairs) > len(pairs):
        return dict(_BEDGRAPH)
    return {"chromosome": 0, "start": 1, "position": 1}


def _pairs(header: Header, start: int, end: int) -> list[tuple[int, int]]:
    cells = ((re.sub(r"\D", "", row[start]), re.sub(r"\D", "", row[end])) for row in header.sample)
    return [(int(a), int(b)) for a, b in cells if 0 < len(a) < 20 and 0 < len(b) < 20]


def _counted_from(header: Header, roles: dict[str, int]) -> int:
    """Positions count from 1 and starts from 0, unless the first rows show otherwise."""
    if "start" not in roles:
        return 0
    pairs = _pairs(header, roles["start"], roles.get("end", roles["start"]))
    if any(start == 0 for start, _ in pairs):
        return 0
    if "end" not in roles:
        return int("position" in roles)
    leaps = [start - end for (_, end), (start, _) in itertools.pairwise(pairs)]
    wide = all(end - start > 2 for start, end in pairs[:1])
    closed = wide and 0 not in leaps and 2 * leaps.count(1) > len(leaps)
    return int(closed or 2 * sum(start == end for start, end in pairs) > len(pairs))


def _observed(file: Text, header: Header, roles: dict[str, int], options: ReadOptions) -> list[int]:
    if options.columns:
        return [_find_column(file, header, name) for name in options.columns]
    others = [column for column in range(len(header.numeric)) if column not in roles.values()]
    if header.names:
        kept = [column for column in others if not _NOT_OBSERVED.fullmatch(header.names[column])]
        others = kept or others[-1:]
    else:
        while len(others) > 1 and not any(row[others[-1]] for row in header.sample):
            others.pop()
    if not others:
        raise InputError(f"{file.origin} has only coordinates. Add a column of values.")
    spelled = [column for column in others if _spelled_out(header, [column], options)]
    return spelled or [column for column in others if header.numeric[column]] or others


def _spelled_out(header: Header, columns: list[int], options: ReadOptions) -> bool:
    """Whether this is one column, of the model's words."""
    cells = {row[columns[0]].lower() for row in header.sample if row[columns[0]] not in spelling.MISSING}
    if header.numeric[columns[0]]:
        return len(columns) == 1 and bool(cells) and cells <= set(options.words)
    return len(columns) == 1 and not cells.isdisjoint(options.words)


def _find_column(file: Text, header: Header, wanted: str) -> int:
    names, width = header.names or [], len(header.numeric)
    found = [c for c, name in enumerate(names) if name == wanted]
    found = found or [c for c, name in enumerate(names) if name.casefold() == wanted.casefold()]
    if len(found) == 1:
        return found[0]
    if not found and wanted in map(str, range(1, width + 1)):
        return int(wanted) - 1
    raise InputError(
        f"{file.origin} has {'more than one' if found else 'no'} column {quoted(wanted)}. "
        f"Choose by name or by number among: {_describe(header, list(range(width)))}."
    )


def _describe(header: Header, columns: list[int]) -> str:
    listed = (f"{c + 1} ({quoted(header.names[c])})" if header.names else str(c + 1) for c in columns[:30])
    return ", ".join(listed) + (", ..." if len(columns) > 30 else "")


def _records(
    file: Text, header: Header, plan: _Plan, stem: str, alphabet: tuple[str, ...]
) -> Iterator[Records]:
    columns = sorted({*plan.observed, *plan.roles.values()})
    slots = {role: columns.index(column) for role, column in plan.roles.items()}
    observed = [columns.index(column) for column in plan.observed]
    numbers = (row[c] for row in header.sample for c in plan.observed if spelling.is_numeric(row[c]))
    point = spelling.decimal_point(numbers, header.separator)
    missing = [word.encode() for word in spelling.MISSING if word.lower() not in alphabet]

    def values(cells: Cells) -> np.ndarray:
        if plan.words:
            words = cells.words(observed[0])
            words[np.isin(words, missing)] = b""
            return words
        numbers = [cells.numbers(slot) for slot in observed]
        return numbers[0] if len(numbers) == 1 else np.column_stack(numbers)

    blocks = file.blocks(header.skip)
    parts = (cells for block in blocks for cells in split(file, block, columns, header.separator, point))
    if not slots:
        yield from _unplaced(_checked(parts, header), values, stem)
        return
    for cells in _checked((cells.where(cells.filled > 0) for cells in parts), header):
        found = values(cells)
        runs = cells.runs(slots["chromosome"]) if "chromosome" in slots else [(stem, slice(None))]
        if "start" not in slots:
            yield from (Rows(name, found[rows], cells.lines[rows]) for name, rows in runs)
            continue
        starts = cells.coordinates(slots["start"], least=plan.origin) - plan.origin
        ends = cells.coordinates(slots["end"]) if "end" in slots else starts + 1
        for name, rows in runs:
            arrays = found[rows], starts[rows], ends[rows], cells.lines[rows]
            yield Intervals(name, *arrays, points="end" not in slots)


def _unplaced(parts: Iterator[Cells], values: Callable[[Cells], np.ndarray], name: str) -> Iterator[Rows]:
    """Rows without coordinates, where dropping one would move all that follow.

    So a row of empty cells is a missing observation, except among those that a spreadsheet leaves at the end.
    """
    waiting = 0  # empty rows that nothing has followed yet
    for cells in parts:
        found = values(cells)
        kept = len(np.trim_zeros(cells.filled, "b"))
        while kept and waiting:
            empty = np.full_like(found[:waiting], b"" if found.dtype.kind == "S" else np.nan)
            yield Rows(name, empty, cells.lines)
            waiting -= len(empty)
        if kept:
            yield Rows(name, found[:kept], cells.lines)
        waiting += len(cells) - kept


def _checked(parts: Iterator[Cells], header: Header) -> Iterator[Cells]:
    """The rows without blank lines, unless one has the wrong width."""
    width = len(header.numeric)
    used = [c for c in range(width) if (header.names and header.names[c]) or any(r[c] for r in header.sample)]
    least = used[-1] + 1 if used else width
    doubt = None  # about a single column's first blank line, which is harmless if no row follows
    for cells in parts:
        blank = cells.counts == 0
        if width == 1 and (doubt or blank.any()):
            after = 0 if doubt else int(blank.argmax())
            doubt = doubt or cells.error(
                after,
                "a blank line in a single column could be a missing value or only spacing. "
                "Write NA for a missing value, or remove the line.",
            )
            if cells.filled[after:].any():
                raise doubt
        cells = cells.where(~blank)
        cells.refuse(
            ((cells.counts < least) & (cells.filled > 0)) | (cells.filled > width),
            f"does not have {width} cell{'s' * (width > 1)} like the other rows. Correct or remove it. "
            "A missing value is NA or an empty cell, and decimal commas need semicolons between the cells.",
        )
        if len(cells):
            yield cells
