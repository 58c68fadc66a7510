"""A model and a sequence as one chain of positions, whether the sequence is one or a pack of many."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamvit.errors import ImpossibleSequence
from streamvit.io.source import Source
from streamvit.kernels.tiles import copy_between
from streamvit.model import HMM
from streamvit.model.emissions.categorical import Categorical
from streamvit.model.transitions import Edges
from streamvit.trellis.evidence import Evidence, derived, moves, observations, observe

State = dict[str, Any]  # all the progress of a run, in values that can be saved


@dataclass(frozen=True, eq=False)
class Chain:
    """The hidden half of a model, as unrounded logs."""

    start: np.ndarray
    edges: Edges
    end: np.ndarray
    emitting: np.ndarray  # the same number for states that can emit much the same symbols
    varies: bool = False  # whether the edges' scores depend on the position

    @property
    def k(self) -> int:
        return len(self.start)

    def among(self, states: np.ndarray) -> tuple["Chain", np.ndarray]:
        """The chain on some states, given in rising order, and which of the edges it keeps."""
        index = np.full(self.k, -1, np.int32)
        index[states] = np.arange(len(states))
        sources, targets = index[self.edges.sources], index[self.edges.targets]
        kept = np.flatnonzero((sources >= 0) & (targets >= 0))
        edges = _edges(len(states), sources[kept], targets[kept], self.edges.scores[kept])
        return Chain(self.start[states], edges, self.end[states], self.emitting[states], self.varies), kept


def _edges(k: int, sources: np.ndarray, targets: np.ndarray, scores: np.ndarray) -> Edges:
    return Edges(np.searchsorted(targets, np.arange(k + 1)), sources, targets, scores)


def _emitting(model: HMM) -> np.ndarray:
    """Each state's first possible symbol."""
    emissions = model.emissions
    if not isinstance(emissions, Categorical) or emissions.probabilities is None:
        return np.zeros(model.k, np.int64)
    return (emissions.probabilities > 0).argmax(axis=1)


