"""The recursion behind Checkpoint, Hirschberg, Topo and Online's second pass.

Sweep a range, keeping for each part the column that enters it and its ancestors. Chain the ancestors back
from the range's last state to get every part's. Then decode the parts in order, dividing again those that
are too long. The methods differ in how they cut, where they keep columns and whether they drop states.
"""

import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from streamvit.decoders.store import Ledger, Record
from streamvit.trellis.pointers import Solved
from streamvit.trellis.problem import State
from streamvit.trellis.viterbi import Trellis

CHAIN = 1 << 16  # last states held in memory at a time


def square_root(length: int, block: int) -> int:
    """√length, rounded up to whole blocks."""
    return _in_blocks(math.isqrt(length), length, block)


def half(length: int, block: int) -> int:
    """Half the length, rounded up to whole blocks."""
    return _in_blocks(-(-length // 2), length, block)


def _in_blocks(part: int, length: int, block: int) -> int:
    """Round up, but never so far that a range of two or more positions stays in one part."""
    block = max(1, min(block, length // 2))
    return -(-part // block) * block


@dataclass(frozen=True)
class Division:
    """One level of the recursion. Its progress is a frame: a dict within the state."""

    trellis: Trellis
    state: State
    ledger: Ledger
    cut: Callable[[int, int], int]  # a part's length, from the range's and the block's
    longest: int  # a longer part is divided again
    narrow: Callable[[Trellis, int | None, int], np.ndarray] | None = None  # states between two others
    level: int = 0

    def decode_all(self) -> Iterator[np.ndarray]:
        """The whole sequence."""
        trellis, state = self.trellis, self.state
        n = trellis.problem.measure()
        if "frame" not in state:
            state["frame"] = self._frame(0, n, trellis.kernels.start)
        frame = state["frame"]
        yield from self._sweep(frame)
        frame["last"], state["score"] = trellis.finish(frame["column"], frame["offset"], n)
        for path in self.replay(frame):
            state.update(phase="decoding", position=state["written"] + len(path))
            yield path

    def _frame(self, start: int, stop: int, column: np.ndarray) -> State:
        first = self.ledger.count(self.level)
        part = self.cut(stop - start, self.trellis.block)
        return {"start": start, "stop": stop, "part": part, "swept": start, "column": column, "offset": 0,
                "entry": column, "ancestors": None, "next": first, "end": first}  # fmt: skip

    def _sweep(self, frame: State) -> Iterator[np.ndarray]:
        trellis, start, stop, part = self.trellis, frame["start"], frame["stop"], frame["part"]
        firsts = range(frame["swept"] - (frame["swept"] - start) % part, stop, part)
        swept = frame["swept"]
        blocks = (
            job for first in firsts for job in trellis.ranges(max(first, swept), min(first + part, stop))
        )
        for block in trellis.chain("sweep", blocks, frame["column"]):
            ancestors = block.ancestors if frame["ancestors"] is None else frame["ancestors"][block.ancestors]
            frame.update(swept=block.stop, column=block.column, ancestors=ancestors)
            frame["offset"] += block.offset
            if block.stop == stop or (block.stop - start) % part == 0:
                first = block.start - (block.start - start) % part
                frame["end"] = self.ledger.append(
                    self.level, Record(first, block.stop, frame["entry"], ancestors)
                )
                frame.update(entry=block.column, ancestors=None)
            if self.level == 0:
                self.state.update(phase="sweeping", position=block.stop)
            yield trellis.nothing

    def replay(
        self, frame: State, held: Container[int] = (), take: Callable[[int], Solved] | None = None
    ) -> Iterator[np.ndarray]:
        """Decode the records from frame["next"] to frame["end"], the last of which ends in frame["last"].

        Records whose index is in `held` have been solved already, and `take` hands those over.
        """
        trellis = self.trellis

        def route(part: tuple[int, Record, int]) -> str:
            index, record, _ = part
            if record.stop - record.start > self.longest or (index == frame["next"] and "inner" in frame):
                return "long"  # one that was begun under a smaller budget is finished the same way
            return "held" if index in held else "short"

        for way, parts in groupby(self._parts(frame), route):
            if way == "long":
                for _, record, last in parts:
                    yield from self._divide(frame, record, last)
                    del frame["inner"]
                    frame["next"] += 1
                continue
            paths: Iterator[np.ndarray]
            if way == "held" and take:
                paths = (take(index).end_in(last) for index, _, last in parts)
            else:
                paths = trellis.each("path", ((r.start, r.stop, r.column, last) for _, r, last in parts))
            for path in paths:
                frame["next"] += 1
                yield path if trellis.states is None else trellis.states[path].astype(trellis.nothing.dtype)

    def _divide(self, frame: State, record: Record, last: int) -> Iterator[np.ndarray]:
        inner, column = replace(self, level=self.level + 1), record.column
        if self.narrow:
            before = int(record.ancestors[last]) if record.start else None
            states = self.narrow(self.trellis, before, last)
            column = column[states] if before is None else np.where(states == before, 0.0, -np.inf)
            inner, last = (
                replace(inner, trellis=self.trellis.restrict(states)),
                int(np.searchsorted(states, last)),
            )
        if "inner" not in frame:
            frame["inner"] = inner._frame(record.start, record.stop, column) | {"last": last}
        yield from inner._sweep(frame["inner"])
        yield from inner.replay(frame["inner"])

    def _parts(self, frame: State) -> Iterator[tuple[int, Record, int]]:
        """Each index, record and last state. A long chain is walked twice, so as not to hold all of it."""
        first, end = frame["next"], frame["end"]

        def chain(start: int, stop: int, last: int) -> list[int]:
            """The state before record `start`, and the last states up to `stop`."""
            lasts = [last]
            for index in range(stop - 1, start - 1, -1):
                lasts.append(int(self._record(index).ancestors[lasts[-1]]))
            return lasts[::-1]

        groups = [(start, min(start + CHAIN, end)) for start in range(first, end, CHAIN)]
        ends = [frame["last"]]
        for start, stop in groups[:0:-1]:
            ends.append(chain(start, stop, ends[-1])[0])
        for start, stop in groups:
            for index, last in enumerate(chain(start, stop, ends.pop())[1:], start):
                yield index, self._record(index), last

    def _record(self, index: int) -> Record:
        return self.ledger.get(self.level, index, self.trellis.k)
