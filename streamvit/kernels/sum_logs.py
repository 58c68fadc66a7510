"""Sum-product one position after another, with columns as logs. It serves every model and never flushes.

rows      (n, k)      log-likelihoods
offsets   (k + 1,)    the edges into j are offsets[j] to offsets[j + 1], lowest source first
sources   (m,)
scores    (kinds, m)  logs, at most 0; `weights` are their exponentials
kinds     (n,)        which scores lead into each position; empty if they never change
"""

import numpy as np

from streamvit.kernels.compiled import inlined, kernel
from streamvit.kernels.vector import at

NEGLIGIBLE = -700.0  # a log whose exponential would be on the edge of underflow
TRUSTED = 1e-280  # a sum this large is not changed by the terms that underflowed
TIE = 1e-9  # routes agree to within this, so closer probabilities are a tie


@inlined
def _top(values: np.ndarray) -> float:
    top = -np.inf
    for value in values:
        top = value if value > top else top
    return top


@inlined
def _emit(predicted: np.ndarray, row: np.ndarray, column: np.ndarray, linear: np.ndarray) -> float:
    """Set `column` to predicted + row less its best, which is returned, and `linear` to match."""
    best = _top(row)
    if best == -np.inf:
        return best
    for j in range(len(column)):
        column[j] = predicted[j] + (row[j] - best)
    top = _top(column)
    if top == -np.inf:
        return top
    for j in range(len(column)):
        column[j] -= top
        linear[j] = np.exp(column[j]) if column[j] > NEGLIGIBLE else 0.0
    return best + top


def _dot(x: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


_dot = inlined(_dot, fastmath={"reassoc", "contract"})


@kernel
def carry(
    column: np.ndarray,
    opening: bool,
    backward: bool,
    rows: np.ndarray,
    offsets: np.ndarray,
    sources: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    kinds: np.ndarray,
    table: np.ndarray,
) -> tuple[int, float]:
    """Carry a column across a block, in place, leaving its best at 0.

    opening  if true, `column` holds the start or end weights and the first position has no move
    table    (n, k) out: each position's column before its emission. With one row, it gets the last

    Returns the positions that some path explains, and the log of what was taken out.
    """
    n, k = rows.shape
    linear, offset = np.exp(column), 0.0
    for done in range(n):
        t = n - 1 - done if backward else done
        kind, predicted = kinds[t] if len(kinds) else 0, table[t if len(table) > 1 else 0]
        for j in range(k):
            first, stop = offsets[j], offsets[j + 1]
            if opening and done == 0:
                predicted[j] = column[j]
                continue
            if stop - first == k > 8:
                total = _dot(linear, weights[kind, first:stop])
            else:
                total = 0.0
                for edge in range(first, stop):
                    total += at(linear, at(sources, edge)) * at(weights, kind * len(sources) + edge)
            top = 0.0
            if total < TRUSTED:
                top, total = -np.inf, 0.0
                for edge in range(first, stop):
                    top = max(top, column[sources[edge]] + scores[kind, edge])
                for edge in range(first, stop):
                    term = column[sources[edge]] + scores[kind, edge] - top
                    total += np.exp(term) if term > -50.0 else 0.0
            predicted[j] = top + np.log(total)
        taken = _emit(predicted, rows[t], column, linear)
        if taken == -np.inf:
            return done, 0.0
        offset += taken
    return n, offset


@kernel
def combine(
    entry: np.ndarray,
    rows: np.ndarray,
    ahead: np.ndarray,
    behind: np.ndarray,
    offsets: np.ndarray,
    sources: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    kinds: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Fill `out`, (n, k), with posteriors from the two directions' tables. Returns False if no path is left.

    entry   (k,)        the forward column before the block; empty where the sequence begins
    behind  (n, k)      empty for filtering
    counts  (kinds, m)  gets the expected number of moves along each edge added; empty if not wanted
    """
    n, k = rows.shape
    column, linear, both = np.zeros(k), np.zeros(k), np.empty(k)
    if len(entry):
        _emit(entry, np.zeros(k), column, linear)
    for t in range(n):
        for j in range(k):
            both[j] = ahead[t, j] + behind[t, j] if len(behind) else ahead[t, j]
        if _emit(both, rows[t], both, out[t]) == -np.inf:
            return False
        scale = 1 / out[t].sum()
        for j in range(k):
            out[t, j] *= scale
        if not len(counts):
            continue
        kind = kinds[t] if len(kinds) else 0
        for j in range(k if t or len(entry) else 0):
            if out[t, j] == 0.0:
                continue
            if ahead[t, j] > -600.0:
                share = out[t, j] * np.exp(-ahead[t, j])
                for edge in range(offsets[j], offsets[j + 1]):
                    counts[kind, edge] += at(linear, at(sources, edge)) * weights[kind, edge] * share
            else:
                for edge in range(offsets[j], offsets[j + 1]):
                    counts[kind, edge] += out[t, j] * np.exp(
                        column[sources[edge]] + scores[kind, edge] - ahead[t, j]
                    )
        _emit(ahead[t], rows[t], column, linear)
    return True


@kernel
def most_probable(rows: np.ndarray, states: np.ndarray) -> None:
    """Each row's largest entry, the lowest on a tie."""
    n, k = rows.shape
    for t in range(n):
        enough, state = _top(rows[t]) * (1 - TIE), 0
        for j in range(k - 1, -1, -1):
            state = j if at(rows, t * k + j) >= enough else state
        states[t] = state


@kernel
def label_probability(rows: np.ndarray, states: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """out[t] is the sum of rows[t] over the states that share the label of states[t]."""
    n, k = rows.shape
    for t in range(n):
        label, total = labels[states[t]], 0.0
        for j in range(k):
            total += at(rows, t * k + j) if at(labels, j) == label else 0.0
        out[t] = total
