"""The rows that time a public Python call beside hmmlearn's."""

from functools import partial

import numpy as np

import streamvit as sv

from . import models
from .measure import Row, fastest, race


class Calls:
    def __init__(self, random, cells, copies):
        self.random, self.cells, self.copies = random, cells, copies

    def rows(self):
        """Pairs of a name and a function of it that gives its rows."""
        random = self.random
        odd = [
            int(random.integers(low, high)) | 1
            for low, high in ((2, 8), (8, 16), (16, 32), (32, 64), (64, 200))
        ]
        for k in sorted({2, 4, 8, 16, 32, 100, 256, *odd}):
            for stay, kind in ((0.999, "sticky"), (0.0, "mixing")):
                for symbols in (4, 20):
                    yield f"decode, {kind}, k={k}, {symbols} symbols", partial(self.dense, k, stay, symbols)
        yield "decode, cpg8, fly chr2R", partial(self.real, "cpg8", "fly_chr2R.fa.gz", 40)
        yield "decode, gene7, S. pyogenes", partial(self.real, "gene7", "s_pyogenes.fa.gz", 25)
        yield "decode, gc2, a fifth N", self.gap
        yield "decode, psmc23", partial(self.sampled, sv.load_model("psmc23"), 15)
        yield (
            "decode, left-to-right, k=12",
            partial(self.sampled, models.left_to_right(random, 12, 1 - 1e-6), 3),
        )
        for k in (4, 16):
            gaussian = sv.Gaussian(random.normal(0, k / 2, k), random.uniform(0.5, 2, k))
            for name, emissions in (
                ("Gaussian", gaussian),
                ("Poisson", sv.Poisson(random.uniform(1, 60, k))),
            ):
                model = sv.HMM(*models.chain(random, k, 0.999), emissions)
                yield f"decode, {name}, k={k}", partial(self.sampled, model, 15)
        for call in ("score", "posterior", "fit"):
            for k in (2, 8, odd[1], 32, 100):
                yield f"{call}, sticky, k={k}", partial(self.sums, call, k)
        yield "decode, 100,000 sequences of 200, k=8", self.many
        yield "decode, one call on 100 symbols, k=8", self.tiny
        yield "decode, 10,000 states with 3 edges each", self.sparse

    def length(self, k, cycles=1e9):
        return int(self.random.uniform(0.8, 1.2) * min(cycles / (k * k / 8 + 10), 1e8)) + 300_000

    def limit(self, model):
        """If every edge were visited, or the symbols only copied."""
        return min(self.cells / len(model.edges.scores), self.copies)

    def decode(self, name, model, x, target, both=False):
        peer, some = models.peer_of(model), models.for_peer(x, model.k)
        ours = [(partial(sv.decode, model, x, threads=threads), len(x)) for threads in (1, 2)[: 1 + both]]
        theirs, *rates = race((partial(peer.decode, some), len(some)), *ours)
        for threads, rate in enumerate(rates, 1):
            work, goal = (name, target) if threads == 1 else (f"{name}, 2 threads", 45)
            yield Row(work, rate / theirs, "x", goal, rate, theirs, threads * self.limit(model))

    def dense(self, k, stay, symbols, name):
        model = models.categorical(self.random, k, stay, symbols)
        x = models.sample(self.random, model, self.length(k))
        return self.decode(name, model, x, 100 if stay and k >= 100 else 25, both=True)

    def real(self, model, file, target, name):
        return self.decode(name, sv.load_model(model), models.genome(file), target)

    def gap(self, name):
        x = models.genome("fly_chr2R.fa.gz")
        first = int(self.random.integers(len(x) // 2))
        x[first : first + len(x) // 5] = -1
        return self.decode(name, sv.load_model("gc2"), x, 15)

    def sampled(self, model, target, name):
        return self.decode(
            name, model, models.sample(self.random, model, self.length(max(model.k, 16))), target
        )

    def sums(self, call, k, name):
        model = models.categorical(self.random, k)
        x = models.sample(self.random, model, self.length(k, 2e8))
        peer, some = models.peer_of(model, implementation="scaling", n_iter=1), models.for_peer(x, k)
        ours, theirs, passes = {
            "score": (sv.score, peer.score, 1),
            "posterior": (sv.posterior, peer.predict_proba, 2),
            "fit": (partial(sv.fit, iterations=1), peer.fit, 3),
        }[call]
        rate, slow = race((partial(ours, model, x, threads=1), len(x)), (partial(theirs, some), len(some)))
        limit = min(self.limit(model) / passes, self.copies / (8 * k if call == "posterior" else 1))
        yield Row(name, rate / slow, "x", 15, rate, slow, limit)

    def many(self, name):
        model = models.categorical(self.random, 8)
        x, lengths, peer = (
            models.sample(self.random, model, 20_000_000),
            [200] * 100_000,
            models.peer_of(model),
        )
        some = x[:1_000_000, None].astype(np.int64)
        rate, theirs = race(
            (partial(sv.decode, model, x, lengths=lengths, threads=1), len(x)),
            (partial(peer.decode, some, lengths[:5000]), len(some)),
        )
        yield Row(name, rate / theirs, "x", 20, rate, theirs, self.limit(model))

    def tiny(self, name):
        model = models.categorical(self.random, 8)
        x, peer = models.sample(self.random, model, 100).astype(np.int64)[:, None], models.peer_of(model)
        rate, theirs = race((partial(sv.decode, model, x), 100), (partial(peer.decode, x), 100))
        yield Row(name, rate / theirs, "x", 1, rate, theirs)

    def sparse(self, name):
        model = models.sparse(self.random, 10_000)
        x = models.sample(self.random, model, 30_000)
        rate = len(x) / fastest(lambda: sv.decode(model, x, threads=1), 0)
        yield Row(name, rate * len(model.edges.scores) / 1e9, " G edges/s", 1, rate)
