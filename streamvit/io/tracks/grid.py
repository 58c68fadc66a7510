"""Lay a chromosome's records on even bins."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from streamvit.errors import InputError
from streamvit.io.source import Bins
from streamvit.io.tracks.intervals import Intervals, Records, Rows

SAMPLE = 10_000  # intervals that decide the bin size
_SAMPLE_CELLS = 1 << 21  # or fewer, in a wide table
_TELLING = 10  # fewer intervals than this, of unequal widths, can share a grid by chance
_BLOCK = 1 << 20  # bytes


def find_step(records: Iterator[Records]) -> tuple[int, Iterator[Records]]:
    """The bin size that a file's first intervals show, else 1, and the records again from the first.

    It is the width of the narrowest, if all lie on such a grid. A chromosome's last may be cut short.
    """
    ahead: list[Records] = []
    bounds: dict[str, list[np.ndarray]] = {}
    taken = 0
    for part in records:
        ahead.append(part)
        if isinstance(part, Rows) or (part.points and not part.step):
            return 1, itertools.chain(ahead, records)
        wanted = min(SAMPLE, _SAMPLE_CELLS // part.values[0].size) - taken
        ends = part.starts + part.step if part.step else part.ends
        bounds.setdefault(part.name, []).append(np.column_stack((part.starts[:wanted], ends[:wanted])))
        taken += len(part.starts)
        if len(part.starts) >= wanted:
            break
    chromosomes = [np.concatenate(parts) for parts in bounds.values()]
    return _common_width(chromosomes) if chromosomes else 1, itertools.chain(ahead, records)


def _common_width(chromosomes: list[np.ndarray]) -> int:
    widths = np.concatenate([np.diff(bounds[:-1])[:, 0] for bounds in chromosomes])
    if not len(widths) or (len(widths) < _TELLING and np.ptp(widths)):
        return 1
    step = int(widths.min())
    return 1 if any(((bounds.ravel()[:-1] - bounds[0, 0]) % step).any() for bounds in chromosomes) else step


class Grid:
    """One chromosome's bins, from its first record to its last.

    Where gaps are zero, so is everything before the first record and, if `size` is known, after the last.
    """

    def __init__(self, origin: str, first: Records, step: int, size: int | None, zero: bool) -> None:
        self._origin, self._size, self._zero = origin, size, zero
        self._filled = 0
        self._short: Intervals | None = None  # records whose last ends inside a bin
        self._point = 0  # the width of a record that stands for a whole bin
        start = 0
        if isinstance(first, Intervals):
            step = first.step or step
            start = int(first.starts[0]) % step if zero else int(first.starts[0])
            self._point = int(first.ends[0] - first.starts[0]) if first.points else 0
        self.bins = Bins(start, step, size)

    def blocks(self, records: Iterable[Records]) -> Iterator[np.ndarray]:
        """Each bin's observation. `bins.limit` is right before the last bin is given."""
        for part in records:
            if isinstance(part, Rows):
                self._filled += len(part.values)
                self._check_size(part.name, self._filled)
                yield part.values
            else:
                yield from self._spread(*self._place(part), part.values)
        if isinstance(part, Intervals) and self._zero and self._size and self._short is None:
            end = np.array([self._covering(self._size)])
            yield from self._spread(end, end, part.values[:1])

    def _covering(self, end: int) -> int:
        """The number of bins that begin before `end`."""
        return -((self.bins.first - end) // self.bins.step)

    def _place(self, part: Intervals) -> tuple[np.ndarray, np.ndarray]:
        """Each record's first bin, and the bin after its last."""
        first, step = self.bins.first, self.bins.step
        if self._short is not None:
            raise self._misfit(self._short, -1)
        ends = part.ends
        if part.points and self._point < step:
            ends = np.where(ends - part.starts == self._point, part.starts + step, ends)
        starts, stops = (part.starts - first) // step, (ends + (step - 1 - first)) // step
        bad = first + starts * step != part.starts
        bad[:-1] |= first + stops[:-1] * step != ends[:-1]
        if bad.any():
            raise self._misfit(part, int(bad.argmax()))
        self._check_size(part.name, int(stops[-1]))
        end = int(ends[-1])
        if (end - first) % step:
            self._short = part
            self.bins = dataclasses.replace(self.bins, limit=min(end, self._size or end))
        return starts, stops

    def _spread(self, starts: np.ndarray, stops: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
        """Repeat each value over its bins and fill the gaps, a bounded block at a time."""
        begin, self._filled = self._filled, int(stops[-1])
        if self._filled - begin == len(values) and starts[-1] < stops[-1]:
            yield values
            return
        # Gaps and records alternate: piece i covers the bins from edges[i] to edges[i + 1].
        edges = np.concatenate(([begin], np.column_stack((starts, stops)).ravel()))
        pieces = np.repeat(values, 2, axis=0)
        pieces[::2] = b"" if values.dtype.kind == "S" else 0 if self._zero else np.nan
        length = max(1, _BLOCK // values[:1].nbytes)
        for start in range(begin, self._filled, length):
            low, high = np.searchsorted(edges, [start, start + length], "right")
            counts = np.diff(edges[low - 1 : high + 1].clip(start, start + length))
            yield np.repeat(pieces[low - 1 : high], counts, axis=0)

    def _check_size(self, name: str, bins: int) -> None:
        if self._size is not None and bins > self._covering(self._size):
            raise InputError(
                f"{self._origin}: {name} has a bin at {self.bins.first + (bins - 1) * self.bins.step:,}, "
                f"but is {self._size:,} bases long. Check the bin size, and that the chromosome sizes are "
                "this genome's."
            )

    def _misfit(self, part: Intervals, row: int) -> InputError:
        remedy = (
            "Put a chromosome's blocks on one grid" if part.step else "Give a --bin-size that fits, such as 1"
        )
        return part.error(
            self._origin,
            row,
            f"does not fit bins of {self.bins.step:,} bases that start at {self.bins.first:,}. "
            f"{remedy}, or observe each record once with --sites.",
        )
