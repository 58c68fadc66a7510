"""One path and one score, by every route."""

import gzip

import h5py
import numpy as np
import problems
import pytest
import reference
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import Case

import streamvit as sv
from streamvit.decoders import METHODS
from streamvit.io.opening import as_source
from streamvit.resources import Resources
from streamvit.trellis.lanes import LanePointers
from streamvit.trellis.narrowing import SlotPointers
from streamvit.trellis.pointers import trace_back
from streamvit.trellis.problem import bind
from streamvit.trellis.viterbi import Trellis

seeds = st.integers(0, 1 << 30)
GENERAL = [method for method in METHODS if method != "topo"]
IDENTITY, HALVES = np.eye(2), np.array([0.5, 0.5])


def check(model, x, logs, **options):
    score, path = reference.viterbi(logs)
    if score == -np.inf:
        with pytest.raises(sv.ImpossibleSequence) as caught:
            sv.decode(model, x, **options)
        assert caught.value.position == path
    else:
        result = sv.decode(model, x, **options)
        assert result.log_prob == score
        np.testing.assert_array_equal(result.path, path)


@given(seed=seeds, k=st.integers(1, 3), n=st.integers(1, 6))
def test_the_reference_agrees_with_enumeration(seed, k, n):
    logs = problems.tied(seed, k, n).logs.rounded()
    (score, path), (best, expected) = reference.viterbi(logs), reference.best_by_enumeration(logs)
    assert score == best and path.tolist() == expected.tolist()


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=150)
@given(
    seed=seeds,
    k=st.sampled_from([1, 2, 3, 4, 5, 8, 17, 40, 256, 300]),
    n=st.integers(1, 70),
    block_size=st.sampled_from([1, 2, 3, 5, 9, None]),
    threads=st.integers(1, 3),
    memory=st.sampled_from(["2K", "30K", None]),
    possible=st.booleans(),
    acyclic=st.booleans(),
)
def test_every_route_gives_the_reference_path(
    method, seed, k, n, block_size, threads, memory, possible, acyclic
):
    case = problems.tied(seed, k, n, acyclic=acyclic or method == "topo", possible=possible)
    options = {
        "block_size": block_size,
        "threads": threads,
        "max_memory": None if method == "standard" else memory,
    }
    check(case.model, case.symbols, case.logs.rounded(), method=method, **options)


@pytest.mark.parametrize("method", METHODS)
@given(
    seed=seeds,
    k=st.sampled_from([1, 3, 256]),
    lengths=st.lists(st.integers(0, 9), min_size=1, max_size=6),
    block_size=st.sampled_from([1, 4, None]),
)
@settings(max_examples=25)
def test_joined_sequences_are_decoded_apart(method, seed, k, lengths, block_size):
    case = problems.tied(seed, k, 9, acyclic=True)
    parts = [case.symbols[:length] for length in lengths]
    expected = [reference.viterbi(case._replace(symbols=part).logs.rounded()) for part in parts if len(part)]
    result = sv.decode(
        case.model, np.concatenate(parts), lengths=lengths, method=method, block_size=block_size
    )
    assert result.log_prob == sum(score for score, _ in expected)
    assert result.path.tolist() == [state for _, path in expected for state in path]
    assert result.path.dtype == np.uint8


def through_lanes(model, x, kinds=(LanePointers, SlotPointers)):
    """The score, the path and the share of positions that the lane kernel took, when it is always tried."""
    trellis = Trellis(bind(model, as_source(x)), Resources())
    trellis.kernels.prefers_lanes = lambda length: True
    filled = trellis.fill(0, len(x), trellis.kernels.start)
    last, score = trellis.finish(filled.column, filled.offset, len(x))
    path = np.empty(len(x), np.uint8)
    trace_back(filled.pieces, last, path)
    return score, path, sum(p.length for p in filled.pieces if isinstance(p, kinds)) / len(x)


@pytest.mark.parametrize(
    ("k", "symbols", "stay", "edges"),
    [(2, 4, 0.999, None), (2, 20, 0, None), (3, 12, 0.9, None), (8, 4, 0.99, None), (12, 4, 0.5, 2),
     (23, 4, 0.9, None), (23, 40, 0, None), (23, 300, 0, None), (70, 4, 0, None), (256, 4, 0.3, 3)],
)  # fmt: skip
def test_lanes_give_the_reference_path(k, symbols, stay, edges):
    case = problems.smooth(k, k, 20_011 if k < 70 else 6_000, stay=stay, symbols=symbols, edges=edges)
    expected = reference.viterbi(case.logs.rounded())
    score, path, share = through_lanes(case.model, case.symbols)
    assert score == expected[0] and (path == expected[1]).all() and share > 0.8
    check(case.model, case.symbols, case.logs.rounded(), threads=1)


