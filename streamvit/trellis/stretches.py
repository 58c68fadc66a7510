"""A stretch of positions on its way through one of the sum-product kernels: backward, forward, combined."""

import math
from functools import cached_property

import numpy as np

from streamvit.kernels import sum_logs
from streamvit.kernels.max_lanes import MARK, TILE
from streamvit.kernels.sum_lanes import FLOOR, combiner, count_moves, sweeper
from streamvit.kernels.vector import LANES
from streamvit.trellis.evidence import NO_CODES, NO_KINDS, Evidence, _level, aligned, derived, table_size
from streamvit.trellis.problem import Chain, Problem
from streamvit.trellis.scheduler import Arena

UNROLLED = 8  # up to this many states, each number has kernels of its own
NOTHING = {rank: np.empty((0,) * rank) for rank in (1, 2, 3)}


class NeedsLogs(Exception):
    """Scaled floats cannot vouch for this stretch."""


class Direction:
    """A chain's edges by the state that they lead to, going forward or backward. The best scores 0."""

    def __init__(self, chain: Chain, backward: bool) -> None:
        edges, self.k = chain.edges, chain.k
        origins, goals = (edges.targets, edges.sources) if backward else (edges.sources, edges.targets)
        self._order = np.lexsort((origins, goals))
        self.sources, self.targets = origins[self._order], goals[self._order]
        self.offsets = np.searchsorted(self.targets, np.arange(self.k + 1))
        self.scores, self.weights, self.shift = self.arrange(edges.scores[None])
        self.listed = 2 * len(origins) + 2 * self.k < self.k**2

    def arrange(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Kinds of scores in this order, less their best; their exponentials; and that best."""
        shift = float(scores.max(initial=-np.inf))
        shift = shift if shift > -np.inf else 0.0
        scores = scores.take(self._order, axis=1) - shift
        return scores, np.exp(scores), shift

    @cached_property
    def floored(self) -> np.ndarray:
        """The weights as lanes take them."""
        weights = _floored(self.scores[0])
        if self.listed:
            return weights
        matrix = np.zeros(self.k**2)
        matrix[self.targets.astype(np.int64) * self.k + self.sources] = weights
        return matrix


def directions(chain: Chain) -> tuple[Direction, Direction]:
    """Forward and backward."""
    cache = derived(chain)
    return cache.get(Direction) or cache.setdefault(
        Direction, (Direction(chain, False), Direction(chain, True))
    )


def _floored(logs: np.ndarray) -> np.ndarray:
    return np.where(logs > -np.inf, np.exp(np.maximum(logs, math.log(FLOOR))), 0.0)


class LogStretch:
    """Any positions of any problem."""

    def __init__(self, problem: Problem, start: int, evidence: Evidence, arena: Arena) -> None:
        self._problem, self._arena, self._directions = problem, arena, directions(problem.chain)
        self.start, self.stop = start, start + len(evidence)
        self._rows = np.require(evidence.rows(), requirements=["C", "W"])
        self._tables = [NOTHING[2], NOTHING[2]]
        self._entry = NOTHING[1]

    def _moves(self, backward: bool) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
        direction, problem = self._directions[backward], self._problem
        if not problem.chain.varies:
            return direction.scores, direction.weights, direction.shift, NO_KINDS
        # Going backward, a position is entered by the move into the next one.
        kinds, scores = problem.moves(self.start, problem.reach(self.stop + 1) if backward else self.stop)
        return *direction.arrange(scores), np.append(kinds[1:], kinds[:1]) if backward else kinds

    def carry(self, column: np.ndarray, backward: bool, keep: bool) -> float:
        """Carry `column` across, in place, and return the log of what was taken out of it."""
        direction, (n, k) = self._directions[backward], self._rows.shape
        opening = self.stop == self._problem.length if backward else self.start == 0
        if not backward and not opening:
            self._entry = column.copy()
        self._tables[backward] = table = self._arena.take((n if keep else 1) * k, np.float64).reshape(-1, k)
        scores, weights, shift, kinds = self._last_moves = self._moves(backward)
        done, offset = sum_logs.carry(
            column,
            opening,
            backward,
            self._rows,
            direction.offsets,
            direction.sources,
            scores,
            weights,
            kinds,
            table,
        )
        if done < n:
            raise self._problem.impossible(self.stop - 1 - done if backward else self.start + done)
        return float(offset + shift * (n - opening))

    def combine(self, out: np.ndarray, counting: bool) -> np.ndarray | None:
        """Fill `out` after a forward `carry`. If `counting`, return the model's expected edge counts."""
        forward, (scores, weights, _, kinds) = self._directions[0], self._last_moves
        counts = np.zeros_like(scores) if counting else NOTHING[2]
        if not sum_logs.combine(
            self._entry,
            self._rows,
            *self._tables,
            forward.offsets,
            forward.sources,
            scores,
            weights,
            kinds,
            counts,
            out,
        ):
            raise self._problem.impossible(self.start)
        if counting:
            out[out < FLOOR] = 0.0  # as lanes do, so that a state counts as unvisited on either route
        return counts if counting else None


class LaneStretch:
    """A multiple of GRANULE positions, inside a sequence whose transitions are fixed."""

    def __init__(self, problem: Problem, start: int, evidence: Evidence, arena: Arena) -> None:
        self._evidence, self._arena, self._directions = evidence, arena, directions(problem.chain)
        self.start, self.stop = start, start + len(evidence)
        self._k, self._steps = problem.chain.k, len(evidence) // LANES
        self._states = self._k if self._k <= UNROLLED else 0
        self._tables = [NOTHING[3], NOTHING[3]]
        if evidence.narrow:
            self._codes, (self._emits, self._best) = evidence.values, self._table(evidence)
            self._size = self._emits.shape[1]
        else:
            self._codes, self._size, self._best = NO_CODES, TILE, arena.take(len(evidence), np.float64)
            self._emits = self._take(self._steps, self._k)
            for first, stop, tile in evidence.tiles(self._k, LANES):
                _level(tile, True, math.log(FLOOR), self._emits[first:stop], self._best[first * LANES :])
            np.exp(self._emits, out=self._emits)

    def _table(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Likelihoods by state and code, and the log that was taken out of each code's."""
        assert evidence.table is not None
        cache, rows = derived(evidence.table), evidence.table[:256]
        if LaneStretch not in cache:
            best = rows.max(axis=1)
            # Taking nothing out of ordinary probabilities saves a pass over the codes.
            best[(best == -np.inf) | ((best <= 0) & (best > -20))] = 0.0
            table = aligned((self._k, table_size(len(rows))), 0.0)
            table[:, : len(rows)] = _floored(rows.T - best)
            cache[LaneStretch] = table, best
        return cache[LaneStretch]

    def _take(self, *shape: int) -> np.ndarray:
        return self._arena.take(math.prod(shape) * LANES, np.float64).reshape(*shape, LANES)

    def carry(self, column: np.ndarray, backward: bool, keep: bool) -> float:
        direction, k, steps = self._directions[backward], self._k, self._steps
        sweep = sweeper(0 if direction.listed else self._states, self._size, direction.listed)
        spare = keep and not backward  # `combine` wants the entering column in front of the forward table
        self._tables[backward] = table = self._take(steps + spare if keep else 2, k)
        marks, space, entries = self._take(-(-steps // MARK), k + 2), self._take(2, k), np.ones((k, LANES))
        order = slice(None, None, -1 if backward else 1)
        entries[:, order][:, 0] = _floored(column)
        for attempt in range(LANES):
            space[0] = entries
            outcome = sweep(
                k, direction.floored, direction.offsets, direction.sources, self._codes, self._emits, steps,
                backward, attempt > 0, space, marks, table[spare:],
            )  # fmt: skip
            if outcome < 0:
                raise NeedsLogs
            entries[:, order][:, 1:] = marks[-1, :k, order][:, :-1]
            if outcome > 0:
                break
        # The last emission is applied again in logs, since the next block may need what was floored.
        last = (
            self._evidence.part(0, 1) if backward else self._evidence.part(steps * LANES - 1, steps * LANES)
        )
        row = last.rows()[0]
        with np.errstate(divide="ignore"):
            column[:] = np.log(table[0, :, 0] if backward else table[-1, :, -1]) + (row - row.max())
        column -= column.max()
        if spare:
            table[0] = entries
        taken = self._best.take(self._codes).sum() if self._size != TILE and self._best.any() else 0.0
        taken += self._best.sum() if self._size == TILE else 0.0
        scales = (
            np.log(marks[:, k]).sum() + marks[:, k + 1].sum() * math.log(2) - np.log(np.exp(column).sum())
        )
        return float(scales + taken + direction.shift * steps * LANES)

    def combine(self, out: np.ndarray, counting: bool) -> np.ndarray | None:
        forward, k = self._directions[0], self._k
        outflow = np.bincount(forward.sources, _floored(forward.scores[0]), k) if counting else NOTHING[1]
        combine = combiner(self._states, self._size)
        if not combine(k, self._codes, self._emits, *self._tables, outflow, self._take(8, k), out):
            raise NeedsLogs
        if not counting:
            return None
        counts = np.zeros(len(forward.sources))
        count_moves(*self._tables, forward.sources, forward.targets, counts)
        return counts * forward.weights
