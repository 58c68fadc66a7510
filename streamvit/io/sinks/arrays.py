"""What zarr, HDF5 and .npy share: each sequence's dtype, shape and attributes, and a catalog of them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamvit.io import layout
from streamvit.io.sinks.base import Sink
from streamvit.io.sinks.chunker import bytes_of

SITE_DTYPE = np.dtype("<i8")


class ArraySink(Sink):
    """A sink with an array per sequence. A pack is one array.

    A finished sequence is an *entry*: its `name`, `dtype`, `shape` and `attributes`.
    """

    def _open(self) -> None:
        self._catalog = self._file("catalog")
        self._names = dict.fromkeys(entry["name"] for entry in self._catalog.records())
        content = self._content
        self._model = layout.model_attributes(content.kind, content.states, content.labels, content.colors)

    def _begin(self, fresh: bool) -> None:
        if self._content.bare:
            self._only_one_sequence("a bare array")
        self._new_name(self._names)
        if fresh:
            self._state["form"] = None

    def _append(self, block: np.ndarray, position: int) -> None:
        dtype, row = self._form(block)
        assert block.shape[1:] == row and (
            self._content.kind != "observations" or np.can_cast(block.dtype, dtype)
        )
        sites = self._source.bins is None
        direct = block.dtype == dtype and block.flags.c_contiguous and not sites
        step = (
            len(block) if direct else max(1, self._buffer_size // max(block[:1].nbytes, SITE_DTYPE.itemsize))
        )
        for first in range(0, len(block), step):
            piece = block[first : first + step]
            self._write(bytes_of(piece.astype(dtype, copy=False)))
            if sites:
                coordinates = self._source.positions(position + first, position + first + len(piece))
                self._write_sites(bytes_of(coordinates.astype(SITE_DTYPE, copy=False)))

    def _end(self, attributes: Mapping[str, Any]) -> None:
        dtype, row = self._form()
        placed = layout.source_attributes(self._source, self._content.kind == "observations")
        entry = {
            "name": self._source.name,
            "dtype": dtype.str,
            "shape": [self._state["position"], *row],
            "attributes": placed | dict(attributes),
        }
        self._end_array(entry)
        self._catalog.append_record(entry)
        self._names[self._source.name] = None

    @abstractmethod
    def _write(self, data: np.ndarray) -> None:
        """The next whole rows of the array, as bytes."""

    @abstractmethod
    def _write_sites(self, data: np.ndarray) -> None:
        """Their coordinates, if they are uneven sites."""

    @abstractmethod
    def _end_array(self, entry: dict[str, Any]) -> None: ...

    def _form(self, block: np.ndarray | None = None) -> tuple[np.dtype, tuple[int, ...]]:
        """The stored dtype and the shape of a row. Observations have those of their first block."""
        if self._state["form"] is None:
            if self._content.kind == "path":
                dtype, row = self._content.path_dtype, []
            elif self._content.kind == "probabilities":
                dtype, row = np.dtype(np.float32), [len(self._content.states)]
            else:
                sample = self._source.read(0, 0) if block is None else block
                dtype, row = sample.dtype, list(sample.shape[1:])
            if dtype.kind not in "biufSU" or 0 in row:
                raise self._refuse(
                    f"{self._source.name} has dtype {dtype} and rows of shape {tuple(row)}",
                    "Give real numbers or letters, in one column or more",
                )
            self._state["form"] = [dtype.newbyteorder("<").str, row]
        return np.dtype(self._state["form"][0]), tuple(self._state["form"][1])

    def _root_attributes(self) -> dict[str, Any]:
        attributes = self._model | layout.root_attributes(list(self._names), self._content.bare)
        scores = [entry["attributes"].get("log_prob") for entry in self._catalog.records()]
        return attributes | ({"log_prob": sum(scores)} if scores and None not in scores else {})
