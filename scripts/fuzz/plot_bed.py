"""Fuzz the reading of BED and bedGraph for plots."""

from pathlib import Path

import driver

with driver.instrumented():
    from streamvit.plotting.bed import bed_pieces
    from streamvit.plotting.pieces import Legend
    from streamvit.plotting.profile import Profile
    from streamvit.plotting.region import readings


def read(path: Path) -> None:
    """The first line is tried as a region too."""
    region = path.read_text(errors="replace").partition("\n")[0]
    profiles = [Profile(reading, 8) for reading in [*readings(None), *readings(region)]]
    for piece in bed_pieces(str(path), Legend(), graph=False):
        for profile in profiles:
            profile.add_result(piece, path.name, with_values=True)


driver.fuzz(
    read,
    {
        "scored.bed": b"#c:1-2,000k\n#c\t0\t60\tlow\t0.500000\n#c\t60\t99\thigh\t1.000000\nd\t5\t9\te\t0\n",
        "colored.bed": b"c\t0\t2\ta\t250\t.\t0\t2\t1,2,3\nc\t2\t3\tb\t1000\t.\t2\t3\t4,5,6\n",
        "graph.bed": b"track type=bedGraph\nc 0 2 0.25\nc 2 3 1\n",
    },
)
