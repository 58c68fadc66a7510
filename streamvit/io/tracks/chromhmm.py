"""ChromHMM's binarised files: a cell type and a chromosome, the marks' names, then 0, 1 or 2 for each."""

from collections.abc import Iterator

import numpy as np

from streamvit.io.tracks.intervals import Rows, Track
from streamvit.io.tracks.spelling import MISSING, is_numeric
from streamvit.io.tracks.text import Block, Text

BIN_SIZE = 200


def is_binarised(head: list[str], name: str) -> bool:
    """Whether a file that begins with these lines is one, rather than a table under a title."""
    lines = [line for line in head[:20] if line.strip()]
    named = "_binary" in name.lower()
    if len(lines) < 3 or not (named or "\t" in lines[0]):
        return False
    title, marks, *rows = map(_fields, lines)
    if len(title) != 2 or any(is_numeric(mark) or mark in MISSING for mark in marks):
        return False
    calls = [is_numeric(row[0]) if named else set(row) <= set("012") for row in rows]
    return 2 * sum(calls) >= len(calls)


def read_binarised(file: Text) -> Track:
    first, second = [number for number, line in enumerate(file.head) if line.strip()][:2]
    name, marks = _fields(file.head[first])[1], tuple(_fields(file.head[second]))
    return Track(_rows(file, name, len(marks), second + 1), marks, BIN_SIZE)


def _fields(line: str) -> list[str]:
    separator = next((mark for mark in "\t;," if mark in line), None)
    return [field.strip().strip('"') for field in line.strip().rstrip(";,").split(separator)]


def _rows(file: Text, name: str, marks: int, skip: int) -> Iterator[Rows]:
    for block in file.blocks(skip):
        calls = _fixed_width(block.text, marks)
        if calls is None:
            calls = _any_width(file, block, marks)
        if len(calls):
            calls -= np.int8(3) * (calls == 2)
            yield Rows(name, calls, np.array([block.line]))


def _fixed_width(text: bytes, marks: int) -> np.ndarray | None:
    """The calls, if every one is a digit followed by a tab or, last in its row, by the line's end."""
    if len(text) % (2 * marks):
        return None
    zeros = (b"\t".join([b"0"] * marks) + b"\n") * (len(text) // (2 * marks))
    calls = np.frombuffer(text, "<u2") - np.frombuffer(zeros, "<u2")
    return calls.astype(np.int8).reshape(-1, marks) if calls.max() <= 2 else None


def _any_width(file: Text, block: Block, marks: int) -> np.ndarray:
    from streamvit.io.tracks.cells import split

    parts = []
    spaced = Block(block.line, block.text.translate(bytes.maketrans(b";,", b"  ")))
    for cells in split(file, spaced, range(marks), " "):
        cells = cells.where(cells.filled > 0)
        cells.refuse(cells.filled != marks, f"does not have {marks} values. Give one for each mark.")
        known = np.asarray(np.isin(cells.plain, (0, 1, 2)).all(axis=1))
        cells.refuse(~known, "has a value that is not 0 (absent), 1 (present) or 2 (missing). Correct it.")
        parts.append(cells.plain.astype(np.int8))
    return np.concatenate(parts)
