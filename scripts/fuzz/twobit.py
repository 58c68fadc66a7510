"""Fuzz the 2bit reader: python scripts/fuzz/twobit.py"""

import struct
from pathlib import Path

import driver

with driver.instrumented():
    from streamvit.io.source import ReadOptions
    from streamvit.io.twobit import TwoBitFile


def seed(order: str, version: int) -> bytes:
    """Two sequences of 14 bases, each with an N block and a masked one."""
    record = struct.pack(f"{order}8I", 14, 1, 3, 2, 1, 8, 4, 0) + b"\x1b\xe4\x27\x90"
    entry = struct.Struct(f"{order}Bc{'Q' if version else 'I'}")
    first = 16 + 2 * entry.size
    index = entry.pack(1, b"a", first) + entry.pack(1, b"b", first + len(record))
    return struct.pack(f"{order}4I", 0x1A412743, version, 2, 0) + index + 2 * record


def read(path: Path) -> None:
    for source in TwoBitFile(str(path), ReadOptions()).sequences():
        letters = source.read(0, 20_000).tobytes()
        assert len(letters) == source.length and set(letters) <= set(b"ACGTN")
        assert source.read(5, 11).tobytes() == letters[5:11]


driver.fuzz(read, {"x.2bit": seed("<", 0), "y.2bit": seed(">", 1)})
