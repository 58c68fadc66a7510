"""Measure the bit error rate of the (171, 133) convolutional code, decoded as a stream, and plot it.

python scripts/convolutional_code.py [--bits 4000000] [--picture docs/images/convolutional_code.png]
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import erfc

import streamvit as sv

GENERATORS = 0o171, 0o133
MEMORY = 6
CHUNK = 100_000
REGISTERS = np.arange(2 << MEMORY)  # a state is the last seven bits, the newest highest
OUTPUTS = np.column_stack([np.bitwise_count(REGISTERS & generator) % 2 for generator in GENERATORS])
SIGNALS = 1.0 - 2 * OUTPUTS


def models() -> dict[str, sv.HMM]:
    """A model for hard decisions, which observes the two bits as 0 to 3, and one for the received values."""
    allowed = np.where(REGISTERS[:, None] >> 1 == REGISTERS % (1 << MEMORY), 0.0, -np.inf)
    flips = np.bitwise_count((OUTPUTS @ [2, 1])[:, None] ^ np.arange(4))
    start, end = allowed[0], np.where(REGISTERS < 2, 0.0, -np.inf)
    emissions = {"hard": -1.0 * flips, "soft": sv.Gaussian(SIGNALS, np.ones_like(SIGNALS))}
    return {kind: sv.HMM.from_scores(start, allowed, scores, end=end) for kind, scores in emissions.items()}


def error_rates(decibels: float, count: int, seed: int = 0) -> dict[str, float]:
    """Send `count` random bits at this Eb/N0 by BPSK through Gaussian noise, uncoded and coded."""
    random, deviation = np.random.default_rng(seed), 10 ** (-decibels / 20)
    bits = random.integers(0, 2, count)
    registers = np.convolve(bits, 1 << np.arange(MEMORY, -1, -1))  # which ends in the six flushing zeros
    received = SIGNALS[registers] + random.normal(0, deviation, (len(registers), 2))
    observed = {"hard": (received < 0) @ [2, 1], "soft": received}
    # An uncoded bit has both symbols' energy to itself.
    rates = {"uncoded": float(np.mean(random.normal(1, deviation / 2**0.5, count) < 0))}
    for kind, model in models().items():
        decoder = sv.OnlineDecoder(model)
        path = [decoder.push(observed[kind][at : at + CHUNK]) for at in range(0, len(registers), CHUNK)]
        rates[kind] = float(np.mean(np.concatenate([*path, decoder.finish()])[:count] >> MEMORY != bits))
    return rates


def draw(rates: dict[int, dict[str, float]], count: int, picture: Path) -> None:
    figure = Figure((6, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    names = {"uncoded": "uncoded", "hard": "hard decisions", "soft": "soft decisions"}
    for (kind, name), marker in zip(names.items(), "os^", strict=True):
        measured = {level: row[kind] for level, row in rates.items() if row[kind]}
        axes.semilogy(list(measured), list(measured.values()), marker=marker, label=name)
    levels = np.linspace(min(rates), max(rates))
    axes.semilogy(levels, erfc(10 ** (levels / 20)) / 2, ":", color="black", label="uncoded, in theory")
    axes.set(xlabel="Eb/N0 (dB)", ylabel="bit error rate", title=f"Rate 1/2, K = 7; {count:,} bits a point")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bits", type=int, default=4_000_000, help="sent at each level of noise")
    parser.add_argument("--picture", type=Path, default=Path("docs/images/convolutional_code.png"))
    arguments = parser.parse_args()
    rates = {}
    print("| Eb/N0 (dB) | uncoded | hard | soft |\n|---|---|---|---|")
    for level in range(8):
        rates[level] = error_rates(level, arguments.bits, seed=level)
        print("|", level, "|", *[f"{rate:.1e} |" if rate else "none |" for rate in rates[level].values()])
    draw(rates, arguments.bits, arguments.picture)


if __name__ == "__main__":
    main()
