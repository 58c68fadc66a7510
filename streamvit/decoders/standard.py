"""Keep every pointer and trace back once: one pass, in memory that grows with the sequence."""

from collections.abc import Iterator

import numpy as np

from streamvit.decoders.store import ColumnStore
from streamvit.errors import StreamvitError
from streamvit.trellis.pointers import Pointers, trace_back
from streamvit.trellis.problem import State
from streamvit.trellis.viterbi import Trellis


def standard(trellis: Trellis, state: State, store: ColumnStore) -> Iterator[np.ndarray]:
    """It saves nothing, so a resumed run begins the sequence again."""
    problem, column, offset = trellis.problem, trellis.kernels.start, 0
    state.update(phase="decoding", position=0, written=0)
    if problem.length is not None:
        _check_room(trellis, problem.length, problem.length * (1 + min(trellis.k // 4, 8)))
    pieces: list[Pointers] = []
    used = 0
    for filled in trellis.chain("fill", trellis.ranges(0), column):
        column, offset, state["position"] = filled.column, offset + filled.offset, filled.stop
        pieces += filled.pieces
        used += (
            sum(piece.nbytes for piece in filled.pieces)
            + (filled.stop - filled.start) * trellis.dtype.itemsize
        )
        _check_room(trellis, filled.stop, used)
        yield trellis.nothing
    n = state["position"]
    last, state["score"] = trellis.finish(column, offset, n)
    path = trellis.room(0, n)
    trace_back(pieces, last, path)
    pieces.clear()
    for start, stop in trellis.ranges(0, n):
        yield path[start:stop]


def _check_room(trellis: Trellis, length: int, needed: int) -> None:
    room = trellis.resources.work_memory + trellis.resources.io_memory // 2
    if needed > room:
        source = trellis.problem.source
        raise StreamvitError(
            f"{source.origin or source.name}: the standard method needs {needed / 2**20:,.1f} MB or more "
            f"for {length:,} positions of {source.name}, and the limit leaves it {room / 2**20:,.1f} MB.\n"
            "Raise the memory limit, or use the online or checkpoint method, which give the same path."
        )
