"""Max-plus kernels for finding the stretch with the best mean score.

Scores are float64 multiples of UNIT, so their sums are exact. A block of n positions comes as `scores`
(n, k) and `kinds` (n,), the row of `table` (G, m) for the move into each position; `kinds` is empty where
the one row serves all. Edge e goes from sources[e] to targets[e].
"""

import functools

import numpy as np

from streamvit.kernels.compiled import Kernel, inlined, kernel

UNIT = 2.0**-32

# Or numba would count references, atomically, to every array passed to `_carry` at every position.
_uncounted = functools.partial(Kernel, _nrt=False)


@inlined
def _carry(
    pair: np.ndarray, side: int, scores: np.ndarray, kinds: np.ndarray, table: np.ndarray, t: int,
    targets: np.ndarray, froms: np.ndarray, tos: np.ndarray,
) -> int:  # fmt: skip
    """Take the columns of pair[side] (k, w) over position t, to the other side, which is returned."""
    other, kind = 1 - side, kinds[t] if len(kinds) else 0
    for j in range(pair.shape[1]):
        for column in range(pair.shape[2]):
            pair[other, j, column] = -np.inf
    for edge in range(len(targets)):
        score = table[kind, edge] + scores[t, targets[edge]]
        if score > -np.inf:
            i, j = froms[edge], tos[edge]
            for column in range(pair.shape[2]):
                pair[other, j, column] = max(pair[other, j, column], pair[side, i, column] + score)
    return other


@_uncounted
def staggered(
    scores: np.ndarray, kinds: np.ndarray, table: np.ndarray, sources: np.ndarray, targets: np.ndarray,
    start: np.ndarray, length: int, done: int, pair: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Score stretches of exactly `length` by following each in a column of its own.

    done            the positions taken by earlier calls; stretch a starts at the a-th
    pair  (2, k, w) kept between calls; w is at least the lesser of `length` and len(out)
    out   (n, k)    [a, j] is the best score of stretch a that ends in state j

    With no `out` rows, this only multiplies pair[done % 2] by the block.
    """
    side, width = done & 1, pair.shape[2]
    for t in range(len(scores)):
        side = _carry(pair, side, scores, kinds, table, t, targets, sources, targets)
        opened, closed = done + t, done + t - length + 1
        if opened < len(out):
            for j in range(len(start)):
                pair[side, j, opened % width] = start[j] + scores[t, j]
        if 0 <= closed < len(out):
            for j in range(len(start)):
                out[closed, j] = pair[side, j, closed % width]


@_uncounted
def pivoted(
    head: np.ndarray, head_kinds: np.ndarray, head_table: np.ndarray,
    tail: np.ndarray, tail_kinds: np.ndarray, tail_table: np.ndarray,
    sources: np.ndarray, targets: np.ndarray, start: np.ndarray, length: int, middle: np.ndarray,
    pair: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """The same `out` at a cost that does not depend on `length`, by products to and from a pivot.

    head, tail (n, k)    each stretch's first position, and its last
    middle     (k, k)    [from, to] across what all stretches of the last group share
    pair       (2, k, k) scratch

    Stretches go in groups of `length`. All of a group contain its last stretch's first position, the pivot.
    """
    k = len(start)
    for group in range(0, len(out), length):
        stop = min(group + length, len(out))
        for i in range(k):
            for j in range(k):
                pair[0, i, j] = middle[i, j] if stop == len(out) else 0.0 if i == j else -np.inf
        side = 0
        for a in range(stop - 1, group - 1, -1):  # out[a] gets the scores as far as tail[group]
            for j in range(k):
                out[a, j] = -np.inf
            for i in range(k):
                opening = start[i] + head[a, i]
                if opening > -np.inf:
                    for j in range(k):
                        out[a, j] = max(out[a, j], opening + pair[side, i, j])
            side = _carry(pair, side, head, head_kinds, head_table, a, targets, targets, sources)
        for i in range(k):
            for j in range(k):
                pair[side, i, j] = 0.0 if i == j else -np.inf
        for a in range(group + 1, stop):
            side = _carry(pair, side, tail, tail_kinds, tail_table, a, targets, sources, targets)
            for i in range(k):
                pair[1 - side, 0, i] = out[a, i]
            for j in range(k):
                best = -np.inf
                for i in range(k):
                    best = max(best, pair[1 - side, 0, i] + pair[side, j, i])
                out[a, j] = best


@inlined
def _beats(gain: float, debt: int, start: int, other_gain: float, other_debt: int, other_start: int) -> bool:
    if gain != other_gain:
        return gain > other_gain
    return debt < other_debt or (debt == other_debt and start < other_start)


@kernel
def compete(
    openings: np.ndarray, scores: np.ndarray, kinds: np.ndarray, table: np.ndarray,
    offsets: np.ndarray, sources: np.ndarray, end: np.ndarray,
    first: int, length: int, rate: int, denominator: int, opening_debt: int,
    gains: np.ndarray, marks: np.ndarray, best_gain: np.ndarray, best_marks: np.ndarray,
) -> None:  # fmt: skip
    """Viterbi between two filler states, with the filler's score taken off every position instead.

    That score is a fraction. `scores` already lack its whole units. The rest, `rate` / `denominator` of a
    unit per position, builds up as a debt, so a stretch is worth exactly gain - UNIT * debt / denominator.

    openings   (n, k)    the gains of the stretches of `length` that start at first, first + 1, ...
    scores     (n, k)    the position at which each of them ends
    gains      (2, k)    row first % 2 has the best stretch that is in each state before the block
    marks      (2, k, 2) its debt and its start
    best_gain  (1,)      the best whole stretch so far: on a tie the first to start, then to stop
    best_marks (3,)      its debt, its start and its stop
    """
    for t in range(len(scores)):
        side, kind = (first + t) & 1, kinds[t] if len(kinds) else 0
        for j in range(len(end)):
            gain, debt, start = -np.inf, 0, 0
            if scores[t, j] > -np.inf:
                for edge in range(offsets[j], offsets[j + 1]):
                    i = sources[edge]
                    rival = gains[side, i] + table[kind, edge]
                    if _beats(rival, marks[side, i, 0], marks[side, i, 1], gain, debt, start):
                        gain, debt, start = rival, marks[side, i, 0], marks[side, i, 1]
                debt += rate
                owed = debt >= denominator
                gain, debt = gain + (scores[t, j] - UNIT * owed), debt - denominator * owed
                if _beats(openings[t, j], opening_debt, first + t, gain, debt, start):
                    gain, debt, start = openings[t, j], opening_debt, first + t
                if _beats(gain + end[j], debt, start, best_gain[0], best_marks[0], best_marks[1]):
                    best_gain[0] = gain + end[j]
                    best_marks[0], best_marks[1], best_marks[2] = debt, start, first + t + length
            gains[1 - side, j], marks[1 - side, j, 0], marks[1 - side, j, 1] = gain, debt, start
