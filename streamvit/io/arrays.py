"""Observations in memory, and what every source shares with an array."""

import mmap
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamvit.errors import InputError
from streamvit.io.fingerprints import content_hash
from streamvit.io.layout import Description
from streamvit.io.source import Source

_MAPPED_AROUND = 2 << 20  # the system maps the neighbours of a page that is touched, up to this far


def check_array(shape: tuple[int, ...], dtype: np.dtype, what: str) -> None:
    """Refuse an array that cannot be observations."""
    if not 1 <= len(shape) <= 2 or shape[1:] == (0,):
        raise InputError(f"{what} has the shape {shape}. Give observations as (n,) or (n, features).")
    if dtype.kind not in "biufSU" or not dtype.itemsize:
        raise InputError(
            f"{what} has the dtype {dtype}. Give integers, floats, letters or fixed-width words."
        )


def usable(block: np.ndarray) -> np.ndarray:
    """A block as kernels take it: aligned, in C order and native byte order. Copied only if it is not."""
    if block.ndim == 2 and block.shape[1] == 1:
        block = block[:, 0]
    dtype = block.dtype
    if dtype.char in "eg":  # numba has neither half nor extended precision
        return block.astype(np.float64, order="C")
    if dtype.isnative and block.flags.num & 0x101 == 0x101:
        return block
    return block.astype(dtype.newbyteorder("="), order="C")


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Blocks end to end. A lone one is not copied. Always read-only, so that kernels compile for one kind."""
    block = parts[0].view() if len(parts) == 1 else np.concatenate(parts)
    block.flags.writeable = False
    return block


def describe_like(source: Source, model: Source) -> None:
    """Give a source the name, length and layout of another."""
    for field in ("name", "origin", "length", "columns", "bins", "lengths", "names"):
        setattr(source, field, getattr(model, field))


class Sliceable(Source):
    """A source that users can treat as an array: `len(x)`, `x[1000:2000]`, `np.asarray(x)`."""

    description = Description()  # what the attributes say, for an array in one of our stores

    def __len__(self) -> int:
        return self.measure()

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        size = "" if self.length is None else f": {self.length:,} positions"
        return f"<{', '.join(filter(None, [self.origin, self.name]))}{size}>"

    @property
    def dtype(self) -> np.dtype:
        return self.read(0, 0).dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.read(0, 0).shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.read(0, len(self)), dtype, copy=copy)

    def __getitem__(self, key: int | slice) -> Any:
        if not isinstance(key, slice):
            position = range(len(self))[operator.index(key)]
            return self.read(position, position + 1)[0]
        wanted = range(len(self))[key]
        if not wanted:
            return self.read(0, 0)
        first, last = sorted((wanted[0], wanted[-1]))
        return self.read(first, last + 1)[:: wanted.step].copy()


class ArraySource(Sliceable):
    """An array in memory. With `lengths`, which is taken on trust, it is a pack."""

    def __init__(
        self,
        array: np.ndarray,
        name: str = "sequence",
        *,
        origin: str = "",
        lengths: np.ndarray | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.array = array
        self.length = len(array)
        self.name, self.origin, self.lengths, self.names = name, origin, lengths, names

    def read(self, start: int, stop: int) -> np.ndarray:
        return usable(self.array[start:stop])

    def fingerprint(self) -> str:
        return content_hash(self)

    def portable(self, start: int, stop: int) -> Source:
        return Excerpt(self, start, stop)


class MemmapSource(ArraySource):
    """A user's np.memmap, whose pages are handed back once they have been read."""

    def __init__(self, array: np.ndarray, mapping: mmap.mmap, origin: str) -> None:
        super().__init__(array, origin=origin)
        self._mapping = mapping
        self._address = np.frombuffer(mapping, np.uint8).ctypes.data

    def read(self, start: int, stop: int) -> np.ndarray:
        view = self.array[start:stop]
        block = usable(np.array(view, order="C"))
        if view.size:
            low, high = (bound - self._address for bound in np.lib.array_utils.byte_bounds(view))
            low = max(0, low // _MAPPED_AROUND - 1) * _MAPPED_AROUND
            self._mapping.madvise(mmap.MADV_DONTNEED, low, high + _MAPPED_AROUND - low)
        return block


def array_source(array: np.ndarray) -> ArraySource:
    """The source for a user's numpy array, checked."""
    check_array(array.shape, array.dtype, "The array of observations")
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if not isinstance(owner, np.memmap) or not isinstance(owner.base, mmap.mmap):
        return ArraySource(np.asarray(array))
    origin = str(owner.filename or "")
    if owner.mode == "c":  # a copy-on-write map would lose the user's changes with its pages
        return ArraySource(np.asarray(array), origin=origin)
    return MemmapSource(np.asarray(array), owner.base, origin)


class Excerpt(Source):
    """A range of another source, held in memory at the same positions, to be sent to another process."""

    def __init__(self, source: Source, start: int, stop: int) -> None:
        self._first = start
        self._values = source.read(start, stop)
        self._sites = source.positions(start, stop) if source.bins is None else None
        describe_like(self, source)

    def reach(self, stop: int) -> int:
        return min(stop, self._first + len(self._values) if self.length is None else self.length)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._values[self._within(start, stop)]

    def positions(self, start: int, stop: int) -> np.ndarray:
        return (
            super().positions(start, stop) if self._sites is None else self._sites[self._within(start, stop)]
        )

    def _within(self, start: int, stop: int) -> slice:
        if stop <= start:
            return slice(0, 0)
        assert start >= self._first, "the range was not sent"
        return slice(start - self._first, stop - self._first)

    def fingerprint(self) -> str:
        return content_hash(ArraySource(self._values))
