"""Back pointers for a stretch of positions, and the block of path that they settle."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from streamvit.kernels.max_columns import follow, trace

IN_ORDER = np.empty(0, np.uint16)  # as `places`: each state's pointer is at its own index


class Pointers(Protocol):
    """For each position and state, the state before."""

    @property
    def length(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    def trace(self, last: int, path: np.ndarray) -> int:
        """Fill `path` back from its last state, and return the state before."""

    def copy(self, start: int, stop: int) -> "Rows":
        """Some of the positions, in memory of their own."""


@dataclass(frozen=True)
class Rows:
    """A row of pointers per position, or one row for all of a run."""

    rows: np.ndarray
    length: int
    places: np.ndarray  # where in a row each state's pointer is

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + 256

    def trace(self, last: int, path: np.ndarray) -> int:
        before: int = trace(self.rows, self.places, last, path)
        return before

    def copy(self, start: int, stop: int) -> "Rows":
        rows = self.rows if len(self.rows) == 1 else self.rows[start:stop]
        return Rows(rows.copy(), stop - start, self.places)


def trace_back(pieces: list, last: int, path: np.ndarray) -> int:
    """Fill the end of `path` from pieces that lie end to end there, and return the state before them."""
    stop = len(path)
    for piece in reversed(pieces):
        last = piece.trace(last, path[stop - piece.length : stop])
        stop -= piece.length
    return last


def unsettled(pieces: list, states: np.ndarray) -> tuple[list[Rows], int]:
    """Follow the survivors of `states` back, in place, until they meet or the pieces end.

    Returns the rows that were passed, first to last, and the number of positions that were passed.
    """
    tail: list[Rows] = []
    passed, size = 0, max(4, min(256, 8192 // len(states)))
    for piece in reversed(pieces):
        stop = piece.length
        while stop and (len(states) > 1 and (states != states[0]).any()):
            start = max(stop - size, 0)
            rows = piece.copy(start, stop)
            distinct, which = np.unique(states, return_inverse=True) if passed else (states, slice(None))
            left = follow(rows.rows, rows.places, rows.length, distinct)
            states[:] = distinct[which]
            tail.append(rows.copy(left, rows.length) if left else rows)
            passed, stop, size = passed + stop - start - left, start, min(4 * size, 1 << 20)
    return tail[::-1], passed


@dataclass
class Swept:
    """What a range does to the column that enters it."""

    start: int
    stop: int
    column: np.ndarray
    offset: int  # the score taken out of the column, in grid units
    ancestors: np.ndarray  # for each live last state, the state before `start`

    @property
    def nbytes(self) -> int:
        return self.column.nbytes + self.ancestors.nbytes


@dataclass
class Solved(Swept):
    """A range's path, final but for a tail that depends on the last state."""

    path: np.ndarray
    tail: list[Rows]
    possible: int  # how many last states the tail serves

    @property
    def nbytes(self) -> int:
        return self.path.nbytes + self.column.nbytes + sum(rows.nbytes for rows in self.tail) + 1024

    def end_in(self, last: int) -> np.ndarray:
        """The path that ends in `last`."""
        trace_back(self.tail, last, self.path)
        return self.path

    def settle(self, states: np.ndarray) -> int:
        """Keep only the paths that end in `states`, and return the position up to which they agree."""
        if len(states) < self.possible:
            self.end_in(int(states[0]))
            self.tail, self.possible = unsettled(self.tail, states.astype(np.int64))[0], len(states)
        return self.stop - sum(rows.length for rows in self.tail)


@dataclass
class Filled:
    """A range with all its pointers."""

    start: int
    stop: int
    column: np.ndarray
    offset: int
    pieces: list[Pointers]

    @property
    def nbytes(self) -> int:
        return sum(piece.nbytes for piece in self.pieces)
