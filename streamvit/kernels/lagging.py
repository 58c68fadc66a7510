"""Fixed-lag smoothing, one observation at a time.

Probabilities are held as *wide* numbers: one above 0 is the probability itself and is at least TINY,
one below 0 is the log of a smaller probability, and 0 is impossible. So ordinary work is scaled linear
arithmetic, and only a state that falls far behind pays for logs. Nothing is ever flushed to zero.

Edges come as `links` (2, 2, m) and `offsets` (2, k + 1), FORWARD grouped by target and BACKWARD by source:
links[way, 0] is the state at each edge's other end and links[way, 1] its index among the weights.
"""

import math

import numpy as np

from streamvit.kernels.compiled import inlined, kernel

TINY = 1e-150  # the product of two linear numbers cannot underflow
LOG_TINY = math.log(TINY)
AMPLE = TINY * 1e20  # beside a sum this large, terms held as logs do not count
FORWARD, BACKWARD = 0, 1


@inlined
def _wide(log: float) -> float:
    if log >= LOG_TINY:
        return math.exp(log)
    return log if log > -np.inf else 0.0


@inlined
def _log(wide: float) -> float:
    if wide > 0:
        return math.log(wide)
    return wide if wide < 0 else -np.inf


@inlined
def _times(a: float, b: float) -> float:
    if a > 0 and a * b >= TINY:
        return a * b
    return 0.0 if a == 0 or b == 0 else _wide(_log(a) + _log(b))


@inlined
def _plus(a: float, b: float) -> float:
    if min(a, b) >= 0 or a == 0 or b == 0:
        return a + b
    a, b = _log(a), _log(b)
    return _wide(max(a, b) + math.log1p(math.exp(-abs(a - b))))


@inlined
def _normalise(rows: np.ndarray, first: int, count: int) -> float:
    """Scale `count` rows to a sum of 1 in all, unless they are all zero. Returns the sum that they had."""
    total = 0.0
    for row in range(first, first + count):
        for j in range(rows.shape[1]):
            total = _plus(total, rows[row, j])
    for row in range(first, first + count):
        for j in range(rows.shape[1]):
            if total > 0:
                rows[row, j] = _times(rows[row, j], 1 / total)
            elif total < 0:
                rows[row, j] = _wide(_log(rows[row, j]) - total)
    return total


@inlined
def _step(
    source: np.ndarray, read: int, target: np.ndarray, write: int, count: int,
    factors: np.ndarray, slot: int, weights: np.ndarray, move: int,
    links: np.ndarray, offsets: np.ndarray, way: int,
) -> float:  # fmt: skip
    """Carry `count` rows along the edges, multiply each by factors[slot], and normalise them together."""
    move &= len(weights) - 1
    for row in range(count):
        for j in range(source.shape[1]):
            total = 0.0
            if factors[slot, j] != 0:
                for edge in range(offsets[way, j], offsets[way, j + 1]):
                    value, weight = (
                        source[read + row, links[way, 0, edge]],
                        weights[move, links[way, 1, edge]],
                    )
                    total += max(value, 0.0) * max(weight, 0.0)
                if total < AMPLE:
                    total = 0.0
                    for edge in range(offsets[way, j], offsets[way, j + 1]):
                        value = source[read + row, links[way, 0, edge]]
                        total = _plus(total, _times(value, weights[move, links[way, 1, edge]]))
            target[write + row, j] = _times(total, factors[slot, j])
    return _normalise(target, write, count)


@inlined
def _add(score: np.ndarray, gain: float) -> None:
    """Kahan's summation: score[1] is what rounding has added to score[0]."""
    gain -= score[1]
    total = score[0] + gain
    score[0], score[1] = total, (total - score[0]) - gain


@kernel
def widen(logs: np.ndarray, shifts: np.ndarray) -> None:
    """Turn each row of `logs` into wide numbers, in place, less its largest entry, which `shifts` gets."""
    for row in range(len(logs)):
        best = -np.inf
        for j in range(logs.shape[1]):
            best = max(best, logs[row, j])
        shifts[row] = best if best > -np.inf else 0.0
        for j in range(logs.shape[1]):
            logs[row, j] = _wide(logs[row, j] - shifts[row])


