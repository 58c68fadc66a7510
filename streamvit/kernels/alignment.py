"""Arrays placed for vector loads."""

import math
from typing import Any

import numpy as np


def aligned(shape: tuple[int, ...], fill: float | None = None, dtype: Any = np.float64) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    count, size = math.prod(shape), np.dtype(dtype).itemsize
    raw: np.ndarray = np.empty(count + 64, dtype) if fill is None else np.full(count + 64, fill, dtype)
    return raw[-raw.ctypes.data % 64 // size :][:count].reshape(shape)
