"""Time the whole product beside hmmlearn and the machine's limits, and print the rows worst first.

    python scripts/benchmark.py [--only PATTERN] [--seed N]

Models, sizes and the odd numbers of states are drawn afresh unless a seed is given. Keep the machine quiet.
"""

import argparse
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from bench.calls import Calls
from bench.commands import Commands
from bench.measure import HEADER, cells_per_second, copy_rate


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the rows to run")
    parser.add_argument("--seed", type=int, default=np.random.SeedSequence().entropy % 10**6)
    parser.add_argument("--length", type=float, default=1e9, help="symbols for whole commands")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    random, cells, copies = np.random.default_rng(options.seed), cells_per_second(), copy_rate()
    print(f"seed {options.seed}; limits: {cells / 1e9:.1f} G cells/s, {copies / 1e9:.1f} GB/s copied\n")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for group in Calls(random, cells, copies), Commands(random, Path(folder), int(options.length)):
            for name, measure in group.rows():
                for row in measure(name) if re.search(options.only, name) else ():
                    print(row, file=sys.stderr)
                    rows.append(row)
    print(HEADER, *sorted(rows, key=lambda row: row.margin), sep="\n")


if __name__ == "__main__":
    main()
