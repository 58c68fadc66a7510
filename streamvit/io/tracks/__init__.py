"""Signals along a genome, and tables: wig, bedGraph, bigWig, CSV, TSV and ChromHMM's binarised files."""

import re
from collections.abc import Sequence
from pathlib import Path

from streamvit.io.source import Input, ReadOptions

BIGWIG_MAGIC = (b"\x26\xfc\x8f\x88", b"\x88\x8f\xfc\x26")
_SUFFIX = re.compile(r"\.(wig|wiggle|bedgraph|bdg|bg|bed|bw|bigwig|csv|tsv|tab)(\.(gz|bgz|xz))?$", re.I)


def is_track(name: str, head: bytes) -> bool:
    """Whether a file is for `open_track`, given its name and its first bytes after decompression."""
    if head.startswith(BIGWIG_MAGIC) or _SUFFIX.search(name):
        return True
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    return bool(text) and b"\0" not in text and not text.startswith((b">", b";", b"@", b"{"))


def open_track(path: Path | str, options: ReadOptions) -> Input:
    """The sequences of a track or a table. `-` is standard input."""
    from streamvit.io.tracks.reading import TrackInput

    return TrackInput(path, options)


def stack(inputs: Sequence[Input]) -> Input:
    """Several inputs observed at once: their columns side by side, aligned by coordinates."""
    from streamvit.io.tracks.stacking import StackedInput

    return inputs[0] if len(inputs) == 1 else StackedInput(inputs)
