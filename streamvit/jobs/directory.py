"""The run directory: its lock, its saved states and the folders that the work uses."""

import contextlib
import errno
import fcntl
import hashlib
import logging
import os
import time
from pathlib import Path
from typing import Any

from streamvit.errors import DamagedWork, OutputError, ResumeError
from streamvit.io.durable import remove, rename, sync, write_file
from streamvit.jobs import statefile

log = logging.getLogger("streamvit.jobs")

PATIENCE = 0.5  # seconds to wait for the lock, which `status` or a dying process may hold for a moment


def tag(path: Path) -> str:
    """A short name for a place in the file system, whichever way it is spelled."""
    return hashlib.sha256(os.fsencode(path.parent.resolve() / path.name)).hexdigest()[:12]


class RunDirectory:
    """Where one OUT's unfinished work is kept. Nothing but the names below is ever changed in it."""

    def __init__(self, out: Path, checkpoint_dir: Path | None = None) -> None:
        self._out, self._checkpoint_dir = out, checkpoint_dir
        if checkpoint_dir is None:
            self.path = out.with_name(f"{out.name}.partial")
        else:
            self.path = checkpoint_dir / f"{out.name}.{tag(out)}.partial"
        self.lock, self.state, self._previous, self._next, self.output, self.columns, self.spool = (
            self.path / f"streamvit.{name}"
            for name in ["lock", "state", "previous", "next", "output", "columns", "spool"]
        )
        self._held: int | None = None
        self._anchored = False

    def acquire(self) -> None:
        """Make the directory and take its lock, which the system drops when the process dies."""
        deadline = time.monotonic() + PATIENCE
        while not self._try_lock():
            if time.monotonic() > deadline:
                raise ResumeError(
                    f"{self._out} is being written by another copy of this job, which is still running "
                    f"({self.owner() or 'just ended'}) and holds the lock on {self.path}.\n"
                    "Wait for it or stop it, or choose another output."
                )
            time.sleep(PATIENCE / 20)
        _empty(self.spool)

    def release(self) -> None:
        if self._held is not None:
            os.close(self._held)
            self._held = None

    def owner(self) -> str | None:
        """Who holds the lock, or None if nobody does."""
        try:
            with open(self.lock, encoding="utf-8", errors="replace") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return lock.read(200).strip() or "starting"
        except FileNotFoundError:
            pass
        return None

    def load(self) -> list[dict[str, Any]]:
        """The saved states that are whole, newest first."""
        records = []
        for path in (self.state, self._previous):
            try:
                records.append(statefile.load(path))
            except FileNotFoundError:
                pass
            except DamagedWork as error:
                log.warning("%s It is ignored.", error)
        return records

    def sync(self) -> None:
        """Make the names of the working files durable. The run directory's own needs it only once."""
        sync(self.columns)
        if not self._anchored:
            sync(self.path)
            sync(self.path.parent)
            self._anchored = True

    def save(self, record: dict[str, Any]) -> None:
        """Replace the state and keep the one before. What it points to must be durable already."""
        write_file(self._next, statefile.encode(record))
        sync(self._next)
        with contextlib.suppress(FileNotFoundError):
            os.replace(self.state, self._previous)
        rename(self._next, self.state)

    def rewind(self, record: dict[str, Any] | None) -> None:
        """Go back to an earlier state, or to none. No later state may outlive the work that it points to."""
        if self._forget():
            sync(self.path)
        if record is None:
            _empty(self.output)
            _empty(self.columns)
        else:
            self.save(record)

    def prepare(self) -> None:
        self.output.mkdir(exist_ok=True)
        self.columns.mkdir(exist_ok=True)

    def drop_columns(self) -> None:
        for name in os.listdir(self.columns):
            os.unlink(self.columns / name)

    def drop_spools(self) -> None:
        _discard(self.spool)

    def remove(self) -> None:
        """The state goes last but for the lock, so that a kill in here is cleaned up by a rerun."""
        for folder in (self.spool, self.columns, self.output):
            _discard(folder)
        self._forget()
        self.lock.unlink(missing_ok=True)
        self.release()  # NFS keeps an unlinked file in its folder for as long as it is open
        with contextlib.suppress(OSError):  # someone else's file is in it
            self.path.rmdir()

    def _forget(self) -> bool:
        found = [path for path in (self._next, self._previous, self.state) if path.exists()]
        for path in found:
            path.unlink()
        return bool(found)

    def _try_lock(self) -> bool:
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise OutputError(
                f"{self.path} is where unfinished work is kept, but it is not a folder.\n"
                "Move it away, or name another place with --checkpoint-dir."
            )
        self.path.mkdir(parents=self._checkpoint_dir is not None, exist_ok=True)
        try:
            self._held = os.open(self.lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            fcntl.flock(self._held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(self._held), os.stat(self.lock)):  # else its owner just finished
                os.ftruncate(self._held, 0)
                os.write(self._held, f"process {os.getpid()} on {os.uname().nodename}\n".encode())
                return True
        except (BlockingIOError, FileNotFoundError):
            pass
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            raise OutputError(
                f"{self.path} is on a file system without locks, so two copies of a job could collide.\n"
                "Give --checkpoint-dir a folder on one that has them."
            ) from error
        self.release()
        return False


def _empty(folder: Path) -> None:
    remove(folder)
    folder.mkdir()


def _discard(folder: Path) -> None:
    with contextlib.suppress(OSError):  # litter is no reason to fail, nor to hide a failure
        remove(folder)
