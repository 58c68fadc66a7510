"""Keep a column on disk every √n positions, then decode between them: two passes."""

from collections.abc import Iterator

import numpy as np

from streamvit.decoders.division import Division, square_root
from streamvit.decoders.store import ColumnStore, Ledger
from streamvit.trellis.problem import State
from streamvit.trellis.viterbi import Trellis


def checkpoint(trellis: Trellis, state: State, store: ColumnStore) -> Iterator[np.ndarray]:
    """A segment that is longer than the budget allows is checkpointed again."""
    return Division(trellis, state, Ledger(state, store), square_root, trellis.capacity).decode_all()
