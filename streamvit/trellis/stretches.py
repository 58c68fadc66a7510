"""A stretch of positions on its way through one of the sum-product kernels.

`carry` takes a column across it. After a backward `carry`, `smooth` goes forward and yields posteriors in
pieces that fit the cache; without one, they are filtered. It leaves `offset`, and `counts` if asked.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamvit.kernels import sum_logs
from streamvit.kernels.alignment import aligned
from streamvit.kernels.max_lanes import TILE
from streamvit.kernels.sum_lanes import FLOOR, SLAB, TOLERANCE, WIDTH, smoother, sweeper
from streamvit.kernels.tiles import count_codes
from streamvit.kernels.vector import LANES
from streamvit.trellis.directions import directions, floored
from streamvit.trellis.evidence import (
    NO_CODES,
    NO_KINDS,
    TILE_CELLS,
    Evidence,
    derived,
    level_tile,
    table_size,
)
from streamvit.trellis.problem import Problem
from streamvit.trellis.scheduler import Arena

NOTHING = {rank: np.empty((0,) * rank) for rank in (1, 2, 3)}


class NeedsLogs(Exception):
    """Scaled floats cannot vouch for this stretch."""


class Misguessed(Exception):
    """Lanes began from columns that turned out wrong."""


class Piece(NamedTuple):
    """Posteriors for the same steps of each of a stretch's lanes."""

    rows: np.ndarray  # (lanes, steps, k)
    first: int

    def of(self, values: np.ndarray) -> np.ndarray:
        """A view of its positions, in an array that has the stretch's."""
        lanes, steps, _ = self.rows.shape
        return values.reshape(lanes, -1, *values.shape[1:])[:, self.first : self.first + steps]


class LogStretch:
    """Any positions of any problem. Unless it may `keep` its tables, it holds none between calls."""

    def __init__(self, problem: Problem, start: int, evidence: Evidence, keep: bool) -> None:
        self._problem, self._evidence, self._directions = problem, evidence, directions(problem.chain)
        self.start, self.stop, self._keep = start, start + len(evidence), keep
        self.offset, self.counts = 0.0, NOTHING[2]
        self._after: np.ndarray | None = None
        self._kept: tuple[np.ndarray, np.ndarray] | None = None

    def _rows(self) -> np.ndarray:
        return np.require(self._evidence.rows(), requirements=["C", "W"])

    def _moves(self, backward: bool) -> tuple[np.ndarray, ...]:
        """Offsets, sources, scores, weights and kinds. It notes what was taken out of each score."""
        direction, problem, kinds = self._directions[backward], self._problem, NO_KINDS
        scores, weights, self._shift = direction.scores, direction.weights, direction.shift
        if problem.chain.varies:
            # Going backward, a position is entered by the move into the next one.
            kinds, scores = problem.moves(self.start, problem.reach(self.stop + 1) if backward else self.stop)
            kinds = np.append(kinds[1:], kinds[:1]) if backward else kinds
            scores, weights, self._shift = direction.arrange(scores)
        return direction.offsets, direction.sources, scores, weights, kinds

    def _sweep(
        self, column: np.ndarray, backward: bool, rows: np.ndarray, moves: tuple[np.ndarray, ...], whole: bool
    ) -> np.ndarray:
        """Returns the table, or unless `whole` its last row."""
        opening = self.stop == self._problem.length if backward else self.start == 0
        n, table = len(rows), np.empty_like(rows if whole else rows[:1])
        done, offset = sum_logs.carry(column, opening, backward, rows, *moves, table)
        if done < n:
            raise self._problem.impossible(self.stop - 1 - done if backward else self.start + done)
        self.offset = float(offset + self._shift * (n - opening))
        return table

    def carry(self, column: np.ndarray, backward: bool) -> None:
        """In place. `offset` is then the log of what was taken out of the column."""
        self._after, rows = column.copy() if backward else None, self._rows()
        table = self._sweep(column, backward, rows, self._moves(backward), self._keep)
        self._kept = (rows, table) if self._keep else None

    def smooth(self, column: np.ndarray, counting: bool, out: np.ndarray | None) -> Iterator[Piece]:
        rows, behind = self._kept or (self._rows(), NOTHING[2])
        if self._after is not None and not self._kept:
            behind = self._sweep(self._after, True, rows, self._moves(True), True)
        entry, moves = column.copy() if self.start else NOTHING[1], self._moves(False)
        ahead, out = (
            self._sweep(column, False, rows, moves, True),
            np.empty_like(rows) if out is None else out,
        )
        self.counts = np.zeros_like(moves[2]) if counting else NOTHING[2]
        if not sum_logs.combine(entry, rows, ahead, behind, *moves, self.counts, out):
            raise self._problem.impossible(self.start)
        if counting:
            out[out < FLOOR] = 0.0  # as lanes do, so that a state counts as unvisited on either route
        yield Piece(out[None], 0)


