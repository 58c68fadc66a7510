"""Paths and posteriors kept as arrays, read a piece at a time."""

import bisect
from collections.abc import Sequence

import numpy as np

from streamvit.errors import InputError
from streamvit.io.arrays import Sliceable
from streamvit.io.layout import Description
from streamvit.io.source import Source
from streamvit.model import HMM
from streamvit.model.names import MAX_STATES
from streamvit.plotting.pieces import Legend, Piece, Pieces
from streamvit.plotting.region import Region

CELLS = 1 << 19


def array_pieces(
    name: str, source: Source, legend: Legend, regions: Sequence[Region], model: HMM | None
) -> Pieces:
    """A path (n,), one posterior (n,) or all of them (n, k). Only what the regions need is read."""
    region = next((region for region in regions if region.name in (None, name)), None)
    if region is None:
        yield Piece(name, np.empty(0, np.int64), np.empty(0, np.int64))
        return
    sample = source.read(0, 1)
    description = source.description if isinstance(source, Sliceable) else Description()
    if description.kind == "observations" or sample.dtype.kind not in ("biuf", "f")[sample.ndim - 1]:
        raise InputError(
            f"{source.origin or 'The array'} holds observations, not a result.\n"
            "Plot what decode or posterior makes of them."
        )
    named = model or description
    labels = named.labels or description.states
    lanes = legend.adopt(labels, named.colors)

    def lanes_of(count: int, position: int) -> np.ndarray:
        if count > (len(labels) or MAX_STATES):
            raise _not_a_result(source, position, f"state {count - 1:,} is past the model's last")
        return lanes if labels else np.array([legend.lane(str(state)) for state in range(count)], np.int64)

    step = max(1, CELLS // max(1, sample.size))
    start = _position(source, region.start or 0)
    while len(block := source.read(start, start + step)):
        starts = source.positions(start, start + len(block))
        stops = starts + (source.bins.step if source.bins else 1)
        if source.bins and source.bins.limit is not None:
            np.minimum(stops, source.bins.limit, out=stops)
        faults = block < 0 if block.dtype.kind != "f" else (block < 0) | (block > 1.001)
        if faults.any():
            place = tuple(np.argwhere(faults)[0])
            what = "probability" if block.dtype.kind == "f" else "state"
            raise _not_a_result(source, start + int(place[0]), f"{block[place]} is not a {what}")
        if block.ndim == 2:
            columns = lanes_of(block.shape[1], start)[: block.shape[1]]
            yield Piece(name, starts, stops, columns[block.argmax(axis=1)], block, columns)
        elif block.dtype.kind == "f":
            yield Piece(name, starts, stops, values=block)
        else:
            known = lanes_of(int(block.max()) + 1, start + int(block.argmax()))
            firsts = np.flatnonzero(np.r_[True, (block[1:] != block[:-1]) | (source.bins is None)])
            lasts = np.r_[firsts[1:], len(block)] - 1
            yield Piece(name, starts[firsts], stops[lasts], known[block[firsts].astype(np.int64)])
        start += len(block)
        source.release(start)
        if stops[-1] >= region.stop:
            return


def _position(source: Source, coordinate: int) -> int:
    """A position at or just before a coordinate."""
    if source.length is None:
        return 0
    after = bisect.bisect(range(source.length), coordinate, key=lambda t: source.positions(t, t + 1)[0])
    return max(0, after - 1)


def _not_a_result(source: Source, position: int, problem: str) -> InputError:
    return InputError(f"{source.place(position)}: {problem}.\nPlot a result of decode or posterior.")
