"""A result reduced to a few thousand bins along one axis, with its sequences end to end."""

import numpy as np

from streamvit.errors import InputError
from streamvit.kernels.binning import COVERED, HIGHEST, LOWEST, accumulate
from streamvit.plotting.pieces import Piece
from streamvit.plotting.region import FAR, Region

MOST_LANES = 256
_EMPTY = (0.0, np.inf, -np.inf)
_ONE_LANE = np.zeros(1, np.int64)


class Histogram:
    """Sums by bin and lane. Neighbouring bins, or lanes, merge whenever more are needed than it has."""

    def __init__(self, columns: int) -> None:
        self._columns, self._shift = columns, 0
        self.merge = 0  # 2**merge labels share a lane
        self._sums = np.zeros((4 * columns, 1))
        self._summary = np.tile(_EMPTY, (4 * columns, 1))

    def __bool__(self) -> bool:
        return bool(self._summary[:, COVERED].any())

    def add(
        self, starts: np.ndarray, stops: np.ndarray, firsts: np.ndarray, lanes: np.ndarray, values: np.ndarray
    ) -> None:
        """As `kernels.binning.accumulate`."""
        self.extend(int(stops.max()), int(firsts.max() + lanes.max()) + 1)
        values = np.array(values, np.float64, order="C").reshape(len(starts), -1)
        accumulate(starts, stops, firsts, lanes, values, self._shift, self.merge, self._sums, self._summary)

    def extend(self, extent: int, labels: int) -> None:
        bins = len(self._sums)
        while extent > bins << self._shift:
            self._shift += 1
            self._sums[: bins // 2], self._summary[: bins // 2] = self._grouped(np.arange(0, bins, 2))
            self._sums[bins // 2 :], self._summary[bins // 2 :] = 0.0, _EMPTY
        while labels > MOST_LANES << self.merge:
            self.merge += 1
            self._sums = np.add.reduceat(self._sums, np.arange(0, self._sums.shape[1], 2), axis=1)
        if (more := ((labels - 1) >> self.merge) + 1 - self._sums.shape[1]) > 0:
            self._sums = np.pad(self._sums, [(0, 0), (0, more)])

    @property
    def totals(self) -> np.ndarray:
        """Each lane's mean over all that is covered."""
        return self._sums.sum(axis=0) / self._summary[:, COVERED].sum()

    def columns(self, extent: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The picture's columns: edges, means by lane, lowest and highest. NaN where nothing is covered."""
        used = ((extent - 1) >> self._shift) + 1
        firsts = np.unique(np.arange(self._columns) * used // self._columns)
        sums, summary = self._grouped(firsts)
        summary[summary[:, COVERED] == 0] = np.nan
        edges = np.append(firsts << self._shift, extent)
        return edges, sums / summary[:, [COVERED]], summary[:, LOWEST], summary[:, HIGHEST]

    def _grouped(self, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        summary = [
            join.reduceat(self._summary[:, field], firsts)
            for field, join in [(COVERED, np.add), (LOWEST, np.minimum), (HIGHEST, np.maximum)]
        ]
        return np.add.reduceat(self._sums, firsts), np.column_stack(summary)


class Profile:
    """What lies in a region: each label's share and mean posterior, and one posterior's curve."""

    def __init__(self, region: Region, columns: int) -> None:
        self.region = region
        self.states, self.posteriors, self.curve = (Histogram(columns) for _ in range(3))
        self.sequences: dict[str, list[int]] = {}  # the offset on the axis, the first coordinate and the last
        self.extent = 0

    def add_result(self, piece: Piece, origin: str, with_values: bool) -> None:
        """Lay the piece on the axis, and add it."""
        if self.region.name not in (None, piece.name) or not len(piece.starts):
            return
        first = int(piece.starts.min()) if self.region.start is None else self.region.start
        span = self.sequences.setdefault(piece.name, [self.extent, first, first])
        if first < span[1] or piece.name != next(reversed(self.sequences)):
            raise InputError(
                f"{origin}: {piece.name!r} at {first:,} is out of order.\nSort it with: sort -k1,1 -k2,2n"
            )
        span[2] = max(span[2], min(int(piece.stops.max()), self.region.stop))
        self.extent = span[0] + span[2] - span[1]
        if self.extent > FAR:
            raise InputError(f"{origin}: its sequences are too long to draw together. Choose a region.")
        if piece.lanes is not None:
            self.states.add(*self._placed(piece), piece.lanes, _ONE_LANE, np.ones(len(piece.lanes)))
        if with_values:
            self.add_values(piece)

    def add_values(self, piece: Piece) -> None:
        """Add the posteriors that lie within what has been laid on the axis."""
        if piece.values is not None and piece.name in self.sequences:
            histogram = self.curve if piece.value_lanes is None else self.posteriors
            lanes = _ONE_LANE if piece.value_lanes is None else piece.value_lanes
            histogram.add(*self._placed(piece), np.zeros(len(piece.starts), np.int64), lanes, piece.values)

    def _placed(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        offset, first, last = self.sequences[piece.name]
        starts, stops = (
            np.clip(ends, first, last) + (offset - first) for ends in (piece.starts, piece.stops)
        )
        return starts, stops
