"""Cutting a stream of bytes at fixed offsets, so that chunks do not depend on blocks or commits."""

from collections.abc import Callable

import numpy as np

from streamvit.io.durable import AppendFile


def bytes_of(block: np.ndarray) -> np.ndarray:
    """An array's bytes, flat. A contiguous array is not copied."""
    return np.ascontiguousarray(block).reshape(-1).view(np.uint8)


class Chunker:
    """Hands whole chunks to `emit`, and holds the rest.

    What is held at a commit goes to the end of `tails`, and a new Chunker given `save`'s result takes it
    back. That file is never rewritten, so it grows by a chunk per commit at most.
    """

    def __init__(self, size: int, emit: Callable[[np.ndarray], None], tails: AppendFile, held: int) -> None:
        self._emit, self._tails = emit, tails
        self._buffer = np.empty(size, np.uint8)
        self._buffer[:held] = np.frombuffer(tails.read(tails.size - held, held), np.uint8)
        self._held = self._saved = held

    @property
    def rest(self) -> np.ndarray:
        """The bytes after the last whole chunk."""
        return self._buffer[: self._held]

    def add(self, data: np.ndarray) -> None:
        size = len(self._buffer)
        while len(data):
            piece, data = data[: size - self._held], data[size - self._held :]
            if len(piece) == size:
                self._emit(piece)
                continue
            self._buffer[self._held : self._held + len(piece)] = piece
            self._held += len(piece)
            if self._held == size:
                self.pad()

    def pad(self) -> None:
        """Fill the rest out with zeros to a whole chunk, and emit it."""
        self._buffer[self._held :] = 0
        self._emit(self._buffer)
        self._held = self._saved = 0

    def save(self) -> int:
        self._tails.append(self.rest[self._saved :])
        self._saved = self._held
        return self._held
