"""Drawing a sequence from a model."""

from collections.abc import Iterator

import numpy as np

from streamvit.errors import ModelError
from streamvit.model.hmm import HMM
from streamvit.resources import whole_number

# Fixed, and no option, since emissions may use their random numbers differently in blocks of another size.
BLOCK = 1 << 16


def sample_blocks(model: HMM, n: int, seed: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(observations, states) for n positions, a block at a time. A seed always gives the same ones.

    Rounded rows are normalised, `end` plays no part, and neighbours are a gap of 1 apart.
    """
    if not model.normalised:
        raise ModelError("a model made from scores cannot be sampled. Use one of probabilities.")
    n = whole_number("the length", n, 0)
    return _blocks(model, n, np.random.default_rng(None if seed is None else whole_number("seed", seed, 0)))


def _blocks(model: HMM, n: int, random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    from streamvit.kernels.chain import walk

    for_states, for_emissions = random.spawn(2)
    offsets, targets, thresholds = _choices(model)
    state = model.k
    for start in range(0, n, BLOCK):
        states = np.empty(min(BLOCK, n - start), model.path_dtype)
        state = walk(offsets, targets, thresholds, state, for_states.random(len(states)), states)
        yield model.emissions.sample(states, for_emissions), states


def _choices(model: HMM) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The moves out of each state, as `walk` takes them. The start is one more state, numbered k."""
    sources = np.append(model.edges.sources, np.full(model.k, model.k))
    targets = np.append(model.edges.targets, np.arange(model.k))
    weights = np.append(np.exp(model.edges.scores), model.start)
    order = np.argsort(sources, kind="stable")
    offsets = np.searchsorted(sources[order], np.arange(model.k + 2))
    sums = map(np.cumsum, np.split(weights[order], offsets[1:-1]))
    return offsets, targets[order], np.concatenate([row / row[-1] for row in sums])
