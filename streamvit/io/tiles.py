"""Arrays that are costly to read in part, and so are read a tile of whole rows at a time."""

import bisect
import contextlib
import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamvit.errors import InputError, StreamvitError
from streamvit.io.arrays import Excerpt, Sliceable, check_array, joined, usable
from streamvit.io.fingerprints import content_hash, stamp
from streamvit.io.source import ReadOptions, Source

SMALLEST_TILE = 1 << 20
_ALWAYS_ALLOWED = 4 << 20  # the chunks of our own stores, whatever the budget
_USUAL_CACHE = 24 << 20


class TileCache:
    """The last few tiles. Threads load different tiles at once, and one tile only once."""

    def __init__(self) -> None:
        self._slots: dict[tuple[object, int], tuple[threading.Lock, list[np.ndarray]]] = {}
        self._lock = threading.Lock()
        self.one_at_a_time = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return TileCache, ()

    def get(self, key: tuple[object, int], load: Callable[[], np.ndarray], capacity: int) -> np.ndarray:
        with self._lock:
            loading, content = self._slots[key] = self._slots.pop(key, (threading.Lock(), []))
            while len(self._slots) > capacity:
                del self._slots[next(iter(self._slots))]
        with loading:
            if not content:
                content.append(load())
        return content[0]

    def forget(self, owner: object, before: int) -> None:
        with self._lock:
            for key in [key for key in self._slots if key[0] is owner and key[1] < before]:
                del self._slots[key]


class TiledSource(Sliceable):
    """An array that is stored in chunks of the shape `chunks`."""

    length: int
    files: str | None = None  # the file or folder that holds all of it, if there is one

    def __init__(
        self,
        what: str,
        shape: tuple[int, ...],
        dtype: np.dtype,
        chunks: tuple[int, ...],
        options: ReadOptions,
    ) -> None:
        check_array(shape, dtype, what)
        self.length = shape[0]
        self.cache = TileCache()  # the arrays of one store share theirs
        self._what, self._shape, self._dtype, self._chunks = what, shape, dtype, chunks
        self._memory, self._threads = options.memory, options.threads
        self._row_bytes = dtype.itemsize * math.prod(shape[1:])
        self._owner = object()
        height = max(1, chunks[0])
        band = height * self._row_bytes
        # Many columns of tall chunks may not fit side by side. Each chunk is then decoded several times.
        if band > max(options.memory, _ALWAYS_ALLOWED):
            height = -(-height // -(-2 * band // options.memory))
        else:
            height *= max(1, min(SMALLEST_TILE, options.memory // 4) // band)
        self._starts: Sequence[int] = range(0, self.length, height)
        self._tile_bytes = height * self._row_bytes

    def check_chunk_size(self) -> None:
        """Refuse chunks that must be decoded whole and do not fit."""
        size = math.prod(self._chunks) * self._dtype.itemsize
        if size > max(self._memory, _ALWAYS_ALLOWED):
            raise InputError(
                f"{self._what} has chunks of {size / 2**20:,.1f} MiB, which must be decoded whole, "
                f"and the budget leaves {self._memory / 2**20:,.1f} MiB for them.\n"
                f"Raise --max-memory to {(5 * size >> 20) + 256}M, or store the array in smaller chunks."
            )

    @abstractmethod
    def load(self, start: int, stop: int) -> np.ndarray:
        """Some rows, in the stored dtype."""

    def read(self, start: int, stop: int) -> np.ndarray:
        stop = self.reach(stop)
        if stop <= start:
            return usable(np.empty((0, *self._shape[1:]), self._dtype))
        tiles = range(bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, stop))
        return joined([self._part(tile, start, stop) for tile in tiles])

    def _part(self, tile: int, start: int, stop: int) -> np.ndarray:
        first = self._starts[tile]
        last = self._starts[tile + 1] if tile + 1 < len(self._starts) else self.length
        fitting = max(1, self._memory // (2 * self._tile_bytes))
        capacity = min(fitting, max(self._threads + 2, _USUAL_CACHE // self._tile_bytes))
        crowded = fitting <= self._threads
        with self.cache.one_at_a_time if crowded else contextlib.nullcontext():
            rows = self.cache.get((self._owner, tile), lambda: self._checked_load(first, last), capacity)
            part = rows[max(0, start - first) : stop - first]
            return part.copy() if crowded else part  # a view would keep the whole tile alive

    def _checked_load(self, start: int, stop: int) -> np.ndarray:
        try:
            return joined([usable(self.load(start, stop))])
        except StreamvitError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise self.damaged(start, stop, f"{type(error).__name__}: {error}") from error

    def damaged(self, start: int, stop: int, cause: str) -> InputError:
        return InputError(
            f"{self._what}, positions {start:,} to {self.reach(stop):,}: "
            f"a chunk is damaged or cannot be read ({cause}).\nCopy it or write it again."
        )

    def release(self, before: int) -> None:
        passed = bisect.bisect_right(self._starts, before) - (before < self.length)
        self.cache.forget(self._owner, passed)

    def fingerprint(self) -> str:
        return content_hash(self) if self.files is None else f"{stamp(self.files)}:{self.name}"

    def portable(self, start: int, stop: int) -> Source:
        return Excerpt(self, start, stop) if self.files is None else self


class SlicedSource(TiledSource):
    """An array that is read by slicing it, which leaves the work to its own library."""

    def __init__(self, what: str, array: Any, chunks: tuple[int, ...], options: ReadOptions) -> None:
        super().__init__(what, tuple(array.shape), np.dtype(array.dtype), chunks, options)
        self._array = array

    def load(self, start: int, stop: int) -> np.ndarray:
        return np.asarray(self._array[start:stop])
