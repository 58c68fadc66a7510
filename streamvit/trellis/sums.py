"""The sum-product trellis: likelihoods, posteriors and expected counts over ranges."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamvit.kernels.sum_lanes import PITCH, TOLERANCE
from streamvit.resources import Resources
from streamvit.trellis.evidence import TILE_CELLS, gaps_before
from streamvit.trellis.outputs import shape_output
from streamvit.trellis.problem import PackedProblem, Problem
from streamvit.trellis.scheduler import GRANULE, Scheduled
from streamvit.trellis.stretches import LaneStretch, LogStretch, Misguessed, NeedsLogs

SHORTEST = 8 * GRANULE  # for lanes
Stretch = LaneStretch | LogStretch


class Counts(NamedTuple):
    """What training adds up. None stands for what is not trained."""

    starts: np.ndarray
    edges: np.ndarray | None
    statistics: np.ndarray | None

    def plus(self, other: "Counts") -> "Counts":
        sums: Any = (b if a is None else a if b is None else a + b for a, b in zip(self, other, strict=True))
        return Counts(*sums)


@dataclass
class Carried:
    """What a range does to the column that enters it, and what was asked of it besides."""

    start: int
    stop: int
    column: np.ndarray
    offset: float  # the log of what was taken out of the column, going forward
    result: Any = None

    @property
    def nbytes(self) -> int:
        parts = self.result if isinstance(self.result, Counts) else [self.result]
        return sum(part.nbytes for part in (self.column, *parts) if part is not None)


class Sums(Scheduled):
    """A column holds logs, with the best at 0, at the position next to a range and after its emission.
    At the sequence's ends it holds the start or the end weights.

    `output` says what `smooth` returns: "probabilities", "states" or "scored" for each position, or "counts"
    with or ("moves") without the emissions' statistics. It is None if `smooth` is not needed.
    """

    def __init__(
        self,
        problem: Problem,
        resources: Resources,
        output: str | None = None,
        into: np.ndarray | None = None,
    ) -> None:
        super().__init__(problem, resources, output)
        self.output, self.k = output, problem.chain.k
        self._into = into if output == "probabilities" and not isinstance(problem, PackedProblem) else None
        k, m, (input_bytes, tiled) = self.k, len(problem.chain.edges.scores), problem.footprint()
        room = resources.work_memory // (resources.threads + (resources.threads > 1))
        fixed = 32 * (k * PITCH + TILE_CELLS)  # a slab's tables, and a piece with what is made of it
        self._lanes = not problem.chain.varies and 2 * fixed < room
        passes, returned = 1 if output is None else 4, output == "probabilities" and self._into is None
        if self._lanes:
            room, cycles = room - fixed, (2 + 10 * tiled) * k + min(m, k * k // 4) // 4
            each = 8 * k * (tiled + 3 * returned) + (k + 2) // 2 + 16 * (output is not None)
        else:
            cycles = 30 * k + m * (65 if problem.chain.varies else 1)
            each = 8 * k * (2 + passes) + 64 * m * problem.chain.varies
        # Lanes need some thousands of steps each to forget their guess, which matters more than the cache.
        best = 1 << (18 if (tiled or returned) and k <= 32 else 20)
        self.size_blocks(room, each + input_bytes, cycles * passes, best)

    def finish(self, column: np.ndarray, offset: float, length: int) -> float:
        """The log-likelihood, from the sequence's last forward column."""
        total = np.logaddexp.reduce(column + self.problem.chain.end)
        if total == -np.inf:
            raise self.problem.impossible(length, at_end=True)
        return offset + float(total)

    def forward(self, start: int, stop: int, column: np.ndarray) -> Carried:
        return self._attempt(start, stop, False, lambda stretches: _carry(stretches, column, False))

    def backward(self, start: int, stop: int, column: np.ndarray) -> Carried:
        return self._attempt(start, stop, False, lambda stretches: _carry(stretches, column, True))

    def smooth(self, start: int, stop: int, column: np.ndarray, after: np.ndarray | None) -> Carried:
        """Go forward, with a result for each position. With no backward column `after`, it is filtered."""

        def work(stretches: list[Stretch]) -> Carried:
            if after is not None:
                _carry(stretches, after, True)
            carried = Carried(start, stop, column.copy(), 0.0)
            gather = self._count if self.output in ("counts", "moves") else self._describe
            carried.result = gather(stretches, carried.column)
            carried.offset = sum(stretch.offset for stretch in stretches)
            return carried

        return self._attempt(start, stop, True, work)

    def guess(self, method: str, start: int, stop: int, run_up: int) -> np.ndarray:
        chain, flat = self.problem.chain, np.zeros(self.k)
        if method == "backward":
            return self.backward(
                stop, stop + run_up, chain.end if stop + run_up == self.problem.length else flat
            ).column
        return self.forward(start - run_up, start, flat if start > run_up else chain.start).column

    def agree(self, guess: np.ndarray, truth: np.ndarray) -> bool:
        return np.allclose(guess, truth, rtol=0, atol=TOLERANCE)

    def _attempt(
        self, start: int, stop: int, tables: bool, work: Callable[[list[Stretch]], Carried]
    ) -> Carried:
        """Use lanes for all but the sequence's ends and an odd remainder, or else logs throughout."""
        problem, evidence = self.problem, self.problem.evidence(start, stop)

        def logs(first: int, end: int, keep: bool) -> list[Stretch]:
            size = max(64, TILE_CELLS // self.k)
            parts = (
                (a, evidence.part(a - start, min(a + size, end) - start)) for a in range(first, end, size)
            )
            return [LogStretch(problem, *part, tables and keep) for part in parts]

        first = max(start, 1)
        first += -first % 8  # so that rows of results start on cache lines
        end = first + (stop - (stop == problem.length) - first) // GRANULE * GRANULE
        for hasty in (True, False) if self._lanes and end - first >= SHORTEST else ():
            self.arena.clear()
            lanes = LaneStretch(problem, first, evidence.part(first - start, end - start), self.arena, hasty)
            try:
                return work([*logs(start, first, True), lanes, *logs(end, stop, True)])
            except Misguessed:
                continue
            except NeedsLogs:
                break
        return work(logs(start, stop, not self._lanes or (stop - start) * self.k <= TILE_CELLS))

    def _describe(self, stretches: list[Stretch], column: np.ndarray) -> np.ndarray:
        start, stop, output, model = (
            stretches[0].start,
            stretches[-1].stop,
            str(self.output),
            self.problem.model,
        )
        if output != "probabilities":
            result = np.empty(stop - start, shape_output(np.empty((0, self.k)), output, model).dtype)
        else:
            result = np.empty((stop - start, self.k)) if self._into is None else self._into[start:stop]
        for stretch in stretches:
            part = result[stretch.start - start : stretch.stop - start]
            for piece in stretch.smooth(column, False, part if output == "probabilities" else None):
                if output != "probabilities":
                    shaped = shape_output(piece.rows.reshape(-1, self.k), output, model)
                    piece.of(part)[:] = shaped.reshape(len(piece.rows), -1)
        return result

    def _count(self, stretches: list[Stretch], column: np.ndarray) -> Counts:
        problem, model, start = self.problem, self.problem.model, stretches[0].start
        observed = problem.observations(start, stretches[-1].stop) if self.output == "counts" else None
        total = Counts(np.zeros(model.k), None, None)
        for stretch in stretches:
            for piece in stretch.smooth(column, True, None):
                weights, statistics = piece.rows.reshape(-1, self.k)[:, : model.k], None
                if observed is not None:
                    some = piece.of(observed[stretch.start - start : stretch.stop - start])
                    some = some.reshape(-1, *observed.shape[1:])
                    statistics = model.emissions.statistics(some, np.ascontiguousarray(weights))
                total = total.plus(Counts(weights[0] * (stretch.start == 0), None, statistics))
            restarts, counts = problem.split(stretch.counts)
            total = total.plus(Counts(restarts, self._unit_counts(stretch, counts), None))
        return total

    def _unit_counts(self, stretch: Stretch, counts: np.ndarray) -> np.ndarray | None:
        """Counts by kind of move, as counts of single steps."""
        problem, distance = self.problem, self.problem.model.distance
        if distance is None:
            return counts[0]
        gaps = np.unique(
            gaps_before(problem.source, problem.outer(stretch.start), problem.outer(stretch.stop))
        )
        return distance.unit_counts(gaps, counts) if len(gaps) else None


def _carry(stretches: list[Stretch], column: np.ndarray, backward: bool) -> Carried:
    column = column.copy()
    for stretch in stretches[:: -1 if backward else 1]:
        stretch.carry(column, backward)
    return Carried(stretches[0].start, stretches[-1].stop, column, sum(s.offset for s in stretches))
