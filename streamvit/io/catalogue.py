"""An input as a mapping from names to sequences, and what the options say about any sequence."""

import dataclasses
import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

from streamvit.errors import InputError
from streamvit.io.arrays import describe_like
from streamvit.io.fingerprints import spans
from streamvit.io.placed import Placed
from streamvit.io.source import Bins, Input, ReadOptions, Source
from streamvit.io.spool import Spool, Spooled


class NoSuchSequence(InputError, KeyError):
    """A name that the input does not have."""

    __str__ = InputError.__str__


def check_found(missing: Collection[str], names: Iterable[str], origin: str) -> None:
    """Refuse names that were asked for and not found."""
    if missing:
        known = list(islice(names, 9))
        listing = f" It has {', '.join(known[:8])}{' and more' * (len(known) > 8)}." if known else ""
        raise NoSuchSequence(
            f"{origin} has no sequence named {', '.join(map(repr, sorted(missing)))}.{listing}\n"
            "Check the spelling."
        )


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts chr2 before chr10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]{1,100})", name))], name


class Placer:
    """Applies the options to sequences that say nothing of where they lie, as FASTA and arrays do."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._sizes: Mapping[str, int] = {}
        if options.chrom_sizes is not None:
            from streamvit.io.tracks.sizes import read_sizes

            self._sizes = read_sizes(options.chrom_sizes)

    def __call__(self, source: Source) -> Source:
        if self._options.columns and self._options.columns != source.columns:
            raise InputError(
                f"{source.origin} is not a table, so its columns cannot be chosen. Leave them out."
            )
        if self._options.bin_size and source.bins == Bins():
            source.bins = Bins(step=self._options.bin_size)
        if source.name in self._sizes and source.bins is not None and source.bins.limit is None:
            source.bins = dataclasses.replace(source.bins, limit=self._sizes[source.name])
        return source


class Indexed(Input):
    """An input that may be able to reach its sequences without reading through the others."""

    @abstractmethod
    def index(self) -> Mapping[str, Source] | None:
        """Sources that can be read again and again, in order. None if the input only goes forward."""

    def sequences(self, *, pack: bool = False) -> Iterator[Source]:
        return iter((self.index() or {}).values())


class Catalogue(Input, Mapping[str, Source]):
    """Any input, with its sequences by name. They can be read in any order, any number of times.

    A forward-only input is read through and spooled: for the first name only that sequence, and for a
    second all of them, so that neither one chromosome nor every contig costs more than it should.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, inner: Input, options: ReadOptions) -> None:
        self.origin, self.bare = inner.origin, inner.bare
        self._inner, self._scratch = inner, options.scratch
        self._sources: Mapping[str, Source | None] | None = None
        self._spooled_one = False

    def sequences(self, *, pack: bool = False) -> Iterator[Source]:
        if self._sources is not None and self.fingerprint() is None:  # the pipe has been used up
            return iter(self.values())
        return self._inner.sequences(pack=pack)

    def fingerprint(self) -> str | None:
        return self._inner.fingerprint()

    def progress(self) -> float | None:
        return self._inner.progress()

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<the sequences of {self.origin}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self._known())

    def __len__(self) -> int:
        return len(self._known())

    def __contains__(self, name: object) -> bool:
        return name in self._known()

    def __getitem__(self, name: str) -> Source:
        if name not in self._known(name):
            check_found([name], self, self.origin)
        source = self._known()[name]
        if source is None:
            self._sources = self._spool(None if self._spooled_one else {name})
            return self[name]
        return source

    def _known(self, *wanted: str) -> Mapping[str, Source | None]:
        if self._sources is None and isinstance(self._inner, Indexed):
            self._sources = self._inner.index()
        if self._sources is None:
            self._sources = self._spool(None if self.fingerprint() is None else wanted)
        return self._sources

    def _spool(self, wanted: Collection[str] | None) -> dict[str, Source | None]:
        values, sites = Spool(self._scratch), Spool(self._scratch)
        sources = {
            source.name: _kept(source, values, sites) if wanted is None or source.name in wanted else None
            for source in self._inner.sequences()
        }
        self._spooled_one = any(source is not None for source in sources.values())
        return sources


def _kept(source: Source, value_spool: Spool, site_spool: Spool) -> Source:
    values, sites = Spooled(value_spool), Spooled(site_spool)
    values.write(0, source.read(0, 0))
    for start, stop in spans(source):
        values.write(start, source.read(start, stop))
        if source.bins is None:
            sites.write(start, source.positions(start, stop))
        source.release(stop)
    describe_like(values, source)
    return Placed(values, sites) if source.bins is None else values
