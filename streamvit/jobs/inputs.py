"""From what a caller names or holds to one Input."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from streamvit.errors import InputError
from streamvit.io.fingerprints import combined
from streamvit.io.opening import open_input
from streamvit.io.source import Input, ReadOptions, Source
from streamvit.io.tracks import stack
from streamvit.model import HMM
from streamvit.resources import Resources

# Paths of tracks that are observed at once, or something already open.
Observed = Sequence[Path | str] | Source | Input


class OneSource(Input):
    """A source as an input of its own, whose array outputs are bare."""

    bare = True

    def __init__(self, source: Source) -> None:
        self._source, self.origin = source, source.origin
        self._fingerprint: str | None = None

    def sequences(self, *, pack: bool = False) -> Iterator[Source]:
        yield self._source

    def fingerprint(self) -> str:
        source = self._source
        # An array that no file stands behind is known only by reading all of it, so that is done once.
        if self._fingerprint is None or os.path.isfile(self.origin) or os.path.isdir(self.origin):
            lengths = None if source.lengths is None else source.lengths.tobytes()
            self._fingerprint = combined(
                source.fingerprint(), source.name, source.bins, source.columns, lengths
            )
        return self._fingerprint


def open_tracks(
    observed: Observed,
    read: ReadOptions,
    resources: Resources,
    *,
    model: HMM | None = None,
    exposure: Path | None = None,
    scratch: Path | None = None,
) -> Input:
    """Open the tracks side by side, the exposure last, within the resources' share for reading."""
    if isinstance(observed, Source):
        return OneSource(observed)
    if isinstance(observed, Input):
        return observed
    paths = [*observed, *([exposure] if exposure else [])]
    if sum(str(path) == "-" for path in paths) > 1:
        raise InputError("Standard input (-) is named twice.\nIt can be only one of the tracks.")
    alphabet = getattr(model.emissions, "alphabet", None) if model else None
    options = dataclasses.replace(
        read,
        memory=resources.io_memory // len(paths),
        threads=resources.threads,
        scratch=scratch or read.scratch,
        words=alphabet if isinstance(alphabet, tuple) else read.words,
        sites=read.sites or (model is not None and model.distance is not None),
    )
    return stack([open_input(path, options) for path in paths])


def files_read(observed: Observed, *others: Path | None) -> list[Path]:
    """What an output must not replace."""
    named = [observed.origin] if isinstance(observed, Source | Input) else observed
    return [Path(path) for path in (*named, *others) if path and str(path) != "-"]


def reading_identity(read: ReadOptions) -> dict[str, str]:
    """The options for reading that shape a result."""
    sizes = read.chrom_sizes
    return {
        "choice of sequences": repr(sorted(set(read.sequences))),
        "bin size": repr(read.bin_size),
        "meaning of gaps": repr(read.gaps),
        "choice of columns": repr(tuple(read.columns)),
        "use of sites": repr(read.sites),
        "file of chromosome sizes": combined(sizes.read_bytes()) if sizes and sizes.is_file() else "",
    }
