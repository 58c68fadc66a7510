"""Peak resident memory of whole commands: at ten times the length, and on the hardest models.

python scripts/memory_checks.py
"""

import tempfile
from pathlib import Path

import numpy as np
import zarr
from bench import models
from bench.measure import run
from bench.stores import write_long

import streamvit as sv


def report(work, *arguments):
    seconds, peak, _ = run(*arguments, "--force")
    print(f"| {work} | {peak} MB | {seconds:.1f} s |", flush=True)


def growth(folder, random):
    model, file = models.categorical(random, 4), folder / "model.json"
    model.save(file)
    stores = {power: write_long(folder / f"{power}.zarr", random, model, 10**power) for power in (6, 8, 9)}
    for command, out in (("decode", "out.zarr"), ("posterior", "out.bed"), ("fit", "out.json")):
        options = ["-o", folder / out, *(["--iterations", 1] if command == "fit" else [])]
        run(command, file, stores[6], *options, "--force")  # compiles, if need be
        for power in (8, 9):
            report(
                f"{command}, k=4, 1e{power} symbols to {Path(out).suffix}",
                command,
                file,
                stores[power],
                *options,
            )


def never_merging(folder):
    sv.HMM([0.5, 0.5], np.eye(2), sv.Categorical([[1, 0], [0.5, 0.5]])).save(folder / "two.json")
    zarr.create_array(folder / "zeros.zarr", shape=(300_000_000,), chunks=(1 << 22,), dtype=np.uint8)[-1] = 1
    for method in ("online", "checkpoint", "hirschberg", "topo"):
        options = "-o", folder / "out.bed", "--method", method, "--max-memory", "400M"
        report(
            f"survivors never merge, 3e8, {method}, 400M",
            "decode",
            folder / "two.json",
            folder / "zeros.zarr",
            *options,
        )
        assert (folder / "out.bed").read_text().split()[1:] == ["0", "300000000", "1"]


def sparse(folder, random):
    model = models.sparse(random, 10_000)
    model.save(folder / "sparse.json")
    np.save(folder / "x.npy", models.sample(random, model, 10**6))
    report(
        "10,000 states, 3 edges each, 1e6",
        "decode",
        folder / "sparse.json",
        folder / "x.npy",
        "-o",
        folder / "out.npy",
    )


if __name__ == "__main__":
    print("| command | peak | time |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        growth(Path(name), np.random.default_rng())
        never_merging(Path(name))
        sparse(Path(name), np.random.default_rng())
