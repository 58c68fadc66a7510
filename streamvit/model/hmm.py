"""The model: where a path starts, how it moves and what it emits."""

import json
import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from streamvit.errors import ModelError
from streamvit.model import checks, names
from streamvit.model.distance import GapFunction, MatrixPowers, Power
from streamvit.model.emissions import TYPES, Categorical, Emission, Independent, LogLikelihood
from streamvit.model.fingerprint import digest
from streamvit.model.transitions import Edges, Matrix, row_name


class HMM:
    """A hidden Markov model. It is immutable, and keeps copies of the arrays that it is given.

    start        (k,) probabilities of the first state
    transitions  k x k probabilities, from row to column: lists, an array, a scipy sparse matrix, or a mapping
                 of state names to state names to probabilities. To depend on distance, `Power(matrix)` or a
                 function from a gap to a matrix
    emissions    an `Emission`, such as `Categorical` or `Gaussian`
    states       names; by default "0", "1", ...
    labels       what BED calls each state; several states may share a label
    end          (k,) weights on a sequence's last state
    colors       a colour per state, or a mapping from states or labels to colours

    A row that sums to within 0.01 of 1 is used as given, with one warning for the whole model.
    """

    k: int
    states: tuple[str, ...]
    labels: tuple[str, ...]
    colors: tuple[names.Color, ...] | None
    description: str | None
    normalised: bool  # if not, start, transitions and end are log scores
    start: np.ndarray
    end: np.ndarray | None
    emissions: Emission
    matrix: Matrix | None  # the transitions of one step; None for a function of the gap
    distance: MatrixPowers | GapFunction | None

    def __init__(
        self,
        start: Any,
        transitions: Any,
        emissions: Emission,
        states: Sequence[str] | None = None,
        labels: Sequence[str] | None = None,
        end: Any = None,
        *,
        colors: Any = None,
        description: str | None = None,
    ) -> None:
        vars(self).update(_checked(start, transitions, emissions, states, labels, end, colors, description))
        self._warn_if_rounded()

    @classmethod
    def from_scores(
        cls,
        start: Any,
        transitions: Any,
        emissions: Any = None,
        states: Sequence[str] | None = None,
        labels: Sequence[str] | None = None,
        end: Any = None,
        *,
        colors: Any = None,
        description: str | None = None,
    ) -> "HMM":
        """A model from log scores that need not be normalised, such as a linear-chain CRF's.

        -inf forbids, and so does leaving a move out of sparse transitions. `emissions` is an `Emission` or
        a k x symbols table of scores. By default the observations are themselves n x k scores.
        """
        if emissions is None:
            emissions = LogLikelihood()
        elif not isinstance(emissions, Emission):
            emissions = Categorical.from_scores(emissions)
        given = (start, transitions, emissions, states, labels, end, colors, description)
        return cls._of(_checked(*given, normalised=False))

    @classmethod
    def from_hmmlearn(
        cls,
        fitted: Any,
        *,
        states: Sequence[str] | None = None,
        labels: Sequence[str] | None = None,
        alphabet: str | Sequence[str] | None = None,
    ) -> "HMM":
        """The same model as a CategoricalHMM, GaussianHMM or PoissonHMM of hmmlearn's."""
        from streamvit.model.hmmlearn_models import parameters

        return cls(*parameters(fitted, alphabet), states, labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. Whatever was at `path` is replaced only once the new file is complete."""
        from streamvit.model.files import save_model

        save_model(self, path)

    @cached_property
    def transitions(self) -> Any:
        """The transitions in the form that they were given."""
        if isinstance(self.distance, GapFunction):
            return self.distance.function
        assert self.matrix is not None
        return Power(self.matrix.as_given()) if self.distance else self.matrix.as_given()

    @cached_property
    def edges(self) -> Edges:
        """The possible transitions, or every pair of states if transitions depend on distance."""
        moves = self.distance or self.matrix
        assert moves is not None
        return moves.edges

    @cached_property
    def log_start(self) -> np.ndarray:
        return self._scores(self.start)

    @cached_property
    def log_end(self) -> np.ndarray:
        return checks.frozen(np.zeros(self.k)) if self.end is None else self._scores(self.end)

    @property
    def path_dtype(self) -> np.dtype:
        """The smallest unsigned dtype that holds every state."""
        return np.dtype(np.uint8 if self.k <= 256 else np.uint16)

    def fingerprint(self) -> str:
        """Text that changes with anything in the model that could change an output."""
        return self._fingerprint

    def refit(
        self,
        start_counts: np.ndarray,
        edge_counts: np.ndarray,
        statistics: np.ndarray | None,
        *,
        pseudocount: float = 0.0,
        fixed: frozenset[str] = frozenset(),
    ) -> "HMM":
        """The model that best explains (k,) counts of first states, (m,) of `edges`, and emission statistics.

        Zeros stay zero whatever the pseudocount, a state with no counts keeps its parameters, and `end` and
        the parts named in `fixed` are held.
        """
        if not self.normalised:
            raise ModelError("a model made from scores cannot be trained. Start from one of probabilities.")
        parts = self.__getstate__()
        counts = np.where(self.start > 0, start_counts, 0.0)
        if "start" not in fixed and counts.any():
            counts += pseudocount * (self.start > 0)
            parts["start"] = counts / counts.sum()
        if "transitions" not in fixed and self.matrix is not None:
            counts = edge_counts[self.edges.scores > -np.inf]
            parts["matrix"] = matrix = self.matrix.refit(counts, pseudocount)
            parts["distance"] = MatrixPowers(matrix) if self.distance else None
        if "emissions" not in fixed and statistics is not None:
            parts["emissions"] = self.emissions.refit(statistics, pseudocount)
        return self._of(parts)

    def __repr__(self) -> str:
        return f"<HMM with {self.k:,} states and {type(self.emissions).__name__} emissions>"

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"an HMM cannot be changed. To have another {name}, make a new HMM.")

    def __getstate__(self) -> dict[str, Any]:
        """The fields declared above, without what was derived from them."""
        return {name: vars(self)[name] for name in HMM.__annotations__}

    def __setstate__(self, parts: dict[str, Any]) -> None:
        vars(self).update(parts)
        for weights in self.start, self.end:
            if weights is not None:
                checks.frozen(weights)

    @classmethod
    def _of(cls, parts: dict[str, Any]) -> "HMM":
        model = cls.__new__(cls)
        model.__setstate__(parts)
        return model

    @cached_property
    def _fingerprint(self) -> str:
        matrix = self.matrix
        moves = [matrix.sources, matrix.targets, matrix.values] if matrix else self.transitions
        # Built-in emissions go by their parameters, since what is derived from those may vary with the CPU.
        emitted = [
            json.dumps(part.to_json()) if is_built_in(part) else part for part in parts_of(self.emissions)
        ]
        if isinstance(self.emissions, Independent):
            emitted += [self.emissions.widths, self.emissions.missing, self.emissions.columns]
        naming = json.dumps([self.states, self.labels, self.colors])
        return digest([naming, self.normalised, self.start, self.end, not self.distance, moves, emitted])

    def _scores(self, weights: np.ndarray) -> np.ndarray:
        return checks.frozen(checks.logs(weights)) if self.normalised else weights

    def _warn_if_rounded(self) -> None:
        tables = [("start", self.start.sum(keepdims=True))]
        if self.matrix is not None:
            tables.append(("transitions", self.matrix.row_sums(self.matrix.values)))
        for part in parts_of(self.emissions):
            if isinstance(part, Categorical) and part.probabilities is not None:
                tables.append(("emissions", part.probabilities.sum(axis=1)))
        table, sums = max(tables, key=lambda named: np.abs(named[1] - 1).max())
        row = int(np.abs(sums - 1).argmax())
        if abs(sums[row] - 1) > checks.QUIET_TOLERANCE:
            what = table if table == "start" else row_name(table, self.states, row)
            message = f"{what} sums to {sums[row]:.9g}, not 1. Rounded rows are used as given."
            warnings.warn(message, checks.RoundedModelWarning, stacklevel=3)


def parts_of(emissions: Emission) -> Sequence[Any]:
    """The emissions that are observed side by side, which is usually just one."""
    return emissions.parts if type(emissions) is Independent else [emissions]


def is_built_in(emissions: Emission) -> bool:
    """Whether a model file can hold these emissions. A user's subclass would come back as its parent."""
    return type(emissions) in TYPES.values()


def _checked(
    start: Any,
    transitions: Any,
    emissions: Any,
    states: Any,
    labels: Any,
    end: Any,
    colors: Any,
    description: Any,
    normalised: bool = True,
) -> dict[str, Any]:
    """The fields of an HMM, from a user's arguments."""
    k = len(checks.listed(start, "start") if states is None else checks.listed(states, "states"))
    names.check_state_count(k)
    states = names.state_names(states, k)
    labels = names.state_labels(labels, states)
    start = _weights(start, "start", states, normalised)
    if normalised:
        checks.check_sums(start.sum(keepdims=True), lambda _: "start")
    if not isinstance(emissions, Emission):
        raise ModelError(
            f"emissions is {checks.shown(emissions)}. Give an Emission, such as Categorical(probabilities)."
        )
    if emissions.k not in (None, k):
        raise ModelError(f"emissions has rows for {emissions.k:,} states, not {k:,}. Give one per state.")
    if not isinstance(description, str | None):
        raise ModelError(f"description is {checks.shown(description)}. Give text.")
    matrix, distance = _moves(transitions, states, normalised)
    return {
        "k": k,
        "states": states,
        "labels": labels,
        "colors": names.state_colors(colors, states, labels),
        "description": description,
        "normalised": normalised,
        "start": start,
        "end": None if end is None else _weights(end, "end", states, normalised),
        "emissions": emissions,
        "matrix": matrix,
        "distance": distance,
    }


def _weights(given: Any, what: str, states: tuple[str, ...], normalised: bool) -> np.ndarray:
    def place(state: int) -> str:
        return f"{what} for state {states[state]!r}"

    weights = checks.numbers(names.one_per_state(checks.listed(given, what), what, len(states)), what, place)
    (checks.check_probabilities if normalised else checks.check_scores)(weights, place)
    return checks.frozen(weights)


def _moves(
    transitions: Any, states: tuple[str, ...], normalised: bool
) -> tuple[Matrix | None, MatrixPowers | GapFunction | None]:
    if callable(transitions):
        return None, GapFunction(transitions, states, normalised)
    if not isinstance(transitions, Power):
        return Matrix.of(transitions, states, normalised), None
    if not normalised:
        raise ModelError(
            "only probabilities can be raised to the power of a gap. Give a function of the gap."
        )
    matrix = Matrix.of(transitions.matrix, states, normalised)
    return matrix, MatrixPowers(matrix)
