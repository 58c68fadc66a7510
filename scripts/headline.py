"""Decode a sequence larger than memory under a hard cap, through kills, and check the result independently.

    python scripts/headline.py [--length 3e10] [--folder DIR]

The cap is RLIMIT_DATA. Everything is written to a temporary folder, which is removed afterwards.
"""

import argparse
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
import zarr
from bench import models
from bench.measure import STREAMVIT
from bench.stores import CHUNK, write_long

CAP = 512 << 20
PEER = """
import sys, numpy as np
from hmmlearn.hmm import CategoricalHMM
peer = CategoricalHMM(4)
peer.transmat_ = peer.emissionprob_ = np.full((4, 4), 0.25)
peer.startprob_ = np.full(4, 0.25)
peer.decode(np.zeros((int(sys.argv[1]), 1), np.uint8))
"""


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


def decode(folder, store, method, kills):
    """Kill the job after each of `kills` seconds, then let it finish. Returns its output."""
    out, began = folder / f"{store.stem}.{method}.zarr", time.perf_counter()
    command = [*STREAMVIT, "decode", folder / "model.json", store, "-o", out, "--method", method]
    for killed, seconds in enumerate([*kills, None]):  # noqa: B007
        try:
            done = subprocess.run(
                [*command, "--checkpoint-every", "2"],
                preexec_fn=capped,
                timeout=seconds,
                capture_output=True,
                text=True,
            )
            break
        except subprocess.TimeoutExpired:  # by then it has had SIGKILL
            continue
    if done.returncode:
        raise SystemExit(done.stderr)
    peak = re.findall(r"peak memory (.*)", done.stderr)[-1]
    path, total = zarr.open_array(out, mode="r"), time.perf_counter() - began
    print(f"{method}: {path.shape[0]:,} positions, {killed} kills, {total:.0f} s in all, peak {peak}")
    return path


@numba.njit
def add_up(moves, emits, before, symbols, path):
    total = 0
    for t in range(len(path)):
        total += moves[before, path[t]] + emits[path[t], symbols[t]]
        before = path[t]
    return total


def check(model, store, first, second):
    """The two paths are the same, and their score on the grid is the one reported."""
    moves, emits = (
        np.rint(np.log(table) * 2**32).astype(np.int64)
        for table in (np.vstack([model.transitions, model.start]), model.emissions.probabilities)
    )
    symbols, total, before = zarr.open_array(store, mode="r"), 0, model.k
    for start in range(0, symbols.shape[0], 8 * CHUNK):
        part = slice(start, start + 8 * CHUNK)
        path = first[part]
        assert np.array_equal(path, second[part]), f"the paths differ after {start:,}"
        total, before = total + add_up(moves, emits, before, symbols[part], path), int(path[-1])
    assert total / 2**32 == first.attrs["log_prob"] == second.attrs["log_prob"]
    print(f"the paths agree, and rescoring gives the reported log_prob exactly: {total / 2**32!r}")


def longest_for_hmmlearn():
    fits, fails = 1 << 16, 1 << 26
    while fails > 1.05 * fits:
        n = int((fits * fails) ** 0.5)
        failed = subprocess.run(
            [sys.executable, "-c", PEER, str(n)], preexec_fn=capped, capture_output=True
        ).returncode
        fits, fails = (fits, n) if failed else (n, fails)
    print(f"hmmlearn under the same cap: decodes {fits:,} positions, and fails at {fails:,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--length", type=float, default=3e10)
    parser.add_argument("--folder", default=tempfile.gettempdir())
    options = parser.parse_args()
    n, random = int(options.length), np.random.default_rng()
    if (free := shutil.disk_usage(options.folder).free) < n // 2:
        raise SystemExit(
            f"This needs {n / 2e9:.0f} GB in {options.folder}, which has {free / 1e9:.0f}. Give --folder."
        )
    model = models.categorical(random, 4)
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        model.save(folder / "model.json")
        store = write_long(folder / "shorter.zarr", random, model, min(n, 2**32 + 10**7))
        check(model, store, decode(folder, store, "hirschberg", [5, 5]), decode(folder, store, "online", []))
        shutil.rmtree(store)
        store = write_long(folder / "long.zarr", random, model, n)
        paths = [
            decode(folder, store, method, random.uniform(3, 7, 3)) for method in ("online", "checkpoint")
        ]
        check(model, store, *paths)
    longest_for_hmmlearn()


if __name__ == "__main__":
    main()
