"""The files of a zarr format 3 array. The library is slow to import and to call, and never syncs."""

import json
import math
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np

METADATA = "zarr.json"
CHUNK_SIZE = 4 << 20
_BLOSC_LEVEL = 5


def group_metadata(attributes: dict[str, Any]) -> bytes:
    return _document("group", attributes=attributes)


@dataclass(frozen=True)
class ArrayFormat:
    """An array chunked along its first axis. Every chunk ends in its CRC-32C."""

    dtype: np.dtype
    row: tuple[int, ...]
    compressed: bool

    @property
    def row_size(self) -> int:
        return self.dtype.itemsize * math.prod(self.row)

    @property
    def chunk_rows(self) -> int:
        return max(1, CHUNK_SIZE // self.row_size)

    def chunk_name(self, index: int) -> str:
        return f"c.{index}" + ".0" * len(self.row)

    def encode(self, chunk: Any) -> tuple[Any, bytes]:
        """A chunk's file, in two pieces so that its bytes need no copy."""
        if self.compressed:
            from numcodecs import blosc

            blosc.use_threads = False  # its threads write blocks in whichever order they finish
            # Long runs pack faster and smaller as they are. Each chunk's header says what was done.
            start = np.frombuffer(chunk, self.dtype)[: 1 << 16]
            runs = 50 * np.count_nonzero(start[1:] != start[:-1]) < len(start)
            shuffle = blosc.NOSHUFFLE if runs else blosc.BITSHUFFLE
            chunk = blosc.compress(chunk, b"lz4", _BLOSC_LEVEL, shuffle, 0, self.dtype.itemsize)
        return chunk, google_crc32c.value(chunk).to_bytes(4, "little")

    def metadata(self, length: int, attributes: dict[str, Any]) -> bytes:
        """An array shorter than a chunk has one chunk of just its size."""
        blosc = {"cname": "lz4", "clevel": _BLOSC_LEVEL, "shuffle": "bitshuffle", "blocksize": 0}
        codecs = [
            _named("bytes", endian="little"),
            *[_named("blosc", **blosc, typesize=self.dtype.itemsize)] * self.compressed,
            {"name": "crc32c"},
        ]
        texts = {"S": "null_terminated_bytes", "U": "fixed_length_utf32"}
        text = texts.get(self.dtype.kind)
        return _document(
            "array",
            shape=[length, *self.row],
            data_type=_named(text, length_bytes=self.dtype.itemsize) if text else self.dtype.name,
            chunk_grid=_named("regular", chunk_shape=[min(self.chunk_rows, length or 1), *self.row]),
            chunk_key_encoding=_named("default", separator="."),
            fill_value="" if text else self.dtype.type(0).item(),
            codecs=codecs,
            attributes=attributes,
        )


def _named(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def _document(node_type: str, **fields: Any) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": node_type, **fields}).encode() + b"\n"
