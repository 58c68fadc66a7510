"""A track or a table as an Input: pick its parser, and make a source of each chromosome's records."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamvit.errors import InputError
from streamvit.io.catalogue import check_found
from streamvit.io.compression import ByteStream, is_pipe, open_bytes, origin_of
from streamvit.io.fingerprints import combined, stamp
from streamvit.io.source import Input, ReadOptions, Source
from streamvit.io.streams import StreamSource
from streamvit.io.tracks import BIGWIG_MAGIC
from streamvit.io.tracks.chromhmm import is_binarised, read_binarised
from streamvit.io.tracks.grid import Grid, find_step
from streamvit.io.tracks.intervals import Intervals, Records, Track, in_order
from streamvit.io.tracks.sizes import read_sizes
from streamvit.io.tracks.text import Text, quoted

GAPS = ("missing", "zero")


class TrackInput(Input):
    """Each call of `sequences` reads the file from its beginning."""

    def __init__(self, path: Path | str, options: ReadOptions) -> None:
        if options.gaps not in (None, *GAPS):
            raise InputError(f"gaps is {options.gaps!r}. Choose {' or '.join(GAPS)}.")
        self._path, self._options = os.fspath(path), options
        self.origin = origin_of(path)
        self._sizes = read_sizes(options.chrom_sizes) if options.chrom_sizes else None
        self._meaning = combined(options.bin_size, options.gaps, options.columns, options.sites, self._sizes)
        self._stream: ByteStream | None = None
        self._piped = is_pipe(path)
        closing, track = self._begin()  # only the content tells whether the sequences have names
        self.bare = track.bare
        self._begun = (closing, track) if self._piped else None
        if not self._piped:
            closing.close()
            self._path = os.path.abspath(path)

    def fingerprint(self) -> str | None:
        file = stamp(self._path)
        return file and combined(file, self._meaning)

    def progress(self) -> float | None:
        return self._stream.progress() if self._stream else None

    @contextlib.contextmanager
    def _open(self) -> Iterator[Track]:
        with open_bytes(self._path, self._options.threads) as stream:
            if not stream.head.startswith(BIGWIG_MAGIC):
                self._stream = stream
                yield _parse(Text(stream), Path(self._path).name, self._options)
                return
            if stream.compressed or self._piped:
                raise InputError(
                    f"{self.origin} is a bigWig, which must be an uncompressed file. Save it as one."
                )
        from streamvit.io.tracks.bigwig import open_bigwig

        with open_bigwig(Path(self._path), self._options) as track:
            yield track

    def _begin(self) -> tuple[contextlib.ExitStack, Track]:
        """The file with its head parsed, and what closes it."""
        closing = contextlib.ExitStack()
        return closing, closing.enter_context(self._open())

    def sequences(self, *, pack: bool = False) -> Iterator[Source]:
        if self._piped and self._begun is None:
            raise InputError(f"{self.origin} can be read only once. Save it to a file, and name that.")
        (closing, track), self._begun = self._begun or self._begin(), None

        def all_records() -> Iterator[Records]:
            with closing:  # when the last source has done with it, which may be after this call
                yield from in_order(track.records, self.origin)

        records = all_records()
        step = self._options.bin_size or track.bin_size
        if step is None:
            step, records = find_step(records)
        fingerprint = self.fingerprint()
        wanted = set(self._options.sequences)
        names = []
        for name, parts in itertools.groupby(records, lambda part: part.name):
            names.append(name)
            if not wanted or name in wanted:
                source = self._source(track, parts, step, fingerprint)
                yield source
                source.abandon()
        check_found(wanted.difference(names), track.sizes or names, self.origin)
        if not names:
            raise InputError(f"{self.origin} has no observations. Check that it is the right file.")

    def _source(
        self, track: Track, parts: Iterator[Records], step: int, fingerprint: str | None
    ) -> StreamSource:
        first, options = next(parts), self._options
        records = itertools.chain([first], parts)
        grid = None
        if not (options.sites and isinstance(first, Intervals)):
            grid = Grid(self.origin, first, step, self._size(track, first.name), options.gaps == "zero")

        def bins(grid: Grid) -> Iterator[np.ndarray]:
            for block in grid.blocks(records):
                source.bins = grid.bins
                yield block

        source = StreamSource(
            first.name,
            bins(grid) if grid else ((p.values, p.starts) for p in records if isinstance(p, Intervals)),
            options,
            origin=self.origin,
            fingerprint=fingerprint,
            columns=track.columns,
            bins=grid.bins if grid else None,
        )
        return source

    def _size(self, track: Track, name: str) -> int | None:
        if self._sizes is None:
            return track.sizes[name] if track.sizes else None
        if name not in self._sizes:
            raise InputError(
                f"{self._options.chrom_sizes} has no length for {quoted(name)}, which {self.origin} has. "
                "Add it, or give the sizes of that genome."
            )
        return self._sizes[name]


def _parse(file: Text, name: str, options: ReadOptions) -> Track:
    """The other parsers are imported late because they bring the compiler."""
    name = re.sub(r"\.(gz|bgz|xz|bz2)$", "", name, flags=re.IGNORECASE)
    if is_binarised(file.head, name):
        return read_binarised(file)
    from streamvit.io.tracks.table import read_table
    from streamvit.io.tracks.wig import is_wig, read_wig

    if is_wig(file.head):
        return read_wig(file)
    stem, suffix = os.path.splitext(name)
    declared = any(line.startswith("track") and "type=bedgraph" in line.lower() for line in file.head)
    bedgraph = declared or suffix.lower() in (".bedgraph", ".bdg", ".bg", ".bed", ".wig")
    return read_table(file, "stdin" if name == "-" else stem, bedgraph, options)
