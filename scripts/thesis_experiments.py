"""The experiments of Sørensen's thesis (Aarhus, 2012) on the four space bounds, with plots.

    python scripts/thesis_experiments.py [--pictures docs/images]

Blocks are 1,024 positions, so that the bounds show at lengths that take seconds. Memory is the peak that
Python's allocator reports for the decoder. The input is made beforehand, and the path is not kept.
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
from bench import models
from matplotlib.figure import Figure

import streamvit as sv
from streamvit.decoders import decode
from streamvit.decoders.store import ColumnStore
from streamvit.io.opening import as_source
from streamvit.resources import Resources

METHODS = ("standard", "checkpoint", "hirschberg", "topo")
BLOCK, CAP = 1024, 16 << 20
random = np.random.default_rng(0)


def problem(k, n):
    """Any state may move to any later one, so that all four methods apply, and the path visits most."""
    onward = np.triu(0.2 ** np.abs(np.subtract.outer(np.arange(k), np.arange(k))).clip(0, 30), 1)
    moves = onward / np.maximum(onward.sum(axis=1, keepdims=True), 1e-300) * min(0.5, k / n)
    np.fill_diagonal(moves, 1 - moves.sum(axis=1))
    model = sv.HMM(np.eye(k)[0], moves, sv.Categorical(random.dirichlet(np.ones(4), k)))
    return model, models.sample(random, model, n)


def seconds(model, x, method, memory=4 << 30):
    began = time.perf_counter()
    for _ in decode(model, as_source(x), {}, ColumnStore(), Resources(1, memory, BLOCK), method):
        pass
    return time.perf_counter() - began


def megabytes(model, x, method, memory=4 << 30):
    tracemalloc.start()
    try:
        seconds(model, x, method, memory)
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def growth(axes, label, values, make):
    problems = [make(value) for value in values]
    for method in METHODS:
        for model, x in problems:
            seconds(model, x[: 4 * BLOCK], method)
        for axis, measure in zip(axes, (seconds, megabytes), strict=True):
            results = [measure(model, x, method) for model, x in problems]
            axis.loglog(values, results, "o-", label=method)
            axis.set(xlabel=label, ylabel="time (s)" if measure is seconds else "peak memory (MB)")
            print(label, method, measure.__name__, *(f"{result:.3g}" for result in results), sep="\t")


def longest(axis, most=1 << 22):
    """Double the length until a method refuses or passes the cap."""
    reached = dict.fromkeys(METHODS, 0)
    for n in (1 << power for power in range(14, most.bit_length())):
        model, x = problem(100, n)
        for method in METHODS:
            try:
                if (n == most or method == "standard") and megabytes(model, x, method, CAP) <= CAP / 2**20:
                    reached[method] = n
            except sv.StreamvitError:
                pass
    bars = axis.bar(list(reached), list(reached.values()), log=True)
    axis.bar_label(bars, ["all tried" if n == most else f"{n:,}" for n in reached.values()])
    axis.set(ylabel="positions", title=f"Longest in {CAP >> 20} MB, k = 100 (tried to {most:,})")
    print("longest", reached)


def savings(axis, k=1000, n=20_000):
    """Three edges per state. A tenth of the states can emit each symbol, or the rest can at 1e-30."""
    moves = np.zeros((k, k))
    for shift, weight in zip((0, 1, 37), random.dirichlet(np.ones(3), k).T, strict=True):
        moves[np.arange(k), (np.arange(k) + shift) % k] = weight
    emits = np.eye(10)[np.arange(k) * 10 // k]
    exact, padded = (sv.Categorical(emits + floor) for floor in (0, 1e-30))
    x, times = models.sample(random, sv.HMM(np.full(k, 1 / k), moves, exact), n), {}
    for name, filler, emissions in [("all pairs", 1e-300, padded), ("edge lists", 0, padded),
                                    ("edge lists and\nemission check", 0, exact)]:  # fmt: skip
        model = sv.HMM(np.full(k, 1 / k), moves + filler, emissions)
        times[name] = min(seconds(model, x, "online") for _ in range(2))
    axis.bar_label(axis.bar(list(times), list(times.values())), fmt="%.3g")
    axis.set(ylabel="time (s)", title=f"k = {k:,}, 3 edges per state, n = {n:,}")
    print("savings", times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pictures", type=Path, default=models.ROOT / "docs" / "images")
    pictures = parser.parse_args().pictures
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    axes = figure.subplots(2, 2)
    growth(axes[0], "n, at k = 100", [1 << power for power in range(13, 21)], lambda n: problem(100, n))
    growth(axes[1], "k, at n = 131,072", [5, 10, 20, 50, 100, 200], lambda k: problem(k, 1 << 17))
    axes[0, 0].legend()
    figure.savefig(pictures / "methods_growth.png", dpi=90)
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    longest(left)
    savings(right)
    left.margins(y=0.12)
    right.margins(y=0.12)
    figure.savefig(pictures / "methods_savings.png", dpi=90)


if __name__ == "__main__":
    main()
