"""Getting observations: from a file, into a store, or from a model."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamvit.api.arguments import FilePath, check_model, names, one_sequence, optional_path
from streamvit.api.results import Sample
from streamvit.api.storing import Saving
from streamvit.errors import InputError, StreamvitError
from streamvit.io.catalogue import Catalogue
from streamvit.io.source import Input, ReadOptions
from streamvit.model import HMM
from streamvit.resources import Resources, whole_number


def open(
    path: FilePath,
    *tracks: FilePath,
    exposure: FilePath | None = None,
    sequences: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
    gaps: str | None = None,
    sites: bool = False,
    bin_size: int | None = None,
    chrom_sizes: FilePath | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Catalogue:
    """The sequences of a file or store, as a mapping by name. None is read until it is used.

    tracks       further files to observe along with the first
    exposure     a track that multiplies the expected counts
    sequences    only these
    columns      the columns of a table to observe
    gaps         "missing" or "zero": what a track means where it has no value
    sites        observe only the listed sites, for transitions that depend on distance
    bin_size     bases per position, where the input does not say
    chrom_sizes  a file of names and lengths, to clip the last bins
    """
    from streamvit.jobs.inputs import open_tracks

    for given in (path, *tracks):
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"sv.open takes paths, not a {type(given).__name__}. Arrays need no opening.")
    if gaps not in (None, "missing", "zero"):
        raise StreamvitError(f'gaps is {gaps!r}. Give "missing" or "zero".')
    options = ReadOptions(
        sequences=names(sequences),
        columns=names(columns),
        gaps=gaps,
        sites=sites,
        bin_size=None if bin_size is None else whole_number("bin_size", bin_size),
        chrom_sizes=optional_path(chrom_sizes),
    )
    paths = [os.fspath(given) for given in (path, *tracks)]
    opened = open_tracks(paths, options, Resources.of(threads, max_memory), exposure=optional_path(exposure))
    return opened if isinstance(opened, Catalogue) else Catalogue(opened, options)


def convert(
    x: Any,
    out: FilePath,
    *,
    force: bool = False,
    checkpoint_dir: FilePath | None = None,
    checkpoint_every: float = 10.0,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> None:
    """Copy a file, an opened input or one sequence to zarr or HDF5. Here a str is a path."""
    if isinstance(x, str | os.PathLike):
        x = [os.fspath(x)]
    elif not isinstance(x, Input):
        x = one_sequence(x, None)
    Saving(out, force, checkpoint_dir, checkpoint_every).run("convert", x, Resources.of(threads, max_memory))


def sample(
    model: HMM,
    n: int,
    *,
    seed: int = 0,
    out: FilePath | None = None,
    force: bool = False,
    checkpoint_dir: FilePath | None = None,
    checkpoint_every: float = 10.0,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Sample:
    """Draw n observations, the same ones for the same seed. With `out`, the states are not kept."""
    from streamvit.model.sampling import sample_blocks

    check_model(model, n)
    n, seed = whole_number("n", n, 0), whole_number("seed", seed, 0)
    resources = Resources.of(threads, max_memory)
    if out is not None:
        saving = Saving(out, force, checkpoint_dir, checkpoint_every)
        saving.run("sample", (), resources, model=model, length=n, seed=seed)
        return Sample(saving.stored(), None)
    states = np.empty(n, model.path_dtype)
    like = model.emissions.sample(states[:0], np.random.default_rng(seed))
    observations = np.empty((n, *like.shape[1:]), like.dtype)
    start = 0
    for observed, hidden in sample_blocks(model, n, seed):
        stop = start + len(hidden)
        observations[start:stop], states[start:stop] = observed, hidden
        start = stop
    return Sample(observations, states)
