"""HDF5 datasets and files."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamvit.errors import InputError, require
from streamvit.io import layout
from streamvit.io.arrays import check_array
from streamvit.io.chunks import ChunkedSource, Contiguous, Decoder, Extent, inflate
from streamvit.io.fingerprints import combined
from streamvit.io.source import ReadOptions, Source
from streamvit.io.stores import Store, described
from streamvit.io.tiles import SlicedSource, TileCache, TiledSource

h5py = require("h5py", "hdf5", "Reading HDF5")

_WORTH_LOCATING = 32 << 10  # HDF5's own loop is faster over smaller chunks, and needs no table of them


@contextlib.contextmanager
def _translated(what: str) -> Iterator[None]:
    try:
        yield
    except BlockingIOError as error:
        raise InputError(
            f"{what} is being written by another program. Wait until it has finished."
        ) from error
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{what} cannot be read as HDF5 ({error}).\nCopy it or write it again.") from error


def _open(path: str) -> Any:
    """The file, which closes when the last of its objects goes."""
    try:
        return h5py.File(path, "r")
    except BlockingIOError:
        raise
    except OSError:  # some cluster mounts have no locks
        return h5py.File(path, "r", locking=False)


def _filters(dataset: Any, what: str) -> list[int]:
    """The dataset's filters, in the order of writing, with any plugin that they need loaded."""
    properties = dataset.id.get_create_plist()
    filters = [properties.get_filter(i)[0] for i in range(properties.get_nfilters())]
    if not all(map(h5py.h5z.filter_avail, filters)):
        require("hdf5plugin", "hdf5", f"The compression of {what}")
    return filters


class _Reopening:
    """A dataset that pickles as its path."""

    def __init__(self, path: str, name: str) -> None:
        self._place = (path, name)
        with _translated(path):
            self._dataset = _open(path)[name]
        _filters(self._dataset, path)
        self.shape, self.dtype = self._dataset.shape, self._dataset.dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reopening, self._place

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._dataset[rows]


class _ChunkTable:
    """Where each chunk lies. HDF5 can tell for one chunk only by going through them all."""

    def __init__(self, dataset: Any, path: str) -> None:
        self._path = path
        height, width = dataset.chunks[0], math.prod(dataset.chunks[1:])
        grid = (-(-dataset.shape[0] // height), -(-math.prod(dataset.shape[1:]) // width))
        self._extents = np.zeros((*grid, 2), np.int64)
        self.regular = True  # whether every chunk went through every filter

        def note(chunk: Any) -> None:
            place = chunk.chunk_offset
            self._extents[place[0] // height, sum(place[1:]) // width] = chunk.byte_offset, chunk.size
            self.regular &= not chunk.filter_mask

        dataset.id.chunk_iter(note)

    def __call__(self, row: int, column: int) -> Extent | None:
        offset, size = self._extents[row, column].tolist()
        return Extent(self._path, offset, size) if size else None


def _unshuffle(itemsize: int, data: np.ndarray) -> np.ndarray:
    import numcodecs

    return data if itemsize == 1 else numcodecs.Shuffle(itemsize).decode(data)


def _settled_path(dataset: Any) -> str | None:
    """The path of the one file that holds all of the dataset, if nothing of it can be waiting in memory."""
    file = dataset.file
    if file.mode != "r" or file.driver != "sec2" or dataset.is_virtual or dataset.external:
        return None
    path = os.path.abspath(file.filename)
    same = os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(file.id.get_vfd_handle()))
    return path if same and dataset.name else None


def _direct(
    dataset: Any, path: str, filters: list[int], what: str, options: ReadOptions
) -> TiledSource | None:
    """A source that reads the file without HDF5, if the dataset's encoding is a simple one."""
    shape, dtype, chunks = dataset.shape, dataset.dtype, dataset.chunks
    if dataset.id.get_type() != h5py.h5t.py_create(dtype, logical=True) or not dataset.id.get_storage_size():
        return None
    if chunks is None:
        offset = dataset.id.get_offset()
        locate = Contiguous(path, offset, dataset.nbytes)
        return None if offset is None else ChunkedSource(what, shape, dtype, shape, options, locate)
    known: dict[int, Decoder] = {
        h5py.h5z.FILTER_DEFLATE: inflate,
        h5py.h5z.FILTER_SHUFFLE: functools.partial(_unshuffle, dtype.itemsize),
    }
    if (
        not set(filters) <= known.keys()
        or math.prod(chunks) * dtype.itemsize < _WORTH_LOCATING
        or dataset.file.userblock_size  # HDF5's versions differ on whether offsets count it
        or not hasattr(dataset.id, "chunk_iter")
        or not (table := _ChunkTable(dataset, path)).regular
    ):
        return None
    decoders = [known[number] for number in reversed(filters)]
    return ChunkedSource(what, shape, dtype, chunks, options, table, decoders, dataset.fillvalue)


def _values(dataset: Any, what: str, options: ReadOptions) -> TiledSource:
    check_array(dataset.shape or (), dataset.dtype, what)
    path, filters = _settled_path(dataset), _filters(dataset, what)
    source = _direct(dataset, path, filters, what, options) if path else None
    if source is None:
        chunks = dataset.chunks if filters else (1,)
        source = SlicedSource(what, _Reopening(path, dataset.name) if path else dataset, chunks, options)
        source.check_chunk_size()
    source.files = path
    return source


def hdf5_source(dataset: Any, options: ReadOptions, what: str = "", cache: TileCache | None = None) -> Source:
    """The source for an h5py.Dataset."""
    if not dataset:
        raise InputError("The HDF5 dataset's file has been closed. Keep it open during the call.")
    what = what or f"{dataset.file.filename}, {dataset.name}"
    with _translated(what):
        values = _values(dataset, what, options)
        values.origin = os.path.abspath(dataset.file.filename)
        values.name = str(dataset.name).lstrip("/")  # two datasets of one file must differ in fingerprint
        return described(
            values, dataset.attrs, what, lambda key: _values(dataset.file[key], what, options), cache
        )


def _datasets(group: Any, prefix: str, above: tuple[Any, ...]) -> Iterator[str]:
    for name in group:
        member = group[name]
        if isinstance(member, h5py.Dataset):
            yield prefix + name
        elif isinstance(member, h5py.Group) and member not in above:  # links can form a loop
            yield from _datasets(member, f"{prefix}{name}/", (*above, member))


class Hdf5Store(Store):
    """An HDF5 file. It is open only while something reads through HDF5."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, options)
        with _translated(path):
            file = _open(path)
            self.bare = layout.is_bare(file.attrs)
            self._keys = self.listed(file.attrs, lambda: _datasets(file, "", (file["/"],)))
        if self.bare:
            self._keys = dict(zip([self.stem], self._keys.values(), strict=False))

    def open(self, key: str, what: str) -> Source:
        with _translated(what):
            return hdf5_source(_open(self.path)[key], self.options, what, self.cache)

    def fingerprint(self) -> str | None:
        """Links and virtual datasets keep their data in other files, which count too."""
        total = super().fingerprint()
        with _translated(self.origin):
            file = _open(self.path)
            for key in () if layout.is_ours(file.attrs, self.origin) else self.selected().values():
                dataset = file[key]
                if dataset.is_virtual or dataset.external or dataset.file != file:
                    total = combined(total, self.open(key, f"{self.origin}, {key}").fingerprint())
        return total
