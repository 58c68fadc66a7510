"""Transitions that depend on the gap between neighbouring observations."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from streamvit.errors import InputError, ModelError
from streamvit.model.checks import check_probabilities, check_scores, check_sums, logs, shown
from streamvit.model.transitions import Edges, Matrix, row_name

MAX_DISTANCE_STATES = 512  # every gap has a dense matrix of its own
_REMEMBERED_BYTES = 8 << 20  # of a user's function's results


class Power:
    """Transitions over a gap of g: the matrix of one step, to the power g.

    A rounded matrix is used as given for the first step and normalised for the others. Otherwise a row
    that sums to 1.001 would grow without bound over a long gap.
    """

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def __repr__(self) -> str:
        return f"Power({self.matrix!r})"


class MatrixPowers:
    """The powers of one matrix, each a product of its repeated squares."""

    def __init__(self, matrix: Matrix) -> None:
        _check_size(len(matrix.states))
        self._first = logs(matrix.dense())
        self._squares = _normalised(self._first)[None]
        self.edges = Edges.complete(self._first)

    def scores(self, gaps: np.ndarray) -> np.ndarray:
        """(G, m) logs of the transitions over each gap. A gap's row does not depend on the other gaps."""
        gaps = _checked(gaps)
        steps = np.maximum(gaps - 1, 0)
        powers = _advanced(self._first, self._squares_for(steps), steps)
        powers[gaps == 0] = logs(np.eye(len(self._first)))
        return _by_edge(powers)

    def unit_counts(self, gaps: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """(m,) expected counts of single steps, given (G, m) counts of the moves over each gap.

        A gap is its largest power of two plus a rest, so a move over it is a move over the rest and one
        under that square. Counts are split that way from the top down, and a square's counts in halves.
        """
        from streamvit.kernels.powers import split_counts

        k = len(self._first)
        gaps = _checked(gaps)
        squares = self._squares_for(gaps)
        identity = logs(np.eye(k))
        counts = np.reshape(counts, (-1, k, k)).transpose(0, 2, 1).astype(np.float64, order="C")
        under_square = np.zeros((k, k))
        for bit in reversed(range(len(squares))):
            square, half = squares[bit], np.zeros((k, k))
            under_square = split_counts(under_square[None], square[None], square, half)[0] + half
            chosen = np.flatnonzero(gaps >> bit)
            gaps[chosen] -= 1 << bit
            rests = _advanced(identity, squares, gaps[chosen])
            counts[chosen] = split_counts(counts[chosen], rests, square, under_square)
        return under_square.T.flatten()

    def _squares_for(self, steps: np.ndarray) -> np.ndarray:
        """Logs of the normalised matrix to the powers 1, 2, 4, ..., as far as any of `steps` needs."""
        needed = max(int(steps.max(initial=0)).bit_length(), 1)
        squares = self._squares  # replaced whole, so threads need no lock
        while len(squares) < needed:
            square = _advanced(squares[-1], squares[-1:], np.ones(1, np.int64))
            # Each squaring doubles the rounding error in a row's sum, unless that is taken out.
            self._squares = squares = np.concatenate([squares, _normalised(square)])
        return squares[:needed]


class GapFunction:
    """A user's function from one gap to a k x k matrix. Training holds it fixed."""

    def __init__(self, function: Callable[[int], Any], states: tuple[str, ...], normalised: bool) -> None:
        _check_size(len(states))
        self.function = function
        self._states = states
        self._normalised = normalised
        remembered = _REMEMBERED_BYTES // (8 * len(states) ** 2 + 256)
        self._matrix = functools.lru_cache(remembered)(self._call)
        self.edges = Edges.complete(self.scores(np.ones(1, np.int64)).reshape(len(states), -1).T)

    def __reduce__(self) -> tuple[Any, ...]:
        return GapFunction, (self.function, self._states, self._normalised)

    def scores(self, gaps: np.ndarray) -> np.ndarray:
        """(G, m) logs of the transitions over each gap."""
        k = len(self._states)
        matrices = np.array([self._matrix(gap) for gap in _checked(gaps).tolist()]).reshape(-1, k, k)

        def row(index: int) -> str:
            return f"over a gap of {gaps[index // k]:,}, {row_name('transitions', self._states, index % k)}"

        check = check_probabilities if self._normalised else check_scores
        check(matrices, lambda index: f"{row(index // k)}, entry {index % k}")
        if self._normalised:
            check_sums(matrices.sum(axis=2).ravel(), row)
        return _by_edge(logs(matrices) if self._normalised else matrices)

    def unit_counts(self, gaps: np.ndarray, counts: np.ndarray) -> None:
        """There is no matrix of one step to train."""

    def _call(self, gap: int) -> np.ndarray:
        k = len(self._states)
        result = self.function(gap)
        try:
            matrix = np.array(result, np.float64)
        except (TypeError, ValueError):
            matrix = np.empty(0)
        if matrix.shape != (k, k):
            raise ModelError(
                f"over a gap of {gap:,}, the transitions function gave {shown(result)}. "
                f"Make it return a {k} x {k} array."
            )
        return matrix


def _check_size(k: int) -> None:
    if k > MAX_DISTANCE_STATES:
        raise ModelError(
            f"the model has {k:,} states, and transitions that depend on distance allow "
            f"{MAX_DISTANCE_STATES}. Use fewer states or a plain matrix."
        )


def _checked(gaps: np.ndarray) -> np.ndarray:
    """An int64 copy."""
    gaps = np.array(gaps, np.int64)
    if gaps.min(initial=0) < 0:
        raise InputError(f"a position lies {-gaps.min():,} before the last one. Sort the positions.")
    return gaps


def _advanced(first: np.ndarray, squares: np.ndarray, steps: np.ndarray) -> np.ndarray:
    from streamvit.kernels.powers import multiply_powers

    powers = np.empty((len(steps), *first.shape))
    multiply_powers(first, squares, np.exp(squares), steps, powers)
    return powers


def _normalised(scores: np.ndarray) -> np.ndarray:
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def _by_edge(matrices: np.ndarray) -> np.ndarray:
    """(G, k, k) indexed by source and target, as (G, m) in the order of `Edges`."""
    return matrices.transpose(0, 2, 1).reshape(len(matrices), matrices.shape[1] ** 2)
