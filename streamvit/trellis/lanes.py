"""Runs the lane kernel for Viterbi: its tables, its rounds of repair and its range guard."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamvit.kernels.alignment import aligned
from streamvit.kernels.max_lanes import (
    DEAD,
    LIFT,
    MARK,
    PACKED,
    TILE,
    halves_added,
    sweeper,
    tag_bits,
    tracer,
)
from streamvit.kernels.tiles import EXACT, GRID, count_codes, grid_sum
from streamvit.kernels.vector import LANES
from streamvit.trellis.columns import grid_units
from streamvit.trellis.evidence import NO_CODES, Evidence, derived, on_grid, table_size
from streamvit.trellis.pointers import IN_ORDER, Pointers, Rows
from streamvit.trellis.problem import Chain
from streamvit.trellis.scheduler import Arena

MOST_STATES = 256
ALL_PAIRS = 112  # states; beyond, skipping the edges that cannot win pays for its tests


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
            return Rows(~self.data.reshape(-1, self.k, LANES)[steps, :, lanes], stop - start, IN_ORDER)
        tag = tag_bits(self.k)
        tags = ~self.data[steps * LANES + lanes, None] >> np.arange(
            0, self.k * tag, tag, dtype=self.data.dtype
        )
        return Rows(tags.astype(np.uint8) & (1 << tag) - 1, stop - start, IN_ORDER)


Advanced = tuple[Pointers, int, float]  # with the offset, and the cycles per position


class Emissions(NamedTuple):
    """Likelihoods as the lane kernel takes them."""

    length: int
    codes: np.ndarray
    size: int
    widest: float
    relative: bool
    pieces: Callable[[bool], Iterable[tuple[int, int, np.ndarray]]]  # as `Evidence.tiles` gives them

    @classmethod
    def tabled(cls, codes: np.ndarray, table: np.ndarray, widest: float, trial: bool = False) -> "Emissions":
        """With a `trial`, a short early piece shows what the rest will cost."""
        steps = len(codes) // LANES
        cuts = [0, 2 * MARK, 3 * MARK, steps] if steps > 3 * MARK and trial else [0, steps]
        pieces = [(first, stop, table) for first, stop in pairwise(cuts)]
        return cls(len(codes), codes, table.shape[-1], widest, False, lambda _: pieces)


class Tagged:
    """Scores as the lane kernel takes them for k states, and the rounds that it runs."""

    def __init__(self, k: int) -> None:
        self.k, self._tag = k, tag_bits(k)
        self._low = (1 << self._tag) - 1
        self._unit, self._range = GRID * (1 << self._tag), min(EXACT, 2.0 ** (27 - self._tag))
        self._moves = self._offsets = self._sources = np.empty(0, np.int64)
        self._widest = 0.0  # of the moves

    def _integers(self, scores: np.ndarray) -> np.ndarray:
        """Scores too large to fit never get past the guard."""
        scaled = np.minimum(scores, self._range) * self._unit
        return np.where(scores > -self._range, scaled, DEAD).astype(np.int64)

    def _cycles(self, visited: float) -> float:
        """About what a position costs, from the edges that a step visits on lists."""
        return ((3 * visited + 8 * self.k if visited else 2 * self.k**2) + 8 * self.k) / LANES + 1

    def _run(
        self,
        column: np.ndarray,
        form: str,
        emissions: Emissions,
        arena: Arena,
        keeper: Arena,
        patience: float,
    ) -> Advanced | None:
        k, steps, size = self.k, emissions.length // LANES, emissions.size
        guard = np.array(
            [-column[column > -np.inf].min(), emissions.widest, self._range - MARK * self._widest]
        )
        if guard[0] + MARK * guard[1] > guard[2]:
            return None
        sweep = sweeper(k if k <= PACKED else 0, self._tag, size, form)
        dtype = np.uint8 if k <= 4 or k > PACKED else np.uint32 if k <= 8 else np.uint64
        pointers = keeper.take(emissions.length * (k if k > PACKED else 1), dtype)
        marks = arena.take(-(-steps // MARK) * (k + 2) * LANES, np.int64).reshape(-1, k + 2, LANES)
        space = aligned((2, k, LANES), 0, np.int64)
        cycles = 0.0
        for attempt in range(LANES):
            space[0, :, 0], visits = self._integers(column), 0
            for first, stop, emits in emissions.pieces(attempt > 0):
                outcome, done, visited = sweep(
                    k, self._moves, self._offsets, self._sources, emissions.codes, emits, emissions.relative,
                    first, stop, attempt > 0, guard, space, marks, pointers,
                )  # fmt: skip
                visits += visited
                if outcome:
                    break
                if visited and first and self._cycles(visited / (stop - first)) > 4 * patience:
                    return None
            cycles += self._cycles(visits / done) * done / steps
            if outcome < 0 or (outcome == 0 and attempt > 0 and cycles > patience):
                return None
            if outcome > 0:
                break
            space[0, :, 1:] = marks[-1, :k, :-1]
        last = marks[-1, :k, -1]
        column[:] = np.where(last > DEAD, last / self._unit, -np.inf)
        offset = (add_up(marks, k) >> self._tag) + (add_up(marks, k + 1) if size == TILE else 0)
        return LanePointers(pointers, k, emissions.length), offset, cycles


class Lanes(Tagged):
    """A chain's transitions, for all pairs or as edge lists in falling order."""

    def __init__(self, chain: Chain) -> None:
        super().__init__(chain.k)
        k, edges = chain.k, chain.edges
        m, scores = len(edges.scores), on_grid(edges.scores)
        self._widest, self._complete = float(np.abs(scores).max(initial=0)), m == k * k
        self._listed = k > ALL_PAIRS or (k > 4 and 3 * m + 4 * k < 2 * k * k)
        self.likely_cycles = self._cycles(min(m, 24 * k) if self._listed else 0)
        tagged = self._integers(scores) + (LIFT + self._low) - edges.sources
        if self._listed:
            order = np.lexsort((-tagged, edges.targets))
            self._offsets, self._sources = (
                edges.offsets.astype(np.int64),
                edges.sources[order].astype(np.int64),
            )
            self._moves = tagged[order]
        else:
            self._moves = np.full(k * k, DEAD + LIFT + self._low)
            self._moves[edges.targets * k + edges.sources] = tagged

    def advance(
        self, column: np.ndarray, evidence: Evidence, arena: Arena, keeper: Arena, patience: float
    ) -> Advanced | None:
        """Carry `column` across a multiple of GRANULE positions, in place, with pointers from `keeper`.

        It gives up, leaving the column as it was, if scores may leave the exact range, the sequence is
        impossible, or repair or long lists cost more than `patience` cycles per position.
        """
        form = "listed" if self._listed else "pairs"
        if not evidence.narrow:
            tiles = partial(evidence.tiles, self.k, LANES)
            emissions = Emissions(len(evidence), NO_CODES, TILE, 0.0, evidence.relative, tiles)
            return self._run(column, form, emissions, arena, keeper, patience)
        levelled, cache = evidence.levelled(), derived(evidence.table)
        if (Lanes, evidence.relative) not in cache:
            rows = levelled.rows[:256, : self.k]
            table = aligned((self.k, table_size(len(rows))), 0, np.int64)
            table[:, : len(rows)] = self._integers(rows.T)
            cache[Lanes, evidence.relative] = table
        table = cache[Lanes, evidence.relative]
        if form == "pairs" and self._complete and table.min() > DEAD:
            form = "open"
        emissions = Emissions.tabled(
            evidence.values, table, levelled.widest, self._listed and self.k > ALL_PAIRS
        )
        result = self._run(column, form, emissions, arena, keeper, patience)
        return result and (result[0], result[1] + taken_out(evidence, levelled.best), result[2])


def taken_out(evidence: Evidence, best: np.ndarray) -> int:
    """The positions' best log-likelihoods, added up on the grid. With a table, `best` is by code."""
    if not evidence.relative:
        return 0
    if evidence.table is None:
        return grid_units(*grid_sum(best, np.ones(len(best), np.int64)))
    return grid_units(*grid_sum(best, count_codes(evidence.values, len(best))))


def add_up(marks: np.ndarray, row: int) -> int:
    """The sum of a row over all marks, which may not fit in int64."""
    high, low = halves_added(marks, row)
    return int((high << 32) + low)
