import functools
import pickle
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from hmmlearn import hmm, vhmm
from scipy import sparse
from scipy.special import logsumexp

from streamvit.errors import ModelError
from streamvit.model import HMM, MAX_STATES, Power, RoundedModelWarning, sampling
from streamvit.model.emissions import Categorical, Gaussian, LogLikelihood

MOVES = [[0.7, 0.3, 0.0], [0.0, 0.5, 0.5], [0.2, 0.0, 0.8]]
EMITS = [[0.9, 0.1], [0.5, 0.5], [0.0, 1.0]]


def three_states(**changes):
    parts = {"start": [0.6, 0.4, 0], "transitions": MOVES, "emissions": Categorical(EMITS)}
    return HMM(**parts | {"states": ["a", "b", "c"]} | changes)


@pytest.mark.parametrize(
    "moves",
    [
        MOVES,
        np.asfortranarray(MOVES),
        np.array(MOVES, ">f8"),
        sparse.csc_matrix(MOVES),
        sparse.coo_array(
            ([0.8, 0.2, 0, 0.25, 0.25, 0.5, 0.3, 0.7], ([2, 2, 2, 1, 1, 1, 0, 0], [2, 0, 1, 2, 2, 1, 1, 0]))
        ),
        {"c": {"c": 0.8, "a": 0.2, "b": 0}, "a": {"a": 0.7, "b": 0.3}, "b": {"b": 0.5, "c": 0.5}},
    ],
)
def test_every_form_of_transitions_gives_the_same_edges(moves):
    model = three_states(transitions=moves)
    assert model.edges.offsets.tolist() == [0, 2, 4, 6]
    assert model.edges.sources.tolist() == [0, 2, 0, 1, 1, 2]
    assert model.edges.targets.tolist() == [0, 0, 1, 1, 2, 2]
    assert model.edges.scores.tolist() == np.log([0.7, 0.2, 0.3, 0.5, 0.5, 0.8]).tolist()
    assert [array.dtype for array in model.edges] == ["i8", "i4", "i4", "f8"]
    assert model.fingerprint() == three_states().fingerprint()
    assert three_states(transitions=model.transitions).fingerprint() == model.fingerprint()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": [0.5, 0.3, 0]}, "start sums to 0.8"),
        ({"start": [1.5, -0.5, 0]}, "start for state 'b' is -0.5"),
        ({"start": [1, 0]}, "start has 2 entries for 3 states"),
        ({"start": [True, 0, 0]}, "start for state 'a' is True"),
        ({"start": [10**400, 0, 0]}, "above 1e308"),
        ({"start": 1}, "start is 1"),
        ({"transitions": [MOVES[0], [0, 0.5, 0.511], MOVES[2]]}, r"row 1 \(state 'b'\) sums to 1.011"),
        ({"transitions": [MOVES[0], [0.5, 0.5], MOVES[2]]}, r"row 1 \(state 'b'\) has 2 entries"),
        ({"transitions": [MOVES[0], [0, "0.5", 0.5], MOVES[2]]}, "state 'b'.*entry 1 is '0.5'"),
        ({"transitions": [*MOVES[:2], [np.nan, 0, 1]]}, "from state 'c' to state 'a' is nan"),
        ({"transitions": sparse.eye_array(4)}, r"shape \(4, 4\)"),
        ({"transitions": {"a": {"d": 1}}}, "from 'a': there is no state 'd'"),
        ({"transitions": {"a": {"a": 1}, "b": {"a": 1}}}, "state 'c'. sums to 0"),
        ({"emissions": EMITS}, "Give an Emission"),
        ({"emissions": Categorical(EMITS[:2])}, "rows for 2 states"),
        ({"states": ["a", "b", "a"]}, "'a' more than once"),
        ({"states": "abc"}, "Give a list"),
        ({"states": []}, "0 states"),
        ({"states": range(MAX_STATES + 1)}, "65,001 states"),
        ({"labels": ["x", "y\tz", "x"]}, "labels, entry 1"),
        ({"labels": ["x", "y", "z\n"]}, "labels, entry 2"),
        ({"end": [1, np.inf, 1]}, "end for state 'b' is inf"),
        ({"colors": ["#000000", [0, 0, 256], "1,2,3"]}, "colour of state 'b'"),
        ({"colors": {"d": "#000000"}}, "'d', which is no state"),
    ],
)
def test_a_fault_is_named(changes, message):
    with pytest.raises(ModelError, match=message):
        three_states(**changes)


