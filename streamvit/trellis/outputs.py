"""What can be made of a block of posteriors."""

import numpy as np

from streamvit.kernels.sum_logs import label_probability, most_probable
from streamvit.model import HMM
from streamvit.trellis.evidence import derived

SCORED = np.dtype([("state", np.uint16), ("probability", np.float64)])


def shape_output(rows: np.ndarray, output: str, model: HMM) -> np.ndarray:
    """The "probabilities" as they are, the most probable "states", or those "scored"."""
    if output == "probabilities":
        return rows
    states = np.empty(len(rows), np.min_scalar_type(rows.shape[1] - 1))
    most_probable(rows, states)
    return states if output == "states" else scored(rows, states, model)


def scored(rows: np.ndarray, states: np.ndarray, model: HMM) -> np.ndarray:
    """States, each with the posterior of its label."""
    cache = derived(model)
    if "labels" not in cache:  # with one more, for the state between the sequences of a pack
        cache["labels"] = np.append(np.unique(model.labels, return_inverse=True)[1], -1)
    result = np.empty(len(rows), SCORED)
    result["state"] = states
    label_probability(np.ascontiguousarray(rows), states, cache["labels"], result["probability"])
    return result
