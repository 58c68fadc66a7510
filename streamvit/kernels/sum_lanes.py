"""Sum-product on WIDTH stretches of one block at once, guessed and repaired as in `max_lanes`.

Both directions are one recurrence, p = M y and then y = p * e, with M the transitions or their transpose.
A sweep keeps only a mark for every SLAB steps. Smoothing then redoes each slab backward from its mark, and
goes forward through it while it is in the cache.

Scaled floats could flush a state that matters later. So nothing is let fall to zero: a possible move or
emission counts as at least FLOOR. That adds at most FLOOR to a sum M y, which is harmless while every such
sum is 0 or above SAFE. When one is not, the kernels say so and the block is redone in logs.

moves    (groups, k, group) by target and source, or with a group of LISTED by edge, with
         `offsets` and `sources`
codes    (WIDTH, steps) uint8 with `emits` (k, size); for a TILE, `emits` is as `tiles.level` lays it out
space    (2 * k + 8, WIDTH): y, then p
marks    (slabs, k + 2, WIDTH): y as it leaves a slab, and its divisor there: a factor and a power of 2
"""

import functools
from typing import Any

import numpy as np

from streamvit.kernels.compiled import Kernel, inlined, kernel
from streamvit.kernels.max_lanes import TILE
from streamvit.kernels.shuffles import fence, load_words, pick, transpose, transpose_streaming
from streamvit.kernels.vector import (
    LANES,
    Vector,
    any_of,
    at,
    combine_rows,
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
WIDTH = 16  # fewer lanes than Viterbi has, since sums take longer to forget a guess
SLAB = 32
PITCH = (SLAB + 1) * WIDTH  # between the states of a slab's table
LISTED = 0

expanded = functools.partial(inlined, inline="always")  # so that a kernel's constants stay literal


@expanded
def _predict(
    space: np.ndarray, k: int, moves: np.ndarray, offsets: np.ndarray, sources: np.ndarray, group: int
) -> None:
    """p = M y."""
    if group == LISTED:
        for j in range(k):
            p, edge, stop = splat(0.0, WIDTH), at(offsets, j), at(offsets, j + 1)
            while edge < stop:
                p = multiply_add(p, load(space, at(sources, edge) * WIDTH, WIDTH), at(moves, edge))
                edge += 1
            store(space, (k + j) * WIDTH, p)
    else:
        for j in range(0, k, max(group, 1)):
            combine_rows(space, k, moves, j, group, WIDTH)


@expanded
def _likelihood(emits: np.ndarray, k: int, j: int, t: int, symbols: Any, size: int) -> Any:
    if size == TILE:
        return load(emits, (t * WIDTH & -LANES) * k + j * LANES + (t * WIDTH & LANES - 1), WIDTH)
    return pick(emits, j * size, symbols >> 8 * (t & 7), size)


@inlined
def _rescale(total: Vector) -> tuple[Vector, Vector]:
    """About 1 / total, and the power of 2 that it divides by."""
    power = recast(total) >> 52
    return recast((splat(2046, WIDTH) - power) << 52), power - 1023


@inlined
def _least_positive(least: Vector, p: Vector) -> Vector:
    """Each is taken down to the float before, which turns 0 into a NaN that is passed over."""
    return smaller(least, recast(recast(p) - 1))


@inlined
def _unsafe(least: Any, total: Any) -> bool:
    return any_of((least < SAFE) | (total < SAFE))


@inlined
def _record(space: np.ndarray, k: int, total: Vector, powers: Vector, marks: np.ndarray, slab: int) -> bool:
    """Scale y to sum to 1 and keep it at a mark. Returns whether it differs from the one before."""
    scale, excess, base = splat(1.0, WIDTH) / total, splat(0.0, WIDTH), slab * (k + 2) * WIDTH
    for j in range(k):
        y, before = load(space, j * WIDTH, WIDTH) * scale, load(marks, base + j * WIDTH, WIDTH)
        excess = larger(excess, larger(y - before, before - y) - y * TOLERANCE)
        store(space, j * WIDTH, y)
        store(marks, base + j * WIDTH, y)
    store(marks, base + k * WIDTH, total)
    store(marks, base + (k + 1) * WIDTH, to_floats(powers))
    return any_of(excess > 0.0)


@functools.cache
def sweeper(states: int, group: int, size: int) -> Kernel:
    """The kernel for a number of states (0 for any), of targets summed at once, and of codes."""

    @kernel
    def sweep(
        count: int,
        moves: np.ndarray,
        offsets: np.ndarray,
        sources: np.ndarray,
        codes: np.ndarray,
        emits: np.ndarray,
        steps: int,
        skipped: int,
        backward: bool,
        repairing: bool,
        space: np.ndarray,
        marks: np.ndarray,
    ) -> tuple[int, int]:
        """Run every lane from its y in `space`, through all its slabs but the first few `skipped`.

        Returns the outcome and the slabs done. The outcome is 1 if a repair has rejoined the marks,
        -1 if the block needs logs, and else 0.
        """
        k, slabs = states or count, (steps + SLAB - 1) // SLAB
        symbols, least = splat(0, WIDTH), splat(1.0, WIDTH)
        for done in range(skipped, slabs):
            slab = slabs - 1 - done if backward else done
            first, stop = slab * SLAB, min(slab * SLAB + SLAB, steps)
            total, powers = splat(1.0, WIDTH), splat(0, WIDTH)
            for step in range(first, stop):
                t = first + stop - 1 - step if backward else step
                if size != TILE and step & 7 == 0:
                    symbols = load_words(codes, t & ~7, steps, WIDTH)
                _predict(space, k, moves, offsets, sources, group)
                scale, power = _rescale(total)
                total, powers = splat(0.0, WIDTH), powers + power
                for j in range(k):
                    p = load(space, (k + j) * WIDTH, WIDTH)
                    y = p * scale * _likelihood(emits, k, j, t, symbols, size)
                    store(space, j * WIDTH, y)
                    least, total = _least_positive(least, p), total + y
            if _unsafe(least, total):
                return -1, done + 1
            if not _record(space, k, total, powers, marks, slab) and repairing:
                return 1, done + 1
        return 0, slabs

    return sweep


@inlined
def _count_moves(
    tables: np.ndarray, k: int, steps: int, offsets: np.ndarray, sources: np.ndarray, counts: np.ndarray
) -> None:
    """Add to each edge's count its sum of ahead[source, t] * behind[target, t], over steps and lanes."""
    for j in range(k):
        for edge in range(offsets[j], offsets[j + 1]):
            ahead, behind = (k + at(sources, edge)) * PITCH, j * PITCH
            total = splat(0.0, 64)
            for cell in range(0, steps * WIDTH, 64):
                total = multiply_add(total, load(tables, ahead + cell, 64), load(tables, behind + cell, 64))
            counts[edge] += total_of(total)


@inlined
def _hand_out(stash: np.ndarray, k: int, out: np.ndarray, t: int, streaming: bool) -> None:
    """Move eight steps' posteriors to their rows."""
    stride = out.shape[1] * k
    for lane in range(0, WIDTH, 8):
        for cell in range(0, 8 * k, 8):
            if streaming:
                transpose_streaming(
                    stash, cell * WIDTH + lane, WIDTH, out, lane * stride + t * k + cell, stride
                )
            else:
                transpose(stash, cell * WIDTH + lane, WIDTH, out, lane * stride + t * k + cell, stride)


@functools.cache
def smoother(states: int, group: int, size: int, counting: bool) -> Kernel:
    @kernel
    def smooth(
        count: int,
        moves: np.ndarray,
        offsets: np.ndarray,
        sources: np.ndarray,
        back_moves: np.ndarray,
        back_offsets: np.ndarray,
        back_sources: np.ndarray,
        codes: np.ndarray,
        emits: np.ndarray,
        steps: int,
        begun: int,
        space: np.ndarray,
        marks: np.ndarray,
        back_space: np.ndarray,
        back_marks: np.ndarray,
        tables: np.ndarray,
        stash: np.ndarray,
        counts: np.ndarray,
        out: np.ndarray,
        streaming: bool,
    ) -> bool:
        """Sweep forward from the slab at step `begun`, with posteriors. Returns False if logs are needed.

        back_marks  a backward sweep's, followed by the y that entered it; empty for filtering
        tables      (2, k, SLAB + 1, WIDTH) backward and forward y; the second begins with the y before
        stash       (8, k, WIDTH)
        counts      by edge: gets the expected number of moves, divided by the edge's weight, added
        out         (WIDTH, some steps, k); if `streaming`, it starts on a cache line and bypasses the cache
        """
        k, smoothed = states or count, len(back_marks) > 0
        symbols, least = splat(0, WIDTH), splat(1.0, WIDTH)
        for first in range(begun, begun + out.shape[1], SLAB):
            slab, stop, total = first // SLAB, min(first + SLAB, steps), splat(1.0, WIDTH)
            for j in range(k if smoothed else 0):
                store(back_space, j * WIDTH, load(back_marks, ((slab + 1) * (k + 2) + j) * WIDTH, WIDTH))
            for t in range(stop - 1, first - 1 if smoothed else stop, -1):
                if size != TILE and t & 7 == 7:
                    symbols = load_words(codes, t - 7, steps, WIDTH)
                _predict(back_space, k, back_moves, back_offsets, back_sources, group)
                scale, total = _rescale(total)[0], splat(0.0, WIDTH)
                for j in range(k):
                    y = load(back_space, (k + j) * WIDTH, WIDTH) * scale
                    y = y * _likelihood(emits, k, j, t, symbols, size)
                    store(back_space, j * WIDTH, y)
                    store(tables, j * PITCH + (t - first) * WIDTH, y)
                    total = total + y

            total, powers = splat(1.0, WIDTH), splat(0, WIDTH)
            for t in range(first, stop):
                if size != TILE and t & 7 == 0:
                    symbols = load_words(codes, t, steps, WIDTH)
                _predict(space, k, moves, offsets, sources, group)
                scale, power = _rescale(total)
                total, mass, powers = splat(0.0, WIDTH), splat(0.0, WIDTH), powers + power
                cell, here = (t - first) * WIDTH, (t & 7) * k * WIDTH
                for j in range(k):
                    p, e = load(space, (k + j) * WIDTH, WIDTH), _likelihood(emits, k, j, t, symbols, size)
                    least, p = _least_positive(least, p), p * scale
                    y, real = p * e, e > 2 * FLOOR  # a state that explains nothing gets no weight
                    g = where(real, load(tables, j * PITCH + cell, WIDTH) if smoothed else e, 0.0)
                    store(space, j * WIDTH, y)
                    store(stash, here + j * WIDTH, p * g)
                    total, mass = total + y, multiply_add(mass, p, g)
                    if counting:
                        store(tables, j * PITCH + cell, g)
                        store(tables, (k + j) * PITCH + cell + WIDTH, where(real, y, 0.0))
                if any_of(mass < SAFE):
                    return False
                share = splat(1.0, WIDTH) / mass
                for j in range(k):
                    store(stash, here + j * WIDTH, load(stash, here + j * WIDTH, WIDTH) * share)
                    if counting:
                        store(
                            tables, j * PITCH + cell, load(tables, j * PITCH + cell, WIDTH) * (share * scale)
                        )
                if t & 7 == 7:
                    _hand_out(stash, k, out, t - 7 - begun, streaming)
            if _unsafe(least, total):
                return False
            _record(space, k, total, powers, marks, slab)
            if counting:
                _count_moves(tables, k, stop - first, offsets, sources, counts)
                for j in range(k, 2 * k):
                    store(tables, j * PITCH, load(tables, j * PITCH + SLAB * WIDTH, WIDTH) / total)
        fence()
        return True

    return smooth
