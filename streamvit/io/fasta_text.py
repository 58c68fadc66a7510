"""FASTA text as a series of pieces, checked as they are scanned."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from streamvit.errors import InputError
from streamvit.kernels.fasta import BAD_BYTE, LINE_START, LONG_HEADER, LONGEST_HEADER, WIDTH, scan

PIECE = 2 << 20  # packs end where pieces do, so saved work depends on this and on the next
MOST_HEADERS = 1 << 16


class Span(NamedTuple):
    """A range of the text with no header in it, and the scanner's mode at its start."""

    offset: int
    size: int
    mode: int


class Piece(NamedTuple):
    """Some text, scanned. The letters before its first header belong to an earlier piece's record."""

    letters: np.ndarray
    names: list[str]
    marks: np.ndarray  # as `scan` gives them
    offset: int
    size: int
    mode: int

    def part(self, header: int) -> tuple[np.ndarray, Span]:
        """The letters that follow a header, or with -1 precede them all, and where their text lies."""
        first, begin, mode = 0, 0, self.mode
        if header >= 0:
            first, begin, mode = int(self.marks[header, 0]), int(self.marks[header, 3]), LINE_START
        last, end = len(self.letters), self.size
        if header + 1 < len(self.names):
            last, end = int(self.marks[header + 1, 0]), int(self.marks[header + 1, 2])
        return self.letters[first:last], Span(self.offset + begin, end - begin, mode)


class _SeenNames:
    """The names so far, as sorted runs of 64-bit hashes. A set of millions would dwarf the budget."""

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []

    def add(self, names: list[str]) -> int | None:
        """Note the names, and give the index of the first that has been seen before."""
        hashes = np.fromiter(map(hash, names), np.int64, len(names))
        order = np.argsort(hashes, kind="stable")
        run = hashes[order]
        repeated = np.append(False, run[1:] == run[:-1])
        for earlier in self._runs:
            repeated |= earlier.take(earlier.searchsorted(run), mode="clip") == run
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        self._runs.append(run)
        return int(order[repeated].min()) if repeated.any() else None


def _problem(fault: int, byte: int) -> str:
    if fault == LONG_HEADER:
        return f"the header is longer than the limit of {LONGEST_HEADER:,} bytes. Is a line break missing?"
    if fault != BAD_BYTE:
        return "the header has no name. Write one after the '>'."
    if byte == ord(">"):
        return "there is a '>' in the middle of the line. Start each header on a line of its own."
    return f"the byte 0x{byte:02X} is no letter. Remove it, or save the file as plain text, not as UTF-16."


def pieces(stream: BinaryIO, origin: str, *, eager: bool = False, size: int = PIECE) -> Iterator[Piece]:
    """Scan a stream. The pieces depend on its content alone, unless `eager` takes whatever has arrived."""
    read = stream.readinto1 if eager else stream.readinto  # type: ignore[attr-defined]
    text = np.empty(max(size, LONGEST_HEADER + 1) + WIDTH + 1, np.uint8)
    words = np.empty(len(text), np.uint8)
    marks = np.empty((MOST_HEADERS, 4), np.int64)
    seen = _SeenNames()
    offset, line, mode, held = 0, 1, LINE_START, 0
    begun = ended = False
    while held or not ended:
        if not ended:
            count = read(text[held : min(held + size, len(text) - WIDTH - 1)].data)
            held += count
            ended = not count
            if ended and held:  # finish a last header
                text[held] = ord("\n")
                held += 1
        letters = np.empty(held + WIDTH, np.uint8)
        fault, reached, used, lines, count, headers, named = scan(text, held, mode, letters, words, marks)
        if not begun and (stray := marks[0, 0] if headers else count):
            raise InputError(
                f"{origin} has {letters[: min(stray, 20)].tobytes().decode()!r} before any header. "
                "A FASTA file begins with a line such as '>name'."
            )
        if fault:
            raise InputError(f"{origin}, line {line + lines:,}: {_problem(fault, text[used])}")
        names = _names(words[:named].tobytes(), seen, origin, line + marks[:headers, 1]) if headers else []
        begun = begun or bool(headers)
        yield Piece(letters[:count].view("S1"), names, marks[:headers].copy(), offset, used, mode)
        offset, line, mode, held = offset + used, line + lines, reached, held - used
        text[:held] = text[used : used + held]
    if not begun:
        raise InputError(f"{origin} holds no sequences. Check the step that made it.")


def _names(words: bytes, seen: _SeenNames, origin: str, lines: np.ndarray) -> list[str]:
    try:
        names = words.decode().split("\n")[:-1]
    except UnicodeDecodeError as error:
        line = lines[words.count(b"\n", 0, error.start)]
        raise InputError(
            f"{origin}, line {line:,}: the name is not UTF-8. Save the file as UTF-8."
        ) from error
    if (index := seen.add(names)) is not None:
        raise InputError(
            f"{origin}, line {lines[index]:,}: a second sequence is named {names[index]!r}.\n"
            "Rename one of the duplicates. A name ends at the first space."
        )
    return names


def letters_in(text: np.ndarray, span: Span) -> np.ndarray:
    """The letters of a span, given its text and WIDTH bytes more."""
    letters = np.empty(len(text), np.uint8)
    count = scan(text, span.size, span.mode, letters, text[:0], np.empty((0, 4), np.int64))[4]
    return letters[:count].view("S1")
