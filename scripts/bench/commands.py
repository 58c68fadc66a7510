"""The rows that time whole commands, start-up included."""

import os
import subprocess
import sys
from functools import cached_property, partial

import numpy as np
import zarr
from zlib_ng import gzip_ng

import streamvit as sv

from . import models
from .measure import Row, fastest, race, run

DEMO = ["decode", models.ROOT / "data/cpg8.json", models.ROOT / "data/human_chr16_piece.fa"]
ROUTES = [
    ("ours.zarr", "zarr"),
    ("ours.zarr", "bed"),
    ("zstd.zarr", "zarr"),
    ("x.h5", "bed"),
    ("x.fa", "zarr"),
    ("x.fa", "bed"),
]
LETTERS = np.frombuffer(b"ACGT", np.uint8)


def fasta_lines(symbols):
    lines = LETTERS[symbols[: len(symbols) // 60 * 60]].reshape(-1, 60)
    return np.column_stack([lines, np.full(len(lines), ord("\n"), np.uint8)]).tobytes()


class Commands:
    def __init__(self, random, folder, length):
        self.random, self.folder, self.length = random, folder, length // 60 * 60

    def rows(self):
        for source, sink in ROUTES:
            yield f"command, {source} to {sink}, k=8", partial(self.stored, source, sink)
        yield "command, gzip FASTA, k=2, 2 threads", self.gzipped
        yield "command, 100,000 records against one", self.records
        for k in (2, 16, 100):
            yield f"command, first run with compiling, k={k}", partial(self.first, k)
        yield "command, the demo's decode", self.demo
        for k in (2, 8, 32, 100):
            yield f"decode, held to AVX2, sticky, k={k}", partial(self.narrow, k)

    def seconds(self, *arguments, times=2):
        return min(run(*arguments, "--force")[0] for _ in range(times))

    def saved(self, k):
        model = models.categorical(self.random, k)
        model.save(self.folder / f"{k}.json")
        return model, self.folder / f"{k}.json"

    @cached_property
    def inputs(self):
        """The model's file and the same work in memory, once the inputs are written."""
        model, file = self.saved(8)
        x = models.sample(self.random, model, self.length)
        np.save(self.folder / "x.npy", x)
        for name in ("ours.zarr", "x.h5"):
            run("convert", self.folder / "x.npy", self.folder / name)
        zarr.create_array(
            self.folder / "zstd.zarr", data=x, chunks=(1 << 22,), compressors=zarr.codecs.ZstdCodec(level=1)
        )
        (self.folder / "x.fa").write_bytes(b">x\n" + fasta_lines(x))
        os.sync()
        return file, partial(sv.decode, model, x, threads=1)

    def stored(self, source, sink, name):
        file, call = self.inputs
        out = self.folder / f"out.{sink}"
        command = partial(run, "decode", file, self.folder / source, "-o", out, "--threads", 1, "--force")
        rate, in_memory = race((command, self.length), (call, self.length))
        yield Row(name, 100 * rate / in_memory, "% of in memory", 70, rate, limit=in_memory)

    def gzipped(self, name):
        path, text = self.folder / "x.fa.gz", fasta_lines(np.maximum(models.genome("fly_chr2R.fa.gz"), 0))
        copies = max(1, self.length // len(text))
        path.write_bytes(gzip_ng.compress(b">x\n") + gzip_ng.compress(text, 6) * copies)

        def inflate():
            with gzip_ng.open(path) as file:
                while file.read(1 << 20):
                    pass

        n = copies * len(text) * 60 / 61
        command = partial(
            run, "decode", "gc2", path, "-o", self.folder / "out.bed", "--threads", 2, "--force"
        )
        rate, alone = race((command, n), (inflate, n), seconds=10)
        yield Row(name, 100 * rate / alone, "% of inflating", 85, rate, limit=alone)

    def records(self, name):
        model, file = self.saved(4)
        lines = np.frombuffer(fasta_lines(models.sample(self.random, model, 100_000 * 300)), np.uint8)
        (self.folder / "one.fa").write_bytes(b">one\n" + lines.tobytes())
        records = (b">read%d\n%b" % (i, part.tobytes()) for i, part in enumerate(lines.reshape(100_000, -1)))
        (self.folder / "many.fa").write_bytes(b"".join(records))
        one, many = (
            self.seconds("decode", file, self.folder / fasta, "-o", self.folder / "out.bed", times=3)
            for fasta in ("one.fa", "many.fa")
        )
        yield Row(name, many / one, "x the time", 2, 3e7 / many, lower_is_better=True)

    def first(self, k, name):
        model, file = self.saved(k)
        (self.folder / "small.fa").write_bytes(
            b">x\n" + fasta_lines(models.sample(self.random, model, 2_000_000))
        )
        empty = os.environ | {"STREAMVIT_CACHE": str(self.folder / f"cache{k}")}
        seconds, _, said = run("decode", file, self.folder / "small.fa", env=empty)
        assert "compiling" in said
        yield Row(name, seconds, " s", 15, lower_is_better=True)

    def demo(self, name):
        yield Row(name, min(run(*DEMO)[0] for _ in range(5)), " s", 1, lower_is_better=True)

    def narrow(self, k, name):
        model, file = self.saved(k)
        x = models.sample(self.random, model, int(2e8 / k))
        np.save(self.folder / "small.npy", x)
        haswell = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2"}
        child = [
            sys.executable,
            "-m",
            "bench.commands",
            file,
            self.folder / "small.npy",
            self.folder / "path.npy",
        ]
        rate = len(x) / float(subprocess.check_output(child, env=haswell, cwd=models.ROOT / "scripts"))
        assert (np.load(self.folder / "path.npy") == sv.decode(model, x).path).all()
        peer, some = models.peer_of(model), models.for_peer(x, k)
        theirs = len(some) / fastest(lambda: peer.decode(some), 1)
        yield Row(name, rate / theirs, "x", 10, rate, theirs)


if __name__ == "__main__":  # the child of `narrow`
    decode = partial(sv.decode, sv.load_model(sys.argv[1]), np.load(sys.argv[2]), threads=1)
    np.save(sys.argv[3], decode().path)
    print(fastest(decode, 4))
