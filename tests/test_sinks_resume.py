"""What every sink promises: the same bytes by any route, no trust in damaged work, and bounded memory."""

import contextlib
import json
import resource
import shutil
import tracemalloc

import numpy as np
import pytest
from sink_driver import Given, files_of, opened, scored, write

from streamvit.errors import DamagedWork, OutputError
from streamvit.io import durable
from streamvit.io.sinks import Content, text, zarr_format

CASES = [
    ("x.bed", "path"),
    ("x.bed.gz", "scored"),
    ("x.bedgraph.gz", "probabilities"),
    ("x.bw", "probabilities"),
    ("x.zarr", "path"),
    ("x.zarr", "probabilities"),
    ("x.h5", "probabilities"),
    ("x.npy", "path"),
    ("x.fa.gz", "observations"),
    ("x.tsv", "observations"),
]
every_sink = pytest.mark.parametrize(("name", "kind"), CASES)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(zarr_format, "CHUNK_SIZE", 1024)
    monkeypatch.setattr(text, "BGZIP_BLOCK", 1000)


def job(name, kind, n=1500):
    rng = np.random.default_rng(0)
    path = rng.integers(0, 3, n).astype(np.uint8)
    values = {
        "path": path,
        "scored": scored(path, rng.random(n)),
        "probabilities": rng.dirichlet([1, 1, 1], n),
        "observations": np.array(list("ACG"), "S1")[path],
    }[kind]
    sites = None if kind == "observations" else np.arange(n) * 3
    sources = [Given("a", values), Given("empty", values[:0]), Given("b", values, sites)]
    return Content(kind, ["p", "q", "r"], state="q"), sources[:1] if name in ("x.npy", "x.tsv") else sources


def half_done(out, content, sources):
    """A sink half-way through the last sequence, and a function that completes one from there."""
    sink, last = opened(out, content), sources[-1]
    for source in sources[:-1]:
        sink.begin(source)
        sink.append(source.values)
        sink.end({"log_prob": -1.5 * source.length})
    sink.begin(last)
    sink.append(last.values[:700])

    def complete(sink):
        sink.begin(last)
        sink.append(last.values[700:])
        sink.end({"log_prob": -1.5 * last.length})
        return files_of(sink.finish())

    return sink, complete


@contextlib.contextmanager
def files_no_larger_than(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@every_sink
def test_blocks_commits_and_resumes_change_no_byte(tmp_path, name, kind):
    results = [files_of(write(tmp_path / f"{seed}{name}", *job(name, kind), seed)) for seed in (None, 1, 2)]
    assert results[0] == results[1] == results[2]


@every_sink
@pytest.mark.parametrize("finished", [False, True])
def test_damage_is_noticed_or_harmless(tmp_path, name, kind, finished):
    content, sources = job(name, kind, n=800)
    out, work = tmp_path / name, tmp_path / f"{name}.work"
    expected = files_of(write(tmp_path / f"whole{name}", content, sources))
    sink, complete = half_done(out, content, sources)
    if finished:
        complete(sink)
    token = sink.commit()
    sink.close()
    assert len(json.dumps(token)) < 600
    saved, noticed = work.rename(tmp_path / "saved"), 0
    for file, data in files_of(saved).items():
        middle = len(data or b"") // 2
        flipped = data and data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
        for damaged in [None, data[:-1], flipped, data + b"x"] if data else []:
            shutil.copytree(saved, work)
            (work / file).unlink() if damaged is None else (work / file).write_bytes(damaged)
            try:
                sink.open(token)
                assert (files_of(sink.finish()) if finished else complete(sink)) == expected
            except DamagedWork:
                noticed += 1
            sink.close()
            shutil.rmtree(work)
    assert noticed >= 3


@every_sink
def test_finishing_again_gives_the_same_or_sees_damage(tmp_path, name, kind):
    sink, complete = half_done(tmp_path / name, *job(name, kind))
    assert complete(sink) == files_of(sink.finish())
    shutil.rmtree(tmp_path / f"{name}.work")
    with pytest.raises(DamagedWork):
        sink.finish()


@every_sink
def test_a_write_that_fails_leaves_the_last_commit_usable(tmp_path, name, kind):
    content, sources = job(name, kind)
    expected = files_of(write(tmp_path / f"whole{name}", content, sources))
    sink, complete = half_done(tmp_path / name, content, sources)
    token = sink.commit()
    for size in (100, max(len(data or b"") for data in expected.values()) - 1):
        with files_no_larger_than(size), pytest.raises(OutputError, match=f"{name} cannot be written"):
            complete(sink)
        with pytest.raises(OutputError, match="earlier write"):
            sink.commit()
        sink.open(token)
    assert complete(sink) == expected


def test_a_full_disk_says_what_to_do():
    with pytest.raises(OutputError, match=r"No space left.*\nFree some space"), durable.writing("x.bed"):
        durable.write_file("/dev/full", b"x")


@pytest.mark.parametrize(("name", "kind"), [case for case in CASES if case[0] in ("x.bed", "x.npy", "x.h5")])
def test_buffers_stay_small_when_every_position_is_a_line(tmp_path, name, kind):
    write(tmp_path / f"warm{name}", *job(name, kind))
    content, sources = job(name, kind, n=600_000)
    tracemalloc.start()
    write(tmp_path / name, content, sources, memory=1 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20
