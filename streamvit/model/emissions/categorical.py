"""One of a finite set of symbols."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamvit.errors import BadObservation, ModelError
from streamvit.kernels.symbols import largest
from streamvit.model import checks
from streamvit.model.emissions.alphabet import Alphabet, is_text
from streamvit.model.emissions.base import Table
from streamvit.model.emissions.builtin import TREAT_AS_MISSING, BuiltIn, shown
from streamvit.model.emissions.codes import encode, weight_by_code
from streamvit.model.emissions.parameters import (
    RowError,
    distinct_names,
    per_state,
    ratio_or_old,
    require_all,
)

_FULL_TABLES = (8, 16, 24, 32, 256)  # one more row than these costs the kernels speed


class Categorical(BuiltIn):
    """State j emits symbol i with probability `probabilities[j][i]`.

    Integers are symbol indexes. Letters and words go through `alphabet`, a string or a list of words.
    `missing` lists further letters, words or numbers that stand for no data. In place of probabilities,
    `scores` gives unnormalised log scores.
    """

    kind = "categorical"
    relative = False
    width = 1

    def __init__(
        self,
        probabilities: Any = None,
        alphabet: str | Sequence[str] | None = None,
        missing: Sequence[Any] = (),
        *,
        scores: Any = None,
    ) -> None:
        if (probabilities is None) == (scores is None):
            raise ModelError(
                "Categorical emissions need `probabilities` (or else `scores`), a row per state."
            )
        self.probabilities = None if probabilities is None else _distributions(probabilities)
        self.scores = None if scores is None else _scores(scores)
        logs = _scores(scores) if self.probabilities is None else checks.logs(self.probabilities)
        self.k = len(logs)
        self.symbols: int = logs.shape[1]
        self._rows = np.ascontiguousarray(np.vstack([logs.T, np.zeros(len(logs))]))
        self._complete_rows = self._rows[:-1].copy() if self.symbols in _FULL_TABLES else self._rows
        super().__init__(missing)

        self.alphabet: str | tuple[str, ...] | None = None
        self._alphabet = None
        if alphabet is not None:
            words = distinct_names(alphabet, "alphabet", self.symbols)
            self.alphabet = alphabet if isinstance(alphabet, str) else words
            self._alphabet = Alphabet(self.alphabet, [word for word in self.missing if isinstance(word, str)])

    @classmethod
    def from_scores(
        cls, scores: Any, alphabet: str | Sequence[str] | None = None, missing: Sequence[Any] = ()
    ) -> "Categorical":
        """Emissions from (k, symbols) unnormalised log scores, where -inf forbids a symbol."""
        return cls(None, alphabet, missing, scores=scores)

    def tabulate(self, observations: np.ndarray) -> Table:
        codes = self._encode(observations)
        if self._complete_rows is not self._rows and largest(codes) < self.symbols:
            return Table(codes.astype(np.uint8, copy=False), self._complete_rows)
        return Table(codes, self._rows)

    def log_likelihood(self, observations: np.ndarray) -> np.ndarray:
        return self._rows.T.take(self._encode(observations), axis=1).T

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Symbol indexes."""
        bounds = np.cumsum(self._need_probabilities("sampled"), axis=1)
        draws = random.random(len(states)) * bounds[states, -1]
        # A binary search in each position's own row, for all positions at once.
        symbols = np.zeros(len(states), np.intp)
        for bit in reversed(range((self.symbols - 1).bit_length())):
            below = np.minimum(symbols + (1 << bit), self.symbols) - 1
            symbols += (bounds[states, below] <= draws) << bit
        return symbols.astype(np.min_scalar_type(self.symbols - 1))

    def statistics(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(k, symbols) expected counts."""
        self._need_probabilities("trained")
        return weight_by_code(self._encode(observations), self.symbols + 1, weights)[:-1].T

    def refit(self, statistics: np.ndarray, pseudocount: float) -> "Categorical":
        old = self._need_probabilities("trained")
        counts = np.where(old > 0, statistics + pseudocount, 0)
        seen = np.where(old > 0, statistics, 0).sum(axis=1, keepdims=True)
        return self._replace(probabilities=ratio_or_old(counts, counts.sum(axis=1, keepdims=True), seen, old))

    def _need_probabilities(self, purpose: str) -> np.ndarray:
        if self.probabilities is None:
            raise ModelError(f"Emissions made from scores cannot be {purpose}. Give them probabilities.")
        return self.probabilities

    def _missing_values(self, missing: Any, kinds: tuple[type, ...] = (int, float, str)) -> tuple[Any, ...]:
        return super()._missing_values(missing, kinds)

    def _encode(self, observations: np.ndarray) -> np.ndarray:
        block = np.asarray(observations)
        if is_text(block) and block.size == len(block):
            if self._alphabet is None:
                raise BadObservation(
                    0,
                    "the input holds letters or words, but the model has no alphabet.\n"
                    'Give its emissions an alphabet, such as "ACGT", in the order of their columns.',
                )
            return self._alphabet.encode(block.ravel())
        values = self._numbers(block).ravel()
        codes, fault = encode(values, self.symbols)
        if fault < len(values):
            raise BadObservation(
                fault,
                f"{shown(values[fault])} is not a symbol: numbers are indexes, from 0 to {self.symbols - 1}."
                f"\n{TREAT_AS_MISSING}",
            )
        return codes


def _distributions(values: Any) -> np.ndarray:
    array = per_state(values, "probabilities", (2,))
    require_all(array >= 0, array, "probabilities", "a probability from 0 to 1")
    sums = array.sum(axis=1)
    for row in np.flatnonzero(abs(sums - 1) > checks.SUM_TOLERANCE)[:1]:
        problem = f"it sums to {sums[row]:.6g}. Make each state's probabilities sum to 1."
        raise RowError("probabilities", int(row), problem)
    return array


def _scores(values: Any) -> np.ndarray:
    if isinstance(values, list) and all(isinstance(row, list) for row in values):
        values = [[-np.inf if score is None else score for score in row] for row in values]
    array = per_state(values, "scores", (2,))
    allowed = (abs(array) <= checks.LARGEST_SCORE) | (array == -np.inf)
    require_all(allowed, array, "scores", "a finite score, or -inf to forbid the symbol")
    return array
