"""BED and bedGraph, read back a piece at a time."""

import io
import itertools
import re
from collections.abc import Iterator

import numpy as np

from streamvit.errors import InputError
from streamvit.io.compression import open_bytes, origin_of
from streamvit.plotting.pieces import Legend, Piece, Pieces
from streamvit.plotting.region import FAR

CHUNK = 1 << 20  # characters, and the limit on a line
MOST_LABELS = 65_000
# A sequence may be named `#1` or `track 1`, so a header is told by its lack of coordinates.
_HEADER = re.compile(
    r"(?:#|track\s|browser\s)(?![^\t]*\t\d+\t\d+)|\s*$|chr\w*\s+(?:chrom)?start\s", re.IGNORECASE
)
_COLOR = re.compile(r"(\d{1,3}),(\d{1,3}),(\d{1,3})", re.ASCII)


def bed_pieces(path: str, legend: Legend, graph: bool) -> Pieces:
    """The intervals of a BED file. With `graph`, or a track line that says so, a fourth column is values."""
    origin, columns = origin_of(path), None
    for before, lines in _chunks(path):
        if columns is None:
            header = list(itertools.takewhile(_HEADER.match, lines))
            graph = graph or any("type=bedgraph" in line.lower() for line in header)
            if len(header) == len(lines):
                continue
            columns = _Columns(lines[len(header)], graph, legend)
        table = columns.parse(lines, origin, before)
        if not len(table):
            continue
        lanes = None if "label" not in columns.used else _lanes(table, legend, origin)
        if not columns.graph and lanes is None:
            lanes = np.full(len(table), legend.lane("intervals"))
        values = table["value"] / columns.scale if "value" in columns.used else None
        cuts = np.flatnonzero(table["name"][1:] != table["name"][:-1]) + 1
        for part in itertools.starmap(slice, itertools.pairwise([0, *cuts, len(table)])):
            yield Piece(
                table["name"][part.start],
                table["start"][part],
                table["stop"][part],
                None if lanes is None else lanes[part],
                None if values is None else values[part],
            )


def _chunks(path: str) -> Iterator[tuple[int, list[str]]]:
    """Whole lines, and how many came before them."""
    before = 0
    with io.TextIOWrapper(open_bytes(path), "utf-8-sig", "surrogateescape") as file:
        while text := file.read(CHUNK):
            rest = file.readline(CHUNK)
            lines = (text + rest).removesuffix("\n").split("\n")
            if len(rest) == CHUNK:
                raise InputError(
                    f"{origin_of(path)}, line {before + len(lines):,} has over {CHUNK:,} characters.\n"
                    "Give a result of decode or posterior."
                )
            yield before, lines
            before += len(lines)


class _Columns:
    """Which columns hold what, judged by the first line."""

    def __init__(self, line: str, graph: bool, legend: Legend) -> None:
        self._delimiter = "\t" if "\t" in line else None
        fields = line.rstrip().split(self._delimiter)
        self.graph = graph and len(fields) <= 4
        self.used = {"name": 0, "start": 1, "stop": 2}
        if self.graph:
            self.used["value"] = 3
        elif len(fields) > 3:
            self.used["label"] = 3
        if len(fields) >= 9:
            self.used["color"] = 8
        # A fifth column is drawn only where it is a mean posterior, which BED9 has in thousandths.
        self.scale = 1000 if len(fields) == 9 else 1
        mean = {5: r"0\.\d+|1\.0+", 9: r"[1-9]\d{0,2}|1000"}.get(len(fields))
        if mean and re.fullmatch(mean, fields[4]):
            self.used["value"] = 4
            legend.value_title = "mean posterior"

    def parse(self, lines: list[str], origin: str, before: int) -> np.ndarray:
        if (table := self._table(lines)) is not None:
            return table
        data = [line for line in lines if not _HEADER.match(line)]
        if (table := self._table(data)) is not None:
            return table
        number, line = next(
            (number, line)
            for number, line in enumerate(lines, before + 1)
            if not _HEADER.match(line) and self._table([line]) is None
        )
        raise InputError(
            f"{origin}, line {number:,}: {line[:80]!r} does not give {', '.join(self.used)} as BED does, "
            "with 0 <= start <= stop.\nMend the line, or give a result of decode or posterior."
        )

    def _table(self, lines: list[str]) -> np.ndarray | None:
        dtype = [(name, {"start": "i8", "stop": "i8", "value": "f8"}.get(name, "O")) for name in self.used]
        if not any(map(str.strip, lines)):
            return np.empty(0, dtype)
        try:
            table = np.loadtxt(lines, dtype, None, self._delimiter, usecols=list(self.used.values()), ndmin=1)
        except ValueError:
            return None
        sound = (table["start"] >= 0) & (table["start"] <= table["stop"]) & (table["stop"] < FAR)
        return table if sound.all() else None


def _lanes(table: np.ndarray, legend: Legend, origin: str) -> np.ndarray:
    labels = table["label"].tolist()
    colors = table["color"].tolist() if "color" in (table.dtype.names or ()) else itertools.repeat("")
    lanes = {}
    for label, color in dict(zip(labels, colors, strict=False)).items():
        lanes[label] = legend.lane(label.strip())
        if match := _COLOR.fullmatch(color.strip()):
            legend.colors.setdefault(label.strip(), tuple(min(255, int(part)) for part in match.groups()))
    if len(legend.lanes) > MOST_LABELS:
        raise InputError(
            f"{origin} has over {MOST_LABELS:,} names in its fourth column, so they are not states.\n"
            "If they are values, end the file's name in .bedgraph."
        )
    return np.fromiter(map(lanes.__getitem__, labels), np.int64, len(labels))
