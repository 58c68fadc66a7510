"""Runs the sequential Viterbi kernels, which serve every model."""

import threading

import numpy as np

from streamvit.kernels.max_columns import GROUP, advance_dense, advance_edges
from streamvit.trellis.evidence import NO_KINDS, aligned, on_grid, padded
from streamvit.trellis.problem import Chain

DENSEST = 2048  # states; a larger matrix is slower to stream than its edges are to walk


class Columns:
    """A chain's transitions on the grid, as a matrix or, if that is mostly zeros, as edge lists."""

    def __init__(self, chain: Chain) -> None:
        k, edges = chain.k, chain.edges
        m, self.k, self.groups = len(edges.scores), k, padded(k) // GROUP
        self.dense = not chain.varies and k <= DENSEST and k * self.groups <= 2 * (m + k)
        self.worst_cycles = self._cycles(k if self.dense else m)
        scores = on_grid(edges.scores)
        if self.dense:
            self._moves, self._stay = aligned((k, padded(k)), -np.inf), aligned((padded(k),), -np.inf)
            self._moves[edges.sources, edges.targets] = scores
            self._stay[:k] = self._moves.diagonal()
            np.fill_diagonal(self._moves, -np.inf)
            self._local = threading.local()
        else:
            degrees = np.diff(edges.offsets)
            self._targets = np.argsort(degrees, kind="stable").astype(np.uint16)
            self._offsets = np.append(0, np.cumsum(degrees[self._targets])).astype(np.uint32)
            self._order = np.argsort(degrees[edges.targets], kind="stable")
            self._sources, self._weights = (
                edges.sources[self._order].astype(np.uint16),
                scores[None, self._order],
            )

    def _cycles(self, visited: float) -> float:
        """About what a position costs, from the rows or edges that it visits."""
        return 20 + (self.groups * (4 + 2.5 * visited) if self.dense else 2.5 * visited + 4 * self.k)

    def advance(
        self,
        column: np.ndarray,
        opening: bool,
        codes: np.ndarray,
        rows: np.ndarray,
        pointers: np.ndarray,
        moves: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> tuple[int, int, float]:
        """See `kernels.max_columns`. Returns the positions explained, the offset and the cycles for each."""
        common = column, opening, codes, rows, pointers
        if self.dense:
            if not hasattr(self._local, "margins"):
                self._local.margins = np.full((self.k, self.k), np.nan)
            done, whole, fraction, visited = advance_dense(
                *common, self._moves, self._stay, self._local.margins
            )
        else:
            kinds, weights = NO_KINDS, self._weights
            if moves is not None:
                kinds, weights = moves[0], on_grid(moves[1].take(self._order, axis=1))
            done, whole, fraction, visited = advance_edges(
                *common, self._targets, self._offsets, self._sources, weights, kinds
            )
        return done, grid_units(whole, fraction), self._cycles(visited / len(codes))


def grid_units(whole: float, fraction: int) -> int:
    """Whole nats and a rest, as one Python int. Past the range of floats it stays there."""
    return (int(max(-1e308, min(whole, 1e308))) << 32) + fraction
