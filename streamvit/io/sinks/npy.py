"""One sequence as a NumPy file."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from streamvit.io.sinks.arrays import ArraySink

HEADER_SIZE = 128  # numpy pads its header to this for any plain dtype in one or two dimensions


class NpySink(ArraySink):
    def _open(self) -> None:
        super()._open()
        self._data = self._file("result", HEADER_SIZE)

    def _begin(self, fresh: bool) -> None:
        self._only_one_sequence("a .npy file")
        super()._begin(fresh)
        if self._content.kind == "observations":
            self._no_coordinates("a .npy file")

    def _write(self, data: np.ndarray) -> None:
        self._data.append(data)

    def _write_sites(self, data: np.ndarray) -> None:
        """A .npy file has room only for the values."""

    def _end_array(self, entry: dict[str, Any]) -> None:
        """The header lies outside the checksum, so `_finish` writes it every time."""

    def _finish(self) -> Path:
        entry = next(self._catalog.records(), None)
        if entry is None:
            raise self._refuse("the input has no sequence, and a .npy file holds one", "Check the input")
        header = io.BytesIO()
        fields = {"descr": entry["dtype"], "fortran_order": False, "shape": tuple(entry["shape"])}
        np.lib.format.write_array_header_1_0(header, fields)
        self._data.write_header(header.getvalue())
        return self._data.path
