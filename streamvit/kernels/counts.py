"""Log-probabilities of counts, and their sums for training.

Blocks are (n, columns) of any number type, already checked. -1 and NaN are missing. Where a block has one
more column than the parameters have features, that column is the exposure, and only a positive one counts.
Each log-probability kernel fills `out`, (k, n), a stretch at a time.
"""

import math

import numpy as np

from streamvit.kernels.compiled import inlined, kernel

_STRETCH = 512
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(1024)])
_HALF_LOG_TAU = math.log(math.tau) / 2

# Training the negative binomial needs sums of functions that are smooth in log(count) and log(exposure),
# for parameters not yet known. So weights are spread over a grid of logs, by polynomial interpolation.
_STEPS = 8  # nodes per unit of log
_ORDER = 8  # nodes that share one weight
_MIDDLE = 48 * _STEPS  # the node of log 1
NODES = np.exp(np.arange(-_MIDDLE, _MIDDLE + 1) / _STEPS)
_DIVISORS = np.array([math.prod(i - m for m in range(_ORDER) if m != i) for i in range(_ORDER)], np.float64)


@kernel
def first_non_count(values: np.ndarray, whole: bool) -> int:
    """The index of the first of (n,) values that is neither missing nor finite and at least 0, or n."""
    n = len(values)
    first = n
    for t in range(n):
        x = np.float64(values[t])
        bad = ((x < 0) & (x != -1)) | (x == np.inf) | (whole & (np.floor(x) < x))
        first = min(first, t if bad else n)
    return first


@inlined
def _log_factorial(x: float) -> float:
    if x < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS[np.uint64(x)]
    return (x + 0.5) * math.log(x) - x + _HALF_LOG_TAU + (1 / 12 - 1 / (360 * x * x)) / x


@inlined
def _observed(block: np.ndarray, t: int, feature: int, features: int) -> tuple[float, float]:
    """A count and its exposure, or two zeros if either is missing: 0 of 0 is certain in every state."""
    x = np.float64(block[t, feature])
    exposure = np.float64(block[t, features]) if block.shape[1] > features else 1.0
    return (x, exposure) if (x >= 0) & (exposure > 0) else (0.0, 0.0)


@inlined
def _load(block: np.ndarray, feature: int, features: int, stretch: np.ndarray) -> None:
    """Fill the rows of `stretch` with counts, exposures, and the log of exposure^count / count!."""
    for t in range(len(block)):
        x, exposure = _observed(block, t, feature, features)
        stretch[0, t], stretch[1, t], stretch[2, t] = x, exposure, 0.0 - _log_factorial(x)
    if block.shape[1] > features:
        for t in range(len(block)):
            if stretch[0, t] > 0:
                stretch[2, t] += stretch[0, t] * math.log(stretch[1, t])


@inlined
def _log_rising(x: float, size: float) -> float:
    """log(Gamma(size + x) / Gamma(size) / size^x), without the cancellation that a large size brings."""
    if size < 1000:
        return math.lgamma(size + x) - math.lgamma(size) - x * math.log(size)
    return (size + x - 0.5) * math.log1p(x / size) - x + (1 / (size + x) - 1 / size) / 12


