"""The sliding window of a fixed-lag smoother: its buffers, and the kernels that work on them."""

import numpy as np

from streamvit.errors import StreamvitError
from streamvit.kernels.lagging import drain, smooth, widen
from streamvit.model import HMM

TILE_BYTES = 1 << 20


class Window:
    """The last `lag` observations of one sequence at a time. It grows only as they arrive."""

    def __init__(self, model: HMM, lag: int, memory: int) -> None:
        self.lag, self._k, self._memory = lag, model.k, memory
        edges = model.edges
        by_source = np.argsort(edges.sources, kind="stable")
        self._links = np.array(
            [[edges.sources, np.arange(len(by_source))], [edges.targets[by_source], by_source]], np.uint32
        )
        leaving = np.searchsorted(edges.sources[by_source], np.arange(model.k + 1))
        self._offsets = np.array([edges.offsets, leaving], np.uint32)
        (self._start, self._end), self._end_shifts = _widened(np.array([model.log_start, model.log_end]))
        self._weights, (self._move_shift,) = _widened(edges.scores[None].copy())
        self._varying = model.distance is not None
        self._filtered, self._emitted = np.empty((2, 1, model.k))
        self._gains = np.empty(1)

        # A slot holds two columns, a gain, a row for `finish` and maybe a move, and is copied as rings grow.
        self._slot_bytes = 8 * (4 * model.k + 2 + 2 * self._varying * len(by_source))
        self.tile = max(1, min(TILE_BYTES, memory // 8) // self._slot_bytes)
        stack_bytes = 8 * model.k**2 * (lag + 2)
        self._stacked = model.k < lag and stack_bytes + _slots(lag) * self._slot_bytes <= memory
        self._stack = np.empty((0, model.k))
        self._work = np.empty((2 * model.k * self._stacked + 2, model.k))
        self.open()

    def open(
        self, position: int = 0, column: np.ndarray | None = None, score: np.ndarray | None = None
    ) -> None:
        """Start a sequence, or take one up where `given`, `column` and `score` were as passed."""
        self._first = position
        self._counters = np.zeros(3, np.int64)
        self.score = np.zeros(2) if score is None else score.copy()  # a sum and its rounding error
        self._filtered[-1] = 0.0 if column is None else column

    @property
    def seen(self) -> int:
        """The observations taken."""
        return self._first + int(self._counters[0])

    @property
    def given(self) -> int:
        """The rows written."""
        return max(self._first, self.seen - self.lag)

    @property
    def column(self) -> np.ndarray:
        """The filtered column of the last row written, in the kernel's form."""
        return self._filtered[(self.given - self._first - 1) % len(self._filtered)].copy()

    def take(self, rows: np.ndarray, kinds: np.ndarray, table: np.ndarray, out: np.ndarray) -> bool:
        """Take log-likelihoods (n, k), which are used up, and write the rows that fall due to `out`.

        `kinds` and `table` are the moves into them, where those vary. `out` may overlay `rows`.
        Returns False if the observation at `seen` is impossible.
        """
        self.reserve(len(rows))
        rows, shifts = _widened(rows)
        move_shifts = np.full(len(rows), self._move_shift)
        if self._varying:
            table, kind_shifts = _widened(np.array(table, order="C"))
            move_shifts = kind_shifts[kinds]
        else:
            table = self._weights
        if self.seen == 0:
            move_shifts[:1] = self._end_shifts[0]
        return len(rows) == smooth(
            rows, shifts + move_shifts, np.array(kinds, np.uint32), table, self._start, self._links,
            self._offsets, min(self.lag, 1 << 62), self._first, self._filtered, self._emitted, self._weights,
            self._gains, self._stack, self._work, self._counters, self.score, out,
        )  # fmt: skip

    def close(self) -> np.ndarray | None:
        """The rows still owed, with `score` made complete. None if `end` rules the sequence out."""
        out = np.empty((self.seen - self.given, self._k))
        if self.seen:
            if not drain(
                self._end, self._links, self._offsets, self.seen - self._first, self._filtered, self._emitted,
                self._weights, self._gains, self._work, self.score, out,
            ):  # fmt: skip
                return None
            self.score[0] += self._end_shifts[1]
        return out

    def reserve(self, count: int) -> None:
        """Make room for `count` more observations. No ring has wrapped before it has its full size."""
        held = min(self.seen - self._first + count, self.lag)
        slots = _slots(held)
        if slots > len(self._gains):
            if slots > 2 and slots * self._slot_bytes > self._memory:
                needed = _slots(self.lag) * self._slot_bytes
                raise StreamvitError(
                    f"A lag of {self.lag:,} needs {needed:,} bytes of work space, and has {self._memory:,}.\n"
                    "Raise the memory limit, shorten the lag, or take the posterior without one."
                )
            self._filtered, self._emitted = _grown(self._filtered, slots), _grown(self._emitted, slots)
            self._gains = _grown(self._gains, slots)
            if self._varying:
                self._weights = _grown(self._weights, slots)
        if self._stacked and held == self.lag and not len(self._stack):
            self._stack = np.empty((self.lag * self._k, self._k))


def _slots(lag: int) -> int:
    """The least power of two that holds a row, the `lag` after it and the one before."""
    return 1 << (lag + 1).bit_length()


def _grown(ring: np.ndarray, slots: int) -> np.ndarray:
    grown = np.empty((slots, *ring.shape[1:]))
    grown[: len(ring)], grown[-1] = ring, ring[-1]  # the last slot stands before the first
    return grown


def _widened(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shifts = np.empty(len(logs))
    widen(logs, shifts)
    return logs, shifts
