"""Find the path's state at the middle and recurse on both halves: log n passes, and no disk."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import numpy as np

from streamvit.decoders.division import Division, half
from streamvit.decoders.store import ColumnStore, Ledger
from streamvit.errors import ModelError
from streamvit.model import HMM
from streamvit.trellis.evidence import derived
from streamvit.trellis.problem import PackedProblem, State
from streamvit.trellis.viterbi import Trellis


def hirschberg(trellis: Trellis, state: State, store: ColumnStore) -> Iterator[np.ndarray]:
    return Division(trellis, state, Ledger(state), half, trellis.block).decode_all()


def topo(trellis: Trellis, state: State, store: ColumnStore) -> Iterator[np.ndarray]:
    """Hirschberg, with each half narrowed to the states that lie between its first and its last."""
    ranks = _ranks(trellis.problem.model)

    def between(trellis: Trellis, before: int | None, last: int) -> np.ndarray:
        own = ranks if trellis.states is None else ranks[trellis.states]
        return np.flatnonzero((own >= (0 if before is None else own[before])) & (own <= own[last]))

    # Each sequence of a pack begins again, so a range of a pack can visit any state.
    narrow = None if isinstance(trellis.problem, PackedProblem) else between
    return Division(trellis, state, Ledger(state), half, trellis.block, narrow).decode_all()


def _ranks(model: HMM) -> np.ndarray:
    """Each state's place in an order in which no transition goes backwards."""
    cache = derived(model)
    if "ranks" not in cache:
        edges = model.edges
        sorter = TopologicalSorter[int](dict.fromkeys(range(model.k), ()))
        onward = (edges.sources != edges.targets) & (edges.scores > -np.inf)
        for source, target in zip(
            edges.sources[onward].tolist(), edges.targets[onward].tolist(), strict=True
        ):
            sorter.add(target, source)
        try:
            cache["ranks"] = np.argsort(list(sorter.static_order()))
        except CycleError as error:
            names = [model.states[state] for state in error.args[1]]
            cycle = " -> ".join(names if len(names) <= 12 else [*names[:8], "...", *names[-2:]])
            raise ModelError(
                f"The topo method needs a model with no cycles but self-loops, and this one has {cycle}.\n"
                "Use the hirschberg method, which gives the same path in the same memory."
            ) from None
    return cache["ranks"]
