"""Training as a job: it resumes, and its model file follows the rules for every output."""

import copy
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from streamvit.errors import StreamvitError
from streamvit.io.compression import is_pipe, open_bytes
from streamvit.io.fingerprints import combined, stamp
from streamvit.io.source import Input, ReadOptions, Source
from streamvit.jobs.inputs import Observed, files_read, open_tracks, reading_identity
from streamvit.jobs.job import Job, JobOptions, Mark, open_job
from streamvit.jobs.progress import Progress
from streamvit.jobs.signals import interruptible
from streamvit.model import HMM, load_model
from streamvit.resources import Resources


def run_fit(
    model: HMM | str,
    inputs: Sequence[Observed],
    out: Path | None,
    *,
    states: int | None = None,
    labels: Path | None = None,
    seed: int = 0,
    iterations: int = 20,
    tolerance: float = 0.0,
    pseudocount: float = 0.0,
    fixed: frozenset[str] = frozenset(),
    read: ReadOptions = ReadOptions(),  # noqa: B008
    exposures: Sequence[Path] = (),
    exposure: bool = False,
    resources: Resources = Resources(),  # noqa: B008
    protected: Sequence[Path] = (),
    on_iteration: Callable[[int, float], None] | None = None,
    **options: Unpack[JobOptions],
) -> tuple[HMM, list[float]]:
    """Fit a model, or one of an emission type from nothing, and return it with each log-likelihood.

    With `labels` it is counted, and otherwise trained. `exposures` has one file for all inputs or one each.
    `exposure` says that inputs which are already open have theirs as their last column.
    """
    if isinstance(model, str) and states is None and labels is None:
        raise StreamvitError(f"A new {model} model needs a size.\nGive --states K, or --labels FILE.")
    if states is not None and (labels is not None or not isinstance(model, str)):
        decider = "labels" if isinstance(model, str) else "model"
        raise StreamvitError(f"The number of states comes from the {decider}.\nLeave out --states.")
    if len(exposures) not in (0, 1, len(inputs)):
        raise StreamvitError(
            f"There are {len(exposures)} exposures for {len(inputs)} inputs.\nGive one for all, or one each."
        )
    exposure = exposure or bool(exposures)
    recipe = _Recipe(model, states, labels, seed, iterations, tolerance, pseudocount, fixed, exposure)
    files = [path for observed in inputs for path in files_read(observed)]
    files += files_read(exposures, labels, read.chrom_sizes)

    def work() -> tuple[HMM, list[float]]:
        with open_job(out, [*protected, *files], **options) as job, ExitStack() as copies:
            fit = _Fit(recipe, job, resources, on_iteration)
            for number, observed in enumerate(inputs):
                fit.add(observed, exposures[number % len(exposures)] if exposures else None, read, copies)
            identity = {**recipe.identity(), **reading_identity(read)}
            log_likelihoods = job.carry_out(fit.attempt, identity, fit.fingerprint)
            return fit.result or load_model(str(out)), log_likelihoods

    return interruptible(work)


@dataclass(frozen=True)
class _Recipe:
    model: HMM | str
    states: int | None
    labels: Path | None
    seed: int
    iterations: int
    tolerance: float
    pseudocount: float
    fixed: frozenset[str]
    exposure: bool

    def identity(self) -> dict[str, str]:
        model = self.model
        new = repr((model, self.states, self.seed, self.exposure))
        return {
            "command": "fit",
            "model": model.fingerprint() if isinstance(model, HMM) else new,
            "file of labels": str(self.labels and stamp(self.labels)),
            "training options": repr((self.iterations, self.tolerance, self.pseudocount, sorted(self.fixed))),
        }


class _Fit:
    def __init__(
        self,
        recipe: _Recipe,
        job: Job,
        resources: Resources,
        on_iteration: Callable[[int, float], None] | None,
    ) -> None:
        self._recipe, self._job, self._resources, self._on_iteration = recipe, job, resources, on_iteration
        self._given = recipe.model if isinstance(recipe.model, HMM) else None
        self._inputs: list[Input] = []
        self._piped = recipe.labels is not None and is_pipe(recipe.labels)
        self.result: HMM | None = None

    def add(self, observed: Observed, exposure: Path | None, read: ReadOptions, copies: ExitStack) -> None:
        if not isinstance(observed, Source | Input):
            observed = [self._copy(path, copies) if is_pipe(path) else path for path in observed]
        self._inputs.append(
            open_tracks(
                observed,
                read,
                self._resources,
                model=self._given,
                exposure=exposure,
                scratch=self._job.scratch,
            )
        )

    def fingerprint(self) -> str | None:
        parts = [input.fingerprint() for input in self._inputs]
        return None if self._piped or None in parts else combined(*parts)

    def attempt(self, mark: Mark | None) -> tuple[Path | None, list[float]]:
        self.result, log_likelihoods = self._count() if self._recipe.labels else self._train(mark or {})
        if self._job.output is None:
            return None, log_likelihoods
        self.result.save(self._job.output / "model.json")
        return self._job.output / "model.json", log_likelihoods

    def _copy(self, pipe: Path | str, copies: ExitStack) -> Path:
        """Every iteration reads the input again, which a pipe does not allow."""
        self._piped = True
        folder = copies.enter_context(tempfile.TemporaryDirectory(dir=self._job.scratch))
        path = Path(folder, "standard input")
        with open_bytes(str(pipe), 1) as stream, open(path, "wb") as file:
            shutil.copyfileobj(stream, file)
        return path

    def _sources(self) -> Iterator[Source]:
        return (source for input in self._inputs for source in input.sequences(pack=True))

    def _count(self) -> tuple[HMM, list[float]]:
        from streamvit.smoothing.counting import count_labelled

        recipe = self._recipe
        assert recipe.labels is not None
        counted = count_labelled(
            recipe.model,
            self._inputs,
            recipe.labels,
            pseudocount=recipe.pseudocount,
            fixed=recipe.fixed,
            exposure=recipe.exposure,
        )
        return counted, []

    def _train(self, state: dict[str, Any]) -> tuple[HMM, list[float]]:
        from streamvit.smoothing.initial import initial_model
        from streamvit.smoothing.training import fit, fitted

        recipe = self._recipe
        first = self._given or initial_model(
            str(recipe.model), self._sources, recipe.states or 0, seed=recipe.seed, exposure=recipe.exposure
        )
        steps = fit(
            first,
            self._sources,
            state,
            self._resources,
            iterations=recipe.iterations,
            tolerance=recipe.tolerance,
            pseudocount=recipe.pseudocount,
            fixed=recipe.fixed,
            scratch=self._job.scratch,
        )

        def progress() -> Progress:
            done, position = len(state["log_likelihoods"]), state["position"]
            return Progress(
                "",
                f"iteration {min(done + 1, recipe.iterations)}",
                position,
                None,
                done / (recipe.iterations or 1),
                position,
            )

        told = len(state.get("log_likelihoods", ()))
        for _ in steps:
            known = self._tell(state["log_likelihoods"], told)
            self._job.milestone(progress, lambda: copy.deepcopy(state), save=known > told)
            told = known
        self._tell(state["log_likelihoods"], told)
        return fitted(first, state), list(state["log_likelihoods"])

    def _tell(self, log_likelihoods: list[float], told: int) -> int:
        """Report the iterations after the first `told`, and return how many there are."""
        if self._on_iteration:
            for number, value in enumerate(log_likelihoods[told:], told + 1):
                self._on_iteration(number, value)
        return len(log_likelihoods)
