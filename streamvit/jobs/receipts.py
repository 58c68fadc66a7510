"""One input of a batch, and the receipt by which a rerun knows its output.

A receipt is written under the job's lock, just before the output is renamed into place, so no kill leaves
an output without one. Each output has its own, so that any number of processes can share a folder.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamvit.errors import DamagedWork, InputError, OutputError, ResumeError
from streamvit.io.durable import replace_file
from streamvit.io.fingerprints import combined, stamp
from streamvit.jobs import statefile
from streamvit.jobs.destination import Destination
from streamvit.jobs.directory import PATIENCE, RunDirectory
from streamvit.jobs.inputs import files_read
from streamvit.jobs.progress import Progress, Summary
from streamvit.jobs.signals import stop_if_asked
from streamvit.jobs.tasks import Task, run_task
from streamvit.resources import Resources

log = logging.getLogger("streamvit.jobs")

RECEIPTS = ".streamvit-batch"  # a folder beside the outputs


@dataclass(frozen=True)
class Item:
    """What one output is made from, and how. Its paths are absolute, since a worker may run it."""

    inputs: tuple[Path, ...]  # the input, then any further tracks
    out: Path
    protected: tuple[Path, ...]
    force: bool
    checkpoint_dir: Path | None
    checkpoint_every: float

    @property
    def receipt(self) -> Path:
        return self.out.parent / RECEIPTS / f"{self.out.name}.receipt"

    def finished(self, task: Task) -> Summary | None:
        """The totals, if the output is up to date and nothing is left to clean up."""
        receipt = self._load()
        current = receipt.get("identity") == self._identity(task) and self._holds(receipt["stamp"])
        return Summary(*receipt["totals"]) if current and not self._directory().path.exists() else None

    def complete(
        self, task: Task, resources: Resources, on_progress: Callable[[Progress], None] | None = None
    ) -> Summary:
        """Bring the output up to date. If another process is at it, wait, and do whatever it leaves."""
        while True:
            self._wait_for_others()
            receipt = self._load()
            try:
                return self.finished(task) or self._write(task, receipt, resources, on_progress)
            except (ResumeError, OutputError):
                overtaken = self._directory().owner() or self.finished(task)
                if not overtaken:
                    raise

    def _write(
        self,
        task: Task,
        receipt: dict[str, Any],
        resources: Resources,
        on_progress: Callable[[Progress], None] | None,
    ) -> Summary:
        identity = self._identity(task)
        # A kill may come between a new receipt and the rename, so it vouches for the old output too.
        ours = next(filter(self._holds, [receipt.get("stamp"), receipt.get("replaces")]), None)

        def sign(stamp: str, totals: Summary) -> None:
            record = {"identity": identity, "stamp": stamp, "replaces": ours, "totals": totals}
            replace_file(self.receipt, statefile.encode(record))

        return run_task(
            task,
            self.inputs,
            self.out,
            resources=resources,
            protected=self.protected,
            force=self.force or ours is not None,
            checkpoint_dir=self.checkpoint_dir,
            checkpoint_every=self.checkpoint_every,
            on_progress=on_progress,
            on_result=sign,
        )

    def _identity(self, task: Task) -> str:
        stamps = {path: stamp(path) for path in files_read(self.inputs, task.exposure)}
        for path, found in stamps.items():
            if found is None:
                raise InputError(f"{path} is a pipe, which a batch could not resume. Name a file.")
        return combined(task.identity(), list(stamps.values()))

    def _load(self) -> dict[str, Any]:
        try:
            return statefile.load(self.receipt)
        except (FileNotFoundError, DamagedWork):
            return {}

    def _directory(self) -> RunDirectory:
        return RunDirectory(self.out, self.checkpoint_dir)

    def _holds(self, stamp: str | None) -> bool:
        return Destination(self.out, self._directory().path, self.force).holds(stamp)

    def _wait_for_others(self) -> None:
        directory = self._directory()
        if owner := directory.owner():
            log.info("waiting for %s, which is writing %s", owner, self.out)
        while directory.owner():
            stop_if_asked()
            time.sleep(PATIENCE)
