"""Fuzz a parser of text tracks: FORMAT=wig python scripts/fuzz/tracks.py. See SEEDS for the formats."""

import os
from pathlib import Path

import driver

with driver.instrumented():
    from streamvit.io.source import ReadOptions
    from streamvit.io.tracks import open_track, reading, sizes, table, wig  # noqa: F401

SEEDS = {
    "wig": {
        "x.wig": b'track name="a"\nfixedStep chrom=a start=21 step=10 span=10\n1\n2.5\nNA\n',
        "y.wig": b"variableStep chrom=a span=5\n6 1\n11 2e3\n# note\nvariableStep chrom=b\n21 -3\n",
    },
    "bedgraph": {"x.bedgraph": b"track type=bedGraph\na\t0\t10\t1\na\t10\t20\t2.5\na\t30\t34\t3\nb 0 10 1\n"},
    "table": {
        "x.csv": b'chrom,pos,m,t\n1,3,4,5\n1,6,,2\n"X",1,NA,1\n',
        "y.csv": b"Title;;\n;;\n;a;b\n0;1,5;1.234,5\n1;#N/A;2\n",
        "z.csv": b"sky\nsun\nrain\nsun\n",
        "w.csv": b"#chr start end x\na 1 10 5\na 11 20 6\n",
    },
    "chromhmm": {"x_binary.txt": b"K562\tchr1\nA\tB\tC\n0\t1\t0\n1\t2\t0\n0\t0\t1\n"},
    "sizes": {"x.sizes": b"chrom\tsize\nchr1\t1000\nchr2\t20\t5\n"},
}
OPTIONS = [
    ReadOptions(),
    ReadOptions(sites=True, columns=("4",)),
    ReadOptions(gaps="zero", bin_size=5, words=("sun", "1")),
]


def read(path: Path) -> None:
    for source in open_track(path, OPTIONS[path.stat().st_size % len(OPTIONS)]).sequences():
        count = len(source.read(0, 10_000))
        assert count == len(source.positions(0, count)) > 0


chosen = os.environ.get("FORMAT", "table")
driver.fuzz(sizes.read_sizes if chosen == "sizes" else read, SEEDS[chosen])
