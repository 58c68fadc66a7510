"""One sequence's observations as CSV or TSV: a header, then a row per position."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamvit.io.sinks.text import TextSink, encode

BYTES_PER_CELL = 64  # as a Python object


class CsvSink(TextSink):
    delimiter = ","

    def _begin(self, fresh: bool) -> None:
        self._only_one_sequence("a table")
        self._no_coordinates("a table")

    def _append(self, block: np.ndarray, position: int) -> None:
        block = block.reshape(len(block), -1)
        width = block.shape[1]
        if position == 0:
            self._write_header(width)
        step = max(1, self._buffer_size // (BYTES_PER_CELL * width))
        for first in range(0, len(block), step):
            rows = block[first : first + step]
            plain = {"S": str, "b": np.uint8}.get(rows.dtype.kind, rows.dtype)
            self._write_rows(rows.astype(plain, copy=False).tolist())

    def _end(self, attributes: Mapping[str, Any]) -> None:
        if self._state["position"] == 0:
            self._write_header(1)

    def _write_header(self, width: int) -> None:
        numbered = ["value"] if width == 1 else [f"value{i + 1}" for i in range(width)]
        self._write_rows([self._source.columns or numbered])

    def _write_rows(self, rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=self.delimiter, lineterminator="\n").writerows(rows)
        self._write(encode(text.getvalue()))


class TsvSink(CsvSink):
    delimiter = "\t"
