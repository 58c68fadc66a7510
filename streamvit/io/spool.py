"""Scratch files that keep what a forward-only input has passed."""

import copy
import os
import tempfile
import weakref
from pathlib import Path

import numpy as np

from streamvit.errors import OutputError
from streamvit.io.arrays import Excerpt, Sliceable
from streamvit.io.fingerprints import content_hash
from streamvit.io.source import Source
from streamvit.io.windows import fill, read_into


class Spool:
    """A scratch file, made when first written and removed with this object.

    In a folder of the caller's it has a name, so that workers can read it. In the system's temporary
    folder it has none, so that a killed process leaves nothing behind.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.size = 0
        self._path = "the scratch file"
        self._descriptor: int | None = None

    def write(self, offset: int, block: np.ndarray) -> None:
        rest = np.ascontiguousarray(block).reshape(-1).view(np.uint8)
        try:
            if self._descriptor is None:
                self._descriptor = self._create()
            while len(rest):
                count = os.pwrite(self._descriptor, rest.data, offset)
                rest, offset = rest[count:], offset + count
        except OSError as error:
            raise OutputError(
                f"The input cannot be kept in {self.folder or tempfile.gettempdir()}: {error.strerror}.\n"
                f"Free some space there{'' if self.folder else ', or set TMPDIR to another folder'}."
            ) from error
        self.size = max(self.size, offset)

    def _create(self) -> int:
        if self.folder is not None:
            self.folder.mkdir(parents=True, exist_ok=True)
        descriptor, path = tempfile.mkstemp(prefix="spool-", dir=self.folder)
        weakref.finalize(self, os.close, descriptor)
        if self.folder is None:
            os.unlink(path)
        else:
            self._path = os.path.abspath(path)
            weakref.finalize(self, Path(self._path).unlink, missing_ok=True)
        return descriptor

    def read_into(self, offset: int, out: np.ndarray) -> np.ndarray:
        if self._descriptor is None:
            return read_into(self._path, offset, out) if out.size else out
        return fill(self._descriptor, offset, out, self._path)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_descriptor": None}


class Spooled(Sliceable):
    """Rows in a spool, from its present end on. Ranges that are never written take no space."""

    def __init__(self, spool: Spool) -> None:
        self.length = 0
        self._spool = spool
        self._base: int | None = None  # where position 0 would lie
        self._empty = np.empty(0)

    def write(self, start: int, block: np.ndarray) -> None:
        if self._base is None:
            self._empty = block[:0].copy()
            self._base = self._spool.size - start * self._row_bytes()
        if len(block):
            self._spool.write(self._base + start * self._row_bytes(), block)
        self.length = start + len(block)

    def _row_bytes(self) -> int:
        return self._empty.itemsize * int(np.prod(self._empty.shape[1:]))

    def read(self, start: int, stop: int) -> np.ndarray:
        out = np.empty((max(0, self.reach(stop) - start), *self._empty.shape[1:]), self._empty.dtype)
        return self._spool.read_into((self._base or 0) + start * self._row_bytes(), out)

    def fingerprint(self) -> str:
        return content_hash(self)

    def portable(self, start: int, stop: int) -> Source:
        return Excerpt(self, start, stop) if self._spool.folder is None else copy.copy(self)
