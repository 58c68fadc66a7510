"""The known state of each position, from FASTA or BED.

The file is read once, into a scratch file. So it may be compressed or a pipe, its sequences may come in any
order, and every label is known before counting begins.
"""

import bisect
import os
import re
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from streamvit.errors import InputError
from streamvit.io.compression import open_bytes, origin_of, peek_head
from streamvit.io.opening import open_input
from streamvit.io.source import Source
from streamvit.io.spool import Spool, Spooled
from streamvit.io.tracks.cells import LONGEST_CELL, Cells, split
from streamvit.io.tracks.intervals import Intervals, in_order
from streamvit.io.tracks.text import REMARK, Text, quoted

UNKNOWN = -1  # the code of a position that BED labels "."
MAX_LABELS = 65_000

_LETTERS_AT_ONCE = 1 << 20
_INTERVALS_AT_ONCE = 1 << 14
_UNREADABLE = re.compile("[\x00-\x1f\x7f\N{REPLACEMENT CHARACTER}]")
_COLUMN_NAMES = re.compile(r'start\w{0,20}"?([\t,; ]) *"?\w{0,20}(end|stop)', re.IGNORECASE)
_COORDINATES = re.compile(r'([\t,; ]) *"?[0-9]{1,18}"?\1 *"?[0-9]')


def read_labels(path: str | os.PathLike[str]) -> "Labelling":
    """The labels in a FASTA or a BED file, whichever it holds."""
    head = peek_head(path)[0].removeprefix(b"\xef\xbb\xbf").lstrip()
    labelling = (_Letters if head.startswith((b">", b";")) else _Intervals)(path)
    if not labelling.labels:
        raise InputError(
            f"{labelling.origin} holds no labels. "
            "Give FASTA with a letter per position, or BED with a label in its fourth column."
        )
    return labelling


class Labelling(ABC):
    """Labels for sequences, by name. A label's code is its index in `labels`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.origin = origin_of(path)
        self.labels: list[str] = []
        self._spool = Spool(None)
        self._sequences: dict[str, Spooled] = {}

    def pair(self, sources: Iterable[Source]) -> Iterator[tuple[Source, str]]:
        """Each sequence, with the name of its labels: its own, unless both it and they are alone."""
        stranger = None  # a forward-only input shows that a sequence is not alone only once that is read
        for index, source in enumerate(sources):
            if not source.reach(1):
                continue
            if stranger is not None:
                raise self._unpaired(stranger)
            if source.name in self._sequences:
                yield source, source.name
            elif index == 0 and len(self._sequences) == 1:
                stranger = source
                yield source, next(iter(self._sequences))
            else:
                raise self._unpaired(source)

    @abstractmethod
    def codes(self, source: Source, name: str, start: int, stop: int) -> np.ndarray:
        """The code for each of the source's positions [start, stop), or UNKNOWN."""

    @abstractmethod
    def check_end(self, source: Source, name: str) -> None:
        """Refuse labels that run past the source's end, since they were made for something else."""

    def _unpaired(self, source: Source) -> InputError:
        return InputError(
            f"{self.origin} has no labels for the sequence {source.name!r} of "
            f"{source.origin or 'the input'}, only for {reprlib.repr(list(self._sequences))}.\n"
            "Give them the same names, or choose the labelled sequences with --sequence."
        )


