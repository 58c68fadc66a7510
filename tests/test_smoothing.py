"""Posteriors, likelihoods and training, against slow references and hmmlearn."""

import numpy as np
import problems
import pytest
import reference
from hmmlearn.hmm import CategoricalHMM
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import Case

import streamvit as sv

seeds = st.integers(0, 1 << 30)
METHODS = ["online", "hirschberg"]


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@given(seed=seeds, k=st.integers(1, 3), n=st.integers(1, 6))
def test_small_cases_agree_with_enumeration(seed, k, n):
    case = problems.tied(seed, k, n)
    total, expected = reference.posterior_by_enumeration(case.logs)
    result = sv.posterior(case.model, case.symbols)
    close(result.probabilities, expected, 1e-10)
    close([result.log_likelihood, sv.score(case.model, case.symbols)], total, 1e-10)


@pytest.mark.parametrize("method", METHODS)
@given(
    seed=seeds,
    k=st.sampled_from([1, 2, 5, 20]),
    n=st.integers(1, 70),
    block_size=st.sampled_from([1, 2, 5, None]),
    threads=st.integers(1, 3),
    memory=st.sampled_from(["2K", None]),
    possible=st.booleans(),
)
def test_every_route_gives_the_same_probabilities(method, seed, k, n, block_size, threads, memory, possible):
    case = problems.tied(seed, k, n, possible=possible)
    options = {"block_size": block_size, "threads": threads, "max_memory": memory}
    score, position = reference.viterbi(case.logs)
    if score == -np.inf:
        with pytest.raises(sv.ImpossibleSequence) as caught:
            sv.posterior(case.model, case.symbols, method=method, **options)
        assert caught.value.position == position
        return
    expected = reference.forward_backward(case.logs)
    result = sv.posterior(case.model, case.symbols, method=method, **options)
    close(result.probabilities, expected.posterior)
    close(sv.posterior(case.model, case.symbols, filtered=True, **options).probabilities, expected.filtered)
    close([result.log_likelihood, sv.score(case.model, case.symbols, **options)], expected.log_likelihood)


@pytest.mark.parametrize(
    "case",
    [
        lambda: problems.smooth(0, 2, 9000, stay=0.999),
        lambda: problems.smooth(1, 11, 9000, stay=0.9),
        lambda: problems.smooth(2, 11, 9000, symbols=300),
        lambda: problems.smooth(3, 30, 9000, stay=0.5, edges=2),
        lambda: problems.tied(4, 11, 9000),
        lambda: problems.tied(5, 11, 9000, acyclic=True),
    ],
)
def test_lanes_agree_with_the_reference(case):
    case = case()
    expected = reference.forward_backward(case.logs)
    visited = expected.moves.sum(axis=1) > 1e-9
    for options in ({"threads": 1}, {"threads": 2, "block_size": 2600}):
        result = sv.posterior(case.model, case.symbols, **options)
        close(result.probabilities, expected.posterior)
        close(
            [result.log_likelihood, sv.score(case.model, case.symbols, **options)],
            expected.log_likelihood,
            1e-8,
        )
        close(
            sv.posterior(case.model, case.symbols, filtered=True, **options).probabilities, expected.filtered
        )
        fitted, _ = sv.fit(case.model, [case.symbols], iterations=1, **options)
        moves = expected.moves[visited]
        close(np.asarray(fitted.transitions)[visited], moves / moves.sum(axis=1, keepdims=True))


def agrees_throughout(model, x, logs):
    expected = reference.forward_backward(logs)
    result = sv.posterior(model, x, threads=1)
    close(result.probabilities, expected.posterior)
    assert result.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-11)
    fitted, _ = sv.fit(model, [x], iterations=1, threads=1)
    close(fitted.transitions, expected.moves / expected.moves.sum(axis=1, keepdims=True))
    return fitted, expected.posterior


def test_a_run_up_that_proves_too_short_is_noticed():
    """Missing data is forgotten at once going backward, but not going forward."""
    case = problems.smooth(5, 3, 9000, stay=0.999)
    case.symbols[5:] = -1
    agrees_throughout(case.model, case.symbols, case.logs)


def test_signals_are_smoothed_and_counted_piece_by_piece():
    case, means = problems.smooth(2, 12, 1, stay=0.5), np.arange(12.0)
    x = np.random.default_rng(2).normal(6, 4, 30_000)
    rows = -0.5 * (x[:, None] - means) ** 2 - 0.5 * np.log(2 * np.pi)
    model = sv.HMM(case.start, case.moves, sv.Gaussian(means, np.ones(12)))
    fitted, weights = agrees_throughout(model, x, case.logs._replace(rows=rows))
    close(np.ravel(fitted.emissions.means), x @ weights / weights.sum(axis=0))


