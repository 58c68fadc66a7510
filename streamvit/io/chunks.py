"""Arrays whose chunks we find and decode ourselves, which is faster than asking their library."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamvit.io.source import ReadOptions
from streamvit.io.tiles import TiledSource
from streamvit.io.windows import read_into, window

Decoder = Callable[[np.ndarray], Any]  # bytes as uint8 in, any buffer out


class Extent(NamedTuple):
    """Where a chunk's bytes are."""

    path: str
    offset: int
    size: int


class Locator(Protocol):
    def __call__(self, row: int, column: int) -> Extent | None:
        """The chunk at a place in the grid of chunks, or None if it is absent."""


class Contiguous(NamedTuple):
    """The locator for chunks of one size that lie side by side in a file."""

    path: str
    offset: int
    size: int

    def __call__(self, row: int, column: int) -> Extent:
        return Extent(self.path, self.offset + column * self.size, self.size)


def inflate(data: np.ndarray) -> bytes:
    """Undo zlib or gzip."""
    from zlib_ng import zlib_ng

    return zlib_ng.decompress(data.data, zlib_ng.MAX_WBITS | 32)


class ChunkedSource(TiledSource):
    """Chunks in C order, padded at the edges. With no `decoders` they are mapped, a window at a time.

    An absent chunk holds `fill`, or is damage if that is None.
    """

    def __init__(
        self,
        what: str,
        shape: tuple[int, ...],
        dtype: np.dtype,
        chunks: tuple[int, ...],
        options: ReadOptions,
        locate: Locator,
        decoders: Sequence[Decoder] = (),
        fill: Any = None,
    ) -> None:
        super().__init__(what, shape, dtype, chunks, options)
        self._locate, self._decoders, self._fill = locate, decoders, fill
        self._width = math.prod(shape[1:])
        self._chunk_width = math.prod(chunks[1:])
        if decoders:
            self.check_chunk_size()

    def read(self, start: int, stop: int) -> np.ndarray:
        if self._decoders or self.reach(stop) <= start:
            return super().read(start, stop)
        return self._checked_load(start, self.reach(stop))

    def load(self, start: int, stop: int) -> np.ndarray:
        height, width = self._chunks[0], self._chunk_width
        rows = range(start // height, -(-stop // height))
        if len(rows) == 1 and width >= self._width:
            return self._shaped(self._rows(rows[0], 0, start % height, stop - start)[:, : self._width])
        out = np.empty((stop - start, self._width), self._dtype)
        for row in rows:
            first, last = max(start, row * height), min(stop, (row + 1) * height)
            for left in range(0, self._width, width):
                target = out[first - start : last - start, left : left + width]
                direct = target if width == self._width else None
                part = self._rows(row, left // width, first % height, last - first, direct)
                if part is not target:
                    target[:] = part[:, : target.shape[1]]
        return self._shaped(out)

    def _shaped(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(-1, *self._shape[1:])

    def _rows(
        self, row: int, column: int, skip: int, count: int, out: np.ndarray | None = None
    ) -> np.ndarray:
        """`count` rows of one chunk, read straight into `out` if that is possible."""
        height, width = self._chunks[0], self._chunk_width
        row_bytes = width * self._dtype.itemsize
        extent = self._locate(row, column)
        if extent is None:
            if self._fill is None:
                raise self.damaged(row * height, (row + 1) * height, "it is missing")
            return np.broadcast_to(np.array(self._fill, self._dtype), (count, width))
        size = extent.size
        if self._decoders:
            data = window(*extent)
            for decode in self._decoders:
                data = np.frombuffer(decode(data), np.uint8)
            size = len(data)
        if size != height * row_bytes:
            cause = f"{extent.path} gives {size:,} bytes, not {height * row_bytes:,}"
            raise self.damaged(row * height, (row + 1) * height, cause)
        if self._decoders:
            data = data[skip * row_bytes : (skip + count) * row_bytes]
        elif out is not None:
            return read_into(extent.path, extent.offset + skip * row_bytes, out)
        else:
            data = window(extent.path, extent.offset + skip * row_bytes, count * row_bytes)
        return data.view(self._dtype).reshape(count, width)
