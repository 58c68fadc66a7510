#!/usr/bin/env python
"""Measure what a cluster gains and costs, and estimate how far one sequence scales. See docs/cluster.md."""

import argparse
import dataclasses
import filecmp
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import streamvit as sv
from streamvit.cli.memory import buffer_memory
from streamvit.jobs.cluster import connect
from streamvit.jobs.tasks import Task, run_task
from streamvit.resources import Resources

K = 100
PILOT = 1_000_000  # positions from which the rate is judged
NETWORK = 1.25e9  # bytes per second: 10 Gbit/s into the client is assumed, not measured
LENGTHS = (3e9, 1e12)


def seconds(*arguments: object, status: int = 0) -> float:
    """The time that a whole streamvit process takes."""
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "streamvit", *map(str, arguments)], capture_output=True)
    if done.returncode != status:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - began


def write_symbols(path: Path, length: int, rng: np.random.Generator) -> Path:
    np.save(path, rng.integers(0, 4, length, np.uint8))
    return path


def speed_up(folder: Path, model: sv.HMM, least: float, rng: np.random.Generator) -> tuple[float, float]:
    """Print one thread against two workers. Returns the seconds per position and those of start-up."""
    pilot = write_symbols(folder / "pilot.npy", PILOT, rng)
    decode = ("decode", folder / "dense.json", "--threads", 1, "--force")
    seconds(*decode, pilot, "-o", folder / "one.npy")  # compiles
    short = write_symbols(folder / "short.npy", 1000, rng)
    bare, start_up = (
        min(seconds(*decode, short, "-o", folder / "one.npy", *more) for _ in range(2))
        for more in ([], ["--workers", 2])
    )
    sv.decode(model, np.load(pilot), threads=1)
    began = time.perf_counter()
    sv.decode(model, np.load(pilot), threads=1)
    length = int(1.1 * least * PILOT / (time.perf_counter() - began))
    x = write_symbols(folder / "x.npy", length, rng)
    runs = ["one.npy"], ["two.npy", "--workers", 2]
    rounds = [[seconds(*decode, x, "-o", folder / out, *more) for out, *more in runs] for _ in range(3)]
    one, two = np.min(rounds, axis=0)
    if not filecmp.cmp(folder / "one.npy", folder / "two.npy", shallow=False):
        sys.exit("The paths differ.")
    print(f"{length:,} symbols, {K} dense states: one thread {one:.1f} s, two workers {two:.1f} s")
    print(f"speed-up {one / two:.2f}; start-up is {bare:.1f} s alone and {start_up:.1f} s with workers")
    return max(one - bare, 0) / length, start_up


class Meter:
    """Stands in front of a cluster, and counts the tasks and their bytes."""

    def __init__(self, cluster) -> None:
        self.cluster, self.width = cluster, cluster.width
        self.tasks = self.sent = self.received = 0

    def submit(self, function, model, *arguments):
        self.tasks += 1
        self.sent += len(pickle.dumps((function, arguments)))
        pending = self.cluster.submit(function, model, *arguments)
        fetch = pending.result

        def result():
            value = fetch()
            apart = []  # arrays are counted where they lie, so that counting costs no copy
            self.received += len(pickle.dumps(value, 5, buffer_callback=apart.append))
            self.received += sum(buffer.raw().nbytes for buffer in apart)
            return value

        pending.result = result
        return pending


def estimate(folder: Path, model: sv.HMM, per_position: float, start_up: float) -> None:
    with connect(2, None, Resources(1, buffer_memory("512M"))) as resources:
        task, meter = Task("decode", model), Meter(resources.client)
        run_task(task, [folder / "pilot.npy"], folder / "one.npy", resources=resources, force=True)
        began = time.process_time()  # the client and the scheduler are both in this process
        metered = dataclasses.replace(resources, client=meter)
        length = run_task(task, [folder / "x.npy"], folder / "two.npy", resources=metered, force=True).length
        serial = (time.process_time() - began) / meter.tasks
        began = time.perf_counter()
        for _ in range(50):
            resources.client.submit(lambda *_: None, model, None).result()
        latency = (time.perf_counter() - began) / 50
    block, moved = length / meter.tasks, (meter.sent + meter.received) / meter.tasks
    work = block * per_position
    print(f"a task: b = {block:,.0f} positions, c = {work * 1e3:.1f} ms on a worker, ", end="")
    print(f"s = {serial * 1e3:.1f} ms on the client and scheduler, r = {latency * 1e3:.1f} ms if empty")
    print(f"it sends {meter.sent / meter.tasks:,.0f} bytes and returns {meter.received / meter.tasks:,.0f}")
    print("\nEstimated speed-up over one thread, not measured:\n")
    print("| workers | " + " | ".join(f"{n:.0e} positions" for n in LENGTHS) + " | limited by |")
    print("|---" * (len(LENGTHS) + 2) + "|")
    for workers in (10, 100, 1000):
        paces = {
            "the workers": (work + latency) / workers,
            "the client": serial,
            "the network": moved / NETWORK,
        }
        limit = max(paces, key=paces.__getitem__)
        gains = [n * per_position / (start_up + work + n / block * paces[limit]) for n in LENGTHS]
        print(f"| {workers:,} | " + " | ".join(f"{gain:.1f}" for gain in gains) + f" | {limit} |")


def batch_overhead(folder: Path, count: int, rng: np.random.Generator) -> None:
    """The inputs are so small that all their time counts as overhead."""
    inputs = [folder / f"s{i}.fa" for i in range(count)]
    for path in inputs:
        path.write_text(f">chr\n{''.join(rng.choice(list('ACGT'), 1000))}\n")
    seconds("batch", "gc2", inputs[0], "-o", folder / "compiled")
    inputs[count // 2].write_text(">chr\nACGTX\n")
    for name, more in {"threads": [], "workers": ["--workers", 2]}.items():
        total = seconds("batch", "gc2", *inputs, "-o", folder / name, *more, status=1)
        done = len(list((folder / name).glob("*.bed")))
        print(
            f"batch on {name}: {done} of {count} done, {total / count * 1e3:.1f} ms each, start-up included"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of the one-thread job")
    parser.add_argument("--inputs", type=int, default=200, help="in the batch")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    emissions = sv.Categorical(rng.dirichlet(np.ones(4), K))
    model = sv.HMM(np.full(K, 1 / K), rng.dirichlet(np.ones(K), K), emissions)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save(folder / "dense.json")
        batch_overhead(folder, options.inputs, rng)
        estimate(folder, model, *speed_up(folder, model, options.seconds, rng))


if __name__ == "__main__":
    main()
