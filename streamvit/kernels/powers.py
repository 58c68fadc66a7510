"""Powers of a transition matrix, and the single steps hidden in a move over many.

Matrices come and go as logs, because a probability over a long gap may be far below 1e-308 and still be
the only way through. The work is done on plain probabilities wherever those are safely above that.
"""

import numpy as np

from streamvit.kernels.compiled import inlined, kernel

TINY = 1e-280


@inlined
def _routes(row: np.ndarray, matrix: np.ndarray, target: int, weights: np.ndarray) -> tuple[float, float]:
    """Weigh each middle state between a row and a target, from logs, relative to the best one.

    Returns the best's log and the sum of the weights, which is 0 if there is no route.
    """
    best = -np.inf
    for middle in range(len(row)):
        weights[middle] = row[middle] + matrix[middle, target]
        best = max(best, weights[middle])
    total = 0.0
    for middle in range(len(row)):
        weights[middle] = np.exp(weights[middle] - best) if weights[middle] > -np.inf else 0.0
        total += weights[middle]
    return best, total


@kernel
def multiply_powers(
    first: np.ndarray, squares: np.ndarray, plain: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    """Multiply `first` by each of several powers of a matrix.

    first    (k, k)     logs
    squares  (B, k, k)  logs of the matrix to the powers 1, 2, 4, ...
    plain    (B, k, k)  the same as probabilities
    steps    (G,)       the powers, each below 2**B
    out      (G, k, k)  out: logs

    A result depends on its own power alone, to the last bit, and the power 0 gives `first` itself.
    """
    k = len(first)
    start, row, following, weights = np.empty(k), np.empty(k), np.empty(k), np.empty(k)
    for source in range(k):
        for j in range(k):
            start[j] = np.exp(first[source, j])
        for g in range(len(steps)):
            for j in range(k):
                row[j] = start[j]
            for bit in range(len(squares)):
                if steps[g] >> bit & 1:
                    for j in range(k):
                        following[j] = 0.0
                    for middle in range(k):
                        weight = row[middle]
                        for j in range(k):
                            following[j] += weight * plain[bit, middle, j]
                    for j in range(k):
                        row[j] = following[j]
            safe = steps[g] > 0
            for j in range(k):
                safe &= row[j] > TINY
            for j in range(k):
                row[j] = np.log(row[j]) if safe else first[source, j]
            for bit in range(0 if safe else len(squares)):
                if steps[g] >> bit & 1:
                    for j in range(k):
                        best, total = _routes(row, squares[bit], j, weights)
                        following[j] = best + np.log(total)
                    for j in range(k):
                        row[j] = following[j]
            for j in range(k):
                out[g, source, j] = row[j]


@kernel
def split_counts(counts: np.ndarray, left: np.ndarray, right: np.ndarray, on_right: np.ndarray) -> np.ndarray:
    """Share counts of moves under `left[g]` times `right` among the two moves that make each up.

    counts    (G, k, k)
    left      (G, k, k)  logs
    right     (k, k)     logs
    on_right  (k, k)     the expected counts of moves under `right` are added to it

    Returns (G, k, k) expected counts of moves under each of `left`.
    """
    k = len(right)
    on_left, plain = np.empty(counts.shape), np.empty((k, k))
    row, weights = np.empty(k), np.empty(k)
    for middle in range(k):
        for target in range(k):
            plain[target, middle] = np.exp(right[middle, target])
    for g in range(len(counts)):
        for source in range(k):
            for middle in range(k):
                row[middle] = np.exp(left[g, source, middle])
                on_left[g, source, middle] = 0.0
            for target in range(k):
                if counts[g, source, target] == 0:
                    continue
                total = 0.0
                for middle in range(k):
                    weights[middle] = row[middle] * plain[target, middle]
                    total += weights[middle]
                if total < TINY:
                    total = _routes(left[g, source], right, target, weights)[1]
                scale = counts[g, source, target] / total if total else 0.0
                for middle in range(k):
                    on_left[g, source, middle] += scale * weights[middle]
                    on_right[middle, target] += scale * weights[middle]
    return on_left
