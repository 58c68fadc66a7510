"""Marks that are present or absent, independently of each other, as in ChromHMM."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamvit.errors import BadObservation
from streamvit.kernels.alignment import aligned
from streamvit.kernels.marks import mark_scores, mark_sums, pattern_codes, survey
from streamvit.kernels.symbols import largest
from streamvit.model.emissions.base import Table
from streamvit.model.emissions.builtin import TABLE_CELLS, TREAT_AS_MISSING, BuiltIn, one_or_many, shown
from streamvit.model.emissions.codes import encode, weight_by_code
from streamvit.model.emissions.parameters import (
    by_feature,
    outcome_logs,
    probabilities_per_state,
    refit_chances,
)

_MISSING = 2


class Bernoulli(BuiltIn):
    """Mark f is 1 in state j with probability `probabilities[j][f]`, else 0. `columns` names the marks."""

    kind = "bernoulli"

    def __init__(
        self, probabilities: Any, columns: Sequence[str] | None = None, missing: Sequence[float] = ()
    ) -> None:
        self.probabilities = probabilities_per_state(probabilities)
        self._logs = outcome_logs(self.probabilities)
        self.k, self.width, _ = self._logs.shape
        super().__init__(missing, columns)

    def log_likelihood(self, observations: np.ndarray) -> np.ndarray:
        return self._tile(self._marks(observations))

    def tabulate(self, observations: np.ndarray) -> Table | None:
        numbered = self._number(self._marks(observations))
        if numbered is None:
            return None
        codes, bases = numbered
        return Table(codes, self._table(bases, lambda: self._tile(_patterns(bases))))

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        chances = by_feature(self.probabilities)[states]
        return one_or_many((random.random(chances.shape) < chances).astype(np.int8))

    def statistics(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(2, d, k) sums of the weights where a mark is present, and where it is not missing."""
        marks = self._marks(observations)
        if numbered := self._number(marks, limit=len(marks)):
            codes, bases = numbered
            marks = _patterns(bases)
            weights = weight_by_code(codes, len(marks), weights)
        totals = np.zeros((3, marks.shape[1], len(self._logs)))
        mark_sums(marks, weights, totals)
        return np.stack([totals[1], totals[0] + totals[1]])

    def refit(self, statistics: np.ndarray, pseudocount: float) -> "Bernoulli":
        return self._replace(probabilities=refit_chances(self.probabilities, statistics, pseudocount))

    def _marks(self, observations: np.ndarray) -> np.ndarray:
        block = self._numbers(observations)
        outcomes, fault = encode(block.ravel(), _MISSING)
        if fault < block.size:
            position, mark = divmod(fault, block.shape[1])
            name = self.columns[mark] if self.columns else f"column {mark}"
            value = shown(block[position, mark])
            raise BadObservation(position, f"{name} is {value}, but a mark is 0 or 1.\n{TREAT_AS_MISSING}")
        return outcomes.reshape(block.shape)

    def _tile(self, marks: np.ndarray) -> np.ndarray:
        out = aligned((len(self._logs), len(marks)))
        mark_scores(marks, self._logs, out)
        return out.T

    def _number(
        self, marks: np.ndarray, limit: int = TABLE_CELLS
    ) -> tuple[np.ndarray, tuple[int, ...]] | None:
        """Each position's row among `_patterns(bases)`, and the bases; None if there are too many rows.

        A mark's base is 2 if it is never missing in the block, 1 if it always is, and otherwise 3.
        """
        bases = (2,) * marks.shape[1]
        if largest(marks.ravel()) == _MISSING:
            seen = np.zeros(len(bases), np.uint8)
            survey(marks, seen)
            bases = tuple(2 if bits < 1 << _MISSING else 1 if bits == 1 << _MISSING else 3 for bits in seen)
        size = math.prod(bases)
        if size > min(limit, TABLE_CELLS // len(self._logs)):
            return None
        codes = np.empty(len(marks), np.min_scalar_type(size - 1))
        pattern_codes(marks, np.where(np.equal(bases, 1), 0, _strides(bases)), codes)
        return codes, bases


def _strides(bases: tuple[int, ...]) -> np.ndarray:
    return np.cumprod((1, *bases[:-1]))


def _patterns(bases: tuple[int, ...]) -> np.ndarray:
    """Every pattern of marks with these bases, in the order of their codes."""
    codes = np.arange(math.prod(bases))
    patterns = np.full((len(codes), len(bases)), _MISSING, np.uint8)
    for mark, (base, stride) in enumerate(zip(bases, _strides(bases), strict=True)):
        if base > 1:
            patterns[:, mark] = codes // stride % base
    return patterns
