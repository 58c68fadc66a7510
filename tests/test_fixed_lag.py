import copy
import itertools
import select
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logsumexp

from streamvit.decoders.store import ColumnStore
from streamvit.errors import BadObservation, ImpossibleSequence, InputError, StreamvitError
from streamvit.io.opening import as_source
from streamvit.model import HMM, Power
from streamvit.model.emissions import Categorical
from streamvit.resources import Resources
from streamvit.smoothing.fixed_lag import FixedLagSmoother, lagged

UMBRELLA = HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], Categorical([[0.9, 0.1], [0.2, 0.8]]))


def reference(start, move_into, logs, end, lag):
    """A fresh backward pass in log space for each row. An int is the first impossible position."""
    n, forward = len(logs), []
    for t in range(n):
        forward.append(logs[t] + (logsumexp(forward[-1][:, None] + move_into(t), axis=0) if t else start))
        if forward[-1].max() == -np.inf:
            return t
    if (forward[-1] + end).max() == -np.inf:
        return n
    rows = []
    for t in range(n):
        backward = end if t + lag >= n else np.zeros(len(start))
        for u in range(min(t + lag, n - 1), t, -1):
            backward = np.logaddexp.reduce(move_into(u) + logs[u] + backward, axis=1)
        rows.append(np.exp(forward[t] + backward - np.logaddexp.reduce(forward[t] + backward)))
    return logsumexp(forward[-1] + end), np.array(rows)


def smoothed(model, x, lag, cuts=(), positions=None, **options):
    smoother, rows = FixedLagSmoother(model, lag, **options), []
    for start, stop in itertools.pairwise([0, *cuts, len(x)]):
        rows.append(smoother.push(x[start:stop], None if positions is None else positions[start:stop]))
        assert sum(map(len, rows)) == max(0, stop - lag)
    return np.concatenate([*rows, smoother.finish()])


def run(model, source, lag, state, block_size=None, output="probabilities"):
    return lagged(model, source, state, ColumnStore(), Resources(block_size=block_size), lag, output)


@pytest.mark.parametrize("seed", range(120))
def test_scores_with_zeros_and_wide_ranges_give_the_reference_rows(seed):
    random = np.random.default_rng(seed)
    k, n, lag = random.integers(1, 5), random.integers(1, 30), int(random.choice([0, 1, 2, 3, 6, 7, 13, 40]))
    spread, zeros = random.choice([1, 150, 900]), random.choice([0, 0.25])

    def scores(*shape):
        return np.where(random.random(shape) < zeros, -np.inf, random.normal(0, spread, shape))

    start, moves, end, logs = scores(k), scores(k, k), scores(k), scores(n, k)
    start[0] = end[-1] = moves[0, -1] = 0.5
    model = HMM.from_scores(start, moves, end=end)
    expected = reference(start, lambda _: moves, logs, end, lag)
    cuts, state = np.sort(random.integers(0, n + 1, 4)), {}
    if isinstance(expected, int | np.integer):
        for attempt in (
            lambda: smoothed(model, logs, lag, cuts),
            lambda: list(run(model, as_source(logs), lag, {})),
        ):
            with pytest.raises(ImpossibleSequence) as caught:
                attempt()
            assert caught.value.position == expected
        return
    rows = smoothed(model, logs, lag, cuts)
    np.testing.assert_allclose(rows, expected[1], rtol=1e-9, atol=1e-300)
    assert np.array_equal(rows, np.concatenate(list(run(model, as_source(logs), lag, state, 3))))
    assert state["score"] == pytest.approx(expected[0], rel=1e-12, abs=1e-10)


def test_the_umbrella_figures():
    assert smoothed(UMBRELLA, [0, 0], 0)[:, 0] == pytest.approx([0.818, 0.883], abs=5e-4)
    assert smoothed(UMBRELLA, [0, 0], 1)[:, 0] == pytest.approx([0.883, 0.883], abs=5e-4)


@pytest.mark.parametrize("memory", [None, "1M"])
@pytest.mark.parametrize(
    ("emits", "counts", "posterior", "score"),
    [
        ([[0.9, 0.1, 0], [0.1, 0.8, 0.1]], [400, 0, 1], [0, 1], -924.0297694711723),
        ([[0.9, 0.1, 0], [0.1, 0.8, 0.1]], [400, 500, 0], [1.419091e-70, 1], -1033.2989600352831),
        ([[0.9, 0.1], [0.6, 0.4]], [3000, 700], [1, 1.473048e-107], -1928.5842592498708),
    ],
)
def test_a_state_that_scaling_would_flush(emits, counts, posterior, score, memory):
    model, x = HMM([0.5, 0.5], np.eye(2), Categorical(emits)), np.repeat(range(len(counts)), counts)
    for lag in len(x) - 1, len(x):
        rows = smoothed(model, x, lag, max_memory=memory)
        np.testing.assert_allclose(rows, np.tile(posterior, (len(x), 1)), rtol=1e-6)
    list(run(model, as_source(x), 10, state := {}))
    assert state["score"] == pytest.approx(score, rel=1e-12)


