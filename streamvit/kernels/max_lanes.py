"""Viterbi on LANES stretches of one block at once, after Maleki, Musuvathi and Mytkowicz (2014).

Every stretch but the first starts from a guess. Then each is rerun from its neighbour's last column until
all columns equal those recorded at a mark; from there on the first run was right.

    lane 0  |true ........................|
    lane 1  |guess ~~~~~ = ...............|     ~ is rerun; = is the mark where both runs agree
    lane 2  |guess ~~ = ..................|

Scores are int64 grid units, shifted up to leave `tag` low bits. There each move carries the complement of
its source, so that a maximum also names the predecessor, the lowest on a tie. A column is (k, LANES).
"""

import functools

import numpy as np

from streamvit.kernels.compiled import Kernel, inlined, kernel
from streamvit.kernels.tiles import GRID
from streamvit.kernels.vector import (
    AVX512,
    LANES,
    Vector,
    any_of,
    at,
    counting,
    gather,
    larger,
    largest,
    load,
    load_words,
    pick,
    push_bits,
    smaller,
    splat,
    store,
    store_words,
    to_integers,
    where,
)

MARK = 64  # steps between recorded columns
DEAD = -(1 << 61)  # three of these add up without wrapping
PACKED = 16  # up to this many states, a position's pointers share one integer; beyond, each has a byte
TILE = 0  # as a table's size: there is no table, and likelihoods come per position


def tag_bits(k: int) -> int:
    return 2 if k <= 4 else 4 if k <= PACKED else 8


@inlined
def _best_of_all(space: np.ndarray, old: int, moves: np.ndarray, k: int, j: int, floor: int) -> Vector:
    best = splat(floor, LANES)
    for i in range(k):
        best = larger(best, load(space, old + i * LANES, LANES) + at(moves, j * k + i))
    return best


@inlined
def _best_of_all_twice(
    space: np.ndarray, old: int, moves: np.ndarray, k: int, j: int, floor: int
) -> tuple[Vector, Vector]:
    """For j and j + 1, which halves the loads."""
    first, second = splat(floor, LANES), splat(floor, LANES)
    for i in range(k):
        score = load(space, old + i * LANES, LANES)
        first = larger(first, score + at(moves, j * k + i))
        second = larger(second, score + at(moves, j * k + k + i))
    return first, second


@inlined
def _best_of_list(
    space: np.ndarray, old: int, moves: np.ndarray, sources: np.ndarray, edge: int, stop: int, depth: int,
    top: Vector, floor: int,
) -> tuple[Vector, int]:  # fmt: skip
    """The edges are in falling order, so stop once the best score plus the next edge loses in every lane.

    The first test comes after `depth` edges. Also returns where it stopped.
    """
    best, until = splat(floor, LANES), min(stop, edge + depth)
    while True:
        while edge < until:
            best = larger(best, load(space, old + at(sources, edge) * LANES, LANES) + at(moves, edge))
            edge += 1
        if edge == stop or not any_of(top + at(moves, edge) > best):
            return best, edge
        until = min(stop, edge + 4)


