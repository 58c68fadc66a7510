"""The options that commands share, in groups. Each arrives as the field of `Settings` with its name."""

import math
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path, readable=False)  # whoever opens it has the better message


class Count(click.ParamType):
    """A whole number, also as 1e9 or 1,000,000."""

    name = "n"

    def __init__(self, least: int = 1) -> None:
        self.least = least

    def convert(self, value: Any, option: click.Parameter | None, context: click.Context | None) -> int:
        try:
            number = Decimal(str(value).replace(",", "_"))
            if self.least <= number < 1 << 63 and number == int(number):
                return int(number)
        except ArithmeticError:
            pass
        self.fail(f"{value!r}. Give a whole number, {self.least} or more.", option, context)


class Amount(click.ParamType):
    """A finite number that is not negative."""

    name = "x"

    def convert(self, value: Any, option: click.Parameter | None, context: click.Context | None) -> float:
        number = click.FLOAT.convert(value, option, context)
        if not 0 <= number < math.inf:
            self.fail(f"{value!r}. Give a number, 0 or more.", option, context)
        return number


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, which help lists in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def out(text: str, *, required: bool = False) -> Decorator:
    return click.option("-o", "--out", type=PATH, metavar="OUT", required=required, help=text)


def _be_quiet(context: click.Context, _: click.Parameter, quiet: bool) -> None:
    context.obj.quiet = quiet


model = click.argument("model_file", metavar="MODEL", type=PATH)
one_input = click.argument("input_file", metavar="INPUT", type=PATH)

quiet = click.option(
    "-q", "--quiet", is_flag=True, expose_value=False, callback=_be_quiet, help="Say only what is wrong."
)

seed = click.option("--seed", type=Count(0), default=0, help="Seed of the random numbers.  [default: 0]")

segments = together(
    click.option(
        "--method",
        default="online",
        metavar="NAME",
        help="online, standard, checkpoint, hirschberg or topo. They trade time, memory and disk, and "
        "give the same result.  [default: online]",
    ),
    click.option("--confidence", is_flag=True, help="Add each BED segment's mean posterior as a column."),
    click.option("--bed9", is_flag=True, help="Write nine BED columns, with colours for a genome browser."),
)

smoothing = together(
    click.option("--state", metavar="NAME", help="The state or label that a bedGraph or bigWig shows."),
    click.option("--filtered", is_flag=True, help="Use only the observations up to each position."),
    click.option("--lag", type=Count(0), help="Use only the observations up to N positions ahead."),
)

naming = together(
    click.option("--state-labels", type=PATH, metavar="FILE", help="Lines of state, tab, label."),
    click.option("--state-colors", type=PATH, metavar="FILE", help="Lines of state, tab, red,green,blue."),
)

reading = together(
    click.option("--sequence", "sequences", multiple=True, metavar="NAME", help="Only this one; repeatable."),
    click.option(
        "--column", "columns", multiple=True, metavar="NAME", help="A table's column to observe; repeatable."
    ),
    click.option(
        "--gaps",
        type=click.Choice(["missing", "zero"]),
        help="What a track means where it has no value.",
    ),
    click.option("--sites", is_flag=True, help="Observe each record of a track once, at its own coordinate."),
    click.option(
        "--bin-size",
        type=Count(),
        help="Bases per position, where the input does not say.  [default: 200 for ChromHMM files, else 1]",
    ),
    click.option(
        "--chrom-sizes", type=PATH, metavar="FILE", help="Lines of name, tab, length, to clip the last bins."
    ),
)

stacking = together(
    click.option(
        "--track",
        "tracks",
        type=PATH,
        multiple=True,
        metavar="FILE",
        help="A further track to observe along with INPUT; repeatable.",
    ),
    click.option(
        "--exposure",
        type=PATH,
        metavar="FILE",
        help="A track that multiplies the expected counts, such as a matched normal's depth.",
    ),
)

saving = together(
    click.option("--force", is_flag=True, help="Replace an existing OUT, once the new one is complete."),
    click.option(
        "--checkpoint-dir",
        type=PATH,
        metavar="DIR",
        help="Where to keep unfinished work.  [default: it is OUT.partial]",
    ),
    click.option(
        "--checkpoint-every",
        type=Amount(),
        default=10.0,
        metavar="SECONDS",
        help="How often progress is made durable.  [default: 10]",
    ),
)

computing = together(
    click.option("--threads", type=Count(), help="Threads per process.  [default: the usable CPUs]"),
    click.option(
        "--max-memory",
        default="512M",
        metavar="SIZE",
        help="Bound on each process's resident memory.  [default: 512M]",
    ),
    click.option("--block-size", type=Count(), help="Positions per block. It never changes the path."),
)

cluster = together(
    click.option("--workers", type=Count(), help="Run on a local dask cluster of this many processes."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on an existing dask cluster."),
)
