"""The emission check for lanes: where few states can emit each symbol, only those get a slot in the column.

The 8-state CpG model becomes one of 2 slots, whose moves depend on the last two symbols. Slots keep the
states' order, so ties fall the same way.
"""

from dataclasses import dataclass

import numpy as np

from streamvit.kernels.alignment import aligned
from streamvit.kernels.max_lanes import LIFT, PACKED, widener
from streamvit.kernels.shuffles import PERMUTED
from streamvit.kernels.symbols import largest
from streamvit.trellis.evidence import Evidence, derived, on_grid, table_size
from streamvit.trellis.lanes import Advanced, Emissions, Tagged, taken_out
from streamvit.trellis.pointers import IN_ORDER, Pointers, Rows
from streamvit.trellis.problem import Chain
from streamvit.trellis.scheduler import Arena

MOST_CODES = 5  # so that the pairs fit in a table of 32


class Narrowed(Tagged):
    """A chain on the slots, for the codes that have these levelled `rows`."""

    def __init__(self, chain: Chain, rows: np.ndarray) -> None:
        self.alive = rows > -np.inf
        codes, slots = len(rows), int(self.alive.sum(axis=1).max())
        super().__init__(slots)
        self.states = np.argsort(~self.alive, axis=1, kind="stable")[:, :slots]  # by code and slot
        self.slots = np.clip(np.cumsum(self.alive, axis=1) - 1, 0, None)  # by code and state
        self.table = aligned((table_size(self.states.size),), 0, np.int64)
        self.table[: self.states.size] = self.states.ravel()

        moves = np.full((chain.k, chain.k), -np.inf)
        moves[chain.edges.sources, chain.edges.targets] = on_grid(chain.edges.scores)
        emits = np.take_along_axis(rows, self.states, axis=1)
        # By the code before, its slot, the code after and its slot.
        scores = moves[self.states[:, :, None, None], self.states] + emits
        scores[emits == -np.inf] = -np.inf
        self._widest = float(np.abs(scores[scores > -np.inf]).max(initial=0))
        tagged = self._integers(scores) + (LIFT + self._low) - np.arange(slots)[:, None, None]
        self._switched = aligned((slots, slots, table_size(codes**2)), 0, np.int64)
        self._switched[:, :, : codes**2] = tagged.transpose(3, 1, 0, 2).reshape(slots, slots, -1)
        self._moves = self._switched.ravel()

    def code_before(self, column: np.ndarray) -> int | None:
        """A code that has a slot for every live state of the column."""
        fitting = np.flatnonzero(self.alive[:, column > -np.inf].all(axis=1))
        return int(fitting[0]) if len(fitting) else None

    def advance(
        self, column: np.ndarray, evidence: Evidence, arena: Arena, keeper: Arena, patience: float
    ) -> Advanced | None:
        """As `Lanes.advance`."""
        codes, pairs = keeper.take(len(evidence) + 1, np.uint8), arena.take(len(evidence), np.uint8)
        codes[0], codes[1:] = self.code_before(column), evidence.values
        np.add(np.multiply(codes[:-1], len(self.states), out=pairs), codes[1:], out=pairs)
        narrow = column[self.states[codes[0]]]
        emissions = Emissions.tabled(pairs, self._switched[0], 0.0)
        result = self._run(narrow, "switched", emissions, arena, keeper, patience)
        if result is None:
            return None
        column[:] = -np.inf
        column[self.states[codes[-1]]] = narrow
        offset = result[1] + taken_out(evidence, evidence.levelled().best)
        return SlotPointers(result[0], codes, self), offset, result[2]


@dataclass(frozen=True)
class SlotPointers:
    """Pointers between slots, read as pointers between states. `codes` begin one position early."""

    inner: Pointers
    codes: np.ndarray
    chain: Narrowed

    @property
    def length(self) -> int:
        return self.inner.length

    @property
    def nbytes(self) -> int:
        return self.inner.nbytes + self.codes.nbytes

    def trace(self, last: int, path: np.ndarray) -> int:
        chain, codes = self.chain, self.codes
        before = self.inner.trace(int(chain.slots[codes[-1], last]), path)
        widener(len(chain.table))(path, codes[1:], chain.k, chain.table)
        return int(chain.states[codes[0], before])

    def copy(self, start: int, stop: int) -> Rows:
        chain, codes = self.chain, self.codes[start : stop + 1]
        before = np.take_along_axis(self.inner.copy(start, stop).rows, chain.slots[codes[1:]], axis=1)
        return Rows(chain.states.astype(np.uint8)[codes[:-1, None], before], stop - start, IN_ORDER)


def narrowed(chain: Chain, evidence: Evidence, column: np.ndarray) -> Narrowed | None:
    """The chain on slots, if that is less work for this block."""
    if not evidence.narrow or len(evidence.levelled().rows) > 2 * MOST_CODES:
        return None
    rows, cache = evidence.levelled().rows[:, : chain.k], derived(evidence.table)
    if rows[0].min() > -np.inf:
        return None
    codes = largest(evidence.values) + 1
    key = Narrowed, codes, evidence.relative
    if key not in (cache := cache.setdefault(chain, {})):
        slots = int((rows[:codes] > -np.inf).sum(axis=1).max())
        cost = slots**2 * (1 if codes**2 <= PERMUTED else 4)
        cheaper = 1 <= slots <= min(PACKED, chain.k // 2) and cost < len(chain.edges.scores) + chain.k
        cache[key] = Narrowed(chain, rows[:codes]) if cheaper and codes <= MOST_CODES else None
    result: Narrowed | None = cache[key]
    return result if result and result.code_before(column) is not None else None
