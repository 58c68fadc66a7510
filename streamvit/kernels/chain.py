"""A random walk along a model's transitions."""

import numpy as np

from streamvit.kernels.compiled import kernel


@kernel
def walk(
    offsets: np.ndarray,
    targets: np.ndarray,
    thresholds: np.ndarray,
    state: int,
    uniforms: np.ndarray,
    out: np.ndarray,
) -> int:
    """Take a step from `state` for each of `uniforms`, and return the last state.

    offsets     (states + 1,)  the moves out of state i are offsets[i]:offsets[i + 1]
    targets     (m,)
    thresholds  (m,)           cumulative probabilities, which end at exactly 1 for each state
    uniforms    (n,)           in [0, 1), so that a move of probability 0 is never taken
    out         (n,)           out: the states
    """
    for t in range(len(out)):
        low, high = offsets[state], offsets[state + 1] - 1
        while low < high:
            middle = (low + high) >> 1
            if uniforms[t] < thresholds[middle]:
                high = middle
            else:
                low = middle + 1
        state = targets[low]
        out[t] = state
    return state
