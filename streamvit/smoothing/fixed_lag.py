"""Fixed-lag smoothing: the posterior at each position, given the `lag` observations after it as well."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamvit.decoders.store import ColumnStore
from streamvit.errors import ImpossibleSequence, InputError, PositionError, StreamvitError
from streamvit.io.arrays import joined
from streamvit.io.opening import as_source
from streamvit.io.source import Source
from streamvit.model import HMM
from streamvit.resources import Resources, whole_number
from streamvit.smoothing.window import Window
from streamvit.trellis.evidence import NO_KINDS, log_likelihoods, moves
from streamvit.trellis.outputs import shape_output
from streamvit.trellis.problem import Problem


class FixedLagSmoother:
    """Posteriors for a stream, `lag` positions behind it. A lag of 0 gives the filtered probabilities.

    Row t is each state's probability at t given the observations up to t + lag, however they were split
    into chunks. Each step depends on the last, so the work is done on one thread.
    """

    def __init__(
        self, model: HMM, lag: int, *, threads: int | None = None, max_memory: int | str | None = None
    ) -> None:
        self.model, self.lag = model, whole_number("lag", lag, 0)
        self._window = Window(model, self.lag, Resources.of(threads, max_memory).work_memory)
        self.log_likelihood: float | None = None  # of the whole stream, once `finish` has been called
        self._last_place: int | None = None
        self._refusal: StreamvitError | None = None

    def push(self, chunk: Any, positions: Any = None) -> np.ndarray:
        """Take more observations, and return the (rows, k) that became due.

        `positions` are their coordinates, for transitions that depend on distance. A chunk with a bad
        observation is refused whole, and may be mended and pushed again.
        """
        if self._refusal:
            raise self._refusal
        model, window, source = self.model, self._window, as_source(chunk, positions=positions)
        count, first, given = source.measure(), window.seen, window.given
        tiles = [(start, min(start + window.tile, count)) for start in range(0, count, window.tile)]
        rows = np.empty((count, model.k))  # likelihoods at first, which the results then replace
        try:
            for start, stop in tiles:
                rows[start:stop] = log_likelihoods(model, source, start, stop)
        except PositionError as error:
            raise type(error)(first + error.position, error.problem) from None
        window.reserve(count)
        gap = self._gap_to(source) if count and model.distance is not None else None
        for start, stop in tiles:
            kinds, table = moves(model, source, start, stop)
            if start == 0 and gap is not None and model.distance is not None:
                kinds[0], table = len(table), np.vstack([table, model.distance.scores(np.array([gap]))])
            if not window.take(rows[start:stop], kinds, table, rows[window.given - given :]):
                self._refusal = self._impossible(at_end=False)
                raise self._refusal
        return rows[: window.given - given]

    def finish(self) -> np.ndarray:
        """End the stream, and return its last `lag` rows. Only these take account of the model's `end`."""
        if self._refusal:
            raise self._refusal
        rows = self._window.close()
        if rows is None:
            raise self._impossible(at_end=True)
        self.log_likelihood = float(self._window.score[0])
        self._refusal = StreamvitError("This smoother has finished. Make a new one for the next sequence.")
        return rows

    def _impossible(self, at_end: bool) -> ImpossibleSequence:
        return Problem(self.model, as_source([])).impossible(self._window.seen, at_end)

    def _gap_to(self, source: Source) -> int | None:
        """The distance from the last chunk to this one. Without coordinates, it carries on evenly."""
        last, count = self._last_place, source.measure()
        begin, end = int(source.positions(0, 1)[0]), int(source.positions(count - 1, count)[0])
        if last is not None and source.bins is not None:
            begin, end = last + source.bins.step, last + source.bins.step * count
        if last is not None and begin <= last:
            raise InputError(f"positions[0] is {begin}, after {last}. Push the chunks in order of position.")
        self._last_place = end
        return None if last is None else begin - last


def lagged(
    model: HMM,
    source: Source,
    state: dict[str, Any],
    store: ColumnStore,
    resources: Resources,
    lag: int,
    output: str = "probabilities",
) -> Iterator[np.ndarray]:
    """The run for `posterior --lag`. Its state is one column: the window is read again on resume."""
    window = Window(model, whole_number("lag", lag, 0), resources.work_memory)
    tile = min(window.tile, resources.block_size or window.tile)
    ends = np.array([1 << 62]) if source.lengths is None else np.cumsum(source.lengths)
    if not state:
        state.update(phase="smoothing", position=0, sequence=0, given=0, column=None, part=None, earlier=0.0)
    index, first = state["sequence"], state["position"] - state["given"]
    earlier = state["earlier"]  # the log-likelihood of a pack's finished sequences
    window.open(state["given"], state["column"], state["part"])

    while index < len(ends):
        start = first + window.seen
        source.reach(start + 1)  # a pipe waits for one observation, and then gives all that it has
        stop = source.arrived(start + tile)
        logs = np.empty((0, model.k))
        if stop > start:
            logs = np.array(log_likelihoods(model, source, start, stop), order="C")
        kinds, table = moves(model, source, start, stop) if len(logs) else (NO_KINDS, logs)
        blocks, at = [], start
        while index < len(ends):
            end, given = min(stop, int(ends[index])), window.given
            part = slice(at - start, end - start)
            if end > at and not window.take(logs[part], kinds[part], table, logs[part]):
                raise Problem(model, source).impossible(first + window.seen)
            blocks.append(logs[part][: window.given - given])
            if end < ends[index] and stop > start:
                break
            if (rest := window.close()) is None:
                raise Problem(model, source).impossible(end, at_end=True)
            blocks.append(rest)
            earlier, index, first, at = earlier + float(window.score[0]), index + 1, end, end
            window.open()
        state.update(position=first + window.given, sequence=index, earlier=earlier)
        state.update(given=window.given, column=window.column, part=window.score.copy())
        yield shape_output(joined(blocks), output, model)
        source.release(state["position"])
    state["score"] = earlier
