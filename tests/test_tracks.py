"""wig, bedGraph, bigWig and ChromHMM files: what they hold and where it lies."""

import gzip
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from streamvit.errors import InputError
from streamvit.io.opening import open_input
from streamvit.io.source import Bins, ReadOptions
from streamvit.io.tracks import is_track, open_track, stack

NAN = np.nan


def contents(track):
    """name -> (bins or sites, values)"""
    found = {}
    for source in track.sequences():
        values = source.read(0, source.measure())
        found[source.name] = (source.bins or source.positions(0, len(values)).tolist(), values)
    return found


def opened(folder, name, text, **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_track(folder / name, ReadOptions(**options))


def assert_holds(track, **expected):
    found = contents(track)
    assert list(found) == list(expected)
    for name, (place, values) in expected.items():
        assert found[name][0] == place
        assert_array_equal(found[name][1], values)


def write_bigwig(path, sizes, intervals):
    file = pytest.importorskip("pyBigWig").open(str(path), "w")
    file.addHeader(list(sizes.items()))
    names, starts, ends, values = map(list, zip(*intervals, strict=True))
    file.addEntries(names, starts, ends=ends, values=[float(value) for value in values])
    file.close()
    return path


@pytest.mark.parametrize("name", ["GM12878_chr11_binary.txt.gz", "GM12878_6marks_chr11_binary.txt.gz"])
def test_chromhmm_sample(shared, name):
    path = shared / "chromhmm" / name
    expected = np.loadtxt(path, np.int8, skiprows=2)
    options = ReadOptions(chrom_sizes=shared / "chromhmm/hg18.chrom.sizes")
    assert_holds(
        open_track(path, options), chr11=(Bins(0, 200, 134452384), np.where(expected == 2, -1, expected))
    )


@pytest.mark.parametrize(
    "rows",
    ["0\t1\n2\t0\n", "0\t1\r\n2\t0", "0\t1\t\n\n2\t0 \n\n", "0 1\n2 0\n", "0;1\n2;0\n", "0.0\t1.0\n2.0\t0\n"],
)
def test_chromhmm_rows(tmp_path, rows):
    track = opened(tmp_path, "a_binary.txt", "K562\tchr3\nA\tB\n" + rows, bin_size=50)
    assert_holds(track, chr3=(Bins(0, 50), [[0, 1], [-1, 0]]))
    source = next(track.sequences())
    assert (source.columns, source.read(0, 1).dtype) == (("A", "B"), np.int8)


def test_real_wig_files(shared):
    counts = contents(open_track(shared / "tracks/hmmix_counts.wig.gz", ReadOptions()))
    assert {name: (bins, len(x), x.sum()) for name, (bins, x) in counts.items()} == {
        "chr1": (Bins(0, 1000), 50_000, 903 + 31 + 936 + 10 + 96),
        "chr2": (Bins(0, 1000), 50_000, 653 + 60 + 134 + 18 + 1275),
    }
    path = shared / "tracks/fly_rnaseq.wig.gz"
    positions, values = np.loadtxt(path, int, skiprows=3).T
    dense = np.full(positions[-1] - positions[0] + 1, NAN)
    dense[positions - positions[0]] = values
    assert_holds(open_track(path, ReadOptions()), chr2R=(Bins(positions[0] - 1), dense))
    assert_holds(open_track(path, ReadOptions(sites=True)), chr2R=((positions - 1).tolist(), values))


def test_real_bigwig(shared):
    path = shared / "tracks/human_chr16_piece.gc.bw"
    bases = pytest.importorskip("pyBigWig").open(str(path)).values("chr16", 0, 210155)
    assert_holds(open_track(path, ReadOptions()), chr16=(Bins(0, 5, 210155), bases[::5]))
    assert_holds(open_track(path, ReadOptions(bin_size=1)), chr16=(Bins(0, 1, 210155), bases))


WIG = """browser position a:1-100
track type=wiggle_0 name="two blocks"
fixedStep chrom=a start=21 step=10 span=10
1
2.5
# a comment
fixedStep  chrom=a start=61 step=10 span=10
-3e2
fixedStep chrom=a start=71 step=10 span=4
4

fixedStep chrom=b start=6 step=100
7
NA
"""


def test_wig_blocks_gaps_and_short_last_bin(tmp_path):
    assert_holds(
        opened(tmp_path, "x.wig", WIG, bin_size=1),
        a=(Bins(20, 10, 74), [1, 2.5, NAN, NAN, -300, 4]),
        b=(Bins(5, 100), [7, NAN]),
    )
    assert_holds(opened(tmp_path, "x.wig", WIG, sites=True, sequences=("b",)), b=([5, 105], [7, NAN]))


def test_zero_gaps_reach_both_ends_of_the_chromosome(tmp_path):
    (tmp_path / "sizes").write_text("a\t74\nb\t350\n")
    assert_holds(
        opened(tmp_path, "x.wig", WIG, gaps="zero", chrom_sizes=tmp_path / "sizes"),
        a=(Bins(0, 10, 74), [0, 0, 1, 2.5, 0, 0, -300, 4]),
        b=(Bins(5, 100, 350), [7, NAN, 0, 0]),
    )


@pytest.mark.parametrize(
    ("text", "options", "bins", "values"),
    [
        ("variableStep chrom=a span=5\n6 1\n11 2\n21 3\n", {}, Bins(5, 5), [1, 2, NAN, 3]),
        ("variableStep chrom=a span=2\n1 1\n4 2\n", {}, Bins(), [1, 1, NAN, 2, 2]),
        ("variableStep chrom=a\n1 1\n21 2\n", {"bin_size": 10}, Bins(0, 10), [1, NAN, 2]),
        ("a\t0\t10\t1\na\t10\t20\t2\na\t30\t34\t3\n", {}, Bins(0, 10, 34), [1, 2, NAN, 3]),
        (
            "fixedStep chrom=a start=1 step=5 span=5\n1\nvariableStep chrom=a span=5\n11 2\n",
            {},
            Bins(0, 5),
            [1, NAN, 2],
        ),
        ("a 2 4 1\na 4 8 2\na 8 10 3\n", {}, Bins(2), [1, 1, 2, 2, 2, 2, 3, 3]),
        ("track type=bedGraph\na 0 20 1\na 20 25 2\n", {"bin_size": 10}, Bins(0, 10, 25), [1, 1, 2]),
    ],
)
def test_bins(tmp_path, text, options, bins, values):
    assert_holds(opened(tmp_path, "x.txt", text, **options), a=(bins, values))


@given(
    pieces=st.lists(
        st.tuples(st.integers(0, 3), st.integers(1, 4), st.integers(-9, 9)), min_size=1, max_size=30
    ),
    step=st.sampled_from([1, 7, 50_000]),
    gaps=st.sampled_from(["missing", "zero"]),
)
def test_every_format_gives_the_same_bins(tmp_path_factory, pieces, step, gaps):
    folder = tmp_path_factory.mktemp("formats")
    dense, intervals, wig = [], [], ""
    for gap, width, value in pieces:
        dense += [NAN] * gap
        intervals.append(("c", len(dense) * step, (len(dense) + width) * step, value))
        wig += f"fixedStep chrom=c start={len(dense) * step + 1} step={step}\n" + f"{value}\n" * width
        dense += [value] * width
    size, first = len(dense) * step, 0 if gaps == "zero" else pieces[0][0]
    (folder / "sizes").write_text(f"c {size}")
    (folder / "x.wig.gz").write_bytes(gzip.compress(wig.encode()))
    (folder / "x.bg").write_text("".join("\t".join(map(str, row)) + "\n" for row in intervals))
    write_bigwig(folder / "x.bw", {"c": size}, intervals)
    expected = np.nan_to_num(dense) if gaps == "zero" else dense[first:]
    for name in ("x.wig.gz", "x.bg", "x.bw"):
        options = ReadOptions(bin_size=step, gaps=gaps, chrom_sizes=folder / "sizes")
        assert_holds(open_track(folder / name, options), c=(Bins(first * step, step, size), expected))


@pytest.mark.parametrize("name", ["1", "chr", "sequence"])
def test_chromosomes_named_like_numbers_or_headers(tmp_path, name):
    text = "".join(f"{name}\t{start}\t{start + 5}\t7\n" for start in range(0, 20, 5))
    assert_holds(opened(tmp_path, "x.txt", text), **{name: (Bins(0, 5), [7] * 4)})


def test_each_chromosome_has_its_own_kind_of_wig_block(tmp_path):
    text = "fixedStep chrom=a start=1 step=5\n1\n2\nvariableStep chrom=b span=5\n6 3\n16 4\n"
    assert_holds(opened(tmp_path, "x.wig", text), a=(Bins(0, 5), [1, 2]), b=(Bins(5, 5), [3, NAN, 4]))


def test_merged_bins_are_recognised_and_a_late_misfit_is_refused(tmp_path):
    edges = np.cumsum(np.tile([50, 150], 6000))
    text = "".join(f"a\t{start}\t{end}\t1\n" for start, end in zip([0, *edges], edges, strict=False))
    assert_holds(opened(tmp_path, "x.bg", text), a=(Bins(0, 50), np.ones(24_000)))
    with pytest.raises(InputError, match=r"line 12,001: .*bins of 50 .*--bin-size"):
        contents(opened(tmp_path, "x.bg", text + "a\t1200010\t1200050\t1\n"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.bg", "a 0 10 1\na 5 20 1\n", "line 2: .*overlap"),
        ("x.bg", "a 10 20 1\n\na 0 10 1\n", "line 3: .*unsorted"),
        ("x.bg", "a 0 10 1\nb 0 10 1\na 10 20 1\n", "line 3: 'a' comes back"),
        ("x.bg", "a 0 10 1\na 10 10 1\n", "line 2: .*is empty"),
        ("x.bg", "a 0 10 1\na 10 20.5 1\n", "line 2: '20.5' is not a coordinate"),
        ("x.bg", "a 0 10 1\na 10 20 1\na 20 30 1\na 30 40\n", "line 4: .*does not have 4 cells"),
        ("x.bg", "a 0 10\n", "line 1: .*too few columns"),
        ("x.bg", "track type=bedGraph\n", "no observations"),
        ("x.bg", "a 0 10 1\n".encode("utf-16"), "not UTF-8"),
        ("x.wig", "fixedStep chrom=a start=0 step=1\n1\n", "line 1: 'start=0' .*counts from 1"),
        ("x.wig", "fixedStep chrom=a step=1\n1\n", "line 1: .*no start="),
        ("x.wig", "fixedStep chrom=a start=1 stpe=5\n1\n", "line 1: 'stpe=5' is not a setting"),
        ("x.wig", "1\nfixedStep chrom=a start=1\n1\n", "line 1: .*before any"),
        ("x.wig", "fixedStep chrom=a start=1\n1\n1 2\n", "line 3: .*not one value"),
        ("x.wig", "fixedStep chrom=a start=1\n1\n1x\n", "line 3: '1x' is not a number"),
        ("x.wig", "fixedStep chrom=a start=1 step=5 span=9\n1\n1\n", "line 3: .*overlap"),
        (
            "x.wig",
            "fixedStep chrom=a start=1 step=5\n1\nfixedStep chrom=a start=9 step=5\n1\n",
            "line 4: .*not fit",
        ),
        ("x.wig", "variableStep chrom=a\n5 1\n5 2\n", "line 3: .*overlap"),
        ("x_binary.txt", "c\tchr1\nA\tB\n0\t1\n0\t3\n", "line 4: .*not 0"),
        ("x_binary.txt", "c\tchr1\nA\tB\n0\t1\n0\n1\n", "line 4: .*2 values"),
        ("x.csv", "1," * 700_000, "line 1: .*longer than"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_faults_name_their_line(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        contents(opened(tmp_path, name, text))


def test_intervals_narrower_than_the_bins_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 1: a:0-5 .*bins of 10"):
        contents(opened(tmp_path, "x.bg", "a 0 5 1\na 10 20 2\n", bin_size=10))


@pytest.mark.parametrize(("sizes", "message"), [("a 40\nb 900", "bin at 70"), ("a 74", "no length for 'b'")])
def test_sizes_of_another_genome_are_refused(tmp_path, sizes, message):
    (tmp_path / "sizes").write_text(sizes)
    with pytest.raises(InputError, match=message):
        contents(opened(tmp_path, "x.wig", WIG, chrom_sizes=tmp_path / "sizes"))


@pytest.mark.parametrize("kept", [0.001, 0.3, 0.7, 0.999])
def test_cut_bigwig_is_refused(tmp_path, kept):
    whole = write_bigwig(
        tmp_path / "x.bw", {"a": 9000}, [("a", i, i + 1, i) for i in range(9000)]
    ).read_bytes()
    with pytest.raises(InputError, match="not a whole bigWig"):
        contents(opened(tmp_path, "cut.bw", whole[: int(len(whole) * kept)]))


def test_recognition():
    assert (
        is_track("x.CSV.gz", b";a;b") and is_track("-", b"fixedStep") and is_track("x", b"\x26\xfc\x8f\x88\0")
    )
    assert not is_track("x.txt", b"\n>chr1\nACGT") and not is_track("x", b"\x93NUMPY\x01\0")


def test_lookup_by_name(tmp_path):
    (tmp_path / "x.wig").write_text(WIG)
    track = open_input(tmp_path / "x.wig")
    b, a = track["b"], track["a"]
    assert list(track) == ["a", "b"]
    assert (a.read(0, 2).tolist(), b.read(0, 1).tolist()) == ([1, 2.5], [7])


def test_stack_pairs_by_name_and_aligns_by_coordinates(tmp_path):
    other = "fixedStep chrom=b start=106 step=100\n8\n9\nfixedStep chrom=a start=11 step=10\n5\n6\n"
    both = stack([opened(tmp_path, "x.wig", WIG), opened(tmp_path, "y.wig", other)])
    a = np.array([[NAN, 1, 2.5, NAN, NAN, -300, 4], [5, 6, *[NAN] * 5]]).T
    assert_holds(both, a=(Bins(10, 10, 74), a), b=(Bins(5, 100), [[7, NAN], [NAN, 8], [NAN, 9]]))
    sequences = both.sequences()
    source = next(sequences)
    for start, stop in [(0, 1), (1, 4), (5, 7)]:
        assert_array_equal(
            pickle.loads(pickle.dumps(source.portable(start, stop))).read(start, stop), a[start:stop]
        )
        source.release(stop)


def test_lone_tables_stack_whatever_their_names(tmp_path):
    both = stack([opened(tmp_path, "x.csv", "n\n1\n2\n"), opened(tmp_path, "y.csv", "m,t\n3,4\n5,6\n")])
    assert_holds(both, x=(Bins(), [[1, 3, 4], [2, 5, 6]]))
    assert both.bare and next(both.sequences()).columns == ("n", "m", "t")


@pytest.mark.parametrize(
    ("other", "sites", "message"),
    [
        ("fixedStep chrom=a start=1 step=5\n1\n", False, "bins of 10 from base 1 .*bins of 5"),
        ("fixedStep chrom=a start=3 step=10\n1\n", False, "from base 3"),
        ("fixedStep chrom=c start=1 step=10\n1\n", False, r"x.wig has a sequence 'a', and .*y.wig has none"),
        (
            "fixedStep chrom=a start=1 step=10\n1\nfixedStep chrom=c start=1\n1\n",
            False,
            "y.wig has a sequence 'c'",
        ),
        ("variableStep chrom=a\n1 1\n5 1\n", True, "y.wig has a site at base 5"),
    ],
)
def test_stack_refuses_tracks_that_differ(tmp_path, other, sites, message):
    texts = {"x.wig": "fixedStep chrom=a start=1 step=10\n1\n2\n", "y.wig": other}
    with pytest.raises(InputError, match=message):
        contents(stack([opened(tmp_path, name, text, sites=sites) for name, text in texts.items()]))


def _write(path, n):
    rows = {
        ".wig": lambda: "fixedStep chrom=a start=1\n" + "1.25000\n" * n,
        ".txt": lambda: "c\ta\nA\tB\tC\tD\n" + "0\t1\t2\t0\n" * n,
        ".csv": lambda: "x,y\n" + "1.5,NA\n" * n,
        ".bg": lambda: "".join(f"a\t{i}\t{i + 1}\t1\n" for i in range(0, 2 * n, 2)),
    }
    if path.suffix == ".bw":
        return write_bigwig(path, {"a": 10 * n}, [("a", i, i + 999, 1) for i in range(0, 10 * n, 1000)])
    path.write_text(rows[path.suffix]())
    return path


@pytest.mark.parametrize("suffix", [".wig", ".txt", ".csv", ".bg", ".bw"])
def test_memory_is_flat_at_ten_times_the_input(tmp_path, suffix):
    def peak(n):
        path = _write(tmp_path / f"{n}{suffix}", n)
        tracemalloc.start()
        for source in open_track(path, ReadOptions()).sequences():
            done = 0
            while len(block := source.read(done, done + 10_000)):
                done += len(block)
                source.release(done)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert done >= n
        return most

    peak(100)
    assert peak(1_200_000) < 1.15 * peak(120_000)
