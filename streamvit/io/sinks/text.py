"""Where text goes: to a file, to a bgzip file, or to standard output."""

import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from streamvit.io.sinks.base import Sink
from streamvit.io.sinks.chunker import Chunker

BGZIP_BLOCK = 0xFF00  # even text that does not shrink then fits in a block's 64 KiB
# A gzip header with one extra field, BC, whose two bytes come next and give the block's size less one.
_BGZIP_HEADER = struct.pack("<4BI2BH2sH", 0x1F, 0x8B, 8, 4, 0, 0, 0xFF, 6, b"BC", 2)
_LEVEL = 3


def bgzip_block(text: Any) -> bytes:
    """One gzip member as the SAM specification lays it out. With no text, it is the end-of-file mark."""
    body = zlib_ng.compress(text, _LEVEL, wbits=-15) + struct.pack("<II", zlib_ng.crc32(text), len(text))
    return _BGZIP_HEADER + struct.pack("<H", len(_BGZIP_HEADER) + len(body) + 1) + body


def encode(text: str) -> bytes:
    """UTF-8, in which a name that came from other bytes gets them back."""
    return text.encode(errors="surrogateescape")


class TextSink(Sink):
    """A sink whose subclass turns blocks into bytes for `_write`."""

    _blocks: Chunker | None = None

    def _open(self) -> None:
        if self._folder is not None:
            self._text = self._file("result")
            if self._target.lower().endswith(".gz"):
                self._blocks = Chunker(
                    BGZIP_BLOCK, self._compress, self._file("tail"), self._state.get("held", 0)
                )

    def _write(self, data: Any) -> None:
        if self._folder is None:
            view = memoryview(data)
            while view:  # an unbuffered stream may take only a part
                view = view[sys.stdout.buffer.write(view) :]
            sys.stdout.buffer.flush()
        elif self._blocks:
            self._blocks.add(np.frombuffer(data, np.uint8))
        else:
            self._text.append(data)

    def _compress(self, text: Any) -> None:
        self._text.append(bgzip_block(text))

    def _save(self) -> None:
        if self._blocks:
            self._state["held"] = self._blocks.save()

    def _finish(self) -> Path | None:
        if self._blocks:
            if len(self._blocks.rest):
                self._compress(self._blocks.rest)
            self._compress(b"")
        return None if self._folder is None else self._text.path
