"""Iterative Viterbi (Silaghi), in about one pass.

A filler with score e per symbol stands before and after the model. If the best stretch beats the filler, e
becomes that stretch's mean and the search is repeated; once it only ties, no stretch has a better mean.
Raising e never moves a surviving stretch's start to the left. So e is settled for a growing prefix of the
sequence, and each repeat goes back only to where the oldest survivor started.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from streamvit.errors import InputError
from streamvit.io.source import Source
from streamvit.kernels.searching import UNIT, compete
from streamvit.model import HMM
from streamvit.resources import Resources, whole_number
from streamvit.search.stretches import Stretches

# The filler's score falls from its first guess, and after a mean that was rounded upwards because its sum lay
# beyond the grid's exact range. Each fall mends some 15 digits, and the limit rules out a cycle.
MOST_FALLS = 40


class Match(NamedTuple):
    """Positions [start, stop) and their best path's mean log score per symbol."""

    start: int
    stop: int
    score: float


class NoMatch(InputError):
    """The sequence has no stretch of the minimum length that the model allows."""


def find(
    model: HMM, source: Source, resources: Resources, *, min_length: int = 1, skip_missing: bool = False
) -> Match:
    """The stretch of one sequence with the best mean score: on a tie the first, then the shortest.

    Missing data has likelihood 1, as everywhere. With `skip_missing`, a stretch holds none.
    """
    length = whole_number("min_length", min_length)
    place = ", ".join(filter(None, [source.origin, source.name]))
    if source.reach(length) < length:
        raise NoMatch(
            f"{place}: its length, {source.measure():,}, is below the minimum of {length:,}. "
            "Lower the minimum or give a longer sequence."
        )
    if match := _search(model, source, resources, length, skip_missing):
        return match
    raise NoMatch(
        f"{place}: the model gives probability 0 to every stretch of {length:,} or more positions"
        f"{' that holds no missing data' if skip_missing else ''}.\n"
        "Check the zeros in its start, transitions, emissions and end."
    )


def _search(
    model: HMM, source: Source, resources: Resources, length: int, skip_missing: bool
) -> Match | None:
    def race(mean: Fraction, origin: int) -> _Race:
        level = float(mean // 1 * Fraction(UNIT))
        return _Race(Stretches(model, source, resources, length, level, skip_missing), mean, origin)

    current = race(Fraction(0), 0)
    origin = horizon = 0  # stretches that start in [origin, horizon) are being compared
    while True:
        wanted = horizon + max(current.stretches.tile, horizon - origin, length)  # repeats stay linear in all
        horizon = source.reach(wanted + length - 1) - length + 1
        falls = 0
        while (mean := current.run_to(horizon)) is not None and _differ(mean, current.mean):
            if mean < current.mean and (falls := falls + 1) > MOST_FALLS:
                break
            current = race(mean, origin)
        if horizon < wanted:
            return None if mean is None else Match(*current.leader, float(mean * Fraction(UNIT)))
        oldest = current.oldest_survivor()
        if mean is not None:
            origin = oldest
            # The caller will want the match's coordinates, and only uneven ones have to be read.
            source.release(origin if source.bins else min(origin, current.leader[0]))
        elif oldest == horizon:
            origin = horizon


def _differ(a: Fraction, b: Fraction) -> bool:
    """Exactly, for means that lie within the grid's exact range."""
    return abs(a - b) > (abs(a) / 2**50 if abs(a) > 2**53 else 0)


class _Race:
    """One search from `origin` on, against a filler that scores `mean` grid units per symbol."""

    def __init__(self, stretches: Stretches, mean: Fraction, origin: int) -> None:
        self.stretches, self.mean, self._next = stretches, mean, origin
        k = stretches.model.k
        self._gains, self._marks = np.full((2, k), -np.inf), np.zeros((2, k, 2), np.int64)
        self._best_gain, self._best_marks = np.full(1, -np.inf), np.zeros(3, np.int64)

    @property
    def leader(self) -> tuple[int, int]:
        """The start and stop of the stretch that is furthest ahead of the filler."""
        return int(self._best_marks[1]), int(self._best_marks[2])

    def run_to(self, horizon: int) -> Fraction | None:
        """Let in the stretches that start before `horizon`. Returns the leader's mean, if there is one."""
        model, length, tile = self.stretches.model, self.stretches.length, self.stretches.tile
        denominator = self.mean.denominator
        rate = self.mean.numerator % denominator
        owed, debt = divmod(rate * length, denominator)
        for first in range(self._next, horizon, tile):
            openings, block = self.stretches.starting(first, min(first + tile, horizon))
            openings -= owed * UNIT
            compete(
                openings, *block, model.edges.offsets, model.edges.sources, self.stretches.end,
                first, length, rate, denominator, debt,
                self._gains, self._marks, self._best_gain, self._best_marks,
            )  # fmt: skip
        self._next = horizon
        if self._best_gain[0] == -np.inf:
            return None
        start, stop = self.leader
        lead = Fraction(self._best_gain[0]) / Fraction(UNIT) - Fraction(int(self._best_marks[0]), denominator)
        # Far from 0 the level is rounded, and the lead is over the filler that was really used.
        filler = Fraction(self.stretches.level) / Fraction(UNIT) + Fraction(rate, denominator)
        return filler + lead / (stop - start)

    def oldest_survivor(self) -> int:
        """No stretch that starts earlier can still win, now or against a better filler."""
        side = self._next % 2
        return int(self._marks[side, self._gains[side] > -np.inf, 1].min(initial=self._next))
