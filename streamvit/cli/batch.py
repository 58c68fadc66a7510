"""The command that applies a model to many inputs."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamvit.cli import options
from streamvit.cli.inference import writing
from streamvit.cli.report import Reporter
from streamvit.cli.settings import Settings
from streamvit.errors import StreamvitError

if TYPE_CHECKING:
    from streamvit.jobs.batch import Outcome

COLUMNS = ("input", "status", "length", "log_prob", "seconds", "output", "error")


def _share(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{text!r}. Write it like 3/10, counting the shares from 1.")
    return int(match[1]), int(match[2])


@click.command()
@options.model
@click.argument("input_files", metavar="INPUT...", type=options.PATH, nargs=-1, required=True)
@click.option("-o", "--out", type=options.PATH, metavar="DIR", required=True, help="The outputs' folder.")
@click.option("--posterior", is_flag=True, help="Write what `posterior` would, not what `decode` would.")
@click.option(
    "--format", default="bed", metavar="SUFFIX", help="Such as bed.gz, zarr, h5, npy or bw.  [default: bed]"
)
@click.option(
    "--share", default="1/1", metavar="I/N", callback=_share, help="Take only the I-th of N shares of them."
)
@options.smoothing
@options.segments
@writing
@click.pass_obj
def batch(
    report: Reporter,
    input_files: tuple[Path, ...],
    out: Path,
    posterior: bool,
    format: str,
    share: tuple[int, int],
    **shared: Any,
) -> None:
    """Decode many inputs, each to DIR/<stem>.bed.

    A bad input fails alone. Prints a table of each input's status, length, log-probability and time. The
    same command skips what is finished and unchanged, and carries on with the rest.

    \b
    Examples:
      streamvit batch data/cpg8.json genomes/*.fa.gz -o islands
      streamvit batch model_18.txt binarised/*.txt.gz -o segments --posterior --workers 8
      streamvit batch gc.json samples/*.zarr -o paths --format zarr --share 3/10
    """
    from streamvit.jobs.batch import run_batch

    settings = Settings(**shared)
    if not posterior and (settings.state is not None or settings.filtered or settings.lag is not None):
        raise StreamvitError("--state, --filtered and --lag are about posteriors. Add --posterior.")

    def tell(outcome: Outcome, number: int, total: int) -> None:
        if outcome.error:
            report.alert(f"[{number}/{total}] {outcome.input} failed: {outcome.error}")
        elif outcome.status == "done":
            report.note(f"[{number}/{total}] wrote {outcome.out}")

    task = settings.task("posterior" if posterior else "decode")
    report.resumable = True
    with settings.resources() as resources:
        outcomes = run_batch(
            task,
            input_files,
            out,
            resources,
            format=format,
            share=share,
            tracks=settings.tracks,
            on_outcome=tell,
            **settings.saving(),
        )
    for row in (COLUMNS, *map(_row, outcomes)):
        click.echo("\t".join(row).encode(errors="surrogateescape"))
    counts = Counter(outcome.status for outcome in outcomes)
    report.finish(", ".join(f"{counts[status]:,} {status}" for status in ("done", "skipped", "failed")))
    if counts["failed"]:
        click.get_current_context().exit(1)


def _row(outcome: Outcome) -> list[str]:
    return [
        _cell(str(outcome.input), "./"),
        outcome.status,
        *("" if number is None else str(number) for number in (outcome.length, outcome.log_prob)),
        f"{outcome.seconds:.3f}",
        "" if outcome.error else _cell(str(outcome.out), "./"),
        _cell((outcome.error or "").replace("\n", " "), "'"),
    ]


def _cell(text: str, guard: str) -> str:
    """Text that stays in its cell. `guard` goes before what a spreadsheet would take for a formula."""
    text = re.sub(r"[\\\x00-\x1f\x7f]", lambda match: repr(match[0])[1:-1], text)
    return guard + text if text.startswith(tuple('=+-@" ')) else text
