"""Several inputs observed at once."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from streamvit.errors import InputError
from streamvit.io.arrays import Sliceable
from streamvit.io.fingerprints import combined
from streamvit.io.source import Bins, Input, Source


class Stacked(Sliceable):
    """Sources side by side as float64, over all the bins that any covers. Where one has none it is NaN."""

    def __init__(self, parts: Sequence[Source], name: str) -> None:
        self._parts = list(parts)
        self.name, self.origin = name, " + ".join(part.origin for part in parts)
        samples = [part.read(0, 1) for part in parts]
        for part, sample in zip(parts, samples, strict=True):
            if sample.dtype.kind in "SU":
                raise InputError(
                    f"{part.origin} holds text. Only numbers can be observed beside other tracks."
                )
        self._edges = np.cumsum([0, *(np.prod(sample.shape[1:], dtype=int) for sample in samples)]).tolist()
        names = [name for part in parts for name in part.columns or ()]
        if len(set(names)) == self._edges[-1]:
            self.columns = tuple(names)
        self.bins, self._offsets = _common_bins(parts)
        self._reached = 0
        if all(part.length is not None for part in parts):
            self.measure()

    def _ranges(self, start: int, stop: int) -> Iterator[tuple[Source, int, int]]:
        for part, offset in zip(self._parts, self._offsets, strict=True):
            yield part, max(0, start - offset), max(0, stop - offset)

    def reach(self, stop: int) -> int:
        if self.length is not None:
            return min(stop, self.length)
        pairs = zip(self._ranges(0, stop), self._offsets, strict=True)
        reached = min(stop, max(offset + part.reach(end) for (part, _, end), offset in pairs))
        self._reached = max(self._reached, reached)
        if self.bins is not None:
            last = self.bins.first + (self._reached - 1) * self.bins.step
            limits = [part.bins.limit or 0 for part in self._parts if part.bins]
            self.bins = dataclasses.replace(self.bins, limit=max(limits) if max(limits) > last else None)
        if reached < stop:
            self.length = reached
        return reached

    def read(self, start: int, stop: int) -> np.ndarray:
        stop = max(start, self.reach(stop))
        if self.bins is None:
            self.positions(start, stop)
        block = np.full((stop - start, self._edges[-1]), np.nan)
        for index, (part, low, high) in enumerate(self._ranges(start, stop)):
            if low < part.reach(high):
                values = part.read(low, high)
                row = low + self._offsets[index] - start
                columns = slice(*self._edges[index : index + 2])
                block[row : row + len(values), columns] = values.reshape(len(values), -1)
        return block

    def positions(self, start: int, stop: int) -> np.ndarray:
        if self.bins is not None:
            return super().positions(start, stop)
        first, *others = self._parts
        sites = first.positions(start, stop)
        for other in others:
            theirs = other.positions(start, stop)
            if not np.array_equal(sites, theirs):
                site = np.setxor1d(sites, theirs)[0]
                has, lacks = (first, other) if site in sites else (other, first)
                raise InputError(
                    f"{has.origin} has a site at base {site + 1:,} of {self.name}, and {lacks.origin} has "
                    "none. List the same sites in every track, with NA where a value is missing."
                )
        return sites

    def release(self, before: int) -> None:
        for part, low, _ in self._ranges(before, before):
            part.release(low)

    def fingerprint(self) -> str:
        return combined(*(part.fingerprint() for part in self._parts), self._offsets)

    def portable(self, start: int, stop: int) -> Source:
        self.reach(stop)
        sent = copy.copy(self)
        sent._parts = [part.portable(low, high) for part, low, high in self._ranges(start, stop)]
        return sent


def _common_bins(parts: Sequence[Source]) -> tuple[Bins | None, list[int]]:
    """The bins of all the parts together, and where among them each part begins."""
    lead = parts[0].bins
    for part in parts[1:]:
        if _grid(part.bins) != _grid(lead):
            raise InputError(
                f"{parts[0].origin} has {_describe(lead)} on {parts[0].name}, but {part.origin} has "
                f"{_describe(part.bins)}. Tracks observed at once must share their bins: "
                "give --bin-size for those that do not state one, or bin them alike."
            )
    if lead is None:
        return None, [0] * len(parts)
    firsts = [part.bins.first for part in parts if part.bins]
    return Bins(min(firsts), lead.step), [(first - min(firsts)) // lead.step for first in firsts]


def _grid(bins: Bins | None) -> tuple[int, int] | None:
    return None if bins is None else (bins.step, bins.first % bins.step)


def _describe(bins: Bins | None) -> str:
    return "uneven sites" if bins is None else f"bins of {bins.step:,} from base {bins.first + 1:,}"


class StackedInput(Input):
    """Sequences pair by name, in the order of the first input that has names. Lone arrays pair with any."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._inputs = list(inputs)
        self.origin = " + ".join(part.origin for part in inputs)
        self.bare = all(part.bare for part in inputs)

    def sequences(self, *, pack: bool = False) -> Iterator[Source]:
        lead = next((part for part in self._inputs if not part.bare), self._inputs[0])
        place = self._inputs.index(lead)
        followers = [_Follower(part, lead) for index, part in enumerate(self._inputs) if index != place]
        for source in lead.sequences():
            parts = [follower.partner(source.name) for follower in followers]
            parts.insert(place, source)
            yield Stacked(parts, source.name)
        for follower in followers:
            follower.finish()

    def fingerprint(self) -> str | None:
        prints = [part.fingerprint() for part in self._inputs]
        return None if None in prints else combined(*prints)

    def digest(self) -> str | None:
        digests = [part.digest() for part in self._inputs]
        return None if None in digests else combined(*digests)

    def progress(self) -> float | None:
        return min((share for part in self._inputs if (share := part.progress()) is not None), default=None)


class _Follower:
    """Finds one input's sequences in another's order: in a single pass if the orders agree."""

    def __init__(self, own: Input, lead: Input) -> None:
        self._own, self._lead = own, lead
        self._sequences = own.sequences()
        self._unpaired: dict[str, None] = {}  # passed over, in order
        self._paired: set[str] = set()

    def partner(self, name: str) -> Source:
        if self._own.bare and self._paired:
            raise self._lacks(self._own, self._lead, name)
        if name in self._unpaired:
            if self._own.fingerprint() is None:
                raise InputError(
                    f"{self._own.origin} has {name!r} earlier than {self._lead.origin} does, and cannot be "
                    "read twice. Put the sequences in the same order, or name a file."
                )
            self._sequences, self._unpaired = self._own.sequences(), {}
        for source in self._sequences:
            if source.name == name or self._own.bare:
                self._paired.add(source.name)
                return source
            if source.name not in self._paired:
                self._unpaired[source.name] = None
        raise self._lacks(self._own, self._lead, name)

    def finish(self) -> None:
        for name in [*self._unpaired, *(source.name for source in self._sequences)]:
            if name not in self._paired:
                raise self._lacks(self._lead, self._own, name)

    @staticmethod
    def _lacks(lacks: Input, has: Input, name: str) -> InputError:
        return InputError(
            f"{has.origin} has a sequence {name!r}, and {lacks.origin} has none of that name. "
            "Name the sequences alike in every track, or choose those that all have with --sequence."
        )
