"""CSV and TSV tables, as programs write them and as spreadsheets save them."""

import os
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from test_tracks import NAN, assert_holds, contents, opened

from streamvit.errors import InputError
from streamvit.io.source import Bins, ReadOptions
from streamvit.io.tracks import open_track

CLEAN = "a,b\n1.5,2\nNA,-0.25\n3,1000\n"
SAVED = {
    "clean": CLEAN,
    "no header": "1.5,2\nNA,-0.25\n3,1000",
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "  a     b\n1.5     2\n NA -0.25\n  3  1000\n",
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": "a;b\n1,5;2\n;-0,25\n3;1000\n",
    "quoted decimal commas": 'a,b\n"1,5",2\n,"-0,25"\n3,1000\n',
    "thousands": 'a,b\n1.5,2\n#N/A,\N{MINUS SIGN}0.25\n3,"1,000.00"\n',
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Depth in 2024\n\n" + CLEAN,
    "padded title": "Depth;\n;\n" + CLEAN.replace(",", ";"),
    "title with a number": "Run,12\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# made by us\n" + CLEAN.replace("\n3", "\n# next\n\n3"),
    "quotes": '"a","b"\n"1.5","2"\n"","-0.25"\n"3","1000"\n',
    "padding": "a, b\n1.5 , 2\nNaN, -0.25\n3, 1e3 \n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing empty rows": CLEAN + ",\n,\n\n",
    "pandas index": ",a,b\n0,1.5,2\n1,,-0.25\n2,3,1000\n",
    "pandas without names": ",0,1\n0,1.5,2\n1,,-0.25\n2,3,1000\n",
    "R row names": '"a" "b"\n"1" 1.5 2\n"2" NA -0.25\n"3" 3 1000\n',
    "notes": 'day,a,b,note\n2024-01-01,1.5,2,"wet, ""cold"""\n2024-01-02,NA,-0.25,\n2024-01-03,3,1000,dry\n',
}


@pytest.mark.parametrize("how", SAVED)
def test_saved_tables_give_the_clean_result(tmp_path, how):
    assert_holds(opened(tmp_path, "x.csv", SAVED[how]), x=(Bins(), [[1.5, 2], [NAN, -0.25], [3, 1000]]))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1\n2\n\n", [1, 2]),
        ("Title\n\ndepth\n1\nNA\n2\n", [1, NAN, 2]),
        ("depth\n1,5\n2\n0,25\n", [1.5, 2, 0.25]),
        ('depth\n""\n1\n""\n2\n', [NAN, 1, NAN, 2]),
        ("kind,a\nstart,1\nend,2\nrest,3\nrest,4\n", [1, 2, 3, 4]),
        ("position\n1\n2\n", [1, 2]),
        ("a,b\n,\n1,2\n,\n3,4\n", [[NAN, NAN], [1, 2], [NAN, NAN], [3, 4]]),
    ],
)
def test_no_row_moves(tmp_path, text, values):
    assert_holds(opened(tmp_path, "x.csv", text), x=(Bins(), values))


@given(
    st.lists(st.floats(allow_nan=False), min_size=1),
    st.sampled_from(["{!r}", "{:.3f}", "{:.15g}", "{:.18e}"]),
)
def test_floats_are_correctly_rounded(tmp_path_factory, values, style):
    cells = [cell for cell in map(style.format, [*values, 0.5]) if len(cell) <= 64]
    track = opened(tmp_path_factory.mktemp("floats"), "x.csv", "\n".join(cells))
    assert contents(track)["x"][1].tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_a_long_table_keeps_every_row(tmp_path):
    values = np.random.default_rng(0).normal(size=(40_000, 3)) * [1, 1e3, 1e-9]
    values[::7, 1] = NAN
    np.savetxt(tmp_path / "x.tsv.gz", values, ["%.17g", "%.4f", "%.18e"], "\t", header="a\tb\tc")
    expected = np.loadtxt(tmp_path / "x.tsv.gz")
    assert_holds(
        open_track(tmp_path / "x.tsv.gz", ReadOptions(columns=("c", "2"))), x=(Bins(), expected[:, [2, 1]])
    )


@pytest.mark.parametrize(
    "text",
    [
        "chrom,pos,methylated,total\n1,3,4,5\n1,6,0,2\nX,1,1,1\n",
        "##source=us\n#CHROM\tPOS\tREF\tm\tt\n1\t3\tA\t4\t5\n1\t6\tC\t0\t2\nX\t1\tG\t1\t1\n",
        "m;t;Chromosome;Start;End\n4;5;1;2;3\n;;;;\n0;2;1;5;6\n1;1;X;0;1\n",
        "chr,start,end,m,t\n1,3,3,4,5\n1,6,6,0,2\nX,1,1,1,1\n",
    ],
)
def test_sites(tmp_path, text):
    sites = {"1": ([2, 5], [[4, 5], [0, 2]]), "X": ([0], [[1, 1]])}
    assert_holds(opened(tmp_path, "x.csv", text, sites=True), **sites)
    bases = {"1": (Bins(2), [[4, 5], [NAN, NAN], [NAN, NAN], [0, 2]]), "X": (Bins(), [[1, 1]])}
    assert_holds(opened(tmp_path, "x.csv", text), **bases)


