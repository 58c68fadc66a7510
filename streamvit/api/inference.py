"""What a model says about one sequence: its path, its posterior, its likelihood and its best stretch."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from streamvit import decoders
from streamvit.api.arguments import FilePath, check_model, one_sequence, resources_of
from streamvit.api.results import Decoded, Posterior
from streamvit.api.storing import Saving
from streamvit.decoders.store import ColumnStore
from streamvit.errors import StreamvitError
from streamvit.io.source import Source
from streamvit.kernels.alignment import aligned
from streamvit.model import HMM
from streamvit.resources import Resources

if TYPE_CHECKING:
    from streamvit.search import Match


def decode(
    model: HMM,
    x: Any,
    *,
    method: str = "online",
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
) -> Decoded:
    """The Viterbi path. Every method, thread count and block size gives the same one.

    x                 a sequence from `sv.open`, a numpy, zarr, h5py or dask array, or a str of letters
    method            online, standard, checkpoint, hirschberg or topo
    lengths           where `x` is several sequences joined, the length of each
    positions         the observations' coordinates, for transitions that depend on distance
    out               a file to write instead of filling memory. After a kill, the same call carries on
    force             replace an existing `out`, once the new one is complete
    checkpoint_dir    where unfinished work is kept; by default beside `out`
    checkpoint_every  seconds between saves of that work
    threads           by default, as many as this process may use
    max_memory        bound on the library's buffers, such as "256M"; a result in memory is extra
    block_size        positions per block
    client            a dask client, to run the blocks on its cluster
    """
    source = _observed(model, x, lengths, positions)
    resources = resources_of(threads, max_memory, block_size, client)
    if out is not None:
        saving = Saving(out, force, checkpoint_dir, checkpoint_every)
        return Decoded(saving.run("decode", source, resources, model=model, method=method), saving.stored())
    run = functools.partial(decoders.decode, model, resources=resources, method=method)
    return Decoded(*_in_memory(run, source, (), model.path_dtype))


def posterior(
    model: HMM,
    x: Any,
    *,
    method: str = "online",
    filtered: bool = False,
    lag: int | None = None,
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
) -> Posterior:
    """The probability of each state at each position: float64 in memory, float32 in `out`.

    filtered  use only the observations up to each position
    lag       use only those up to this many positions ahead

    The other arguments are those of `decode`.
    """
    from streamvit.smoothing import posterior as smoothing

    decoders.check_method(method)
    source = _observed(model, x, lengths, positions)
    resources = resources_of(threads, max_memory, block_size, client)
    if filtered and lag is not None:
        raise StreamvitError("filtered=True is the same as lag=0. Give only one of them.")
    if out is not None:
        saving = Saving(out, force, checkpoint_dir, checkpoint_every)
        total = saving.run(
            "posterior", source, resources, model=model, method=method, filtered=filtered, lag=lag
        )
        return Posterior(total, saving.stored())
    if lag is None:
        run = functools.partial(
            smoothing.posterior, model, resources=resources, method=method, filtered=filtered
        )
    else:
        from streamvit.smoothing.fixed_lag import lagged

        run = functools.partial(lagged, model, resources=resources, lag=lag)
    return Posterior(*_in_memory(run, source, (model.k,), np.float64, fills=lag is None))


def score(
    model: HMM,
    x: Any,
    *,
    lengths: Any = None,
    positions: Any = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
    block_size: int | None = None,
    client: Any = None,
) -> float:
    """The log-likelihood of the observations, over all paths. The arguments are those of `decode`."""
    from streamvit.smoothing import posterior as smoothing

    source = _observed(model, x, lengths, positions)
    run = functools.partial(
        smoothing.score, model, resources=resources_of(threads, max_memory, block_size, client)
    )
    return _complete(run, source)


def find(
    model: HMM,
    x: Any,
    *,
    min_length: int = 1,
    skip_missing: bool = False,
    positions: Any = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
    block_size: int | None = None,
) -> "Match":
    """The stretch of `min_length` positions or more that matches the model best per symbol.

    Missing data has likelihood 1, so a run of it tends to win. With `skip_missing`, a stretch holds none.
    """
    from streamvit import search

    source = _observed(model, x, None, positions)
    return search.find(
        model,
        source,
        Resources.of(threads, max_memory, block_size),
        min_length=min_length,
        skip_missing=skip_missing,
    )


def _observed(model: HMM, x: Any, lengths: Any, positions: Any) -> Source:
    check_model(model, x)
    return one_sequence(x, model, lengths, positions)


def _in_memory(
    run: Callable[..., Iterator[np.ndarray]],
    source: Source,
    row: tuple[int, ...],
    dtype: Any,
    fills: bool = True,
) -> tuple[float, np.ndarray]:
    """A run's score and its whole result. `fills` says that the run can write into the caller's array."""
    if fills and source.length is not None:
        result = aligned((source.length, *row), dtype=dtype)
        return _complete(run, source, into=result), result
    grown = bytearray()  # grows in place, where joining blocks at the end would hold the result twice
    total = _complete(run, source, lambda block: grown.extend(np.ascontiguousarray(block, dtype).data))
    return total, np.frombuffer(grown, dtype).reshape(-1, *row)


def _complete(
    run: Callable[..., Iterator[np.ndarray]],
    source: Source,
    keep: Callable[[np.ndarray], None] | None = None,
    **keywords: Any,
) -> float:
    state: dict[str, Any] = {}
    store = ColumnStore()
    try:
        for block in run(source, state, store, **keywords):
            if keep and len(block):
                keep(block)
    finally:
        store.close()
    return state["score"]
