"""The commands as one program, and how each kind of failure ends it."""

import signal
from collections.abc import Sequence
from functools import partial
from typing import Any

import click

from streamvit import __version__
from streamvit.cli import batch, files, inference, training
from streamvit.cli.report import Reporter
from streamvit.errors import StreamvitError
from streamvit.jobs.signals import Interrupted, interruptible

FAILED = 1
READER_LEFT = 128 + signal.SIGPIPE  # as for any program in `... | head`


class Program(click.Group):
    """Runs a command with a `Reporter` as its context's object, and turns failures into exit statuses."""

    def invoke(self, context: click.Context) -> Any:
        with Reporter() as report:
            context.obj = report
            try:
                return interruptible(partial(super().invoke, context))
            except BrokenPipeError:
                context.exit(READER_LEFT)
            except Interrupted as stop:
                advice = " Run the same command again to carry on." if report.resumable else ""
                report.alert(f"{stop}.{advice}")
                context.exit(stop.status)
            except (StreamvitError, OSError, MemoryError) as error:
                report.alert(explain(error))
                context.exit(FAILED)

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


def explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "the system refused more memory. Lower --max-memory or --threads, or ask for a larger machine."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="streamvit %(version)s")
def program() -> None:
    """Exact, resumable hidden Markov model decoding for sequences too big for memory.

    \b
    Examples:
      streamvit decode data/cpg8.json data/human_chr16_piece.fa -o islands.bed
      streamvit plot islands.bed -o islands.png
      streamvit fit poisson depth.wig --states 3 -o model.json

    `streamvit COMMAND --help` has each command's options and examples.
    """


for command in (
    inference.decode,
    inference.posterior,
    inference.score,
    training.fit,
    inference.find,
    batch.batch,
    files.convert,
    files.sample,
    files.status,
    files.plot,
):
    program.add_command(command)


def run(arguments: Sequence[str]) -> int:
    """Carry out one command line and return its exit status."""
    try:
        program.main(arguments, prog_name="streamvit")
    except SystemExit as end:
        return int(end.code or 0)
