"""Kill real jobs at random moments, rerun them, and compare each result with an uninterrupted run's.

    python scripts/kill_test.py [--kills 200] [--seed N]

A kill falls in start-up, in the work, or around the final rename. Methods and outputs take turns, and the
input's format, --force and --checkpoint-dir are drawn. The seed fixes those choices, but not the timing.
"""

import argparse
import collections
import gzip
import itertools
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from streamvit.io.durable import remove
from streamvit.jobs.directory import RunDirectory

STREAMVIT = [sys.executable, "-m", "streamvit"]
JOBS = {
    "decode": (
        ["online", "checkpoint", "hirschberg", "topo", "standard"],
        [".bed", ".zarr", ".h5", ".npy", ".bed.gz"],
    ),
    "posterior": (["online", "hirschberg"], [".bed", ".zarr", ".h5", ".npy", ".bedgraph", ".bw"]),
}
CASES = [(command, *pair) for command, choices in JOBS.items() for pair in itertools.product(*choices)]
LENGTHS = {"chr1": 150_000, "short": 40, "empty": 0, "chr2": 90_000}
EMISSIONS = [[0.4, 0.1, 0.1, 0.4], [0.25, 0.25, 0.25, 0.25], [0.1, 0.4, 0.4, 0.1]]
TRANSITIONS = {
    "cyclic": [[0.98, 0.01, 0.01], [0.01, 0.98, 0.01], [0.01, 0.01, 0.98]],
    "acyclic": [[0.9999, 0.0001, 0], [0, 0.9999, 0.0001], [0, 0, 1]],
}
TIME_LIMIT = 300


def contents(path):
    """The bytes of a file or of each file in a store, or None if there is nothing."""
    if path.is_dir():
        return {file.relative_to(path): file.read_bytes() for file in path.rglob("*") if file.is_file()}
    return path.read_bytes() if path.exists() else None


def make_inputs(folder, seed):
    for name, transitions in TRANSITIONS.items():
        emissions = {"type": "categorical", "alphabet": "ACGT", "probabilities": EMISSIONS}
        model = {
            "states": list("abc"),
            "start": [1, 0, 0],
            "transitions": transitions,
            "emissions": emissions,
        }
        (folder / f"{name}.json").write_text(json.dumps(model))
    draw, text = np.random.default_rng(seed), b""
    for name, length in LENGTHS.items():
        # GC content wavers from stretch to stretch and climbs along the way, which suits both models.
        share = np.linspace(0.2, 0.8, length) + np.repeat(draw.uniform(-0.3, 0.3, length), 200)[:length]
        codes = 2 * (draw.random(length) < share) + draw.integers(0, 2, length)
        text += f">{name}\n".encode() + np.frombuffer(b"ATGC", "S1")[codes].tobytes() + b"\n"
    (folder / "genome.fa").write_bytes(text)
    (folder / "genome.fa.gz").write_bytes(gzip.compress(text))
    subprocess.run([*STREAMVIT, "convert", "-q", "genome.fa", "genome.zarr"], cwd=folder, check=True)