def test_a_window_too_big_for_products_gives_the_same_rows():
    random = np.random.default_rng(0)
    model = HMM.from_scores(np.zeros(12), random.normal(size=(12, 12)))
    logs = random.normal(size=(400, 12))
    assert not FixedLagSmoother(model, 100, max_memory="128K")._window._stacked
    np.testing.assert_allclose(
        smoothed(model, logs, 100, max_memory="128K"), smoothed(model, logs, 100), 1e-9
    )


@pytest.mark.parametrize("lag", [0, 2, 5])
def test_gaps_count_across_chunks(lag):
    random, matrix = np.random.default_rng(lag), np.array([[0.9, 0.1], [0.3, 0.7]])
    model = HMM([0.5, 0.5], Power(matrix), UMBRELLA.emissions)
    x, places = random.integers(0, 2, 40), np.cumsum(random.integers(1, 6, 40))

    def move_into(t):
        return np.log(np.linalg.matrix_power(matrix, places[t] - places[t - 1]))

    score, rows = reference(
        np.log([0.5, 0.5]), move_into, model.emissions.log_likelihood(x), np.zeros(2), lag
    )
    np.testing.assert_allclose(smoothed(model, x, lag, [1, 7, 7, 20], places), rows, 1e-9)
    blocks = list(run(model, as_source(x, positions=places), lag, state := {}, 7))
    np.testing.assert_allclose(np.concatenate(blocks), rows, 1e-9)
    assert state["score"] == pytest.approx(score, rel=1e-12)
    smoother = FixedLagSmoother(model, lag)
    smoother.push([0], [9])
    with pytest.raises(InputError, match="9, after 9"):
        smoother.push([0], [9])


@pytest.mark.parametrize("lengths", [[50], [0, 11, 1, 0, 4, 20, 14, 0]])
@pytest.mark.parametrize("lag", [0, 2, 6])
def test_a_run_resumes_from_every_yield_with_the_same_bytes(lag, lengths):
    model = HMM([0.5, 0.5], UMBRELLA.transitions, UMBRELLA.emissions, end=[0.9, 0.1])
    x = np.random.default_rng(1).integers(0, 2, 50)
    source = as_source(x, lengths=lengths if len(lengths) > 1 else None)
    expected = np.concatenate([smoothed(model, part, lag) for part in np.split(x, np.cumsum(lengths))])
    state, done, saved = {}, 0, []
    for block in run(model, source, lag, state, 4):
        done += len(block)
        saved.append((done, copy.deepcopy(state)))
    for done, earlier in [(0, {}), *saved]:
        rest = np.concatenate([np.empty((0, 2)), *run(model, source, lag, earlier, 9)])
        assert np.array_equal(rest, expected[done:])
        assert earlier["score"] == state["score"]


def test_states_are_scored_by_their_label():
    random = np.random.default_rng(2)
    model = HMM.from_scores(np.zeros(3), random.normal(size=(3, 3)), labels=["a", "b", "a"])
    logs = random.normal(size=(30, 3))
    rows = smoothed(model, logs, 4)
    states, scored = (
        np.concatenate(list(run(model, as_source(logs), 4, {}, 8, o))) for o in ("states", "scored")
    )
    assert states.tolist() == scored["state"].tolist() == rows.argmax(axis=1).tolist()
    assert scored["probability"] == pytest.approx(np.where(states == 1, rows[:, 1], 1 - rows[:, 1]))


def test_a_bad_chunk_is_placed_and_loses_nothing():
    smoother = FixedLagSmoother(UMBRELLA, 1, max_memory="4K")
    rows = [smoother.push([0, 1, 0])]
    with pytest.raises(BadObservation) as caught:
        smoother.push([0] * 30 + [5])
    assert caught.value.position == 33
    rows += [smoother.push([1]), smoother.finish()]
    assert np.array_equal(np.concatenate(rows), smoothed(UMBRELLA, [0, 1, 0, 1], 1))
    list(run(UMBRELLA, as_source([0, 1, 0, 1]), 1, state := {}))
    assert smoother.log_likelihood == state["score"]
    with pytest.raises(StreamvitError, match="has finished"):
        smoother.push([0])


def test_a_lag_takes_memory_only_as_observations_arrive():
    assert np.array_equal(smoothed(UMBRELLA, [0, 1, 0], 10**12), smoothed(UMBRELLA, [0, 1, 0], 3))
    with pytest.raises(StreamvitError, match="Raise the memory limit"):
        FixedLagSmoother(UMBRELLA, 10**6, max_memory="1M").push(np.zeros(10**5, int))
    with pytest.raises(StreamvitError, match="lag is -1"):
        FixedLagSmoother(UMBRELLA, -1)


def test_lines_come_out_of_a_pipe_that_is_still_open(tmp_path):
    emissions = Categorical([[0.9, 0.1], [0.1, 0.9]], alphabet="AB")
    HMM([0.5, 0.5], UMBRELLA.transitions, emissions, states=["a", "b"]).save(tmp_path / "m.json")
    command = [sys.executable, "-m", "streamvit", "posterior", tmp_path / "m.json", "-", "--lag", "3"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b">x\n" + b"A" * 10 + b"B" * 10 + b"\n")
        assert select.select([process.stdout], [], [], 120)[0]
        assert process.stdout.readline() == b"x\t0\t10\ta\n"
        assert process.communicate(b"BB\n")[0] == b"x\t10\t22\tb\n"
