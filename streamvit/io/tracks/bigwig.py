"""bigWig files, a window at a time through pyBigWig."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamvit.errors import InputError, require
from streamvit.io.source import ReadOptions
from streamvit.io.tracks.grid import find_step
from streamvit.io.tracks.intervals import Intervals, Track, in_order

_WINDOW = 1 << 17  # bases. Each interval in a window is a Python tuple for a moment


@contextlib.contextmanager
def open_bigwig(path: Path, options: ReadOptions) -> Iterator[Track]:
    library = require("pyBigWig", "genomics", "Reading bigWig")
    _check_whole(path)
    with _reading(path):
        file = library.open(str(path.absolute()))  # so that no name is taken for a URL
    with contextlib.closing(file):
        with _reading(path):
            sizes = file.chroms()

        def records(names: Iterable[str], per_base: bool) -> Iterator[Intervals]:
            windows = _bases if per_base else _intervals
            with _reading(path):
                for name in names:
                    yield from windows(file, name, sizes[name])

        # The bin size is the whole file's, whichever chromosomes are asked for.
        step = options.bin_size or find_step(in_order(records(sizes, False), str(path)))[0]
        names = [name for name in sizes if not options.sequences or name in options.sequences]
        yield Track(records(names, step == 1 and not options.sites), bin_size=step, sizes=sizes)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, SystemError, UnicodeError) as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is not a whole bigWig file. Copy or make it again.")


def _check_whole(path: Path) -> None:
    """libBigWig can crash on a file that is cut short. From version 4 a whole one ends as it begins."""
    with path.open("rb") as file:
        head = file.read(64)
        file.seek(-4, os.SEEK_END)
        if len(head) < 64 or (head[4] >= 4 and file.read() != head[:4]):
            raise _damaged(path)


def _windows(size: int) -> Iterator[tuple[int, int]]:
    return itertools.pairwise([*range(0, size, _WINDOW), size])


def _intervals(file: Any, name: str, size: int) -> Iterator[Intervals]:
    for start, stop in _windows(size):
        found = np.array(list(file.intervals(name, start, stop) or ()), "i8,i8,f8")
        found = found[found["f0"] >= start]  # the rest came with an earlier window
        if len(found):
            yield Intervals(name, found["f2"], found["f0"], found["f1"], None)


def _bases(file: Any, name: str, size: int) -> Iterator[Intervals]:
    """The same one base at a time, which needs no tuples."""
    for start, stop in _windows(size):
        values = np.asarray(file.values(name, start, stop, numpy=True), np.float64)
        covered = np.flatnonzero(~np.isnan(values))
        if len(covered):
            yield Intervals(name, values[covered], start + covered, start + 1 + covered, None)
