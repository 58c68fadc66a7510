"""The route that every call with `out` takes."""

from pathlib import Path
from typing import Any, NamedTuple

from streamvit.api.arguments import FilePath, optional_path
from streamvit.resources import Resources


class Saving(NamedTuple):
    """Where a result goes, and how unfinished work is kept."""

    out: FilePath
    force: bool
    checkpoint_dir: FilePath | None
    checkpoint_every: float

    def run(self, command: Any, observed: Any, resources: Resources, **task: Any) -> Any:
        """Write `out` in a resumable job. Returns the score, where there is a model."""
        from streamvit.jobs.tasks import Task, run_task

        return run_task(
            Task(command, **task),
            observed,
            Path(self.out),
            resources=resources,
            force=self.force,
            checkpoint_dir=optional_path(self.checkpoint_dir),
            checkpoint_every=self.checkpoint_every,
        ).score

    def stored(self) -> Any:
        """The finished array, opened but not loaded. None if `out` is no array."""
        from streamvit.io.sinks import stored_array

        return stored_array(Path(self.out))
