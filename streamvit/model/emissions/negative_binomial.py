"""Counts that vary more than Poisson ones, as read depths do."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamvit.kernels.counts import NODES, count_histograms, negative_binomial, negative_binomial_fit
from streamvit.model.emissions.counts import Counts
from streamvit.model.emissions.parameters import by_feature, rates_per_state, spreads_per_state

_FITTED_SIZES = (1e-4, 1e8)  # the range of 1 / dispersion that training searches
_GOLDEN = (math.sqrt(5) - 1) / 2


class NegativeBinomial(Counts):
    """Counts whose variance is `mean + dispersion * mean**2`. Both have shape (k,) or (k, d).

    With `exposure`, the observations have a last column that multiplies the means at its position. A
    position whose exposure is 0 or missing is missing.
    """

    kind = "negative_binomial"

    def __init__(
        self,
        means: Any,
        dispersions: Any,
        exposure: bool = False,
        missing: Sequence[float] = (),
        columns: Sequence[str] | None = None,
    ) -> None:
        self.means = rates_per_state(means, "means")
        self.dispersions = spreads_per_state(dispersions, "dispersions", self.means)
        self._means = by_feature(self.means)
        self._sizes = 1 / by_feature(self.dispersions)
        super().__init__(self._means, exposure, missing, columns)

    def _fill(self, block: np.ndarray, out: np.ndarray) -> None:
        negative_binomial(block, self._means, self._sizes, out)

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        rates = random.gamma(self._sizes[states], (self._means / self._sizes)[states])
        return self._with_exposure(random.poisson(rates))

    def statistics(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(d, 3, nodes, k) histograms, from which the likelihood of any parameters follows."""
        totals = np.zeros((self._features, 3, len(NODES), self._states))
        count_histograms(self._counts(observations), weights, totals)
        return totals

    def refit(self, statistics: np.ndarray, pseudocount: float) -> "NegativeBinomial":
        means, dispersions = self._means.copy(), by_feature(self.dispersions).copy()
        for j, f in np.argwhere((statistics[:, 1].sum(axis=1).T > 0) & (means > 0)):
            histograms = np.ascontiguousarray(statistics[f, :, :, j])
            means[j, f], size = self._improve(histograms, self._sizes[j, f], pseudocount)
            if size != self._sizes[j, f]:
                dispersions[j, f] = 1 / size
        return self._replace(
            means=means.reshape(self.means.shape), dispersions=dispersions.reshape(self.dispersions.shape)
        )

    def _improve(self, histograms: np.ndarray, size: float, pseudocount: float) -> tuple[float, float]:
        """The best mean and size. Each hardly depends on the other, so they are found in turn."""
        _, weights, counts = histograms
        mean = counts.sum() / (weights @ NODES)  # the best for any size, where exposures are equal

        def fit(mean: float, size: float) -> float:
            return negative_binomial_fit(histograms, float(mean), float(size))

        def best_mean(size: float) -> float:
            return _peak(lambda other: fit(other, size), mean / 1e15, mean * 1e15)

        def best_size(mean: float) -> float:
            return max(size, _peak(partial(fit, mean), *_FITTED_SIZES), key=partial(fit, mean))

        if mean > 0:
            if self.exposure:
                mean = best_mean(size)
            size = best_size(mean)
            if self.exposure:
                mean = best_mean(size)
        return mean + pseudocount / (weights @ NODES), size


def _peak(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a function with one maximum has it, by golden-section search on a log scale."""
    near, far = math.log(low), math.log(high)
    best = near + (1 - _GOLDEN) * (far - near)
    height = function(math.exp(best))
    while abs(far - near) > 1e-9:
        other = near + _GOLDEN * (far - near)
        if (value := function(math.exp(other))) > height:
            near, best, height = best, other, value
        else:
            near, far = other, near
    return math.exp(best)
