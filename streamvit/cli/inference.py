"""The commands that apply a model to an input."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamvit.cli import options
from streamvit.cli.report import Reporter, counted
from streamvit.cli.settings import Settings

if TYPE_CHECKING:
    from streamvit.io.source import Input, Source
    from streamvit.model import HMM
    from streamvit.resources import Resources

observing = options.together(options.reading, options.stacking, options.computing)
writing = options.together(options.naming, observing, options.cluster, options.saving, options.quiet)


@click.command()
@options.model
@options.one_input
@options.out("A .bed, .bed.gz, .zarr, .h5 or .npy.  [default: BED on standard output]")
@options.segments
@writing
@click.pass_obj
def decode(report: Reporter, input_file: Path, out: Path | None, **shared: Any) -> None:
    """Find the most probable path of states (Viterbi).

    MODEL is a JSON or ChromHMM model file, or an example's name such as cpg8. INPUT is FASTA, 2bit, zarr,
    HDF5, .npy, a track, a table, or - for standard input. With -o, the same command carries on after a kill.

    \b
    Examples:
      streamvit decode data/cpg8.json data/human_chr16_piece.fa
      streamvit decode gc.json hg38.fa.gz --sequence chr1 -o chr1.bed --confidence
      streamvit decode model.json genome.zarr -o path.zarr --max-memory 256M
    """
    settings = Settings(**shared)
    report.summary(settings.run(settings.task("decode"), [input_file], out, report), "log-probability")


@click.command()
@options.model
@options.one_input
@options.out("A .bed, .bed.gz, .bedgraph, .bw, .zarr, .h5 or .npy.  [default: BED on standard output]")
@options.smoothing
@options.segments
@writing
@click.pass_obj
def posterior(report: Reporter, input_file: Path, out: Path | None, **shared: Any) -> None:
    """Compute each state's probability at each position.

    BED gets the most probable state per position, an array all n x k probabilities, and a bedGraph or
    bigWig those of --state. With -o, the same command carries on after a kill.

    \b
    Examples:
      streamvit posterior model_18.txt GM12878_chr11_binary.txt.gz -o segments.bed
      streamvit posterior data/cpg8.json genome.fa --state island -o island.bw
      sequencer | streamvit posterior gc.json - --lag 100
    """
    settings = Settings(**shared)
    report.summary(settings.run(settings.task("posterior"), [input_file], out, report), "log-likelihood")


@click.command()
@options.model
@options.one_input
@observing
@options.cluster
@options.quiet
@click.pass_obj
def score(report: Reporter, input_file: Path, **shared: Any) -> None:
    """Print each sequence's name and log-likelihood.

    \b
    Example:
      streamvit score data/gc2.json data/human_chr16_piece.fa
    """
    from streamvit.decoders.store import ColumnStore
    from streamvit.jobs.progress import Progress, Summary
    from streamvit.smoothing.posterior import score as forward

    sequences, length, total = 0, 0, 0.0
    with _opened(Settings(**shared), input_file) as (model, opened, resources):
        for source in opened.sequences():
            state: dict[str, Any] = {}
            with contextlib.closing(ColumnStore()) as store:
                for _ in forward(model, source, state, store, resources):
                    position = state["position"]
                    report.progress(
                        Progress(
                            source.name,
                            state["phase"],
                            position,
                            source.length,
                            opened.progress(),
                            length + position,
                        )
                    )
            _print_line(source.name, state["score"])
            sequences, length, total = sequences + 1, length + source.measure(), total + state["score"]
    report.summary(Summary(sequences, length, total), "log-likelihood")


@click.command()
@options.model
@options.one_input
@click.option("--min-length", type=options.Count(), default=1, help="The fewest positions.  [default: 1]")
@click.option("--skip-missing", is_flag=True, help="Match no N or other missing data, which fits any model.")
@observing
@options.quiet
@click.pass_obj
def find(report: Reporter, input_file: Path, min_length: int, skip_missing: bool, **shared: Any) -> None:
    """Find the stretch that matches the model best per symbol.

    Prints a BED line per sequence, whose fifth column is the stretch's mean log score.

    \b
    Example:
      streamvit find data/gc2.json data/human_chr16_piece.fa --min-length 500
    """
    from streamvit import search

    found = 0
    with _opened(Settings(**shared), input_file) as (model, opened, resources):
        for source in opened.sequences():
            try:
                match = search.find(
                    model, source, resources, min_length=min_length, skip_missing=skip_missing
                )
            except search.NoMatch as reason:
                report.warn(str(reason))
            else:
                _print_line(source.name, *_coordinates(source, match.start, match.stop), "match", match.score)
                found += 1
    report.finish(f"a match in {counted(found, 'sequence')}")


@contextlib.contextmanager
def _opened(settings: Settings, input_file: Path) -> Iterator[tuple[HMM, Input, Resources]]:
    from streamvit.jobs.inputs import open_tracks

    with settings.resources() as resources:
        model = settings.model()
        paths = [input_file, *settings.tracks]
        yield (
            model,
            open_tracks(paths, settings.reading(), resources, model=model, exposure=settings.exposure),
            resources,
        )


def _coordinates(source: Source, start: int, stop: int) -> tuple[int, int]:
    """The bases that positions [start, stop) cover."""
    first, last = (int(source.positions(position, position + 1)[0]) for position in (start, stop - 1))
    if source.bins is None:
        return first, last + 1
    end = last + source.bins.step
    return first, min(end, source.bins.limit or end)


def _print_line(*fields: object) -> None:
    click.echo("\t".join(map(str, fields)).encode(errors="surrogateescape"))
