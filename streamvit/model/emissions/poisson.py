"""Counts of independent events, such as reads or variants in a bin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamvit.kernels.counts import count_sums, negative_binomial
from streamvit.model.emissions.counts import Counts
from streamvit.model.emissions.parameters import by_feature, rates_per_state, ratio_or_old


class Poisson(Counts):
    """Poisson counts with `rates` of shape (k,) or (k, d).

    With `exposure`, the observations have a last column that multiplies the rates at its position. A
    position whose exposure is 0 or missing is missing.
    """

    kind = "poisson"

    def __init__(
        self,
        rates: Any,
        exposure: bool = False,
        missing: Sequence[float] = (),
        columns: Sequence[str] | None = None,
    ) -> None:
        self.rates = rates_per_state(rates, "rates")
        self._rates = by_feature(self.rates)
        self._sizes = np.full(self._rates.shape, np.inf)
        super().__init__(self._rates, exposure, missing, columns)

    def _fill(self, block: np.ndarray, out: np.ndarray) -> None:
        negative_binomial(block, self._rates, self._sizes, out)

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self._with_exposure(random.poisson(self._rates[states]))

    def statistics(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(2, d, k) sums of counts and of exposures."""
        totals = np.zeros((2, *self._rates.T.shape))
        count_sums(self._counts(observations), weights, totals)
        return totals

    def refit(self, statistics: np.ndarray, pseudocount: float) -> "Poisson":
        counts, exposures = statistics.swapaxes(1, 2)
        counts = np.where(self._rates > 0, counts + pseudocount, 0)
        return self._replace(rates=ratio_or_old(counts, exposures, exposures, self.rates))
