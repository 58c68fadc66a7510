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
from streamvit.kernels.shuffles import gather, load_words, pick, prefetch, store_words
from streamvit.kernels.tiles import GRID
from streamvit.kernels.vector import (
    AVX512,
    LANES,
    Vector,
    any_of,
    at,
    counting,
    larger,
    larger_as_floats,
    largest,
    load,
    multiply_add,
    push_bits,
    recast,
    smaller,
    splat,
    store,
    where,
)

MARK = 64  # steps between recorded columns
DEAD = -(1 << 61)  # three of these add up without wrapping
# Only AVX-512 has a maximum of int64. Elsewhere moves are lifted, so that sums can be compared as floats.
LIFT, better = (0, larger) if AVX512 else (-3 * DEAD + (1 << 56), larger_as_floats)
PACKED = 16  # up to this many states, a position's pointers share one integer; beyond, each has a byte
TILE = 0  # as a table's size: there is no table, and likelihoods come per position
ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest whole number in a float's low bits
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))


def tag_bits(k: int) -> int:
    return 2 if k <= 4 else 4 if k <= PACKED else 8


@inlined
def _best_of_all(space: np.ndarray, old: int, moves: np.ndarray, k: int, j: int) -> Vector:
    best = load(space, old, LANES) + at(moves, j * k)
    for i in range(1, k):
        best = better(best, load(space, old + i * LANES, LANES) + at(moves, j * k + i))
    return best


@inlined
def _best_of_all_twice(
    space: np.ndarray, old: int, moves: np.ndarray, k: int, j: int
) -> tuple[Vector, Vector]:
    """For j and j + 1, which halves the loads."""
    score = load(space, old, LANES)
    first, second = score + at(moves, j * k), score + at(moves, j * k + k)
    for i in range(1, k):
        score = load(space, old + i * LANES, LANES)
        first = better(first, score + at(moves, j * k + i))
        second = better(second, score + at(moves, j * k + k + i))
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
            best = better(best, load(space, old + at(sources, edge) * LANES, LANES) + at(moves, edge))
            edge += 1
        if edge == stop or not any_of(top + at(moves, edge) > best):
            return best, edge
        until = min(stop, edge + 4)


@inlined
def _on_grid(nats: Vector) -> Vector:
    """Whole grid units, for up to 2**19 nats."""
    return recast(multiply_add(splat(ROUNDER, LANES), nats, GRID)) - ROUNDER_BITS


@inlined
def _size(values: Vector) -> Vector:
    """The bits of the absolute values. As integers they keep their order, with NaN above inf."""
    return recast(values) & 0x7FFFFFFFFFFFFFFF