class _Letters(Labelling):
    """FASTA: a letter for each position."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        seen = np.zeros(256, bool)
        for source in open_input(path).sequences():
            kept = self._sequences[source.name] = Spooled(self._spool)
            start = 0
            while len(letters := source.read(start, start + _LETTERS_AT_ONCE).view(np.uint8)):
                seen[letters] = True
                if seen[: ord("!")].any() or seen[ord("~") + 1 :].any():
                    index = int(np.argmax((letters < ord("!")) | (letters > ord("~"))))
                    raise InputError(
                        f"{source.place(start + index)}: the byte {letters[index]:#04x} is no label. "
                        "Use ASCII letters, digits or signs, or give the labels as BED."
                    )
                kept.write(start, letters)
                start += len(letters)
                source.release(start)
        self.labels = list(map(chr, np.flatnonzero(seen)))
        self._codes = np.cumsum(seen) - 1

    def codes(self, source: Source, name: str, start: int, stop: int) -> np.ndarray:
        letters = self._sequences[name].read(start, stop)
        if len(letters) < stop - start:
            self.check_end(source, name)
        return self._codes[letters]

    def check_end(self, source: Source, name: str) -> None:
        count, length = self._sequences[name].measure(), source.measure()
        if count != length:
            raise InputError(
                f"{self.origin}, {name}: there are {count:,} labels for the {length:,} positions of "
                f"{source.name} in {source.origin or 'the input'}. Give one label per position."
            )


class _Intervals(Labelling):
    """BED: a position has the label of the interval in which it begins. Rows are start, end and code."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self._codes = {".": UNKNOWN}
        with open_bytes(path) as stream:
            for part in in_order(self._records(Text(stream)), self.origin):
                assert isinstance(part, Intervals)
                kept = self._sequences.setdefault(part.name, Spooled(self._spool))
                kept.write(kept.measure(), np.column_stack([part.starts, part.ends, part.values]))

    def codes(self, source: Source, name: str, start: int, stop: int) -> np.ndarray:
        places, kept = source.positions(start, stop), self._sequences[name]
        rows = range(kept.measure())
        first = bisect.bisect_right(rows, places[0], key=lambda row: kept.read(row, row + 1)[0, 1])
        last = bisect.bisect_left(rows, places[-1], key=lambda row: kept.read(row, row + 1)[0, 1] - 1)
        if last - first > max(_INTERVALS_AT_ONCE, stop - start):  # sites far apart, among many intervals
            middle = (start + stop) // 2
            return np.append(self.codes(source, name, start, middle), self.codes(source, name, middle, stop))
        starts, ends, codes = kept.read(first, last + 1).T
        found = np.searchsorted(ends, places, "right")
        outside = np.append(starts, np.iinfo(np.int64).max)[found] > places
        if outside.any():
            raise InputError(
                f"{self.origin}, {name}: no interval covers the coordinate {places[outside.argmax()]:,}.\n"
                'Label every position, from 0; "bedtools complement" lists the gaps. '
                'To leave a stretch out of the counts, label it ".".'
            )
        return codes[found]

    def check_end(self, source: Source, name: str) -> None:
        # A track in bins, or at sites, may well stop short of its chromosome's end.
        if source.bins is None or source.bins.step > 1:
            return
        kept = self._sequences[name]
        end = kept.read(kept.measure() - 1, kept.measure())[0, 1]
        if end > (limit := source.bins.first + source.measure()):
            raise InputError(
                f"{self.origin}, {name}: the labels run to {end:,}, but {source.name} in "
                f"{source.origin or 'the input'} ends at {limit:,}.\n"
                "Give the labels that were made for it, or --bin-size if each position is several bases."
            )

    def _records(self, text: Text) -> Iterator[Intervals]:
        skip, separator = _layout(text.head)
        for block in text.blocks(skip):
            for cells in split(text, block, range(4), separator):
                cells = cells.where(cells.filled > 0)
                if len(cells):
                    codes = self._encode(cells)
                    starts, ends = cells.coordinates(1), cells.coordinates(2)
                    for name, rows in cells.runs(0):
                        yield Intervals(name, codes[rows], starts[rows], ends[rows], cells.lines[rows])

    def _encode(self, cells: Cells) -> np.ndarray:
        """The codes of the fourth column's labels. New ones are added."""
        sizes = np.where(cells.counts > 3, cells.spans[:, 3, 1] - cells.spans[:, 3, 0], 0)
        cells.refuse(sizes == 0, "has no label. Write name, start, end and label, with tabs between them.")
        cells.refuse(sizes > LONGEST_CELL, f"has a label of more than {LONGEST_CELL} bytes. Shorten it.")
        _, firsts, which = np.unique(cells.words(3), return_index=True, return_inverse=True)
        labels = [cells.cell(row, 3) for row in firsts]
        for row, label in zip(firsts, labels, strict=True):
            if label in self._codes:
                continue
            if not label or _UNREADABLE.search(label):
                raise cells.error(row, f"{quoted(label)} cannot be a label. Use printable UTF-8 text.")
            if len(self.labels) == MAX_LABELS:
                raise cells.error(row, f"there are over {MAX_LABELS:,} labels. Use one for each state.")
            self._codes[label] = len(self.labels)
            self.labels.append(label)
        return np.array([self._codes[label] for label in labels], np.int64)[which]


def _layout(head: list[str]) -> tuple[int, str]:
    """How many lines lead up to and name the columns, if any do, and what separates the columns."""
    for index, line in enumerate(head):
        if REMARK.match(line):
            continue
        if match := _COORDINATES.search(line):
            return 0, match[1]
        if match := _COLUMN_NAMES.search(line):
            return index + 1, match[1]
    return 0, "\t"
