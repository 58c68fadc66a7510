"""From the shared options to what the library takes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamvit.cli.memory import buffer_memory
from streamvit.errors import StreamvitError
from streamvit.resources import Resources, usable_cpus

if TYPE_CHECKING:
    from streamvit.cli.report import Reporter
    from streamvit.io.source import ReadOptions
    from streamvit.jobs.progress import Summary
    from streamvit.jobs.tasks import Task
    from streamvit.model import HMM

STANDARD_STREAM = Path("-")


@dataclass(frozen=True)
class Settings:
    """The options of cli/options.py. Those that a command does not offer keep these defaults."""

    max_memory: str
    threads: int | None = None
    block_size: int | None = None
    workers: int | None = None
    scheduler: str | None = None

    model_file: Path | None = None
    state_labels: Path | None = None
    state_colors: Path | None = None

    sequences: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    gaps: str | None = None
    sites: bool = False
    bin_size: int | None = None
    chrom_sizes: Path | None = None
    tracks: tuple[Path, ...] = ()
    exposure: Path | None = None

    method: str = "online"
    confidence: bool = False
    bed9: bool = False
    state: str | None = None
    filtered: bool = False
    lag: int | None = None

    force: bool = False
    checkpoint_dir: Path | None = None
    checkpoint_every: float = 0.0

    def __post_init__(self) -> None:
        if self.workers:  # their imports take as long as ours, so the two overlap
            from streamvit.jobs.local_cluster import prepare_workers

            prepare_workers()

    def model(self) -> HMM:
        from streamvit.model import load_model

        assert self.model_file is not None
        model = load_model(self.model_file, labels=self.state_labels, colors=self.state_colors)
        parts = getattr(model.emissions, "parts", [model.emissions])
        if self.exposure and not getattr(parts[-1], "exposure", False):
            raise StreamvitError(
                f"{self.model_file}: its emissions take no exposure. Leave out --exposure or, if they are "
                'poisson or negative_binomial, add "exposure": true to them.'
            )
        return model

    def reading(self) -> ReadOptions:
        from streamvit.io.source import ReadOptions

        return ReadOptions(
            sequences=self.sequences,
            columns=self.columns,
            gaps=self.gaps,
            sites=self.sites,
            bin_size=self.bin_size,
            chrom_sizes=self.chrom_sizes,
        )

    def task(self, command: str, **particulars: Any) -> Task:
        from streamvit.jobs.tasks import Task

        return Task(
            command,
            self.model() if self.model_file else None,
            method=self.method,
            confidence=self.confidence,
            bed9=self.bed9,
            state=self.state,
            filtered=self.filtered,
            lag=self.lag,
            read=self.reading(),
            exposure=self.exposure,
            **particulars,
        )

    def saving(self) -> dict[str, Any]:
        """The keywords that say how a job keeps its work and which files it must not replace."""
        files = [self.model_file, self.state_labels, self.state_colors, self.chrom_sizes]
        return {
            "force": self.force,
            "checkpoint_dir": self.checkpoint_dir,
            "checkpoint_every": self.checkpoint_every,
            "protected": [file for file in files if file],
        }

    @contextlib.contextmanager
    def resources(self) -> Iterator[Resources]:
        """Threads and memory per process, and a dask client for the duration if one was asked for."""
        if self.workers and self.scheduler:
            raise StreamvitError(
                "--workers starts a cluster and --scheduler joins one. Give only one of them."
            )
        threads = self.threads or max(1, usable_cpus() // (self.workers or 1))
        resources = Resources(threads, buffer_memory(self.max_memory), self.block_size)
        if self.workers or self.scheduler:
            from streamvit.jobs.cluster import connect

            with connect(self.workers, self.scheduler, resources) as connected:
                yield connected
        else:
            yield resources

    def run(self, task: Task, inputs: Sequence[Path], out: Path | None, report: Reporter) -> Summary:
        """Write a task's result to `out`, or to standard output."""
        from streamvit.jobs.tasks import run_task

        out = None if out == STANDARD_STREAM else out
        paths = [*inputs, *self.tracks]
        report.resumable = out is not None and STANDARD_STREAM not in paths
        with self.resources() as resources:
            return run_task(
                task, paths, out, resources=resources, on_progress=report.progress, **self.saving()
            )
