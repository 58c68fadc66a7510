"""Seeded models and observations for the tests of the algorithms."""

from typing import NamedTuple

import numpy as np
from reference import Logs

import streamvit as sv


class Case(NamedTuple):
    start: np.ndarray
    moves: np.ndarray
    emits: np.ndarray
    symbols: np.ndarray
    end: np.ndarray | None = None

    @property
    def model(self):
        return sv.HMM(self.start, self.moves, sv.Categorical(self.emits), end=self.end)

    @property
    def logs(self):
        return Logs.categorical(*self)


def coarse_rows(random, rows, columns, zeros):
    """Distributions made of few distinct values, so that paths tie."""
    weights = random.integers(1, 3, (rows, columns)) * (random.random((rows, columns)) >= zeros)
    weights[np.arange(rows), random.integers(columns, size=rows)] = 1
    return weights / weights.sum(axis=1, keepdims=True)


def walk(random, start, moves, emits, n):
    """Symbols that the model can explain."""
    bounds, draws, states = moves.cumsum(axis=1), random.random(n) * (1 - 1e-9), np.empty(n, int)
    state = random.choice(len(start), p=start)
    for t in range(n):
        states[t], state = state, bounds[state].searchsorted(draws[t], "right")
    return (random.random((n, 1)) * (1 - 1e-9) >= emits.cumsum(axis=1)[states]).sum(axis=1)


def tied(seed, k, n, *, acyclic=False, possible=True, symbols=3):
    """A model full of ties and zeros, on observations with a missing run."""
    random = np.random.default_rng(seed)
    moves = coarse_rows(random, k, k, random.choice([0, 0.4, 1 - 2 / max(k, 3)]))
    if acyclic:
        moves, order = np.triu(moves) + np.eye(k) * random.choice([0.5, 20]), random.permutation(k)
        moves = (moves / moves.sum(axis=1, keepdims=True))[order][:, order]
    start, emits = coarse_rows(random, 1, k, 0.3)[0], coarse_rows(random, k, symbols, random.choice([0, 0.3]))
    x = walk(random, start, moves, emits, n) if possible else random.integers(symbols, size=n)
    first = random.integers(n)
    x[first : first + random.integers(n // 3 + 1)] = -1
    end = random.choice([0.25, 0.5, 1.0] if possible else [0, 0.5, 1.0], k) if random.random() < 0.5 else None
    return Case(start, moves, emits, x, end if end is None or end.any() else None)


def smooth(seed, k, n, *, stay=0.0, symbols=4, edges=None):
    """A model with no ties, dense unless each state has only `edges` more."""
    random = np.random.default_rng(seed)
    moves = random.dirichlet(np.ones(k), k)
    if edges:
        moves *= (random.random((k, k)).argsort(axis=1) < edges) + np.roll(np.eye(k), 1, axis=1)
    moves = stay * np.eye(k) + (1 - stay) * moves / moves.sum(axis=1, keepdims=True)
    start, emits = np.full(k, 1 / k), random.dirichlet(np.ones(symbols), k)
    return Case(start, moves, emits, walk(random, start, moves, emits, n))
