"""Two ways to tell that an input has changed: by its files' status, and by its content."""

import os
from collections.abc import Iterator

import numpy as np
import xxhash

from streamvit.io.compression import is_pipe, unreadable
from streamvit.io.source import Source

_BLOCK_BYTES = 4 << 20


def stamp(path: str | os.PathLike[str]) -> str | None:
    """Text that changes when a file, or any file in a folder, is written or replaced. None for a pipe.

    No program can set ctime back. The device's number is left out, since it differs between nodes.
    """
    if is_pipe(path):
        return None
    try:
        # A sum needs no order, and so no list of the files.
        total = sum(
            xxhash.xxh3_128_intdigest(
                ascii((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)).encode()
            )
            for name, s in (_files(path, "") if os.path.isdir(path) else [("", os.stat(path))])
        )
    except OSError as error:
        raise unreadable(error.filename or path, error) from error
    return f"{total % (1 << 128):032x}"


def _files(folder: str | os.PathLike[str], prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _files(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry.stat()


def combined(*parts: object) -> str:
    """One fingerprint from several, or from any values that `repr` describes in full."""
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())


def spans(source: Source) -> Iterator[tuple[int, int]]:
    """Ranges of a few megabytes that cover a source."""
    rows = max(1, _BLOCK_BYTES // max(8, source.read(0, 1).nbytes))
    start = 0
    while (stop := source.reach(start + rows)) > start:
        yield start, stop
        start = stop


def content_hash(source: Source, *, release: bool = False) -> str:
    """A hash of the observations, their coordinates and their columns' names."""
    digest = xxhash.xxh3_128()
    for start, stop in spans(source):
        block = source.read(start, stop)
        digest.update(f"{block.dtype.str}{block.shape}".encode())
        digest.update(block.reshape(-1).view(np.uint8).data)
        if source.bins is None:
            digest.update(source.positions(start, stop).tobytes())
        if release:
            source.release(stop)
    if source.lengths is not None:
        digest.update(source.lengths.tobytes())
    return combined(digest.hexdigest(), source.bins, source.columns)
