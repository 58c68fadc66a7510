"""Several tracks of different types, observed at once."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamvit.errors import ModelError
from streamvit.model.emissions.base import Emission
from streamvit.model.emissions.builtin import BuiltIn, one_or_many


class Independent(BuiltIn):
    """The product of `parts`, each of which observes the next few columns.

    Built-in parts know how many columns they take. For others, `widths` gives each part's number.
    """

    kind = "independent"

    def __init__(
        self,
        parts: Sequence[Emission],
        widths: Sequence[int] | None = None,
        missing: Sequence[float] = (),
        columns: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(parts, Sequence) or not parts or not all(isinstance(p, Emission) for p in parts):
            raise ModelError(f"emissions.parts must be a list of emissions, not {parts!r:.60}.")
        self.parts = tuple(parts)
        sizes = sorted({part.k for part in parts if part.k is not None})
        if len(sizes) > 1:
            raise ModelError(
                f"emissions.parts have {sizes[0]} and {sizes[1]} states. Give each as many rows."
            )
        self.k = sizes[0] if sizes else None
        self._widths = _widths(self.parts, widths)
        self.widths = None if widths is None else self._widths
        self.width = sum(self._widths)
        if columns is None and all(part.columns for part in parts):
            columns = [name for part in parts for name in part.columns or ()]
        super().__init__(missing, columns)

    def log_likelihood(self, observations: np.ndarray) -> np.ndarray:
        first, *others = (part.log_likelihood(block) for part, block in self._split(observations))
        return sum(others, first)

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return one_or_many(np.column_stack([part.sample(states, random) for part in self.parts]))

    def statistics(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The parts' statistics, end to end."""
        return np.concatenate(
            [np.ravel(p.statistics(block, weights)) for p, block in self._split(observations)]
        )

    def refit(self, statistics: np.ndarray, pseudocount: float) -> "Independent":
        parts = []
        for part, nothing in self._split(np.empty(0)):
            blank = np.asarray(part.statistics(nothing, np.empty((0, self.k or 1))))
            own, statistics = np.split(statistics, [blank.size])
            parts.append(part.refit(own.reshape(blank.shape), pseudocount))
        return self._replace(parts=parts)

    def _split(self, observations: np.ndarray) -> Iterator[tuple[Emission, np.ndarray]]:
        blocks = np.split(self._numbers(observations), np.cumsum(self._widths)[:-1], axis=1)
        return zip(self.parts, map(one_or_many, blocks), strict=True)


def _widths(parts: Sequence[Emission], given: Any) -> tuple[int, ...]:
    known = [part.width if isinstance(part, BuiltIn) else None for part in parts]
    widths: Any = known if given is None else given
    if (
        not isinstance(widths, Sequence)
        or len(widths) != len(parts)
        or not all(isinstance(width, int | np.integer) and width > 0 for width in widths)
        or any(own not in (None, width) for own, width in zip(known, widths, strict=True))
    ):
        expected = ", ".join(str(width or "?") for width in known)
        raise ModelError(f"Set emissions.widths to the number of columns that each part takes: [{expected}].")
    return tuple(map(int, widths))
