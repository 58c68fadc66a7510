"""The one place that opens a file, a pipe or standard input, and undoes its compression."""

import contextlib
import fcntl
import io
import os
import queue
import stat
import sys
import threading
from collections.abc import Callable
from typing import Any

from streamvit.errors import InputError

HEAD = 4096  # the bytes that tell a format
_PIECE = 1 << 20
_PIECES_AHEAD = 16
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_UNSUPPORTED = {b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}

# A pipe cannot be opened twice, so one that `peek_head` has looked into waits here for its reader.
_peeked: dict[str, "ByteStream"] = {}


def origin_of(path: str | os.PathLike[str]) -> str:
    """What messages call a path."""
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def is_pipe(path: str | os.PathLike[str]) -> bool:
    """Whether a path can be read only once."""
    return os.fspath(path) == "-" or (
        os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    )


def unreadable(path: str | os.PathLike[str], error: OSError) -> InputError:
    """The message for a file that the system will not give us."""
    return InputError(
        f"{origin_of(path)} cannot be read: {error.strerror or error}. Check the path and its permissions."
    )


class _File(io.RawIOBase):
    """The bytes as stored. It counts them, and remembers how they begin and end."""

    def __init__(self, path: str) -> None:
        self._file = io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
        status = os.fstat(self._file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        if stat.S_ISFIFO(status.st_mode):
            with contextlib.suppress(AttributeError, OSError):  # Linux only, and only for speed
                fcntl.fcntl(self._file, fcntl.F_SETPIPE_SZ, _PIECE)
        self.count = 0
        self.head = self.tail = b""
        while len(self.head) < 16 and b"\n" not in self.head[2:]:  # a slow pipe's first line is enough
            if not (more := self._file.read(16 - len(self.head))):
                break
            self.head += more

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        if self.count < len(self.head):
            count = min(len(view), len(self.head) - self.count)
            view[:count] = self.head[self.count : self.count + count]
        else:
            count = self._file.readinto(view) or 0
        self.count += count
        self.tail = (self.tail + bytes(view[:count][-len(_BGZIP_END) :]))[-len(_BGZIP_END) :]
        return count

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


class _Decompressed(io.RawIOBase):
    """A compressed file's content. Damage is an InputError."""

    def __init__(self, file: _File, opener: Callable[[Any], Any], origin: str, threads: int) -> None:
        self._file, self._origin = file, origin
        self._stream = opener(io.BufferedReader(file))
        self._piece = memoryview(b"")
        self._ended = False
        self._threaded = threads > 1
        self._ahead: queue.Queue[bytes | Exception] | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._piece and not self._ended:
            self._piece = memoryview(self._take() if self._threaded else self._inflate())
            self._ended = not self._piece
        count = min(len(buffer), len(self._piece))
        memoryview(buffer)[:count] = self._piece[:count]
        self._piece = self._piece[count:]
        return count

    def _inflate(self) -> bytes:
        try:
            piece: bytes = self._stream.read(_PIECE)
            # Every bgzip block is a whole gzip file, so only the missing last one shows a cut between two.
            bgzip = self._file.head.startswith(_BGZIP_END[:4]) and self._file.head[12:14] == b"BC"
            if not piece and bgzip and self._file.tail != _BGZIP_END:
                raise EOFError("bgzip's end marker is missing")
            return piece
        except Exception as error:  # each library has errors of its own
            fault = "cut short" if isinstance(error, EOFError) else "damaged"
            raise InputError(
                f"{self._origin} is {fault}, at or before byte {self._file.count:,} ({error}).\n"
                "Copy or download it again."
            ) from error

    def _take(self) -> bytes:
        if self._ahead is None:
            self._ahead = queue.Queue(_PIECES_AHEAD)
            threading.Thread(target=self._run_ahead, args=(self._ahead,), daemon=True).start()
        piece = self._ahead.get()
        if isinstance(piece, Exception):
            self._ahead.put(piece)
            raise piece
        return piece

    def _run_ahead(self, ahead: "queue.Queue[bytes | Exception]") -> None:
        with self._file:
            try:
                while not self.closed and (piece := self._inflate()):
                    ahead.put(piece)
                ahead.put(b"")
            except InputError as error:
                ahead.put(error)

    def close(self) -> None:
        super().close()
        if self._ahead is None:
            self._file.close()
        while self._ahead is not None and not self._ahead.empty():  # lets the thread go on and end
            self._ahead.get()


class ByteStream(io.BufferedReader):
    """A binary file that goes forward only."""

    def __init__(self, path: str, threads: int) -> None:
        self.origin = origin_of(path)
        self._file = _File(path)
        opener = _opener(self._file.head, self.origin)
        self.compressed = opener is not None
        raw = self._file if opener is None else _Decompressed(self._file, opener, self.origin, threads)
        super().__init__(_Replayed(raw, piped=self._file.size is None))

    @property
    def head(self) -> bytes:
        """How the content begins: HEAD bytes of a file, and at least the first line of a pipe."""
        return self.raw.head  # type: ignore[attr-defined]

    def progress(self) -> float | None:
        """The share of the stored bytes read so far, where their number is known."""
        return min(1.0, self._file.count / self._file.size) if self._file.size else None


class _Replayed(io.RawIOBase):
    """A stream whose beginning can be looked at without being used up."""

    def __init__(self, raw: io.RawIOBase, piped: bool) -> None:
        self._raw = raw
        self.head = b""
        # Waiting for all of HEAD would stall a slow pipe.
        while len(self.head) < HEAD and not (piped and b"\n" in self.head.lstrip()):
            if not (more := raw.read(HEAD - len(self.head))):
                break
            self.head += more
        self._unread = self.head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            return self._raw.readinto(buffer) or 0
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


def _opener(head: bytes, origin: str) -> Callable[[Any], Any] | None:
    if head.startswith(b"\x1f\x8b"):
        from zlib_ng import gzip_ng

        return gzip_ng.open
    if head.startswith(b"\xfd7zXZ\0"):
        import lzma

        return lzma.open
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        import bz2

        return bz2.open
    if kind := _UNSUPPORTED.get(head[:4]):
        raise InputError(f"{origin} is a {kind} file. Unpack it first, or compress it with gzip or xz.")
    return None


def open_bytes(path: str | os.PathLike[str], threads: int = 1) -> ByteStream:
    """The content of a plain, gzip, bgzip, xz or bzip2 file, or of standard input for `-`. Close it.

    With more than one thread, decompression runs ahead of the reader.
    """
    try:
        return _peeked.pop(os.fspath(path), None) or ByteStream(os.fspath(path), threads)
    except OSError as error:
        raise unreadable(path, error) from error


def peek_head(path: str | os.PathLike[str], threads: int = 1) -> tuple[bytes, bool]:
    """How the content begins, and whether it is compressed. A pipe loses nothing by it."""
    if is_pipe(path):
        stream = _peeked[os.fspath(path)] = open_bytes(path, threads)
        return stream.head, stream.compressed
    with open_bytes(path) as stream:
        return stream.head, stream.compressed
