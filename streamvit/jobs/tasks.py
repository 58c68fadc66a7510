"""The one route from a command and its options to a job."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from streamvit.decoders.store import ColumnStore
from streamvit.errors import OutputError, StreamvitError
from streamvit.io.fingerprints import spans
from streamvit.io.sinks import Content, make_sink, output_format
from streamvit.io.source import Input, ReadOptions, Source
from streamvit.io.streams import StreamSource
from streamvit.jobs.inputs import Observed, OneSource, files_read, open_tracks, reading_identity
from streamvit.jobs.job import JobOptions, open_job
from streamvit.jobs.progress import Summary
from streamvit.jobs.runner import Run, write_output
from streamvit.jobs.signals import interruptible
from streamvit.model import HMM
from streamvit.resources import Resources


@dataclass(frozen=True)
class Task:
    """What to compute, apart from the input, the output and the resources. It pickles."""

    command: str  # decode, posterior, convert or sample
    model: HMM | None = None
    method: str = "online"
    confidence: bool = False  # add each BED segment's mean posterior
    filtered: bool = False
    lag: int | None = None
    bed9: bool = False
    state: str | None = None  # the state or label that a bedGraph or bigWig shows
    read: ReadOptions = field(default_factory=ReadOptions)
    exposure: Path | None = None
    length: int = 0  # of a sample
    seed: int | None = 0
    hidden: bool = False  # write a sample's states, not its observations

    def identity(self) -> dict[str, str]:
        """All that shapes the result or the saved work, under the names that a message should use."""
        return {
            "command": self.command,
            "model": self.model.fingerprint() if self.model else "",
            "method": self.method,
            "kind of posterior": repr((self.confidence, self.filtered, self.lag)),
            "choice of output columns": repr((self.bed9, self.state)),
            "sample": repr((self.length, self.seed, self.hidden)),
            **reading_identity(self.read),
        }


def run_task(
    task: Task,
    inputs: Observed,
    out: Path | None,
    *,
    resources: Resources = Resources(),  # noqa: B008
    protected: Sequence[Path] = (),
    **options: Unpack[JobOptions],
) -> Summary:
    """Write a task's result to `out`, or as BED to standard output, carrying on from any saved work.

    Several paths are tracks observed at once. `protected` names further files, such as the model's, that
    `out` must not replace.
    """

    def work() -> Summary:
        content = checked_content(task, out, resources)
        run = _run(task, content.kind, resources)
        files = files_read(inputs, task.exposure, task.read.chrom_sizes)
        with open_job(out, [*protected, *files], **options) as job:
            if task.command == "sample":
                input = _sample(task, out, resources)
            else:
                input = open_tracks(
                    inputs,
                    task.read,
                    resources,
                    model=task.model,
                    exposure=task.exposure,
                    scratch=job.scratch,
                )
            content = dataclasses.replace(content, bare=input.bare)
            sink = make_sink(out, content, job.output, resources.io_memory // 2)
            identity = {**task.identity(), "input's name": Path(input.origin).name}
            restarts = task.method == "standard" or run is _copy
            return write_output(job, input, sink, run, identity, restarts=restarts)

    return interruptible(work)


def checked_content(task: Task, out: Path | None, resources: Resources) -> Content:
    """What the task writes. A format that cannot hold it is refused here, before any work."""
    content = _content(task, output_format(out))
    make_sink(out, content, None, resources.io_memory // 2)
    return content


def _content(task: Task, format: str) -> Content:
    if task.command == "convert" or (task.command == "sample" and not task.hidden):
        return Content("observations")
    if task.confidence and format != "bed":
        raise OutputError("Only BED has a column for the mean posterior.\nName an output that ends in .bed.")
    if task.state is not None and format not in ("bedgraph", "bigwig"):
        raise OutputError(
            f"One state's posterior ({task.state}) is written only as a track.\n"
            "Name an output that ends in .bedgraph or .bw."
        )
    if task.command == "posterior" and format != "bed":
        kind = "probabilities"
    else:
        kind = "scored" if task.confidence else "path"
    model = task.model
    assert model is not None
    return Content(kind, model.states, model.labels, model.colors, task.bed9, task.state)


def _run(task: Task, kind: str, resources: Resources) -> Run:
    """Each kind of run is imported when it is needed, since they bring the compiler with them."""
    if task.command in ("convert", "sample"):
        return _copy
    output = "states" if kind == "path" else kind
    function: Callable[..., Iterator[np.ndarray]]
    if task.command == "decode" and task.confidence:
        from streamvit.smoothing.confidence import scored_path

        function = partial(scored_path, method=task.method)
    elif task.command == "decode":
        from streamvit.decoders import decode

        function = partial(decode, method=task.method)
    elif task.lag is None:
        from streamvit.smoothing.posterior import posterior

        function = partial(posterior, method=task.method, output=output, filtered=task.filtered)
    elif task.filtered:
        raise StreamvitError("Filtering is smoothing with a lag of 0.\nGive --filtered or --lag, not both.")
    else:
        from streamvit.smoothing.fixed_lag import lagged

        function = partial(lagged, lag=task.lag, output=output)
    return lambda source, state, store: function(task.model, source, state, store, resources)


def _copy(source: Source, state: dict[str, Any], store: ColumnStore) -> Iterator[np.ndarray]:
    """The run whose result is the observations themselves."""
    state["phase"] = "writing"
    for start, stop in spans(source):
        state["position"] = stop
        yield source.read(start, stop)
        source.release(stop)


def _sample(task: Task, out: Path | None, resources: Resources) -> Input:
    """A sample is an input that is made up as it is read."""
    from streamvit.model.sampling import sample_blocks

    model = task.model
    assert model is not None
    blocks = (pair[task.hidden] for pair in sample_blocks(model, task.length, task.seed))
    if output_format(out) == "fasta":
        alphabet = getattr(model.emissions, "alphabet", None)
        if not alphabet or not all(len(letter) == 1 and letter.isascii() for letter in alphabet):
            raise OutputError(
                f"{out}: FASTA holds letters, and the model has no alphabet of letters.\n"
                "Name an output that ends in .zarr, .h5, .npy or .csv."
            )
        blocks = map(np.array(list(alphabet), "S1").take, blocks)  # type: ignore[assignment]
    columns = None if task.hidden else model.emissions.columns
    options = ReadOptions(memory=resources.io_memory)
    source = StreamSource("sample", blocks, options, fingerprint="sample", columns=columns)
    return OneSource(source)
