"""Slow, plain twins of the algorithms, which share no code with the package."""

import itertools
from typing import NamedTuple

import numpy as np


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, float))


def grid(logs):
    return np.rint(logs * 2.0**32) / 2.0**32


class Logs(NamedTuple):
    """A problem as logs: (k,), (k, k) or one per step, (n, k) and (k,)."""

    start: np.ndarray
    moves: np.ndarray
    rows: np.ndarray
    end: np.ndarray

    @classmethod
    def categorical(cls, start, moves, emits, symbols, end=None):
        rows = np.vstack([log(emits).T, np.zeros(len(start))])[np.asarray(symbols)]
        return cls(log(start), log(moves), rows, np.zeros(len(start)) if end is None else log(end))

    def move(self, t):
        """The matrix that leads into position t."""
        return self.moves if self.moves.ndim == 2 else self.moves[t - 1]

    def rounded(self, relative=False):
        best = self.rows.max(axis=1, keepdims=True) if relative else 0.0
        return Logs(grid(self.start), grid(self.moves), grid(self.rows - best) + grid(best), grid(self.end))

    def of(self, path):
        steps = sum(self.move(t)[path[t - 1], path[t]] for t in range(1, len(path)))
        return self.start[path[0]] + steps + self.rows[np.arange(len(path)), path].sum() + self.end[path[-1]]

    def paths(self):
        n, k = self.rows.shape
        return [list(path) for path in itertools.product(range(k), repeat=n)]


def viterbi(logs):
    """The score and the path, or -inf and the first position that no path explains."""
    column, pointers = logs.start, []
    for t, row in enumerate(logs.rows):
        if t:
            scores = column[:, None] + logs.move(t)
            pointers.append(scores.argmax(axis=0))
            column = scores.max(axis=0)
        column = column + row
        if column.max() == -np.inf:
            return -np.inf, t
    column = column + logs.end
    if column.max() == -np.inf:
        return -np.inf, len(logs.rows)
    path = [column.argmax()]
    for row in reversed(pointers):
        path.append(row[path[-1]])
    return column.max(), np.array(path[::-1])


def best_by_enumeration(logs):
    """Of the best paths, the one that is lowest when read backwards."""
    path = min(logs.paths(), key=lambda path: (-logs.of(path), path[::-1]))
    return logs.of(path), np.array(path)


def posterior_by_enumeration(logs):
    paths = logs.paths()
    scores = np.array([logs.of(path) for path in paths])
    total, result = np.logaddexp.reduce(scores), np.zeros(logs.rows.shape)
    for path, score in zip(paths, scores, strict=True):
        result[np.arange(len(path)), path] += np.exp(score - total)
    return total, result


class Smoothed(NamedTuple):
    log_likelihood: float
    posterior: np.ndarray
    filtered: np.ndarray
    moves: np.ndarray  # expected counts


def forward_backward(logs):
    n, k = logs.rows.shape
    ahead, behind, total = np.empty((n, k)), np.empty((n, k)), 0.0
    for t in range(n):
        before = np.logaddexp.reduce(ahead[t - 1][:, None] + logs.move(t)) if t else logs.start
        scale = np.logaddexp.reduce(before + logs.rows[t])
        ahead[t], total = before + logs.rows[t] - scale, total + scale
    behind[-1], counts = logs.end, np.zeros((k, k))
    for t in range(n - 1, 0, -1):
        onward = logs.move(t) + logs.rows[t] + behind[t]
        behind[t - 1] = np.logaddexp.reduce(onward, axis=1) - onward.max()
        counts += _normalised((ahead[t - 1][:, None] + onward).ravel()).reshape(k, k)
    return Smoothed(
        total + np.logaddexp.reduce(ahead[-1] + logs.end), _normalised(ahead + behind), np.exp(ahead), counts
    )


def _normalised(logs):
    return np.exp(logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True))
