import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamvit.errors import InputError, ModelError
from streamvit.model import HMM, Power
from streamvit.model.emissions import LogLikelihood


def model_of(transitions, k):
    return HMM(np.full(k, 1 / k), transitions, LogLikelihood())


def matrices(model, gaps):
    """(G, k, k) logs, indexed by source and target."""
    result = np.empty((len(gaps), model.k, model.k))
    result[:, model.edges.sources, model.edges.targets] = model.distance.scores(np.array(gaps, np.int64))
    return result


@st.composite
def matrices_with_zeros(draw):
    k = draw(st.integers(1, 4))
    rows = st.lists(st.sampled_from([0, 0, 1, 2, 50]), min_size=k, max_size=k).filter(any)
    weights = np.array(draw(st.lists(rows, min_size=k, max_size=k)))
    return weights / weights.sum(axis=1, keepdims=True)


@given(matrices_with_zeros(), st.lists(st.integers(0, 100), max_size=6))
def test_powers_agree_with_numpy(matrix, gaps):
    for gap, scores in zip(gaps, matrices(model_of(Power(matrix), len(matrix)), gaps), strict=True):
        np.testing.assert_allclose(np.exp(scores), np.linalg.matrix_power(matrix, gap), rtol=1e-11)


@given(matrices_with_zeros(), st.lists(st.integers(0, 2**62), min_size=1, max_size=4))
def test_a_gaps_bits_do_not_depend_on_its_company(matrix, gaps):
    together = matrices(model_of(Power(matrix), len(matrix)), gaps)
    alone = [matrices(model_of(Power(matrix), len(matrix)), [gap])[0] for gap in gaps]
    assert together.tobytes() == np.array(alone).tobytes()
    np.testing.assert_allclose(np.exp(together).sum(axis=2), 1, rtol=1e-11)


@pytest.mark.filterwarnings("ignore:.*Rounded rows")
def test_rounded_rows_are_as_given_over_one_step_and_never_grow():
    matrix = [[0.9, 0.11], [0.2, 0.79]]
    near, far = matrices(model_of(Power(matrix), 2), [1, 10**12])
    assert near.tolist() == np.log(matrix).tolist()
    np.testing.assert_allclose(np.exp(far).sum(axis=1), [1.01, 0.99], rtol=1e-12)


def test_an_unlikely_stay_over_a_long_gap_remains_possible():
    model = model_of(Power([[0.5, 0.5], [0, 1]]), 2)
    np.testing.assert_allclose(
        matrices(model, [10**6])[0], [[10**6 * np.log(0.5), 0], [-np.inf, 0]], atol=1e-12
    )
    steps = model.distance.unit_counts(np.array([10**6]), np.array([[1.0, 0, 0, 0]]))
    np.testing.assert_allclose(steps, [10**6, 0, 0, 0])


@given(matrices_with_zeros(), st.lists(st.integers(0, 40), max_size=4))
def test_unit_counts_sum_over_every_step_of_every_gap(matrix, gaps):
    k = len(matrix)
    powers = [np.linalg.matrix_power(matrix, gap) for gap in range(41)]
    counts = np.random.default_rng(k).random((len(gaps), k, k))
    expected = np.zeros((k, k))
    for gap, moves in zip(gaps, counts, strict=True):
        moves[powers[gap] == 0] = 0
        weights = moves / np.where(powers[gap] > 0, powers[gap], 1)
        for step in range(gap):
            expected += matrix * (powers[step].T @ weights @ powers[gap - 1 - step].T)
    model = model_of(Power(matrix), k)
    pairs = model.edges.sources, model.edges.targets
    steps = model.distance.unit_counts(np.array(gaps, np.int64), counts[:, *pairs])
    np.testing.assert_allclose(steps, expected[pairs], rtol=1e-9)
    refitted = model.refit(np.ones(k), steps, None, pseudocount=1)
    assert ((refitted.transitions.matrix > 0) == (matrix > 0)).all()


def decay(gap):
    kept = 0.99**gap
    return [[kept, 1 - kept], [0.25, 0.75]]


def test_a_function_gives_each_gaps_matrix_and_is_not_trained():
    model = pickle.loads(pickle.dumps(model_of(decay, 2)))
    np.testing.assert_allclose(np.exp(matrices(model, [3, 500])), [decay(3), decay(500)])
    assert model.distance.unit_counts(np.array([3]), np.ones((1, 4))) is None
    assert model.refit(np.ones(2), np.ones(4), None).transitions is decay


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([[1, 0], [0.5, 0.4]], "row 1 sums to 0.9"),
        ([[1, 0], [-1, 2]], "row 1, entry 0 is -1"),
        (None, "gave None"),
    ],
)
def test_a_functions_fault_names_the_gap(result, message):
    model = model_of(lambda gap: result if gap == 7 else np.eye(2), 2)
    with pytest.raises(ModelError, match=f"over a gap of 7, .*{message}"):
        matrices(model, [2, 7])


def test_a_negative_gap_is_refused():
    with pytest.raises(InputError, match="Sort the positions"):
        matrices(model_of(Power(np.eye(2)), 2), [4, -1])
