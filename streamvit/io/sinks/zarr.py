"""A zarr store, written in place. A manifest lists each file with its checksum."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from streamvit.io import durable, layout
from streamvit.io.sinks.arrays import SITE_DTYPE, ArraySink
from streamvit.io.sinks.chunker import Chunker
from streamvit.io.sinks.zarr_format import METADATA, ArrayFormat, group_metadata

MOST_UNSYNCED = 1024  # files and folders, so that a commit never has long to wait
PARTS = ("values", "sites")  # the arrays that a sequence may have


class ZarrSink(ArraySink):
    """Paths and coordinates are compressed. Observations are not, so that they can be mapped."""

    def _open(self) -> None:
        super()._open()
        self._root = self._path("result")
        self._manifest = self._file("manifest")
        self._tails = {part: self._file(f"{part}.tail") for part in PARTS}
        self._chunkers: dict[str, Chunker] = {}
        self._unsynced: set[Path] = set()
        kept = {Path()}
        for name, size, checksum in self._manifest.records():
            durable.verify(self._root / name, size, checksum)
            if (self._root / name).stat().st_size > size:
                raise durable.damaged(self._root / name)
            kept.update([Path(name), *Path(name).parents])
        self._root.mkdir(exist_ok=True)
        self._prune(Path(), kept)

    def _prune(self, folder: Path, kept: set[Path]) -> None:
        """Remove what was written after the token."""
        for child in map(folder.joinpath, os.listdir(self._root / folder)):
            if child not in kept:
                durable.remove(self._root / child)
                self._unsynced.add(self._root / folder)
            elif (self._root / child).is_dir():
                self._prune(child, kept)

    def _begin(self, fresh: bool) -> None:
        super()._begin(fresh)
        key = layout.key_of(self._source.name)
        self._folders = {
            "values": Path("" if self._content.bare else key),
            "sites": Path(layout.sites_key(key)),
        }
        if fresh:
            self._state.update(chunks=dict.fromkeys(PARTS, 0), held=dict.fromkeys(PARTS, 0))
            if not self._content.bare and (self._root / key).exists():
                raise self._refuse(
                    f"this disk cannot tell the name {self._source.name!r} from an earlier sequence's",
                    "Write HDF5, or rename one of them",
                )

    def _write(self, data: np.ndarray) -> None:
        self._chunker("values").add(data)

    def _write_sites(self, data: np.ndarray) -> None:
        self._chunker("sites").add(data)

    def _end_array(self, entry: dict[str, Any]) -> None:
        self._complete("values", self._model | entry["attributes"])
        if "sites" in entry["attributes"]:
            self._complete("sites", {})
            if not self._state.get("has_sites"):
                self._put(Path(layout.SITES, METADATA), group_metadata({}))
                self._state["has_sites"] = True

    def _save(self) -> None:
        for part, chunker in self._chunkers.items():
            self._state["held"][part] = chunker.save()
        self._sync_files()

    def _finish(self) -> Path:
        if not (self._content.bare and self._names):
            durable.write_file(self._root / METADATA, group_metadata(self._root_attributes()))
            durable.sync_all([self._root / METADATA, self._root])
        return self._root

    def _format(self, part: str) -> ArrayFormat:
        if part == "sites":
            return ArrayFormat(SITE_DTYPE, (), compressed=True)
        return ArrayFormat(*self._form(), compressed=self._content.kind == "path")

    def _chunker(self, part: str) -> Chunker:
        if part not in self._chunkers:
            array, emit = self._format(part), functools.partial(self._put_chunk, part)
            size = array.chunk_rows * array.row_size
            self._chunkers[part] = Chunker(size, emit, self._tails[part], self._state["held"][part])
        return self._chunkers[part]

    def _complete(self, part: str, attributes: dict[str, Any]) -> None:
        chunker = self._chunker(part)
        if len(chunker.rest) and self._state["chunks"][part]:
            chunker.pad()
        elif len(chunker.rest):
            self._put_chunk(part, chunker.rest)
        del self._chunkers[part]
        self._put(
            self._folders[part] / METADATA, self._format(part).metadata(self._state["position"], attributes)
        )

    def _put_chunk(self, part: str, chunk: np.ndarray) -> None:
        array = self._format(part)
        self._put(self._folders[part] / array.chunk_name(self._state["chunks"][part]), *array.encode(chunk))
        self._state["chunks"][part] += 1

    def _put(self, name: Path, *pieces: Any) -> None:
        path = self._root / name
        if path.parent not in self._unsynced:
            path.parent.mkdir(parents=True, exist_ok=True)
        durable.write_file(path, *pieces)
        checksum = functools.reduce(lambda so_far, piece: crc32(piece, so_far), pieces, 0)
        self._manifest.append_record([str(name), sum(map(len, pieces)), checksum])
        self._unsynced.update([path, *(self._root / folder for folder in name.parents)])
        if len(self._unsynced) > MOST_UNSYNCED:
            self._sync_files()

    def _sync_files(self) -> None:
        durable.sync_all(self._unsynced)
        self._unsynced.clear()
