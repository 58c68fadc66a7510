"""UCSC's 2bit files, through py2bit. Soft masking is ignored, and N blocks read as N."""

import threading
from typing import Any

import numpy as np

from streamvit.errors import InputError, require
from streamvit.io.arrays import Sliceable
from streamvit.io.fingerprints import stamp
from streamvit.io.source import ReadOptions, Source
from streamvit.io.stores import Store

_BASES_PER_OPENING = 32 << 20


class _Reader:
    """py2bit maps the whole file, so it is reopened now and then to give the pages back."""

    def __init__(self, path: str, expected: str | None) -> None:
        self.path, self.stamp = path, expected
        self._lock = threading.Lock()
        self._file: Any = None
        self._served = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reader, (self.path, self.stamp)

    def ask(self, method: str, *arguments: Any, bases: int = 0) -> Any:
        py2bit = require("py2bit", "genomics", "Reading a 2bit file")
        if stamp(self.path) != self.stamp:
            raise InputError(f"{self.path} has changed since it was opened. Start again once it is complete.")
        with self._lock:
            try:
                if self._file is None or self._served > _BASES_PER_OPENING:
                    self._file, self._served = py2bit.open(self.path), 0
                self._served += bases
                return getattr(self._file, method)(*arguments)
            except (RuntimeError, SystemError, UnicodeError) as error:
                raise InputError(
                    f"{self.path} is cut short, damaged, or not 2bit of version 0 in little-endian order.\n"
                    "Copy it again, or turn it into FASTA with twoBitToFa."
                ) from error


class _Record(Sliceable):
    def __init__(self, reader: _Reader, name: str, length: int) -> None:
        self._reader, self._key, self.length = reader, name, length

    def read(self, start: int, stop: int) -> np.ndarray:
        stop = self.reach(stop)
        text = (
            self._reader.ask("sequence", self._key, start, stop, bases=stop - start) if start < stop else ""
        )
        return np.frombuffer(text.encode(), "S1")

    def fingerprint(self) -> str:
        return f"{self._reader.stamp}:{self._key}"


class TwoBitFile(Store):
    """The sequences of a 2bit file, in its order."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._reader = _Reader(self.path, stamp(path))
        self._lengths = self._reader.ask("chroms")
        self._keys = {name: name for name in self._lengths}
        if len(self._keys) < self._reader.ask("info")["nChroms"]:
            raise InputError(f"{path} has two sequences with one name. Rename one of the duplicates.")

    def open(self, key: str, what: str) -> Source:
        return _Record(self._reader, key, self._lengths[key])
