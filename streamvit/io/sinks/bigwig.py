"""A posterior as bigWig. It starts with every chromosome's size, so intervals are spooled until the end."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from streamvit.io.sinks.base import Content, Sink
from streamvit.io.sinks.bigwig_format import INTERVAL, LARGEST_COORDINATE, write_bigwig
from streamvit.io.sinks.chunker import bytes_of
from streamvit.io.sinks.segments import END, MILLIONTHS, START, PosteriorSegmenter
from streamvit.io.sinks.text import encode
from streamvit.kernels.segments import MILLION


class BigWigSink(Sink):
    def __init__(self, out: Path | None, content: Content, folder: Path | None, memory: int) -> None:
        super().__init__(out, content, folder, memory)
        self._segmenter = PosteriorSegmenter(content, self._buffer_size, self._target)

    def _open(self) -> None:
        self._spool, self._catalog = self._file("intervals"), self._file("catalog")
        self._sizes = dict(self._catalog.records())

    def _begin(self, fresh: bool) -> None:
        self._new_name(self._sizes)
        if self._source.lengths is not None:
            raise self._refuse("a bigWig cannot hold many sequences given as one", "Write bedGraph")
        if fresh:
            self._state.update(segment={}, end=0)
        self._segmenter.begin(self._source, self._state["segment"])

    def _append(self, block: np.ndarray, position: int) -> None:
        self._keep(self._segmenter.add(block, position))

    def _end(self, attributes: Mapping[str, Any]) -> None:
        self._keep(self._segmenter.end(self._state["position"]))
        name, bins = self._source.name, self._source.bins
        self._sizes[name] = min(int((bins and bins.limit) or self._state["end"]), LARGEST_COORDINATE)
        self._catalog.append_record([name, self._sizes[name]])

    def _keep(self, batches: Iterator[np.ndarray]) -> None:
        for segments in filter(len, batches):
            starts, ends = segments[:, START], segments[:, END]
            if ends[-1] > LARGEST_COORDINATE or (starts < np.append(self._state["end"], ends[:-1])).any():
                raise self._refuse(
                    f"{self._source.name} repeats a coordinate or passes {LARGEST_COORDINATE:,}, "
                    "which a bigWig cannot hold",
                    "Write bedGraph",
                )
            intervals = np.empty(len(segments), INTERVAL)
            intervals["chrom"], intervals["start"], intervals["end"] = len(self._sizes), starts, ends
            intervals["value"] = segments[:, MILLIONTHS] / MILLION
            self._spool.append(bytes_of(intervals))
            self._state["end"] = int(ends[-1])

    def _intervals(self) -> Iterator[np.ndarray]:
        for piece in self._spool.pieces():
            batch = np.frombuffer(piece, INTERVAL, len(piece) // INTERVAL.itemsize)
            yield from filter(len, np.split(batch, np.flatnonzero(np.diff(batch["chrom"])) + 1))

    def _finish(self) -> Path:
        path = self._path("result")
        write_bigwig(path, {encode(name): size for name, size in self._sizes.items()}, self._intervals)
        return path
