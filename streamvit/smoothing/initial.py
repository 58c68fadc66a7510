"""A model to start training from, made from the data alone.

Baum-Welch finds only the nearest optimum. So a sample is averaged over windows of several widths, the
windows are clustered into states, each such start is trained briefly on the sample, and the best one wins.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from streamvit.errors import ModelError
from streamvit.io.opening import as_source
from streamvit.io.source import Source
from streamvit.model import HMM
from streamvit.model.emissions import Emission
from streamvit.resources import Resources
from streamvit.smoothing.survey import Survey
from streamvit.smoothing.training import fit, fitted

MOST_STATES = 1000
_SCALES = ((1, 0.9), (8, 0.95), (128, 0.995))  # a window's width, and the chance of staying that suits it
# (reach, rounds) of k-means: centres where most points are, k-means++, and the extremes left where they are.
_CLUSTERINGS = ((0, 10), (2, 10), (30, 1))
_TRIAL_ITERATIONS = 10
_TRIAL_CELLS = 1 << 30  # large models get fewer iterations
_MOST_WINDOWS = 1 << 14
_WEIGHT_CELLS = 1 << 21
_COMMON_SYMBOLS = 32


def blank_emission(
    kind: str, sources: Callable[[], Iterable[Source]], k: int, *, exposure: bool = False
) -> Emission:
    """Emissions that suit the data, whose k states are alike and rule nothing out."""
    return Survey(kind, sources(), exposure).blank(k)


def initial_model(
    kind: str, sources: Callable[[], Iterable[Source]], k: int, *, seed: int = 0, exposure: bool = False
) -> HMM:
    """A sticky model of k distinct states, in order of their means. A seed always gives the same one."""
    if not 1 <= k <= MOST_STATES:
        raise ModelError(f"A model made from data has 1 to {MOST_STATES:,} states, not {k:,}.")
    survey = Survey(kind, sources(), exposure)
    starts = _starts(survey.blank(k), survey.sample, np.random.default_rng(seed))
    _, best = max((_trial(model, survey.sample) for model in starts), key=lambda trial: trial[0])
    if kind == "categorical":
        return best
    emission: Any = best.emissions
    means = next(iter(emission.parameters().values())).reshape(k, -1)
    order = np.argsort(means.sum(axis=1), kind="stable")
    return HMM(best.start, np.asarray(best.transitions)[np.ix_(order, order)], emission.take(order))


def _starts(blank: Any, sample: np.ndarray, random: np.random.Generator) -> Iterator[HMM]:
    k, features = blank.k, _features(blank, sample)
    for width, stay in _SCALES:
        most = min(_MOST_WINDOWS, _WEIGHT_CELLS // k // width)
        windows, points = _window_means(features, width, most, random)
        if width > 1 and len(windows) < 4 * k:
            continue
        for reach, rounds in _CLUSTERINGS:
            emission, sizes = blank, np.ones(k)
            if len(windows):
                weights = _memberships(points, k, reach, rounds, random).repeat(width, axis=0)
                sizes += weights.sum(axis=0)
                for _ in range(2):  # a Gaussian's variance is precise only once its mean is near
                    emission = emission.refit(emission.statistics(sample[windows.ravel()], weights), 1.0)
            # A rare state is rarely entered. Otherwise training would widen it to take its share of the data.
            yield HMM(np.full(k, 1 / k), stay * np.eye(k) + (1 - stay) * sizes / sizes.sum(), emission)


def _trial(model: HMM, sample: np.ndarray) -> tuple[float, HMM]:
    """Train the emissions alone. Pseudocounts keep possible whatever the sample happens to lack."""
    state: dict[str, Any] = {}
    for _ in fit(
        model,
        lambda: [as_source(sample)],
        state,
        Resources(threads=1),
        iterations=min(_TRIAL_ITERATIONS, 1 + _TRIAL_CELLS // (len(sample) * model.k**2)),
        tolerance=0.0,
        pseudocount=1.0,
        fixed=frozenset({"start", "transitions"}),
    ):
        pass
    return state["log_likelihoods"][-1], fitted(model, state)


def _features(blank: Any, sample: np.ndarray) -> np.ndarray:
    """(n, d) numbers in which distance tells states apart, with NaN for missing data."""
    if blank.kind == "categorical":
        codes = blank.tabulate(sample).codes
        common = np.argsort(-np.bincount(codes, minlength=blank.symbols)[: blank.symbols])[:_COMMON_SYMBOLS]
        return np.where((codes == blank.symbols)[:, None], np.float32("nan"), codes[:, None] == common)
    values = sample.astype(np.float64)
    if blank.kind == "gaussian":
        return (values - blank.means[0]) / np.sqrt(blank.variances[0])
    values[values < 0] = np.nan
    if getattr(blank, "exposure", False):
        values = values[:, :-1] / np.where(values[:, -1:] > 0, values[:, -1:], np.nan)
    return np.sqrt(values)  # the roots of counts vary alike at every level


def _window_means(
    features: np.ndarray, width: int, most: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The (m, width) positions and (m, d) means of some windows that hold data."""
    windows = np.arange(len(features) // width * width).reshape(-1, width)
    windows = random.permutation(windows[~np.isnan(features).all(axis=1)[windows].all(axis=1)])[:most]
    values = features[windows]
    return windows, np.nansum(values, axis=1) / np.maximum((~np.isnan(values)).sum(axis=1), 1)


def _memberships(
    points: np.ndarray, k: int, reach: int, rounds: int, random: np.random.Generator
) -> np.ndarray:
    """(m, k) weights from k-means. A centre is drawn by its distance from the rest, to the power `reach`."""
    centres = np.empty((k, points.shape[1]))
    distances = np.full(len(points), np.inf)
    for j in range(k):
        odds = (distances / distances.max()) ** reach * (distances > 0) if j and distances.any() else None
        centres[j] = points[random.choice(len(points), p=None if odds is None else odds / odds.sum())]
        distances = np.minimum(distances, np.linalg.norm(points - centres[j], axis=1))
    for _ in range(rounds):
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        weights = np.eye(k)[nearest]
        sizes = weights.sum(axis=0)
        np.divide(weights.T @ points, sizes[:, None], out=centres, where=sizes[:, None] > 0)
    for empty in np.flatnonzero(sizes == 0):  # states that start alike would stay alike
        weights[random.integers(len(points), size=8), empty] = random.random(8)
    return weights
