"""Runs the sequential Viterbi kernels, which serve every model."""

import threading

import numpy as np

from streamvit.kernels.alignment import aligned
from streamvit.kernels.max_columns import GROUP, TAG, TAGGABLE, dense_walker, edge_walker
from streamvit.kernels.shuffles import PERMUTED
from streamvit.trellis.evidence import NO_KINDS, on_grid, padded
from streamvit.trellis.pointers import IN_ORDER
from streamvit.trellis.problem import Chain

DENSEST = 2048  # states; a larger matrix is slower to stream than its edges are to walk
Moves = tuple[np.ndarray, np.ndarray] | None  # each position's kind of move, and each kind's scores
Advanced = tuple[int, int, float]  # the positions explained, the offset, and the cycles for each position


class Matrix:
    """A chain's transitions on the grid, for all pairs of states."""

    places = IN_ORDER

    def __init__(self, chain: Chain) -> None:
        k, edges = chain.k, chain.edges
        self._groups = padded(k) // GROUP
        self._moves, self._stay = aligned((k, padded(k)), -np.inf), aligned((padded(k),), -np.inf)
        self._moves[edges.sources, edges.targets] = on_grid(edges.scores)
        self._tagged = k <= 256 and bool(np.abs(self._moves[:, :k]).max() <= TAGGABLE)
        if self._tagged:
            self._moves += TAG * (255 - np.arange(k))[:, None]
        self.worst_cycles = self._cycles(k)
        self._stay[:k] = self._moves.diagonal()
        np.fill_diagonal(self._moves, -np.inf)
        self._local = threading.local()

    def _cycles(self, rows: float) -> float:
        return 30 + self._groups * (10 + (2.5 if self._tagged else 4) * rows)

    def advance(
        self, column: np.ndarray, opening: bool, codes: np.ndarray, rows: np.ndarray, pointers: np.ndarray,
        moves: Moves,
    ) -> Advanced:  # fmt: skip
        """See `kernels.max_columns`."""
        if not hasattr(self._local, "margins"):
            self._local.margins = aligned(self._moves.shape, np.nan)
        done, whole, fraction, visited = dense_walker(self._tagged)(
            column, opening, codes, rows, pointers, self._moves, self._stay, self._local.margins
        )
        return done, grid_units(whole, fraction), self._cycles(visited / len(codes))


class Layers:
    """A chain's edges on the grid, a layer at a time into each group of states.

    States that are alike in their number of edges and in what they can emit are put in the same group.
    """

    def __init__(self, chain: Chain) -> None:
        k, edges, pad = chain.k, chain.edges, padded(chain.k)
        self._groups, self._size = pad // GROUP, pad if pad <= PERMUTED else 0
        moving = edges.sources != edges.targets
        degrees = np.bincount(edges.targets[moving], minlength=k)
        self._order = np.lexsort((degrees, chain.emitting)) if k > GROUP else np.arange(k)
        places = np.argsort(self._order)
        self.places = IN_ORDER if (places == np.arange(k)).all() else places.astype(np.uint16)
        self._states = np.pad(self._order, (0, pad - k)).astype(np.uint16)
        depths = np.maximum.reduceat(degrees[self._order], np.arange(0, k, GROUP))
        self._offsets = pad + GROUP * np.append(0, np.cumsum(depths))
        layers = np.cumsum(moving) - 1 - (np.cumsum(degrees) - degrees)[edges.targets]
        place = places[edges.targets]
        self._slots = np.where(moving, self._offsets[place // GROUP] + layers * GROUP + place % GROUP, place)
        self.slots = int(self._offsets[-1])
        self.worst_cycles = self._cycles(self.slots - pad)
        self._sources = np.zeros(self.slots, np.uint16)
        self._sources[self._slots] = edges.sources
        self._source_places = places.astype(np.uint16)[self._sources]
        self._fixed = self._weights(edges.scores[None])

    def _cycles(self, slots: float) -> float:
        return 20 + 8 * self._groups + slots / GROUP * (3 * self._groups if self._size else 16)

    def _weights(self, scores: np.ndarray) -> np.ndarray:
        weights = aligned((len(scores), self.slots), -np.inf)
        weights[:, self._slots] = on_grid(scores)
        return weights

    def advance(
        self, column: np.ndarray, opening: bool, codes: np.ndarray, rows: np.ndarray, pointers: np.ndarray,
        moves: Moves,
    ) -> Advanced:  # fmt: skip
        """See `kernels.max_columns`. The pointers are left at the states' `places`."""
        kinds, weights = (NO_KINDS, self._fixed) if moves is None else (moves[0], self._weights(moves[1]))
        placed = column
        if len(self.places):
            placed, rows = column[self._order], rows.take(self._states, axis=1)
            rows[:, len(column) :] = -np.inf
        done, whole, fraction, visited = edge_walker(self._size)(
            placed, opening, codes, rows, pointers, self._states, self._offsets, self._sources,
            self._source_places, weights, kinds,
        )  # fmt: skip
        if len(self.places):
            column[self._order] = placed
        return done, grid_units(whole, fraction), self._cycles(visited / len(codes))


def prepare(chain: Chain) -> Matrix | Layers:
    """The cheaper form. A matrix costs less than its worst, since it is pruned."""
    k, m = chain.k, len(chain.edges.scores)
    dense = GROUP < k <= DENSEST and k * padded(k) <= (3 if padded(k) <= PERMUTED else 8) * m
    return Matrix(chain) if dense and not chain.varies else Layers(chain)


def grid_units(whole: float, fraction: int) -> int:
    """Whole nats and a rest, as one Python int. Past the range of floats it stays there."""
    return (int(max(-1e308, min(whole, 1e308))) << 32) + fraction
