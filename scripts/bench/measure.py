"""Timing, the machine's limits and the table of results."""

import re
import subprocess
import sys
import time
from dataclasses import dataclass

import numba
import numpy as np

from streamvit.kernels.max_lanes import LIFT, better
from streamvit.kernels.vector import AVX512, load, store

STREAMVIT = [sys.executable, "-m", "streamvit"]
WIDTH = 32 if AVX512 else 16  # four registers


@dataclass
class Row:
    work: str
    value: float
    unit: str
    target: float
    rate: float | None = None  # ours, in positions per second
    peer: float | None = None  # hmmlearn's
    limit: float | None = None  # what the core, the memory or the disk allows
    lower_is_better: bool = False

    @property
    def margin(self):
        return self.target / self.value if self.lower_is_better else self.value / self.target

    def __str__(self):
        rates = [f"{rate / 1e6:.4g}" if rate else "" for rate in (self.rate, self.peer, self.limit)]
        bound = "≤" if self.lower_is_better else "≥"
        cells = [self.work, f"{self.value:.3g}{self.unit}", f"{bound} {self.target:g}{self.unit}", *rates]
        return f"| {' | '.join(cells)} |" + (" short" if self.margin < 1 else "")


HEADER = "| work | measured | target | M/s | hmmlearn | limit |\n|---|---|---|---|---|---|"


def fastest(call, seconds=0.5, least=3):
    """The best of several calls, the first of which may compile."""
    times = []
    while len(times) < least or sum(times[1:]) < seconds:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def race(*entrants, seconds=2.0):
    """The best rate of each (call, positions). They take turns, so that a busy moment slows them all."""
    best, rounds = np.zeros(len(entrants)), 0
    deadline = time.perf_counter() + seconds
    while rounds < 3 or time.perf_counter() < deadline:
        best = np.maximum(best, [n / fastest(call, 0, 1) for call, n in entrants])
        rounds += 1
    return best


def run(*arguments, **options):
    """Run streamvit, and return the seconds, the peak memory in MB and what it said."""
    began = time.perf_counter()
    done = subprocess.run([*STREAMVIT, *map(str, arguments)], capture_output=True, text=True, **options)
    seconds = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(f"streamvit {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    peak = re.findall(r"([\d,]+) MB", done.stderr)
    return seconds, int(peak[-1].replace(",", "")) if peak else None, done.stderr


@numba.njit
def _add_and_max(cells, rounds):
    a, b, x = load(cells, 0, WIDTH), load(cells, WIDTH, WIDTH), load(cells, 2 * WIDTH, WIDTH) - LIFT
    for _ in range(rounds):
        for i in range(64):
            a, b = better(a, x + cells[i]), better(b, x + cells[64 + i])
        x = x + (a & 1)
    store(cells, 3 * WIDTH, a + b)


def cells_per_second():
    """The core's limit for an int64 add and max, from registers."""
    cells = np.random.default_rng(0).integers(1000, size=4 * WIDTH) + LIFT
    return 128 * WIDTH * 50_000 / fastest(lambda: _add_and_max(cells, 50_000))


def copy_rate():
    """Bytes per second that can be read from memory and written to fresh memory."""
    block = np.ones(1 << 28, np.uint8)
    return block.nbytes / fastest(block.copy)
