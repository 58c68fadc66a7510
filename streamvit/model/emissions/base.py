"""What the rest of the package knows about emissions."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from streamvit.errors import ModelError


class Table(NamedTuple):
    """A block of observations that take few distinct values: position t has `rows[codes[t]]`."""

    codes: np.ndarray  # (n,) unsigned and contiguous; uint8 is fastest
    rows: np.ndarray  # (codes, k) log-likelihoods. Pass the same array each time and it is prepared once


class Emission(ABC):
    """How likely an observation is in each state. Only `log_likelihood` is needed to decode.

    Observations come as (n,) or (n, features), in any order and any grouping, so a position's result must
    depend on that position alone, to the last bit. Methods are called from several threads at once.
    A value that makes no sense raises `BadObservation` with its index in the block.
    """

    k: int | None = None  # the number of states, where the parameters tell
    width: int | None = None  # the features in an observation, where the parameters tell
    symbols: int | None = None  # the number of values, if they are so few that every block is tabled
    columns: tuple[str, ...] | None = None  # feature names, matched to an input that names its own
    relative: bool = True  # whether a position's best log-likelihood is taken out before rounding

    @abstractmethod
    def log_likelihood(self, observations: np.ndarray) -> np.ndarray:
        """(n, k) float64, finite or -inf, and 0 for missing data. Fortran order is fastest."""

    def tabulate(self, observations: np.ndarray) -> Table | None:
        """The same numbers in table form, where that is possible."""
        return None

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """One observation for each of `states`."""
        raise ModelError(f"{type(self).__name__} emissions cannot be sampled: they have no `sample` method.")

    def statistics(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What training needs from a block, given (n, k) state weights. Blocks' results are added up."""
        raise ModelError(
            f"{type(self).__name__} emissions cannot be trained. Hold them fixed, or give the class "
            "`statistics` and `refit` methods."
        )

    def refit(self, statistics: np.ndarray, pseudocount: float) -> "Emission":
        """New emissions from summed statistics. A state with no weight keeps its parameters."""
        raise ModelError(f"{type(self).__name__} emissions cannot be trained: they have no `refit` method.")
