"""HDF5, which a kill can leave unreadable. So the values are spooled, and the file is made at the end."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamvit.errors import require
from streamvit.io import durable, layout
from streamvit.io.sinks.arrays import SITE_DTYPE, ArraySink

h5py = require("h5py", "hdf5", "Writing HDF5")


class Hdf5Sink(ArraySink):
    """Datasets are contiguous, so that readers can map them."""

    def _open(self) -> None:
        super()._open()
        self._values, self._sites = self._file("values"), self._file("sites")
        durable.remove(self._path("result"))

    def _write(self, data: np.ndarray) -> None:
        self._values.append(data)

    def _write_sites(self, data: np.ndarray) -> None:
        self._sites.append(data)

    def _end_array(self, entry: dict[str, Any]) -> None:
        if np.dtype(entry["dtype"]).kind == "U":
            raise self._refuse(
                f"{entry['name']} holds Unicode words, for which HDF5 has no array", "Write zarr"
            )

    def _finish(self) -> Path:
        path = self._path("result")
        with _Patient(path, "w+") as file:
            try:
                values, sites = self._lay_out(file)
            finally:
                if file.failure:
                    raise file.failure
            _scatter(self._values.pieces(), values, file.fileno())
            _scatter(self._sites.pieces(), sites, file.fileno())
        durable.sync(path)
        return path

    def _lay_out(self, file: io.FileIO) -> tuple[list[range], list[range]]:
        """Have the library write all but the data, and return where each array and its sites belong."""
        values, sites = [], []
        with h5py.File(file, "w", track_order=True) as root:
            root.attrs.update(_native(self._root_attributes()))
            for entry in self._catalog.records():
                key, attributes = layout.key_of(entry["name"]), entry["attributes"]
                values.append(_reserve(root, key, entry["shape"], entry["dtype"], self._model | attributes))
                if "sites" in attributes:
                    sites.append(_reserve(root, attributes["sites"], entry["shape"][:1], SITE_DTYPE, {}))
        return values, sites


class _Patient(io.FileIO):
    """A file that keeps its first failure for later: HDF5 cannot close a file after a write has failed."""

    failure: BaseException | None = None

    def write(self, data: Any) -> int:
        try:
            durable.write(self.fileno(), data, self.tell())
        except BaseException as error:
            self.failure = self.failure or error
        self.seek(len(data), io.SEEK_CUR)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except BaseException as error:
            self.failure = self.failure or error
            return 0


def _reserve(root: Any, key: str, shape: list[int], dtype: Any, attributes: dict[str, Any]) -> range:
    """Make a dataset without writing its values. Returns its bytes' place in the file."""
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    creation.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    # Tracking the order also lifts the limit of 64 KiB on an attribute.
    dataset = root.create_dataset(
        key, tuple(shape), dtype, dcpl=creation, track_order=True, track_times=False
    )
    dataset.attrs.update(_native(attributes))
    offset = dataset.id.get_offset() or 0
    return range(offset, offset + math.prod(shape) * dataset.dtype.itemsize)


def _native(attributes: dict[str, Any]) -> dict[str, Any]:
    def is_texts(value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(item, str) for item in value)

    return {
        name: np.array(value, h5py.string_dtype()) if is_texts(value) else value
        for name, value in attributes.items()
    }


def _scatter(pieces: Iterator[bytes], places: list[range], descriptor: int) -> None:
    """Deal a stream of bytes out to places that add up to its length."""
    waiting, place = iter(places), range(0)
    for data in pieces:
        piece = memoryview(data)
        while piece:
            place = place or next(waiting)
            size = min(len(piece), len(place))
            durable.write(descriptor, piece[:size], place.start)
            piece, place = piece[size:], place[size:]
