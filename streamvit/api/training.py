"""Making a model from observations."""

import os
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from numbers import Number
from typing import Any

from streamvit.api.arguments import FilePath, check_model, names, one_sequence, optional_path, resources_of
from streamvit.api.results import Fitted
from streamvit.errors import InputError
from streamvit.io.source import Input, Source
from streamvit.jobs.fitting import run_fit
from streamvit.model import HMM


def fit(
    model: HMM | str,
    sequences: Any,
    *,
    iterations: int = 20,
    tolerance: float = 0.0,
    pseudocount: float = 0.0,
    fixed: str | Iterable[str] = (),
    states: int | None = None,
    labels: FilePath | None = None,
    seed: int = 0,
    exposure: bool = False,
    lengths: Any = None,
    positions: Any = None,
    out: FilePath | None = None,
    force: bool = False,
    checkpoint_dir: FilePath | None = None,
    checkpoint_every: float = 10.0,
    threads: int | None = None,
    max_memory: int | str | None = None,
    block_size: int | None = None,
    client: Any = None,
) -> Fitted:
    """Train a copy of a model by Baum-Welch, or make one from nothing.

    model        an HMM to start from, or an emission type such as "poisson" with `states` or `labels`
    sequences    a list of sequences or opened inputs, or just one
    iterations   at most this many
    tolerance    stop once the log-likelihood gains less than this; 0 never stops early
    pseudocount  added to every count that the model allows
    fixed        any of "start", "transitions" and "emissions", to leave as they are
    states       how many states to find, starting from the data and `seed`
    labels       a BED or FASTA file of known states, to count from instead
    exposure     with an emission type: the observations' last column multiplies the expected counts
    lengths      for one array that is several sequences joined
    positions    coordinates; for a list of sequences, a list of them
    out          a model file to write. After a kill, the same call carries on

    The other arguments are those of `decode`.
    """
    if not isinstance(model, str) or "." in model or isinstance(sequences, HMM):
        check_model(model, sequences)
    if labels is not None and not isinstance(labels, str | os.PathLike):
        raise InputError(f"labels is a {type(labels).__name__}. Give the path of a BED or FASTA file.")
    return Fitted(
        *run_fit(
            model,
            _inputs(sequences, model if isinstance(model, HMM) else None, lengths, positions),
            optional_path(out),
            states=states,
            labels=optional_path(labels),
            seed=seed,
            exposure=exposure,
            iterations=iterations,
            tolerance=tolerance,
            pseudocount=pseudocount,
            fixed=frozenset(names(fixed)),
            resources=resources_of(threads, max_memory, block_size, client),
            force=force,
            checkpoint_dir=optional_path(checkpoint_dir),
            checkpoint_every=checkpoint_every,
        )
    )


def _inputs(sequences: Any, model: HMM | None, lengths: Any, positions: Any) -> list[Source | Input]:
    if isinstance(sequences, Mapping) and not isinstance(sequences, Input):
        sequences = sequences.values()
    if isinstance(sequences, Iterator | ValuesView):
        sequences = list(sequences)
    several = isinstance(sequences, list | tuple) and not (sequences and isinstance(sequences[0], Number))
    if not several:
        sequences, positions = [sequences], [positions]
    elif positions is None:
        positions = [None] * len(sequences)
    if not sequences:
        raise InputError("There are no sequences to fit. Give one or more.")
    if len(positions) != len(sequences):
        raise InputError(
            f"positions has {len(positions):,} entries for {len(sequences):,} sequences. Give one each."
        )
    if lengths is not None and len(sequences) > 1:
        raise InputError("lengths divides one array into sequences. With a list of sequences, leave it out.")
    return [
        x
        if isinstance(x, Input) and lengths is None and sites is None
        else one_sequence(x, model, lengths, sites)
        for x, sites in zip(sequences, positions, strict=True)
    ]
