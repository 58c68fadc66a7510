"""Columns kept on disk: an append-only list of checksummed records."""

import os
import tempfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from streamvit.errors import DamagedWork

BUFFER = 1 << 20


class Record(NamedTuple):
    """A range of positions, the column that enters it and, for each last state, the state before it."""

    start: int
    stop: int
    column: np.ndarray
    ancestors: np.ndarray


class Ledger:
    """Records by level of recursion, counted in a run's state. With no store, the state also holds them,
    which suits a recursion that needs only the last two of each level.
    """

    def __init__(self, state: dict[str, Any], store: "ColumnStore | None" = None) -> None:
        self._store = store
        self._counts: dict[str, int] = state.setdefault("counts", {})
        self._records: dict[str, list] = state.setdefault("records", {})

    def count(self, level: int) -> int:
        return self._counts.get(str(level), 0)

    def append(self, level: int, record: Record) -> int:
        """Returns the level's new count."""
        index = self.count(level)
        if self._store is None:
            self._records[f"{level} {index % 2}"] = list(record)
        else:
            self._level(self._store, level).put(index, record)
        self._counts[str(level)] = index + 1
        return index + 1

    def get(self, level: int, index: int, k: int) -> Record:
        if self._store is None:
            return Record(*self._records[f"{level} {index % 2}"])
        return self._level(self._store, level).get(index, k)

    @staticmethod
    def _level(store: "ColumnStore", level: int) -> "ColumnStore":
        return store.nested(str(level)) if level else store


class ColumnStore:
    """Records by index, in one file, with further stores for nested work beside it.

    The caller counts its records in its own state and never rewrites an index that a saved state points
    to. With no folder, the file is an anonymous temporary one.
    """

    def __init__(self, folder: Path | None = None, name: str = "columns") -> None:
        self._folder, self._name = folder, name
        self._file: BinaryIO | None = None
        self._unwritten: dict[int, bytes] = {}
        self._nested: dict[str, ColumnStore] = {}

    def nested(self, name: str) -> "ColumnStore":
        """A store with indexes of its own, which is synced and closed with this one."""
        if name not in self._nested:
            self._nested[name] = ColumnStore(self._folder, f"{self._name}.{name}")
        return self._nested[name]

    def put(self, index: int, record: Record) -> None:
        body = b"".join(
            [
                np.array([index, record.start, record.stop], "<i8").tobytes(),
                record.column.astype("<f8", copy=False).tobytes(),
                record.ancestors.astype("<u2", copy=False).tobytes(),
            ]
        )
        self._unwritten[index] = body + zlib.crc32(body).to_bytes(4, "little")
        if len(self._unwritten) * (len(body) + 128) > BUFFER:
            self._write()

    def get(self, index: int, k: int) -> Record:
        size = 28 + 10 * k
        data = self._unwritten.get(index) or os.pread(self._descriptor(), size, index * size)
        whole = len(data) == size and zlib.crc32(data[:-4]).to_bytes(4, "little") == data[-4:]
        if not whole or int.from_bytes(data[:8], "little") != index:
            raise DamagedWork(f"{Path(self._folder or '', self._name)}: saved column {index} is damaged.")
        _, start, stop = np.frombuffer(data, "<i8", 3).tolist()
        column, ancestors = np.frombuffer(data, "<f8", k, 24), np.frombuffer(data, "<u2", k, 24 + 8 * k)
        return Record(start, stop, column.astype(np.float64), ancestors.astype(np.uint16))

    def forget(self, before: int) -> None:
        """Records below this index are of no more use, so those still in memory are never written."""
        for index in [index for index in self._unwritten if index < before]:
            del self._unwritten[index]

    def sync(self) -> None:
        """Make every record durable. The caller syncs the folder."""
        self._write()
        if self._file:
            os.fsync(self._file.fileno())
        for store in self._nested.values():
            store.sync()

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
        for store in self._nested.values():
            store.close()

    def _descriptor(self) -> int:
        if self._file is None:
            if self._folder is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
            else:
                self._file = os.fdopen(
                    os.open(self._folder / self._name, os.O_RDWR | os.O_CREAT, 0o666), "r+b"
                )
        return self._file.fileno()

    def _write(self) -> None:
        for index, data in self._unwritten.items():
            done = 0
            while done < len(data):
                done += os.pwrite(self._descriptor(), data[done:], index * len(data) + done)
        self._unwritten.clear()
