"""Successes out of a total, such as methylated reads out of all reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamvit.errors import BadObservation, ModelError
from streamvit.kernels.counts import binomial, count_sums, pair_ranks
from streamvit.model.emissions.base import Table
from streamvit.model.emissions.builtin import shown
from streamvit.model.emissions.counts import Counts, check_counts
from streamvit.model.emissions.parameters import (
    by_feature,
    outcome_logs,
    probabilities_per_state,
    refit_chances,
)

SAMPLED_TOTAL = 20


class Binomial(Counts):
    """Observations are (successes, total), and `probabilities` has each state's chance of a success."""

    kind = "binomial"

    def __init__(
        self, probabilities: Any, missing: Sequence[float] = (), columns: Sequence[str] | None = None
    ) -> None:
        self.probabilities = probabilities_per_state(probabilities)
        if self.probabilities.size != len(self.probabilities):
            raise ModelError(
                "Binomial emissions take one probability per state. For several tracks, combine several of "
                "them in independent emissions."
            )
        self._logs = np.ascontiguousarray(outcome_logs(self.probabilities)[:, 0, ::-1])
        super().__init__(by_feature(self.probabilities), True, missing, columns)  # the total is an exposure

    def _fill(self, block: np.ndarray, out: np.ndarray) -> None:
        binomial(block, self._logs, out)

    def tabulate(self, observations: np.ndarray) -> Table | None:
        block = self._counts(observations)
        total = float(np.fmax.reduce(block, axis=None, initial=0))
        size = self._table_size((total + 1) * (total + 2) / 2, len(block))
        if size is None:
            return None
        codes = np.empty(len(block), np.min_scalar_type(size - 1))
        pair_ranks(block, codes)
        return Table(codes, self._table(size, lambda: self._tile(_first_pairs(size))))

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The model says nothing of totals, so each is `SAMPLED_TOTAL`."""
        totals = np.full(len(states), SAMPLED_TOTAL)
        return np.column_stack([random.binomial(totals, self.probabilities.ravel()[states]), totals])

    def statistics(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(2, 1, k) sums of successes and of totals."""
        totals = np.zeros((2, 1, self._states))
        count_sums(self._counts(observations), weights, totals)
        return totals

    def refit(self, statistics: np.ndarray, pseudocount: float) -> "Binomial":
        return self._replace(probabilities=refit_chances(self.probabilities, statistics, pseudocount))

    def _layout(self) -> str:
        return "2: the successes, then the total"

    def _counts(self, observations: np.ndarray) -> np.ndarray:
        block = check_counts(self._numbers(observations))
        successes, totals = block.T
        for position in np.flatnonzero((successes > totals) & (totals >= 0))[:1]:
            raise BadObservation(
                int(position),
                f"there are {shown(successes[position])} successes out of {shown(totals[position])}.\n"
                "Give the successes in the first column and the total in the second.",
            )
        return block


def _first_pairs(count: int) -> np.ndarray:
    """(successes, total) in the order of `pair_ranks`."""
    totals, successes = np.tril_indices(int((2 * count) ** 0.5) + 1)
    return np.column_stack([successes, totals])[:count].astype(np.float64)