def test_bins_counted_from_one(tmp_path):
    track = opened(tmp_path, "x.csv", "chr,start,end,reads\na,1,1000,5\na,1001,2000,6\na,2001,2500,7\n")
    assert_holds(track, a=(Bins(0, 1000, 2500), [5, 6, 7]))


def test_depth_without_a_header(tmp_path):
    assert_holds(opened(tmp_path, "x.txt", "a\t4\t9\na\t5\t8\na\t7\t9\n"), a=(Bins(3), [9, 8, NAN, 9]))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("light rain\nsun\nNA\nlight rain\n", {}),
        ("Weather\nlight rain\nsun\nNA\nlight rain\n", {"columns": ("weather",)}),
        ("Weather\nlight rain\nsun\nNA\nlight rain\n", {"words": ("sun", "light rain")}),
        ("day,sky\n1,light rain\n2,sun\n3,\n4,light rain\n", {"words": ("sun", "light rain")}),
    ],
)
def test_words(tmp_path, text, options):
    assert_holds(
        opened(tmp_path, "x.csv", text, **options), x=(Bins(), [b"light rain", b"sun", b"", b"light rain"])
    )


def test_letters_under_a_header(tmp_path):
    assert_holds(opened(tmp_path, "x.csv", "base\nA\nC\n"), x=(Bins(), [b"A", b"C"]))


def test_words_that_look_like_numbers(tmp_path):
    assert_holds(opened(tmp_path, "x.csv", "roll\n6\n1\n", words=tuple("123456")), x=(Bins(), [b"6", b"1"]))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a\n1\n\n2\n", {}, "line 3: a blank line"),
        ("a\n\n1\n2\n", {}, "line 2: a blank line"),
        ("a\tb\n1,234\t2\n5\t3\n", {}, "line 2: '1,234' could have a decimal mark or a thousands"),
        ("a;b\n1,5;2\n1.234;3\n", {}, "line 3: '1.234' could have"),
        ("1,2x\n3,4\n5,6\n7,8\n", {}, "line 1: '2x' is not a number"),
        ("a,b\n1\n3,4\n5,6\n7,8\n", {}, "line 2: .*2 cells"),
        ("a,b\n1,2\n3,4\n5,6\n7,8\nTotal,20\n", {}, "line 6: 'Total' is not a number"),
        ("a,b\n1,2\n3,4\n5,6\n7,8,9\n1,2\n", {}, "line 5: .*2 cells"),
        ("a,b\n-,-\n3,4\n5,6\n", {}, "line 2: '-' is not a number"),
        ("a\n#DIV/0!\n3\n5\n", {}, "line 2: '#DIV/0!' is not a number"),
        ("chr,pos,x\na,1,2\na,2,2\nTotal,3,4\n", {}, "line 4: .*row of totals"),
        ("a,b\n1,12%\n3,4%\n", {}, "line 2: '12%' is not a number"),
        ('a,b\n1,2\n3,4\n5,"6\n', {}, "line 4: .*quote open"),
        ("chrom,pos,x\na,1,1\n,2,1\n", {}, "line 3: .*no chromosome"),
        ("chrom,pos,x\na,1,1\na,,1\n", {}, "line 3: '' is not a coordinate"),
        ("sky\nsun\nrain\n", {}, "line 1: 'sky' could be a header"),
        (CLEAN, {"columns": ("c",)}, r"no column 'c'.*1 \('a'\), 2 \('b'\)"),
        ("chr;start;end;x\na;0;1.000;5\n", {}, "line 2: .*could be in thousands"),
        ("chrom,pos\na,1\n", {}, "only coordinates"),
    ],
)
def test_doubts_name_their_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        contents(opened(tmp_path, "x.csv", text, **options))


def test_numbers_on_a_live_pipe_come_as_they_are_written():
    reading, writing = os.pipe()
    with open(writing, "wb", buffering=0) as pipe, open(reading):
        pipe.write(b"depth\n" + b"1.5\n" * 9)
        source = next(open_track(f"/dev/fd/{reading}", ReadOptions()).sequences())
        assert source.read(0, 9).tolist() == [1.5] * 9
        pipe.write(b"2\n3")
        assert source.read(9, 10).tolist() == [2]
    assert source.read(10, 99).tolist() == [3]


def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(tmp_path / "x")
    threading.Thread(target=(tmp_path / "x").write_text, args=(CLEAN,), daemon=True).start()
    track = open_track(tmp_path / "x", ReadOptions())
    assert track.fingerprint() is None
    assert_array_equal(contents(track)["x"][1][2], [3, 1000])
    with pytest.raises(InputError, match="only once"):
        contents(track)
