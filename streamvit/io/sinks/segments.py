"""From a value per position to segments with coordinates, whatever the blocks' sizes.

Segments are rows of int64: the sequence's index within its pack, start, end, key, and a probability in
millionths. The last segment stays open, in a dict that is saved with the sink's state.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamvit.errors import OutputError
from streamvit.io.sinks.base import Content
from streamvit.io.source import Source
from streamvit.kernels.segments import MILLION, label_changes

RECORD, START, END, KEY, MILLIONTHS = range(5)
ONE = 1 << 24  # probabilities are summed as whole multiples of 1 / ONE, so that the order cannot matter
BYTES_PER_ROW = 64


class Segmenter(ABC):
    """Joins neighbours with equal keys, except across the sequences of a pack."""

    def __init__(self, buffer_size: int) -> None:
        self._rows = buffer_size // BYTES_PER_ROW

    def begin(self, source: Source, unfinished: dict[str, int]) -> None:
        self._source, self._open = source, unfinished
        lengths = source.lengths
        self._firsts = (
            np.zeros(1, np.int64) if lengths is None else np.cumsum(lengths, dtype=np.int64) - lengths
        )

    def add(self, block: np.ndarray, position: int) -> Iterator[np.ndarray]:
        """The segments that this block closes, a bounded number at a time."""
        while len(block):
            values, cuts, weights = self._scan(block, self._open.get("key", -1))
            segments = self._close(position, values, cuts, weights)
            if segments is not None:
                yield segments
            block, position = block[len(values) :], position + len(values)

    def end(self, length: int) -> Iterator[np.ndarray]:
        """The last segment, unless the sequence is empty."""
        if length:
            last = self._open
            bounds, sites = np.array([last["first"], length]), (last["site"], last["last_site"])
            yield self._place(bounds, np.array([last["key"]]), np.array([last["sum"]]), *sites)

    @abstractmethod
    def _scan(self, block: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """For some first part of the block: its values, where their key changes, and any probabilities."""

    @abstractmethod
    def _keys(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _millionths(self, keys: np.ndarray, means: np.ndarray) -> np.ndarray: ...

    def _close(
        self, position: int, values: np.ndarray, cuts: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray | None:
        last, stop = self._open, position + len(values)
        if len(self._firsts) > 1:
            low, high = np.searchsorted(self._firsts, (position, stop))
            cuts = np.union1d(cuts, self._firsts[low:high] - position)
        sites = self._source.positions(position, stop) if self._source.bins is None else None
        if position == 0:
            site = 0 if sites is None else int(sites[0])
            last.update(first=0, key=int(self._keys(values[:1])[0]), sum=0, site=site, last_site=site)
            cuts = cuts[1:]
        sums = np.zeros(len(cuts) + 1, np.int64)
        if weights is not None:
            sums = np.add.reduceat(np.append(last["sum"], _fixed(weights, ONE)), np.append(0, cuts + 1))
            last["sum"] = int(sums[-1])
        first_sites: Any = None
        last_sites: Any = None
        if sites is not None:
            first_sites = np.append(last["site"], sites[cuts])
            last_sites = np.append(last["last_site"], sites)[cuts]
            last.update(site=int(first_sites[-1]), last_site=int(sites[-1]))
            first_sites = first_sites[:-1]
        if not len(cuts):
            return None
        bounds, keys = (
            np.append(last["first"], position + cuts),
            np.append(last["key"], self._keys(values[cuts])),
        )
        last.update(first=int(bounds[-1]), key=int(keys[-1]))
        return self._place(bounds, keys[:-1], sums[:-1], first_sites, last_sites)

    def _place(
        self, bounds: np.ndarray, keys: np.ndarray, sums: np.ndarray, first_sites: Any, last_sites: Any
    ) -> np.ndarray:
        """Rows for the segments between neighbouring `bounds`."""
        rows = np.empty((len(keys), 5), np.int64)
        rows[:, RECORD] = records = np.searchsorted(self._firsts, bounds[:-1], "right") - 1
        rows[:, KEY] = keys
        rows[:, MILLIONTHS] = self._millionths(keys, sums / np.diff(bounds) / ONE)
        bins = self._source.bins  # a forward-only track learns its limit as it is read
        if bins is None:
            rows[:, START], rows[:, END] = first_sites, last_sites + 1
        else:
            origins = bins.first - bins.step * self._firsts[records]
            rows[:, START] = origins + bins.step * bounds[:-1]
            rows[:, END] = origins + bins.step * bounds[1:]
            if bins.limit is not None and rows[:, END].max() > bins.limit:
                np.minimum(rows[:, END], bins.limit, out=rows[:, END])
                rows = rows[rows[:, START] < bins.limit]
        if rows[:, START].min(initial=0) < 0:
            raise OutputError(
                f"{self._source.place(int(bounds[0]))}: a segment would start at {rows[:, START].min():,}.\n"
                "Give coordinates that count from 0."
            )
        return rows


class LabelSegmenter(Segmenter):
    """Segments of a path, scored or not. A key is an index into `labels`."""

    def __init__(self, content: Content, buffer_size: int) -> None:
        super().__init__(buffer_size)
        per_state = content.labels or content.states
        self.labels = list(dict.fromkeys(per_state))
        index = {label: i for i, label in enumerate(self.labels)}
        self._label_of = np.array([index[label] for label in per_state], np.int64)
        self._dtype = content.path_dtype
        lows = np.flatnonzero(np.diff(self._label_of, prepend=-1))
        sizes = np.diff(lows, append=len(per_state))
        self._lows, self._spans = (np.repeat(part, sizes).astype(self._dtype) for part in (lows, sizes - 1))
        self._cuts = np.empty(self._rows, np.int64)
        self._scored = content.kind == "scored"

    def _scan(self, block: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        if self._scored or self._source.bins is None or block.dtype != self._dtype:
            block = block[: self._rows]  # these need work space per position
        path = np.ascontiguousarray(block["state"] if self._scored else block, self._dtype).view()
        path.flags.writeable = False  # or there would be two variants to compile
        count, n = label_changes(path, key, self._label_of, self._lows, self._spans, self._cuts)
        return path[:n], self._cuts[:count], block["probability"][:n] if self._scored else None

    def _keys(self, values: np.ndarray) -> np.ndarray:
        return self._label_of[values]

    def _millionths(self, keys: np.ndarray, means: np.ndarray) -> np.ndarray:
        return _fixed(means, MILLION)


class PosteriorSegmenter(Segmenter):
    """Segments of equal posterior, to six decimals, for one state or label. Each uneven site stands alone."""

    def __init__(self, content: Content, buffer_size: int, target: str) -> None:
        super().__init__(buffer_size)
        self._columns = _indexes(content.labels, content.state) or _indexes(content.states, content.state)
        if not self._columns:
            names = list(dict.fromkeys([*content.labels, *content.states]))
            problem = "none was chosen" if content.state is None else f"the model has no {content.state!r}"
            raise OutputError(
                f"{target} shows the posterior of one state or label, and {problem}.\n"
                f"Choose one with --state: {', '.join(names[:20])}{', ...' * (len(names) > 20)}"
            )

    def _scan(self, block: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        values = _fixed(sum(block[: self._rows, column] for column in self._columns), MILLION)
        if self._source.bins is None:
            return values, np.arange(len(values)), None
        return values, np.flatnonzero(np.diff(values, prepend=key)), None

    def _keys(self, values: np.ndarray) -> np.ndarray:
        return values

    def _millionths(self, keys: np.ndarray, means: np.ndarray) -> np.ndarray:
        return keys


def _fixed(probabilities: Any, one: int) -> np.ndarray:
    return np.rint(np.multiply(probabilities, one, dtype=np.float64)).astype(np.int64)


def _indexes(names: Sequence[str], wanted: str | None) -> list[int]:
    return [i for i, name in enumerate(names) if name == wanted]
