"""What every built-in emission promises: sampling, training, and its form in a model file."""

import json
import pickle

import numpy as np
import pytest
from hmmlearn import hmm
from scipy import optimize, special, stats

from streamvit.errors import ModelError
from streamvit.model.emissions import (
    Bernoulli,
    Binomial,
    Categorical,
    Gaussian,
    Independent,
    LogLikelihood,
    NegativeBinomial,
    Poisson,
    from_json,
)

COVARIANCES = [[[1.0, 0.6], [0.6, 2.0]], [[0.5, -0.3], [-0.3, 1.0]]]
EXAMPLES = {
    "categorical": Categorical([[0.5, 0.5, 0.0], [0.1, 0.2, 0.7]], "xyz", ["?", 9]),
    "bernoulli": Bernoulli([[0.0, 0.2, 1.0], [0.7, 0.9, 0.4]], ["a", "b", "c"]),
    "diagonal": Gaussian([[0.0, 1.0], [3.0, -2.0]], [[1.0, 2.0], [0.5, 1.0]]),
    "full": Gaussian([[0.0, 1.0], [3.0, -2.0]], COVARIANCES),
    "poisson": Poisson([0.0, 6.0]),
    "exposed": Poisson([[1.0, 2.0], [6.0, 0.5]], exposure=True),
    "negative_binomial": NegativeBinomial([3.0, 400.0], [0.5, 0.1]),
    "exposed_negative_binomial": NegativeBinomial([3.0, 40.0], [0.5, 0.1], exposure=True),
    "binomial": Binomial([0.1, 0.8]),
    "independent": Independent([Poisson([1.0, 5.0]), Gaussian([[0.0, 1.0], [3.0, -2.0]], COVARIANCES)]),
}
each_example = pytest.mark.parametrize("emission", EXAMPLES.values(), ids=EXAMPLES)


def draw(emission, n, gaps=0.0):
    random = np.random.default_rng(3)
    states = random.integers(0, 2, n)
    x = emission.sample(states, random)
    return np.where(random.random(x.shape) < gaps, np.nan, x), np.eye(2)[states]


def refit(emission, x, weights, pseudocount=0.0):
    half = len(x) // 2
    statistics = emission.statistics(x[:half], weights[:half]) + emission.statistics(x[half:], weights[half:])
    return emission.refit(statistics, pseudocount)


def numbers(emission):
    parts = getattr(emission, "parts", [emission])
    return np.concatenate([value.ravel() for part in parts for value in part.parameters().values()])


@each_example
def test_counting_a_sample_recovers_the_parameters(emission):
    fitted = refit(emission, *draw(emission, 40_000, gaps=0.1))
    assert np.allclose(numbers(fitted), numbers(emission), rtol=0.03, atol=0.03)


@each_example
def test_the_likelihood_of_a_mixture_never_falls(emission):
    x, _ = draw(emission, 600, gaps=0.2)
    if getattr(emission, "exposure", False):
        x[:, -1] *= 1 + np.arange(600) % 3
    emission = refit(emission, x, np.random.default_rng(0).dirichlet([1, 1], 600))
    totals = []
    for _ in range(12):
        tile = emission.log_likelihood(x)
        totals.append(special.logsumexp(tile, axis=1).sum())
        emission = refit(emission, x, np.ascontiguousarray(special.softmax(tile, axis=1)))
    assert np.diff(totals).min() > -1e-9
    assert totals[-1] > totals[0]


@each_example
def test_a_state_without_weight_keeps_its_parameters(emission):
    x, weights = draw(emission, 200)
    assert refit(emission, x, 0 * weights, 1.0).to_json() == emission.to_json()
    assert refit(emission, np.full_like(x, np.nan), weights, 1.0).to_json() == emission.to_json()


@pytest.mark.parametrize("name", ["categorical", "bernoulli", "poisson"])
def test_zeros_stay_zero_under_pseudocounts(name):
    emission = EXAMPLES[name]
    fitted = refit(emission, *draw(emission, 50), pseudocount=2.0)
    assert np.array_equal(numbers(fitted) == 0, numbers(emission) == 0)


@each_example
def test_a_position_does_not_depend_on_its_block(emission):
    x, _ = draw(emission, 1100, gaps=0.05)
    pieces = [emission.log_likelihood(piece) for piece in np.split(x, [0, 1, 4, 530])]
    assert np.vstack(pieces).tobytes() == emission.log_likelihood(x).tobytes()


@pytest.mark.parametrize(
    "emission", [*EXAMPLES.values(), LogLikelihood(), Categorical.from_scores([[1.0, -np.inf]])]
)
def test_files_and_pickles_round_trip(emission):
    entry = emission.to_json()
    assert from_json(json.loads(json.dumps(entry, allow_nan=False))).to_json() == entry
    assert pickle.loads(pickle.dumps(emission)).to_json() == entry


