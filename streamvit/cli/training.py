"""The command that makes a model from data."""

from pathlib import Path
from typing import Any

import click

from streamvit.cli import options
from streamvit.cli.report import Reporter, counted
from streamvit.cli.settings import STANDARD_STREAM, Settings
from streamvit.errors import ModelError, StreamvitError


@click.command()
@click.argument("start", metavar="MODEL|TYPE")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.PATH)
@options.out("The model file to write, as JSON.", required=True)
@click.option("--states", type=options.Count(), metavar="K", help="With TYPE: how many states to find.")
@click.option("--labels", type=options.PATH, metavar="FILE", help="Count from known states, as BED or FASTA.")
@click.option("--iterations", type=options.Count(0), default=20, help="At most this many.  [default: 20]")
@click.option(
    "--tolerance",
    type=options.Amount(),
    default=0.0,
    help="Stop once the log-likelihood gains less than this.  [default: never]",
)
@click.option("--pseudocount", type=options.Amount(), default=0.0, help="Add to each count.  [default: 0]")
@click.option(
    "--fix",
    "fixed",
    type=click.Choice(["start", "transitions", "emissions"]),
    multiple=True,
    help="Leave these parameters as they are; repeatable.",
)
@options.seed
@options.naming
@options.reading
@options.stacking
@options.computing
@options.cluster
@options.saving
@options.quiet
@click.pass_obj
def fit(
    report: Reporter,
    start: str,
    inputs: tuple[Path, ...],
    out: Path,
    states: int | None,
    labels: Path | None,
    iterations: int,
    tolerance: float,
    pseudocount: float,
    fixed: tuple[str, ...],
    seed: int,
    **shared: Any,
) -> None:
    """Train a model (Baum-Welch), or make one from nothing.

    Start from a MODEL file, or give an emission TYPE with --states or --labels. The types are
    categorical, bernoulli, gaussian, poisson, negative_binomial and binomial.

    \b
    Examples:
      streamvit fit data/gc2.json chr1.fa chr2.fa -o fitted.json --iterations 10
      streamvit fit poisson tumour.wig --exposure normal.wig --states 4 -o depth.json
      streamvit fit categorical genome.fa --labels genes.bed -o genes.json
    """
    from streamvit.jobs.fitting import run_fit
    from streamvit.model import example_models
    from streamvit.model.emissions import TYPES

    if out == STANDARD_STREAM:
        raise StreamvitError("A model is not written to standard output. Name a file, as in -o model.json.")
    is_type = start in TYPES
    if not is_type and not Path(start).exists() and start not in example_models():
        raise ModelError(f"{start} is neither a model file nor an emission type ({', '.join(TYPES)}).")
    settings = Settings(model_file=None if is_type else Path(start), **shared)
    if settings.tracks and len(inputs) > 1:
        raise StreamvitError(
            "--track goes with one INPUT. Join each sample's tracks with `streamvit convert --track`, "
            "and fit to the results."
        )
    report.resumable = STANDARD_STREAM not in inputs
    with settings.resources() as resources:
        model, log_likelihoods = run_fit(
            start if is_type else settings.model(),
            [[path, *settings.tracks] for path in inputs],
            out,
            states=states,
            labels=labels,
            seed=seed,
            iterations=iterations,
            tolerance=tolerance,
            pseudocount=pseudocount,
            fixed=frozenset(fixed),
            read=settings.reading(),
            exposures=[settings.exposure] if settings.exposure else [],
            resources=resources,
            on_progress=report.progress,
            on_iteration=lambda number, value: report.note(f"iteration {number}: log-likelihood {value:.4f}"),
            **settings.saving(),
        )
    how = f"after {counted(len(log_likelihoods), 'iteration')}" if labels is None else "from the labels"
    report.finish(f"{counted(model.k, 'state')} {how}")