def test_rounded_rows_are_used_as_given_with_one_warning():
    moves = [[0.33, 0.33, 0.33], [0, 0.5, 0.51], MOVES[2]]
    with pytest.warns(RoundedModelWarning) as caught:
        model = three_states(
            start=[0.6, 0.41, 0], transitions=moves, emissions=Categorical([[0.5, 0.49]] * 3)
        )
        pickle.loads(pickle.dumps(model)).refit(np.zeros(3), np.zeros(7), None)
    assert len(caught) == 1
    assert model.transitions.tolist() == moves
    assert model.log_start[1] == np.log(0.41)


def test_the_warning_covers_emissions_and_spares_tiny_errors():
    with pytest.warns(RoundedModelWarning, match=r"emissions row 2 \(state 'c'\) sums to 0.999"):
        three_states(emissions=Categorical([*EMITS[:2], [0.5, 0.499]]))
    with warnings.catch_warnings(action="error"):
        three_states(start=[0.6, 0.4, 9e-7])


def test_a_model_cannot_be_changed_from_outside():
    start, moves = np.array([0.6, 0.4, 0]), sparse.coo_array(MOVES)
    model = three_states(start=start, transitions=moves, end=start)
    start[:], moves.data[:] = 0, 0
    for each in model, pickle.loads(pickle.dumps(model)):
        assert each.fingerprint() == three_states(end=[0.6, 0.4, 0]).fingerprint()
        assert not any(array.flags.writeable for array in (each.start, each.end, each.log_start, *each.edges))
        with pytest.raises(AttributeError):
            each.start = start


def test_colours_may_follow_labels():
    model = three_states(labels=["x", "x", "y"], colors={"x": "#FF8000", "y": "1, 2, 3", "b": (4, 5, 6)})
    assert model.colors == ((255, 128, 0), (4, 5, 6), (1, 2, 3))


