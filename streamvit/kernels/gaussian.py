"""Gaussian log-densities and moments. Blocks are (n, d) of any number type, with NaN for missing values.

Each log-density kernel fills `out`, (k, n), a stretch at a time, in loops that vectorise along n.
"""

import math

import numpy as np

from streamvit.kernels.compiled import inlined, kernel

_STRETCH = 512
_LOG_TAU = math.log(math.tau)


@kernel
def first_infinite(values: np.ndarray) -> int:
    """The index of the first infinity among (n,) values, or n."""
    n = len(values)
    first = n
    for t in range(n):
        first = min(first, t if abs(values[t]) == np.inf else n)
    return first


@inlined
def _load(block: np.ndarray, start: int, feature: int, x: np.ndarray) -> None:
    """Copy a stretch of one feature to `x`."""
    flat = block[start:].reshape(-1)
    width = block.shape[1]
    if width == 1:  # a known stride makes this a vector copy
        for t in range(len(x)):
            x[t] = flat[t]
    else:
        for t in range(len(x)):
            x[t] = flat[np.uint64(t * width + feature)]


@kernel
def diagonal_densities(block: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """terms (k, d, 3): the mean, 1 / (2 variance) and the log-density at the mean."""
    n, d = block.shape
    buffer = np.empty(_STRETCH)
    for start in range(0, n, _STRETCH):
        x = buffer[: min(_STRETCH, n - start)]
        for f in range(d):
            _load(block, start, f, x)
            for j in range(len(out)):
                mean, sharpness, peak = terms[j, f, 0], terms[j, f, 1], terms[j, f, 2]
                row = out[j, start:]
                for t in range(len(x)):
                    gap = x[t] - mean
                    term = peak - gap * gap * sharpness if gap == gap else 0.0
                    row[t] = row[t] + term if f else term


@kernel
def full_densities(
    block: np.ndarray, means: np.ndarray, whitening: np.ndarray, peaks: np.ndarray, out: np.ndarray
) -> None:
    """A position with a missing feature gets NaN, for `marginal_densities` to replace.

    whitening  (k, d, d)  the inverse of each covariance's lower Cholesky factor
    peaks      (k,)       the log-density at the mean
    """
    n, d = block.shape
    features, z = np.empty((d, _STRETCH)), np.empty(_STRETCH)
    for start in range(0, n, _STRETCH):
        m = min(_STRETCH, n - start)
        for f in range(d):
            _load(block, start, f, features[f, :m])
        for j in range(len(out)):
            row = out[j, start:]
            for f in range(d):
                for g in range(f + 1):
                    mean, factor = means[j, g], whitening[j, f, g]
                    for t in range(m):
                        z[t] = (z[t] if g else 0.0) + factor * (features[g, t] - mean)
                peak = peaks[j]
                for t in range(m):
                    row[t] = (row[t] if f else peak) - 0.5 * z[t] * z[t]


@inlined
def _condition(
    x: np.ndarray, mean: np.ndarray, covariance: np.ndarray, surprise: np.ndarray, spread: np.ndarray
) -> float:
    """The log-density of the features of `x` that are present, by conditioning on each in turn.

    Afterwards, among the missing features, `-surprise` (d,) is their expected distance from the mean and
    `spread` (d, d) their covariance, both given the others.
    """
    d = len(x)
    for f in range(d):
        surprise[f] = x[f] - mean[f] if x[f] == x[f] else 0.0
        for g in range(d):
            spread[f, g] = covariance[f, g]
    density = 0.0
    for p in range(d):
        if x[p] == x[p]:
            variance = spread[p, p]
            density -= 0.5 * (_LOG_TAU + math.log(variance) + surprise[p] * surprise[p] / variance)
            for f in range(d):
                if f > p or x[f] != x[f]:
                    slope = spread[f, p] / variance
                    surprise[f] -= slope * surprise[p]
                    for g in range(d):
                        spread[f, g] -= slope * spread[p, g]
    return density


@kernel
def marginal_densities(
    block: np.ndarray, means: np.ndarray, covariances: np.ndarray, out: np.ndarray
) -> None:
    """Fill in `out` at the positions of `block` that lack a feature."""
    n, d = block.shape
    surprise, spread = np.empty(d), np.empty((d, d))
    for t in range(n):
        if out[0, t] != out[0, t]:
            for j in range(len(out)):
                out[j, t] = _condition(block[t], means[j], covariances[j], surprise, spread)


@kernel
def diagonal_moments(block: np.ndarray, weights: np.ndarray, means: np.ndarray, totals: np.ndarray) -> None:
    """Add to totals (3, d, k) the weighted sums of 1, x - mean and its square. `means` is (d, k)."""
    for f in range(block.shape[1]):
        for t in range(len(block)):
            x = block[t, f]
            if x == x:
                for j in range(weights.shape[1]):
                    weight, gap = weights[t, j], x - means[f, j]
                    totals[0, f, j] += weight
                    totals[1, f, j] += weight * gap
                    totals[2, f, j] += weight * gap * gap


@kernel
def full_moments(
    block: np.ndarray, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, totals: np.ndarray
) -> None:
    """Add to the lower triangles of totals (k, d + 1, d + 1) the weighted outer products of (x - mean, 1).

    Missing features count as their expectation given the others, which keeps training monotone.
    """
    n, d = block.shape
    gap, surprise, spread = np.ones(d + 1), np.empty(d), np.empty((d, d))
    for t in range(n):
        present = 0
        for f in range(d):
            present += block[t, f] == block[t, f]
        for j in range(len(means) if present else 0):
            weight = weights[t, j]
            for f in range(d):
                gap[f] = block[t, f] - means[j, f]
            if present < d:
                _condition(block[t], means[j], covariances[j], surprise, spread)
                for f in range(d):
                    if block[t, f] != block[t, f]:
                        gap[f] = -surprise[f]
                        for g in range(f + 1):
                            totals[j, f, g] += weight * spread[f, g] if block[t, g] != block[t, g] else 0.0
            for f in range(d + 1):
                for g in range(f + 1):
                    totals[j, f, g] += weight * gap[f] * gap[g]
