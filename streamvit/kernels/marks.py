"""Binary marks. A block is (n, d) uint8 outcomes: 0 for absent, 1 for present and 2 for missing."""

import numpy as np

from streamvit.kernels.compiled import kernel

_STRETCH = 512


@kernel
def survey(marks: np.ndarray, seen: np.ndarray) -> None:
    """Set bit v of `seen[f]`, (d,) uint8, if mark f ever has the outcome v."""
    for t in range(len(marks)):
        for f in range(marks.shape[1]):
            seen[f] |= 1 << marks[t, f]


@kernel
def pattern_codes(marks: np.ndarray, strides: np.ndarray, codes: np.ndarray) -> None:
    """Number each position's pattern, with mark f as the digit that is worth `strides[f]`."""
    for t in range(len(marks)):
        code = 0
        for f in range(marks.shape[1]):
            code += marks[t, f] * strides[f]
        codes[t] = code


@kernel
def mark_scores(marks: np.ndarray, logs: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (k, n), with log-probabilities. `logs`, (k, d, 2), scores absence and presence."""
    outcomes = np.empty(_STRETCH, np.uint8)
    for start in range(0, len(marks), _STRETCH):
        part = marks[start : start + _STRETCH]
        for f in range(marks.shape[1]):
            for t in range(len(part)):
                outcomes[t] = part[t, f]
            for j in range(len(out)):
                absent, present, row = logs[j, f, 0], logs[j, f, 1], out[j, start:]
                for t in range(len(part)):
                    term = absent if outcomes[t] == 0 else present if outcomes[t] == 1 else 0.0
                    row[t] = row[t] + term if f else term


@kernel
def mark_sums(marks: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    """Add the (n, k) weights to totals (3, d, k), by outcome and mark."""
    for t in range(len(marks)):
        for f in range(marks.shape[1]):
            outcome = marks[t, f]
            for j in range(weights.shape[1]):
                totals[outcome, f, j] += weights[t, j]
