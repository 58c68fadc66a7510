"""`plot`: read a result, reduce it, draw it and save it."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamvit.errors import InputError, OutputError, StreamvitError, require
from streamvit.io import durable
from streamvit.io.compression import origin_of
from streamvit.io.opening import as_source, open_input
from streamvit.io.source import Input
from streamvit.model import HMM
from streamvit.plotting.arrays import array_pieces
from streamvit.plotting.bed import bed_pieces
from streamvit.plotting.pieces import Legend, Pieces
from streamvit.plotting.profile import Profile
from streamvit.plotting.region import Region, readings
from streamvit.resources import whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
WIDTHS = range(200, 8001)
_ARRAY_SUFFIXES = (".zarr", ".h5", ".hdf5", ".hdf", ".npy", ".bw", ".bigwig")
_GRAPH_SUFFIXES = (".bedgraph", ".bg", ".bdg")


def plot(
    result: Any,
    picture: str | os.PathLike[str] | None = None,
    *,
    region: str | None = None,
    posterior: Any = None,
    model: HMM | None = None,
    width: int = 1600,
    force: bool = False,
) -> "Figure":
    """Draw the states along a region, or along every sequence, with the posterior if there is one.

    result     a file that decode or posterior wrote, what they returned, an array, or arrays by name
    picture    a .png, .svg or .pdf to write; an existing one is replaced only with `force`
    region     a sequence's name, or a part such as "chr1:1-2,000,000", counted from 1 and inclusive
    posterior  probabilities to draw below the states, in any of the same forms
    model      gives the states its labels, colours and order
    width      in pixels
    """
    if whole_number("width", width) not in WIDTHS:
        raise StreamvitError(f"width is {width:,}. Give {WIDTHS[0]} to {WIDTHS[-1]:,} pixels.")
    if picture is not None:
        _check_picture(Path(picture), force)
    matplotlib = require("matplotlib", "plot", "Plotting")
    from streamvit.plotting.drawing import draw

    legend = Legend()
    if model is not None:
        legend.adopt(model.labels, model.colors)
    profile = _read_result(result, legend, region, model, width * 2 // 3, with_values=posterior is None)
    if posterior is not None:
        _read_posterior(posterior, legend, profile, model)
    with matplotlib.rc_context({"text.usetex": False, "savefig.bbox": None, "svg.hashsalt": "streamvit"}):
        figure = draw(profile, legend, Path(result).name if _is_path(result) else "", width)
        if picture is not None:
            _save(figure, Path(picture))
    return figure


def _read_result(
    result: Any, legend: Legend, region: str | None, model: HMM | None, columns: int, with_values: bool
) -> Profile:
    regions, origin = readings(region), _origin(result, "The result")
    profiles = [Profile(reading, columns) for reading in regions]
    names: dict[str, None] = {}
    for piece in _pieces(result, legend, regions, model, graph=False):
        if len(names) < 8:
            names[piece.name] = None
        for candidate in profiles:
            candidate.add_result(piece, origin, with_values)
    profile = next((profile for profile in profiles if profile.sequences), None)
    if profile is not None and (profile.states or profile.curve):
        return profile
    if profile is not None and profile.region.start is not None:
        raise InputError(f"{origin} has nothing in the region {region!r}. Check its start and its end.")
    if region is not None and names and profile is None:
        raise InputError(
            f"{origin} has nothing for the region {region!r}. Its sequences begin with "
            f"{', '.join(map(repr, names))}.\nWrite a region as NAME or NAME:START-END."
        )
    raise InputError(f"{origin} is empty, so there is nothing to draw.")


def _read_posterior(posterior: Any, legend: Legend, profile: Profile, model: HMM | None) -> None:
    legend.value_title = Legend.value_title
    lone = next(iter(profile.sequences)) if len(profile.sequences) == 1 else None
    for piece in _pieces(posterior, legend, [profile.region], model, graph=True, bare_name=lone):
        profile.add_values(piece)
    if not profile.posteriors and not profile.curve:
        raise InputError(
            f"{_origin(posterior, 'The posterior')} has no probabilities where the result lies.\n"
            "Give an array or a bedGraph that posterior wrote for the same input."
        )


def _pieces(
    result: Any,
    legend: Legend,
    regions: Sequence[Region],
    model: HMM | None,
    graph: bool,
    bare_name: str | None = None,
) -> Pieces:
    """Whatever form a result has. A bare array has no name of its own, so it may be given `bare_name`."""
    if _is_path(result):
        name = Path(result).name.lower().removesuffix(".gz")
        if not name.endswith(_ARRAY_SUFFIXES) and not os.path.isdir(result):
            graph = name.endswith(_GRAPH_SUFFIXES) or (graph and not name.endswith(".bed"))
            yield from bed_pieces(os.fspath(result), legend, graph)
            return
        result = open_input(result)
    if isinstance(result, Input):
        bare, named = result.bare, ((source.name, source) for source in result.sequences())
    elif isinstance(result, Mapping):
        bare, named = False, ((str(name), as_source(_array(value))) for name, value in result.items())
    else:
        source = as_source(_array(result))
        bare, named = True, (pair for pair in [(source.name, source)])
    for name, source in named:
        yield from array_pieces(bare_name if bare and bare_name else name, source, legend, regions, model)


def _array(result: Any) -> Any:
    """The array in what `decode` or `posterior` returned."""
    return result[1] if isinstance(result, tuple) and hasattr(result, "_fields") else result


def _is_path(result: Any) -> bool:
    return isinstance(result, str | os.PathLike)


def _origin(result: Any, otherwise: str) -> str:
    return origin_of(result) if _is_path(result) else otherwise


def _check_picture(picture: Path, force: bool) -> None:
    if picture.suffix.lower()[1:] not in FORMATS:
        raise OutputError(
            f"{picture}: the name does not say which picture to write.\nEnd it in .png, .svg or .pdf."
        )
    if os.path.lexists(picture) and not force:
        raise OutputError(
            f"{picture} already exists.\n"
            "Choose another name, or replace it with --force (force=True in Python)."
        )


def _save(figure: "Figure", picture: Path) -> None:
    """The picture appears whole or not at all, and the same result gives the same bytes."""
    kind = picture.suffix.lower()[1:]
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    with (
        durable.writing(picture),
        tempfile.TemporaryDirectory(prefix=".streamvit-", dir=picture.parent) as folder,
    ):
        draft = Path(folder, "picture")
        figure.savefig(draft, format=kind, dpi="figure", metadata=undated)
        durable.sync(draft)
        durable.rename(draft, picture)