def test_a_sparse_model_takes_memory_by_its_edges():
    k = 20_000
    tracemalloc.start()
    model = HMM(np.full(k, 1 / k), sparse.eye_array(k), LogLikelihood())
    model = model.refit(np.ones(k), np.ones(len(model.edges.scores)), None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * k
    assert model.path_dtype == np.uint16
    assert sparse.issparse(model.transitions)


def test_scores_are_taken_as_they_are():
    model = HMM.from_scores([2, -np.inf], [[0, -np.inf], [-3, 7]], [[1, -np.inf], [0, 4]], end=[0.5, -1])
    assert not model.normalised
    assert (model.log_start.tolist(), model.log_end.tolist()) == ([2, -np.inf], [0.5, -1])
    assert (model.edges.sources.tolist(), model.edges.scores.tolist()) == ([0, 1, 1], [0, -3, 7])
    assert model.emissions.log_likelihood(np.array([1])).tolist() == [[-np.inf, 4]]
    assert isinstance(HMM.from_scores([0], [[0]]).emissions, LogLikelihood)
    with pytest.raises(ModelError, match="is inf"):
        HMM.from_scores([0], [[np.inf]])
    with pytest.raises(ModelError, match="cannot be trained"):
        model.refit(np.ones(2), np.ones(3), None)


def test_refit_keeps_zeros_unvisited_states_and_the_end():
    model = three_states(end=[1, 0.5, 0])
    counts = np.array([3.0, 0, 1, 0, 4, 0])
    fitted = model.refit(np.array([2.0, 0, 0]), counts, np.array([[3.0, 1], [0, 4], [0, 0]]), pseudocount=1)
    np.testing.assert_allclose(fitted.start, [0.75, 0.25, 0])
    np.testing.assert_allclose(fitted.transitions, [[4 / 6, 2 / 6, 0], [0, 1 / 6, 5 / 6], MOVES[2]])
    np.testing.assert_allclose(fitted.emissions.probabilities, [[4 / 6, 2 / 6], [1 / 6, 5 / 6], EMITS[2]])
    assert fitted.end.tolist() == [1, 0.5, 0]
    held = model.refit(
        np.ones(3), counts, np.ones((3, 2)), fixed=frozenset({"start", "transitions", "emissions"})
    )
    assert held.fingerprint() == model.fingerprint()


def test_the_fingerprint_follows_every_part():
    def stay(rate, gap):
        return np.exp(-rate * (gap - 1)) * np.eye(3) + (1 - np.exp(-rate * (gap - 1))) / 3

    changes = [
        {},
        {"start": [0.4, 0.6, 0]},
        {"transitions": np.eye(3)},
        {"transitions": Power(MOVES)},
        {"transitions": functools.partial(stay, 0.1)},
        {"transitions": functools.partial(stay, 0.2)},
        {"transitions": lambda gap: stay(0.3, gap)},
        {"transitions": lambda gap: stay(0.4, gap)},
        {"emissions": Categorical(EMITS, "AB")},
        {"emissions": Categorical(EMITS[::-1])},
        {"labels": ["a", "a", "c"]},
        {"colors": ["#000000"] * 3},
        {"end": [1, 1, 0]},
    ]
    assert len({three_states(**change).fingerprint() for change in changes}) == len(changes)


def test_users_code_has_one_fingerprint_in_every_process():
    script = """
from streamvit.model import HMM
from streamvit.model.emissions import Emission

class Flat(Emission):
    def __init__(self):
        self.kinds = {"one", "two", "three"}
        self.itself = self

    @property
    def level(self):
        return LEVEL

    def log_likelihood(self, observations):
        return observations * self.level

for LEVEL in 1, 2:
    print(HMM([1], lambda gap: [[1]], Flat()).fingerprint())
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(2)
    )
    assert first == second
    assert first[0] != first[1]


def forward(model, observations):
    column = model.log_start
    for row in model.emissions.log_likelihood(observations):
        total = logsumexp(column + row)
        column = logsumexp((column + row)[:, None], b=model.transitions, axis=0)
    return total


@pytest.mark.parametrize("features", [1, 2, 3])
@pytest.mark.parametrize("covariance", ["spherical", "diag", "full", "tied"])
def test_gaussian_models_carry_over_from_hmmlearn(covariance, features):
    random = np.random.default_rng(features)
    x = random.normal(size=(40, features)) + 3 * random.integers(2, size=(40, 1))
    theirs = hmm.GaussianHMM(2, covariance, n_iter=2, random_state=0).fit(x)
    assert forward(HMM.from_hmmlearn(theirs), x) == pytest.approx(theirs.score(x), rel=1e-10)


@pytest.mark.parametrize(
    ("kind", "features"), [(hmm.CategoricalHMM, 1), (hmm.PoissonHMM, 1), (hmm.PoissonHMM, 2)]
)
def test_discrete_models_carry_over_from_hmmlearn(kind, features):
    x = np.random.default_rng(0).integers(4, size=(40, features))
    theirs = kind(2, n_iter=2, random_state=0).fit(x)
    assert forward(HMM.from_hmmlearn(theirs), x) == pytest.approx(theirs.score(x), rel=1e-10)


def test_an_hmmlearn_model_need_not_have_been_used():
    theirs = hmm.GaussianHMM(2, "spherical")
    theirs.startprob_, theirs.transmat_, theirs.means_ = [1, 0], np.eye(2), np.zeros((2, 3))
    theirs.covars_ = [1.0, 2.0]
    assert HMM.from_hmmlearn(theirs).emissions.variances.tolist() == [[1, 1, 1], [2, 2, 2]]


class Tempered(hmm.GaussianHMM):
    def _compute_log_likelihood(self, x):
        return super()._compute_log_likelihood(x) / 2


@pytest.mark.parametrize(
    "kind", [hmm.GMMHMM, hmm.MultinomialHMM, vhmm.VariationalGaussianHMM, Tempered, dict]
)
def test_other_hmmlearn_models_are_refused_by_name(kind):
    with pytest.raises(ModelError, match=f"a {kind.__name__} cannot be carried over"):
        HMM.from_hmmlearn(kind())


def test_an_unfitted_hmmlearn_model_is_refused():
    with pytest.raises(ModelError, match="has no startprob_"):
        HMM.from_hmmlearn(hmm.PoissonHMM())


def sample(model, n, seed):
    return [np.concatenate(part) for part in zip(*sampling.sample_blocks(model, n, seed), strict=True)]


@pytest.mark.parametrize("moves", [MOVES, Power(MOVES)])
def test_a_sample_has_the_models_frequencies(moves):
    symbols, states = sample(three_states(transitions=moves), 300_000, 1)
    for table, rows, columns in (MOVES, states[:-1], states[1:]), (EMITS, states, symbols):
        counts = np.zeros(np.shape(table))
        np.add.at(counts, (rows, columns), 1)
        np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), table, rtol=0.04)


def test_samples_start_as_the_model_does():
    model = three_states()
    firsts = [sample(model, 1, seed)[1][0] for seed in range(400)]
    np.testing.assert_allclose(np.bincount(firsts, minlength=3) / 400, model.start, rtol=0.2)


@pytest.mark.parametrize("emissions", [Categorical(EMITS), Gaussian([0, 1, 2], [1, 1, 1])])
def test_a_sample_depends_on_its_seed_and_not_on_the_blocks(emissions, monkeypatch):
    model = three_states(emissions=emissions)
    whole = sample(model, 100, 5)
    monkeypatch.setattr(sampling, "BLOCK", 7)
    np.testing.assert_array_equal(sample(model, 100, 5), whole)
    assert not np.array_equal(sample(model, 100, 6), whole)