class Problem:
    """One sequence."""

    def __init__(self, model: HMM, source: Source) -> None:
        self.model, self.source = model, source
        cache = derived(model)
        if "chain" not in cache:
            cache["chain"] = Chain(
                model.log_start, model.edges, model.log_end, _emitting(model), model.distance is not None
            )
        self.chain: Chain = cache["chain"]

    @property
    def length(self) -> int | None:
        return self.source.length

    def reach(self, stop: int) -> int:
        return self.source.reach(stop)

    def release(self, before: int) -> None:
        self.source.release(max(self.outer(before) - 1, 0))  # a gap is measured from the position before

    def measure(self) -> int:
        return self.reach(1 << 62)

    def footprint(self) -> tuple[int, bool]:
        """About the bytes that reading takes per position, and whether likelihoods may come as tiles."""
        emissions = self.model.emissions
        if emissions.symbols is not None:
            return 9, emissions.symbols > 254
        return 24 * (emissions.width or self.model.k), True

    def outer(self, position: int) -> int:
        """The source's own position."""
        return position

    def evidence(self, start: int, stop: int) -> Evidence:
        return observe(self.model, self.source, start, stop)

    def observations(self, start: int, stop: int) -> np.ndarray:
        """One for each position."""
        return observations(self.model, self.source, start, stop)

    def moves(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The kind of move into each position, and each kind's scores."""
        return moves(self.model, self.source, start, stop)

    def portable(self, start: int, stop: int) -> Source:
        """The source of a range and the position on either side of it, for another process."""
        return self.source.portable(max(self.outer(start) - 1, 0), self.outer(stop) + 1)

    def own(self, start: int, block: np.ndarray) -> np.ndarray:
        """The part of a result that is about the source's positions and the model's states."""
        return block

    def split(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Counts of the chain's edges, as counts of further sequences' starts and of the model's edges."""
        return np.zeros(self.model.k), counts

    def impossible(self, position: int, at_end: bool = False) -> ImpossibleSequence:
        position = self.outer(position)
        if at_end:
            problem = (
                "no path through the sequence ends in a state that the model's `end` allows.\n"
                "Check that the sequence is whole, or give more states a weight in `end`."
            )
            return ImpossibleSequence(position, problem, self.source.place(position - 1) + " (the last)")
        problem = (
            "the model gives the sequence up to here a probability of 0.\n"
            "Check the observation, or replace zeros in the model that rule it out with small probabilities."
        )
        return ImpossibleSequence(position, problem, self.source.place(position))

    def deliver(
        self, blocks: Iterator[np.ndarray], state: State, into: np.ndarray | None
    ) -> Iterator[np.ndarray]:
        """Hand on a run's blocks as the source's, and release what lies before `state["needed"]`.

        A run that may read behind what it has yielded says how far back in that entry.
        """
        state.setdefault("written", 0)
        if state["written"]:
            self._release(state)
        for block in blocks:
            start = state["written"]
            state["written"] += len(block)
            block = self.own(start, block)
            if into is not None and not np.may_share_memory(block, into):
                start = self.outer(start)
                into[start : start + len(block)] = block
            yield block
            self._release(state)

    def _release(self, state: State) -> None:
        self.release(state["needed" if "needed" in state else "written"])


class PackedProblem(Problem):
    """Many sequences, joined by separators that only one further state can emit.

    Every state moves to that one with its end weight, and it moves on with the start weights. So the
    joined sequence has the parts' paths, posteriors and total score, and no kernel knows of packs.
    """

    def __init__(self, model: HMM, source: Source) -> None:
        super().__init__(model, source)
        assert source.lengths is not None
        lengths = source.lengths[source.lengths > 0]
        self._total = int(lengths.sum()) + len(lengths) - 1
        self._separators = np.cumsum(lengths[:-1] + 1, dtype=np.int64) - 1
        cache = derived(model)
        if "joined" not in cache:
            cache["joined"] = _with_separator(self.chain)
        self.chain, self._order = cache["joined"]

    @property
    def length(self) -> int:
        return self._total

    def reach(self, stop: int) -> int:
        return min(stop, self._total)

    def outer(self, position: int) -> int:
        return position - int(np.searchsorted(self._separators, position))

    def _gaps(self, start: int, stop: int) -> np.ndarray:
        """Where a range has separators."""
        return self._separators[start - self.outer(start) : stop - self.outer(stop)] - start

    def _is_own(self, start: int, stop: int) -> np.ndarray:
        own = np.ones(stop - start, bool)
        own[self._gaps(start, stop)] = False
        return own

    def evidence(self, start: int, stop: int) -> Evidence:
        gaps, k = self._gaps(start, stop), self.model.k
        separator = np.where(np.arange(k + 1) == k, 0.0, -np.inf)
        if len(gaps) == stop - start:
            return Evidence.coded(np.zeros(stop - start, np.uint8), separator[None], False)
        inner = super().evidence(self.outer(start), self.outer(stop))

        def widened(rows: np.ndarray) -> np.ndarray:
            return np.column_stack([rows, np.full(len(rows), -np.inf)])

        if inner.table is not None:
            cache = derived(inner.table)
            if "separated" not in cache:
                cache["separated"] = np.vstack([widened(inner.table), separator])
            codes = np.full(stop - start, len(inner.table), np.min_scalar_type(len(inner.table)))
            copy_between(codes, gaps, np.require(inner.values, requirements="W"), True)
            return Evidence.coded(codes, cache["separated"], inner.relative)

        def evaluate(indexes: np.ndarray) -> np.ndarray:
            rows = widened(inner.evaluate(inner.values[indexes]))
            rows[indexes < 0] = separator
            return rows

        own = self._is_own(start, stop)
        return Evidence(np.where(own, np.cumsum(own) - 1, -1), None, evaluate, inner.relative)

    def observations(self, start: int, stop: int) -> np.ndarray:
        """A separator borrows the next one. The model's states have no weight there."""
        own = self._is_own(start, stop)
        return super().observations(self.outer(start), self.outer(stop - 1) + 1)[np.cumsum(own) - own]

    def moves(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        own = self._is_own(start, stop)
        kinds, scores = np.zeros(stop - start, np.uint32), self.chain.edges.scores[None]
        if own.any():
            kinds[own], inner = super().moves(self.outer(start), self.outer(stop))
            scores = scores.repeat(len(inner), axis=0)
            scores[:, self._order[: inner.shape[1]]] = inner
        return kinds, scores

    def own(self, start: int, block: np.ndarray) -> np.ndarray:
        if block.ndim == 2 or block.dtype.kind != "u":
            block = block[self._is_own(start, start + len(block))]
            return block[:, :-1] if block.ndim == 2 else block
        gaps = self._gaps(start, start + len(block))
        path = np.empty(len(block) - len(gaps), self.model.path_dtype)
        copy_between(block, gaps, path, False)
        return path

    def split(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k, edges = self.model.k, self.chain.edges
        restarts = np.bincount(edges.targets, counts.sum(axis=0) * (edges.sources == k), k + 1)
        return restarts[:k], counts[:, self._order[: len(self.model.edges.scores)]]

    def impossible(self, position: int, at_end: bool = False) -> ImpossibleSequence:
        return super().impossible(position, at_end or position in self._separators)


def _with_separator(chain: Chain) -> tuple[Chain, np.ndarray]:
    """The joined chain, and where each edge went, the original ones first."""
    k, edges = chain.k, chain.edges
    ends, starts = np.flatnonzero(chain.end > -np.inf), np.flatnonzero(chain.start > -np.inf)
    sources = np.concatenate([edges.sources, ends, np.full(len(starts), k)]).astype(np.int32)
    targets = np.concatenate([edges.targets, np.full(len(ends), k), starts]).astype(np.int32)
    scores = np.concatenate([edges.scores, chain.end[ends], chain.start[starts]])
    order = np.lexsort((sources, targets))
    joined = _edges(k + 1, sources[order], targets[order], scores[order])
    start, end = np.append(chain.start, -np.inf), np.append(chain.end, -np.inf)
    return Chain(start, joined, end, np.append(chain.emitting, -1), chain.varies), np.argsort(order)


def bind(model: HMM, source: Source) -> Problem:
    several = source.lengths is not None and np.count_nonzero(source.lengths) > 1
    return PackedProblem(model, source) if several else Problem(model, source)
