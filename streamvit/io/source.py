"""What the rest of the package knows about inputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamvit.resources import DEFAULT_MEMORY


@dataclass(frozen=True)
class Bins:
    """Position t covers the bases from `first + t * step` up to the next position's, clipped to `limit`."""

    first: int = 0
    step: int = 1
    limit: int | None = None


class Source(ABC):
    """One sequence of observations. It opens its file lazily and knows nothing of models.

    A pack is many short sequences end to end, read as one source: it has `lengths`, and `names` if they
    are known.
    """

    name: str = "sequence"
    origin: str = ""  # the file, for messages
    length: int | None = None  # None until a forward-only input has been read to its end
    columns: tuple[str, ...] | None = None  # the names of the features, where the input has them
    bins: Bins | None = Bins()  # None where the positions are uneven sites: see `positions`
    lengths: np.ndarray | None = None
    names: Sequence[str] | None = None

    @abstractmethod
    def read(self, start: int, stop: int) -> np.ndarray:
        """Positions [start, stop), cut short at the end: (n,) or (n, features), C order, native byte order.

        Letters have dtype S1. The result may be a read-only view of a mapped window, which lasts as long
        as the array does. Threads may read at once, and in any order past what was released.
        """

    @abstractmethod
    def fingerprint(self) -> str:
        """Text that changes when any observation does."""

    def reach(self, stop: int) -> int:
        """`stop`, or the length if that is less. A forward-only input reads that far."""
        assert self.length is not None
        return min(stop, self.length)

    def arrived(self, stop: int) -> int:
        """`reach`, but only as far as can be read without waiting for more input."""
        return self.reach(stop)

    def measure(self) -> int:
        """The length. A forward-only input reads to its end, spooling what has not been released."""
        return self.reach(1 << 62)

    def release(self, before: int) -> None:  # noqa: B027
        """Promise not to read positions below `before` again."""

    def positions(self, start: int, stop: int) -> np.ndarray:
        """The 0-based coordinate at which each of [start, stop) begins, as int64."""
        assert self.bins is not None
        return self.bins.first + self.bins.step * np.arange(start, self.reach(stop), dtype=np.int64)

    def portable(self, start: int, stop: int) -> "Source":
        """A source that pickles and serves [start, stop), at the same positions, in another process.

        Files send their path, forward-only inputs their spool's path, and arrays in memory that slice.
        """
        return self

    def place(self, position: int) -> str:
        """Where a position is, for messages."""
        name = self.name
        if self.lengths is not None and len(self.lengths):
            ends = np.cumsum(self.lengths)
            index = min(int(np.searchsorted(ends, position, "right")), len(ends) - 1)
            position -= int(ends[index] - self.lengths[index])
            name = self.names[index] if self.names is not None else f"sequence {index}"
        return ", ".join(filter(None, [self.origin, name, f"position {position:,}"]))


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input."""

    memory: int = DEFAULT_MEMORY // 4  # for chunks, windows and what a forward-only input holds
    scratch: Path | None = None  # where spools go; the system's temporary folder by default
    threads: int = 1  # above 1, decompression may run ahead on a thread of its own
    sequences: tuple[str, ...] = ()  # only these, in the input's order; a name not found is an error
    bin_size: int | None = None
    gaps: str | None = None  # "missing" or "zero": what a track means where it says nothing
    columns: tuple[str, ...] = ()  # the columns of a table to observe
    words: tuple[str, ...] = ()  # the model's alphabet, where it is a list of words
    sites: bool = False  # observe only the listed sites, at their own coordinates
    chrom_sizes: Path | None = None


class Input(ABC):
    """The sequences of one file or store, in order. `sv.open` returns one."""

    origin: str
    bare: bool = False  # one unnamed array, whose array outputs are bare too

    @abstractmethod
    def sequences(self, *, pack: bool = False) -> Iterator[Source]:
        """Each sequence in turn. A forward-only one lasts until the next is asked for.

        With `pack`, neighbouring short sequences may come as one pack. How they are grouped depends on
        the input alone, so that a resumed run sees the same sources.
        """

    @abstractmethod
    def fingerprint(self) -> str | None:
        """Text that changes when any observation does, or None for a pipe."""

    def digest(self) -> str | None:
        """A hash of the content, or None for a pipe. It reads everything, and survives a touch or a copy."""
        from streamvit.io.fingerprints import combined, content_hash

        if self.fingerprint() is None:
            return None
        total = ""
        for source in self.sequences(pack=True):
            # A bare array is named after its file, which a copy need not be.
            names = None if self.bare else list(source.names or [source.name])
            total = combined(total, names, content_hash(source, release=True))
        return total

    def progress(self) -> float | None:
        """The share of a forward-only input's bytes read so far, where that is known."""
        return None
