"""Work out from a table's first lines how it is separated, where its data begins and what it calls things."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from streamvit.io.tracks.spelling import MISSING, is_numeric
from streamvit.io.tracks.text import REMARK, Text, quoted

_ROLES = {
    "chromosome": ("chrom", "chr", "chromosome", "seqnames", "seqname", "contig", "scaffold", "sequence"),
    "start": ("start", "chromstart", "begin", "startpos", "binstart"),
    "end": ("end", "chromend", "stop", "endpos", "binend"),
    "position": ("pos", "position", "bp"),
}
_NAME = re.compile(r"(?!#).*[^\W\d]")  # has a letter, and is not a spreadsheet's #DIV/0!
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+(,\d+)?([eE][-+]?\d+)?\s*")
_EMPTY = ' \t,;"'  # what a row of empty cells is made of

Row = list[str]


class Header(NamedTuple):
    separator: str  # a space stands for any blanks
    skip: int  # lines before the data
    names: Row | None  # one for each column; "" for a column without
    sample: list[Row]  # the first rows of data, all as wide as the table
    numeric: list[bool]


def role(name: str) -> str | None:
    """Which coordinate a column of this name holds."""
    plain = re.sub(r"[\W_]", "", name.lower())
    return next((role for role, names in _ROLES.items() if plain in names), None)


def find_header(file: Text, chosen: tuple[str, ...], words: tuple[str, ...]) -> Header | None:
    """None if the file has no rows. `chosen` are the names of columns, `words` a lower-case alphabet."""
    lines = {n: line for n, line in enumerate(file.head) if not REMARK.match(line) and line.strip(_EMPTY)}
    lines = {n: line for n, line in lines.items() if not re.fullmatch(r'"?sep=."?', line)}
    if not lines:
        return None
    separator = _separator(list(lines.values()))
    rows = {n: _split(line, separator) for n, line in lines.items()}
    width = _usual([len(row) for row in rows.values()])
    whole = {n: row for n, row in rows.items() if len(row) >= width and not any(row[width:])}
    later = list(whole.values())[len(whole) // 2 :]
    numeric = [_mostly_numeric([row[column] for row in later]) for column in range(width)]

    def is_named(row: Row) -> bool:
        """Whether a row names a coordinate or a chosen column, and is not data that happens to."""
        wanted = {name.casefold() for name in chosen if not name.isdigit()}
        return any(
            (cell.casefold() in wanted or (width > 1 and role(cell)))
            and cell.lower() not in words
            and (len(whole) == 1 or all(other[column] != cell for other in later))
            and (role(cell) in (None, "chromosome") or numeric[column] or len(whole) == 1)
            for column, cell in enumerate(row[:width])
        )

    if any(numeric):
        first = _first_numbers(rows, numeric, lambda row: is_named(row) or _counts_columns(row, later))
    else:
        first = _first_words(file, whole, words, named=is_named(next(iter(whole.values()))))
    sample = [row[:width] for n, row in whole.items() if n >= first]
    above = [row for n, row in rows.items() if n < first]
    remarks = [_split(line.replace("#", "", 1), separator) for line in file.head[:first] if "#" in line[:2]]
    # R leaves the row names out of the header.
    candidates = [
        [""] * (width - len(row)) + row[:width] for row in remarks[-1:] + above if len(row) >= width - 1
    ]
    names = max(filter(is_named, reversed(candidates)), key=lambda row: sum(map(bool, row)), default=None)
    if names is None and above and len(above[-1]) >= width - 1:
        is_title = any(row[c] and not candidates[-1][c] for row in sample for c in range(1, width))
        names = None if is_title else candidates[-1]
    # Empty rows just under a header are part of the data.
    while above and names and not file.head[first - 1].strip(_EMPTY):
        first -= 1
    return Header(separator, first, names, sample, numeric)


def _split(line: str, separator: str) -> Row:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # a cell past the module's limit, which the parser will refuse by its line
        return [line]


def _usual(counts: list[int]) -> int:
    """The commonest among the later half, since titles come first."""
    return Counter(counts[len(counts) // 2 :]).most_common(1)[0][0]


def _separator(lines: list[str]) -> str:
    def width(separator: str) -> int:
        return _usual([len(_split(line, separator)) for line in lines])

    for separator in "\t;|":
        if width(separator) > 1 and (separator != "|" or width(",") == 1):
            return separator
    # One column with decimal commas has no separator to tell by, but its header has no comma.
    alone = all("," not in line or _DECIMAL_COMMA.fullmatch(line) for line in lines)
    if alone and not _DECIMAL_COMMA.fullmatch(lines[0]) and any("," in line for line in lines):
        return ";"
    if width(",") > 1:
        return ","
    return " " if width(" ") > 1 and any(map(is_numeric, _split(lines[len(lines) // 2], " "))) else ","


def _mostly_numeric(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING]
    return 2 * sum(map(is_numeric, present)) >= len(present)


def _first_numbers(rows: dict[int, Row], numeric: list[bool], is_header: Callable[[Row], bool]) -> int:
    """The first line of data. A row with a slip in it counts, so that it is refused rather than skipped."""
    first = max(rows) + 1
    seen = None
    for n, row in rows.items():
        cells = [cell for cell, wanted in zip(row, numeric, strict=False) if wanted and cell]
        numbers = [is_numeric(cell) or cell in MISSING or not _NAME.match(cell) for cell in cells]
        if not any(numbers) or is_header(row):
            seen = None
        elif all(numbers) and len(row) >= len(numeric):
            return n if seen is None else seen
        elif seen is None and not row[0].endswith(":"):
            seen = n
    return first if seen is None else seen


def _counts_columns(row: Row, later: list[Row]) -> bool:
    """Whether this is the header 0, 1, 2 that pandas gives to columns without names."""
    if row[0] == "":
        return len(row) > 1 and row[1:] == list(map(str, range(len(row) - 1))) and all(r[0] for r in later)
    fractions = all("." in cell or cell in MISSING for other in later for cell in other)
    return fractions and len(row) > 1 and row == list(map(str, range(len(row))))


def _first_words(file: Text, rows: dict[int, Row], words: tuple[str, ...], named: bool) -> int:
    """The first line of data in a table without numbers."""
    first, *others = rows
    if words:
        known = (
            n for n, row in rows.items() if any(cell.lower() in words or cell in MISSING for cell in row)
        )
        return next((n for n in known if n in [first, *others[:3]]), first)
    if not named and any(cell in rows[n] for n in others for cell in rows[first]):
        return first
    below = {rows[n][0] for n in others} - MISSING
    letters = len(rows[first][0]) > 1 and all(len(word) == 1 for word in below)
    if named or letters or len(others) >= 4 * len(below):
        return first + 1
    raise file.error(
        first + 1,
        f"{quoted(rows[first][0])} could be a header or an observation. "
        "Put a header on the first line and name the column with --column.",
    )
