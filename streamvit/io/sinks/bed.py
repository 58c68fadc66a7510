"""BED and bedGraph: a line per segment."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamvit.io.sinks.base import Content
from streamvit.io.sinks.palette import label_colors
from streamvit.io.sinks.segments import LabelSegmenter, PosteriorSegmenter, Segmenter
from streamvit.io.sinks.text import TextSink, encode
from streamvit.kernels.segments import BED4, BED9, BED_WITH_MEAN, BEDGRAPH, WIDEST_NUMBERS, bed_lines


class BedSink(TextSink):
    """Takes paths as BED, and probabilities as bedGraph."""

    packs = True

    def __init__(self, out: Path | None, content: Content, folder: Path | None, memory: int) -> None:
        super().__init__(out, content, folder, memory)
        self._segmenter: Segmenter
        if content.kind == "probabilities":
            self._segmenter = PosteriorSegmenter(content, self._buffer_size, self._target)
            self._style, texts = BEDGRAPH, ["."]
        else:
            self._segmenter = LabelSegmenter(content, self._buffer_size)
            self._style = BED9 if content.bed9 else BED_WITH_MEAN if content.kind == "scored" else BED4
            colors = label_colors(content.labels or content.states, content.colors)
            texts = [text for label, rgb in colors.items() for text in (label, ",".join(map(str, rgb)))]
        self._texts, self._text_offsets = self._table(texts, "label")
        self._widest_label = 2 * int(np.diff(self._text_offsets).max())
        self._lines = np.empty(self._buffer_size, np.uint8)

    def _begin(self, fresh: bool) -> None:
        source = self._source
        if source.lengths is None:
            names: Sequence[str] = [source.name]
        else:
            names = source.names or [f"{source.name}_{i}" for i in range(len(source.lengths) or 1)]
        self._names, self._name_offsets = self._table(names, "sequence name")
        self._widest = WIDEST_NUMBERS + self._widest_label + int(np.diff(self._name_offsets).max())
        if self._widest > len(self._lines):
            self._lines = np.empty(self._widest, np.uint8)
        if fresh:
            self._state["segment"] = {}
        self._segmenter.begin(source, self._state["segment"])

    def _append(self, block: np.ndarray, position: int) -> None:
        self._print(self._segmenter.add(block, position))

    def _end(self, attributes: Mapping[str, Any]) -> None:
        self._print(self._segmenter.end(self._state["position"]))

    def _print(self, batches: Iterator[np.ndarray]) -> None:
        tables = self._names, self._name_offsets, self._texts, self._text_offsets
        rows = len(self._lines) // self._widest
        for segments in batches:
            for first in range(0, len(segments), rows):
                size = bed_lines(segments[first : first + rows], self._style, *tables, self._lines)
                self._write(self._lines[:size])

    def _table(self, texts: Sequence[str], what: str) -> tuple[np.ndarray, np.ndarray]:
        """Texts end to end as bytes, each followed by a tab, and where each starts."""
        joined = encode("\t".join(texts) + "\t")
        data = np.frombuffer(joined, np.uint8)
        offsets = np.append(0, np.flatnonzero(data == ord("\t")) + 1)
        if (
            len(offsets) != len(texts) + 1
            or b"\n" in joined
            or b"\r" in joined
            or np.diff(offsets).min() == 1
        ):
            text = next(text for text in texts if not text or set(text) & set("\t\n\r"))
            raise self._refuse(
                f"the {what} {text!r} is empty or has a tab or a line break, which BED cannot hold",
                "Rename it, or write zarr or HDF5",
            )
        return data, offsets
