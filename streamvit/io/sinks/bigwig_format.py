"""The bigWig format (Kent et al. 2010, version 4), written in flat memory.

pyBigWig holds every interval while it makes the zoom levels, and does not raise when a write fails.

    header, zoom headers, summary | tree of names | sections, their index | per zoom: sections, their index
"""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from zlib_ng import zlib_ng

from streamvit.io import durable

INTERVAL = np.dtype([("chrom", "<u4"), ("start", "<u4"), ("end", "<u4"), ("value", "<f4")])
LARGEST_COORDINATE = 2**32 - 1
MOST_ZOOMS = 10
HEADER_SIZE = 64 + 24 * MOST_ZOOMS + 40

_MAGIC, _NAMES_MAGIC, _INDEX_MAGIC = 0x888FFC26, 0x78CA8C91, 0x2468ACE0
_SECTION_ITEMS, _FANOUT = 4096, 256
_ITEM = np.dtype(INTERVAL.descr[1:])
_STATISTICS = ("least", "most", "sum", "squares")
_SUMMARY = np.dtype([*INTERVAL.descr[:3], ("bases", "<u4"), *((name, "<f4") for name in _STATISTICS)])
_BOUNDS = [("first_chrom", "<u4"), ("start", "<u4"), ("last_chrom", "<u4"), ("end", "<u4"), ("offset", "<u8")]
_BRANCH, _LEAF = np.dtype(_BOUNDS), np.dtype([*_BOUNDS, ("size", "<u8")])

Batches = Iterator[np.ndarray]


