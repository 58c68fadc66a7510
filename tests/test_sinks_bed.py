"""BED, bedGraph and bigWig, against a reference that takes one position at a time."""

import gzip
import itertools
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sink_driver import Given, opened, scored, write

from streamvit.errors import OutputError
from streamvit.io.sinks import Content, make_sink
from streamvit.io.sinks.palette import default_color
from streamvit.io.source import Bins

PATH = Content("path", ["a", "b", "c"])
TRACK = Content("probabilities", ["a", "b", "c"], ["x", "y", "x"], state="x")


def runs(source, keys):
    """Name, start, end, key and positions of each run of equal keys."""
    lengths = [len(keys)] if source.lengths is None else source.lengths
    origin = 0
    for name, length in zip(source.names or [source.name], lengths, strict=True):
        for key, group in itertools.groupby(range(origin, origin + length), keys.__getitem__):
            members, bins = list(group), source.bins
            if bins is None:
                start, end = source.sites[members[0]], source.sites[members[-1]] + 1
            else:
                start, end = (bins.first + bins.step * (t - origin) for t in (members[0], members[-1] + 1))
                end = min(end, bins.limit or end)
            if start < end:
                yield name, int(start), int(end), key, members
        origin += length


def rows(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def run(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"no {command[0]}")
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def posterior(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.repeat(rng.dirichlet([1, 1, 1], n), rng.integers(1, 4, n), axis=0)[:n]


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    k=st.sampled_from([1, 2, 8, 256, 300]),
    placing=st.sampled_from(["plain", "bins", "sites"]),
    pack=st.booleans(),
    kind=st.sampled_from(["path", "scored"]),
)
def test_lines_match_the_reference(tmp_path_factory, seed, k, placing, pack, kind):
    rng = np.random.default_rng(seed)
    labels = rng.choice(["é", "island", "x y"], k).tolist()
    labels = sorted(labels) if seed % 2 else labels
    content = Content(kind, [f"s{i}" for i in range(k)], labels)
    lengths = rng.choice([0, 1, 40, 700], 4)
    n = int(lengths.sum())
    lasting = np.repeat(rng.integers(0, k, n), rng.choice([1, 2, 100], n))[:n]
    path = np.minimum(lasting + rng.integers(0, 2, n) * (seed % 3 == 0), k - 1).astype(content.path_dtype)
    weights = rng.random(n)
    source = Given(
        "chr1",
        path if kind == "path" else np.rec.fromarrays([path, weights], names="state,probability"),
        sites=np.cumsum(rng.integers(1, 10**8, n)) if placing == "sites" else None,
        **({"bins": Bins(7, 200, 200 * 700 - 250)} if placing == "bins" else {}),
        **({"lengths": lengths, "names": ["r0", "read/1", "ü", "r3"]} if pack else {}),
    )
    found = rows(write(tmp_path_factory.mktemp("bed") / "x.bed", content, [source], seed, memory=1))
    expected = list(runs(source, [labels[state] for state in path]))
    assert [row[:4] for row in found] == [list(map(str, row[:4])) for row in expected]
    if kind == "scored":
        means = [weights[row[4]].mean() for row in expected]
        assert [float(row[4]) for row in found] == pytest.approx(means, abs=6e-7)


def test_a_limit_learned_late_clips_the_last_bin(tmp_path):
    source = Given("c", np.array([0, 1, 1], np.uint8), bins=Bins(0, 10))
    sink = opened(tmp_path / "x.bed", PATH)
    sink.begin(source)
    sink.append(source.values)
    source.bins = Bins(0, 10, 25)
    sink.end({})
    assert sink.finish().read_text() == "c\t0\t10\ta\nc\t10\t25\tb\n"


def test_bed9_has_the_first_colour_of_each_label_and_the_mean_as_score(tmp_path):
    content = Content("scored", "abc", "xyx", [(1, 2, 3), (255, 0, 0), (9, 9, 9)], bed9=True)
    out = write(tmp_path / "x.bed", content, [Given("c", scored([2, 0, 1], [0.5, 0.25, 1]))])
    assert out.read_text() == "c\t0\t2\tx\t375\t.\t0\t2\t1,2,3\nc\t2\t3\ty\t1000\t.\t2\t3\t255,0,0\n"


def test_default_colours_differ():
    assert len({default_color(i) for i in range(100)}) == 100


@pytest.mark.parametrize("bed9", [False, True])
@pytest.mark.parametrize("kind", ["path", "scored"])
def test_bedtools_accepts_every_style(tmp_path, kind, bed9):
    path = np.array([0, 0, 1, 2], np.uint8)
    values = path if kind == "path" else scored(path, [1, 1, 0.5, 0])
    content = Content(kind, ["1", "E 2", "+"], bed9=bed9)
    out = write(tmp_path / "x.bed", content, [Given("chr1", values), Given("chr2", values)])
    assert run("bedtools", "merge", "-i", out) == "chr1\t0\t4\nchr2\t0\t4\n"
    assert run("bedtools", "intersect", "-a", out, "-b", out, "-u") == out.read_text()


def test_bgzip_suits_gzip_and_tabix(tmp_path):
    sources = [Given(name, (np.arange(20_000) % 3).astype(np.uint8)) for name in ("chr1", "chr2")]
    plain, packed = (write(tmp_path / name, PATH, sources, seed=1) for name in ("x.bed", "x.BED.GZ"))
    assert gzip.decompress(packed.read_bytes()) == plain.read_bytes()
    run("tabix", "-p", "bed", packed)
    assert run("tabix", packed, "chr2:19999-20000") == "chr2\t19998\t19999\ta\nchr2\t19999\t20000\tb\n"


def test_standard_output_gets_each_line_once_it_is_settled(capfd):
    sink = make_sink(None, PATH, None, 1 << 20)
    sink.open(None)
    sink.begin(Given("c", np.zeros(3)))
    sink.append(np.array([0, 0, 1], np.uint8))
    assert capfd.readouterr().out == "c\t0\t2\ta\n"
    sink.end({})
    assert sink.finish() is None
    assert capfd.readouterr().out == "c\t2\t3\tb\n"


@pytest.mark.parametrize("name", ["a\tb", "a\nb", ""])
def test_a_name_that_would_break_a_line_is_refused(tmp_path, name):
    with pytest.raises(OutputError, match="BED cannot hold"):
        write(tmp_path / "x.bed", PATH, [Given(name, np.zeros(1, np.uint8))])


def test_a_name_longer_than_the_buffer(tmp_path):
    out = write(tmp_path / "x.bed", PATH, [Given("n" * 50_000, np.arange(3, dtype=np.uint8))], memory=1)
    assert [row[0] for row in rows(out)] == ["n" * 50_000] * 3


def test_bedgraph_sums_the_states_of_a_label(tmp_path):
    source = Given("c", posterior(2000), bins=Bins(5, 10, 19_999))
    texts = [f"{a + c:.6f}" for a, _, c in source.values]
    expected = [list(map(str, row[:4])) for row in runs(source, texts)]
    assert rows(write(tmp_path / "x.bedGraph", TRACK, [source], seed=2)) == expected


def test_bedgraph_does_not_bridge_uneven_sites(tmp_path):
    source = Given("c", np.array([[0, 1.0, 0]] * 2), sites=np.array([3, 90]))
    out = write(tmp_path / "x.bg", Content("probabilities", "abc", state="b"), [source])
    assert out.read_text() == "c\t3\t4\t1.000000\nc\t90\t91\t1.000000\n"


@pytest.mark.parametrize("state", [None, "z"])
def test_a_track_needs_a_known_state(tmp_path, state):
    with pytest.raises(OutputError, match="--state: a, b"):
        opened(tmp_path / "x.bw", Content("probabilities", "ab", state=state))


def test_bigwig_holds_the_bedgraph_and_its_summaries(tmp_path):
    reader = pytest.importorskip("pyBigWig")
    sources = [Given("chr2", posterior(150_000), bins=Bins(0, 200, 29_999_950)), Given("none", posterior(0))]
    sources += [Given(f"c{i}", posterior(3, i), sites=np.array([1, 5, 9]) + i) for i in range(300)]
    lines = rows(write(tmp_path / "x.bg", TRACK, sources))
    track = reader.open(str(write(tmp_path / "x.bw", TRACK, sources)))
    assert list(track.chroms().items())[:3] == [("chr2", 29_999_950), ("none", 0), ("c0", 10)]
    found = [(name, *row) for name, size in track.chroms().items() if size for row in track.intervals(name)]
    assert found == [(name, int(start), int(end), np.float32(value)) for name, start, end, value in lines]
    assert track.header()["nLevels"] > 3
    assert track.header()["nBasesCovered"] == 29_999_950 + 900
    for statistic, bins in itertools.product(["mean", "max", "coverage"], [1, 50]):
        zoomed, exact = (track.stats("chr2", type=statistic, nBins=bins, exact=e) for e in (False, True))
        assert zoomed == pytest.approx(exact, abs=0.02)


def test_bigwig_refuses_coordinates_past_32_bits(tmp_path):
    with pytest.raises(OutputError, match="4,294,967,295"):
        write(tmp_path / "x.bw", TRACK, [Given("c", posterior(5), bins=Bins(2**32 - 3, 1))])