@kernel
def smooth(
    likelihoods: np.ndarray, shifts: np.ndarray, kinds: np.ndarray, table: np.ndarray, start: np.ndarray,
    links: np.ndarray, offsets: np.ndarray, lag: int, first: int,
    filtered: np.ndarray, emitted: np.ndarray, weights: np.ndarray, gains: np.ndarray, stack: np.ndarray,
    work: np.ndarray, counters: np.ndarray, score: np.ndarray, out: np.ndarray,
) -> int:  # fmt: skip
    """Take observations and write the rows that become due. Returns how many observations were possible.

    likelihoods  (n, k)   wide; `shifts` (n,) are the logs taken out of them and out of their moves
    kinds        (n,)     the row of `table` (G, m) for the move into each; empty if `weights` is fixed
    start        (k,)     wide
    first                 where in its sequence the window was opened; t counts from there
    filtered, emitted, weights, gains
                          rings of a power of two, with slot t & mask: the filtered column, the likelihoods,
                          the move into t and the log-likelihood that t adds. Fixed weights have one row
    stack        (rows, k) products from a pivot back to each earlier position, k rows each; or empty
    work         (2k, k)  with a stack: the product from the pivot on, twice over. Two more rows follow
    counters     (3,)     the observations seen, the pivot, and how far the product from it has reached
    score        (2,)     the log-likelihood of the rows written
    out          (due, k) it may overlay `likelihoods`

    Pivots are multiples of the lag in the sequence, so neither splitting the observations nor opening the
    window later changes a bit of the result.
    """
    k, mask, due = len(start), len(filtered) - 1, 0
    spare = len(work) - 2
    for i in range(len(likelihoods)):
        now = counters[0]
        slot = now & mask
        for j in range(k):
            emitted[slot, j] = likelihoods[i, j]
        if len(kinds):
            for edge in range(table.shape[1]):
                weights[slot, edge] = table[kinds[i], edge]
        if first + now == 0:
            for j in range(k):
                filtered[slot, j] = _times(start[j], emitted[slot, j])
            total = _normalise(filtered, slot, 1)
        else:
            total = _step(filtered, (now - 1) & mask, filtered, slot, 1, emitted, slot, weights, now,
                          links, offsets, FORWARD)  # fmt: skip
        if total == 0:
            return i
        gains[slot] = _log(total) + shifts[i]
        counters[0] += 1
        t = now - lag
        if t < 0:
            continue

        # `row` of `work` becomes the likelihood of t + 1 ... now, for each state at t + 1.
        row = spare
        if len(stack):
            if t >= counters[1]:
                pivot = counters[1] = counters[2] = t + lag - (first + t) % lag
                for r in range(k):
                    for j in range(k):
                        stack[r, j] = emitted[pivot & mask, j] if r == j else 0.0
                        work[(pivot & 1) * k + r, j] = r == j
                for back in range(1, pivot - t):
                    _step(stack, (back - 1) * k, stack, back * k, k, emitted, (pivot - back) & mask,
                          weights, pivot - back + 1, links, offsets, BACKWARD)  # fmt: skip
            for u in range(counters[2] + 1, now + 1):
                _step(work, (~u & 1) * k, work, (u & 1) * k, k, emitted, u & mask, weights, u,
                      links, offsets, FORWARD)  # fmt: skip
            counters[2] = now
            for j in range(k):
                work[row, j] = 0.0
            for r in range(k):
                total = 0.0
                for j in range(k):
                    total = _plus(total, work[(now & 1) * k + r, j])
                for j in range(k):
                    share = _times(total, stack[(counters[1] - t - 1) * k + r, j])
                    work[row, j] = _plus(work[row, j], share)
        else:
            for j in range(k):
                work[row, j] = (emitted if lag else filtered)[slot, j]
        # The last step back, to t, is weighed by the filtered column, which makes it the posterior.
        for u in range(t if len(stack) else now - 1, t - 1, -1):
            other = 2 * spare + 1 - row
            _step(work, row, work, other, 1, filtered if u == t else emitted, u & mask, weights, u + 1,
                  links, offsets, BACKWARD)  # fmt: skip
            row = other
        for j in range(k):
            out[due, j] = work[row, j] if work[row, j] >= 0 else math.exp(work[row, j])
        _add(score, gains[t & mask])
        due += 1
    return len(likelihoods)


@kernel
def drain(
    end: np.ndarray, links: np.ndarray, offsets: np.ndarray, seen: int,
    filtered: np.ndarray, emitted: np.ndarray, weights: np.ndarray, gains: np.ndarray,
    work: np.ndarray, score: np.ndarray, out: np.ndarray,
) -> bool:  # fmt: skip
    """Write the sequence's last len(out) rows and complete `score`, unless `end` (k,) rules it out.

    The other arguments are those of `smooth`.
    """
    k, mask, last = len(end), len(filtered) - 1, len(out) - 1
    slot = (seen - 1) & mask
    for j in range(k):
        work[0, j] = _times(end[j], emitted[slot, j])
        work[1, j] = _times(end[j], filtered[slot, j])
    total = _normalise(work, 1, 1)
    if total == 0:
        return False
    _add(score, _log(total))
    for back in range(len(out)):
        t = seen - 1 - back
        if back == 0:
            for j in range(k):
                out[last, j] = work[1, j]
        else:
            row = ~back & 1
            _step(
                work, row, out, last - back, 1, filtered, t & mask, weights, t + 1, links, offsets, BACKWARD
            )
            _step(work, row, work, 1 - row, 1, emitted, t & mask, weights, t + 1, links, offsets, BACKWARD)
        for j in range(k):
            if out[last - back, j] < 0:
                out[last - back, j] = math.exp(out[last - back, j])
        _add(score, gains[t & mask])
    return True
