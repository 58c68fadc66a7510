"""FASTA files: read once from front to back, and by an index gathered on the way where they are plain."""

import bisect
import copy
import functools
import os
from collections.abc import Iterator

import numpy as np

from streamvit.errors import InputError
from streamvit.io.arrays import ArraySource, Sliceable, joined
from streamvit.io.catalogue import Indexed, Placer, check_found
from streamvit.io.compression import ByteStream, open_bytes, origin_of
from streamvit.io.fasta_text import Piece, Span, letters_in, pieces
from streamvit.io.fingerprints import stamp
from streamvit.io.source import ReadOptions, Source
from streamvit.io.streams import StreamSource
from streamvit.io.windows import read_into
from streamvit.kernels.fasta import WIDTH


@functools.lru_cache(maxsize=4)
def _reread(path: str, expected: str, span: Span) -> np.ndarray:
    text = np.empty(span.size + WIDTH, np.uint8)
    read_into(path, span.offset, text[: span.size])
    if stamp(path) != expected:
        raise InputError(f"{path} has changed since it was opened. Start again once it is complete.")
    return letters_in(text, span)


class IndexedRecord(Sliceable):
    """A record of a plain file, as the spans of text that hold its letters."""

    length: int

    def __init__(self, name: str, origin: str, path: str, file_stamp: str) -> None:
        self.name, self.origin, self.length = name, origin, 0
        self._path, self._stamp = path, file_stamp
        self._starts: list[int] = []
        self._spans: list[Span] = []

    def extend(self, letters: np.ndarray, span: Span) -> None:
        if len(letters):
            self._spans.append(span)
            self._starts.append(self.length)
            self.length += len(letters)

    def _covering(self, start: int, stop: int) -> slice:
        return slice(
            max(0, bisect.bisect_right(self._starts, start) - 1), bisect.bisect_left(self._starts, stop)
        )

    def read(self, start: int, stop: int) -> np.ndarray:
        if self.reach(stop) <= start:
            return np.empty(0, "S1")
        chosen = self._covering(start, stop)
        return joined(
            [
                _reread(self._path, self._stamp, span)[max(0, start - first) : stop - first]
                for first, span in zip(self._starts[chosen], self._spans[chosen], strict=True)
            ]
        )

    def fingerprint(self) -> str:
        return f"{self._stamp}:{self.name}"

    def portable(self, start: int, stop: int) -> Source:
        sent, chosen = copy.copy(self), self._covering(start, stop)
        sent._starts, sent._spans = self._starts[chosen], self._spans[chosen]
        return sent


class _Cursor:
    """The piece being read, and the next header in it."""

    def __init__(self, scanned: Iterator[Piece]) -> None:
        self._pieces = scanned
        self.piece = next(scanned)
        self.header = 0

    def advance(self) -> bool:
        """Go to the next piece, if there is one."""
        piece = next(self._pieces, None)
        if piece is not None:
            self.piece, self.header = piece, 0
        return piece is not None

    def find_header(self) -> bool:
        """Skip to the next header, if there is one."""
        while self.header == len(self.piece.names):
            if not self.advance():
                return False
        return True

    @property
    def name(self) -> str:
        return self.piece.names[self.header]

    @property
    def whole_records(self) -> int:
        """How many of the records ahead end in this piece."""
        return len(self.piece.names) - 1 - self.header

    def take(self, count: int, origin: str) -> ArraySource:
        """Some whole records, as a pack if there are several."""
        first, self.header = self.header, self.header + count
        edges, names = self.piece.marks[first : self.header + 1, 0], self.piece.names[first : self.header]
        letters = joined([self.piece.letters[edges[0] : edges[-1]]])
        if count == 1:
            return ArraySource(letters, names[0], origin=origin)
        return ArraySource(letters, names[0], origin=origin, lengths=np.diff(edges), names=names)

    def body(self, record: IndexedRecord | None) -> Iterator[np.ndarray]:
        """The letters of the record whose header has just been passed, noted in its index if it has one."""
        header = self.header - 1
        while True:
            letters, span = self.piece.part(header)
            if record is not None:
                record.extend(letters, span)
            yield letters
            if self.header < len(self.piece.names) or not self.advance():
                return
            header = -1


class FastaInput(Indexed):
    """A FASTA file, compressed or not, or a pipe."""

    def __init__(self, path: str, options: ReadOptions, *, compressed: bool) -> None:
        self.origin = origin_of(path)
        self._path = path if path == "-" else os.path.abspath(path)
        self._given, self._options = path, options
        self._piped = stamp(path) is None
        self._plain = not (compressed or self._piped)
        self._place = Placer(options)
        self._stream: ByteStream | None = None

    def fingerprint(self) -> str | None:
        return stamp(self._path)

    def progress(self) -> float | None:
        return self._stream.progress() if self._stream else None

    def sequences(self, *, pack: bool = False) -> Iterator[Source]:
        pack = pack and not self._options.sequences and self._options.chrom_sizes is None
        for cursor, file_stamp in self._headers():
            if cursor.whole_records:
                yield self._place(cursor.take(cursor.whole_records if pack else 1, self.origin))
                continue
            name = cursor.name
            record = IndexedRecord(name, self.origin, self._path, file_stamp or "") if self._plain else None
            cursor.header += 1
            source = StreamSource(
                name,
                cursor.body(record),
                self._options,
                origin=self.origin,
                fingerprint=file_stamp,
                reread=record,
            )
            yield self._place(source)
            source.abandon()

    def index(self) -> dict[str, Source] | None:
        if not self._plain:
            return None
        records: dict[str, Source] = {}
        for cursor, file_stamp in self._headers():
            record = IndexedRecord(cursor.name, self.origin, self._path, file_stamp or "")
            cursor.header += 1
            for _ in cursor.body(record):
                pass
            records[record.name] = self._place(record)
        return records

    def _headers(self) -> Iterator[tuple[_Cursor, str | None]]:
        """Stop at each wanted header that the caller has not passed.

        It reads to the very end whatever is wanted: only there is a gzip file's checksum.
        """
        if self._piped and self._stream is not None:
            raise InputError(f"{self.origin} can be read only once. Save it to a file, and give that.")
        file_stamp = self.fingerprint()
        wanted, missing = set(self._options.sequences), set(self._options.sequences)
        others: list[str] = []
        # The stream closes with the last source that reads it, which may outlive this loop.
        self._stream = open_bytes(self._given if self._piped else self._path, self._options.threads)
        cursor = _Cursor(_closing(self._stream, pieces(self._stream, self.origin, eager=self._piped)))
        while cursor.find_header():
            if wanted and cursor.name not in wanted:
                others = others if len(others) > 8 else [*others, cursor.name]
                cursor.header += 1
            else:
                missing.discard(cursor.name)
                yield cursor, file_stamp
        check_found(missing, others, self.origin)


def _closing(stream: ByteStream, scanned: Iterator[Piece]) -> Iterator[Piece]:
    with stream:
        yield from scanned
