"""Forward-backward in flat memory, written left to right.

A backward sweep saves the column that enters each part of a range from the right. Then the parts are
smoothed in order, and those that are too long are divided again. Parts are √n long with their columns on
disk, or for Hirschberg's constant space, halves with their columns in the state.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from streamvit.decoders import check_method
from streamvit.decoders.division import half, square_root
from streamvit.decoders.store import ColumnStore, Ledger, Record
from streamvit.errors import PositionError
from streamvit.io.source import Source
from streamvit.model import HMM
from streamvit.resources import Resources
from streamvit.trellis.outputs import shape_output
from streamvit.trellis.problem import State, bind
from streamvit.trellis.sums import Carried, Sums


def score(
    model: HMM, source: Source, state: State, store: ColumnStore, resources: Resources
) -> Iterator[np.ndarray]:
    """Only empty blocks. `state["score"]` is the log-likelihood at the end."""
    with Sums(bind(model, source), resources) as sums:
        yield from sums.problem.deliver((np.empty(0) for _ in _filter(sums, state, "forward")), state, None)


def posterior(
    model: HMM,
    source: Source,
    state: State,
    store: ColumnStore,
    resources: Resources,
    method: str = "online",
    output: str = "probabilities",
    filtered: bool = False,
    into: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """Blocks of `output` (see `Sums`), which also fill `into`. `state["score"]` is as for `score`."""
    check_method(method)
    with Sums(bind(model, source), resources, output, into) as sums:
        nothing = shape_output(np.empty((0, sums.k)), output, model)
        results = _filter(sums, state, "smooth", None) if filtered else smooth(sums, state, store, method)
        yield from sums.problem.deliver((nothing if r is None else r.result for r in results), state, into)


def _begin(sums: Sums, state: State) -> None:
    if "column" not in state:
        state.update(phase="smoothing", position=0, reached=0, column=sums.problem.chain.start, offset=0.0)
        state["guessing"] = {}


def _advance(state: State, block: Carried, phase: str) -> Carried:
    state.update(phase=phase, position=block.stop, reached=block.stop, column=block.column)
    state["offset"] += block.offset
    state["needed"] = block.start  # the next guess runs up from there
    return block


def _finish(sums: Sums, state: State) -> None:
    state["score"] = (
        sums.finish(state["column"], state["offset"], state["reached"]) if state["reached"] else 0.0
    )


def _filter(sums: Sums, state: State, method: str, *more: None) -> Iterator[Carried]:
    """One pass forward."""
    _begin(sums, state)
    jobs = ((*job, *more) for job in sums.ranges(state["reached"]))
    for block in sums.chain(method, jobs, state["column"], state["guessing"]):
        yield _advance(state, block, "filtering")
    _finish(sums, state)


def smooth(sums: Sums, state: State, store: ColumnStore, method: str) -> Iterator[Carried | None]:
    """Each block's result in order, with None for a block of the backward sweeps."""
    _begin(sums, state)
    if method in ("hirschberg", "topo"):
        smoother = _Smoother(sums, state, Ledger(state), half, sums.block)
    else:
        smoother = _Smoother(sums, state, Ledger(state, store), square_root, sums.capacity)
    try:
        if n := sums.problem.measure():
            yield from smoother.divide(state, Record(0, n, sums.problem.chain.end, np.zeros(sums.k)), 0)
    except PositionError:
        for _ in _filter(
            sums, state | {"guessing": {}}, "forward"
        ):  # only a forward pass finds the first fault
            pass
        raise
    _finish(sums, state)


@dataclass(frozen=True)
class _Smoother:
    """A record here is a range and the backward column after it. A level's records run right to left."""

    sums: Sums
    state: State
    ledger: Ledger
    cut: Callable[[int, int], int]
    longest: int

    def divide(self, parent: State, whole: Record, level: int) -> Iterator[Carried | None]:
        sums, length = self.sums, whole.stop - whole.start
        if "inner" not in parent:
            part = length if length <= sums.block else self.cut(length, sums.block)
            parent["inner"] = {"part": part, "swept": whole.stop, "column": whole.column}
            parent["inner"]["first"] = self.ledger.count(level)
            self._save(parent["inner"], whole, level)
        frame = parent["inner"]
        yield from self._sweep(frame, whole, level)
        count = frame.setdefault("left", self.ledger.count(level) - frame["first"])
        records = (self.ledger.get(level, frame["first"] + index, sums.k) for index in range(count)[::-1])
        begun = self.state["reached"] if "inner" in frame else -1  # perhaps under a smaller budget
        for short, group in groupby(records, lambda r: r.stop - r.start <= self.longest and r.start > begun):
            if short:
                jobs = ((record.start, record.stop, record.column) for record in group)
                for block in sums.chain("smooth", jobs, self.state["column"], self.state["guessing"]):
                    frame["left"] -= 1
                    yield _advance(self.state, block, "smoothing")
            else:
                for record in group:
                    yield from self.divide(frame, record, level + 1)
                    del frame["inner"]
                    frame["left"] -= 1

    def _sweep(self, frame: State, whole: Record, level: int) -> Iterator[None]:
        """Go backward through all parts but the first."""
        sums, part, swept = self.sums, frame["part"], frame["swept"]
        firsts = range(whole.start + part, swept, part)[::-1]
        jobs = (job for first in firsts for job in list(sums.ranges(first, min(first + part, swept)))[::-1])
        for block in sums.chain("backward", jobs, frame["column"], self.state["guessing"]):
            frame.update(swept=block.start, column=block.column)
            if (block.start - whole.start) % part == 0:
                self._save(frame, whole, level)
            if level == 0:
                self.state.update(phase="sweeping backward", position=whole.stop - block.start)
            yield None

    def _save(self, frame: State, whole: Record, level: int) -> None:
        stop = frame["swept"]
        start = stop - 1 - (stop - 1 - whole.start) % frame["part"]
        self.ledger.append(level, whole._replace(start=start, stop=stop, column=frame["column"]))
