"""The online decoder for callers who bring the observations themselves."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamvit.decoders.online import Queue
from streamvit.decoders.store import ColumnStore
from streamvit.errors import InputError, PositionError, StreamvitError
from streamvit.io.opening import as_source
from streamvit.io.source import Bins, ReadOptions, Source
from streamvit.io.streams import StreamSource
from streamvit.model import HMM
from streamvit.resources import Resources
from streamvit.trellis.evidence import observe
from streamvit.trellis.problem import Problem, State
from streamvit.trellis.viterbi import Trellis


class OnlineDecoder:
    """The Viterbi path of a stream, as soon as each part of it is certain.

    The pieces that `push` and `finish` return join up to the path that `decode` gives. What has not
    settled is kept within `max_memory`, and beyond that in temporary files.
    """

    def __init__(
        self,
        model: HMM,
        *,
        threads: int | None = None,
        max_memory: int | str | None = None,
        block_size: int | None = None,
    ) -> None:
        resources = Resources.of(threads, max_memory, block_size)
        self.model = model
        self.log_prob: float | None = None  # of the whole path, once `finish` has been called
        self._source = _Pushed(ReadOptions(resources.io_memory), sites=model.distance is not None)
        self._state: State = {}
        self._store = ColumnStore()
        self._trellis = Trellis(Problem(model, self._source), resources)
        self._queue = Queue(self._trellis, self._state, self._store)
        self._refusal: StreamvitError | None = None

    def push(self, chunk: Any, positions: Any = None) -> np.ndarray:
        """Take more observations, and return the states that have newly settled.

        `positions` are their coordinates, for transitions that depend on distance. A chunk with a bad
        observation is refused whole, and may be mended and pushed again.
        """
        if self._refusal:
            raise self._refusal
        source = as_source(chunk, positions=positions)
        if source.measure():
            try:
                self._source.add(self._checked(source), source)
            except PositionError as error:
                raise type(error)(self._source.pushed + error.position, error.problem) from None
        return self._collect(self._queue.advance())

    def finish(self) -> np.ndarray:
        """End the stream, and return the rest of the path."""
        if self._refusal:
            raise self._refusal
        rest = self._collect(self._queue.finish() if self._source.pushed else iter(()))
        self.log_prob = self._state.get("score", 0.0)
        self._refusal = StreamvitError("This decoder has finished. Make a new one for the next sequence.")
        self._store.close()
        return rest

    def _checked(self, chunk: Source) -> np.ndarray:
        """A copy in the one dtype that the stream keeps, whatever form each chunk comes in."""
        n, symbols, block = chunk.measure(), self.model.emissions.symbols, self._trellis.block
        if symbols is None:
            for start in range(0, n, block):
                observe(self.model, chunk, start, min(start + block, n)).rows()
            values = chunk.read(0, n)
            return values.astype(np.float64 if values.dtype.kind in "biuf" else values.dtype)
        codes = observe(self.model, chunk, 0, n).values.astype(np.min_scalar_type(-symbols - 1))
        codes[codes == symbols] = -1
        return codes

    def _collect(self, blocks: Iterator[np.ndarray]) -> np.ndarray:
        try:
            with self._trellis:
                return np.concatenate(
                    [self._trellis.nothing, *self._trellis.problem.deliver(blocks, self._state, None)]
                )
        except StreamvitError as error:
            self._refusal = error
            raise


class _Pushed(StreamSource):
    """A stream that reaches only as far as has been pushed."""

    def __init__(self, options: ReadOptions, sites: bool) -> None:
        self._waiting: deque[Any] = deque()
        self.pushed, self._last_site = 0, -1
        blocks = (self._waiting.popleft() for _ in itertools.count())
        super().__init__("", blocks, options, bins=None if sites else Bins())

    def add(self, values: np.ndarray, chunk: Source) -> None:
        if self.bins is None:
            sites = chunk.positions(0, len(values)) + (0 if chunk.bins is None else self._last_site + 1)
            if self.pushed and sites[0] <= self._last_site:
                raise InputError(
                    f"positions[0] is {sites[0]}, after {self._last_site}. Push the chunks in order."
                )
            self._last_site = int(sites[-1])
        self._waiting.append(values if self.bins else (values, sites))
        self.pushed += len(values)

    def reach(self, stop: int) -> int:
        return super().reach(min(stop, self.pushed))
