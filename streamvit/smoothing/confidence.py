"""The Viterbi path, with the posterior of each position's label beside it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamvit.decoders import DECODERS, check_method
from streamvit.decoders.store import ColumnStore
from streamvit.io.source import Source
from streamvit.model import HMM
from streamvit.resources import Resources
from streamvit.smoothing.posterior import smooth
from streamvit.trellis.outputs import SCORED, scored
from streamvit.trellis.problem import State, bind
from streamvit.trellis.sums import Sums
from streamvit.trellis.viterbi import Trellis


def scored_path(
    model: HMM, source: Source, state: State, store: ColumnStore, resources: Resources, method: str = "online"
) -> Iterator[np.ndarray]:
    """Blocks of SCORED. `state["score"]` is the path's log-probability at the end."""
    check_method(method)
    problem, each = bind(model, source), replace(resources, memory=resources.memory // 2)
    if not problem.measure():
        state.update(phase="decoding", position=0, score=0.0)
        return
    with Trellis(problem, each) as trellis, Sums(problem, each, "probabilities") as sums:
        yield from problem.deliver(_side_by_side(trellis, sums, state, store, method), state, None)


def _side_by_side(
    trellis: Trellis, sums: Sums, state: State, store: ColumnStore, method: str
) -> Iterator[np.ndarray]:
    """The decoder keeps ahead by at least a block of posteriors, and its lead waits in the state."""
    if "lead" not in state:
        state.update(lead=trellis.nothing, decoder={"written": 0}, smoother={}, needed=0)
    nothing, decoder, smoother = np.empty(0, SCORED), state["decoder"], state["smoother"]
    paths = DECODERS[method](trellis, decoder, store.nested("path"))
    posteriors = smooth(sums, smoother, store.nested("posterior"), method)
    while state["written"] < sums.problem.measure():
        if len(state["lead"]) < sums.capacity and (path := next(paths, None)) is not None:
            decoder["written"] += len(path)
            state["lead"] = np.concatenate([state["lead"], path])
            if not len(path):
                state.update(phase=decoder["phase"], position=decoder["position"])
            yield nothing
            continue
        block = next(posteriors)
        state.update(phase=smoother["phase"], position=smoother["position"])
        if block is None:
            yield nothing
        else:
            path, state["lead"] = np.split(state["lead"], [len(block.result)])
            yield scored(block.result, path, sums.problem.model)
    for _ in paths:  # a decoder may give its score only after its last block
        pass
    state["score"] = decoder["score"]
