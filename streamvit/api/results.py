"""What the calls return."""

from typing import Any, NamedTuple

import numpy as np

from streamvit.model import HMM

# With `out`, it is the stored zarr, h5py or mapped array instead, or None for a format such as BED.
Array = np.ndarray | Any


class Decoded(NamedTuple):
    """The most probable path, as (n,) state indexes, and the log of its joint probability."""

    log_prob: float
    path: Array


class Posterior(NamedTuple):
    """The observations' log-likelihood, and the (n, k) probability of each state at each position."""

    log_likelihood: float
    probabilities: Array


class Fitted(NamedTuple):
    """The trained model, and the log-likelihood at the start of each iteration."""

    model: HMM
    log_likelihoods: list[float]


class Sample(NamedTuple):
    """Observations drawn from a model, and the states that emitted them."""

    observations: Array
    states: Array
