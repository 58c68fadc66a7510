"""The sum-product trellis: likelihoods, posteriors and expected counts over ranges."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamvit.kernels.sum_lanes import TOLERANCE
from streamvit.resources import Resources
from streamvit.trellis.evidence import TILE_CELLS, gaps_before, observations
from streamvit.trellis.outputs import shape_output
from streamvit.trellis.problem import PackedProblem, Problem
from streamvit.trellis.scheduler import GRANULE, Scheduled
from streamvit.trellis.stretches import LaneStretch, LogStretch, NeedsLogs

SHORTEST = 8 * GRANULE  # for lanes
Stretch = LaneStretch | LogStretch


class Counts(NamedTuple):
    """What training adds up. None stands for what is not trained."""

    starts: np.ndarray
    edges: np.ndarray | None
    statistics: np.ndarray | None


@dataclass
class Carried:
    """What a range does to the column that enters it, and what was asked of it besides."""

    start: int
    stop: int
    column: np.ndarray
    offset: float  # the log of what was taken out of the column
    result: Any = None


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
        tables = tiled + (0 if output is None else 2 if self._into is not None else 5)
        extra = 64 * m if problem.chain.varies else 0
        room = resources.work_memory // (resources.threads + (resources.threads > 1))
        # Lanes need some thousands of steps each to forget their guess, which matters more than the cache.
        best = 1 << (18 if tiled or (output and k <= 16) else 20)
        cycles = (30 * k + m + extra) * (1 if output is None else 3)
        self.size_blocks(room, 8 * k * tables + k // 4 + 24 * tiled + input_bytes + extra, cycles, best)

    def finish(self, column: np.ndarray, offset: float, length: int) -> float:
        """The log-likelihood, from the sequence's last forward column."""
        total = np.logaddexp.reduce(column + self.problem.chain.end)
        if total == -np.inf:
            raise self.problem.impossible(length, at_end=True)
        return offset + float(total)

    def forward(self, start: int, stop: int, column: np.ndarray) -> Carried:
        return self._attempt(start, stop, lambda stretches: _carry(stretches, column, False, False))

    def backward(self, start: int, stop: int, column: np.ndarray) -> Carried:
        return self._attempt(start, stop, lambda stretches: _carry(stretches, column, True, False))

    def smooth(self, start: int, stop: int, column: np.ndarray, after: np.ndarray | None) -> Carried:
        """Go forward, with a result for each position. With no backward column `after`, it is filtered."""
        counting = self.output in ("counts", "moves")

        def work(stretches: list[Stretch]) -> Carried:
            if after is not None:
                _carry(stretches, after, True, True)
            carried, rows = _carry(stretches, column, False, True), self._rows(start, stop)
            edges = [s.combine(rows[s.start - start : s.stop - start], counting) for s in stretches]
            if counting:
                carried.result = self._counts(stretches, edges, rows)
            else:
                carried.result = shape_output(rows, str(self.output), self.problem.model)
            return carried

        return self._attempt(start, stop, work)

    def guess(self, method: str, start: int, stop: int, run_up: int) -> np.ndarray:
        chain, flat = self.problem.chain, np.zeros(self.k)
        if method == "backward":
            return self.backward(
                stop, stop + run_up, chain.end if stop + run_up == self.problem.length else flat
            ).column
        return self.forward(start - run_up, start, flat if start > run_up else chain.start).column

    def agree(self, guess: np.ndarray, truth: np.ndarray) -> bool:
        return np.allclose(guess, truth, rtol=0, atol=TOLERANCE)

    def _attempt(self, start: int, stop: int, work: Callable[[list[Stretch]], Carried]) -> Carried:
        """Use lanes for all but the sequence's ends and an odd remainder, or else logs throughout."""
        problem, evidence = self.problem, self.problem.evidence(start, stop)

        def stretch(kind: type[Stretch], first: int, end: int) -> Stretch:
            return kind(problem, first, evidence.part(first - start, end - start), self.arena)

        first = start + (start == 0)
        end = first + (stop - (stop == problem.length) - first) // GRANULE * GRANULE
        if end - first >= SHORTEST and not problem.chain.varies:
            self.arena.clear()
            cuts = (LogStretch, start, first), (LaneStretch, first, end), (LogStretch, end, stop)
            try:
                return work([stretch(kind, a, b) for kind, a, b in cuts if a < b])
            except NeedsLogs:
                pass
        self.arena.clear()
        size = max(64, TILE_CELLS // self.k)
        return work([stretch(LogStretch, a, min(a + size, stop)) for a in range(start, stop, size)])

    def _rows(self, start: int, stop: int) -> np.ndarray:
        if self._into is not None:
            return self._into[start:stop]
        if self.output == "probabilities":
            return np.empty((stop - start, self.k))
        return self.arena.take((stop - start) * self.k, np.float64).reshape(-1, self.k)

    def _counts(self, stretches: list[Stretch], edges: list[Any], rows: np.ndarray) -> Counts:
        problem, model, start = self.problem, self.problem.model, stretches[0].start
        starts = rows[0, : model.k] * (start == 0)
        steps: Any = 0.0
        for stretch, counts in zip(stretches, edges, strict=True):
            restarts, counts = problem.split(counts)
            starts = starts + restarts
            if model.distance is None:
                steps += counts[0]
            elif steps is not None:
                gaps = np.unique(
                    gaps_before(problem.source, problem.outer(stretch.start), problem.outer(stretch.stop))
                )
                unit = model.distance.unit_counts(gaps, counts) if len(gaps) else 0.0
                steps = None if unit is None else steps + unit
        weights, statistics = np.ascontiguousarray(problem.own(start, rows)), None
        if self.output == "counts" and len(weights):
            first = problem.outer(start)
            statistics = model.emissions.statistics(
                observations(model, problem.source, first, first + len(weights)), weights
            )
        return Counts(starts, steps, statistics)


def _carry(stretches: list[Stretch], column: np.ndarray, backward: bool, keep: bool) -> Carried:
    column = column.copy()
    offset = sum(stretch.carry(column, backward, keep) for stretch in stretches[:: -1 if backward else 1])
    return Carried(stretches[0].start, stretches[-1].stop, column, offset)
