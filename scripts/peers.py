"""Viterbi's speed and peak memory beside hmmlearn, dynamax and librosa, with a plot. Needs the `bench` extra.

    python scripts/peers.py [--picture docs/images/speed.png]

Each figure comes from a process of its own, held to one core, on a sticky model in float64.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

STATES = (2, 4, 8, 16, 32, 100, 256)
MEMORY_LENGTH = 10_000_000


def streamvit(start, moves, emits):
    import streamvit as sv

    model = sv.HMM(start, moves, sv.Categorical(emits))
    return lambda x: sv.decode(model, x, threads=1)


def hmmlearn(start, moves, emits):
    from hmmlearn.hmm import CategoricalHMM

    peer = CategoricalHMM(len(start))
    peer.startprob_, peer.transmat_, peer.emissionprob_ = start, moves, emits
    return lambda x: peer.decode(x[:, None])


def dynamax(start, moves, emits):
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.hidden_markov_model import hmm_posterior_mode

    decode = jax.jit(lambda x: hmm_posterior_mode(start, moves, jax.numpy.log(emits).T[x]))
    return lambda x: decode(x).block_until_ready()


def librosa(start, moves, emits):
    from librosa.sequence import viterbi

    return lambda x: viterbi(emits[:, x], moves, p_init=start)


LIBRARIES = {library.__name__: library for library in (streamvit, hmmlearn, dynamax, librosa)}


def child(name, file):
    import time

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    *model, x = np.load(file).values()
    decode, times = LIBRARIES[name](*model), []
    for _ in range(3):
        began = time.perf_counter()
        decode(x)
        times.append(time.perf_counter() - began)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(len(x) / min(times) / 1e6, int(peak.split()[1]) / 1024)


def main():
    import tempfile

    from bench import models
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--picture", default=models.ROOT / "docs" / "images" / "speed.png")
    picture, random = parser.parse_args().picture, np.random.default_rng()
    sticky = {k: models.categorical(random, k) for k in STATES}

    def measure(name, k, n):
        model = sticky[k]
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(
                file.name,
                model.start,
                model.transitions,
                model.emissions.probabilities,
                models.sample(random, model, n),
            )
            return [
                float(x)
                for x in subprocess.check_output(
                    [sys.executable, __file__, "--child", name, file.name]
                ).split()
            ]

    figure = Figure(figsize=(10.5, 3.6), layout="constrained")
    speed, memory = figure.subplots(1, 2, width_ratios=[3, 2])
    print(
        "| M symbols/s |", " | ".join(f"k={k}" for k in STATES), "| peak MB |\n|" + "---|" * (len(STATES) + 2)
    )
    for name in LIBRARIES:
        rates = [
            measure(name, k, int(1e8 / k if name == "streamvit" else 1e8 / (k * k + 60)))[0] for k in STATES
        ]
        peak = measure(name, 8, MEMORY_LENGTH)[1]
        print(
            f"| {name} |",
            " | ".join(f"{rate:.3g}" if rate < 1000 else f"{rate:,.0f}" for rate in rates),
            f"| {peak:,.0f} |",
        )
        speed.loglog(STATES, rates, "o-", label=name)
        memory.bar_label(memory.bar(name, peak), fmt="%.0f")
    speed.set(xlabel="states", ylabel="million symbols per second", title="Viterbi on one core")
    speed.set_xticks(STATES, STATES)
    speed.legend()
    memory.set(ylabel="MB", title="Peak memory: 8 states, 10⁷ symbols")
    memory.margins(y=0.1)
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
