"""Training from labelled data, where the states are known and counting is all there is to do."""

import os
import reprlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from streamvit.errors import BadObservation, InputError, ModelError
from streamvit.io.catalogue import natural_order
from streamvit.io.labels import UNKNOWN, Labelling, read_labels
from streamvit.io.source import Input, Source
from streamvit.model import HMM
from streamvit.model.emissions import Gaussian
from streamvit.model.hmm import parts_of
from streamvit.smoothing.initial import blank_emission
from streamvit.trellis.evidence import gaps_before, observations

MAX_NEW_STATES = 1_000  # a model made from nothing is dense

_CELLS = 1 << 20  # weights or counts for one block
_NO_STATE = -2  # for a label that the model does not have
_ROUNDS, _SETTLED = 500, 1e-10  # of the search for one step's transitions, given the moves over gaps

Sources = Callable[[], Iterable[Source]]


def count_labelled(
    kind_or_model: str | HMM,
    inputs: Sequence[Input],
    labels: str | os.PathLike[str],
    *,
    pseudocount: float = 0.0,
    fixed: frozenset[str] = frozenset(),
    exposure: bool = False,
) -> HMM:
    """The likeliest model for inputs whose states are given in a FASTA or BED file.

    From an emission type it makes a state for each label that the inputs have, in natural order. From a
    model it keeps the states, the zeros and the parts named in `fixed`.
    """

    def sources() -> Iterator[Source]:
        return (source for each in inputs for source in each.sequences())

    labelling = read_labels(labels)
    if isinstance(kind_or_model, HMM):
        model = kind_or_model
    elif fixed - {"start"}:
        raise ModelError(
            f"a new model has no {min(fixed - {'start'})} to hold fixed. Start from a model file."
        )
    else:
        model = _blank(kind_or_model, sources, labelling, exposure)

    counts = _Counts(model, labelling, sources(), "emissions" not in fixed)
    if counts.forbidden:
        warnings.warn(f"{counts.forbidden}. Zeros stay zero, so such moves are not counted.", stacklevel=2)
    model = counts.fitted(pseudocount, fixed)
    # A Gaussian's moments are taken about its current means, and lose digits until those are right.
    if "emissions" not in fixed and any(isinstance(part, Gaussian) for part in parts_of(model.emissions)):
        model = _Counts(model, labelling, sources(), True).fitted(pseudocount, fixed)
    return model


def _blank(kind: str, sources: Sources, labelling: Labelling, exposure: bool) -> HMM:
    """A model that allows everything, with a state for each label that some position has."""
    used = np.zeros(len(labelling.labels) + 1, bool)  # UNKNOWN indexes the last
    for _, _, codes in _blocks(labelling, sources(), _CELLS):
        used[codes] = True
    states = sorted((labelling.labels[code] for code in np.flatnonzero(used[:-1])), key=natural_order)
    k = len(states)
    if not 1 <= k <= MAX_NEW_STATES:
        raise InputError(
            f"{labelling.origin} gives the inputs {k:,} different labels. "
            f"Give between 1 and {MAX_NEW_STATES:,}, one for each state."
        )
    emissions = blank_emission(kind, sources, k, exposure=exposure)
    return HMM(np.full(k, 1 / k), np.full((k, k), 1 / k), emissions, states)


def _blocks(
    labelling: Labelling, sources: Iterable[Source], size: int
) -> Iterator[tuple[Source, int, np.ndarray]]:
    """Each block's source, its first position and its labels' codes."""
    for source, name in labelling.pair(sources):
        start = 0
        while (stop := source.reach(start + size)) > start:
            yield source, start, labelling.codes(source, name, start, stop)
            source.release(stop - 1)
            start = stop
        labelling.check_end(source, name)


