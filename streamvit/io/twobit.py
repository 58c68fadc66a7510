"""UCSC's 2bit files. Soft masking is ignored, and N blocks read as N.

py2bit is not used: it maps the whole file, and crashes the process on some files that are cut short.
"""

import itertools
import os
from typing import BinaryIO

import numpy as np

from streamvit.errors import InputError
from streamvit.io.arrays import Sliceable
from streamvit.io.fingerprints import stamp
from streamvit.io.source import ReadOptions, Source
from streamvit.io.stores import Store
from streamvit.io.windows import cut_short, window

_ORDERS = {b"\x43\x27\x41\x1a": "<", b"\x1a\x41\x27\x43": ">"}
# A byte's four letters, as one word.
_LETTERS = np.array(list(itertools.product(b"TCAG", repeat=4)), np.uint8).view(np.uint32)[:, 0]


class _Fields:
    """Reads a file's fields in turn, never trusting a count beyond the file's size."""

    def __init__(self, file: BinaryIO, origin: str) -> None:
        self.file, self._origin = file, origin
        self._size = os.fstat(file.fileno()).st_size
        if (order := _ORDERS.get(self.take(4))) is None:
            raise InputError(f"{origin} does not begin as a 2bit file does. Copy it again, or rename it.")
        self._order = order

    def seek(self, offset: int) -> None:
        if offset > self._size:
            raise cut_short(self._origin, offset)
        self.file.seek(offset)

    def skip(self, size: int) -> int:
        """Go past some bytes, and return where they begin."""
        self.seek((begin := self.file.tell()) + size)
        return begin

    def take(self, size: int) -> bytes:
        self.seek(self.skip(size))
        return self.file.read(size)

    def numbers(self, count: int, width: int = 4) -> np.ndarray:
        return np.frombuffer(self.take(count * width), f"{self._order}u{width}")

    def number(self, width: int = 4) -> int:
        return int(self.numbers(1, width)[0])


class _Record(Sliceable):
    """One sequence, whose header `fields` is about to read."""

    def __init__(self, path: str, fields: _Fields, what: str) -> None:
        self.length, blocks = fields.number(), fields.number()
        self._starts = fields.numbers(blocks).astype(np.int64)
        self._stops = self._starts + fields.numbers(blocks)
        if (self._starts[1:] < self._stops[:-1]).any() or self._stops.max(initial=0) > self.length:
            raise InputError(f"{what}: its list of N blocks is damaged. Copy the file again.")
        fields.skip(8 * fields.number() + 4)  # the soft mask, and a reserved word
        self._path, self._offset = path, fields.skip((self.length + 3) // 4)

    def read(self, start: int, stop: int) -> np.ndarray:
        stop = self.reach(stop)
        if stop <= start:
            return np.empty(0, "S1")
        packed = window(self._path, self._offset + start // 4, (stop + 3) // 4 - start // 4)
        letters = _LETTERS.take(packed).view("S1")[start % 4 :][: stop - start]
        for block in range(self._stops.searchsorted(start, "right"), self._starts.searchsorted(stop)):
            letters[max(0, self._starts[block] - start) : self._stops[block] - start].view(np.uint8)[:] = ord(
                "N"
            )
        return letters

    def fingerprint(self) -> str:
        return f"{stamp(self._path)}:{self.name}"


class TwoBitFile(Store):
    """The sequences of a 2bit file, in its order."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._offsets: dict[str, int] = {}
        with open(path, "rb") as file:
            fields = _Fields(file, path)
            version, count, _ = fields.numbers(3).tolist()
            if version > 1:
                raise InputError(
                    f"{path} is 2bit of version {version}, not 0 or 1. Turn it into FASTA first."
                )
            for _ in range(count):
                name = fields.take(fields.take(1)[0]).decode(errors="backslashreplace")
                if name in self._offsets:
                    raise InputError(
                        f"{path}: a second sequence is named {name!r}. Rename one of the duplicates."
                    )
                self._offsets[name] = fields.number(8 if version else 4)
        self._keys = {name: name for name in self._offsets}

    def open(self, key: str, what: str) -> Source:
        with open(self.path, "rb") as file:
            fields = _Fields(file, self.origin)
            fields.seek(self._offsets[key])
            return _Record(self.path, fields, what)
