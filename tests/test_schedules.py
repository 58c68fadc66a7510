"""What each schedule costs, in cells and in memory, and that it can be picked up at any yield."""

import copy
import math
import tracemalloc
from functools import partial

import numpy as np
import problems
import pytest
import reference
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import streamvit as sv
from streamvit.decoders import DECODERS, METHODS, decode, division
from streamvit.decoders.store import ColumnStore
from streamvit.io.opening import as_source
from streamvit.io.source import ReadOptions
from streamvit.io.streams import StreamSource
from streamvit.resources import Resources
from streamvit.smoothing.confidence import scored_path
from streamvit.smoothing.posterior import posterior
from streamvit.trellis.problem import bind
from streamvit.trellis.viterbi import Trellis


def cells(case, method, resources):
    problem, state = bind(case.model, as_source(case.symbols)), {}
    with Trellis(problem, resources) as trellis:
        path = np.concatenate(
            list(problem.deliver(DECODERS[method](trellis, state, ColumnStore()), state, None))
        )
    assert (path == reference.viterbi(case.logs.rounded())[1]).all()
    return trellis.cells[0]


def test_checkpoint_does_twice_the_work_of_standard_and_once_more_when_nested():
    case = problems.smooth(0, 6, 10_000, stay=0.9)
    standard = cells(case, "standard", Resources(block_size=10))
    assert standard == 6 * 10_000
    assert cells(case, "checkpoint", Resources(block_size=10)) == 2 * standard
    assert cells(case, "checkpoint", Resources(memory=3000, block_size=10)) == 3 * standard


@pytest.mark.parametrize("blocks", [2, 16, 128])
def test_the_work_of_hirschberg_grows_with_the_log_of_the_blocks(blocks):
    case = problems.smooth(0, 3, 2048)
    assert cells(case, "hirschberg", Resources(block_size=2048 // blocks)) == 3 * 2048 * (
        math.log2(blocks) + 1
    )


@pytest.mark.parametrize("seed", range(3))
def test_topo_keeps_to_its_bound(seed):
    k, n, random = 64, 2048, np.random.default_rng(seed)
    moves, order = 0.97 * np.eye(k) + 0.03 * np.eye(k, k=1), random.permutation(k)
    moves[-1, -1] = 1
    start, moves, emits = (order == 0) * 1.0, moves[order][:, order], random.dirichlet(np.ones(4), k)
    case = problems.Case(start, moves, emits, problems.walk(random, start, moves, emits, n))
    # The last level is computed twice: once to find its last states, and once for its path.
    assert cells(case, "topo", Resources(block_size=4)) <= 2 * n * k + n * (math.log2(n) + 1)
    assert cells(case, "hirschberg", Resources(block_size=4)) == 10 * n * k


def test_a_long_chain_of_ancestors_is_walked_in_groups(monkeypatch):
    monkeypatch.setattr(division, "CHAIN", 7)
    assert cells(problems.tied(3, 4, 900), "checkpoint", Resources(block_size=1)) == 2 * 4 * 900


@pytest.mark.parametrize("method", ["online", "checkpoint", "hirschberg", "topo"])
def test_survivors_that_never_merge_stay_within_the_budget(method):
    model = sv.HMM([0.5, 0.5], np.eye(2), sv.Categorical([[1, 0], [0.5, 0.5]]))
    x = np.zeros(3_000_000, np.uint8)
    x[-1] = 1
    sv.decode(model, x[-100_000:], method=method)
    tracemalloc.start()
    ones = sum(
        int(block.sum())
        for block in decode(model, as_source(x), {}, ColumnStore(), Resources(2, 2 << 20), method)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ones == len(x) and peak < 2 << 20


def test_a_large_sparse_model_never_becomes_a_matrix():
    k, random = 50_000, np.random.default_rng(0)
    targets = (np.arange(k)[:, None] + [0, 1, 777]) % k
    moves = scipy.sparse.csr_array(
        (random.dirichlet(np.ones(3), k).ravel(), targets.ravel(), np.arange(k + 1) * 3)
    )
    emits, x = random.dirichlet(np.ones(4), k), random.integers(4, size=200)
    tracemalloc.start()
    model = sv.HMM(np.full(k, 1 / k), moves, sv.Categorical(emits))
    score, path = sv.decode(model, x, max_memory="64M")
    assert sv.score(model, x) > score
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    rescored = np.log(1 / k) + np.log(moves[path[:-1], path[1:]]).sum() + np.log(emits[path, x]).sum()
    assert score == pytest.approx(rescored) and path.dtype == np.uint16 and peak < 200 << 20


RUNS = {
    **{method: partial(decode, method=method) for method in METHODS if method != "standard"},
    "posterior": posterior,
    "halving": partial(posterior, method="hirschberg"),
    "filtered": partial(posterior, filtered=True),
    "scored": scored_path,
}


@pytest.mark.parametrize("name", RUNS)
@given(seed=st.integers(0, 1 << 30))
@settings(max_examples=25)
def test_a_run_carries_on_from_any_yield_with_other_resources(name, seed, tmp_path_factory):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("columns")
    case = problems.tied(seed, 4, 120, acyclic=name == "topo" or seed % 2)
    whole = {}
    expected = np.concatenate(
        list(RUNS[name](case.model, as_source(case.symbols), whole, ColumnStore(), Resources()))
    )
    saved, blocks, state = {}, [], {}
    while True:
        # A stream refuses to give again what has been released.
        source = StreamSource("x", iter(np.array_split(case.symbols, 17)), ReadOptions())
        resources = Resources(
            int(random.integers(1, 4)), int(random.choice([600, 3000, 1 << 20])), int(random.integers(1, 12))
        )
        state, store = copy.deepcopy(saved), ColumnStore(folder)
        run = RUNS[name](case.model, source, state, store, resources)
        for _, block in zip(range(random.integers(1, 12)), run, strict=False):
            blocks.append(block.copy())
            store.sync()
            saved = copy.deepcopy(state)
        if next(run, None) is None:  # otherwise that work is lost
            break
        store.sync()
        run.close()
        store.close()
    result = np.concatenate(blocks)
    if name == "scored":
        assert (result["state"] == reference.viterbi(case.logs.rounded())[1]).all()
        result = result["probability"]
        expected = reference.forward_backward(case.logs).posterior[np.arange(120), expected["state"]]
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-9)
    assert state["score"] == pytest.approx(whole["score"], rel=1e-12)
