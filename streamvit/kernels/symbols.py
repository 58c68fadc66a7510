"""Turning observations into the codes of a table, and counting codes. The loops are shaped to vectorise."""

import numpy as np

from streamvit.kernels.compiled import kernel
from streamvit.kernels.vector import at, load, store

KEYS = 8  # letters that `encode_letters` finds by comparison
_STRETCH = 4096


@kernel
def largest(codes: np.ndarray) -> int:
    """The largest of (n,) unsigned codes, or 0."""
    top = np.uint8(0)
    for t in range(len(codes)):
        top = max(top, codes[t])
    return int(top)


@kernel
def narrow(values: np.ndarray, count: int, codes: np.ndarray) -> int:
    """Copy whole numbers below `count` to `codes`, with `count` in place of -1 and NaN.

    values  (n,)  any integer or float dtype
    codes   (n,)  out: unsigned, wide enough for `count`

    Returns the index of the first value that is none of these, or n.
    """
    n = len(values)
    first = n
    for t in range(n):
        value = values[t]
        code = np.int64(value if (value >= 0) & (value < count) else values.dtype.type(0))
        absent = (value == -1) | (value != value)
        codes[t] = count if absent else code
        first = min(first, n if absent | (code == value) else t)
    return first


@kernel
def encode_letters(letters: np.ndarray, lookup: np.ndarray, keys: int, fold: int, codes: np.ndarray) -> int:
    """Set `codes` to `lookup[letters]` and return the largest. All are uint8, and 255 is an unknown letter.

    A lookup does not vectorise but comparisons do, so common letters are tried that way first: a letter
    has code j if `letter | fold` is byte j of `keys`, the lowest such j. With `keys` 0 they are not tried.
    """
    top = np.uint8(0)
    for start in range(0, len(letters), _STRETCH):
        text, out = letters[start : start + _STRETCH], codes[start : start + _STRETCH]
        highest = np.uint8(255)
        if keys:
            highest = np.uint8(0)
            for t in range(len(text)):
                letter, code = np.uint8(text[t] | np.uint8(fold)), np.uint8(255)
                for j in range(KEYS - 1, -1, -1):
                    code = np.uint8(j) if letter == np.uint8(keys >> 8 * j) else code
                out[t] = code
                highest = max(highest, code)
        if highest == 255:
            for t in range(len(text)):
                out[t] = lookup[text[t]]
            highest = np.uint8(0)
            for t in range(len(out)):
                highest = max(highest, out[t])
        top = max(top, highest)
    return int(top)


@kernel
def tally(codes: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    """Add row t of the (n, k) weights to row `codes[t]` of `totals[t % copies]`.

    totals  (copies, codes, k rounded up to 8)  copies is a power of two; several keep a run of one code
            from stalling. The padding gets rubbish
    """
    (n, k), (copies, count, pad) = weights.shape, totals.shape
    whole = max(n - 7, 0)  # rows that can be read past their end
    for t in range(whole):
        row = ((t & copies - 1) * count + at(codes, t)) * pad
        for j in range(0, k, 8):
            store(totals, row + j, load(totals, row + j, 8) + load(weights, t * k + j, 8))
    for t in range(whole, n):
        for j in range(k):
            totals[0, codes[t], j] += weights[t, j]
