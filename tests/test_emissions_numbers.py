"""Emissions of signals and counts, against scipy."""

import numpy as np
import pytest
from scipy import stats

from streamvit.errors import BadObservation
from streamvit.model.emissions import (
    Binomial,
    Categorical,
    Emission,
    Gaussian,
    Independent,
    NegativeBinomial,
    Poisson,
)

N = 1100  # more than two of the kernels' stretches


@pytest.fixture
def random():
    return np.random.default_rng(5)


def with_gaps(x, random):
    return np.where(random.random(x.shape) < 0.2, np.nan, x)


def summed(terms):
    """scipy gives NaN for a missing feature."""
    return np.nansum(terms, axis=2)


def assert_table_is_the_tile(emission, x, rows):
    table = emission.tabulate(x)
    assert len(table.rows) == rows
    assert table.rows is emission.tabulate(x).rows
    assert table.rows[table.codes].tobytes() == emission.log_likelihood(x).tobytes()


@pytest.mark.parametrize("d", [1, 3])
def test_diagonal_gaussian(d, random):
    means, variances = random.normal(size=(4, d)), random.random((4, d)) + 0.1
    x = with_gaps(random.normal(size=(N, d)), random)
    tile = Gaussian(means, variances).log_likelihood(x)
    assert np.allclose(tile, summed(stats.norm.logpdf(x[:, None], means, variances**0.5)), rtol=1e-13)
    assert tile.flags.f_contiguous


def test_full_gaussian_marginalises_missing_features(random):
    means, roots = random.normal(size=(2, 3)), random.normal(size=(2, 3, 5))
    covariances = roots @ roots.swapaxes(1, 2)
    x = with_gaps(random.normal(size=(N, 3)), random)
    tile = Gaussian(means, covariances).log_likelihood(x)
    for pattern in np.unique(~np.isnan(x), axis=0):
        rows = (~np.isnan(x) == pattern).all(axis=1)
        for j in range(2):
            marginal = means[j, pattern], covariances[j][np.ix_(pattern, pattern)]
            expected = (
                stats.multivariate_normal.logpdf(x[rows][:, pattern], *marginal) if pattern.any() else 0
            )
            assert np.allclose(tile[rows, j], expected, rtol=1e-11)


def test_a_listed_value_is_missing_in_the_precision_of_the_data():
    tile = Gaussian([0, 1], 1, missing=[-999.9]).log_likelihood(np.array([-999.9, -1], np.float32))
    assert tile[0].tolist() == [0, 0]
    assert np.allclose(tile[1], stats.norm.logpdf(-1, [0, 1]))


@pytest.mark.parametrize("exposure", [False, True])
@pytest.mark.parametrize("scale", [3, 20_000])
def test_poisson_and_negative_binomial(exposure, scale, random):
    means, dispersions = random.random((3, 2)) * scale, np.array([[2, 0.1], [1e-4, 0.5], [0.01, 30]])
    x = with_gaps(random.poisson(scale / 2, (N, 2)), random)
    factor = with_gaps(random.random((N, 1)) * 3, random) if exposure else np.ones((N, 1))
    block = np.hstack([x, factor]) if exposure else x
    expected = means * factor[:, None]
    poisson = summed(stats.poisson.logpmf(x[:, None], expected))
    assert np.allclose(Poisson(means, exposure).log_likelihood(block), poisson, rtol=1e-10)
    negative = summed(stats.nbinom.logpmf(x[:, None], 1 / dispersions, 1 / (1 + dispersions * expected)))
    assert np.allclose(NegativeBinomial(means, dispersions, exposure).log_likelihood(block), negative, 1e-9)


def test_a_tiny_dispersion_is_poisson():
    x = np.arange(30.0)
    assert np.allclose(
        NegativeBinomial([4], 1e-14).log_likelihood(x)[:, 0], stats.poisson.logpmf(x, 4), 1e-11
    )


@pytest.mark.parametrize("emission", [Poisson([0, 2], True), NegativeBinomial([0, 2], 1, True)])
def test_zero_rates_and_zero_exposures(emission):
    tile = emission.log_likelihood(np.array([[0, 1], [3, 1], [3, 0], [-1, 2], [3, -1]], float))
    assert tile[:, 0].tolist() == [0, -np.inf, 0, 0, 0]
    assert not tile[2:].any()


@pytest.mark.parametrize("emission", [Poisson([0, 2.5, 300]), NegativeBinomial([1, 40], [0.3, 2])])
@pytest.mark.parametrize(("top", "rows"), [(6, 8), (7, 16), (30, 32), (254, 256), (255, 4096)])
def test_small_counts_have_the_shortest_table(emission, top, rows):
    assert_table_is_the_tile(emission, np.arange(5000) % (top + 2) - 1, rows)


def test_huge_counts_have_no_table():
    assert Poisson([1, 2]).tabulate(np.array([1, 10**12])) is None


def test_binomial(random):
    totals = random.integers(0, 22, N)
    x = np.column_stack([random.binomial(totals, 0.5), totals])
    x[::7, 0] = x[::11, 1] = -1
    emission = Binomial([0, 0.3, 1])
    terms = stats.binom.logpmf(x[:, :1], x[:, 1:], [0, 0.3, 1])
    assert np.allclose(emission.log_likelihood(x), np.where((x < 0).any(axis=1, keepdims=True), 0, terms))
    assert_table_is_the_tile(emission, x, 256)
    assert np.allclose(emission.log_likelihood([[900, 3000]])[0, 1], stats.binom.logpmf(900, 3000, 0.3))


class Laplace(Emission):
    def log_likelihood(self, observations):
        return -abs(observations[:, None] - [0.0, 5.0])


def test_independent_adds_its_parts(random):
    parts = [Poisson([1, 4], exposure=True), Categorical([[0.5, 0.5], [0.1, 0.9]]), Laplace()]
    x = random.integers(0, 2, (50, 4)).astype(float)
    expected = sum(part.log_likelihood(x[:, at]) for part, at in zip(parts, [[0, 1], 2, 3], strict=True))
    assert np.array_equal(Independent(parts, [2, 1, 1]).log_likelihood(x), expected)


@pytest.mark.parametrize(
    ("emission", "x", "message"),
    [
        (Gaussian([[0, 0]], 1), [[0, 0], [1, -np.inf]], "position 1: -inf is not a finite"),
        (Gaussian([0], 1), [[0, 0]], "has 2 values but these gaussian emissions take 1"),
        (Gaussian([0], 1), np.array(["A"], "S1"), "take numbers"),
        (Poisson([1]), [0, 2.5], "position 1: 2.5 is not a count"),
        (Poisson([1]), [0, 1, -2], "position 2: -2 is not a count"),
        (Poisson([1]), [0, np.inf], "position 1: inf is not a count"),
        (Poisson([1], True), [[1, 0.5], [0.5, 1]], "position 1: 0.5 is not a count"),
        (Poisson([1], True), [[1, 0.5], [1, -0.5]], "position 1: -0.5 is not an exposure"),
        (Poisson([1], True), [1, 2], "the last being the exposure"),
        (Binomial([0.5]), [[1, 2], [3, 2]], "position 1: there are 3 successes out of 2"),
        (Binomial([0.5]), [[1, 2.5]], "2.5 is not a count"),
    ],
)
def test_a_bad_observation_is_placed(emission, x, message):
    with pytest.raises(BadObservation, match=message):
        emission.tabulate(np.array(x)) or emission.log_likelihood(np.array(x))
