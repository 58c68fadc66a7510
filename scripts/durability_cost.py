"""Measure what durability costs a job of about a minute, with default options.

    python scripts/durability_cost.py [--states 32] [--seconds 60] [--suffix .zarr] [--folder DIR]

Each round runs the same job twice: as it ships, and with no checkpoints and every fsync skipped. Both times
are printed, beside the time that the first run spent saving, which is far less noisy than their difference.
"""

import argparse
import contextlib
import math
import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

import streamvit as sv
from streamvit.io.durable import remove
from streamvit.jobs.job import DurableJob
from streamvit.jobs.tasks import Task, run_task
from streamvit.resources import Resources

PIECE = 1 << 24


def sticky_model(k, draw):
    transitions = np.full((k, k), 0.001 / (k - 1))
    np.fill_diagonal(transitions, 0.999)
    return sv.HMM(np.full(k, 1 / k), transitions, sv.Categorical(draw.dirichlet(np.ones(4), k)))


def write_input(path, piece, copies):
    with open(path, "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(piece) * copies,)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(copies):
            file.write(piece)
        file.flush()
        os.fsync(file.fileno())  # or the job's first sync would wait for this


def timed(model, source, out, **options):
    began = time.perf_counter()
    run_task(Task("decode", model), [source], out, resources=Resources.of(), **options)
    seconds = time.perf_counter() - began
    remove(out)
    return seconds


@contextlib.contextmanager
def time_spent_saving():
    spans, save = [], DurableJob._save

    def timed_save(*arguments):
        began = time.perf_counter()
        save(*arguments)
        spans.append(time.perf_counter() - began)

    with patch.object(DurableJob, "_save", timed_save):
        yield spans


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--states", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--suffix", default=".zarr")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", default=".", help="on the disk to measure")
    options = parser.parse_args()
    model = sticky_model(options.states, np.random.default_rng(0))
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        source, out = Path(folder, "input.npy"), Path(folder, f"path{options.suffix}")
        run_task(Task("sample", model, length=PIECE), (), source)
        piece = np.load(source)
        copies = math.ceil(options.seconds / min(timed(model, source, out) for _ in range(2)))
        write_input(source, piece, copies)
        copies = math.ceil(copies * options.seconds / timed(model, source, out))
        write_input(source, piece, copies)
        print(f"{copies * PIECE:,} symbols, {options.states} states, to {options.suffix}")
        costs = []
        for _ in range(options.rounds):
            with time_spent_saving() as spans:
                durable = timed(model, source, out)
            with patch("os.fsync", lambda _: None):
                careless = timed(model, source, out, checkpoint_every=math.inf)
            costs.append(durable / careless - 1)
            saving = f"{len(spans)} saves took {sum(spans):.3f} s, {sum(spans) / durable:.2%}"
            print(f"durable {durable:.2f} s, careless {careless:.2f} s; {saving}", flush=True)
    print(f"median cost {statistics.median(costs):+.2%}")


if __name__ == "__main__":
    main()
