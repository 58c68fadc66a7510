"""Fuzz the BED labels of `fit --labels`, as far as looking each position up."""

from pathlib import Path

import driver

with driver.instrumented():
    from streamvit.io.labels import UNKNOWN, read_labels
    from streamvit.io.opening import as_source


def look_up(path: Path) -> None:
    if path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b">", b";")):
        return  # FASTA has a target of its own
    labelling = read_labels(path)
    for source, name in labelling.pair([as_source("ACGTACGTA")]):
        for start in 0, 3, 6:
            codes = labelling.codes(source, name, start, start + 3)
            assert len(codes) == 3 and UNKNOWN <= codes.min() <= codes.max() < len(labelling.labels)
        labelling.check_end(source, name)


driver.fuzz(
    look_up,
    {
        "labels": b"track a=b\nsequence\t0\t4\tone\nsequence\t4\t8\t.\nsequence\t8\t9\ttwo\nb\t0\t1\tone\n",
        "sheet": b'chrom,start,end,label\r\n1,0,5,"a, b"\r\n1,5,9,c\r\n',
    },
)
