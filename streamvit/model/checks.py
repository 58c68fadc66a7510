"""Checks on the numbers of a model. `place` turns an index into words for the message."""

import reprlib
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from streamvit.errors import ModelError

# Published tables are rounded. The slack keeps a sum of exactly 0.99 or 1.01 inside, whatever its last bit.
SUM_TOLERANCE = 0.01 + 1e-9
QUIET_TOLERANCE = 1e-6
LARGEST_SCORE = 1e100  # sums of scores over any sequence stay finite

Place = Callable[[int], str]


class RoundedModelWarning(UserWarning):
    """Some row of probabilities sums to nearly 1, and is used as given."""


def shown(value: Any) -> str:
    """A user's value for a message, cut short if it is long."""
    return reprlib.repr(value)


def frozen(array: np.ndarray) -> np.ndarray:
    """The same array, made read-only."""
    array.flags.writeable = False
    return array


def listed(value: Any, what: str) -> Any:
    """A list, tuple or array of one dimension or more, from anything that numpy takes for one."""
    if hasattr(value, "__array__"):
        value = np.asarray(value)
    if not isinstance(value, list | tuple | range) and not getattr(value, "ndim", 0):
        raise ModelError(f"{what} is {shown(value)}. Give a list.")
    return value


def numbers(value: Any, what: str, place: Place | None = None) -> np.ndarray:
    """A float64 copy of a flat list of numbers. Unlike numpy, it does not take True or "1" for one."""
    value = listed(value, what)
    numeric = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iuf"
    if not numeric and not set(map(type, value)) <= {int, float}:
        for index, item in enumerate(value):
            if isinstance(item, bool) or not isinstance(item, Real):
                where = place(index) if place else f"{what}, entry {index}"
                raise ModelError(f"{where} is {shown(item)}. Give a number.")
    try:
        return np.array(value, np.float64)
    except OverflowError:
        raise ModelError(f"{what} holds a number above 1e308. Give a smaller one.") from None


def check_probabilities(values: np.ndarray, place: Place) -> None:
    """Refuse negative, infinite and NaN entries."""
    remedy = "Give a finite number, 0 or more. For log scores, use HMM.from_scores."
    _refuse(values, (values >= 0) & (values < np.inf), place, remedy)


def check_scores(values: np.ndarray, place: Place) -> None:
    """Refuse +inf, NaN and scores so large that their sums could overflow."""
    remedy = f"Give a log score within ±{LARGEST_SCORE:g}, or -inf to forbid it."
    _refuse(values, (np.abs(values) <= LARGEST_SCORE) | (values == -np.inf), place, remedy)


def check_sums(sums: np.ndarray, place: Place) -> None:
    """Refuse a row of probabilities that rounding cannot explain."""
    wrong = np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)
    if len(wrong):
        raise ModelError(
            f"{place(wrong[0])} sums to {sums[wrong[0]]:.9g}. Probabilities must sum to 1, within 0.01."
        )


def logs(probabilities: np.ndarray) -> np.ndarray:
    """Natural logs, with -inf for 0."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def _refuse(values: np.ndarray, good: np.ndarray, place: Place, remedy: str) -> None:
    if not good.all():
        index = int(good.argmin())
        raise ModelError(f"{place(index)} is {values.flat[index]:g}. {remedy}")