class _Counts:
    """One pass over the labelled inputs."""

    def __init__(self, model: HMM, labelling: Labelling, sources: Iterable[Source], emitted: bool) -> None:
        self.model, self.labelling = model, labelling
        self.forbidden = ""  # where the labels first go against a zero
        self._first = np.zeros(model.k)
        self._moves: dict[int, np.ndarray] = {}  # (m,) counts for each gap
        self._statistics: np.ndarray | None = None
        self._pairs = model.edges.targets.astype(np.int64) * model.k + model.edges.sources  # ascending

        by_code = np.append(_states_of(labelling.labels, model), UNKNOWN)
        last, labelled = UNKNOWN, False
        width = len(self._pairs) if model.distance else model.k  # each position may have a gap of its own
        for source, start, codes in _blocks(labelling, sources, max(1, _CELLS // width)):
            states = by_code[codes]
            if (states == _NO_STATE).any():
                index = int(np.argmax(states == _NO_STATE))
                raise self._no_state(labelling.labels[codes[index]], source.place(start + index))
            if start == 0:
                last = UNKNOWN
                self._count_first(source, states[0])
            self._count_moves(source, start, np.append(last, states[:-1]), states)
            if emitted:
                self._count_emitted(source, start, states)
            last, labelled = states[-1], labelled or states.max() > UNKNOWN
        if not labelled:
            raise InputError(f"{labelling.origin} labels no position of the inputs. Give some to count.")

    def fitted(self, pseudocount: float, fixed: frozenset[str]) -> HMM:
        """The model that these counts give."""
        gaps = np.array(list(self._moves), np.int64)
        moves = np.reshape(list(self._moves.values()), (len(gaps), len(self._pairs)))
        model = self.model.refit(
            self._first,
            moves.sum(axis=0),
            self._statistics,
            pseudocount=pseudocount,
            fixed=fixed | {"transitions"} if self.model.distance else fixed,
        )
        # The steps within a gap are hidden even here, so they are found by expectation-maximisation.
        for _ in range(_ROUNDS if model.distance and "transitions" not in fixed else 0):
            assert model.distance is not None
            steps = model.distance.unit_counts(gaps, moves)
            if steps is None:
                break
            before = model.edges.scores
            model = model.refit(self._first, steps, None, pseudocount=pseudocount, fixed=frozenset({"start"}))
            if np.allclose(model.edges.scores, before, rtol=0, atol=_SETTLED):
                break
        return model

    def _count_first(self, source: Source, state: int) -> None:
        if state != UNKNOWN:
            self._first[state] += 1
            if not self.model.start[state]:
                self._note(source.place(0), f"start in {self.model.states[state]!r}")

    def _count_moves(self, source: Source, start: int, before: np.ndarray, states: np.ndarray) -> None:
        where = np.flatnonzero((before != UNKNOWN) & (states != UNKNOWN))
        pairs, m = states[where] * self.model.k + before[where], len(self._pairs)
        edges = np.searchsorted(self._pairs, pairs).clip(max=m - 1)
        allowed = self._pairs[edges] == pairs
        for index in where[~allowed][:1]:
            move = f"move from {self.model.states[before[index]]!r} to {self.model.states[states[index]]!r}"
            self._note(source.place(start + int(index)), move)
        edges, gaps = edges[allowed], np.ones(1, np.int64)
        if self.model.distance:
            gaps, kinds = np.unique(
                gaps_before(source, start, start + len(states))[where], return_inverse=True
            )
            edges += kinds * m
        counts = np.bincount(edges, minlength=len(gaps) * m).reshape(-1, m)
        for gap, row in zip(gaps.tolist(), counts, strict=True):
            self._moves[gap] = self._moves.get(gap, 0.0) + row

    def _count_emitted(self, source: Source, start: int, states: np.ndarray) -> None:
        block = observations(self.model, source, start, start + len(states))
        weights = np.zeros((len(states), self.model.k))
        weights[np.arange(len(states)), states] = states != UNKNOWN
        try:
            statistics = self.model.emissions.statistics(block, weights)
        except BadObservation as error:
            position = start + error.position
            raise BadObservation(position, error.problem, source.place(position)) from None
        self._statistics = statistics if self._statistics is None else self._statistics + statistics

    def _note(self, place: str, action: str) -> None:
        self.forbidden = self.forbidden or f"{place}: the labels {action}, which the model forbids"

    def _no_state(self, label: str, place: str) -> InputError:
        sharing = [
            state for state, own in zip(self.model.states, self.model.labels, strict=True) if own == label
        ]
        problem = (
            f"stands for several states, {reprlib.repr(sharing)}" if sharing else "is no state of the model"
        )
        return InputError(
            f"{place}: the label {reprlib.repr(label)} in {self.labelling.origin} {problem}.\n"
            f"Label each position with one of {reprlib.repr(list(self.model.states))}, "
            "or give an emission type in place of the model."
        )


def _states_of(labels: list[str], model: HMM) -> np.ndarray:
    """The state that each label stands for: by its name, else by its own label, else in another case."""
    exact = _index(model.labels) | _index(model.states)
    folded = _index(map(str.casefold, model.labels)) | _index(map(str.casefold, model.states))
    return np.array([exact.get(label, folded.get(label.casefold(), _NO_STATE)) for label in labels], np.int64)


def _index(texts: Iterable[str]) -> dict[str, int]:
    """The state that has each text, where only one does."""
    states: dict[str, int] = {}
    for state, text in enumerate(texts):
        states[text] = _NO_STATE if text in states else state
    return states
