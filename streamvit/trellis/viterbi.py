"""The max-plus trellis. It picks the kernel for each stretch; decoders never see which."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from streamvit.kernels.alignment import aligned
from streamvit.kernels.max_columns import GROUP
from streamvit.kernels.max_lanes import PACKED
from streamvit.kernels.tiles import GRID, next_run
from streamvit.kernels.vector import LANES
from streamvit.resources import Resources
from streamvit.trellis.columns import Layers, grid_units, prepare
from streamvit.trellis.evidence import TILE_CELLS, derived, on_grid, padded
from streamvit.trellis.lanes import MOST_STATES, Lanes, taken_out
from streamvit.trellis.narrowing import narrowed
from streamvit.trellis.pointers import Filled, Pointers, Rows, Solved, Swept, trace_back, unsettled
from streamvit.trellis.problem import Chain, Problem
from streamvit.trellis.scheduler import GRANULE, Arena, Scheduled

RUN = 1 << 13  # a run of one symbol this long is worth a look for a repeating column
RECENT = 1 << 13  # positions over which the columns' cost is averaged


class Kernels:
    """A chain prepared for both kernels, and what each has cost lately. Their results are the same."""

    def __init__(self, chain: Chain, lanes_allowed: bool) -> None:
        self._chain, self.columns = chain, prepare(chain)
        self.start, self.end = on_grid(chain.start), on_grid(chain.end)
        self.dtype = np.dtype(np.uint8 if chain.k <= 256 else np.uint16)
        allowed = lanes_allowed and not chain.varies and 1 < chain.k <= MOST_STATES
        self.shortest = LANES * max(64, min(512, 8192 // chain.k)) if allowed else 1 << 62
        self.column_cycles, self.lane_cycles = self.columns.worst_cycles, 0.0
        self.failures = self.rest = self._tried = 0

    @cached_property
    def lanes(self) -> Lanes:
        return Lanes(self._chain)

    def prefers_lanes(self, length: int) -> bool:
        """Repair costs a stretch about the same whatever its length, so a longer one feels it less."""
        repair = max(self.lane_cycles, 0.0) * min(self._tried / length, 1.0)
        return repair + self.lanes.likely_cycles < self.column_cycles

    def lanes_rest(self, length: int) -> bool:
        """Whether to leave lanes out of a stretch. It happens for ever longer while they keep failing.

        The rest is counted in positions, since failing on short stretches says little about a long one.
        """
        self.lane_cycles *= 0.75
        self.rest = max(self.rest - length, 0)
        return self.rest > 0

    def lanes_ran(self, length: int, cycles: float | None) -> None:
        self.failures = 0 if cycles else min(self.failures + 1, 8)
        self.rest = ((1 << self.failures) - 1) * length // 2
        if cycles:
            self.lane_cycles, self._tried = cycles - self.lanes.likely_cycles, length


class Trellis(Scheduled):
    """Viterbi over ranges of a problem, on all its states or only on `states`.

    A column holds the scores at the position before a range, or the start scores if the range begins at 0.
    With `into`, paths are written at their place in that array.
    """

    def __init__(
        self,
        problem: Problem,
        resources: Resources,
        states: np.ndarray | None = None,
        into: np.ndarray | None = None,
    ) -> None:
        super().__init__(problem, resources, states)
        self.states, self.into, chain = states, into, problem.chain
        if states is None:
            cache = derived(chain)
            self.kernels: Kernels = cache.get(Kernels) or cache.setdefault(Kernels, Kernels(chain, True))
        else:
            chain, self.kept_edges = chain.among(states)
            self.kernels = Kernels(chain, False)  # lanes would be compiled for every number of states
        self.k, self.dtype = chain.k, self.kernels.dtype
        self.nothing = np.empty(0, np.uint8 if problem.chain.k <= 256 else np.uint16)
        self.cells = [
            0
        ]  # computed so far in this process, counted together with restrictions of this trellis
        k, columns, extra = problem.chain.k, self.kernels.columns, 0
        if chain.varies and isinstance(columns, Layers):
            extra = 24 * len(problem.chain.edges.scores) + 8 * columns.slots
        (input_bytes, tiled), pointer_bytes = problem.footprint(), k * self.nothing.itemsize
        best = 1 << (20 if tiled or k > 8 else 22 if k <= 4 else 21)
        # Each thread has a block's tables, each block in flight may keep a copy, and so may the schedule.
        self.spare_memory = resources.work_memory // 3
        room = 2 * self.spare_memory // (2 if resources.threads == 1 else 2 * resources.threads + 1)
        self.size_blocks(
            room,
            pointer_bytes + k // 8 + 2 + input_bytes + extra,
            columns.worst_cycles + extra,
            best,
        )

    def restrict(self, states: np.ndarray) -> "Trellis":
        """The trellis on some of this one's states, which it numbers from 0 in the same order."""
        narrower = Trellis(
            self.problem, self.resources, states if self.states is None else self.states[states]
        )
        narrower.cells, narrower.arena, narrower.pool = self.cells, self.arena, self.pool
        narrower.block, narrower.capacity = self.block, self.capacity
        return narrower

    def finish(self, column: np.ndarray, offset: int, length: int) -> tuple[int, float]:
        """The last state and the log-probability, from the sequence's last column."""
        final = column + self.kernels.end
        last = int(final.argmax())
        score = float(final[last])
        if score == -np.inf:
            raise self.problem.impossible(length, at_end=True)
        return last, (offset + grid_units(score // 1, int(score % 1 * GRID))) / (1 << 32)

    def fill(self, start: int, stop: int, column: np.ndarray, keep: bool = True) -> Filled:
        """All of a range's pointers. Unless they are to be kept, they last until this thread's next call."""
        self.arena.clear(0 if keep else (stop - start) * (self.k * self.dtype.itemsize + self.k // 8 + 2))
        self.cells[0] += (stop - start) * self.k
        return _Filling(self, start, stop, column, Arena() if keep else self.arena).run()

    def solve(self, start: int, stop: int, column: np.ndarray, kept: bool = True) -> Solved:
        """A range's path, as far as it is the same for every live last state, and the pointers after that."""
        filled = self.fill(start, stop, column, keep=False)
        path = self.room(start, stop) if kept else self.arena.take(stop - start, self.dtype)
        before = trace_back(filled.pieces, int(filled.column.argmax()), path)
        live = np.flatnonzero(filled.column > -np.inf)
        survivors, ancestors = live.copy(), np.full(self.k, before, np.uint16)
        tail, passed = unsettled(filled.pieces, survivors)
        if passed == stop - start:
            ancestors[live] = survivors
        return Solved(start, stop, filled.column, filled.offset, ancestors, path, tail, len(live))

    def sweep(self, start: int, stop: int, column: np.ndarray) -> Swept:
        solved = self.solve(start, stop, column, kept=False)
        return Swept(start, stop, solved.column, solved.offset, solved.ancestors)

    def path(self, start: int, stop: int, column: np.ndarray, last: int) -> np.ndarray:
        """A range's path, given its last state."""
        path = self.room(start, stop)
        trace_back(self.fill(start, stop, column, keep=False).pieces, last, path)
        return path

    def guess(self, method: str, start: int, stop: int, run_up: int) -> np.ndarray:
        first = max(start - run_up, 0)
        return self.fill(first, start, np.zeros(self.k) if first else self.kernels.start, keep=False).column

    def agree(self, guess: np.ndarray, truth: np.ndarray) -> bool:
        return np.array_equal(guess, truth)

    def room(self, start: int, stop: int) -> np.ndarray:
        """An array for a range's path."""
        return np.empty(stop - start, self.dtype) if self.into is None else self.into[start:stop]


class _Filling:
    """One range on its way through the kernels, a stretch at a time."""

    def __init__(self, trellis: Trellis, start: int, stop: int, column: np.ndarray, keeper: Arena) -> None:
        self._trellis, self._kernels, self._keeper = trellis, trellis.kernels, keeper
        self._start, self._done = start, 0
        self._evidence = trellis.problem.evidence(start, stop)
        self._column, self._offset = column.copy(), 0
        self._pieces: list[Pointers] = []

    def run(self) -> Filled:
        evidence, n = self._evidence, len(self._evidence)
        may_repeat = n >= RUN and evidence.table is not None and not self._trellis.problem.chain.varies
        while self._done < n:
            first, stop = next_run(evidence.values, self._done, RUN) if may_repeat else (n, n)
            self._mixed(first)
            self._repeated(stop)
        return Filled(self._start, self._start + n, self._column, self._offset, self._pieces)

    def _mixed(self, stop: int) -> None:
        """Lanes where they are likely to be cheaper. Columns take the odd start, which shows their cost."""
        kernels, size = self._kernels, stop - self._done
        hopeful = size >= kernels.shortest and not kernels.lanes_rest(size)
        if hopeful:
            size %= GRANULE
            if self._trellis.k > PACKED or (self._start + self._done + size == 0):
                size += GRANULE
            if self._trellis.k > PACKED and self._start + self._done == 0:
                self._by_columns(GRANULE)  # while no state leads, the cost says nothing of the rest
        while self._done < stop:
            self._by_columns(min(self._done + size, stop))
            size = 4 * GRANULE * (size // GRANULE + 1)
            left = stop - self._done
            if hopeful and left >= kernels.shortest // 2 and kernels.prefers_lanes(left):
                self._by_lanes(stop)
                hopeful = False

    def _repeated(self, stop: int) -> None:
        """Once a symbol leaves the column as it was, its pointers and offset repeat to the end of its run."""
        size = 64
        while self._done < stop:
            self._by_columns(min(self._done + size, stop - 1))
            column, offset, size = self._column.copy(), self._offset, 4 * size
            self._by_columns(self._done + 1)
            if np.array_equal(column, self._column):
                count = stop - self._done + 1
                self._pieces[-1] = replace(self._pieces[-1].copy(0, 1), length=count)
                self._offset, self._done = offset + count * (self._offset - offset), stop

    def _by_lanes(self, stop: int) -> None:
        kernels, evidence = self._kernels, self._evidence.part(self._done, stop)
        lanes = narrowed(self._trellis.problem.chain, evidence, self._column) or kernels.lanes
        result = lanes.advance(
            self._column, evidence, self._trellis.arena, self._keeper, kernels.column_cycles / 2
        )
        kernels.lanes_ran(len(evidence), result[2] if result else None)
        if result:
            self._pieces.append(result[0])
            self._offset, self._done = self._offset + result[1], stop

    def _by_columns(self, stop: int) -> None:
        trellis, kernels, k = self._trellis, self._kernels, self._trellis.k
        problem, states = trellis.problem, trellis.states
        most = (
            TILE_CELLS
            if self._evidence.table is not None
            else max(64, 2 * TILE_CELLS // padded(problem.chain.k))
        )
        while self._done < stop:
            n, position = min(stop - self._done, most), self._start + self._done
            evidence = self._evidence.part(self._done, self._done + n)
            rows, best, _ = evidence.levelled()
            codes = (
                np.arange(n, dtype=np.uint32) if evidence.table is None else evidence.values.astype(np.uint32)
            )
            moves = problem.moves(position, position + n) if problem.chain.varies else None
            if states is not None:
                wide, rows = rows, aligned((len(rows), padded(k)), -np.inf)
                rows[:, :k] = wide[:, states]
                moves = moves and (moves[0], moves[1][:, trellis.kept_edges])
            pointers = self._keeper.take(n * k + GROUP, trellis.dtype)
            done, offset, cycles = kernels.columns.advance(
                self._column, position == 0, codes, rows, pointers, moves
            )
            if done < n:
                raise problem.impossible(position + done)
            kernels.column_cycles += (cycles - kernels.column_cycles) * (
                1.0 if position <= GRANULE else min(1.0, n / RECENT + 0.25)
            )
            self._pieces.append(Rows(pointers[: n * k].reshape(n, k), n, kernels.columns.places))
            self._offset += offset + taken_out(evidence, best)
            self._done += n
