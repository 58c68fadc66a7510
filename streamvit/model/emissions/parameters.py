"""Checking the parameters of emissions, with messages that name the row at fault."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamvit.errors import ModelError
from streamvit.model import checks


class RowError(ModelError):
    """A fault in one state's parameters. Whoever knows the states' names fills in `state`."""

    def __init__(self, name: str, row: int, problem: str, state: str = "") -> None:
        super().__init__(name, row, problem, state)
        self.name = name
        self.row = row
        self.problem = problem
        self.state = state

    def __str__(self) -> str:
        state = f" (state {self.state!r})" if self.state else ""
        return f"emissions.{self.name}, row {self.row}{state}: {self.problem}"


def per_state(values: Any, name: str, ranks: tuple[int, ...] = (1, 2)) -> np.ndarray:
    """A read-only float64 copy of a parameter that has a row per state."""
    values = checks.listed(values, f"emissions.{name}")
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        array = np.array(values, np.float64, order="C")
    else:
        rows = [_row(row, name, index) for index, row in enumerate(values)]
        for index, row in enumerate(rows):
            if row.shape != rows[0].shape:
                problem = f"it has {row.size} values but row 0 has {rows[0].size}. Lay out each row alike."
                raise RowError(name, index, problem)
        array = np.array(rows)
    if array.ndim not in ranks or not array.size:
        wanted = "a number or a list of numbers" if 1 in ranks else "a list of numbers"
        raise ModelError(f"emissions.{name} is {checks.shown(values)}. Give {wanted} for each state.")
    return checks.frozen(array)


def _row(row: Any, name: str, index: int) -> np.ndarray:
    try:
        cells = np.array(row, object)  # this keeps True and "1" apart from numbers
        return checks.numbers(cells.ravel(), "it", lambda _: "an entry").reshape(cells.shape)
    except (ModelError, ValueError) as error:
        raise RowError(name, index, str(error)) from None


def require_all(allowed: np.ndarray, array: np.ndarray, name: str, wanted: str) -> None:
    """Refuse the first value that is not `allowed`."""
    if not allowed.all():
        place = tuple(np.argwhere(~allowed)[0])
        raise RowError(name, int(place[0]), f"{array[place]:g} is not allowed. Give {wanted}.")


def probabilities_per_state(values: Any, ranks: tuple[int, ...] = (1, 2)) -> np.ndarray:
    """The parameter `probabilities`, each from 0 to 1."""
    array = per_state(values, "probabilities", ranks)
    require_all((array >= 0) & (array <= 1), array, "probabilities", "a probability from 0 to 1")
    return array


def rates_per_state(values: Any, name: str) -> np.ndarray:
    """A parameter that is a mean count."""
    array = per_state(values, name)
    require_all((array >= 0) & (array < np.inf), array, name, "a finite number, 0 or more")
    return array


def spreads_per_state(values: Any, name: str, means: np.ndarray) -> np.ndarray:
    """A positive parameter that goes with each of `means`. A lone number serves them all."""
    array = per_state(np.full(means.shape, values) if np.isscalar(values) else values, name)
    if by_feature(array).shape != by_feature(means).shape:
        raise ModelError(
            f"emissions.{name} has shape {array.shape} but emissions.means has {means.shape}. "
            "Give one for each mean."
        )
    require_all((array >= np.finfo(float).tiny) & (array < np.inf), array, name, "a finite number above 0")
    return array


def by_feature(array: np.ndarray) -> np.ndarray:
    """A parameter as (k, features)."""
    return array.reshape(len(array), -1)


def distinct_names(names: Any, name: str, count: int) -> tuple[str, ...]:
    """`count` different strings."""
    if isinstance(names, np.ndarray):
        names = names.tolist()
    if not isinstance(names, Sequence) or not all(isinstance(item, str) and item for item in names):
        raise ModelError(f"emissions.{name} must be a list of words in quotes, not {names!r:.60}.")
    if len(names) != count:
        raise ModelError(
            f"emissions.{name} has {len(names)} entries but the parameters call for {count}. Make them agree."
        )
    commonest, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise ModelError(f"emissions.{name} lists {commonest!r} {times} times. List each once.")
    return tuple(map(str, names))


def ratio_or_old(numerator: np.ndarray, denominator: np.ndarray, seen: np.ndarray, old: np.ndarray) -> Any:
    """New estimates where there was any weight, and the old ones elsewhere, in the old ones' shape."""
    new = np.divide(numerator, denominator, out=by_feature(old).copy(), where=seen > 0)
    return new.reshape(old.shape)


def outcome_logs(probabilities: np.ndarray) -> np.ndarray:
    """(k, features, 2): the log-probabilities of a failure and of a success."""
    chances = by_feature(probabilities)
    with np.errstate(divide="ignore"):
        return np.stack([np.log1p(-chances), np.log(chances)], axis=2)


def refit_chances(old: np.ndarray, statistics: np.ndarray, pseudocount: float) -> np.ndarray:
    """Chances of success from (2, features, k) sums of successes and of trials. A 0 or a 1 stays."""
    successes, trials = statistics.swapaxes(1, 2)
    uncertain = (by_feature(old) > 0) & (by_feature(old) < 1)
    return ratio_or_old(successes + pseudocount, trials + 2 * pseudocount, trials * uncertain, old)
