"""What a block of observations says about each state, in the forms that kernels take."""

import weakref
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamvit.errors import BadObservation, InputError, ModelError
from streamvit.io.source import Source
from streamvit.kernels.alignment import aligned
from streamvit.kernels.max_columns import GROUP
from streamvit.kernels.max_lanes import MARK
from streamvit.kernels.tiles import EXACT, GRID, interleave, level, look_up
from streamvit.kernels.vector import LANES
from streamvit.model import HMM

TILE_CELLS = 1 << 16  # log-likelihoods computed at a time, so that they stay in the cache
NO_KINDS, NO_CODES = np.empty(0, np.uint32), np.empty(0, np.uint8)
Evaluate = Callable[[np.ndarray], np.ndarray]


def on_grid(logs: np.ndarray) -> np.ndarray:
    """Round to multiples of 2**-32 nats, as large values already are."""
    return np.where(np.abs(logs) < EXACT, np.rint(np.clip(logs, -EXACT, EXACT) * GRID) / GRID, logs)


def padded(k: int) -> int:
    return -(-k // GROUP) * GROUP


def table_size(codes: int) -> int:
    """The row length for a table that lanes look up: each length is a kernel of its own."""
    return next(size for size in (8, 16, 24, 32, 256) if size >= codes)


class Levelled(NamedTuple):
    """Log-likelihoods with each row's best taken out, as `kernels.tiles.level` does it."""

    rows: np.ndarray  # (rows, padded(k))
    best: np.ndarray  # (rows,)
    widest: float


def level_rows(rows: np.ndarray, relative: bool) -> Levelled:
    n, k = rows.shape
    tile = np.zeros((k, -(-n // LANES) * LANES))
    tile[:, :n] = rows.T
    out, best = np.empty((tile.shape[1] // LANES, k, LANES)), np.empty(tile.shape[1])
    widest = level_tile(tile, relative, -np.inf, out, best)
    result = aligned((len(out), LANES, padded(k)), -np.inf)
    result[:, :, :k] = out.swapaxes(1, 2)
    return Levelled(result.reshape(-1, padded(k))[:n], best[:n], widest)


def level_tile(tile: np.ndarray, relative: bool, floor: float, out: np.ndarray, best: np.ndarray) -> float:
    widest: float = level(tile, relative, floor, out, best)
    if widest == np.inf:
        raise ModelError("The emissions gave a log-likelihood of +inf or NaN. Each must be finite or -inf.")
    return widest


_derived: dict[int, dict[object, object]] = {}


def derived(owner: object) -> dict:
    """A cache for what is made from a model or an emission table, which lasts as long as that does."""
    cache = _derived.get(id(owner))
    if cache is None:
        cache = _derived[id(owner)] = {}
        weakref.finalize(owner, _derived.pop, id(owner), None)
    return cache


class Evidence:
    """A block of positions: codes into `table` if there is one, else observations still to be evaluated."""

    def __init__(
        self, values: np.ndarray, table: np.ndarray | None, evaluate: Evaluate, relative: bool
    ) -> None:
        self.values, self.table, self.evaluate, self.relative = values, table, evaluate, relative

    @classmethod
    def coded(cls, codes: np.ndarray, table: np.ndarray, relative: bool) -> "Evidence":
        return cls(codes, table, lambda some: table.take(some, axis=0), relative)

    def __len__(self) -> int:
        return len(self.values)

    def part(self, start: int, stop: int) -> "Evidence":
        return Evidence(self.values[start:stop], self.table, self.evaluate, self.relative)

    def rows(self) -> np.ndarray:
        """(n, k) log-likelihoods."""
        return self.evaluate(self.values)

    @property
    def narrow(self) -> bool:
        """Whether lanes can look the likelihoods up themselves."""
        return self.table is not None and self.values.dtype == np.uint8

    def levelled(self) -> Levelled:
        """The table, or without one a row per position."""
        if self.table is None:
            return level_rows(self.rows(), self.relative)
        cache = derived(self.table)
        if (Levelled, self.relative) not in cache:
            cache[Levelled, self.relative] = level_rows(self.table, self.relative)
        return cache[Levelled, self.relative]

    def tiles(self, k: int, lanes: int, brief: bool = False) -> Iterator[tuple[int, int, np.ndarray]]:
        """Ranges of the lanes' steps, each with its (k, steps * lanes or more) log-likelihoods.

        The observations are put in lane order first, which is k times less to move than the results.
        The ranges begin short if only the first few are likely to be wanted.
        """
        first, steps, most = 0, len(self) // lanes, max(1, TILE_CELLS // (k * lanes * MARK)) * MARK
        while first < steps:
            stop = min(first + (min(most, first + 2 * MARK) if brief else most), steps)
            some = in_lane_order(self.values, lanes, first, stop)
            if self.table is None:
                tile = np.ascontiguousarray(self.evaluate(some).T)
            else:
                tile = aligned((k, len(some)))
                look_up(self.table, some, tile)
            yield first, stop, tile
            first = stop


def in_lane_order(values: np.ndarray, lanes: int, first: int, stop: int) -> np.ndarray:
    """Some steps of every lane, step after step. Their number is a multiple of 8.

    A spare step may follow, so that the rows of a tile do not compete for the same cache sets.
    """
    shape, size = values.shape[1:], values[:1].nbytes
    if size not in (1, 2, 4, 8) or values.dtype.hasobject or not values.flags.c_contiguous:
        return values.reshape(lanes, -1, *shape)[:, first:stop].swapaxes(0, 1).reshape(-1, *shape)
    out = aligned((stop - first + 1, lanes), dtype=f"u{size}")
    interleave(values.reshape(lanes, -1).view(out.dtype), first, out[:-1])
    out[-1] = out[0]
    return out.view(values.dtype).reshape(-1, *shape)


def observations(model: HMM, source: Source, start: int, stop: int) -> np.ndarray:
    """A block, with its features in the order in which the emissions name them."""
    block = source.read(start, stop)
    wanted, given = model.emissions.columns, source.columns
    if wanted is None or given is None or wanted == given:
        return block
    for name in wanted:
        if name not in given:
            raise InputError(
                f"{source.origin or source.name} has no column {name!r}, which the model observes. "
                f"Its columns are {', '.join(given)}. Add that one, as missing data if need be."
            )
    block = block.reshape(len(block), -1).take([given.index(name) for name in wanted], axis=1)
    return block[:, 0] if len(wanted) == 1 else block


def observe(model: HMM, source: Source, start: int, stop: int) -> Evidence:
    emissions, block, k = model.emissions, observations(model, source, start, stop), model.k

    def placed(error: BadObservation, first: int) -> BadObservation:
        position = first + error.position
        return BadObservation(position, error.problem, source.place(position))

    def evaluate(some: np.ndarray) -> np.ndarray:
        try:
            rows = np.asarray(emissions.log_likelihood(some), np.float64)
        except BadObservation:
            # `some` may be in any order, so look for the block's first fault.
            stride = max(1, TILE_CELLS // k)
            for first in range(0, len(block), stride):
                try:
                    emissions.log_likelihood(block[first : first + stride])
                except BadObservation as error:
                    raise placed(error, start + first) from None
            raise
        if rows.shape != (len(some), k):
            raise InputError(
                f"{source.origin or source.name}: {len(some):,} observations gave log-likelihoods of shape "
                f"{rows.shape}, but the model has {k} states. There must be a column per state."
            )
        return rows

    try:
        table = emissions.tabulate(block)
    except BadObservation as error:
        raise placed(error, start) from None
    if table is None:
        return Evidence(block, None, evaluate, emissions.relative)
    return Evidence.coded(table.codes, table.rows, emissions.relative)


def log_likelihoods(model: HMM, source: Source, start: int, stop: int) -> np.ndarray:
    """(n, k), unrounded."""
    return observe(model, source, start, stop).rows()


def gaps_before(source: Source, start: int, stop: int) -> np.ndarray:
    """The distance to each of [start, stop) from the position before; 1 where a sequence begins."""
    places = source.positions(max(start - 1, 0), stop)
    gaps = np.diff(places, prepend=places[:1] - 1) if start == 0 else np.diff(places)
    if source.lengths is not None:
        firsts = np.cumsum(source.lengths) - start
        gaps[firsts[(firsts >= 0) & (firsts < len(gaps))]] = 1
    return gaps


def moves(model: HMM, source: Source, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """The kind of move into each position, if they differ, and each kind's (m,) unrounded scores."""
    if model.distance is None:
        return NO_KINDS, model.edges.scores[None]
    gaps, kinds = np.unique(gaps_before(source, start, stop), return_inverse=True)
    return kinds.astype(np.uint32), model.distance.scores(gaps)
