"""The public Python calls, on textbook examples and on a newcomer's mistakes."""

import gzip
import math
import tracemalloc

import dask.array
import h5py
import numpy as np
import pytest
import zarr

import streamvit as sv

FEVER = sv.HMM(
    [0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], sv.Categorical([[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]], "ncd")
)
UMBRELLA = sv.HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], sv.Categorical([[0.9, 0.1], [0.2, 0.8]]))
X = np.random.default_rng(1).integers(0, 3, 500)


@pytest.fixture
def fasta(tmp_path):
    path = tmp_path / "days.fa.gz"
    path.write_bytes(gzip.compress(b">ann\nncd\n>bob\ndcnd\n"))
    return path


def test_every_public_name_resolves():
    assert {"HMM", "decode", "OnlineDecoder", "FixedLagSmoother", "ImpossibleSequence"} <= set(sv.__all__)
    assert [getattr(sv, name).__name__ for name in sv.__all__] == sv.__all__


@pytest.mark.parametrize(
    "x",
    ["dcnd", b"dcnd", [2, 1, 0, 2], np.array([[2], [1], [0], [2]]), dask.array.from_array([2, 1, 0, 2], 3)],
    ids=lambda x: type(x).__name__,
)
def test_decode_gives_the_textbook_path(x):
    result = sv.decode(FEVER, x)
    assert result.path.tolist() == [1, 0, 0, 1]
    assert result.path.dtype == np.uint8
    assert result.log_prob == pytest.approx(math.log(0.0024192))


def test_posterior_gives_the_textbook_figures():
    def rain(**keywords):
        return sv.posterior(UMBRELLA, [0, 0], **keywords).probabilities[:, 0].round(3).tolist()

    assert rain() == rain(lag=1) == [0.883, 0.883]
    assert rain(filtered=True) == rain(lag=0) == [0.818, 0.883]
    assert sv.score(UMBRELLA, [0, 0]) == pytest.approx(math.log(0.3515))
    assert sv.posterior(UMBRELLA, [0, 0]).log_likelihood == pytest.approx(math.log(0.3515))


@pytest.mark.parametrize("call", [sv.decode, sv.posterior])
def test_lengths_divide_one_array(call):
    total, joined = call(FEVER, X, lengths=[150, 0, 1, 349])
    totals, parts = zip(*(call(FEVER, part) for part in np.split(X, [150, 150, 151])), strict=True)
    assert total == pytest.approx(sum(totals))
    np.testing.assert_allclose(joined, np.concatenate(parts), atol=1e-10)


def test_positions_reach_transitions_that_depend_on_distance():
    distant = sv.HMM(FEVER.start, sv.Power(FEVER.transitions), FEVER.emissions)
    assert sv.score(distant, [0, 2], positions=[10, 13]) == pytest.approx(sv.score(FEVER, [0, -1, -1, 2]))


@pytest.mark.parametrize("x", ["", [], np.empty(0, np.uint8)], ids=lambda x: type(x).__name__)
def test_an_empty_sequence_gives_an_empty_result(x):
    log_prob, path = sv.decode(FEVER, x)
    assert (log_prob, path.shape, path.dtype, sv.score(FEVER, x)) == (0, (0,), np.uint8, 0)
    assert sv.posterior(FEVER, x).probabilities.shape == sv.posterior(FEVER, x, lag=2)[1].shape == (0, 2)


def test_an_opened_sequence_can_be_used_again(fasta):
    x = sv.open(fasta)["bob"]
    assert sv.decode(FEVER, x).path.tolist() == sv.decode(FEVER, x).path.tolist() == [1, 0, 0, 1]
    np.testing.assert_allclose(sv.posterior(FEVER, x)[1], sv.posterior(FEVER, "dcnd")[1])
    assert sv.score(FEVER, sv.open(fasta, sequences="bob")) == pytest.approx(sv.score(FEVER, "dcnd"))


def test_a_long_result_is_held_once():
    x = np.tile(X.astype(np.uint8), 40_000)
    sv.decode(FEVER, x, max_memory="4M")
    tracemalloc.start()
    sv.decode(FEVER, x, max_memory="4M")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(x) <= peak < 1.4 * len(x)


@pytest.mark.parametrize(
    ("suffix", "kind"), [(".zarr", zarr.Array), (".h5", h5py.Dataset), (".npy", np.memmap)]
)
@pytest.mark.parametrize(("call", "dtype"), [(sv.decode, np.uint8), (sv.posterior, np.float32)])
def test_out_returns_the_stored_array(tmp_path, call, dtype, suffix, kind):
    out = tmp_path / f"out{suffix}"
    total, stored = call(FEVER, X, out=str(out), method="checkpoint", threads=2, max_memory="64M")
    expected = call(FEVER, X)
    assert isinstance(stored, kind)
    assert (total, stored.dtype) == (pytest.approx(expected[0]), dtype)
    np.testing.assert_allclose(stored[:], expected[1], atol=1e-6)
    with pytest.raises(sv.OutputError, match="force"):
        call(FEVER, X[:9], out=out)
    assert len(call(FEVER, X[:9], out=out, force=True, checkpoint_dir=tmp_path / "work")[1][:]) == 9


def test_out_may_be_bed(fasta, tmp_path):
    assert sv.decode(FEVER, sv.open(fasta)["ann"], out=tmp_path / "out.bed").path is None
    assert (tmp_path / "out.bed").read_text() == "ann\t0\t2\t0\nann\t2\t3\t1\n"


