"""With nothing changed, probabilities have the same bits on every run, resumed or not."""

import copy
from contextlib import closing

import numpy as np
import problems
import pytest

from streamvit.decoders.store import ColumnStore
from streamvit.io.opening import as_source
from streamvit.resources import Resources
from streamvit.smoothing.posterior import posterior


def run(case, folder, options, resources, stint):
    """The probabilities and the log-likelihood, starting anew from the state after each `stint` of yields."""
    state, blocks = {}, []
    folder.mkdir()
    while "score" not in state:
        state = copy.deepcopy(state)
        with closing(ColumnStore(folder)) as store:
            steps = posterior(case.model, as_source(case.symbols), state, store, resources, **options)
            with closing(steps):
                blocks += [block for _, block in zip(range(stint), steps, strict=False)]
            store.sync()
    return np.concatenate(blocks).tobytes(), state["score"]


@pytest.mark.parametrize("options", [{}, {"method": "hirschberg"}, {"filtered": True}])
@pytest.mark.parametrize(("stay", "block_size"), [(0.5, 300), (0.97, 1000), (0.999, 500), (0.99, 6000)])
@pytest.mark.parametrize("threads", [2, 3])
def test_a_resumed_posterior_has_the_same_bits(options, stay, block_size, threads, tmp_path):
    case = problems.smooth(threads, 5, 30 * block_size + 7, stay=stay)
    resources = Resources(threads, block_size=block_size)
    whole, *resumed = (run(case, tmp_path / str(n), options, resources, n) for n in (10**6, 1, 7))
    assert resumed == [whole, whole]
