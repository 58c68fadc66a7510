"""The rules for OUT: what may be replaced, and how a complete result takes its place."""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from streamvit.errors import OutputError
from streamvit.io.durable import remove, rename, sync_all
from streamvit.jobs.directory import tag

ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")


def _within(inner: Path, outer: Path) -> bool:
    """Whether `inner` is `outer` or lies inside it, through links of either kind."""
    if not outer.exists():
        return False
    real = Path(os.path.realpath(inner))
    places = {real, *real.parents, *Path(os.path.abspath(inner)).parents}
    wanted = outer.stat()
    return any(place.exists() and os.path.samestat(place.stat(), wanted) for place in places)


def _contents(path: Path) -> list[Path]:
    return [path, *sorted(path.rglob("*"))] if path.is_dir() else [path]


def _stamp(path: Path) -> str:
    """Text by which a finished result is known again after it has been renamed."""
    facts = [(stat.st_size, stat.st_mtime_ns) for stat in (p.stat() for p in _contents(path) if p.is_file())]
    return hashlib.sha256(repr((path.stat().st_ino, facts)).encode()).hexdigest()


class Destination:
    """OUT, and two hidden names beside it that belong to one run directory."""

    def __init__(self, out: Path, run_directory: Path, force: bool) -> None:
        self.out, self._run_directory, self._force = out, run_directory, force
        self._new, self._old = (out.with_name(f".streamvit-{tag(run_directory)}.{x}") for x in ("new", "old"))

    def check_place(self, protected: Iterable[Path]) -> None:
        """Refuse, whatever `force` says, an OUT that would harm what the job reads."""
        if not self.out.parent.is_dir():
            raise OutputError(
                f"{self.out}: the folder {self.out.parent} does not exist.\n"
                "Make it, or choose another output."
            )
        if not os.access(self.out.parent, os.W_OK):
            raise OutputError(f"{self.out}: you may not write in {self.out.parent}.\nChoose another output.")
        for path in protected:
            if _within(path, self.out) or _within(self.out, path):
                raise OutputError(
                    f"Writing {self.out} would change {path}, which is an input of this job.\n"
                    "Choose another output."
                )
            if _within(self._run_directory, path):
                raise OutputError(
                    f"{self._run_directory} would be inside {path}, which is an input of this job.\n"
                    "Choose another --checkpoint-dir."
                )
        if _within(self._run_directory, self.out):
            raise OutputError(
                f"{self._run_directory} would be inside the output {self.out}.\n"
                "Choose another --checkpoint-dir."
            )

    def check_free(self) -> None:
        """Refuse an OUT that exists, unless it may be replaced."""
        out = self.out
        if out.exists() and not out.is_file() and not any((out / mark).is_file() for mark in ZARR_MARKS):
            what = "a folder that is no zarr store" if out.is_dir() else "not an ordinary file"
            raise OutputError(f"{out} exists and is {what}, so it is never replaced.\nChoose another output.")
        if os.path.lexists(out) and not self._force:
            raise OutputError(
                f"{out} already exists.\n"
                "Choose another output, or replace it with --force (force=True in Python)."
            )

    def holds(self, stamp: str | None) -> bool:
        """Whether OUT is the result with this stamp."""
        return stamp is not None and self.out.exists() and _stamp(self.out) == stamp

    def publish(self, result: Path, sign: Callable[[str], None]) -> None:
        """Put a synced result in place. `sign` gets its stamp just before, to keep as a receipt."""
        try:
            self._swap_in(result, sign)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            self.tidy()
            (shutil.copytree if result.is_dir() else shutil.copyfile)(result, self._new)
            sync_all(_contents(self._new))
            self._swap_in(self._new, sign)

    def tidy(self) -> None:
        """Finish or undo a replacement, wherever it stopped."""
        remove(self._new)
        if os.path.lexists(self._old):
            if os.path.lexists(self.out):
                os.replace(self._old, self._new)  # so that a half-deleted store is never taken back
                remove(self._new)
            else:
                os.replace(self._old, self.out)

    def _swap_in(self, result: Path, sign: Callable[[str], None]) -> None:
        sign(_stamp(result))
        self.check_free()
        if os.path.lexists(self.out) and (result.is_dir() or self.out.is_dir()):
            os.replace(self.out, self._old)  # only a file can replace a file in one step
        rename(result, self.out)