@kernel
def negative_binomial(block: np.ndarray, means: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    """Means and sizes (1 / dispersion) are (k, d). An infinite size gives the Poisson distribution."""
    k, d = means.shape
    stretch = np.empty((3, _STRETCH))
    x, exposure, common = stretch[0], stretch[1], stretch[2]
    for start in range(0, len(block), _STRETCH):
        part = block[start : start + _STRETCH]
        for f in range(d):
            _load(part, f, d, stretch)
            for j in range(k):
                mean, size, row = means[j, f], sizes[j, f], out[j, start:]
                log_mean = np.log(mean)
                if size == np.inf:
                    for t in range(len(part)):
                        term = (x[t] * log_mean if x[t] > 0 else 0.0) + common[t] - exposure[t] * mean
                        row[t] = row[t] + term if f else term
                else:
                    for t in range(len(part)):
                        term = x[t] * log_mean + _log_rising(x[t], size) if x[t] > 0 else 0.0
                        term += common[t] - (x[t] + size) * math.log1p(mean * exposure[t] / size)
                        row[t] = row[t] + term if f else term


@kernel
def binomial(block: np.ndarray, logs: np.ndarray, out: np.ndarray) -> None:
    """The block's columns are successes and totals. `logs`, (k, 2), scores a success and a failure."""
    stretch = np.empty((3, _STRETCH))
    hits, misses, ways = stretch[0], stretch[1], stretch[2]
    for start in range(0, len(block), _STRETCH):
        part = block[start : start + _STRETCH]
        for t in range(len(part)):
            x, total = _observed(part, t, 0, 1)
            hits[t], misses[t] = x, total - x
            ways[t] = _log_factorial(total) - _log_factorial(x) - _log_factorial(total - x)
        for j in range(len(logs)):
            hit, miss, row = logs[j, 0], logs[j, 1], out[j, start:]
            for t in range(len(part)):
                score = (hits[t] * hit if hits[t] > 0 else 0.0) + (misses[t] * miss if misses[t] > 0 else 0.0)
                row[t] = ways[t] + score


@kernel
def pair_ranks(block: np.ndarray, ranks: np.ndarray) -> None:
    """Number (successes, total) pairs in the order 0/0, 0/1, 1/1, 0/2, ..., with missing ones as 0/0."""
    for t in range(len(block)):
        x, total = _observed(block, t, 0, 1)
        ranks[t] = np.int64(total * (total + 1) / 2 + x)


@kernel
def count_sums(block: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    """Add to totals (2, d, k) the weighted sums of the counts and of their exposures."""
    d = totals.shape[1]
    for f in range(d):
        for t in range(len(block)):
            x, exposure = _observed(block, t, f, d)
            for j in range(weights.shape[1]):
                weight = weights[t, j]
                totals[0, f, j] += weight * x
                totals[1, f, j] += weight * exposure


@inlined
def _spread(value: float, shares: np.ndarray) -> int:
    """Split a positive value into `shares` of neighbouring nodes, and return the first of them."""
    place = min(max(math.log(value) * _STEPS + _MIDDLE, _ORDER), 2 * _MIDDLE - _ORDER)
    first = int(place) - _ORDER // 2 + 1
    for i in range(_ORDER):
        product = 1.0
        for m in range(_ORDER):
            product *= place - (first + m) if m != i else 1.0
        shares[i] = product / _DIVISORS[i]
    return first


@kernel
def count_histograms(block: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    """Add to totals (d, 3, nodes, k): weight by nonzero count, and weight and weighted count by exposure."""
    d, k = len(totals), weights.shape[1]
    shares = np.empty(_ORDER)
    for f in range(d):
        for t in range(len(block)):
            x, exposure = _observed(block, t, f, d)
            if x > 0:
                first = _spread(x, shares)
                for i in range(_ORDER):
                    for j in range(k):
                        totals[f, 0, first + i, j] += shares[i] * weights[t, j]
            if exposure > 0:
                first, count, shares[0] = _MIDDLE, 1, 1.0
                if exposure != 1:
                    first, count = _spread(exposure, shares), _ORDER
                for i in range(count):
                    for j in range(k):
                        totals[f, 1, first + i, j] += shares[i] * weights[t, j]
                        totals[f, 2, first + i, j] += shares[i] * weights[t, j] * x


@kernel
def negative_binomial_fit(histograms: np.ndarray, mean: float, size: float) -> float:
    """The weighted log-likelihood, up to a constant, of one state's (3, nodes) histograms."""
    total, log_mean = 0.0, math.log(mean)
    for i in range(len(NODES)):
        by_count, weight, count = histograms[0, i], histograms[1, i], histograms[2, i]
        if by_count != 0:
            total += by_count * _log_rising(NODES[i], size)
        if weight != 0 or count != 0:
            total += count * log_mean - (count + weight * size) * math.log1p(mean * NODES[i] / size)
    return total
