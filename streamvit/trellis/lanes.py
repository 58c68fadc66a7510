"""Runs the lane kernel for Viterbi: its tables, its rounds of repair and its range guard."""

from dataclasses import dataclass

import numpy as np

from streamvit.kernels.max_lanes import DEAD, MARK, PACKED, TILE, sweeper, tag_bits, tracer
from streamvit.kernels.tiles import EXACT, GRID, grid_sum
from streamvit.kernels.vector import LANES
from streamvit.trellis.columns import grid_units
from streamvit.trellis.evidence import NO_CODES, Evidence, aligned, derived, on_grid, table_size
from streamvit.trellis.pointers import Rows
from streamvit.trellis.problem import Chain
from streamvit.trellis.scheduler import Arena

MOST_STATES = 256
ALL_PAIRS = 40  # states; beyond, skipping the edges that cannot win pays for its tests


@dataclass(frozen=True)
class LanePointers:
    """Pointers as the lane kernel leaves them."""

    data: np.ndarray
    k: int
    length: int

    @property
    def nbytes(self) -> int:
        return self.data.nbytes

    def trace(self, last: int, path: np.ndarray) -> int:
        before: int = tracer(tag_bits(self.k))(self.data, self.k, last, path, np.empty(LANES + 1, np.int64))
        return before

    def copy(self, start: int, stop: int) -> Rows:
        lanes, steps = np.divmod(np.arange(start, stop), self.length // LANES)
        if self.k > PACKED:
            return Rows(~self.data.reshape(-1, self.k, LANES)[steps, :, lanes], stop - start)
        tag = tag_bits(self.k)
        tags = ~self.data[steps * LANES + lanes, None] >> np.arange(
            0, self.k * tag, tag, dtype=self.data.dtype
        )
        return Rows(tags.astype(np.uint8) & (1 << tag) - 1, stop - start)


class Lanes:
    """A chain's transitions as tagged integers, for all pairs or as edge lists in falling order."""

    def __init__(self, chain: Chain) -> None:
        k, edges = chain.k, chain.edges
        m, scores = len(edges.scores), on_grid(edges.scores)
        self.k, self._tag = k, tag_bits(k)
        self._unit, self._range = GRID * (1 << self._tag), min(EXACT, 2.0 ** (27 - self._tag))
        self._widest = float(np.abs(scores).max(initial=0))
        self._listed = k > ALL_PAIRS or (k > 4 and 3 * m + 4 * k < 2 * k * k)
        self._dtype = np.dtype(np.uint8 if k <= 4 or k > PACKED else np.uint32 if k <= 8 else np.uint64)
        self._each = k if k > PACKED else 1
        self.bytes_each = self._each * self._dtype.itemsize
        self.likely_cycles = self._cycles(min(m, 24 * k) if self._listed else 0)
        tagged = self._integers(scores) + ((1 << self._tag) - 1 - edges.sources)
        order = np.lexsort((-tagged, edges.targets))
        self._offsets, self._sources = edges.offsets.copy(), edges.sources[order].astype(np.int64)
        if self._listed:
            self._moves = tagged[order]
        else:
            self._moves = np.full(k * k, DEAD + (1 << self._tag) - 1)
            self._moves[edges.targets * k + edges.sources] = tagged

    def _integers(self, scores: np.ndarray) -> np.ndarray:
        """Scores too large to fit never get past the guard."""
        return np.where(scores > -self._range, np.minimum(scores, self._range) * self._unit, DEAD).astype(
            np.int64
        )

    def _cycles(self, visited: float) -> float:
        """About what a position costs, from the edges that a step visits."""
        return ((3 * visited + 8 * self.k if self._listed else 2 * self.k**2) + 8 * self.k) / LANES + 1

    def advance(
        self, column: np.ndarray, evidence: Evidence, arena: Arena, keeper: Arena, patience: float
    ) -> tuple[LanePointers, int, float] | None:
        """Carry `column` across a multiple of GRANULE positions, in place, with pointers from `keeper`.

        Returns the pointers, the offset and the cycles per position. It gives up, leaving the column as it
        was, if scores may leave the exact range, the sequence is impossible, or repair has cost more than
        `patience` cycles per position.
        """
        k, n, steps = self.k, len(evidence), len(evidence) // LANES
        codes, emits, size, widest, offset = self._emissions(evidence, arena)
        limit = self._range - MARK * (self._widest + widest)
        if -column[column > -np.inf].min() > limit:
            return None
        sweep = sweeper(k if k <= PACKED else 0, self._tag, size, self._listed)
        pointers = keeper.take(n * self._each, self._dtype)
        marks = arena.take(-(-steps // MARK) * (k + 1) * LANES, np.int64).reshape(-1, k + 1, LANES)
        space = arena.take(2 * k * LANES, np.int64).reshape(2, k, LANES)
        space[0], cycles = 0, 0.0
        for attempt in range(LANES):
            space[0, :, 0] = self._integers(column)
            outcome, done, visited = sweep(
                k, self._moves, self._offsets, self._sources, codes, emits, steps, int(limit * self._unit),
                attempt > 0, space, marks, pointers,
            )  # fmt: skip
            cycles += self._cycles(visited / done) * done / steps
            if outcome < 0 or (outcome == 0 and attempt > 0 and cycles > patience):
                return None
            if outcome > 0:
                break
            space[0, :, 1:] = marks[-1, :k, :-1]
        last = marks[-1, :k, -1]
        column[:] = np.where(last > DEAD, last / self._unit, -np.inf)
        return LanePointers(pointers, k, n), offset + _total(marks[:, k], self._tag), cycles

    def _emissions(self, evidence: Evidence, arena: Arena) -> tuple[np.ndarray, np.ndarray, int, float, int]:
        """Codes, the table or tile, its size, the widest likelihood, and the score taken out of them."""
        if not evidence.narrow:
            tile = arena.take(len(evidence) * self.k, np.float64).reshape(-1, self.k, LANES)
            best = arena.take(len(evidence), np.float64)
            widest = evidence.by_lane(tile, best, evidence.relative)
            return NO_CODES, tile, TILE, widest, grid_units(*grid_sum(best))
        levelled, cache = evidence.levelled(), derived(evidence.table)
        if ("lanes", evidence.relative) not in cache:
            rows = levelled.rows[:256, : self.k]
            table = aligned((self.k, table_size(len(rows))), 0, np.int64)
            table[:, : len(rows)] = self._integers(rows.T)
            cache["lanes", evidence.relative] = table
        table = cache["lanes", evidence.relative]
        return evidence.values, table, table.shape[1], levelled.widest, taken_out(evidence, levelled.best)


def taken_out(evidence: Evidence, best: np.ndarray) -> int:
    """The positions' best log-likelihoods, added up on the grid."""
    if not evidence.relative:
        return 0
    return grid_units(*grid_sum(best if evidence.table is None else best.take(evidence.values)))


def _total(scores: np.ndarray, tag: int) -> int:
    """The sum in grid units, which may not fit in int64."""
    return ((int((scores >> 32).sum()) << 32) + int((scores & 0xFFFFFFFF).sum())) >> tag