class LaneStretch:
    """A multiple of GRANULE positions, inside a sequence whose transitions are fixed.

    If `hasty`, forward lanes take their columns from a run-up as long as the backward repair suggests.
    """

    def __init__(self, problem: Problem, start: int, evidence: Evidence, arena: Arena, hasty: bool) -> None:
        self._evidence, self._arena, self._directions = evidence, arena, directions(problem.chain)
        self.start, self.stop, self._hasty = start, start + len(evidence), hasty
        self.offset, self.counts = 0.0, NOTHING[2]
        k, steps = self._k, self._steps = problem.chain.k, len(evidence) // WIDTH
        self._slabs = self._repair = -(-steps // SLAB)
        self._back_marks = NOTHING[3]
        if evidence.narrow:
            self._codes, (self._emits, best) = evidence.values, self._table(evidence)
            self._size = self._emits.shape[1]
            self._taken = count_codes(self._codes, len(best)) @ best if best.any() else 0.0
        else:
            self._codes, self._size, self._taken = NO_CODES, TILE, 0.0
            self._emits = self._take(steps, k).reshape(-1, k, LANES)
            for first, stop, tile in evidence.tiles(k, WIDTH):
                emits, best = (
                    self._emits[first * WIDTH // LANES : stop * WIDTH // LANES],
                    np.empty((stop - first) * WIDTH),
                )
                level_tile(tile, True, math.log(FLOOR), emits, best)
                np.exp(emits, out=emits)
                self._taken += best.sum()

    def _table(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Likelihoods by state and code, and the log that was taken out of each code's."""
        assert evidence.table is not None
        cache, rows = derived(evidence.table), evidence.table[:256]
        if LaneStretch not in cache:
            best = rows.max(axis=1)
            # Taking nothing out of ordinary probabilities saves a pass over the codes.
            best[(best == -np.inf) | ((best <= 0) & (best > -20))] = 0.0
            table = aligned((self._k, table_size(len(rows))), 0.0)
            table[:, : len(rows)] = floored(rows.T - best)
            cache[LaneStretch] = table, best
        return cache[LaneStretch]

    def _take(self, *shape: int) -> np.ndarray:
        return self._arena.take(math.prod(shape) * WIDTH, np.float64).reshape(*shape, WIDTH)

    def _workspace(self) -> tuple[np.ndarray, np.ndarray]:
        """Space, and marks with one to spare."""
        return aligned((2 * self._k + 8, WIDTH)), self._take(self._slabs + 1, self._k + 2)

    def _sweep(
        self, backward: bool, skipped: int, repairing: bool, *workspace: np.ndarray
    ) -> tuple[int, int]:
        direction = self._directions[backward]
        outcome, done = sweeper(direction.states, direction.group, self._size)(
            self._k, *direction.for_lanes, self._codes, self._emits, self._steps, skipped, backward,
            repairing, *workspace,
        )  # fmt: skip
        if outcome < 0:
            raise NeedsLogs
        return outcome, done

    def _converge(
        self, column: np.ndarray, backward: bool, space: np.ndarray, marks: np.ndarray
    ) -> np.ndarray:
        """Make the marks true. The spare one gets the lanes' entering columns. Returns the last p."""
        k, order, self._repair = self._k, slice(None, None, -1 if backward else 1), 0
        entries, exits = marks[-1, :k, order], marks[0 if backward else -2, :k, order]
        entries[:], entries[:, 0] = 1.0, floored(column)
        for attempt in range(WIDTH):
            space[:k, order] = entries
            rejoined, done = self._sweep(backward, 0, attempt > 0, space, marks)
            entries[:, 1:] = exits[:, :-1]
            self._repair += done if attempt else 0
            if done == self._slabs:
                last = space[k : 2 * k, order][:, -1].copy()
            if rejoined:
                break
        return last

    def _leave(self, column: np.ndarray, backward: bool, last: np.ndarray, marks: np.ndarray) -> None:
        """The last emission is applied again in logs, since the next block may need what was floored."""
        k, n = self._k, self.stop - self.start
        row = (self._evidence.part(0, 1) if backward else self._evidence.part(n - 1, n)).rows()[0]
        with np.errstate(divide="ignore"):
            column[:] = np.log(last) + (row - row.max())
        column -= column.max()
        if not backward:
            scales = np.log(marks[:-1, k]).sum() + marks[:-1, k + 1].sum() * math.log(2)
            scales -= np.log(np.exp(column).sum())
            self.offset = float(scales + self._taken + self._directions[0].shift * n)

    def carry(self, column: np.ndarray, backward: bool) -> None:
        """In place. Going forward, `offset` is then the log of what was taken out of the column."""
        space, marks = self._workspace()
        self._leave(column, backward, self._converge(column, backward, space, marks), marks)
        self._back_marks = marks if backward else NOTHING[3]

    def smooth(self, column: np.ndarray, counting: bool, out: np.ndarray | None) -> Iterator[Piece]:
        k, steps, (space, marks) = self._k, self._steps, self._workspace()
        entries, exits, skipped = marks[-1, :k], marks[-2, :k], self._slabs - 2 * self._repair - 2
        guessed = self._hasty and skipped > 0
        if guessed:
            space[:k] = 1.0
            self._sweep(False, skipped, False, space, marks)
            entries[:, 0], entries[:, 1:] = floored(column), exits[:, :-1]
        else:
            self._converge(column, False, space, marks)
        tables = self._take(2, k, SLAB + 1)
        space[:k] = tables[1, :, 0] = entries

        forward, backward = self._directions
        smooth = smoother(forward.states, forward.group, self._size, counting)
        counts = np.zeros(len(forward.sources) * counting)
        scratch = aligned(space.shape), self._back_marks, tables, self._take(8, k)
        streaming = out is not None and out.ctypes.data % 64 == 0
        stride = steps if out is not None else max(1, 2 * TILE_CELLS // (k * WIDTH * SLAB)) * SLAB
        room = (self._take(min(stride, steps), k) if out is None else out).reshape(-1, k)
        for first in range(0, steps, stride):
            rows = room[: min(stride, steps - first) * WIDTH].reshape(WIDTH, -1, k)
            if not smooth(
                k, *forward.for_lanes, *backward.for_lanes, self._codes, self._emits, steps, first,
                space, marks, *scratch, counts, rows, streaming,
            ):  # fmt: skip
                raise NeedsLogs
            yield Piece(rows, first)
        if guessed and not np.allclose(entries[:, 1:], exits[:, :-1], TOLERANCE, 0):
            raise Misguessed
        self._leave(column, False, space[k : 2 * k, -1], marks)
        self.counts = counts * forward.weights if counting else NOTHING[2]