@inlined
def _record(space: np.ndarray, old: int, k: int, marks: np.ndarray, base: int) -> tuple[bool, int]:
    """Normalise the column and keep it, and what was taken out, at a mark.

    Returns whether the column differs from the one kept before, and the widest gap between live states,
    which is past any limit if a lane has died.
    """
    top, lowest, differs = load(space, old, LANES), splat(0, LANES), splat(0, LANES)
    for j in range(1, k):
        top = larger(top, load(space, old + j * LANES, LANES))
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
def sweeper(states: int, tag: int, size: int, form: str) -> Kernel:
    """The kernel for a number of states (0 for any), of tag bits and of codes, and a form of moves:

    "open"      (k, k) by target, where no move or emission is impossible
    "pairs"     (k, k) by target
    "listed"    by edge, with `offsets` and `sources`
    "switched"  (k, k, size) by target, source and code, with the emission added in
    """
    low, unit = (1 << tag) - 1, GRID * (1 << tag)
    listed, switched, floored = form == "listed", form == "switched", form == "pairs"
    paired = AVX512 and form in ("open", "pairs")

    @kernel
    def sweep(
        count: int,
        moves: np.ndarray,
        offsets: np.ndarray,
        sources: np.ndarray,
        codes: np.ndarray,
        emits: np.ndarray,
        relative: bool,
        first: int,
        stop: int,
        repairing: bool,
        guard: np.ndarray,
        space: np.ndarray,
        marks: np.ndarray,
        pointers: np.ndarray,
    ) -> tuple[int, int, int]:
        """Run every lane over the steps from `first` to `stop`, from its column in `space`, and back into it.

        moves     tagged and lifted
        codes     (LANES, steps) uint8 with `emits` (k, size)
        emits     for a TILE, (k, (stop - first) * LANES or more) nats, levelled if `relative`
        first     a multiple of MARK; `stop` is one too, or else `steps`, which is a multiple of 8
        guard     in nats: the widest gap and the widest emission so far, and the range that they must keep
        space     (2, k, LANES)
        marks     (marks, k + 2, LANES): a column, the score taken out of it, and that out of the emissions
        pointers  (steps, LANES) packed, or (steps, k, LANES) bytes

        Returns the outcome, the step reached and the edges visited. The outcome is 1 if a repair has rejoined
        the marks, -1 if the guard failed or a lane died, and else 0.
        """
        k, cells = states or count, emits.shape[1]
        old, new, floor = 0, k * LANES, DEAD + LIFT + low
        depth, deeper, visited = 8, 0, 0
        symbols, top, taken, widest = splat(0, LANES), splat(0, LANES), splat(0, LANES), splat(0, LANES)
        for word in range(first, stop, 8):
            if size != TILE:
                symbols = load_words(codes, word, len(codes) // LANES, LANES)
            for t in range(word, word + 8):
                tags, highest, spare = splat(0, LANES), splat(DEAD, LANES), splat(0, LANES)
                cell, likeliest = (t - first) * LANES, splat(0.0, LANES)
                if size == TILE and relative:
                    likeliest = load(emits, cell, LANES)
                    for j in range(1, k):
                        likeliest = larger(likeliest, load(emits, j * cells + cell, LANES))
                    taken = taken + _on_grid(likeliest)
                    widest = larger(widest, _size(likeliest * 2.0**-3))  # keeps it in `_on_grid`'s range
                for j in range(k):
                    if listed:
                        edge = at(offsets, j)
                        best, end = _best_of_list(
                            space, old, moves, sources, edge, at(offsets, j + 1), depth, top, floor
                        )
                        visited += end - edge
                        deeper += end - edge > depth
                    elif switched:
                        best = splat(floor, LANES)
                        for i in range(k):
                            move = pick(moves, (j * k + i) * size, symbols, size)
                            best = better(best, load(space, old + i * LANES, LANES) + move)
                    elif paired and j & 1:
                        best = spare
                    elif paired and j + 1 < k:
                        best, spare = _best_of_all_twice(space, old, moves, k, j)
                    else:
                        best = _best_of_all(space, old, moves, k, j)
                    if floored:
                        best = better(best, splat(floor, LANES))
                    if tag < 8:
                        tags = push_bits(tags, best, tag)
                    else:
                        store(pointers, (t * k + j) * LANES, best)
                    best = (best & ~low) - LIFT
                    if size == TILE:
                        nats = load(emits, j * cells + cell, LANES) - likeliest
                        dead = nats == -np.inf
                        widest = where(dead, widest, larger(widest, _size(nats)))
                        best = best + where(dead, DEAD, _on_grid(nats) << tag)
                    elif not switched:
                        best = best + pick(emits, j * size, symbols, size)
                    highest = larger(highest, best)
                    store(space, new + j * LANES, best)
                if tag < 8:
                    store(pointers, t * LANES, tags >> (64 - k * tag))
                old, new, top, symbols = new, old, highest, symbols >> 8
            # A failed first test is a mispredicted branch, so aim for one in eight.
            depth, deeper = max(2, depth + 1 if deeper > k else depth - 1), 0
            if (word + 8) % MARK == 0 or word + 8 == stop:
                base = word // MARK * (k + 2) * LANES
                differs, gap = _record(space, old, k, marks, base)
                guard[0], top = max(guard[0], gap / unit), splat(0, LANES)
                if size == TILE:
                    store(marks, base + (k + 1) * LANES, taken)
                    guard[1] = max(guard[1], largest(smaller(splat(np.inf, LANES), recast(widest))))
                    taken = splat(0, LANES)
                if guard[0] + MARK * guard[1] > guard[2]:
                    return -1, word + 8, visited
                if repairing and not differs:
                    return 1, word + 8, visited
        return 0, stop, visited

    return sweep


@kernel
def halves_added(marks: np.ndarray, row: int) -> tuple[int, int]:
    """The sums of the high and of the low 32 bits in a row of every mark."""
    high, low = 0, 0
    for mark in range(len(marks)):
        for lane in range(LANES):
            high += marks[mark, row, lane] >> 32
            low += marks[mark, row, lane] & 0xFFFFFFFF
    return high, low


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
                        for line in range(0, k * LANES if k <= 64 else 0, 64):
                            prefetch(pointers, (t - 8) * k * LANES + line)
                        tags = gather(pointers, t * k * LANES, state * LANES + counting(LANES))
                    state = (tags ^ low) & low
                if attempt and not any_of(eight != load_words(path, word, steps, LANES)):
                    return ends[0]
                store_words(path, word, steps, eight)
            store(ends, 0, state)
        return ends[0]

    return trace


@functools.cache
def widener(size: int) -> Kernel:
    @kernel
    def widen(path: np.ndarray, codes: np.ndarray, slots: int, states: np.ndarray) -> None:
        """Replace each slot in `path` by states[code * slots + slot]. There is room for `size` states."""
        for t in range(0, len(path), LANES):
            store(path, t, pick(states, 0, load(codes, t, LANES) * slots + load(path, t, LANES), size))

    return widen
