"""A text file as blocks of whole lines that know their line numbers."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamvit.errors import InputError
from streamvit.io.compression import ByteStream

LONGEST_LINE = 1 << 20
HEAD_LINES = 1000
_HEAD_BYTES = 1 << 20
_BLOCK = 1 << 18
_PLAIN_HEAD = re.compile(rb".*\n(?:[-+.\d][-+.,\deE \t]*\n){9}")
# A spreadsheet's #N/A and a row called #1 are data.
REMARK = re.compile(r'^(?:"?#(?!\d|[A-Z/0]+[!?]|N/A)|track +\w+=|track$|browser +[a-z]+ )', re.MULTILINE)


class Block(NamedTuple):
    line: int  # the number of the first, from 1
    text: bytes  # UTF-8; every line ends in \n


class Text:
    """Reads a stream once. `head` has its first lines, for working out what it holds."""

    def __init__(self, stream: ByteStream) -> None:
        self.origin = stream.origin
        self._blocks = self._read(stream)
        self._start = b""
        plain = None
        for block in self._blocks:
            self._start += block.text
            # A live pipe of plain numbers must not wait for a thousand of them.
            plain = _PLAIN_HEAD.match(self._start) if stream.progress() is None else None
            if plain or len(self._start) > _HEAD_BYTES or self._start.count(b"\n") >= HEAD_LINES:
                break
        head = plain[0] if plain else self._start[: self._start.find(b"\n", _HEAD_BYTES) + 1 or None]
        if b"\0" in head:
            raise InputError(
                f"{self.origin} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8)."
            )
        self.head = [line.decode() for line in head.split(b"\n", HEAD_LINES)[:-1]]

    def blocks(self, skip: int = 0) -> Iterator[Block]:
        """Everything after the first `skip` lines of the head."""
        rest = self._start.split(b"\n", skip)[-1]
        return itertools.chain([Block(skip + 1, rest)] if rest else [], self._blocks)

    def error(self, line: int, problem: str) -> InputError:
        return line_error(self.origin, line, problem)

    def _read(self, stream: ByteStream) -> Iterator[Block]:
        """Whatever whole lines have arrived, so that a slow pipe is not kept waiting."""
        utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
        decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        line, unended = 1, b""
        while piece := stream.read1(_BLOCK):
            text = unended + decoder.decode(piece).encode()
            if len(text) > LONGEST_LINE and b"\n" not in text[: LONGEST_LINE + 1]:
                problem = f"the line is longer than {LONGEST_LINE:,} bytes. Put one observation on each line."
                raise self.error(line, problem)
            end = text.rfind(b"\n") + 1
            unended = text[end:]
            if end:
                yield Block(line, text[:end])
                line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        if last := unended + decoder.decode(b"", final=True).encode():
            yield Block(line, last.removesuffix(b"\n") + b"\n")


def line_error(origin: str, line: int, problem: str) -> InputError:
    return InputError(f"{origin}, line {line:,}: {problem}")


def quoted(text: str) -> str:
    """A user's text as a message shows it."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