@pytest.mark.parametrize("name", ["categorical", "diagonal", "full", "poisson"])
def test_a_step_agrees_with_hmmlearn(name):
    emission = Poisson([1.0, 6.0]) if name == "poisson" else EXAMPLES[name]
    x = draw(emission, 500)[0].reshape(500, -1)
    if name == "categorical":
        theirs, attributes, x = hmm.CategoricalHMM(2), ["emissionprob_"], x.astype(int)
    elif name == "poisson":
        theirs, attributes = hmm.PoissonHMM(2), ["lambdas_"]
    else:
        theirs, attributes = hmm.GaussianHMM(2, name[:4], covars_prior=0), ["means_", "covars_"]
    theirs.set_params(n_iter=1, init_params="")
    theirs.startprob_, theirs.transmat_ = np.full(2, 0.5), np.array([[0.7, 0.3], [0.4, 0.6]])
    for attribute, value in zip(attributes, emission.parameters().values(), strict=True):
        setattr(theirs, attribute, value.reshape(2, -1).copy() if value.ndim == 1 else value.copy())
    ours = refit(emission, x, theirs.predict_proba(x))
    theirs.fit(x)
    expected = [getattr(theirs, attribute.replace("covars_", "_covars_")).ravel() for attribute in attributes]
    assert np.allclose(numbers(ours), np.concatenate(expected), rtol=1e-9)


@pytest.mark.parametrize("variances", [[1.0, 1.0], [[[1.0]], [[1.0]]]])
def test_a_huge_mean_costs_the_variance_no_precision(variances):
    x, weights = draw(Gaussian([1e9, -1e9], [1.0, 4.0]), 2000)
    fitted = refit(refit(Gaussian([0, 0], variances), x, weights), x, weights)
    assert np.allclose(fitted.variances.ravel(), [x[x > 0].var(), x[x < 0].var()], rtol=1e-9)


@pytest.mark.parametrize("name", ["diagonal", "full"])
@pytest.mark.parametrize("value", [0.0, 7.0])
def test_constant_data_leaves_a_usable_gaussian(name, value):
    emission, x = EXAMPLES[name], np.full((40, 2), value)
    for _ in range(60):
        emission = refit(emission, x, np.full((40, 2), 0.5))
    assert np.allclose(emission.means, value)
    assert np.isfinite(emission.log_likelihood(x + 1)).all()


def test_the_negative_binomial_reaches_the_maximum_likelihood():
    random = np.random.default_rng(1)
    exposure = random.uniform(100, 9000, 800)
    counts = random.negative_binomial(20, 20 / (20 + 0.7 * exposure))

    def loss(logs):
        mean, size = np.exp(logs)
        return -stats.nbinom.logpmf(counts, size, size / (size + mean * exposure)).sum()

    mean, size = np.exp(optimize.minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-10).x)
    emission = NegativeBinomial([5.0], [1.0], exposure=True)
    for _ in range(3):
        emission = refit(emission, np.column_stack([counts, exposure]), np.ones((800, 1)))
    assert np.allclose(numbers(emission), [mean, 1 / size], rtol=1e-4)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            {"type": "categorical", "probabilities": [[1, 0], [0.5, 0.6]]},
            r"row 1 \(state 'B'\): it sums to 1.1",
        ),
        ({"type": "categorical", "probabilities": [[1, 0], [1]]}, "row 1.*1 values but row 0 has 2"),
        ({"type": "categorical", "probabilities": [[1, 0], [True, 0.0]]}, "row 1.*True"),
        ({"type": "categorical", "probabilities": [[1.5, -0.5]]}, "row 0.*-0.5"),
        ({"type": "categorical", "probabilities": [0.5, 0.5]}, "a list of numbers for each state"),
        ({"type": "categorical", "probabilities": [[1, 0]], "alphabet": "ACG"}, "3 entries"),
        ({"type": "categorical", "probabilities": [[1, 0]], "alphabet": "AA"}, "'A' 2 times"),
        ({"type": "categorical", "probabilities": [[1, 0]], "alphabet": "AB", "missing": ["b"]}, "in both"),
        ({"type": "categorical"}, "need `probabilities`"),
        ({"type": "bernoulli", "probabilities": [[0.5], [1.5]]}, "row 1.*1.5"),
        ({"type": "gaussian", "means": [0, "1"], "variances": [1, 1]}, "means, row 1"),
        ({"type": "gaussian", "means": [0, 1], "variances": [1, 0]}, "variances, row 1"),
        ({"type": "gaussian", "means": [0, 1], "variances": [1, 1, 1]}, "one for each mean"),
        ({"type": "gaussian", "means": [[0, 1]], "variances": [[[1, 2], [2, 1]]]}, "positive definite"),
        ({"type": "gaussian", "means": [[0, 1]], "variances": [[[1, 0.5], [0, 1]]]}, "not symmetric"),
        ({"type": "gaussian", "means": [0, 1]}, "variances is missing"),
        ({"type": "poisson", "rates": [1, -1]}, "rates, row 1"),
        ({"type": "poisson", "rates": []}, "for each state"),
        ({"type": "poisson", "rates": [1], "exposure": [1, 2]}, "last column"),
        ({"type": "poisson", "rates": [1], "missing": ["NA"]}, "missing holds 'NA'"),
        ({"type": "poisson", "rate": [1]}, "unknown key 'rate'"),
        ({"type": "independent", "parts": [{"type": "poisson", "rates": [1, -1]}]}, "state 'B'"),
        ({"type": "independent", "parts": [{"type": "loglikelihood"}]}, "widths"),
        ({"type": "normal"}, "Choose from categorical"),
        ([], "must be an object"),
    ],
)
def test_a_malformed_entry_is_refused_by_name(entry, message):
    with pytest.raises(ModelError, match=message):
        from_json(entry, ["A", "B"])


def test_a_rounded_row_is_used_as_given():
    assert Categorical([[0.5, 0.51], [0.49, 0.5]]).probabilities.tolist() == [[0.5, 0.51], [0.49, 0.5]]