class _Output:
    """A file that is written onward from the end of its header."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.offset = descriptor, HEADER_SIZE

    def append(self, data: bytes) -> None:
        durable.write(self.descriptor, data, self.offset)
        self.offset += len(data)


def write_bigwig(path: Path, sizes: dict[bytes, int], intervals: Callable[[], Batches]) -> None:
    """Write and sync a file.

    Each call of `intervals` gives them all again, sorted, in batches that lie on one chromosome each.
    `chrom` is an index into `sizes`.
    """
    with open(path, "wb", buffering=0) as file:
        durable.write(file.fileno(), _write_body(_Output(file.fileno()), sizes, intervals), 0)
    durable.sync(path)


def _write_body(file: _Output, sizes: dict[bytes, int], intervals: Callable[[], Batches]) -> bytes:
    """Write all but the header, and return that."""
    count, span, total = 0, 0, np.array([0, 1, 0, 0, 0], np.float64)
    for batch in intervals():
        count, span = count + len(batch), span + int(batch["end"][-1] - batch["start"][0])
        widths, values = _widths_and_values(batch)
        total += (widths.sum(), 0, 0, (widths * values).sum(), (widths * values**2).sum())
        total[1:3] = min(total[1], values.min()), max(total[2], values.max())
    _write_names(file, sizes)
    data, index = _write_sections(file, intervals(), zoomed=False)
    first = 8 * -(-span // count) if count else LARGEST_COORDINATE
    reductions = [first << 2 * level for level in range(MOST_ZOOMS)]
    zooms = b""
    for reduction in filter(lambda reduction: reduction < max(sizes.values(), default=0), reductions):
        summaries = (_summarise(batch, reduction) for batch in intervals())
        zooms += struct.pack("<I4xQQ", reduction, *_write_sections(file, summaries, zoomed=True))
    file.append(struct.pack("<I", _MAGIC))
    places = HEADER_SIZE, data, index, HEADER_SIZE - 40
    header = struct.pack(
        "<IHHQQQ12xQI8x", _MAGIC, 4, len(zooms) // 24, *places, _SECTION_ITEMS * _SUMMARY.itemsize
    )
    return header + zooms.ljust(24 * MOST_ZOOMS, b"\0") + struct.pack("<Q4d", int(total[0]), *total[1:])


def _widths_and_values(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (batch["end"] - batch["start"]).astype(np.int64), batch["value"].astype(np.float64)


def _summarise(batch: np.ndarray, reduction: int) -> np.ndarray:
    """A record for the intervals that start in each window. One as wide as a window has its own."""
    widths, values = _widths_and_values(batch)
    firsts = np.flatnonzero((np.diff(batch["start"] // reduction, prepend=-1) != 0) | (widths >= reduction))
    records = np.empty(len(firsts), _SUMMARY)
    records["chrom"], records["start"] = batch["chrom"][0], batch["start"][firsts]
    records["end"], records["bases"] = (
        np.maximum.reduceat(batch["end"], firsts),
        np.add.reduceat(widths, firsts),
    )
    records["least"], records["most"] = (
        np.minimum.reduceat(values, firsts),
        np.maximum.reduceat(values, firsts),
    )
    records["sum"], records["squares"] = (np.add.reduceat(widths * values**power, firsts) for power in (1, 2))
    return records


def _write_sections(file: _Output, batches: Batches, zoomed: bool) -> tuple[int, int]:
    """Write a count, compressed sections and their index. Returns where the count and the index lie."""
    first, leaves, items = file.offset, bytearray(), 0
    counter = struct.Struct("<I" if zoomed else "<Q")
    file.append(bytes(counter.size))
    for batch in batches:
        items += len(batch)
        for at in range(0, len(batch), _SECTION_ITEMS):
            section = batch[at : at + _SECTION_ITEMS]
            chrom, start, end = section["chrom"][0], section["start"][0], section["end"][-1]
            if zoomed:
                plain = section.tobytes()
            else:  # type 1: each item has its own start and end
                plain = struct.pack("<3I8xBxH", chrom, start, end, 1, len(section))
                plain += section[["start", "end", "value"]].astype(_ITEM).tobytes()
            packed = zlib_ng.compress(plain, 3)
            leaves += struct.pack("<4I2Q", chrom, start, chrom, end, file.offset, len(packed))
            file.append(packed)
    index = np.frombuffer(leaves, _LEAF)
    durable.write(file.descriptor, counter.pack(items if zoomed else len(index)), first)
    return first, _write_index(file, index)


def _write_index(file: _Output, leaves: np.ndarray) -> int:
    def branch(node: np.ndarray, offset: int) -> tuple[int, ...]:
        return node["first_chrom"][0], node["start"][0], node["last_chrom"][-1], node["end"][-1], offset

    place = file.offset
    bounds = branch(leaves, place) if len(leaves) else (0, 0, 0, 0, place)
    file.append(struct.pack("<IIQ4IQI4x", _INDEX_MAGIC, _FANOUT, len(leaves), *bounds, 1))
    _write_tree(file, leaves, _BRANCH, branch)
    return place


def _write_names(file: _Output, sizes: dict[bytes, int]) -> None:
    key = ("name", f"S{max(map(len, sizes), default=1)}")
    rows = sorted((name, chrom, size) for chrom, (name, size) in enumerate(sizes.items()))
    leaves = np.array(rows, [key, ("chrom", "<u4"), ("size", "<u4")])
    file.append(struct.pack("<4IQ8x", _NAMES_MAGIC, _FANOUT, leaves.itemsize - 8, 8, len(leaves)))
    _write_tree(
        file, leaves, np.dtype([key, ("offset", "<u8")]), lambda node, offset: (node["name"][0], offset)
    )


def _write_tree(
    file: _Output, leaves: np.ndarray, dtype: np.dtype, branch: Callable[[np.ndarray, int], tuple]
) -> None:
    """Nodes of _FANOUT items, padded, by level from the root. `branch` gives a node's item in its parent."""
    counts = [max(1, -(-len(leaves) // _FANOUT))]
    while counts[-1] > 1:
        counts.append(-(-counts[-1] // _FANOUT))
    items = leaves
    levels = []
    for height, count in enumerate(counts):
        size = 4 + _FANOUT * items.itemsize
        offset = file.offset + sum(counts[height + 1 :]) * (4 + _FANOUT * dtype.itemsize)
        nodes = [items[i * _FANOUT : (i + 1) * _FANOUT] for i in range(count)]
        levels.append((height, nodes, size))
        items = np.array(
            [branch(node, offset + i * size) for i, node in enumerate(nodes) if len(node)], dtype
        )
    for height, nodes, size in reversed(levels):
        for node in nodes:
            file.append((struct.pack("<BxH", height == 0, len(node)) + node.tobytes()).ljust(size, b"\0"))
