import gzip
import tracemalloc
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

import streamvit as sv
from streamvit.plotting.pieces import Legend, Piece
from streamvit.plotting.profile import Histogram, Profile
from streamvit.plotting.region import FAR, Region, readings

pytest.importorskip("matplotlib")
from matplotlib.image import imread

BED = "chr1\t0\t600\tlow\nchr1\t600\t1000\thigh\nchr2\t0\t1000\tlow\n"
MODEL = sv.HMM(
    [0.5, 0.5, 0],
    [[0.9, 0.05, 0.05], [0.05, 0.9, 0.05], [0.05, 0.05, 0.9]],
    sv.Categorical([[0.9, 0.1], [0.1, 0.9], [0.5, 0.5]]),
    labels=["low", "high", "low"],
    colors={"low": "#ff0000", "high": "#0000ff"},
)
X = np.repeat([0, 1], [600, 400])


def shares(figure):
    """Each lane's label and the share written beside it."""
    axes = figure.axes[0]
    labels, totals = ([text.get_text() for text in a.get_yticklabels()] for a in (axes, axes.child_axes[0]))
    return dict(zip(labels, totals, strict=True))


def written(folder, text, name="x.bed"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


@pytest.mark.parametrize("seed", range(20))
def test_columns_hold_the_means_of_their_bases(seed):
    random = np.random.default_rng(seed)
    stops = np.cumsum(random.integers(1, random.choice([2, 9, 300]), 60))
    starts, lanes, values = np.r_[0, stops[:-1]], random.integers(0, 3, 60), random.random(60)
    histogram = Histogram(int(random.integers(1, 40)))
    for part in np.array_split(np.arange(60), 5):
        histogram.add(starts[part], stops[part], lanes[part], np.zeros(1, int), values[part])
    histogram.extend(stops[-1], 3)
    edges, means, lowest, highest = histogram.columns(stops[-1])
    per_base = np.repeat(np.eye(3)[lanes] * values[:, None], stops - starts, axis=0)
    columns = np.split(per_base, edges[1:-1])
    np.testing.assert_allclose(means, [column.mean(axis=0) for column in columns])
    assert lowest.tolist() == [column.sum(axis=1).min() for column in columns]
    assert highest.tolist() == [column.max() for column in columns]


@pytest.mark.parametrize(
    ("text", "region"),
    [
        ("chr1", Region("chr1")),
        ("chr1:1-2,000,000", Region("chr1", 0, 2_000_000)),
        ("chr1: 1.5M - 2Mb", Region("chr1", 1_499_999, 2_000_000)),
        ("a:b:11", Region("a:b", 10, FAR)),
        ("5-9", Region(None, 4, 9)),
        ("5", Region("5")),
    ],
)
def test_regions(text, region):
    assert readings(text)[-1] == region


def test_a_whole_name_beats_a_range(tmp_path):
    bed = written(tmp_path, "c\t0\t100\ta\nc:1-20\t0\t10\tb\n")
    assert shares(sv.plot(bed, region="c:1-20")) == {"a": "0.00%", "b": "100.0%"}
    assert shares(sv.plot(bed, region="c:1-21")) == {"a": "100.0%", "b": "0.00%"}
    assert "c:1-20:3-5" in sv.plot(bed, region="c:1-20:3-5").axes[0].get_title("left")


@pytest.mark.parametrize(
    "content",
    [
        BED,
        gzip.compress(BED.encode()),
        "\ufeff" + BED.replace("\n", "\r\n").strip(),
        "browser hide all\ntrack name=x\n# a note\n" + BED.replace("chr2", "\n#more\nchr2") + "\n",
        BED.replace("\t", "  "),
    ],
)
def test_bed_as_people_save_it(tmp_path, content):
    bed = written(tmp_path, content)
    assert shares(sv.plot(bed)) == {"high": "20.0%", "low": "80.0%"}
    assert shares(sv.plot(bed, region="chr1:501-700")) == {"high": "50.0%", "low": "50.0%"}


@pytest.mark.parametrize("name", ["x.bed.gz", "x.zarr", "x.h5", "x.npy"])
@pytest.mark.parametrize("call", [sv.decode, sv.posterior])
def test_every_output_can_be_drawn(tmp_path, call, name):
    call(MODEL, X, out=tmp_path / name)
    figure = sv.plot(tmp_path / name, region="401-800", model=MODEL if name == "x.npy" else None)
    assert shares(figure) == {"high": "50.0%", "low": "50.0%"}
    assert len(figure.axes) == 1 + (call is sv.posterior and name != "x.bed.gz")


def test_results_in_memory():
    path, posterior = sv.decode(MODEL, X), sv.posterior(MODEL, X)
    figure = sv.plot(path, posterior=posterior, model=MODEL)
    assert shares(figure) == {"low": "60.0%", "high": "40.0%"}
    lowest_band = figure.axes[1].patches[0].get_data()
    np.testing.assert_allclose(lowest_band.values, posterior.probabilities[:, 1])
    assert shares(sv.plot({"a": path.path, "b": [2] * 1000})) == {"0": "30.0%", "1": "20.0%", "2": "50.0%"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.bedgraph", "c\t0\t2\t0.25\nc\t2\t3\t1\n"),
        ("x.txt", "track type=bedGraph\nc\t0\t2\t0.25\nc\t2\t3\t1\n"),
        ("x.bed", "c\t0\t2\ta\t0.250000\nc\t2\t3\tb\t1.000000\n"),
        ("x.bed", "c\t0\t2\ta\t250\t.\t0\t2\t1,2,3\nc\t2\t3\tb\t1000\t.\t2\t3\t4,5,6\n"),
    ],
)
def test_one_posterior_is_a_curve(tmp_path, name, text):
    assert sv.plot(written(tmp_path, text, name)).axes[-1].patches[-1].get_data().values.tolist() == [
        0.25,
        0.25,
        1,
    ]


