"""Small whole numbers as the codes of a table."""

import numpy as np

from streamvit.kernels.alignment import aligned
from streamvit.kernels.symbols import largest, narrow, tally


def encode(values: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """Codes for (n,) contiguous numbers, and the index of the first that has none, or n.

    Whole numbers below `count` are their own codes, and missing values have the code `count`.
    """
    if values.itemsize == 1:
        codes = values.view(np.uint8)
        if largest(codes) < (count if values.dtype.kind == "u" else min(count, 128)):
            return codes, len(codes)
    codes = np.empty(len(values), np.uint8 if count < 256 else np.min_scalar_type(count))
    return codes, narrow(values, count, codes)


def weight_by_code(codes: np.ndarray, count: int, weights: np.ndarray) -> np.ndarray:
    """(count, k): the sum of the (n, k) weights over the positions that have each code."""
    k = weights.shape[1]
    totals = aligned((4 if count * k <= 1024 else 1, count, -(-k // 8) * 8), 0.0)
    tally(np.ascontiguousarray(codes), np.ascontiguousarray(weights, np.float64), totals)
    return totals[:, :, :k].sum(axis=0)
