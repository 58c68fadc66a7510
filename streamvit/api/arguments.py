"""Checks of a caller's arguments, with messages for the mistakes that a newcomer makes."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamvit.errors import InputError, ModelError
from streamvit.io.opening import as_source
from streamvit.io.source import Input, Source
from streamvit.model import HMM
from streamvit.resources import Resources

FilePath = str | os.PathLike[str]

_FILE_NAME = re.compile(r".*(/.*|\.[A-Za-z0-9]{1,8})")
_LONGEST_PATH = 4096


def check_model(model: Any, second: Any = None) -> None:
    """Refuse a first argument that is no model. `second` is the argument after it."""
    if isinstance(model, HMM):
        return
    if isinstance(second, HMM):
        raise ModelError("The arguments are swapped. Give the model first, as in sv.decode(model, x).")
    if isinstance(model, str | os.PathLike):
        raise ModelError(f"The model is text or a path. Load it first: sv.load_model({str(model)!r:.200}).")
    if type(model).__module__.startswith("hmmlearn"):
        raise ModelError("The model is hmmlearn's. Convert it first: sv.HMM.from_hmmlearn(model).")
    raise ModelError(f"The model is a {type(model).__name__}. Give an sv.HMM, built or from sv.load_model.")


def one_sequence(x: Any, model: HMM | None, lengths: Any = None, positions: Any = None) -> Source:
    """The source for a caller's observations."""
    if isinstance(x, str | os.PathLike) and _names_a_file(x, model):
        raise InputError(
            f"{str(x)!r} looks like a file's name, where observations are wanted. "
            f"Open it and pick a sequence: sv.open({str(x)!r})[name]."
        )
    if isinstance(x, Input):
        x = _only_sequence(x)
    return as_source(x, lengths=lengths, positions=positions)


def resources_of(
    threads: int | None, max_memory: int | str | None, block_size: int | None, client: Any
) -> Resources:
    """The resources of a call that may be given a dask client."""
    if client is not None:
        from streamvit.jobs.cluster import Cluster

        client = Cluster(client)
    return Resources.of(threads, max_memory, block_size, client)


def names(given: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several."""
    return (given,) if isinstance(given, str) else tuple(given)


def optional_path(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def _names_a_file(x: FilePath, model: HMM | None) -> bool:
    """Any other str is a sequence of letters, and so is one that the model's alphabet can spell."""
    if not isinstance(x, str):
        return True
    if len(x) > _LONGEST_PATH or not ("." in x or "/" in x) or not _FILE_NAME.fullmatch(x):
        return False
    emissions = model.emissions if model else None
    known = [*(getattr(emissions, "alphabet", None) or ()), *getattr(emissions, "missing", ())]
    return any(mark in x and mark not in known for mark in "./")


def _only_sequence(opened: Any) -> Source:
    names = list(opened)
    if len(names) != 1:
        advice = f"Pick it by name, as in sv.open(...)[{names[0]!r}]." if names else "Check the file."
        raise InputError(f"{opened.origin} holds {len(names):,} sequences, where one is wanted. {advice}")
    return opened[names[0]]
