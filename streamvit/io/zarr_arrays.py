"""Zarr arrays and groups, formats 2 and 3."""

import functools
import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
import zarr
from zarr.storage import LocalStore

from streamvit.errors import InputError
from streamvit.io import layout
from streamvit.io.arrays import check_array
from streamvit.io.chunks import ChunkedSource, Decoder, Extent, inflate
from streamvit.io.source import ReadOptions, Source
from streamvit.io.stores import Store, described
from streamvit.io.tiles import SlicedSource, TileCache, TiledSource
from streamvit.io.windows import window

_ABSENT = 2**64 - 1  # in a shard's index


def _check_crc(data: np.ndarray) -> np.ndarray:
    if len(data) < 4 or google_crc32c.value(data[:-4]) != int.from_bytes(data[-4:].tobytes(), "little"):
        raise ValueError("its checksum does not match")
    return data[:-4]


def _unblosc(data: np.ndarray) -> Any:
    # Blosc trusts the size in its header, and would read past the end of a chunk that was cut.
    if len(data) < 16 or int.from_bytes(data[12:16].tobytes(), "little") > len(data):
        raise ValueError("it is cut short")
    return numcodecs.Blosc().decode(data)


_DECODERS: dict[str, Decoder] = {
    "blosc": _unblosc,
    "crc32c": _check_crc,
    "gzip": inflate,
    "zlib": inflate,
    "zstd": numcodecs.Zstd().decode,
}


@functools.lru_cache(maxsize=8)
def _shard_index(path: str, count: int, at_end: bool, size: int, changed: int) -> np.ndarray:
    """Offsets and sizes. `changed` is there to keep a rewritten shard out of the cache."""
    length = 16 * count + 4
    if size < length:
        raise ValueError(f"{path} is cut short")
    return _check_crc(window(path, size - length if at_end else 0, length)).copy().view("<u8").reshape(-1, 2)


@dataclass(frozen=True)
class _Files:
    """Finds chunks in an array's folder, each in a file of its own or several in a shard."""

    folder: str
    metadata: Any
    per_shard: tuple[int, int] | None = None
    index_at_end: bool = True

    def __call__(self, row: int, column: int) -> Extent | None:
        rows, columns = self.per_shard or (1, 1)
        place = (row // rows, column // columns)[: len(self.metadata.shape)]
        path = os.path.join(self.folder, self.metadata.encode_chunk_key(place))
        try:
            status = os.stat(path)
        except FileNotFoundError:
            if os.path.islink(path) or not os.path.isdir(self.folder):  # lost, not left out
                raise
            return None
        if self.per_shard is None:
            return Extent(path, 0, status.st_size)
        index = _shard_index(path, rows * columns, self.index_at_end, status.st_size, status.st_ctime_ns)
        offset, size = map(int, index[row % rows * columns + column % columns])
        return None if offset == _ABSENT else Extent(path, offset, size)


def _direct(array: Any, folder: str) -> tuple[np.dtype, _Files, list[Decoder]] | None:
    """The stored dtype, the files and the decoders, if the array's encoding is a simple one."""
    metadata, dtype = array.metadata, np.dtype(array.dtype)
    files = _Files(folder, metadata)
    if metadata.zarr_format == 2:
        if metadata.filters or (metadata.order != "C" and array.ndim > 1):
            return None
        names = [metadata.compressor.codec_id] if metadata.compressor else []
    else:
        codecs = [codec.to_dict() for codec in metadata.codecs]
        if [codec["name"] for codec in codecs] == ["sharding_indexed"]:
            shard = codecs[0]["configuration"]
            codecs, index = shard["codecs"], shard["index_codecs"]
            if [codec["name"] for codec in index] != ["bytes", "crc32c"] or _byte_order(index[0]) != "<":
                return None
            counts = [whole // part for whole, part in zip(array.shards, array.chunks, strict=True)]
            files = _Files(
                folder, metadata, (counts[0], math.prod(counts[1:])), shard["index_location"] == "end"
            )
        if codecs[0]["name"] != "bytes":
            return None
        dtype, names = dtype.newbyteorder(_byte_order(codecs[0])), [codec["name"] for codec in codecs[1:]]
    if not set(names) <= _DECODERS.keys():
        return None
    return dtype, files, [_DECODERS[name] for name in reversed(names)]


def _byte_order(codec: dict[str, Any]) -> Any:
    return ">" if codec.get("configuration", {}).get("endian") == "big" else "<"


def _folder_of(array: Any) -> str | None:
    local = isinstance(array.store, LocalStore)
    return os.path.abspath(os.path.join(array.store.root, array.path)) if local else None


def _values(array: Any, what: str, options: ReadOptions) -> TiledSource:
    check_array(array.shape, np.dtype(array.dtype), what)
    folder = _folder_of(array)
    source: TiledSource
    if folder is not None and (direct := _direct(array, folder)):
        dtype, files, decoders = direct
        fill = np.zeros((), dtype) if array.fill_value is None else array.fill_value
        if layout.is_ours(array.attrs, what):  # we write every chunk
            fill = None
        source = ChunkedSource(what, array.shape, dtype, array.chunks, options, files, decoders, fill)
    else:
        source = SlicedSource(what, array if folder is None else _open(folder), array.chunks, options)
        source.check_chunk_size()
    source.files = folder
    return source


def zarr_source(array: Any, options: ReadOptions, what: str = "", cache: TileCache | None = None) -> Source:
    """The source for a zarr.Array."""
    folder = _folder_of(array)
    what = what or folder or "The zarr array"

    def sites(key: str) -> TiledSource:
        if folder is None:
            return _values(zarr.open_array(array.store, path=key, mode="r"), what, options)
        top = folder if os.path.isdir(os.path.join(folder, key)) else os.path.dirname(folder)
        return _values(_open(os.path.join(top, key)), f"{what}, sites", options)

    values = _values(array, what, options)
    values.origin = folder or ""
    values.name = array.path or Path(folder or values.name).stem
    return described(values, array.attrs, what, sites, cache)


def _open(folder: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # they advise whoever wrote the store
            return zarr.open(LocalStore(folder, read_only=True), mode="r")
    except Exception as error:  # malformed metadata raises all sorts
        raise InputError(
            f"{folder} cannot be opened as zarr ({error}).\nCheck the path, or copy or write the store again."
        ) from error


def is_zarr(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in ("zarr.json", ".zarray", ".zgroup"))


class ZarrStore(Store):
    """A zarr array or group in a folder."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        root = _open(path)
        self.bare = isinstance(root, zarr.Array)
        super().__init__(path, options)
        self._keys = {self.stem: ""} if self.bare else self.listed(root.attrs, lambda: self._arrays(""))

    def _arrays(self, group: str) -> Iterator[str]:
        for name in os.listdir(os.path.join(self.path, group)):
            if is_zarr(folder := os.path.join(self.path, group, name)):
                key = group + name
                yield from [key] if isinstance(_open(folder), zarr.Array) else self._arrays(key + "/")

    def open(self, key: str, what: str) -> Source:
        array = _open(os.path.join(self.path, key))
        if not isinstance(array, zarr.Array):
            raise InputError(f"{what} is a group where an array is listed. Write the store again.")
        return zarr_source(array, self.options, what, self.cache)