class Trial:
    """One command, run first in peace and then under fire."""

    def __init__(self, folder, case, draw):
        command, method, suffix = case
        self.draw, self.place = draw, folder / "trial"
        self.out = self.place / f"out{suffix}"
        remove(self.place)
        self.place.mkdir()
        model = folder / ("acyclic.json" if method == "topo" else "cyclic.json")
        genome = folder / draw.choice(["genome.fa", "genome.fa.gz", "genome.zarr"])
        self.arguments = [command, model, genome, "-o", self.out, "--method", method]
        self.arguments += [
            "--block-size",
            1000,
            "--checkpoint-every",
            0.005,
            "--threads",
            draw.choice([1, 2]),
        ]
        self.arguments += ["--sequence", "chr1"] if suffix == ".npy" else []
        self.arguments += ["--state", "c"] if suffix in (".bedgraph", ".bw") else []
        checkpoints = draw.choice([None, folder / "checkpoints"])
        self.arguments += ["--checkpoint-dir", checkpoints] if checkpoints else []
        self.directory = RunDirectory(self.out, checkpoints)
        self.expected = self.old = None

    def start(self):
        self.process = subprocess.Popen(
            [*STREAMVIT, *map(str, self.arguments)], stderr=subprocess.PIPE, text=True
        )

    def wait_for(self, condition):
        """Seconds until the condition holds or the job ends."""
        began = time.monotonic()
        while not condition() and self.process.poll() is None:
            if time.monotonic() - began > TIME_LIMIT:
                self.process.kill()
                raise AssertionError(f"{self.arguments} hangs")
            time.sleep(0.0005)
        return time.monotonic() - began

    def end(self):
        """Wait for the job, check what it left, and say whether a kill ended it."""
        messages = self.process.communicate(timeout=TIME_LIMIT)[1]
        assert self.process.returncode in (0, -signal.SIGKILL), f"{self.arguments}: {messages}"
        assert "warning" not in messages, f"a kill must damage nothing. {self.arguments}: {messages}"
        self.resumed = "resuming" in messages
        if self.expected is not None:
            assert contents(self.out) in (None, self.old, self.expected), f"{self.arguments}: OUT is wrong"
        return self.process.returncode != 0

    def rehearse(self):
        self.start()
        self.start_up = self.wait_for(self.directory.lock.exists)
        self.wait_for(self.saved)
        self.work = self.wait_for(self.out.exists)
        self.end()
        self.expected = contents(self.out)
        if self.draw.random() < 0.5:
            remove(self.out)
        else:  # leave something else to be replaced
            (self.out / "zarr.json" if self.out.is_dir() else self.out).write_text("old")
            self.old = contents(self.out)
            self.arguments.append("--force")

    def saved(self):
        try:
            return self.directory.state.read_bytes()
        except FileNotFoundError:
            return b""

    def kill(self, moment):
        before = self.saved()
        self.start()
        if moment == "start-up":
            delay = 1.2 * self.start_up
        elif moment == "work":
            self.wait_for(lambda: self.saved() not in (before, b""))
            delay = self.work / 4
        else:  # the receipt is written just before the rename
            self.wait_for(lambda: (now := self.saved()) != before and b'"stamp"' in now)
            delay = 0.004
        time.sleep(self.draw.uniform(0, delay))
        self.process.kill()
        return self.end()

    def finished(self):
        """Whether the job got past removing its state, after which a rerun is a new job."""
        return contents(self.out) == self.expected and not self.saved()

    def run(self, moments, tally):
        self.rehearse()
        for moment in moments:
            if not self.finished():
                tally[f"kills in {moment}"] += self.kill(moment)
                tally["runs that resumed saved work"] += self.resumed
        if not self.finished():
            self.start()
            self.end()
            tally["runs that resumed saved work"] += self.resumed
            assert list(self.place.iterdir()) == [self.out] and not self.directory.path.exists()
        assert contents(self.out) == self.expected, f"{self.arguments}: the result differs"
        shutil.rmtree(self.directory.path, ignore_errors=True)
        tally["jobs"] += 1


def kills_in(tally):
    return sum(count for name, count in tally.items() if name.startswith("kills"))


def campaign(folder, kills, seed, cases=CASES, report=lambda line: None):
    """Go round the cases until that many kills have landed. Raises AssertionError at the first fault."""
    draw, tally = random.Random(seed), collections.Counter()
    make_inputs(folder, seed)
    in_the_work = max(1, -(-kills // len(cases)) - 2)
    for case in itertools.cycle(draw.sample(cases, len(cases))):
        if kills_in(tally) >= kills and tally["jobs"] >= len(cases):
            return tally
        moments = draw.sample(["start-up", *["work"] * in_the_work], in_the_work + 1)
        Trial(folder, case, draw).run([*moments, "the final rename"], tally)
        report(f"{' '.join(case)}: same bytes; {kills_in(tally)} kills so far")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200, help="at least this many")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 30))
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        tally = campaign(
            Path(folder), options.kills, options.seed, report=lambda line: print(line, flush=True)
        )
    print(", ".join(f"{count} {name}" for name, count in sorted(tally.items())))


if __name__ == "__main__":
    main()
