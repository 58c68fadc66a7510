from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

from streamvit.errors import StreamvitError
from streamvit.io.arrays import ArraySource
from streamvit.io.opening import as_source
from streamvit.io.source import ReadOptions
from streamvit.io.streams import StreamSource
from streamvit.model import HMM, Power
from streamvit.model.emissions import Categorical, Gaussian
from streamvit.resources import Resources
from streamvit.search import NoMatch, find

GC = HMM([1.0], [[1.0]], Categorical([[0.1, 0.4, 0.4, 0.1]], alphabet="ACGT"))


def units(logs):
    with np.errstate(divide="ignore"):
        return np.rint(np.asarray(logs, float) * 2.0**32)


def every_stretch(start, move_into, scores, end, min_length):
    """The best of all starts and stops, from scores in grid units."""
    candidates = []
    for first in range(len(scores)):
        column = start + scores[first]
        for stop in range(first + 1, len(scores) + 1):
            if stop - first >= min_length and (total := (column + end).max()) > -np.inf:
                candidates.append((-Fraction(int(total), stop - first), first, stop))
            if stop < len(scores):
                column = (column[:, None] + move_into(stop)).max(axis=0) + scores[stop]
    if not candidates:
        return None
    mean, first, stop = min(candidates)
    return first, stop, float(-mean / 2**32)


def found(model, x, min_length=1, **resources):
    try:
        return find(model, as_source(x), Resources(**resources), min_length=min_length)
    except NoMatch:
        return None


def stream(x, size, memory=1 << 20):
    return StreamSource("x", (x[at : at + size] for at in range(0, len(x), size)), ReadOptions(memory=memory))


@pytest.mark.parametrize("seed", range(300))
def test_it_agrees_with_trying_every_start_and_stop(seed):
    random = np.random.default_rng(seed)
    k, n = random.integers(1, 5), random.integers(1, 45)
    min_length = int(random.choice([1, 1, 2, 3, 5, 9, 10, 23]))
    # Scores of a few grid units make means that differ by less than one, and ties of every kind.
    step, zeros = random.choice([1.0, 2.0**-32, 0.37]), random.choice([0, 0.2])

    def scores(*shape):
        return np.where(random.random(shape) < zeros, -np.inf, step * random.integers(-2, 2, shape))

    start, moves, end, logs = scores(k), scores(k, k), scores(k), scores(n, k)
    start[0], end[-1], moves[0, -1] = -5 * step, 0, -step
    model = HMM.from_scores(start, moves, end=end)
    best = np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0)
    grid = units(best) + units(logs - best)
    expected = every_stretch(units(start), lambda _: units(moves), grid, units(end), min_length)
    assert found(model, logs, min_length) == expected
    assert found(model, stream(logs, 3), min_length, block_size=int(random.integers(1, 6))) == expected
    assert found(model, logs, min_length, memory=int(random.choice([1000, 5000, 20000]))) == expected


@pytest.mark.parametrize("min_length", [1, 3, 8])
def test_gaps_weigh_the_moves(min_length):
    random, matrix = np.random.default_rng(min_length), np.array([[0.9, 0.1], [0.3, 0.7]])
    emits = np.array([[0.2, 0.8], [0.9, 0.1]])
    model = HMM([0.9, 0.1], Power(matrix), Categorical(emits))
    x, places = random.integers(0, 2, 40), np.cumsum(random.integers(1, 6, 40))

    def move_into(t):
        return units(np.log(np.linalg.matrix_power(matrix, places[t] - places[t - 1])))

    expected = every_stretch(units(np.log([0.9, 0.1])), move_into, units(np.log(emits.T[x])), 0, min_length)
    for block_size in None, 2:
        assert found(model, as_source(x, positions=places), min_length, block_size=block_size) == expected


