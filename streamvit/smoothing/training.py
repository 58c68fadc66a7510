"""Baum-Welch over any number of sequences."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from streamvit.decoders.store import ColumnStore
from streamvit.errors import InputError, ModelError, StreamvitError
from streamvit.io.source import Source
from streamvit.model import HMM
from streamvit.resources import Resources, whole_number
from streamvit.smoothing.posterior import smooth
from streamvit.trellis.problem import State, bind
from streamvit.trellis.sums import Counts, Sums

PARTS = ("start", "transitions", "emissions")
UNVISITED = 1e-80  # expected moves out of a state; fewer are within the kernels' error


def fit(
    model: HMM,
    sources: Callable[[], Iterable[Source]],
    state: State,
    resources: Resources,
    *,
    iterations: int,
    tolerance: float = 0.0,
    pseudocount: float = 0.0,
    fixed: frozenset[str] = frozenset(),
    scratch: Path | None = None,
) -> Iterator[None]:
    """Train, yielding after each block. A saved `state` carries on from its last whole iteration.

    Each of `state["log_likelihoods"]` belongs to the model that an iteration began with.
    """
    _check(model, iterations, tolerance, pseudocount, fixed)
    if not state:
        state.update(iteration=0, position=0, log_likelihoods=[], counts=[])
        state.update(pseudocount=pseudocount, fixed=sorted(fixed))
    current, scores = fitted(model, state), state["log_likelihoods"]
    while len(scores) < iterations and not (
        tolerance and len(scores) > 1 and scores[-1] - scores[-2] < tolerance
    ):
        total, score, state["position"] = None, 0.0, 0
        for source in sources():
            progress: State = {}
            with (
                Sums(bind(current, source), resources, "moves" if "emissions" in fixed else "counts") as sums,
                closing(ColumnStore(scratch)) as store,
            ):
                for block in smooth(sums, progress, store, "checkpoint"):
                    if block is not None:
                        total = block.result if total is None else total.plus(block.result)
                        state["position"] += block.stop - block.start
                        sums.problem.release(block.start)
                    yield None
            score += progress["score"]
        if total is None:
            raise InputError("There is nothing to train on: every sequence is empty.")
        scores.append(score)
        state["counts"].append(list(total))
        state["iteration"], current = len(scores), _refit(current, state, total)
        yield None


def fitted(model: HMM, state: State) -> HMM:
    """The model that training has made of `model` so far.

    The state keeps counts rather than the model, since a user's own emissions cannot be saved.
    """
    for counts in state["counts"]:
        model = _refit(model, state, Counts(*counts))
    return model


def _refit(model: HMM, state: State, counts: Counts) -> HMM:
    sources, fixed = model.edges.sources, frozenset(state["fixed"])
    if counts.edges is None:  # a user's function of distance
        edges, fixed = np.zeros(len(sources)), fixed | {"transitions"}
    else:
        edges = counts.edges * np.ones(len(sources))
        edges[np.bincount(sources, edges, model.k)[sources] < UNVISITED] = 0.0
    return model.refit(counts.starts, edges, counts.statistics, pseudocount=state["pseudocount"], fixed=fixed)


def _check(model: HMM, iterations: int, tolerance: float, pseudocount: float, fixed: frozenset[str]) -> None:
    whole_number("iterations", iterations, 0)
    if not model.normalised:
        raise ModelError("A model made from scores cannot be trained. Give it probabilities.")
    for name, value in (("tolerance", tolerance), ("pseudocount", pseudocount)):
        if not 0 <= value < math.inf:
            raise StreamvitError(f"{name} is {value!r}. Give a number, 0 or more.")
    for part in fixed - set(PARTS):
        raise StreamvitError(f"{part!r} cannot be held fixed. Choose among {', '.join(PARTS)}.")
