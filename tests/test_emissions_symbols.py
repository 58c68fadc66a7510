"""Categorical, LogLikelihood and Bernoulli emissions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streamvit.errors import BadObservation, ModelError
from streamvit.model.emissions import Bernoulli, Categorical, LogLikelihood


def uniform(symbols, alphabet=None, missing=()):
    return Categorical(np.full((2, symbols), 1 / symbols), alphabet, missing)


def letters(text):
    return np.frombuffer(text.encode("latin-1"), "S1")


def codes(emission, observations):
    return emission.tabulate(observations).codes.tolist()


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "u8", "i8", "f2", "f4", "f8", "O"])
def test_symbols_of_any_dtype_give_the_log_of_their_probability(dtype):
    probabilities = np.array([[0.5, 0.5, 0.0], [0.2, 0.3, 0.5]])
    x = np.array([2, 0, 1, 1])
    with np.errstate(divide="ignore"):
        expected = np.log(probabilities.T[x])
    for block in (x.astype(dtype), x.astype(dtype)[:, None]):
        assert np.array_equal(Categorical(probabilities).log_likelihood(block), expected)


def test_valid_bytes_are_their_own_codes_and_the_rows_are_cached():
    emission, x = uniform(4), np.array([0, 3, 1], np.uint8)
    assert np.shares_memory(emission.tabulate(x).codes, x)
    assert emission.tabulate(x).rows is emission.tabulate(np.array([-1])).rows


@pytest.mark.parametrize("symbols", [8, 200, 255, 256, 1000])
def test_a_missing_symbol_has_a_last_row_of_zeros(symbols):
    emission = uniform(symbols)
    for block in (np.array([0, -1], np.int8), np.array([symbols - 1, np.nan])):
        table = emission.tabulate(block)
        assert table.codes.tolist() == [block[0], symbols]
        assert table.rows[symbols:].tolist() == [[0, 0]]


@pytest.mark.parametrize("symbols", [8, 256])
def test_complete_data_keeps_a_full_table_short(symbols):
    table = uniform(symbols).tabulate(np.arange(symbols))
    assert (table.codes.dtype, len(table.rows)) == (np.uint8, symbols)


@pytest.mark.parametrize("value", [4, -2, 256, 2**40, 0.5, -0.5, np.inf, np.uint64(2**64 - 1), np.uint8(255)])
def test_an_unknown_number_is_placed(value):
    x = np.zeros(300, np.asarray(value).dtype)
    x[[170, 200]] = value
    with pytest.raises(BadObservation, match="from 0 to 3") as caught:
        uniform(4).tabulate(x)
    assert caught.value.position == 170


@given(
    alphabet=st.sampled_from(["ACGT", "acgu", "123456", "aAb", "AB-", "ABCDEFGH", "ACDEFGHIKLMNPQRSTVWY"]),
    text=st.text("ACGTacgtNnRUbB16-\x11\x00\xe1?", max_size=6),
    padding=st.sampled_from([0, 100, 4094]),
)
def test_letters_follow_the_rules_for_case_and_missing_data(alphabet, text, padding):
    fold = str if alphabet == "aAb" else str.upper
    known = {fold(letter): code for code, letter in enumerate(alphabet)}
    known |= dict.fromkeys("?NRB" if alphabet in ("ACGT", "acgu") else "?", len(alphabet))
    text = alphabet[0] * padding + text + alphabet * 20
    expected = [known.get(fold(letter)) for letter in text]
    emission = uniform(len(alphabet), alphabet, ["?"])
    if None in expected:
        with pytest.raises(BadObservation, match="not in the alphabet") as caught:
            emission.tabulate(letters(text))
        assert caught.value.position == expected.index(None)
    else:
        assert codes(emission, letters(text)) == codes(emission, np.array(list(text))) == expected


@pytest.mark.parametrize("dtype", ["U", "O", "T", "S"])
def test_words_go_through_the_alphabet(dtype):
    words = np.array(["cold", "fébrile", "NA", "", "COLD"])
    block = np.strings.encode(words) if dtype == "S" else words.astype(dtype)
    assert codes(uniform(2, ["fébrile", "cold"], ["NA"]), block) == [1, 0, 2, 2, 1]


def test_listed_numbers_are_missing():
    assert codes(uniform(4, missing=[255]), np.array([1, 255], np.uint8)) == [1, 4]


def test_letters_need_an_alphabet():
    with pytest.raises(BadObservation, match="no alphabet"):
        uniform(4).tabulate(letters("ACGT"))


def test_scores_are_used_as_given_and_cannot_be_sampled():
    emission = Categorical.from_scores([[3.0, -np.inf], [0.5, 7.0]], "xy")
    assert emission.log_likelihood(letters("yx")).tolist() == [[-np.inf, 7.0], [3.0, 0.5]]
    with pytest.raises(ModelError, match="scores"):
        emission.sample(np.zeros(1, int), np.random.default_rng(0))


@pytest.mark.parametrize("symbols", [1, 2, 5, 8, 300])
def test_samples_follow_each_row_and_avoid_its_zeros(symbols):
    random = np.random.default_rng(symbols)
    weights = random.random((3, symbols)) * (random.random((3, symbols)) < 0.6) + np.eye(3, symbols)
    weights[:, 0] += weights.sum(axis=1) == 0
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    states = np.arange(60_000) % 3
    x = Categorical(probabilities).sample(states, random)
    shares = np.array([np.bincount(x[states == j], minlength=symbols) / 20_000 for j in range(3)])
    assert np.allclose(shares, probabilities, atol=0.015)
    assert not shares[probabilities == 0].any()


def test_log_likelihoods_pass_through_with_nan_as_zero():
    x = np.array([[1.5, -np.inf], [np.nan, -2.0]], np.float32)
    assert LogLikelihood().log_likelihood(x).tolist() == [[1.5, -np.inf], [0.0, -2.0]]
    x[1, 1] = np.inf
    with pytest.raises(BadObservation, match=r"position 1: .*column 1 is \+inf"):
        LogLikelihood().log_likelihood(x)


@pytest.mark.parametrize(
    ("marks", "gaps", "rows"), [(3, None, 8), (6, np.s_[:, 2], 32), (4, np.s_[::3, 1], 24), (10, None, 1024)]
)
def test_bernoulli_tables_are_short_and_match_the_tile_and_scipy(marks, gaps, rows):
    random = np.random.default_rng(marks)
    probabilities = random.random((3, marks))
    probabilities[0, :2] = 0, 1
    x = random.integers(0, 2, (700, marks), np.int8)
    if gaps:
        x[gaps] = -1
    emission = Bernoulli(probabilities)
    table, tile = emission.tabulate(x), emission.log_likelihood(x)
    terms = np.where(x[:, None] < 0, 0, stats.bernoulli.logpmf(x[:, None], probabilities))
    assert np.allclose(tile, terms.sum(axis=2), rtol=1e-13)
    assert table.rows[table.codes].tobytes() == tile.tobytes()
    assert (len(table.rows), table.codes.itemsize) == (rows, 1 + (rows > 256))


def test_many_marks_have_no_table():
    emission = Bernoulli(np.full((2, 70), 0.5))
    assert emission.tabulate(np.ones((3, 70), bool)) is None
    assert np.allclose(emission.log_likelihood(np.ones((3, 70), bool)), 70 * np.log(0.5))


def test_a_bad_mark_is_named():
    with pytest.raises(BadObservation, match="position 1: H3K4me3 is 2"):
        Bernoulli([[0.5, 0.5]], ["CTCF", "H3K4me3"]).tabulate(np.array([[0, 1], [1, 2]]))
