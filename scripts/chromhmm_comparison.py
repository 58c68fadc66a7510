"""Time `streamvit batch --posterior` against ChromHMM's MakeSegmentation, as whole processes.

    python scripts/chromhmm_comparison.py MODEL BINARY [--inputs 24]

Each input is BINARY, one of ChromHMM's binarised chromosomes, turned round at a random bin. It needs the
`ChromHMM` command from Debian's chromhmm, and checks that both programs write the same segments.
"""

import argparse
import gzip
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from bench.measure import run


def write_inputs(binary, folder, count):
    _, marks, *bins = gzip.decompress(binary.read_bytes()).splitlines()
    folder.mkdir()
    for index, turn in enumerate(np.random.default_rng().integers(len(bins), size=count)):
        text = b"\n".join([b"cell%d\tchr1" % index, marks, *bins[turn:], *bins[:turn], b""])
        (folder / f"cell{index}_binary.txt.gz").write_bytes(gzip.compress(text, 6))
    print(f"{count} inputs of {len(bins):,} bins and {len(marks.split())} marks")
    return sorted(folder.iterdir())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("binary", type=Path, help="gzipped")
    parser.add_argument("--inputs", type=int, default=24)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = write_inputs(options.binary, folder / "in", options.inputs)
        began = time.perf_counter()
        command = ["ChromHMM", "MakeSegmentation", options.model, folder / "in", folder / "theirs"]
        subprocess.run(command, check=True, capture_output=True)
        theirs = time.perf_counter() - began
        print(f"ChromHMM: {theirs:.1f} s")
        run("posterior", options.model, inputs[0])  # compiles, if need be
        for threads in (1, 2):
            out = folder / f"ours{threads}"
            ours, peak, _ = run(
                "batch", options.model, *inputs, "--posterior", "-o", out, "--threads", threads
            )
            for index in range(options.inputs):
                (expected,) = (folder / "theirs").glob(f"cell{index}_*segments.bed")
                assert (out / f"cell{index}_binary.bed").read_bytes() == expected.read_bytes()
            print(f"--threads {threads}: {ours:.2f} s, {theirs / ours:.1f} times faster, peak {peak} MB")


if __name__ == "__main__":
    main()