def test_convert_takes_a_path_an_input_or_an_array(fasta, tmp_path):
    sv.convert(fasta, tmp_path / "a.zarr")
    sv.convert(sv.open(tmp_path / "a.zarr"), tmp_path / "b.h5")
    sv.convert(X, tmp_path / "c.zarr")
    assert np.asarray(sv.open(tmp_path / "b.h5")["bob"]).tobytes() == b"dcnd"
    np.testing.assert_array_equal(sv.open(tmp_path / "c.zarr")["c"], X)


def test_sample_follows_its_seed(tmp_path):
    observations, states = sv.sample(FEVER, 70_000, seed=3)
    assert np.mean(observations[states == 1] == 2) == pytest.approx(0.6, abs=0.02)
    np.testing.assert_array_equal(sv.sample(FEVER, 70_000, seed=3, out=tmp_path / "x.npy")[0], observations)
    assert not np.array_equal(sv.sample(FEVER, 70_000, seed=4).observations, observations)
    assert [len(part) for part in sv.sample(FEVER, 0)] == [0, 0]


def test_fit_takes_sequences_in_any_form(fasta):
    expected = sv.fit(FEVER, ["ncd", "dcnd"], iterations=3).log_likelihoods
    assert len(expected) == 3
    assert expected[0] == pytest.approx(sv.score(FEVER, "ncd") + sv.score(FEVER, "dcnd"))
    opened = sv.open(fasta)
    for form in opened, [opened], [opened["ann"], opened["bob"]], iter([[0, 1, 2], [2, 1, 0, 2]]):
        assert sv.fit(FEVER, form, iterations=3).log_likelihoods == pytest.approx(expected)
    assert sv.fit(FEVER, [0, 1, 2, 2, 1, 0, 2], lengths=[3, 4], iterations=3)[1] == pytest.approx(expected)


def test_fit_from_nothing(tmp_path):
    truth = sv.HMM([0.5, 0.5], [[0.99, 0.01], [0.01, 0.99]], sv.Poisson([2, 20]))
    model, _ = sv.fit("poisson", sv.sample(truth, 5000).observations, states=2, out=tmp_path / "model.json")
    np.testing.assert_allclose(np.sort(model.emissions.rates, axis=None), [2, 20], rtol=0.1)
    assert sv.load_model(tmp_path / "model.json").fingerprint() == model.fingerprint()


def test_fit_from_labels(tmp_path):
    (tmp_path / "labels.fa").write_text(">any\nHHHFF\n")
    model, _ = sv.fit("categorical", ["nncdd"], labels=tmp_path / "labels.fa")
    healthy = model.states.index("H")
    assert model.transitions[healthy, healthy] == pytest.approx(2 / 3)


def test_an_impossible_sequence_says_where():
    rigid = sv.HMM([1, 0], np.eye(2), sv.Categorical(np.eye(2)))
    for call in sv.decode, sv.posterior:
        with pytest.raises(sv.ImpossibleSequence) as caught:
            call(rigid, [0, 0, 1, 0])
        assert caught.value.position == 2


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda path: sv.decode(X, FEVER), "model first"),
        (lambda path: sv.fit([X], FEVER), "model first"),
        (lambda path: sv.sample(10, FEVER), "model first"),
        (lambda path: sv.decode("model.json", X), "load_model"),
        (lambda path: sv.fit("model.json", [X]), "load_model"),
        (lambda path: sv.score(FEVER, path), "sv.open"),
        (lambda path: sv.score(FEVER, "hg38.fa"), "sv.open"),
        (lambda path: sv.decode(FEVER, sv.open(path)), r"2 sequences.*\['ann'\]"),
        (lambda path: sv.decode(FEVER, [[0, 1], [1]]), "lengths"),
        (lambda path: sv.decode(FEVER, X, method="fastest"), "checkpoint"),
        (lambda path: sv.posterior(FEVER, X, method="fastest"), "checkpoint"),
        (lambda path: sv.posterior(FEVER, X, lag=3, method="fastest"), "checkpoint"),
        (lambda path: sv.decode(FEVER, X, threads=0), "threads"),
        (lambda path: sv.decode(FEVER, X, max_memory="lots"), "512M"),
        (lambda path: sv.posterior(FEVER, X, lag=-1), "lag"),
        (lambda path: sv.posterior(FEVER, X, lag=3, filtered=True), "only one"),
        (lambda path: sv.fit(FEVER, []), "no sequences"),
        (lambda path: sv.fit(FEVER, [X, X], lengths=[500, 500]), "leave it out"),
        (lambda path: sv.fit(FEVER, [X], fixed="moves"), "transitions"),
        (lambda path: sv.fit(FEVER, [X], iterations=-1), "iterations"),
        (lambda path: sv.fit(FEVER, [X], states=3), "states"),
        (lambda path: sv.fit("normal", [X], states=2), "gaussian"),
        (lambda path: sv.fit("poisson", [X]), "states"),
        (lambda path: sv.open(X), "paths"),
        (lambda path: sv.open(path)["carl"], "carl"),
    ],
)
def test_a_mistake_names_its_remedy(fasta, mistake, remedy):
    with pytest.raises(sv.StreamvitError, match=remedy):
        mistake(fasta)


def test_letters_that_look_like_a_file_are_still_letters():
    dotted = sv.HMM([1], [[1]], sv.Categorical([[0.5, 0.5]], ".x"))
    assert sv.score(dotted, "xx.x") == pytest.approx(4 * math.log(0.5))