@pytest.mark.parametrize("width", [200, 1600])
def test_one_base_in_billions_shows_in_its_colour(tmp_path, width):
    cuts = [(0, 2_345_678_901, "a", "0,0,255"), (2_345_678_901, 2_345_678_902, "b", "255,0,0")]
    cuts.append((2_345_678_902, 9_000_000_000, "a", "0,0,255"))
    bed = written(
        tmp_path, "".join(f"c\t{a}\t{b}\t{label}\t0\t.\t{a}\t{b}\t{rgb}\n" for a, b, label, rgb in cuts)
    )
    sv.plot(bed, tmp_path / "x.png", width=width)
    pixels = imread(tmp_path / "x.png")
    assert pixels.shape[1] == width
    assert (pixels[:, :, :3] == [1, 0, 0]).all(axis=2).any()


def test_users_text_stays_text(tmp_path):
    bed = written(tmp_path, b"$\\bad{$\t0\t5\t$\\x$<script>\n</svg>-->\t0\t5\t\x01--\xff&\n", "$\\y$.bed")
    sv.plot(bed, tmp_path / "x.svg")
    tags = {element.tag.partition("}")[2] for element in ElementTree.parse(tmp_path / "x.svg").iter()}
    assert "path" in tags and "script" not in tags


def test_many_sequences_and_states_keep_few_names():
    figure = sv.plot({f"contig{i}": np.arange(i, i + 30) * 7 for i in range(300)})
    assert 10 < len(figure.axes[0].get_xticks()) <= 70
    assert 10 < len(figure.axes[0].get_yticks()) <= 25


def test_memory_does_not_grow_with_the_result():
    def peak(pieces):
        profile, starts, legend = Profile(Region(), 1000), np.arange(10_000), Legend()
        lanes = np.array([legend.lane(str(t % 3)) for t in starts])
        tracemalloc.start()
        for at in range(pieces):
            profile.add_result(Piece("c", starts + at * 10_000, starts + at * 10_000 + 1, lanes), "x", True)
        result = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    peak(1)
    assert peak(200) < 1.1 * peak(20)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (BED, {"region": "chr3"}, "nothing for the region 'chr3'.*'chr1', 'chr2'"),
        (BED, {"region": "chr1:2000-3000"}, "nothing in the region"),
        (BED, {"region": "chr1:300-200"}, "nothing in the region"),
        (BED, {"width": 10**6}, "width is 1,000,000"),
        (BED, {"posterior": {"chrX": np.ones((5, 2)) / 2}}, "no probabilities"),
        (BED + "chr1\t2000\t3000\tlow\n", {}, "out of order"),
        (BED + "chr2\t2000\tmany\tlow\n", {}, "x.bed, line 4"),
        (BED + "chr2\t2000\t1999\tlow\n", {}, "x.bed, line 4"),
        (">chr1\nACGT\n", {}, "x.bed, line 1"),
        ("\n", {}, "is empty"),
    ],
)
def test_mistakes_leave_no_picture(tmp_path, text, options, message):
    bed = written(tmp_path, text)
    with pytest.raises(sv.StreamvitError, match=message):
        sv.plot(bed, tmp_path / "x.png", **options)
    assert list(tmp_path.iterdir()) == [bed]


@pytest.mark.parametrize("array", [[0, -1], [[0.5, 7.0]], [b"A"], [10**9]])
def test_observations_are_not_results(array):
    with pytest.raises(sv.InputError, match="decode or posterior"):
        sv.plot(array)


@pytest.mark.parametrize("name", ["x.png", "x.svg", "x.PDF"])
def test_a_picture_is_replaced_only_by_force_and_is_reproducible(tmp_path, name):
    bed, picture = written(tmp_path, BED), written(tmp_path, "mine", name)
    with pytest.raises(sv.OutputError, match="already exists"):
        sv.plot(bed, picture)
    assert picture.read_text() == "mine"
    sv.plot(bed, picture, force=True)
    sv.plot(bed, tmp_path / f"again.{name}")
    assert picture.read_bytes() == (tmp_path / f"again.{name}").read_bytes()
    with pytest.raises(sv.OutputError, match="cannot be written"):
        sv.plot(bed, tmp_path / "absent" / name)
