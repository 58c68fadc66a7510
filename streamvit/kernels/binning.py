"""Summing intervals into the bins of a picture."""

import numpy as np

from streamvit.kernels.compiled import kernel

COVERED, LOWEST, HIGHEST = range(3)


@kernel
def accumulate(
    starts: np.ndarray, stops: np.ndarray, firsts: np.ndarray, lanes: np.ndarray, values: np.ndarray,
    shift: int, merge: int, sums: np.ndarray, summary: np.ndarray,
) -> None:  # fmt: skip
    """Add each interval's values, times its overlap, to the bins of 2**shift that it touches.

    starts, stops (n,)      inside the bins
    values        (n, c)    values[i, c] goes to lane (firsts[i] + lanes[c]) >> merge
    sums          (bins, lanes)
    summary       (bins, 3) the length covered, and the lowest and highest of values[:, 0]
    """
    for i in range(len(starts)):
        if starts[i] < stops[i] and not np.isnan(values[i, 0]):
            for b in range(starts[i] >> shift, ((stops[i] - 1) >> shift) + 1):
                overlap = min(stops[i], (b + 1) << shift) - max(starts[i], b << shift)
                for c in range(len(lanes)):
                    sums[b, (firsts[i] + lanes[c]) >> merge] += overlap * values[i, c]
                summary[b, COVERED] += overlap
                summary[b, LOWEST] = min(summary[b, LOWEST], values[i, 0])
                summary[b, HIGHEST] = max(summary[b, HIGHEST], values[i, 0])
