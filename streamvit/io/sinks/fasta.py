"""Letters as FASTA."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamvit.io.sinks.chunker import bytes_of
from streamvit.io.sinks.text import TextSink, encode

WIDTH = 60
OTHER_FORMATS = "Name an output that ends in .zarr, .h5, .npy or .csv"


class FastaSink(TextSink):
    def _begin(self, fresh: bool) -> None:
        name = self._source.name
        self._no_coordinates("FASTA")
        if name.split() != [name]:
            raise self._refuse(
                f"the name {name!r} is empty or has white space, where a FASTA name ends",
                "Rename it, or write zarr or HDF5",
            )
        if fresh:
            self._write(encode(f">{name}\n"))

    def _append(self, block: np.ndarray, position: int) -> None:
        if block.dtype != "S1" or block.size != len(block):
            raise self._refuse(
                "FASTA holds single letters, and these observations are not letters",
                OTHER_FORMATS,
            )
        for first in range(0, len(block), self._buffer_size):
            letters = bytes_of(block[first : first + self._buffer_size])
            unfit = letters[(letters <= ord(" ")) | (letters == ord(">")) | (letters == ord(";"))]
            if len(unfit):
                raise self._refuse(
                    f"{chr(unfit[0])!r} would not be read back as a letter of FASTA", OTHER_FORMATS
                )
            # Lay the letters out in whole lines, the first of which may be partly written already.
            column = (position + first) % WIDTH
            stop = column + len(letters)
            padded = np.pad(letters, (column, -stop % WIDTH)).reshape(-1, WIDTH)
            lines = np.pad(padded, ((0, 0), (0, 1)), constant_values=ord("\n"))
            self._write(lines.reshape(-1)[column : stop + stop // WIDTH])

    def _end(self, attributes: Mapping[str, Any]) -> None:
        if self._state["position"] % WIDTH:
            self._write(b"\n")