@inlined
def _record(space: np.ndarray, old: int, k: int, marks: np.ndarray, mark: int) -> tuple[bool, int]:
    """Normalise the column and keep it, and what was taken out, at a mark.

    Returns whether the column differs from the one kept before, and the widest gap between live states,
    which is past any limit if a lane has died.
    """
    top, lowest, differs = load(space, old, LANES), splat(0, LANES), splat(0, LANES)
    for j in range(1, k):
        top = larger(top, load(space, old + j * LANES, LANES))
    base = mark * (k + 1) * LANES
    for j in range(k):
        score = load(space, old + j * LANES, LANES)
        alive = score > DEAD // 2
        score = where(alive, score - top, DEAD)
        lowest = smaller(lowest, where(alive, score, 0))
        differs = differs | (score ^ load(marks, base + j * LANES, LANES))
        store(space, old + j * LANES, score)
        store(marks, base + j * LANES, score)
    store(marks, base + k * LANES, top)
    return any_of(differs != 0), largest(where(top > DEAD // 2, splat(0, LANES) - lowest, -DEAD))


@functools.cache
def sweeper(states: int, tag: int, size: int, listed: bool) -> Kernel:
    """The kernel for a number of states (0 for any), of tag bits and of codes, on all pairs or edge lists."""
    low, unit, paired = (1 << tag) - 1, GRID * (1 << tag), AVX512 and not listed

    @kernel
    def sweep(
        count: int,
        moves: np.ndarray,
        offsets: np.ndarray,
        sources: np.ndarray,
        codes: np.ndarray,
        emits: np.ndarray,
        steps: int,
        limit: int,
        repairing: bool,
        space: np.ndarray,
        marks: np.ndarray,
        pointers: np.ndarray,
    ) -> tuple[int, int, int]:
        """Run every lane from its column in `space`, which has room for two.

        moves     (k, k) by target, or by edge with `offsets` and `sources`
        codes     (LANES, steps) uint8 with `emits` (k, size); for a TILE, `emits` is (steps, k, LANES) nats
        steps     a multiple of 8
        marks     (marks, k + 1, LANES)
        pointers  (steps, LANES) packed, or (steps, k, LANES) bytes

        Returns the outcome, the steps run and the edges visited. The outcome is 1 if a repair has rejoined
        the marks, -1 if a gap passed `limit` or a lane died, and else 0.
        """
        k = states or count
        old, new, floor = 0, k * LANES, DEAD + low
        depth, deeper, visited = 8, 0, 0
        symbols, top = splat(0, LANES), splat(0, LANES)
        for word in range(0, steps, 8):
            if size != TILE:
                symbols = load_words(codes, word, steps)
            for t in range(word, word + 8):
                tags, highest, spare = splat(0, LANES), splat(DEAD, LANES), splat(0, LANES)
                for j in range(k):
                    if listed:
                        edge = at(offsets, j)
                        best, end = _best_of_list(
                            space, old, moves, sources, edge, at(offsets, j + 1), depth, top, floor
                        )
                        visited += end - edge
                        deeper += end - edge > depth
                    elif paired and j & 1:
                        best = spare
                    elif paired and j + 1 < k:
                        best, spare = _best_of_all_twice(space, old, moves, k, j, floor)
                    else:
                        best = _best_of_all(space, old, moves, k, j, floor)
                    if tag < 8:
                        tags = push_bits(tags, best, tag)
                    else:
                        store(pointers, (t * k + j) * LANES, best)
                    if size == TILE:
                        emission = to_integers(larger(load(emits, (t * k + j) * LANES, LANES) * unit, DEAD))
                    else:
                        emission = pick(emits, j * size, symbols, size)
                    best = (best & ~low) + emission
                    highest = larger(highest, best)
                    store(space, new + j * LANES, best)
                if tag < 8:
                    store(pointers, t * LANES, tags >> (64 - k * tag))
                old, new, top, symbols = new, old, highest, symbols >> 8
            # A failed first test is a mispredicted branch, so aim for one in eight.
            depth, deeper = max(2, depth + 1 if deeper > k else depth - 1), 0
            if (word + 8) % MARK == 0 or word + 8 == steps:
                differs, gap = _record(space, old, k, marks, word // MARK)
                top = splat(0, LANES)
                if gap > limit:
                    return -1, word + 8, visited
                if repairing and not differs:
                    return 1, word + 8, visited
        return 0, steps, visited

    return sweep


@functools.cache
def tracer(tag: int) -> Kernel:
    low, log_tag = (1 << tag) - 1, tag.bit_length() - 1

    @kernel
    def trace(pointers: np.ndarray, k: int, last: int, path: np.ndarray, ends: np.ndarray) -> int:
        """Fill `path` back from its last state and return the state before. `ends` has room for LANES + 1.

        Lanes are traced together from guessed last states, and again until they rejoin what they wrote.
        """
        steps = len(path) // LANES
        store(ends, 0, splat(0, LANES))
        ends[LANES] = last
        for attempt in range(LANES):
            state = load(ends, 1, LANES)
            for word in range(steps - 8, -1, -8):
                eight = splat(0, LANES)
                for t in range(word + 7, word - 1, -1):
                    eight = (eight << 8) | state
                    if tag < 8:
                        tags = load(pointers, t * LANES, LANES) >> (state << log_tag)
                    else:
                        tags = gather(pointers, t * k * LANES, state * LANES + counting(LANES))
                    state = (tags ^ low) & low
                if attempt and not any_of(eight != load_words(path, word, steps)):
                    return ends[0]
                store_words(path, word, steps, eight)
            store(ends, 0, state)
        return ends[0]

    return trace
