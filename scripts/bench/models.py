"""Models and observations to time, and their twins in hmmlearn."""

from pathlib import Path

import numpy as np
import scipy.sparse
from hmmlearn import hmm

import streamvit as sv
from streamvit.model.sampling import sample_blocks

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared" / "data"


def chain(random, k, stay):
    return np.full(k, 1 / k), stay * np.eye(k) + (1 - stay) * random.dirichlet(np.ones(k), k)


def categorical(random, k, stay=0.999, symbols=4):
    alphabet = "ACGT" if symbols == 4 else None
    return sv.HMM(*chain(random, k, stay), sv.Categorical(random.dirichlet(np.ones(symbols), k), alphabet))


def left_to_right(random, k, stay):
    moves = stay * np.eye(k) + (1 - stay) * np.eye(k, k=1)
    moves[-1, -1] = 1
    return sv.HMM(np.eye(k)[0], moves, sv.Categorical(random.dirichlet(np.ones(4), k)))


def sparse(random, k):
    """Each state stays or moves to one of two others."""
    targets = (np.arange(k)[:, None] + random.integers([0, 1, k // 2], [1, k // 2, k], (k, 3))) % k
    moves = scipy.sparse.csr_array(
        (random.dirichlet(np.ones(3), k).ravel(), targets.ravel(), 3 * np.arange(k + 1))
    )
    return sv.HMM(np.full(k, 1 / k), moves, sv.Categorical(random.dirichlet(np.ones(4), k)))


def sample(random, model, n):
    """Past 16M positions the sample repeats, which no decoder here takes advantage of."""
    blocks = sample_blocks(model, min(n, 1 << 24), int(random.integers(1 << 30)))
    return np.resize(np.concatenate([observations for observations, _ in blocks]).ravel(), n)


def genome(name):
    """A real sequence as indexes into ACGT, with -1 for N. Without the larger files, the one in data/."""
    path = SHARED / "dna" / name if SHARED.is_dir() else ROOT / "data" / "human_chr16_piece.fa"
    letters = np.asarray(next(iter(sv.open(path).values()))).view(np.uint8) & 0xDF
    return np.select([letters == ord(base) for base in "ACGT"], np.arange(4, dtype=np.int8), -1)


def peer_of(model, **options):
    """hmmlearn refuses rounded rows, so they are normalised."""

    def rows(values):
        return np.asarray(values) / np.sum(values, axis=-1, keepdims=True)

    emissions, options = model.emissions, {"init_params": "", **options}
    if isinstance(emissions, sv.Gaussian):
        peer = hmm.GaussianHMM(model.k, **options)
        peer.means_, peer.covars_ = (
            np.reshape(emissions.means, (-1, 1)),
            np.reshape(emissions.variances, (-1, 1)),
        )
    elif isinstance(emissions, sv.Poisson):
        peer = hmm.PoissonHMM(model.k, **options)
        peer.lambdas_ = np.reshape(emissions.rates, (-1, 1))
    else:
        peer = hmm.CategoricalHMM(model.k, n_features=emissions.symbols, **options)
        peer.emissionprob_ = rows(emissions.probabilities)
    peer.startprob_, peer.transmat_ = rows(model.start), rows(model.transitions)
    return peer


def for_peer(x, k):
    """As much of a sequence as takes hmmlearn about a tenth of a second. It has no missing symbols."""
    x = x[: int(3e8 / (k * k + 60))]
    return x[:, None] if x.dtype.kind == "f" else np.maximum(x, 0).astype(np.int64)[:, None]
