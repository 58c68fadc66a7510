"""How far the job for an output is, and whether it is alive."""

import datetime
import os
from pathlib import Path
from typing import Literal, NamedTuple

from streamvit.errors import ResumeError
from streamvit.jobs.directory import RunDirectory
from streamvit.jobs.progress import Progress


class Status(NamedTuple):
    """What an output's run directory says. The progress is the last that was saved."""

    out: Path
    condition: Literal["running", "stopped", "complete", "absent"]
    folder: Path
    owner: str | None = None
    saved_at: datetime.datetime | None = None
    progress: Progress | None = None

    def __str__(self) -> str:
        if self.condition == "complete":
            return f"{self.out}: complete"
        if self.condition == "absent":
            return (
                f"{self.out}: no such output, and no run directory at {self.folder}.\n"
                "If the job was given --checkpoint-dir, give the same here."
            )
        alive = f"running ({self.owner})" if self.owner else "stopped; run the same command to carry on"
        saved = f"{self.saved_at:%Y-%m-%d %H:%M:%S} at {self.progress}" if self.progress else "nothing yet"
        return f"{self.out}: {alive}\nsaved: {saved}\nrun directory: {self.folder}"


def status(out: Path, checkpoint_dir: Path | None = None) -> Status:
    """Look without changing anything."""
    directory = RunDirectory(out, checkpoint_dir)
    try:
        owner, records = (directory.owner(), directory.load()) if directory.path.is_dir() else (None, [])
    except OSError as error:
        raise ResumeError(
            f"{directory.path} cannot be read: {error.strerror}.\nAsk as the user who runs the job."
        ) from error
    if not records and not os.path.exists(directory.lock):
        return Status(out, "complete" if os.path.exists(out) else "absent", directory.path)
    found = Status(out, "running" if owner else "stopped", directory.path, owner)
    if not records or "progress" not in records[0]:
        return found
    saved_at = datetime.datetime.fromtimestamp(records[0]["time"])
    return found._replace(saved_at=saved_at, progress=Progress(*records[0]["progress"]))
