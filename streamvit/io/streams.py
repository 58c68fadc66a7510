"""The source for inputs that can only be read forward."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamvit.errors import InputError
from streamvit.io.arrays import Sliceable, describe_like, joined, usable
from streamvit.io.placed import Placed
from streamvit.io.source import Bins, ReadOptions, Source
from streamvit.io.spool import Spool, Spooled

_HELD_ON_A_LEAP = 4 << 20


class _Tape:
    """Rows as they arrive: the newest in memory, and the older in an archive.

    released     archived         held
    ........[floor ......[boundary ......[end
    """

    def __init__(self, archive: Source) -> None:
        self.archive = archive
        self.held: deque[np.ndarray] = deque()
        self.boundary = self.end = self.bytes = 0
        self.empty = np.empty(0)

    def append(self, block: np.ndarray) -> None:
        if not self.end:
            self.empty = block[:0].copy()
        if len(block):
            assert block.dtype == self.empty.dtype, "a stream's blocks must share one dtype"
            self.held.append(block)
            self.end += len(block)
            self.bytes += block.nbytes

    def shed(self, floor: int, limit: int) -> None:
        """Forget the blocks below `floor`, and archive the oldest until `limit` bytes are left."""
        while self.held and (self.bytes > limit or self.boundary + len(self.held[0]) <= floor):
            block = self.held[0]
            if self.boundary + len(block) > floor and isinstance(self.archive, Spooled):
                self.archive.write(self.boundary, block)
            self.boundary += len(block)
            self.bytes -= self.held.popleft().nbytes

    def views(self, start: int, stop: int) -> list[np.ndarray]:
        """What is held of [start, stop)."""
        parts, first = [], self.boundary
        for block in self.held:
            if first >= stop:
                break
            if first + len(block) > start:
                parts.append(block[max(0, start - first) : stop - first])
            first += len(block)
        return parts


class StreamSource(Sliceable):
    """A sequence that arrives in blocks. It keeps what has not been released, spilling to scratch.

    blocks   arrays of one dtype, which the producer must not change afterwards. With `bins=None` each is
             a pair: the observations and their coordinates. An empty block may tell the dtype.
    reread   a source that can fetch again whatever `blocks` has given. With one, nothing is spilled.

    `bins` and `columns` may be set later. Call `abandon` before moving the producer past the sequence.
    """

    def __init__(
        self,
        name: str,
        blocks: Iterator[Any],
        options: ReadOptions,
        *,
        origin: str = "",
        fingerprint: str | None = None,
        columns: tuple[str, ...] | None = None,
        bins: Bins | None = Bins(),  # noqa: B008
        reread: Source | None = None,
    ) -> None:
        self.name, self.origin, self.columns, self.bins = name, origin, columns, bins
        self._blocks = blocks
        self._fingerprint = fingerprint
        self._rereads = reread is not None
        self._tapes = [_Tape(reread or Spooled(Spool(options.scratch)))]
        if bins is None:
            self._tapes.append(_Tape(Spooled(Spool(options.scratch))))
        self._limit = options.memory // 2 // len(self._tapes)
        self._floor = 0
        self._failure: BaseException | None = None
        self._lock = threading.Lock()  # for the tapes
        self._pulling = (
            threading.Lock()
        )  # apart, so that waiting for input holds up no reader of what is here

    def reach(self, stop: int) -> int:
        tape = self._tapes[0]
        if stop > tape.end and self.length is None:
            with self._pulling:
                while stop > tape.end and self.length is None:
                    self._pull()
                    # What would be spilled before the reader comes back need not be held at all.
                    leap = stop - max(tape.end, self._floor) > self._limit
                    self._shed(min(self._limit, _HELD_ON_A_LEAP) if leap else self._limit)
        return min(stop, tape.end)

    def arrived(self, stop: int) -> int:
        return min(stop, self._tapes[0].end)

    def _pull(self) -> None:
        # A generator that has raised looks finished, and would pass for a shorter sequence.
        if self._failure is not None:
            raise self._failure
        try:
            block = next(self._blocks, None)
            if block is None:
                self.length = self._tapes[0].end
                return
            with self._lock:
                if len(self._tapes) == 2:
                    block, sites = block
                    self._tapes[1].append(np.ascontiguousarray(sites, np.int64))
                self._tapes[0].append(usable(block))
        except BaseException as error:
            self._failure = error
            raise

    def _shed(self, limit: int) -> None:
        with self._lock:
            for tape in self._tapes:
                tape.shed(self._floor, limit)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._rows(self._tapes[0], start, stop)

    def positions(self, start: int, stop: int) -> np.ndarray:
        if len(self._tapes) == 1:
            return super().positions(start, stop)
        return self._rows(self._tapes[1], start, stop).astype(np.int64, copy=False)

    def _rows(self, tape: _Tape, start: int, stop: int) -> np.ndarray:
        stop = min(stop, self.reach(max(stop, 1)))
        if stop <= start:
            return tape.empty
        with self._lock:
            if start < self._floor and not self._rereads:
                raise InputError(f"{self.place(start)} has been passed, and cannot be read again. Reopen it.")
            parts, boundary = tape.views(start, stop), tape.boundary
        if start < boundary:
            parts.insert(0, tape.archive.read(start, min(stop, boundary)))
        return joined(parts)

    def release(self, before: int) -> None:
        self._floor = max(self._floor, before - 1)  # the gap to the next site needs the last one's place
        self._shed(self._limit)

    def abandon(self) -> None:
        """Let the producer move on to the next sequence. Without `reread`, it is an error to read on."""
        if self._rereads:
            self.release(1 << 62)
            self.measure()
        self._failure = self._failure or InputError(
            f"{self.place(self._tapes[0].end)} has been passed. "
            "Read each sequence before asking for the next, or look it up by name."
        )

    def fingerprint(self) -> str:
        # Nothing vouches for a pipe, so it never matches saved work.
        return f"{self._fingerprint or np.random.default_rng().bytes(16).hex()}:{self.name}"

    def portable(self, start: int, stop: int) -> Source:
        stop = self.reach(stop)
        self._shed(0)
        values, *sites = [tape.archive.portable(start, stop) for tape in self._tapes]
        sent = Placed(values, sites[0] if sites else None)
        describe_like(sent, self)
        sent.length = self._tapes[0].end
        return sent
