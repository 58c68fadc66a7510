"""Sum-product on LANES stretches of one block at once, guessed and repaired as in `max_lanes`.

Both directions are one recurrence, p = M y and then y = p * e, with M the transitions or their transpose.

Scaled floats could flush a state that matters later. So nothing is let fall to zero: a possible move or
emission counts as at least FLOOR. That adds at most FLOOR to a sum M y, which is harmless while every such
sum is 0 or above SAFE. When one is not, the kernels say so and the block is redone in logs.
"""

import functools

import numpy as np

from streamvit.kernels.compiled import Kernel, inlined, kernel
from streamvit.kernels.max_lanes import MARK, TILE
from streamvit.kernels.shuffles import load_words, pick, transpose
from streamvit.kernels.vector import (
    AVX512,
    LANES,
    Vector,
    any_of,
    at,
    larger,
    load,
    multiply_add,
    recast,
    smaller,
    splat,
    store,
    to_floats,
    total_of,
    where,
)

FLOOR, SAFE = 1e-105, 1e-88  # SAFE * FLOOR**2 is still a normal float
TOLERANCE = 1e-10  # relative, for a repaired column to count as the recorded one
SLAB = 32  # steps over which an edge's counts are summed at a time


@inlined
def _sum_of_all(space: np.ndarray, old: int, moves: np.ndarray, k: int, j: int) -> Vector:
    total = load(space, old, LANES) * at(moves, j * k)
    for i in range(1, k):
        total = multiply_add(total, load(space, old + i * LANES, LANES), at(moves, j * k + i))
    return total


@inlined
def _sum_of_all_twice(
    space: np.ndarray, old: int, moves: np.ndarray, k: int, j: int
) -> tuple[Vector, Vector]:
    """For j and j + 1, which halves the loads."""
    y = load(space, old, LANES)
    first, second = y * at(moves, j * k), y * at(moves, j * k + k)
    for i in range(1, k):
        y = load(space, old + i * LANES, LANES)
        first, second = (
            multiply_add(first, y, at(moves, j * k + i)),
            multiply_add(second, y, at(moves, j * k + k + i)),
        )
    return first, second


@inlined
def _sum_of_list(
    space: np.ndarray, old: int, moves: np.ndarray, sources: np.ndarray, edge: int, stop: int
) -> Vector:
    total = splat(0.0, LANES)
    while edge < stop:
        total = multiply_add(total, load(space, old + at(sources, edge) * LANES, LANES), at(moves, edge))
        edge += 1
    return total


@inlined
def _record(space: np.ndarray, old: int, k: int, total: Vector, marks: np.ndarray, base: int) -> bool:
    """Scale the column to sum to 1 and keep it at a mark. Returns whether it differs from the one before."""
    scale, excess = splat(1.0, LANES) / total, splat(0.0, LANES)
    for j in range(k):
        y, before = load(space, old + j * LANES, LANES) * scale, load(marks, base + j * LANES, LANES)
        excess = larger(excess, larger(y - before, before - y) - y * TOLERANCE)
        store(space, old + j * LANES, y)
        store(marks, base + j * LANES, y)
    return any_of(excess > 0.0)


@functools.cache
def sweeper(states: int, size: int, listed: bool) -> Kernel:
    """The kernel for a number of states (0 for any) and of codes, on all pairs or edge lists."""
    paired = AVX512 and not listed

    @kernel
    def sweep(
        count: int,
        moves: np.ndarray,
        offsets: np.ndarray,
        sources: np.ndarray,
        codes: np.ndarray,
        emits: np.ndarray,
        steps: int,
        backward: bool,
        repairing: bool,
        space: np.ndarray,
        marks: np.ndarray,
        table: np.ndarray,
    ) -> int:
        """Run every lane from its y in `space`, which has room for two columns.

        marks  (marks, k + 2, LANES)  y, and its divisor since the mark before: a factor and a power of 2
        table  (steps, k, LANES)      out: each p, to any scale. With two rows, only the last is kept

        Returns 1 if a repair has rejoined the marks, -1 if the block needs logs, and else 0.
        """
        k = states or count
        old, new = 0, k * LANES
        symbols, powers = splat(0, LANES), splat(0, LANES)
        total, least = splat(1.0, LANES), splat(1 << 62, LANES)
        for done in range(steps):
            t = steps - 1 - done if backward else done
            slot = t if len(table) == steps else int(t > 0) if backward else int(t == steps - 1)
            if size != TILE and done & 7 == 0:
                symbols = load_words(codes, t & ~7, steps, LANES)
            symbol, power = symbols >> 8 * (t & 7), recast(total) >> 52
            scale, powers = recast((splat(2046, LANES) - power) << 52), powers + power - 1023
            total, spare = splat(0.0, LANES), splat(0.0, LANES)
            for j in range(k):
                if listed:
                    p = _sum_of_list(space, old, moves, sources, at(offsets, j), at(offsets, j + 1))
                elif paired and j & 1:
                    p = spare
                elif paired and j + 1 < k:
                    p, spare = _sum_of_all_twice(space, old, moves, k, j)
                else:
                    p = _sum_of_all(space, old, moves, k, j)
                least = smaller(least, (recast(p) - 1) & 0x7FFFFFFFFFFFFFFF)  # 0 wraps round to the top
                p = p * scale
                store(table, (slot * k + j) * LANES, p)
                if size == TILE:
                    y = p * load(emits, (t * k + j) * LANES, LANES)
                else:
                    y = p * pick(emits, j * size, symbol, size)
                store(space, new + j * LANES, y)
                total = total + y
            old, new = new, old
            if (done + 1) % MARK == 0 or done + 1 == steps:
                if any_of((recast(least) < SAFE) | (total < SAFE)):
                    return -1
                base = done // MARK * (k + 2) * LANES
                differs = _record(space, old, k, total, marks, base)
                store(marks, base + k * LANES, total)
                store(marks, base + (k + 1) * LANES, to_floats(powers))
                total, powers = splat(1.0, LANES), splat(0, LANES)
                if repairing and not differs:
                    return 1
        return 0

    return sweep


