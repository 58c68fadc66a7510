"""The commands that make or look at files."""

from pathlib import Path
from typing import Any

import click

from streamvit.cli import options
from streamvit.cli.report import Reporter
from streamvit.cli.settings import Settings


@click.command()
@options.one_input
@click.argument("out", type=options.PATH)
@options.reading
@options.stacking
@options.computing
@options.saving
@options.quiet
@click.pass_obj
def convert(report: Reporter, input_file: Path, out: Path, **shared: Any) -> None:
    """Copy any input to zarr or HDF5, which are the quickest to read.

    \b
    Examples:
      streamvit convert hg38.fa.gz hg38.zarr
      streamvit convert mark1.bw marks.h5 --track mark2.bw --bin-size 200
    """
    settings = Settings(**shared)
    report.summary(settings.run(settings.task("convert"), [input_file], out, report))


@click.command()
@options.model
@click.option("-n", "--length", type=options.Count(0), required=True, help="How many positions, such as 1e9.")
@options.out("A .zarr, .h5, .npy, .fa, .csv or .tsv.", required=True)
@options.seed
@click.option("--hidden", is_flag=True, help="Write the states behind this seed's observations instead.")
@options.computing
@options.saving
@options.quiet
@click.pass_obj
def sample(report: Reporter, length: int, out: Path, seed: int, hidden: bool, **shared: Any) -> None:
    """Draw a sequence from a model.

    \b
    Examples:
      streamvit sample data/casino.json -n 1e6 -o rolls.fa --seed 1
      streamvit sample data/casino.json -n 1e6 -o truth.bed --seed 1 --hidden
    """
    settings = Settings(**shared)
    task = settings.task("sample", length=length, seed=seed, hidden=hidden)
    report.summary(settings.run(task, [], out, report))


@click.command()
@click.argument("out", type=options.PATH)
@click.option("--checkpoint-dir", type=options.PATH, metavar="DIR", help="As it was given to the run.")
def status(out: Path, checkpoint_dir: Path | None) -> None:
    """Say how far an unfinished run is, and whether it is alive.

    \b
    Example:
      streamvit status chr1.bed
    """
    from streamvit.jobs.status import status as look

    found = look(out, checkpoint_dir)
    click.echo(found)
    if found.condition == "absent":
        raise SystemExit(1)


@click.command()
@click.argument("result", type=options.PATH)
@click.option(
    "-o", "--out", type=options.PATH, metavar="PICTURE", required=True, help="A .png, .svg or .pdf."
)
@click.option("--region", help="Such as chr1 or chr1:1-2000000.  [default: everything]")
@click.option("--posterior", type=options.PATH, metavar="FILE", help="Probabilities to draw with the states.")
@click.option("--model", type=options.PATH, metavar="FILE", help="Names and colours the states of a .npy.")
@click.option("--width", type=options.Count(), default=1600, help="In pixels.  [default: 1600]")
@click.option("--force", is_flag=True, help="Replace an existing PICTURE.")
@options.quiet
def plot(result: Path, out: Path, model: Path | None, **keywords: Any) -> None:
    """Draw a result of decode or posterior.

    \b
    Examples:
      streamvit plot islands.bed -o islands.png
      streamvit plot path.zarr --posterior posterior.zarr --region chr1:1-2000000 -o chr1.png
    """
    from streamvit import plotting
    from streamvit.model import load_model

    plotting.plot(result, out, model=load_model(model) if model else None, **keywords)
