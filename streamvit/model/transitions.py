"""A transition matrix, however it was given, held as its list of edges."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from streamvit.errors import ModelError
from streamvit.model.checks import (
    check_probabilities,
    check_scores,
    check_sums,
    frozen,
    listed,
    logs,
    numbers,
    shown,
)
from streamvit.model.names import one_per_state

Form = Literal["dense", "scipy", "named"]
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # sources, targets and values, in any order


class Edges(NamedTuple):
    """The possible transitions, sorted by target and then source."""

    offsets: np.ndarray  # (k + 1,) int64: the edges into j are offsets[j]:offsets[j + 1]
    sources: np.ndarray  # (m,) int32
    targets: np.ndarray  # (m,) int32
    scores: np.ndarray  # (m,) float64, unrounded logs

    @classmethod
    def complete(cls, scores: np.ndarray) -> "Edges":
        """Every pair of a k x k matrix of logs, impossible ones included."""
        k = len(scores)
        targets, sources = np.divmod(np.arange(k * k, dtype=np.int32), np.int32(k))
        return cls(*map(frozen, (np.arange(k + 1) * k, sources, targets, scores.T.flatten())))


@dataclass(frozen=True, eq=False)
class Matrix:
    """The entries of a transition matrix that allow a move, in the order of `Edges`."""

    states: tuple[str, ...]
    sources: np.ndarray
    targets: np.ndarray
    values: np.ndarray  # probabilities if `normalised`, else log scores
    form: Form
    normalised: bool

    @classmethod
    def of(cls, given: Any, states: tuple[str, ...], normalised: bool) -> "Matrix":
        """Check and copy a list of rows, an array, a scipy sparse matrix or a mapping of mappings."""
        absent = 0.0 if normalised else -np.inf
        form: Form
        if isinstance(given, Mapping):
            form, entries = "named", _named_entries(given, states)
        elif hasattr(given, "tocoo"):
            form, entries = "scipy", _scipy_entries(given, len(states))
        else:
            form, entries = "dense", _dense_entries(given, states, absent)
        sources, targets, values = entries
        check = check_probabilities if normalised else check_scores
        check(values, lambda edge: _move(states[sources[edge]], states[targets[edge]]))
        order = np.lexsort((sources, targets))
        order = order[values[order] != absent]
        matrix = cls(
            states,
            sources[order].astype(np.int32),
            targets[order].astype(np.int32),
            values[order],
            form,
            normalised,
        )
        if normalised:
            check_sums(matrix.row_sums(matrix.values), lambda row: row_name("transitions", states, row))
        return matrix

    @cached_property
    def edges(self) -> Edges:
        offsets = np.searchsorted(self.targets, np.arange(len(self.states) + 1))
        scores = logs(self.values) if self.normalised else self.values
        return Edges(*map(frozen, (offsets, self.sources, self.targets, scores)))

    def row_sums(self, per_edge: np.ndarray) -> np.ndarray:
        """(k,) totals over the edges that leave each state."""
        return np.bincount(self.sources, per_edge, len(self.states))

    def dense(self) -> np.ndarray:
        """The k x k array."""
        matrix = np.full((len(self.states),) * 2, 0.0 if self.normalised else -np.inf)
        matrix[self.sources, self.targets] = self.values
        return matrix

    def named(self) -> dict[str, dict[str, float]]:
        """The model file's sparse form."""
        rows: dict[str, dict[str, float]] = {state: {} for state in self.states}
        for i, j, value in zip(
            self.sources.tolist(), self.targets.tolist(), self.values.tolist(), strict=True
        ):
            rows[self.states[i]][self.states[j]] = value
        return rows

    def as_given(self) -> Any:
        """A new copy, in the form that it came in."""
        if self.form == "scipy":
            from scipy.sparse import csr_array

            return csr_array((self.values, (self.sources, self.targets)), shape=(len(self.states),) * 2)
        return self.named() if self.form == "named" else frozen(self.dense())

    def refit(self, counts: np.ndarray, pseudocount: float) -> "Matrix":
        """The best matrix for (m,) counts of its edges. A state that was never left keeps its row."""
        left = (self.row_sums(counts) > 0)[self.sources]
        counts = counts + pseudocount
        values = np.divide(counts, self.row_sums(counts)[self.sources], out=self.values.copy(), where=left)
        kept = values > 0
        return Matrix(self.states, self.sources[kept], self.targets[kept], values[kept], self.form, True)


def row_name(table: str, states: tuple[str, ...], row: int) -> str:
    """A row by number and by state, for messages."""
    name = states[row]
    return f"{table} row {row}" + ("" if name == str(row) else f" (state {name!r})")


def _move(source: str, target: str) -> str:
    return f"the entry of transitions from state {source!r} to state {target!r}"


def _dense_entries(given: Any, states: tuple[str, ...], absent: float) -> Entries:
    """Taken a row at a time, so that a matrix of mostly zeros is never copied whole."""
    k = len(states)
    targets, values = [], []
    for index, row in enumerate(one_per_state(listed(given, "transitions"), "transitions", k)):
        what = row_name("transitions", states, index)
        row = one_per_state(numbers(row, what), what, k)
        targets.append(np.flatnonzero(row != absent))
        values.append(row[targets[-1]])
    return np.repeat(np.arange(k), list(map(len, targets))), np.concatenate(targets), np.concatenate(values)


def _scipy_entries(given: Any, k: int) -> Entries:
    if given.shape != (k, k):
        raise ModelError(
            f"transitions has the shape {given.shape} for {k:,} states. Give a {k} x {k} matrix."
        )
    entries = given.tocoo(copy=True)
    entries.sum_duplicates()
    return entries.row, entries.col, numbers(entries.data, "transitions")


def _named_entries(given: Mapping[Any, Any], states: tuple[str, ...]) -> Entries:
    index = {state: i for i, state in enumerate(states)}
    sources: list[int] = []
    targets: list[int] = []
    values: list[Any] = []
    for source, row in given.items():
        if not isinstance(row, Mapping):
            raise ModelError(
                f"transitions from {shown(source)} is {shown(row)}. Map state names to probabilities."
            )
        try:
            sources += [index[source]] * len(row)
            targets += [index[target] for target in row]
        except KeyError as error:
            raise ModelError(
                f"transitions from {shown(source)}: there is no state {shown(error.args[0])}. "
                "Use the names in states."
            ) from None
        values += row.values()
    checked = numbers(values, "transitions", lambda edge: _move(states[sources[edge]], states[targets[edge]]))
    return np.array(sources, np.int32), np.array(targets, np.int32), checked
