"""Lines of text as arrays of cells, many thousands at a time."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamvit.errors import InputError
from streamvit.io.tracks import spelling
from streamvit.io.tracks.text import REMARK, Block, Text, quoted
from streamvit.kernels.cells import ABSENT, NEWLINE, NUMBER, OTHER, REPEATED, UNCLOSED, split_cells

LONGEST_CELL = 64  # bytes of a number or an observed word
LARGEST_COORDINATE = 1 << 40
_AT_ONCE = 1 << 16  # cells
_MISSING = np.array([word.encode() for word in spelling.MISSING])
_REMARK = re.compile(REMARK.pattern.encode(), re.MULTILINE)


@dataclass(frozen=True)
class Cells:
    """Rows of the wanted columns, which are called by their place among those: their slot."""

    file: Text
    text: bytes
    point: str
    lines: np.ndarray  # (rows,) line numbers
    shapes: np.ndarray  # this and the rest are as `split_cells` gives them
    spans: np.ndarray
    plain: np.ndarray
    kinds: np.ndarray

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, kept: np.ndarray) -> "Cells":
        """The rows for which `kept` is true."""
        if kept.all():
            return self
        kinds = self.kinds.copy()
        after_dropped = kinds[1:][~kept[:-1]]
        kinds[1:][~kept[:-1]] = np.where(after_dropped == REPEATED, OTHER, after_dropped)
        arrays = {name: getattr(self, name)[kept] for name in ("lines", "shapes", "spans", "plain")}
        return replace(self, kinds=kinds[kept], **arrays)

    @property
    def counts(self) -> np.ndarray:
        """The cells in each row, wanted or not."""
        return self.shapes[:, 1]

    @property
    def filled(self) -> np.ndarray:
        """The same without the empty cells at each row's end."""
        return self.shapes[:, 2]

    def line(self, row: int) -> str:
        start = self.shapes[row, 0]
        return self.text[start : self.text.index(b"\n", start)].decode()

    def cell(self, row: int, slot: int) -> str:
        start, stop = self.spans[row, slot]
        return self.text[start:stop].decode().replace('""', '"').strip()

    def error(self, row: int, problem: str) -> InputError:
        return self.file.error(int(self.lines[row]), problem)

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """Raise for the first bad row, with the rest of a sentence that begins with its text."""
        if bad.any():
            row = int(bad.argmax())
            raise self.error(row, f"{quoted(self.line(row))} {problem}")

    def numbers(self, slot: int, whole: bool = False) -> np.ndarray:
        """A column as float64, NaN where missing."""
        values = self.plain[:, slot]
        rows = np.flatnonzero(self.kinds[:, slot] >= OTHER)
        if len(rows):
            cells = self._bytes(rows, slot)
            present = ~np.isin(cells, _MISSING)
            values[rows[present]] = self._convert(cells[present], rows[present], whole)
        return values

    def coordinates(self, slot: int, least: int = 0) -> np.ndarray:
        """A column of whole numbers as int64."""
        values = self.numbers(slot, whole=True)
        good = (values >= least) & (values <= LARGEST_COORDINATE) & (values == np.floor(values))
        if not good.all():
            row = int(good.argmin())
            raise self.error(
                row,
                f"{quoted(self.cell(row, slot))} is not a coordinate. "
                f"Give a whole number from {least} to {LARGEST_COORDINATE:,}.",
            )
        starts, stops = self.spans[:, slot].T
        marks = np.frombuffer(self.text, np.uint8)[np.maximum(starts, stops - 4)]
        doubtful = (marks == ord(self.point)) & (values < 1000) & (values > 0)
        self.refuse(doubtful, "has a coordinate that could be in thousands. Write it with digits only.")
        return values.astype(np.int64)

    def words(self, slot: int) -> np.ndarray:
        """A column as UTF-8 bytes."""
        return self._bytes(np.arange(len(self)), slot).astype(f"S{LONGEST_CELL}")

    def runs(self, slot: int) -> Iterator[tuple[str, slice]]:
        """Each stretch of rows with one chromosome, and its name."""
        kinds, numbers = self.kinds[:, slot], self.plain[:, slot]
        self.refuse(kinds == ABSENT, "has no chromosome. Give it on every row.")
        same = kinds[1:] == REPEATED
        if (kinds == NUMBER).any():
            sizes = np.diff(self.spans[:, slot])[:, 0]
            same |= (numbers[1:] == numbers[:-1]) & (sizes[1:] == sizes[:-1])
        for rows in stretches(same):
            yield self.cell(rows.start, slot), rows

    def _bytes(self, rows: np.ndarray, slot: int) -> np.ndarray:
        starts, stops = self.spans[rows, slot].T
        sizes = stops - starts
        width = int(sizes.max(initial=1))
        if width > LONGEST_CELL:
            row = rows[np.argmax(sizes > LONGEST_CELL)]
            problem = f"is longer than {LONGEST_CELL} bytes. Choose the columns to observe with --column."
            raise self.error(row, f"{quoted(self.cell(row, slot))} {problem}")
        padded = np.frombuffer(self.text + bytes(width), np.uint8)
        letters = np.lib.stride_tricks.sliding_window_view(padded, width)[starts]
        letters[np.arange(width) >= sizes[:, None]] = 0
        return letters.view(f"S{width}")[:, 0]

    def _convert(self, cells: np.ndarray, rows: np.ndarray, whole: bool) -> np.ndarray:
        """Exponents and long mantissas go to numpy in bulk. Other spellings are read once each."""
        letters = cells.view(np.uint8).copy()
        if self.point == "." or not (whole or ord(".") in letters):
            letters[letters == ord(self.point)] = ord(".")
            with contextlib.suppress(ValueError), np.errstate(over="ignore"):
                return letters.view(cells.dtype).astype(np.float64)
        distinct, firsts, inverse = np.unique(cells, return_index=True, return_inverse=True)
        values = np.empty(len(distinct))
        for index in np.argsort(firsts):
            cell = distinct[index].decode()
            try:
                values[index] = spelling.number(cell, self.point, whole)
            except ValueError as problem:
                raise self.error(rows[firsts[index]], f"{quoted(cell)} {problem}") from None
        return values[inverse]


