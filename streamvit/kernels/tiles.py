"""Log-likelihoods made ready for the recurrences."""

import numpy as np

from streamvit.kernels.compiled import kernel
from streamvit.kernels.shuffles import gather, prefetch, transpose
from streamvit.kernels.vector import LANES, larger, largest, load, nearest, smaller, splat, store, where

GRID = 2.0**32  # scores are whole multiples of 1 / GRID nats
EXACT = 2.0**21  # float64 holds such scores exactly up to this size


@kernel
def level(tile: np.ndarray, relative: bool, floor: float, out: np.ndarray, best: np.ndarray) -> float:
    """Take each position's best out of a tile, and lay the rest out for lanes.

    tile      (k, n)  log-likelihoods; n is at least the positions that `out` has
    relative          if false, nothing is taken out
    floor             finite results are raised to this; if it is -inf they are put on the grid instead
    out       (steps, k, LANES)
    best      (steps * LANES,)  out: what was taken out

    Returns the largest finite size among the results, or inf if the tile holds +inf or NaN.
    """
    k, n = tile.shape
    widest = splat(0.0, LANES)
    for first in range(0, len(out) * LANES, LANES):
        top = splat(0.0, LANES)
        if relative:
            top = load(tile, first, LANES)
            for j in range(1, k):
                top = larger(top, load(tile, j * n + first, LANES))
            top = where(top > -np.inf, top, 0.0)
        store(best, first, top)
        for j in range(k):
            x = load(tile, j * n + first, LANES) - top
            dead = x == -np.inf
            if floor > -np.inf:
                x = where(dead, x, larger(x, floor))
            else:
                x = where((x < EXACT) & (x > -EXACT), nearest(x * GRID) * (1 / GRID), x)
            size = smaller(splat(np.inf, LANES), larger(x, x * -1.0))
            widest = larger(widest, where(dead, 0.0, size))
            store(out, first * k + j * LANES, x)
    return largest(widest)


@kernel
def interleave(values: np.ndarray, first: int, out: np.ndarray) -> None:
    """Copy the steps from `first` on of (lanes, steps) values to `out`, (some steps, lanes)."""
    (steps, lanes), pitch = out.shape, values.shape[1]
    for word in range(0, steps, 8):
        for lane in range(0, lanes, 8):
            for ahead in range(lane, lane + 8):  # there are too many streams for the CPU to foresee
                prefetch(values, ahead * pitch + first + word + 32)
            transpose(values, lane * pitch + first + word, pitch, out, word * lanes + lane, lanes)


@kernel
def copy_between(joined: np.ndarray, gaps: np.ndarray, plain: np.ndarray, joining: bool) -> None:
    """Copy `plain` into `joined` or out of it, passing over the rising positions `gaps` of the latter."""
    first = 0
    for passed in range(len(gaps) + 1):
        stop = gaps[passed] if passed < len(gaps) else len(joined)
        here, there = joined[first:stop], plain[first - passed :]
        for t in range(stop - first):
            if joining:
                here[t] = there[t]
            else:
                there[t] = here[t]
        first = stop + 1


@kernel
def look_up(table: np.ndarray, codes: np.ndarray, tile: np.ndarray) -> None:
    """tile[j, t] = table[codes[t], j], for a multiple of 8 codes."""
    k, n = tile.shape
    for first in range(0, n, 8):
        for j in range(k):
            store(tile, j * n + first, gather(table, j, load(codes, first, 8) * k))


@kernel
def count_codes(codes: np.ndarray, size: int) -> np.ndarray:
    """How often each code occurs. Four tallies keep a run of one code from stalling."""
    counts = np.zeros((4, size), np.int64)
    for t in range(len(codes)):
        counts[np.uint64(t & 3), codes[t]] += 1
    return counts[0] + counts[1] + counts[2] + counts[3]


@kernel
def grid_sum(values: np.ndarray, counts: np.ndarray) -> tuple[float, int]:
    """The exact sum of values, each put on the grid, times their counts: whole nats, and grid units."""
    whole, fraction = 0.0, 0
    for i in range(len(values)):
        value, nats = values[i], np.floor(values[i])
        whole += nats * counts[i]
        fraction += int(np.rint(value * GRID) - nats * GRID) * counts[i] if abs(value) < EXACT * GRID else 0
    return whole, fraction


@kernel
def next_run(codes: np.ndarray, first: int, least: int) -> tuple[int, int]:
    """The first run of one code from `first` on that is sure to be seen by looking every `least` codes.

    Runs of twice `least` are always found, and none shorter than `least`. With no run, it is (n, n).
    """
    n = len(codes)
    for probe in range(first, n - least + 1, least):
        code, stop = codes[probe], probe
        while stop + 64 <= n:
            differs = 0
            for t in range(64):
                differs |= codes[np.uint64(stop + t)] ^ code
            if differs:
                break
            stop += 64
        if stop - probe >= least:
            while probe > first and codes[probe - 1] == code:
                probe -= 1
            while stop < n and codes[stop] == code:
                stop += 1
            return probe, stop
    return n, n
