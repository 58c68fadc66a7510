"""A source with more said about it: where its sequences end, and at which coordinates it was observed."""

import copy
from typing import Any

import numpy as np

from streamvit.errors import InputError
from streamvit.io.arrays import Sliceable, describe_like
from streamvit.io.fingerprints import combined, spans
from streamvit.io.source import Source


class Placed(Sliceable):
    """Observations from one source and, optionally, their coordinates from another."""

    def __init__(
        self, values: Source, sites: Source | None = None, lengths: np.ndarray | None = None
    ) -> None:
        self._values, self._sites = values, sites
        values.measure()
        describe_like(self, values)
        if sites is not None:
            self.bins = None
        if lengths is not None:
            self.lengths, self.names = lengths, None

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._values.read(start, stop)

    def positions(self, start: int, stop: int) -> np.ndarray:
        if self._sites is None:
            return self._values.positions(start, stop)
        return self._sites.read(start, stop).astype(np.int64, copy=False)

    def release(self, before: int) -> None:
        self._values.release(before)
        if self._sites is not None:
            self._sites.release(before)

    def fingerprint(self) -> str:
        return combined(
            self._values.fingerprint(),
            None if self._sites is None else self._sites.fingerprint(),
            None if self.lengths is None else self.lengths.tobytes(),
        )

    def portable(self, start: int, stop: int) -> Source:
        sent = copy.copy(self)
        sent._values = self._values.portable(start, stop)
        sent._sites = None if self._sites is None else self._sites.portable(start, stop)
        return sent


def _not_whole(numbers: np.ndarray) -> np.ndarray:
    """Where numbers are not counts that int64 holds."""
    faults = (numbers < 0) | (numbers >= np.float64(2**62))
    return faults | (numbers != np.floor(numbers)) if numbers.dtype.kind == "f" else faults


def checked_lengths(lengths: Any, total: int) -> np.ndarray:
    """A user's `lengths`, as int64."""
    try:
        given = np.asarray(lengths)
    except ValueError:
        given = np.asarray(None)
    if given.ndim != 1 or given.dtype.kind not in "iuf":
        raise InputError("lengths is not a list of numbers. Give one whole number per sequence.")
    if (faults := _not_whole(given)).any():
        index = int(faults.argmax())
        raise InputError(f"lengths[{index}] is {given[index]}. Give a whole number, 0 or more.")
    if (added := given.sum(dtype=np.float64)) != total:
        raise InputError(
            f"lengths adds up to {added:,.0f}, but there are {total:,} observations. "
            "Give the length of every sequence."
        )
    return given.astype(np.int64)


def check_sites(sites: Source, total: int, lengths: np.ndarray | None) -> None:
    """Refuse a user's `positions` unless they are whole numbers that rise within each sequence."""
    sample = sites.read(0, 1)
    if sample.ndim != 1 or sample.dtype.kind not in "iuf":
        raise InputError("positions is not a list of numbers. Give one whole number per observation.")
    if sites.measure() != total:
        raise InputError(
            f"positions has {sites.measure():,} entries, but there are {total:,} observations. Give one each."
        )
    beginnings = np.cumsum([] if lengths is None else lengths)
    for start, stop in spans(sites):
        start = max(0, start - 1)
        block = sites.read(start, stop)
        if (faults := _not_whole(block)).any():
            index = int(faults.argmax())
            raise InputError(f"positions[{start + index}] is {block[index]}. Give a whole number, 0 or more.")
        falls = np.flatnonzero(block[1:] <= block[:-1]) + 1
        if len(falls := falls[~np.isin(start + falls, beginnings)]):
            index = int(falls[0])
            raise InputError(
                f"positions[{start + index}] is {block[index]}, after {block[index - 1]}. "
                "Sort the observations by position, with no position twice in a sequence."
            )
