"""The steps that make files outlast a kill or a power cut, and checksums that show whether they did.

A file is durable once it and then its folder are synced. Whatever points to it is written after that.
"""

import contextlib
import errno
import json
import os
import shutil
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from zlib_ng.zlib_ng import crc32

from streamvit.errors import DamagedWork, OutputError

PIECE = 1 << 20
SYNCS_AT_ONCE = 16

_FREE_SPACE = "Free some space there and run it again; saved progress is kept."
_OTHER_FOLDER = "Choose a folder that you may write to."
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: _FREE_SPACE,
    errno.EFBIG: "Raise the limit on a file's size, or choose another disk.",
    errno.EACCES: _OTHER_FOLDER,
    errno.EPERM: _OTHER_FOLDER,
    errno.EROFS: _OTHER_FOLDER,
    errno.ENOENT: "Make its folder first, or choose another.",
}


@contextlib.contextmanager
def writing(target: Path | str) -> Iterator[None]:
    """Turn the system's refusal to write into an OutputError. A pipe that was closed is no such failure."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = _REMEDIES.get(error.errno, "Check the path and the disk, and run it again.")
        raise OutputError(f"{target} cannot be written: {error.strerror or error}.\n{remedy}") from error


def write(descriptor: int, data: Any, offset: int) -> None:
    """Write the whole of a flat buffer of bytes."""
    view, done = memoryview(data), 0
    while done < len(view):
        done += os.pwrite(descriptor, view[done:], offset + done)
    if done >= PIECE // 4 and hasattr(os, "posix_fadvise"):
        # This starts the disk's work now, so that the next sync has little left to wait for.
        os.posix_fadvise(descriptor, offset, done, os.POSIX_FADV_DONTNEED)


def write_file(path: Path, *pieces: Any) -> None:
    """Create or overwrite a file, without syncing it."""
    with open(path, "wb", buffering=0) as file:
        offset = 0
        for piece in pieces:
            write(file.fileno(), piece, offset)
            offset += len(piece)


def sync(path: Path) -> None:
    """Make a file's bytes, or a folder's list of names, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_all(paths: Collection[Path]) -> None:
    """Sync in no particular order. Syncs that overlap share their trips to the disk."""
    if len(paths) < SYNCS_AT_ONCE:
        for path in paths:
            sync(path)
    else:
        with ThreadPoolExecutor(SYNCS_AT_ONCE) as pool:
            list(pool.map(sync, paths))


def rename(source: Path, target: Path) -> None:
    """Move something that is already synced, atomically and durably."""
    os.replace(source, target)
    sync(target.parent)


def replace_file(path: Path, data: bytes) -> None:
    """After a crash the file has either its old bytes or these."""
    draft = path.with_name(path.name + ".new")
    write_file(draft, data)
    sync(draft)
    rename(draft, path)


def remove(path: Path) -> None:
    """Delete a file or a tree, if it is there. Links are not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def damaged(path: Path) -> DamagedWork:
    return DamagedWork(f"{path}: this saved work is missing or damaged.")


def verified(path: Path, size: int, checksum: int, start: int = 0) -> Iterator[bytes]:
    """`size` bytes from `start`, in pieces. If they are not as they were, DamagedWork follows the last."""
    found = 0
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(start)
        while size and (piece := file.read(min(size, PIECE))):
            size -= len(piece)
            found = crc32(piece, found)
            yield piece
    if size or found != checksum:
        raise damaged(path)


def verify(path: Path, size: int, checksum: int, start: int = 0) -> None:
    """Raise DamagedWork unless the file holds `size` bytes from `start` with this CRC-32."""
    for _ in verified(path, size, checksum, start):
        pass


class AppendFile:
    """A file that only grows, and can be reopened as it was at any commit.

    `mark` is what a commit returned, or None for an empty file. The first `reserve` bytes lie outside the
    size and the checksum, for a header that is known only at the end.
    """

    def __init__(self, path: Path, mark: list[int] | None = None, reserve: int = 0) -> None:
        self.path, self._reserve = path, reserve
        self.size, self.checksum = mark or (0, 0)
        verify(path, self.size, self.checksum, reserve)
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0)
        self._file.truncate(reserve + self.size)
        self._synced = False

    def append(self, data: Any) -> None:
        """Add a flat buffer of bytes."""
        self._synced = False
        write(self._file.fileno(), data, self._reserve + self.size)
        self.size += len(data)
        self.checksum = crc32(data, self.checksum)

    def append_record(self, record: Any) -> None:
        """Add a line of JSON."""
        self.append(json.dumps(record).encode() + b"\n")

    def write_header(self, header: bytes) -> None:
        assert len(header) == self._reserve
        self._synced = False
        write(self._file.fileno(), header, 0)

    def commit(self) -> list[int]:
        """Sync the file and return its mark. The caller syncs the folder."""
        if not self._synced:
            sync(self.path)
            self._synced = True
        return [self.size, self.checksum]

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, self._reserve + start)

    def pieces(self) -> Iterator[bytes]:
        """Everything so far, checked again: nothing made from it counts until the last piece is taken."""
        return verified(self.path, self.size, self.checksum, self._reserve)

    def records(self) -> Iterator[Any]:
        """What `append_record` added."""
        verify(self.path, self.size, self.checksum)
        with open(self.path, "rb") as file:
            yield from map(json.loads, file)

    def close(self) -> None:
        self._file.close()
