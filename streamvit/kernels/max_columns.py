"""Viterbi one position after another, in float64: across states for dense models, else along edges.

Both kernels take the same first arguments and give the same result.

    column    (k,)          in: scores before the block; out: after it, with the best at 0
    opening                 if true, `column` holds the start scores and the first position has no move
    codes     (n,)          position t has the likelihoods rows[codes[t]]
    rows      (codes, pad)  on the grid; pad is k rounded up to GROUP, and the padding is -inf
    pointers  (n * k + GROUP,)  out: each state's best predecessor, the lowest on a tie

They return the positions that some path explains (n unless the sequence is impossible), the score taken
out of the column as whole nats and grid units, and how many rows or edges they visited. Splitting a
block changes no bit of the result. Resume relies on this.
"""

import numpy as np

from streamvit.kernels.compiled import inlined, kernel
from streamvit.kernels.tiles import GRID
from streamvit.kernels.vector import any_of, at, counting, larger, largest, load, splat, store, where

GROUP = 16  # states per vector
HEADROOM = 1024.0  # the leader floats around this, so that its drift costs none of the exact range below
SLACK = 0.5  # a predecessor this close to mattering is kept, so that the list lasts
REFRESH = 64  # steps after which the list is made afresh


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
def _margins(moves: np.ndarray, stay: np.ndarray, leader: int, rival: np.ndarray, out: np.ndarray) -> None:
    """out[i]: the most that a move from i to another state can gain on the leader's move there."""
    k, pad = moves.shape
    for j in range(pad):
        rival[j] = stay[j] if j == leader else moves[leader, j]
    for i in range(k):
        gain = splat(-np.inf, GROUP)
        for g in range(0, pad, GROUP):
            gain = larger(gain, load(moves, i * pad + g, GROUP) - load(rival, g, GROUP))
        out[i] = largest(gain)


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
    margins  (k, k)    a cache for `_margins`, by leader; NaN first in a row that is not filled yet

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
        leader, top = 0, -np.inf
        for j in range(k):
            if at(space, old + j) > top:
                leader, top = j, at(space, old + j)
        if top == -np.inf:
            return t - 1, 0.0, 0, visited
        whole, fraction = _add(whole, fraction, top)
        if t == n:
            for j in range(k):
                column[j] = space[old + j] - top
            return n, whole, fraction, visited
        whole -= HEADROOM
        if np.isnan(margins[leader, 0]):
            _margins(moves, stay, leader, space[watch:], margins[leader])
        count = 0
        for i in range(k):
            score, margin = at(space, old + i) - top, at(margins, leader * k + i)
            wanted = (score + margin >= -SLACK) | (i == leader)
            space[np.uint64(old + i)] = score + HEADROOM
            space[np.uint64(watch + i)] = -np.inf if wanted else margin
            listed[np.uint64(count)] = i
            count += wanted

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
                stayed, own = load(space, old + g, GROUP) + load(stay, g, GROUP), counting(GROUP) + g
                stays = (stayed > best) | ((stayed == best) & (own < source))
                store(pointers, t * k + g, where(stays & (own < k), own, source))
                best = larger(best, stayed) + load(rows, row + g, GROUP)
                store(space, new + g, best)
                threat = larger(threat, best + load(space, watch + g, GROUP))
            old, new, t, visited = new, old, t + 1, visited + count
            lead = at(space, old + leader)
            if any_of(threat >= lead) or not 0.0 <= lead <= 2 * HEADROOM:
                break


@kernel
def advance_edges(
    column: np.ndarray,
    opening: bool,
    codes: np.ndarray,
    rows: np.ndarray,
    pointers: np.ndarray,
    targets: np.ndarray,
    offsets: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    kinds: np.ndarray,
) -> tuple[int, float, int, int]:
    """Carry a column across a block along an edge list, skipping the states that cannot emit.

    targets  (k,)        the states by number of edges, so that the loops' lengths can be predicted
    offsets  (k + 1,)    the edges into targets[x] are offsets[x] to offsets[x + 1], lowest source first
    sources  (m,)
    weights  (kinds, m)
    kinds    (n,)        which weights lead into each position; empty if they never change
    """
    k, n, m, pad = len(column), len(codes), len(sources), rows.shape[1]
    space = np.empty(2 * k)
    old, new = 0, k
    first = _begin(column, opening, codes, rows, pointers, space)
    top = -np.inf
    for j in range(k):
        top = max(top, space[j])
    whole, fraction, visited = 0.0, 0, 0
    for t in range(first, n + 1):
        if top == -np.inf:
            return t - 1, 0.0, 0, visited
        whole, fraction = _add(whole, fraction, top)
        if t == n:
            break
        row, kind = at(codes, t) * pad, at(kinds, t) * m if len(kinds) else 0
        taken, top = top, -np.inf
        for x in range(k):
            j = at(targets, x)
            emission, best, source = at(rows, row + j), -np.inf, 0
            if emission > -np.inf:
                edge, stop = at(offsets, x), at(offsets, x + 1)
                visited += stop - edge
                while edge < stop:
                    i = at(sources, edge)
                    moved = at(space, old + i) + at(weights, kind + edge)
                    source += (i - source) & -np.int64(moved > best)  # a branch here is a coin toss
                    best = moved if moved > best else best
                    edge += 1
                best = best - taken + emission
                top = best if best > top else top
            space[np.uint64(new + j)] = best
            pointers[np.uint64(t * k + j)] = source
        old, new = new, old
    for j in range(k):
        column[j] = space[old + j] - top
    return n, whole, fraction, visited


@kernel
def trace(rows: np.ndarray, state: int, path: np.ndarray) -> int:
    """Fill `path` back from its last state and return the state before. A lone row serves every position."""
    k, repeats = rows.shape[1], len(rows) < len(path)
    for t in range(len(path) - 1, -1, -1):
        path[np.uint64(t)] = state
        before = at(rows, state if repeats else t * k + state)
        if repeats and before == state:
            for u in range(t):
                path[np.uint64(u)] = state
            break
        state = before
    return state


@kernel
def follow(rows: np.ndarray, length: int, states: np.ndarray) -> int:
    """Move `states` back through `length` positions, in place, and stop early once they are all one.

    Returns the positions that were left. A lone row serves every position.
    """
    k, repeats = rows.shape[1], len(rows) < length
    for t in range(length - 1, -1, -1):
        row = 0 if repeats else t * k
        first, apart, changed = at(rows, row + at(states, 0)), 0, 0
        for x in range(len(states)):
            before = at(rows, row + at(states, x))
            apart |= before ^ first
            changed |= before ^ at(states, x)
            states[np.uint64(x)] = before
        if not apart:
            return t
        if repeats and not changed:
            break
    return 0
