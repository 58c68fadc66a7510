"""Models made from the data alone."""

import numpy as np
import pytest

import streamvit as sv
from streamvit.errors import BadObservation, InputError, ModelError
from streamvit.io.opening import as_source, open_input
from streamvit.smoothing.initial import blank_emission, initial_model
from streamvit.smoothing.survey import WINDOW, Survey


def given(*arrays):
    return lambda: map(as_source, arrays)


def draw(emission, n, run):
    """Observations whose states come in runs of that mean length."""
    random = np.random.default_rng(11)
    states = random.integers(0, emission.k, n)[np.cumsum(random.random(n) < 1 / run)]
    return emission.sample(states, random)


def trained(kind, x, k, **options):
    return sv.fit(initial_model(kind, given(x), k, **options), [x], iterations=60, threads=1)[0].emissions


@pytest.mark.parametrize(
    ("texts", "alphabet"),
    [
        (["ACgtNNACGTACGTRA"], "ACGT"),
        (["AAC", "NN"], "ACGT"),
        (["acgu"], "ACGU"),
        (["HTTTH"], "HT"),
        (["MKVLA", "nw"], "AKLMNVW"),
        (["3216"], "1236"),
        ([np.array(["walk", "shop", "", "walk"])], ("shop", "walk")),
    ],
)
def test_letters_give_the_alphabet(texts, alphabet):
    assert blank_emission("categorical", given(*texts), 2).alphabet == alphabet


def test_the_sample_is_bounded_and_evenly_spread():
    x = np.arange(3_000_000.0)
    sample = Survey("gaussian", given(*np.split(x, [100, 700, 1_000_001]))(), False).sample
    windows = sample.reshape(-1, WINDOW)
    assert 1 << 16 <= len(sample) <= 1 << 17
    assert (np.diff(windows) == 1).all()
    assert np.array_equal(windows[:, 0], x[:: int(windows[1, 0])])


def test_a_symbol_outside_the_sample_stays_possible():
    x = np.zeros(400_000, np.uint8)
    x[::3], x[WINDOW + 5] = 1, 4
    probabilities = initial_model("categorical", given(x), 2).emissions.probabilities
    assert probabilities.shape == (2, 5)
    assert probabilities.all()


@pytest.mark.parametrize("seed", range(3))
def test_training_finds_the_casino(seed):
    dice = sv.Categorical([[1 / 6] * 6, [0.1] * 5 + [0.5]])
    found = trained("categorical", draw(dice, 20_000, run=10), 2, seed=seed).probabilities
    assert np.allclose(found[np.argsort(found[:, 5])], dice.probabilities, atol=0.04)


@pytest.mark.parametrize(
    "truth",
    [
        sv.Gaussian(1e9 + np.array([0, 2, 4, 9.0]), 1.0),
        sv.Poisson([0.05, 0.5]),
        sv.Poisson([20, 40, 60, 80, 160]),
        sv.NegativeBinomial([50, 100, 150], 0.02),
        sv.Binomial([0.05, 0.5, 0.9]),
        sv.Bernoulli([[0.01, 0.01, 0.01], [0.6, 0.05, 0.02], [0.05, 0.5, 0.7], [0.9, 0.9, 0.3]]),
    ],
    ids=lambda truth: truth.kind,
)
def test_training_finds_the_levels_in_order(truth):
    found = trained(truth.kind, draw(truth, 12_000, run=100), truth.k)
    ours, true = (next(iter(emission.parameters().values())) for emission in (found, truth))
    assert np.allclose(ours, true, rtol=0, atol=0.05 * np.ptp(true))


def test_training_finds_a_rare_state():
    rates = np.full(30_000, 0.04)
    rates[4000:4060] = rates[21_000:21_090] = 0.5
    found = trained("poisson", np.random.default_rng(0).poisson(rates), 2)
    assert np.allclose(found.rates, [0.04, 0.5], rtol=0.3)


def test_levels_are_per_unit_of_exposure():
    random = np.random.default_rng(2)
    normal = random.integers(0, 400, 3000)
    x = np.column_stack([random.poisson(normal * np.repeat([1, 0.5, 1.5], 1000)), normal])
    assert np.allclose(trained("poisson", x, 3, exposure=True).rates, [0.5, 1, 1.5], rtol=0.02)


def test_a_seed_decides_the_model():
    x = draw(sv.Poisson([1, 3, 5]), 2000, run=20)
    assert len({initial_model("poisson", given(x), 3, seed=4).fingerprint() for _ in range(2)}) == 1


@pytest.mark.parametrize("kind", ["categorical", "bernoulli", "gaussian", "poisson", "negative_binomial"])
@pytest.mark.parametrize(("x", "k"), [([0], 1), ([0] * 50, 2), ([1, np.nan, 0], 3), ([np.nan], 2)])
def test_scant_data_still_gives_a_model(kind, x, k):
    x = np.array(x, float)
    assert np.isfinite(sv.score(initial_model(kind, given(x), k), x))


def test_marks_keep_their_names(shared):
    marks = shared / "chromhmm" / "GM12878_6marks_chr11_binary.txt.gz"
    names = next(open_input(marks).sequences()).columns
    assert blank_emission("bernoulli", lambda: open_input(marks).sequences(), 2).columns == names


@pytest.mark.parametrize(
    ("kind", "arrays", "error", "message"),
    [
        ("poisson", [np.r_[np.ones(5000), 0.5]], BadObservation, "position 5,000: 0.5 is not a count"),
        ("gaussian", ["ACGT"], BadObservation, "take numbers"),
        ("gaussian", [np.ones(3), np.ones((3, 2))], BadObservation, "has 2 values"),
        ("categorical", ["ACGT", np.ones(3)], BadObservation, "letters and others numbers"),
        ("categorical", [np.zeros(0)], InputError, "empty"),
        ("loglikelihood", [np.ones(3)], ModelError, "cannot be made from data"),
    ],
)
def test_unsuitable_data_is_refused(kind, arrays, error, message):
    with pytest.raises(error, match=message):
        initial_model(kind, given(*arrays), 2)