def stretches(same: np.ndarray) -> list[slice]:
    """Split rows wherever `same`, which compares each row after the first with the one before, is false."""
    starts = [0, *(np.flatnonzero(~same) + 1).tolist()]
    return list(map(slice, starts, [*starts[1:], len(same) + 1]))


def split(
    file: Text, block: Block, columns: Sequence[int], separator: str, point: str = "."
) -> Iterator[Cells]:
    """The rows of a block, without comments and track and browser lines. A space stands for any blanks."""
    slots = np.full(max(columns) + 1, -1)
    slots[list(columns)] = range(len(columns))
    text = np.frombuffer(block.text, np.uint8)
    remarks = []
    if any(word in block.text for word in (b"#", b"track", b"browser")):
        remarks = [match.start() for match in _REMARK.finditer(block.text)]
    at, line = 0, block.line
    room = min(max(1, _AT_ONCE // len(columns)), int(np.count_nonzero(text == NEWLINE)))
    shape = (room, len(columns))
    while at < len(text):
        out = (np.empty((room, 3), np.int32), np.empty((*shape, 2), np.int32))
        arrays = (*out, np.empty(shape), np.empty(shape, np.uint8))
        rows, at = split_cells(text, at, ord(separator), ord(point), slots, *arrays)
        cells = Cells(file, block.text, point, np.arange(line, line + rows), *(a[:rows] for a in arrays))
        line += rows
        if remarks:
            cells = cells.where(~np.isin(cells.shapes[:, 0], remarks))
        cells.refuse(cells.counts == UNCLOSED, "leaves a quote open. A cell cannot hold a line break.")
        yield cells