@functools.cache
def combiner(states: int, size: int) -> Kernel:
    @kernel
    def combine(
        count: int,
        codes: np.ndarray,
        emits: np.ndarray,
        ahead: np.ndarray,
        behind: np.ndarray,
        outflow: np.ndarray,
        stash: np.ndarray,
        out: np.ndarray,
    ) -> bool:
        """Multiply the two directions' tables into posteriors. Returns False if the block needs logs.

        ahead    (1 + steps, k, LANES)  the y that enters each lane, then the forward table
        behind   (steps, k, LANES)      the backward table; empty for filtering
        outflow  (k,)                   the sums of the transitions' rows; empty unless counts are wanted
        stash    (8, k, LANES)
        out      (LANES * steps, k)

        For counts it changes the tables, so that the chance of a move from i into j at step t is
        ahead[t, i] * M[j, i] * behind[t, j].
        """
        k, steps = states or count, len(ahead) - 1
        column, symbols = k * LANES, splat(0, LANES)
        for word in range(0, steps, 8):
            if size != TILE:
                symbols = load_words(codes, word, steps, LANES)
            for t in range(word, word + 8):
                total, inflow, here = splat(0.0, LANES), splat(0.0, LANES), (t - word) * column
                for j in range(k):
                    cell = t * column + j * LANES
                    e = load(emits, cell, LANES) if size == TILE else pick(emits, j * size, symbols, size)
                    e = where(e > 2 * FLOOR, e, 0.0)  # so that a state which explains nothing gets no weight
                    p, g = (
                        load(ahead, cell + column, LANES),
                        e * load(behind, cell, LANES) if len(behind) else e,
                    )
                    store(stash, here + j * LANES, p * g)
                    total, inflow = multiply_add(total, p, g), inflow + p
                    if len(outflow):
                        store(ahead, cell + column, p * e)
                        store(behind, cell, g)
                if any_of(total < SAFE):
                    return False
                scale, symbols = splat(1.0, LANES) / total, symbols >> 8
                for j in range(k):
                    store(stash, here + j * LANES, load(stash, here + j * LANES, LANES) * scale)
                if len(outflow):
                    scale = scale * inflow / _sum_of_all(ahead, t * column, outflow, k, 0)
                    for cell in range(t * column, (t + 1) * column, LANES):
                        store(behind, cell, load(behind, cell, LANES) * scale)
            for cell in range(0, 8 * k, 8):
                for lane in range(0, LANES, 8):
                    transpose(
                        stash, cell * LANES + lane, LANES, out, (lane * steps + word) * k + cell, steps * k
                    )
        return True

    return combine


@kernel
def count_moves(
    ahead: np.ndarray, behind: np.ndarray, sources: np.ndarray, targets: np.ndarray, counts: np.ndarray
) -> None:
    """Add to each edge's count its sum of ahead[t, source] * behind[t, target], over steps and lanes."""
    steps, column = len(behind), behind.shape[1] * LANES
    for first in range(0, steps, SLAB):
        for edge in range(len(counts)):
            i, j, total = at(sources, edge) * LANES, at(targets, edge) * LANES, splat(0.0, LANES)
            for t in range(first, min(first + SLAB, steps)):
                total = multiply_add(
                    total, load(ahead, t * column + i, LANES), load(behind, t * column + j, LANES)
                )
            counts[edge] += total_of(total)