def test_long_packs_train_as_their_parts_do():
    case, lengths = problems.smooth(4, 5, 40_000, stay=0.9), [1, 99] * 400
    parts = np.split(case.symbols, np.cumsum(lengths)[:-1])
    peer = CategoricalHMM(5, n_iter=1, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = case[:3]
    peer.fit(case.symbols[:, None], lengths)
    for x, options in ((case.symbols, {"lengths": lengths}), (parts, {})):
        fitted, _ = sv.fit(case.model, x, iterations=1, **options)
        close(fitted.start, peer.startprob_)
        close(fitted.transitions, peer.transmat_)
        close(fitted.emissions.probabilities, peer.emissionprob_)


@given(
    seed=seeds,
    lengths=st.lists(st.integers(1, 9), min_size=2, max_size=5),
    block_size=st.sampled_from([1, 4, None]),
)
@settings(max_examples=25)
def test_joined_sequences_are_smoothed_apart(seed, lengths, block_size):
    case = problems.tied(seed, 3, 9)
    parts = [case.symbols[:length] for length in lengths]
    expected = [reference.forward_backward(case._replace(symbols=part).logs) for part in parts]
    result = sv.posterior(case.model, np.concatenate(parts), lengths=lengths, block_size=block_size)
    close(result.probabilities, np.vstack([part.posterior for part in expected]))
    close(result.log_likelihood, sum(part.log_likelihood for part in expected))
    joined, _ = sv.fit(
        case.model, np.concatenate(parts), lengths=lengths, iterations=2, block_size=block_size
    )
    apart, _ = sv.fit(case.model, parts, iterations=2)
    close(joined.start, apart.start)
    close(joined.transitions, apart.transitions)
    close(joined.emissions.probabilities, apart.emissions.probabilities)


def test_the_umbrella():
    model = Case([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]], None).model
    close(sv.posterior(model, [0, 0], filtered=True).probabilities[:, 0], [0.818, 0.883], 5e-4)
    close(sv.posterior(model, [0, 0]).probabilities[0, 0], 0.883, 5e-4)


@pytest.mark.parametrize("options", [{}, {"method": "hirschberg", "block_size": 300}, {"block_size": 2500}])
@pytest.mark.parametrize(
    ("emits", "symbols", "runs", "posterior", "log_likelihood"),
    [
        ([[0.9, 0.1, 0], [0.1, 0.8, 0.1]], [0, 2], [400, 1], [0, 1], -924.0297694711723),
        ([[0.9, 0.1, 0], [0.1, 0.8, 0.1]], [0, 1], [400, 500], [1.419091e-70, 1], -1033.2989600352831),
        ([[0.9, 0.1], [0.6, 0.4]], [0, 1], [3000, 700], [1, 1.473048e-107], -1928.5842592498708),
    ],
)
def test_flushed_states(options, emits, symbols, runs, posterior, log_likelihood):
    result = sv.posterior(
        sv.HMM([0.5, 0.5], np.eye(2), sv.Categorical(emits)), np.repeat(symbols, runs), **options
    )
    np.testing.assert_allclose(result.probabilities, np.tile(posterior, (sum(runs), 1)), rtol=1e-6)
    assert result.log_likelihood == pytest.approx(log_likelihood, rel=1e-9)


def test_posteriors_and_training_agree_with_hmmlearn():
    case, lengths = problems.smooth(7, 4, 12_000, stay=0.95), [7000, 10, 4990]
    peer = CategoricalHMM(4, n_iter=4, tol=-1, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = case[:3]
    x = case.symbols[:, None]
    close(sv.posterior(case.model, x, lengths=lengths).probabilities, peer.predict_proba(x, lengths), 1e-6)
    fitted, scores = sv.fit(case.model, np.split(case.symbols, np.cumsum(lengths)[:-1]), iterations=4)
    peer.fit(x, lengths)
    close(scores, list(peer.monitor_.history), 1e-6)
    close(fitted.start, peer.startprob_, 1e-6)
    close(fitted.transitions, peer.transmat_, 1e-6)
    close(fitted.emissions.probabilities, peer.emissionprob_, 1e-6)


def test_training_recovers_the_casino_and_never_loses_likelihood():
    casino = sv.load_model("casino")
    moves, emits = np.asarray(casino.transitions), casino.emissions.probabilities
    rolls = problems.walk(np.random.default_rng(0), [0.5, 0.5], moves, emits, 200_000)
    guess = sv.HMM([0.5, 0.5], [[0.8, 0.2], [0.2, 0.8]], sv.Categorical([[1 / 6] * 6, [0.15] * 5 + [0.25]]))
    fitted, scores = sv.fit(guess, [rolls], iterations=500, tolerance=1e-4)
    assert len(scores) < 500 and np.diff(scores).min() > -1e-6
    close(fitted.transitions, moves, 0.01)
    close(fitted.emissions.probabilities, emits, 0.01)


@pytest.mark.parametrize("n", [100, 9000])
def test_a_state_that_is_never_visited_keeps_its_parameters(n):
    model = sv.HMM([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], sv.Gaussian([0, 1000], [1, 1]))
    fitted, _ = sv.fit(model, [np.random.default_rng(0).normal(size=n)], iterations=2)
    assert np.ravel(fitted.emissions.means)[1] == 1000 and list(fitted.transitions[1]) == [0.3, 0.7]


def test_parts_can_be_held_fixed():
    case = problems.smooth(3, 3, 500)
    fitted, _ = sv.fit(case.model, [case.symbols], iterations=2, fixed=["emissions", "start"])
    assert (fitted.emissions.probabilities == case.emits).all() and (fitted.start == case.start).all()
    assert not np.allclose(fitted.transitions, case.moves)
