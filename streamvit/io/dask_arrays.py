"""Dask arrays, computed a chunk at a time."""

import itertools
import math
from typing import Any

from streamvit.errors import InputError
from streamvit.io.source import ReadOptions
from streamvit.io.tiles import SMALLEST_TILE, SlicedSource


class DaskSource(SlicedSource):
    """Tiles follow the array's own chunks, however uneven, so that each is computed once."""

    def __init__(self, array: Any, options: ReadOptions) -> None:
        if any(map(math.isnan, array.shape)):
            raise InputError("The dask array's length is unknown. Call its compute_chunk_sizes() first.")
        super().__init__("The dask array", array, array.chunksize, options)
        starts = [0]
        for edge in itertools.accumulate(array.chunks[0][:-1]):
            if edge < self.length and (edge - starts[-1]) * self._row_bytes >= 4 * SMALLEST_TILE:
                starts.append(edge)
        self._starts = starts
        tallest = max(stop - start for start, stop in itertools.pairwise([*starts, self.length]))
        self._tile_bytes = max(1, tallest) * self._row_bytes
