"""Schedules that turn a trellis into its Viterbi path, left to right.

A decoder keeps all its progress in `state`, never in Python frames, and yields at least once per block of
work. At any yield, a copy of `state` and the synced store are enough to carry on.
"""

from collections.abc import Iterator

import numpy as np

from streamvit.decoders.checkpoint import checkpoint
from streamvit.decoders.hirschberg import hirschberg, topo
from streamvit.decoders.online import online
from streamvit.decoders.standard import standard
from streamvit.decoders.store import ColumnStore
from streamvit.errors import StreamvitError
from streamvit.io.source import Source
from streamvit.model import HMM
from streamvit.resources import Resources
from streamvit.trellis.problem import PackedProblem, State, bind
from streamvit.trellis.viterbi import Trellis

DECODERS = {
    "online": online,
    "standard": standard,
    "checkpoint": checkpoint,
    "hirschberg": hirschberg,
    "topo": topo,
}
METHODS = tuple(DECODERS)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise StreamvitError(f"There is no method {method!r}. Choose one of {', '.join(METHODS)}.")


def decode(
    model: HMM,
    source: Source,
    state: State,
    store: ColumnStore,
    resources: Resources,
    method: str = "online",
    into: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """The path in blocks, which also fill `into`. `state["score"]` is its log-probability at the end."""
    check_method(method)
    problem = bind(model, source)
    if not state and not problem.reach(1):
        state.update(phase="decoding", position=0, score=0.0)
        return
    direct = not isinstance(problem, PackedProblem)
    with Trellis(problem, resources, into=into if direct else None) as trellis:
        yield from problem.deliver(DECODERS[method](trellis, state, store), state, into)
