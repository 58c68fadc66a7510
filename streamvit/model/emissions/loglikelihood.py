"""Log-likelihoods that were computed elsewhere."""

from collections.abc import Sequence

import numpy as np

from streamvit.errors import BadObservation
from streamvit.model.emissions.builtin import BuiltIn


class LogLikelihood(BuiltIn):
    """The observations are themselves (n, k) log-likelihoods. NaN is missing, and counts as 0."""

    kind = "loglikelihood"

    def __init__(self, missing: Sequence[float] = ()) -> None:
        super().__init__(missing)

    def log_likelihood(self, observations: np.ndarray) -> np.ndarray:
        block = self._numbers(observations).astype(np.float64, copy=False)
        if block.max(initial=0) < np.inf:  # false for NaN too
            return block
        for position, column in np.argwhere(block == np.inf)[:1]:
            raise BadObservation(
                int(position),
                f"the log-likelihood in column {column} is +inf.\n"
                "Give a finite number, -inf for an impossible state, or NaN for missing data.",
            )
        return np.where(np.isnan(block), 0.0, block)

    def statistics(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Nothing: there are no parameters, so training fits only the start and the transitions."""
        return np.zeros(0)

    def refit(self, statistics: np.ndarray, pseudocount: float) -> "LogLikelihood":
        return self
