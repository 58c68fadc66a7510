"""Viterbi one position after another, in float64: across states for dense models, else along edges.

Both kernels take the same first arguments and give the same result.

    column    (k,)          in: scores before the block; out: after it, with the best at 0
    opening                 if true, `column` holds the start scores and the first position has no move
    codes     (n,)          position t has the likelihoods rows[codes[t]]
    rows      (codes, pad)  on the grid; pad is k rounded up to GROUP, and the padding is -inf
    pointers  (n * k + GROUP,)  out: each state's best predecessor, the lowest on a tie

They return the positions that some path explains (n unless the sequence is impossible), the score taken
out of the column as whole nats and grid units, and how many rows or edges they visited. Within the
exact range, splitting a block changes no bit of the result.
"""

import functools
from typing import Any

import numpy as np

from streamvit.kernels.compiled import Kernel, inlined, kernel
from streamvit.kernels.shuffles import fetch, pick, prefetch
from streamvit.kernels.tiles import GRID
from streamvit.kernels.vector import (
    Vector,
    any_of,
    at,
    bits_of,
    counting,
    larger,
    largest,
    load,
    lowest_bit,
    recast,
    splat,
    store,
    where,
)

GROUP = 16  # states per vector
HEADROOM, DRIFT = 6144.0, 1024.0  # the leader floats around the first, which spares the exact range below
TAGGABLE, TAG = 256.0, 2.0**-40
REFRESH = 32  # steps after which the list is made afresh


@inlined
def _begin(column: np.ndarray, opening: bool, codes: np.ndarray, rows: np.ndarray, pointers: np.ndarray,
           scores: np.ndarray) -> int:  # fmt: skip
    """Fill `scores` for the first position that has a move, and return that position."""
    for j in range(len(column)):
        scores[j] = column[j] + rows[codes[0], j] if opening else column[j]
        pointers[j] = 0
    return 1 if opening else 0


@inlined
def _add(whole: float, fraction: int, score: float) -> tuple[float, int]:
    nats = np.floor(score)
    return whole + nats, fraction + int((score - nats) * GRID)


@inlined
def _top(space: np.ndarray, old: int, pad: int) -> float:
    top = load(space, old, GROUP)
    for g in range(GROUP, pad, GROUP):
        top = larger(top, load(space, old + g, GROUP))
    return largest(top)


@inlined
def _winner(moved: Any, source: Any, stayed: Any, own: Any) -> Vector:
    """The predecessor, from the best move and its source, and the self-loop."""
    return where((stayed > moved) | ((stayed == moved) & (own < source)), own, source)


@inlined
def _margins(moves: np.ndarray, stay: np.ndarray, leader: int, rival: np.ndarray, out: np.ndarray) -> None:
    """out[i]: the most that a move from i to another state can gain on the leader's move there."""
    k, pad = moves.shape
    for j in range(pad):
        rival[j] = stay[j] if j == leader else moves[leader, j]
    out[k:] = -np.inf
    for i in range(k):
        gain = splat(-np.inf, GROUP)
        for g in range(0, pad, GROUP):
            gain = larger(gain, load(moves, i * pad + g, GROUP) - load(rival, g, GROUP))
        out[i] = largest(gain)


