"""Real-valued signals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamvit.errors import BadObservation, ModelError
from streamvit.kernels import gaussian as kernels
from streamvit.kernels.alignment import aligned
from streamvit.model.emissions.builtin import BuiltIn, one_or_many
from streamvit.model.emissions.parameters import (
    RowError,
    by_feature,
    per_state,
    require_all,
    spreads_per_state,
)

# A state that sees one value only would shrink to nothing, so a fitted variance stays above these shares.
_OWN_FLOOR = 1e-10  # of the sums that it was computed from, whose rounding noise lies below
_TYPICAL_FLOOR = 1e-16  # of the states' average variance
_SQUARE_FLOOR = 1e-26  # of the data's mean square


class Gaussian(BuiltIn):
    """Normal emissions with `means` of shape (k,) or (k, d).

    `variances` has the same shape, for independent features, or is (k, d, d): a covariance matrix per
    state. Missing features are marginalised out.
    """

    kind = "gaussian"

    def __init__(
        self,
        means: Any,
        variances: Any,
        missing: Sequence[float] = (),
        columns: Sequence[str] | None = None,
    ) -> None:
        self.means = per_state(means, "means")
        require_all(np.isfinite(self.means), self.means, "means", "a finite number")
        self._means = by_feature(self.means)
        self.k, self.width = self._means.shape
        self._full = not np.isscalar(variances) and per_state(variances, "variances", (1, 2, 3)).ndim == 3
        if self._full:
            self.variances = per_state(variances, "variances", (3,))
            self._factors = _cholesky_factors(self.variances, self._means)
            self._whitening = np.linalg.inv(self._factors)
            scales = np.sqrt(2 * np.pi) * self._factors.diagonal(axis1=1, axis2=2)
            self._peaks = -np.log(scales).sum(axis=1)
        else:
            self.variances = spreads_per_state(variances, "variances", self.means)
            spread = by_feature(self.variances)
            self._terms = np.stack([self._means, 0.5 / spread, -0.5 * np.log(2 * np.pi * spread)], axis=2)
        super().__init__(missing, columns)

    def log_likelihood(self, observations: np.ndarray) -> np.ndarray:
        block = self._signals(observations)
        out = aligned((len(self._means), len(block)))
        if not self._full:
            kernels.diagonal_densities(block, self._terms, out)
            return out.T
        kernels.full_densities(block, self._means, self._whitening, self._peaks, out)
        if np.isnan(out[0]).any():
            kernels.marginal_densities(block, self._means, self.variances, out)
        return out.T

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        noise = random.standard_normal((len(states), self._means.shape[1]))
        if self._full:
            noise = np.column_stack(
                [(row[states] * noise).sum(axis=1) for row in self._factors.swapaxes(0, 1)]
            )
        else:
            noise *= np.sqrt(by_feature(self.variances))[states]
        return one_or_many(self._means[states] + noise)

    def statistics(self, observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Moments about the current means, which lose no precision however large the means are."""
        block = self._signals(observations)
        k, d = self._means.shape
        if self._full:
            totals = np.zeros((k, d + 1, d + 1))
            kernels.full_moments(block, weights, self._means, self.variances, totals)
        else:
            totals = np.zeros((3, d, k))
            kernels.diagonal_moments(block, weights, np.ascontiguousarray(self._means.T), totals)
        return totals

    def refit(self, statistics: np.ndarray, pseudocount: float) -> "Gaussian":
        means, variances = self._refit_full(statistics) if self._full else self._refit_diagonal(statistics)
        return self._replace(
            means=means.reshape(self.means.shape), variances=variances.reshape(self.variances.shape)
        )

    def _refit_diagonal(self, statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weight, first, second = statistics.swapaxes(1, 2)
        shift, square = (np.divide(sums, np.where(weight > 0, weight, 1)) for sums in (first, second))
        old = by_feature(self.variances)
        floor = np.minimum(_floor(weight, self._means + shift, square), old)
        variances = np.where((weight > 0) & (floor > 0), np.maximum(square - shift**2, floor), old)
        return self._means + shift, variances

    def _refit_full(self, statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weight = statistics[:, -1, -1:]
        moments = statistics / np.where(weight > 0, weight, 1)[:, :, None]
        shift, square = moments[:, -1, :-1], moments[:, :-1, :-1]
        floors = _floor(weight, self._means + shift, square.diagonal(axis1=1, axis2=2))
        variances = self.variances.copy()
        for j in np.flatnonzero(weight):
            covariance = square[j] + np.tril(square[j], -1).T - np.outer(shift[j], shift[j])
            floor = np.where(floors[j] > 0, floors[j], variances[j].diagonal())
            variances[j] = _raised_to_floor(covariance, floor, variances[j])
        return self._means + shift, variances

    def _signals(self, observations: np.ndarray) -> np.ndarray:
        block = self._numbers(observations)
        if block.dtype.kind == "f" and (fault := kernels.first_infinite(block.ravel())) < block.size:
            raise BadObservation(
                fault // block.shape[1],
                f"{block.item(fault)} is not a finite number.\nReplace it with NaN to treat it as missing.",
            )
        return block


def _cholesky_factors(covariances: np.ndarray, means: np.ndarray) -> np.ndarray:
    k, d = means.shape
    if covariances.shape != (k, d, d):
        raise ModelError(
            f"emissions.variances has shape {covariances.shape}. Give {k} matrices of {d} x {d}, to go with "
            "emissions.means."
        )
    require_all(np.isfinite(covariances), covariances, "variances", "a finite number")
    factors = np.empty_like(covariances)
    for row, matrix in enumerate(covariances):
        scale = np.sqrt(abs(matrix.diagonal()))
        if (abs(matrix - matrix.T) > 1e-8 * np.outer(scale, scale)).any():
            raise RowError("variances", row, "the matrix is not symmetric. Give a covariance matrix.")
        try:
            factors[row] = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            problem = "the matrix is not positive definite. Raise its diagonal, or drop a redundant feature."
            raise RowError("variances", row, problem) from None
    return factors


def _floor(weight: np.ndarray, means: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """(k, d) least variances, given each state's mean squared distance from its old mean."""
    share = weight / np.maximum(weight.sum(axis=0), np.finfo(float).tiny)
    typical, size = (share * squares).sum(axis=0), (share * means**2).sum(axis=0)
    return _OWN_FLOOR * squares + _TYPICAL_FLOOR * typical + _SQUARE_FLOOR * size


def _raised_to_floor(covariance: np.ndarray, floor: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The likeliest covariance that is nowhere narrower than both `floor` and the old one's narrowest."""
    unit = np.outer(np.sqrt(floor), np.sqrt(floor))
    least = min(1.0, np.linalg.eigvalsh(old / unit)[0])
    values, vectors = np.linalg.eigh(covariance / unit)
    if values[0] >= least > 0:
        return covariance
    raised = (vectors * np.maximum(values, least)) @ vectors.T
    return (raised + raised.T) / 2 * unit if least > 0 else old
