"""What the emissions of counts share: checking a block, exposures, and tables for small counts."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamvit.errors import BadObservation, ModelError
from streamvit.kernels.alignment import aligned
from streamvit.kernels.counts import first_non_count
from streamvit.model.emissions.base import Table
from streamvit.model.emissions.builtin import TABLE_CELLS, TREAT_AS_MISSING, BuiltIn, one_or_many, shown
from streamvit.model.emissions.codes import encode

_TABLE_SIZES = (8, 16, 32, 256, 4096, 65536)


class Counts(BuiltIn):
    """One or more counts per position, optionally followed by a column with their exposure."""

    def __init__(
        self, means: np.ndarray, exposure: Any, missing: Sequence[float], columns: Sequence[str] | None
    ) -> None:
        if not isinstance(exposure, bool | np.bool_):
            raise ModelError(
                f"emissions.exposure is {exposure!r:.60}. Set it to true, and give the exposures as the last "
                "column of the observations."
            )
        self.exposure = bool(exposure)
        self.k, self._features = means.shape
        self.width = self._features + self.exposure
        self._states = len(means)
        super().__init__(missing, columns)

    @abstractmethod
    def _fill(self, block: np.ndarray, out: np.ndarray) -> None:
        """Write the (k, n) log-probabilities of a checked block."""

    def log_likelihood(self, observations: np.ndarray) -> np.ndarray:
        return self._tile(self._counts(observations))

    def tabulate(self, observations: np.ndarray) -> Table | None:
        if self.width != 1:
            return None
        values = self._numbers(observations).ravel()
        size = self._table_size(float(np.fmax.reduce(values, initial=0)) + 2, len(values))
        if size is None:
            return None
        codes, fault = encode(values, size - 1)
        if fault < len(values):
            raise _not_a_count(fault, values[fault])
        return Table(codes, self._table(size, lambda: self._tile(np.r_[: size - 1, np.nan][:, None])))

    def _table_size(self, rows: float, n: int) -> int | None:
        """The least size with that many rows, unless such a table would cost more than it saves."""
        for size in _TABLE_SIZES:
            if rows <= size:
                return size if size <= max(256, n) and size * self._states <= TABLE_CELLS else None
        return None

    def _tile(self, block: np.ndarray) -> np.ndarray:
        out = aligned((self._states, len(block)))
        self._fill(block, out)
        return out.T

    def _layout(self) -> str:
        return super()._layout() + (", the last being the exposure" if self.exposure else "")

    def _counts(self, observations: np.ndarray) -> np.ndarray:
        """A checked block."""
        block = self._numbers(observations)
        check_counts(block[:, : self._features])
        if self.exposure and (fault := first_non_count(block[:, -1].ravel(), False)) < len(block):
            problem = f"{shown(block[fault, -1])} is not an exposure: a finite number, 0 or more."
            raise BadObservation(fault, f"{problem}\n{TREAT_AS_MISSING}")
        return block

    def _with_exposure(self, counts: np.ndarray) -> np.ndarray:
        """Sampled (n, d) counts as observations. They were drawn at an exposure of 1."""
        return np.pad(counts, [(0, 0), (0, 1)], constant_values=1) if self.exposure else one_or_many(counts)


def check_counts(block: np.ndarray) -> np.ndarray:
    """The block, unless a value in it is neither missing nor a count."""
    if block.dtype.kind != "u" and (fault := first_non_count(block.ravel(), True)) < block.size:
        raise _not_a_count(fault // block.shape[1], block.flat[fault])
    return block


def _not_a_count(position: int, value: Any) -> BadObservation:
    remedy = "Give raw counts, or use gaussian emissions." if 0 < value < np.inf else TREAT_AS_MISSING
    return BadObservation(position, f"{shown(value)} is not a count: a whole number, 0 or more.\n{remedy}")