@functools.cache
def dense_walker(tagged: bool) -> Kernel:
    """If `tagged`, every move is within TAGGABLE of 0, and has TAG times 255 less its source added.

    Every winning sum then lies between 4096 and 8192, where a float's low byte holds just that tag.
    """

    @kernel
    def advance_dense(
        column: np.ndarray,
        opening: bool,
        codes: np.ndarray,
        rows: np.ndarray,
        pointers: np.ndarray,
        moves: np.ndarray,
        stay: np.ndarray,
        margins: np.ndarray,
    ) -> tuple[int, float, int, int]:
        """Carry a column across a block, using only the predecessors that can matter.

        moves    (k, pad)  [i, j] scores the move from i to j, with -inf on the diagonal
        stay     (pad,)    the diagonal
        margins  (k, pad)  a cache for `_margins`, by leader; NaN first in a row that is not filled yet

        A state further behind the leader than its margin loses every move to it. The list of the others is
        kept from step to step and only checked, which takes the search for it off the critical path.
        """
        k, pad = moves.shape
        n = len(codes)
        space = np.full(3 * pad + 8, -np.inf)
        old = np.int64(-space.ctypes.data % 64 // 8)
        new, watch = old + pad, old + 2 * pad
        listed = np.empty(k, np.int64)
        t = _begin(column, opening, codes, rows, pointers, space[old:])
        whole, fraction, visited = 0.0, 0, 0
        while True:
            top = _top(space, old, pad)
            if top == -np.inf:
                return t - 1, 0.0, 0, visited
            whole, fraction = _add(whole, fraction, top)
            if t == n:
                for j in range(k):
                    column[j] = space[old + j] - top
                return n, whole, fraction, visited
            whole -= HEADROOM
            leader = 0
            while not any_of(load(space, old + leader, GROUP) == top):
                leader += GROUP
            leader += lowest_bit(bits_of(load(space, old + leader, GROUP) == top))
            if np.isnan(margins[leader, 0]):
                _margins(moves, stay, leader, space[watch:], margins[leader])
            count = 0
            for g in range(0, pad, GROUP):
                score, margin = load(space, old + g, GROUP) - top, load(margins, leader * pad + g, GROUP)
                wanted = (score + margin >= 0.0) | (counting(GROUP) + g == leader)
                store(space, old + g, score + HEADROOM)
                store(space, watch + g, where(wanted, -2 * TAGGABLE, margin))
                rest = bits_of(wanted)
                while rest:
                    listed[np.uint64(count)] = g + lowest_bit(rest)
                    count, rest = count + 1, rest & rest - 1

            for _ in range(min(REFRESH, n - t)):
                row, threat = at(codes, t) * pad, splat(-np.inf, GROUP)
                for g in range(0, pad, GROUP):
                    i = at(listed, 0)
                    best, source = load(moves, i * pad + g, GROUP) + at(space, old + i), splat(i, GROUP)
                    for c in range(1, count):
                        i = at(listed, c)
                        moved = load(moves, i * pad + g, GROUP) + at(space, old + i)
                        source = where(moved > best, i, source)
                        best = larger(best, moved)
                    stayed = load(space, old + g, GROUP) + load(stay, g, GROUP)
                    if tagged:
                        bits = recast(larger(best, stayed))
                        source, best = bits ^ 255, recast(bits & ~255)
                    else:
                        source, best = (
                            _winner(best, source, stayed, counting(GROUP) + g),
                            larger(best, stayed),
                        )
                    store(pointers, t * k + g, source)
                    best = best + load(rows, row + g, GROUP)
                    store(space, new + g, best)
                    threat = larger(threat, best + load(space, watch + g, GROUP))
                old, new, t, visited = new, old, t + 1, visited + count
                lead = at(space, old + leader)
                if any_of(threat >= lead) or not abs(lead - HEADROOM) <= DRIFT:
                    break

    return advance_dense


@functools.cache
def edge_walker(size: int) -> Kernel:
    """The kernel for columns that `pick` can hold in a row of `size`, or with 0 for any."""

    @kernel
    def advance_edges(
        column: np.ndarray,
        opening: bool,
        codes: np.ndarray,
        rows: np.ndarray,
        pointers: np.ndarray,
        states: np.ndarray,
        offsets: np.ndarray,
        sources: np.ndarray,
        places: np.ndarray,
        weights: np.ndarray,
        kinds: np.ndarray,
    ) -> tuple[int, float, int, int]:
        """Carry a column across a block along layers of edges, skipping the groups that cannot emit.

        A layer has one edge into each state of a group, and a state's lowest source comes first.

        states   (pad,)          the state at each place of the column, the rows and the pointers
        offsets  (groups + 1,)   where each group's layers begin among the slots, which start at pad
        sources  (slots,)        each edge's source, and in `places` where that lies in the column
        weights  (kinds, slots)  first the self-loops
        kinds    (n,)            which weights lead into each position; empty if they never change
        """
        k, n, pad = len(column), len(codes), size or len(states)
        space = np.full(2 * pad + 8, -np.inf)
        old = np.int64(-space.ctypes.data % 64 // 8)
        new = old + pad
        t = _begin(column, opening, codes, rows, pointers, space[old:])
        whole, fraction, visited = 0.0, 0, 0
        while True:
            top = _top(space, old, pad)
            if top == -np.inf:
                return t - 1, 0.0, 0, visited
            whole, fraction = _add(whole, fraction, top)
            for j in range(k):
                column[j] = space[old + j] - top
                space[old + j] = column[j] + HEADROOM
            if t == n:
                return n, whole, fraction, visited
            whole -= HEADROOM

            while t < n:
                row, kind = at(codes, t) * pad, at(kinds, t) * len(sources) if len(kinds) else 0
                highest = splat(-np.inf, GROUP)
                for g in range(0, pad, GROUP):
                    emission, own = load(rows, row + g, GROUP), load(states, g, GROUP)
                    best, source = splat(-np.inf, GROUP), own
                    slot, stop = at(offsets, g // GROUP), at(offsets, g // GROUP + 1)
                    if not size and not any_of(emission > -np.inf):
                        stop = slot
                    visited += stop - slot
                    while slot < stop:
                        if size:
                            moved = pick(space, old, load(places, slot, GROUP), size)
                        else:
                            moved = fetch(space, old, places, slot, GROUP)
                        moved = moved + load(weights, kind + slot, GROUP)
                        source = where(moved > best, load(sources, slot, GROUP), source)
                        best, slot = larger(best, moved), slot + GROUP
                    stayed = load(space, old + g, GROUP) + load(weights, kind + g, GROUP)
                    store(pointers, t * k + g, _winner(best, source, stayed, own))
                    best = larger(best, stayed) + emission
                    store(space, new + g, best)
                    highest = larger(highest, best)
                old, new, t = new, old, t + 1
                if not any_of(highest >= 0.0) or any_of(highest > 2 * HEADROOM):
                    break

    return advance_edges


@inlined
def _place(places: np.ndarray, state: int) -> int:
    return at(places, state) if len(places) else state


@kernel
def trace(rows: np.ndarray, places: np.ndarray, state: int, path: np.ndarray) -> int:
    """Fill `path` back from its last state and return the state before. A lone row serves every position."""
    k, repeats = rows.shape[1], len(rows) < len(path)
    for t in range(len(path) - 1, -1, -1):
        path[np.uint64(t)] = state
        cell = (0 if repeats else t * k) + _place(places, state)
        before = at(rows, cell)
        prefetch(rows, cell - 48 * k)  # the state will probably be the same there
        if repeats and before == state:
            for u in range(t):
                path[np.uint64(u)] = state
            break
        state = before
    return state


@kernel
def follow(rows: np.ndarray, places: np.ndarray, length: int, states: np.ndarray) -> int:
    """Move `states` back through `length` positions, in place, and stop early once they are all one.

    Returns the positions that were left. A lone row serves every position.
    """
    k, repeats = rows.shape[1], len(rows) < length
    for t in range(length - 1, -1, -1):
        row = 0 if repeats else t * k
        first, apart, changed = at(rows, row + _place(places, at(states, 0))), 0, 0
        for x in range(len(states)):
            before = at(rows, row + _place(places, at(states, x)))
            apart |= before ^ first
            changed |= before ^ at(states, x)
            states[np.uint64(x)] = before
        if not apart:
            return t
        if repeats and not changed:
            break
    return 0
