"""Write the path as soon as every survivor agrees on it (Šrámek, Brejová and Vinař, 2007): usually one pass.

Blocks that have not settled wait in a queue. Each has a record in the store, and keeps its pointers in
memory while the budget lasts. One that has lost them is computed again when it settles.
"""

from collections.abc import Iterator

import numpy as np

from streamvit.decoders.division import Division, square_root
from streamvit.decoders.store import ColumnStore, Ledger, Record
from streamvit.trellis.pointers import Solved
from streamvit.trellis.problem import State
from streamvit.trellis.viterbi import Trellis


def online(trellis: Trellis, state: State, store: ColumnStore) -> Iterator[np.ndarray]:
    queue = Queue(trellis, state, store)
    yield from queue.advance()
    yield from queue.finish()


class Queue:
    """The unsettled blocks are the records from frame["next"] on. Those before frame["end"] have settled."""

    def __init__(self, trellis: Trellis, state: State, store: ColumnStore) -> None:
        self._trellis, self._state, self._store = trellis, state, store
        self._ledger = Ledger(state, store)
        if "frame" not in state:
            state.update(phase="decoding", position=0, needed=0, column=trellis.kernels.start, offset=0)
            state["frame"] = {"next": 0, "end": 0, "last": 0}
        self._frame = state["frame"]
        self._held: dict[int, Solved] = {}
        self._held_bytes = 0
        self._survivors: dict[int, int] = {}  # by record: how many of its last states were still possible

    def advance(self) -> Iterator[np.ndarray]:
        """Take in all of the input that there is."""
        trellis, state = self._trellis, self._state
        yield from self._drain()
        for block in trellis.chain("solve", trellis.ranges(state["position"]), state["column"]):
            index = (
                self._ledger.append(0, Record(block.start, block.stop, state["column"], block.ancestors)) - 1
            )
            state.update(position=block.stop, column=block.column, offset=state["offset"] + block.offset)
            self._hold(index, block)
            if block.stop == trellis.problem.length:
                yield trellis.nothing  # `finish` settles it all
            else:
                yield from self._settle(index, np.flatnonzero(block.column > -np.inf))

    def finish(self) -> Iterator[np.ndarray]:
        state = self._state
        last, state["score"] = self._trellis.finish(state["column"], state["offset"], state["position"])
        self._frame.update(end=self._ledger.count(0), last=last)
        yield from self._drain()

    def _hold(self, index: int, block: Solved) -> None:
        self._held[index], self._held_bytes = block, self._held_bytes + block.nbytes
        while len(self._held) > 2 and self._held_bytes > self._trellis.spare_memory:
            self._drop(next(iter(self._held)))

    def _drop(self, index: int) -> Solved:
        self._held_bytes -= self._held[index].nbytes
        self._survivors.pop(index, None)
        return self._held.pop(index)

    def _settle(self, index: int, states: np.ndarray) -> Iterator[np.ndarray]:
        """Follow the survivors back to the block in which they meet, and write up to there."""
        frame = self._frame
        while index in self._held and self._survivors.get(index) != len(states):
            block, self._survivors[index] = self._held[index], len(states)
            ancestors = block.ancestors[states]
            if (ancestors == ancestors[0]).all():
                frame.update(end=index, last=int(ancestors[0]))
                yield from self._drain()
            if index == frame["next"]:
                self._held_bytes -= block.nbytes
                stop = block.settle(states)
                self._held_bytes += block.nbytes
                yield block.path[self._state["written"] - block.start : stop - block.start]
                return
            index, states = index - 1, np.unique(ancestors)
        yield self._trellis.nothing

    def _drain(self) -> Iterator[np.ndarray]:
        """Write the blocks that have settled, less what was written of the first while it waited."""
        trellis, state, frame = self._trellis, self._state, self._frame
        if frame["next"] == frame["end"]:
            return
        division = Division(trellis, state, self._ledger, square_root, trellis.capacity)
        for path in division.replay(frame, self._held, self._drop):
            state["needed"] += len(path)
            yield path[len(path) - max(state["needed"] - state["written"], 0) :]
        self._store.forget(frame["next"])
