"""A text file as blocks of whole lines that know their line numbers."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from streamvit.errors import InputError

LONGEST_LINE = 1 << 20
HEAD_LINES = 1000
_BLOCK = 1 << 18
# A spreadsheet's #N/A and a row called #1 are data.
REMARK = re.compile(r'^(?:"?#(?!\d|[A-Z/0]+[!?]|N/A)|track +\w+=|track$|browser +[a-z]+ )', re.MULTILINE)


class Block(NamedTuple):
    line: int  # the number of the first, from 1
    text: bytes  # UTF-8; every line ends in \n


class Text:
    """Reads a stream once. `head` has its first lines, for working out what it holds."""

    def __init__(self, stream: BinaryIO, origin: str) -> None:
        self.origin = origin
        self._stream = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
        self._blocks = self._read()
        self._start = b""
        for block in self._blocks:
            self._start += block.text
            if len(self._start) > LONGEST_LINE or self._start.count(b"\n") >= HEAD_LINES:
                break
        if b"\0" in self._start:
            raise InputError(f"{origin} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).")
        self.head = [line.decode() for line in self._start.split(b"\n", HEAD_LINES)[:-1]]

    def blocks(self, skip: int = 0) -> Iterator[Block]:
        """Everything after the first `skip` lines of the head."""
        rest = self._start.split(b"\n", skip)[-1]
        return itertools.chain([Block(skip + 1, rest)] if rest else [], self._blocks)

    def error(self, line: int, problem: str) -> InputError:
        return line_error(self.origin, line, problem)

    def _read(self) -> Iterator[Block]:
        line = 1
        while text := self._stream.read(_BLOCK):
            ending = self._stream.readline(LONGEST_LINE)
            if len(ending) == LONGEST_LINE:
                raise self.error(
                    line + text.count("\n"),
                    f"the line is longer than {LONGEST_LINE:,} characters. Put one observation on each line.",
                )
            text += ending
            block = (text if text.endswith("\n") else text + "\n").encode()
            yield Block(line, block)
            line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def line_error(origin: str, line: int, problem: str) -> InputError:
    return InputError(f"{origin}, line {line:,}: {problem}")


def quoted(text: str) -> str:
    """A user's text as a message shows it."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
