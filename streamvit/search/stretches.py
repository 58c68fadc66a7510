"""The scores of all stretches of one length: what a search lets into its competition."""

import functools
from typing import NamedTuple

import numpy as np

from streamvit.io.source import Source
from streamvit.kernels.searching import pivoted, staggered
from streamvit.model import HMM
from streamvit.model.emissions import Categorical, LogLikelihood
from streamvit.resources import Resources
from streamvit.trellis.evidence import log_likelihoods, moves, observations, on_grid

TILE_BYTES = 4 << 20
HUGE = 1e280


class Block(NamedTuple):
    """Some positions' grid scores, in the form that the kernels take."""

    scores: np.ndarray
    kinds: np.ndarray
    table: np.ndarray


class Stretches:
    """The stretches of exactly `length` positions, scored on the grid with `level` taken off each position.

    With `skip_missing`, a position with nothing observed is impossible in every state.
    """

    def __init__(
        self, model: HMM, source: Source, resources: Resources, length: int, level: float, skip_missing: bool
    ) -> None:
        self.model, self.source, self.length = model, source, length
        self.level, self._skip_missing = level, skip_missing
        self._start, self.end = on_grid(_summable(model.log_start)), on_grid(_summable(model.log_end))
        self._edges = model.edges.sources, model.edges.targets
        budget = resources.work_memory // 16
        per_position = 8 * (model.k + (0 if model.distance is None else len(model.edges.scores)))
        self.tile = max(1, min(resources.block_size or TILE_BYTES // per_position, budget // per_position))
        self._pivots = 2 * model.k < length and 8 * model.k**2 <= budget
        self._products: dict[int, np.ndarray] = {}  # whole tiles inside a long stretch, by their start
        self._most_products = 4 * budget // (8 * model.k**2 + 256)

    def block(self, start: int, stop: int) -> Block:
        logs = _summable(np.asfortranarray(log_likelihoods(self.model, self.source, start, stop)))
        best = logs.max(axis=1, keepdims=True)
        if self.model.emissions.relative:
            taken = np.where(best > -np.inf, best, 0.0)
            scores = on_grid(logs - taken) + (on_grid(taken) - self.level)
        else:
            scores = on_grid(logs) - self.level
        if self._skip_missing and not best.all():
            scores[self._missing(logs, start, stop)] = -np.inf
        kinds, table = moves(self.model, self.source, start, stop)
        return Block(np.ascontiguousarray(scores), kinds, on_grid(_summable(table)))

    def starting(self, start: int, stop: int) -> tuple[np.ndarray, Block]:
        """For at most a tile of starts: the best score (n, k) by last state, and the last positions."""
        k, length, count = self.model.k, self.length, stop - start
        tail = self.block(start + length - 1, stop + length - 1)
        if length == 1:
            return tail.scores + self._start, tail
        out = np.empty((count, k))
        if self._pivots:
            middle = self._across(stop, stop + length - 1 - (count - 1) % length)
            head = self.block(start, stop)
            pivoted(*head, *tail, *self._edges, self._start, length, middle, np.empty((2, k, k)), out)
        else:
            self._follow(start, stop + length - 1, np.full((2, k, min(length, count)), -np.inf), out)
        return out, tail

    def _missing(self, logs: np.ndarray, start: int, stop: int) -> np.ndarray:
        """The positions with likelihood 1 in every state, except where that is a real observation's score."""
        emissions, block = self.model.emissions, observations(self.model, self.source, start, stop)
        if isinstance(emissions, Categorical):
            return np.flatnonzero(emissions.tabulate(block).codes == emissions.symbols)
        if isinstance(emissions, LogLikelihood):
            logs = ~(np.isnan(block) | np.isin(block, emissions.missing)).reshape(logs.shape)
        return np.flatnonzero(~logs.any(axis=1))

    def _follow(self, start: int, stop: int, pair: np.ndarray, out: np.ndarray) -> None:
        for at in range(start, stop, self.tile):
            block = self.block(at, min(at + self.tile, stop))
            staggered(*block, *self._edges, self._start, self.length, at - start, pair, out)

    def _product(self, start: int, stop: int) -> np.ndarray:
        """The best score (k, k) from each state before `start` to each state before `stop`."""
        k = self.model.k
        pair = np.full((2, k, k), -np.inf)
        np.fill_diagonal(pair[0], 0.0)
        self._follow(start, stop, pair, np.empty((0, k)))
        return pair[(stop - start) % 2].T.copy()

    def _across(self, start: int, stop: int) -> np.ndarray:
        """The same, reusing the whole tiles that it shares with the call before."""
        span = self.tile * (1 + self.length // (self.tile * max(1, self._most_products)))
        inner = range(start + -start % span, stop - span + 1, span)
        if not inner:
            return self._product(start, stop)
        self._products = {
            at: self._products[at] if at in self._products else self._product(at, at + span) for at in inner
        }
        parts = (
            self._product(start, inner[0]),
            *self._products.values(),
            self._product(inner[-1] + span, stop),
        )
        return functools.reduce(_multiply, parts)


def _summable(logs: np.ndarray) -> np.ndarray:
    """Scores whose sums cannot overflow. One such as the lowest float is a stand-in for -inf."""
    return np.where(logs < -HUGE, -np.inf, np.minimum(logs, HUGE))


def _multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The max-plus product of two square matrices."""
    return np.array([(row[:, None] + right).max(axis=0) for row in left])