def test_lanes_that_fail_on_short_stretches_still_take_a_long_one():
    alike = sv.Categorical([[0.26, 0.24, 0.25, 0.25], [0.24, 0.26, 0.25, 0.25]])
    model = sv.HMM([0.5, 0.5], [[0.9999, 0.0001], [0.0001, 0.9999]], alike)
    x = np.random.default_rng(0).integers(4, size=1 << 22, dtype=np.uint8)
    trellis = Trellis(bind(model, as_source(x)), Resources())
    for start in range(1, 1 << 20, 1 << 14):
        trellis.fill(start, start + (1 << 14), np.zeros(2))
        if trellis.kernels.failures > 3:
            break
    assert trellis.kernels.failures > 3
    pieces = trellis.fill(0, len(x), trellis.kernels.start).pieces
    assert sum(piece.length for piece in pieces if isinstance(piece, LanePointers)) > 0.99 * len(x)


@pytest.mark.parametrize("k", [2, 8, 23])
def test_lanes_keep_the_tie_rule_or_give_up(k):
    shares = []
    for seed in range(8):
        case = problems.tied(seed, k, 17_000, acyclic=seed == 0)
        case.symbols[case.symbols < 0] = case.symbols[0] if seed % 2 and case.emits.all() else -1
        expected = reference.viterbi(case.logs.rounded())
        score, path, share = through_lanes(case.model, case.symbols)
        assert score == expected[0] and (path == expected[1]).all()
        shares.append(share)
    assert max(shares) > 0.8 and min(shares) == 0


@pytest.mark.parametrize("method", GENERAL)
@pytest.mark.parametrize(("k", "symbols"), [(4, 2), (8, 4), (11, 4), (15, 5), (40, 3)])
def test_states_that_emit_one_symbol_each_share_slots(method, k, symbols):
    random = np.random.default_rng(k)
    start, moves = np.full(k, 1 / k), problems.coarse_rows(random, k, k, 0.1)
    emits = np.eye(symbols)[random.permutation(k) % symbols]
    case = Case(start, moves, emits, problems.walk(random, start, moves, emits, 40_000))
    expected = reference.viterbi(case.logs.rounded())
    score, path, share = through_lanes(case.model, case.symbols, SlotPointers)
    assert score == expected[0] and (path == expected[1]).all() and share > 0.8
    case.symbols[30_000:30_010] = -1
    check(case.model, case.symbols, case.logs.rounded(), method=method, block_size=17_000)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("store", ["x.npy", "x.h5", "x.zarr", "x.fa", "x.fa.gz"])
@settings(max_examples=4)
@given(
    seed=seeds,
    k=st.sampled_from([1, 5, 300]),
    block_size=st.sampled_from([7, None]),
    threads=st.integers(1, 2),
)
def test_every_source_gives_the_reference_path(tmp_path_factory, method, store, seed, k, block_size, threads):
    case, path = problems.tied(seed, k, 90, acyclic=method == "topo"), tmp_path_factory.mktemp("x") / store
    text = b">x\n" + np.frombuffer(b"ACGN", "S1")[case.symbols].tobytes()
    if store == "x.npy":
        np.save(path, case.symbols)
    elif store == "x.h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=case.symbols, chunks=(16,), compression="gzip")
    elif store == "x.zarr":
        zarr.create_array(path, data=case.symbols, chunks=(25,))
    else:
        path.write_bytes(gzip.compress(text) if store.endswith("gz") else text)
    model = sv.HMM(case.start, case.moves, sv.Categorical(case.emits, "ACG", missing="N"), end=case.end)
    (x,) = sv.open(path).values()
    check(model, x, case.logs.rounded(), method=method, block_size=block_size, threads=threads)


def test_lanes_leave_far_behind_states_to_the_columns():
    emits = np.array([[1, 1e-300], [1e-300, 1]])
    x = np.repeat(np.tile([0, 1], 5), [4000, 1] * 4 + [4000, 30_000])
    _, path, _ = through_lanes(sv.HMM(HALVES, IDENTITY, sv.Categorical(emits)), x)
    assert path.all()


@pytest.mark.parametrize("method", GENERAL)
def test_long_runs_and_threads_change_nothing(method):
    case = problems.smooth(1, 2, 90_000, stay=0.999)
    case.symbols[20_000:55_000] = -1
    check(case.model, case.symbols, case.logs.rounded(), method=method, threads=2, block_size=24_000)


@pytest.mark.parametrize(("k", "n"), [(2, 20_000), (23, 20_000), (300, 50)])
def test_likelihoods_given_directly_are_rounded_from_their_best(k, n):
    case, random = problems.smooth(k, k, 1, stay=0.9), np.random.default_rng(k)
    rows = np.where(random.random((n, k)) < 0.1, -np.inf, random.normal(-5, 2, (n, k)))
    rows[:, 0] = random.normal(-5, 2, n)
    model, logs = sv.HMM(case.start, case.moves, sv.LogLikelihood()), case.logs._replace(rows=rows)
    check(model, rows, logs.rounded(relative=True))
    check(model, rows, logs.rounded(relative=True), method="checkpoint", block_size=777)


