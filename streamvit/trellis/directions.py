"""A chain's transitions as the sum-product kernels take them, forward and backward."""

import math
from functools import cached_property

import numpy as np

from streamvit.kernels.sum_lanes import FLOOR, LISTED
from streamvit.kernels.vector import AVX512
from streamvit.trellis.evidence import derived
from streamvit.trellis.problem import Chain

UNROLLED = 16  # up to this many states, each number has kernels of its own


class Direction:
    """A chain's edges by the state that they lead to, going forward or backward. The best scores 0."""

    def __init__(self, chain: Chain, backward: bool) -> None:
        edges, k = chain.edges, chain.k
        origins, goals = (edges.targets, edges.sources) if backward else (edges.sources, edges.targets)
        self.k, self._order = k, np.lexsort((origins, goals))
        self.sources, self.targets = origins[self._order], goals[self._order]
        self.offsets = np.searchsorted(self.targets, np.arange(k + 1))
        self.scores, self.weights, self.shift = self.arrange(edges.scores[None])
        # The targets whose sums fit in registers at once, chosen to leave the fewest idle.
        self.group = min(range(12, 4, -1), key=lambda size: -k % size) if AVX512 else 2
        self.group = min(k, self.group)
        if k > 8 and 4 * len(origins) + 8 * k < k * k:
            self.group = LISTED
        self.states = k if k <= UNROLLED and self.group != LISTED else 0

    def arrange(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Kinds of scores in this order, less their best; their exponentials; and that best."""
        shift = float(scores.max(initial=-np.inf))
        shift = shift if shift > -np.inf else 0.0
        scores = scores.take(self._order, axis=1) - shift
        return scores, np.exp(scores), shift

    @cached_property
    def for_lanes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights, offsets and sources."""
        weights = floored(self.scores[0])
        if self.group != LISTED:
            matrix = np.zeros((-(-self.k // self.group), self.k, self.group))
            matrix[self.targets // self.group, self.sources, self.targets % self.group] = weights
            weights = matrix.ravel()
        return weights, self.offsets, self.sources


def directions(chain: Chain) -> tuple[Direction, Direction]:
    """Forward and backward."""
    cache = derived(chain)
    return cache.get(Direction) or cache.setdefault(
        Direction, (Direction(chain, False), Direction(chain, True))
    )


def floored(logs: np.ndarray) -> np.ndarray:
    return np.where(logs > -np.inf, np.exp(np.maximum(logs, math.log(FLOOR))), 0.0)