def test_missing_data_has_likelihood_one_unless_it_is_skipped():
    def skipping(model, x, length):
        return find(model, as_source(x), Resources(), min_length=length, skip_missing=True)

    assert found(GC, "ATNNNNATGCGCNGCAT", 4) == (2, 6, 0.0)
    assert skipping(GC, "NNNNNNATGCGCNGCAT", 4)[:2] == (8, 12)
    assert skipping(HMM.from_scores([0], [[0]]), np.array([[np.nan], [-1], [0], [0], [np.nan]]), 2) == (
        2,
        4,
        0.0,
    )
    assert skipping(HMM.from_scores([0], [[0]], [[-1, 0]]), [-1, -1, 0, 0, 1, 1], 2) == (4, 6, 0.0)
    with pytest.raises(NoMatch, match="missing"):
        skipping(GC, "ATNNGCAT", 5)


def test_an_outlier_does_not_blur_the_rest():
    x = np.r_[np.ones(30), 3e7, np.ones(10), np.full(6, 0.25), np.ones(30)]
    model = HMM([1.0], [[1.0]], Gaussian([0.0], [1.0]))
    score = float(units(model.emissions.log_likelihood(np.array([0.25])))[0, 0] / 2**32)
    assert found(model, x, 5) == (41, 46, score)


def test_a_long_minimum_in_little_memory():
    x = np.random.default_rng(0).integers(0, 4, 300_000)
    counts = np.cumsum(np.r_[0, (x == 1) | (x == 2)])
    match = found(GC, x, 100_000, memory=1 << 20)
    assert match == found(GC, x, 100_000)
    length = match.stop - match.start
    share = Fraction(int(counts[match.stop] - counts[match.start]), length)
    # No stretch has a larger share of G and C: against this one's, none has a surplus.
    surplus = counts * share.denominator - np.arange(len(counts)) * share.numerator
    assert (surplus[100_000:] - np.minimum.accumulate(surplus)[:-100_000]).max() == 0
    assert length >= 100_000


def test_a_large_sparse_model_finds_its_motif():
    k, random = 3000, np.random.default_rng(0)
    motif, x = random.integers(0, 4, k), random.integers(0, 4, 5000)
    x[700 : 700 + k] = motif
    moves = scipy.sparse.csr_array((np.ones(k), (np.arange(k), np.minimum(np.arange(k) + 1, k - 1))))
    ends = np.eye(1, k)[0]
    model = HMM(ends, moves, Categorical(0.1 + 0.6 * np.eye(4)[motif]), end=ends[::-1])
    assert found(model, x, memory=8 << 20)[:2] == (700, 700 + k)


@pytest.mark.parametrize(("kind", "most"), [("random", 1.5), ("ever better", 8)])
def test_it_takes_few_passes(kind, most):
    class Counted(ArraySource):
        count = 0

        def read(self, start, stop):
            self.count += stop - start
            return super().read(start, stop)

    x = np.random.default_rng(0).integers(0, 4, 100_000) * (kind == "random")
    model = HMM(
        [0.5, 0.5], [[0.99, 0.01], [0.01, 0.99]], Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]])
    )
    source = Counted(x)
    match = found(model, source, block_size=500)
    assert source.count < most * len(x)
    assert kind == "random" or match[:2] == (0, len(x))


def test_what_cannot_match_says_why():
    with pytest.raises(NoMatch, match="length, 3, is below the minimum of 4"):
        find(GC, as_source("ACG"), Resources(), min_length=4)
    with pytest.raises(NoMatch, match="probability 0"):
        find(HMM([1.0], [[1.0]], Categorical([[1.0, 0.0]])), as_source([0, 1, 0]), Resources(), min_length=2)
    with pytest.raises(StreamvitError, match="min_length is 0"):
        find(GC, as_source("ACG"), Resources(), min_length=0)


@pytest.mark.parametrize("huge", [-1e10, -1e30, -1e250, np.finfo(float).min])
@pytest.mark.parametrize("min_length", [1, 4, 7])
def test_huge_penalties_act_as_zeros(huge, min_length):
    random = np.random.default_rng(min_length)
    model = HMM.from_scores([0, -1], random.normal(size=(2, 2)))
    logs, barred = random.normal(size=(200, 2)), random.random((200, 2)) < 0.3
    barred[:9] = True
    expected = found(model, np.where(barred, -np.inf, logs), min_length)
    for block_size in None, 2:
        assert found(model, np.where(barred, huge, logs), min_length, block_size=block_size) == expected