FEVER = Case([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]], None)


@pytest.mark.parametrize(
    ("x", "path", "probability"), [([0, 1, 2], [0, 0, 1], 0.01512), ([2, 1, 0, 2], [1, 0, 0, 1], 0.0024192)]
)
def test_healthy_and_fever(x, path, probability):
    result = sv.decode(FEVER.model, x)
    assert result.path.tolist() == path and np.exp(result.log_prob) == pytest.approx(probability)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("block_size", [None, 1000])
@pytest.mark.parametrize(("a", "log_prob"), [(3100, -2141404.829631643), (24576, -16976500.06677368)])
def test_a_state_far_behind_can_still_win(method, block_size, a, log_prob):
    model = sv.HMM(HALVES, IDENTITY, sv.Categorical([[1, 1e-300], [1e-300, 1]]))
    result = sv.decode(model, np.repeat([0, 1], [a, a + 1]), method=method, block_size=block_size)
    assert result.path.all() and result.log_prob == pytest.approx(log_prob, rel=1e-9)


@pytest.mark.parametrize("method", GENERAL)
@pytest.mark.parametrize("s", [1, 2])
@pytest.mark.parametrize("n", [4096, 40_000])
def test_survivors_that_never_merge(method, s, n):
    model = sv.HMM(HALVES, [[0.1, 0.9], [0.9, 0.1]], sv.Categorical([[0.5, 0.3, 0.2], [0.5, 0.2, 0.3]]))
    result = sv.decode(model, [0] * n + [s], method=method)
    assert (result.path == (np.arange(n + 1) + s - 1) % 2).all()
    assert result.log_prob == pytest.approx(-3272.584643692878 + (n - 4096) * np.log(0.45), rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_outliers_do_not_swamp_the_grid(method):
    x = np.repeat([0.0, 10.0], [300, 100])
    x[[100, 101, 200]] = 1e7, 1e7, -3e7
    model = sv.HMM([1, 0], [[0.99, 0.01], [0, 1]], sv.Gaussian([0, 10], [1, 1]))
    result = sv.decode(model, x, method=method, block_size=64)
    assert result.path.tolist() == [0] * 300 + [1] * 100
    assert result.log_prob == pytest.approx(-550000000000375.19, rel=1e-9)


def test_the_score_is_that_of_hmmlearn():
    from hmmlearn.hmm import CategoricalHMM

    case, peer = problems.smooth(0, 8, 50_000, stay=0.99), CategoricalHMM(8)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = case[:3]
    assert sv.decode(case.model, case.symbols).log_prob == pytest.approx(
        peer.decode(case.symbols[:, None])[0], abs=1e-4
    )


@given(seed=seeds, k=st.integers(1, 5), cuts=st.lists(st.integers(0, 40), max_size=30), tight=st.booleans())
def test_the_online_decoder_gives_each_state_as_soon_as_it_is_certain(seed, k, cuts, tight):
    case = problems.tied(seed, k, 40)
    decoder, path = sv.OnlineDecoder(case.model, max_memory="2K" if tight else None), []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 40], strict=True):
        path += decoder.push(case.symbols[start:stop].astype([np.int8, np.int64][start % 2])).tolist()
        if stop and not tight:
            logs = case._replace(symbols=case.symbols[:stop]).logs.rounded()
            ends = [reference.viterbi(logs._replace(end=reference.log(np.arange(k) == j))) for j in range(k)]
            survivors = np.array([survivor for score, survivor in ends if score > -np.inf])
            assert len(path) == (survivors == survivors[0]).all(axis=0).sum()
    score, expected = reference.viterbi(case.logs.rounded())
    assert path + decoder.finish().tolist() == expected.tolist() and decoder.log_prob == score


def test_the_online_decoder_refuses_a_bad_chunk_and_goes_on():
    model = sv.load_model("gc2")
    decoder = sv.OnlineDecoder(model)
    pieces = [decoder.push("ACGTN")]
    with pytest.raises(sv.StreamvitError, match=r"position 6: 'X'"):
        decoder.push("AXG")
    pieces += [decoder.push([2, 2, 1]), decoder.finish()]
    assert np.concatenate(pieces).tolist() == sv.decode(model, "ACGTNGGC").path.tolist()
    with pytest.raises(sv.StreamvitError, match="finished"):
        decoder.push("A")


def test_topo_names_a_cycle():
    model = sv.HMM(
        [1, 0, 0], [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]], sv.LogLikelihood(), states=["a", "b", "c"]
    )
    with pytest.raises(sv.StreamvitError, match=r"b -> c -> b|c -> b -> c"):
        sv.decode(model, np.zeros((4, 3)), method="topo")


def test_standard_refuses_what_cannot_fit():
    with pytest.raises(sv.StreamvitError, match="online or checkpoint"):
        sv.decode(FEVER.model, np.zeros(1 << 20, np.uint8), method="standard", max_memory="1M")
