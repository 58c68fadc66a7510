"""Stores, .npy, FASTA and tables, read back by the plain libraries."""

import gzip
import subprocess
import sys

import h5py
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from sink_driver import Given, files_of, write

from streamvit.errors import InputError, OutputError
from streamvit.io import layout
from streamvit.io.sinks import Content, make_sink, output_format, stored_array, zarr_format
from streamvit.io.source import Bins

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
stores = pytest.mark.parametrize("name", ["x.zarr", "x.h5"])
OBSERVATIONS = Content("observations")
PATH = Content("path", ["a", "b", "c"], ["x", "x", "y"], [(1, 2, 3)] * 3)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(zarr_format, "CHUNK_SIZE", 512)


def read(out):
    return zarr.open(out, mode="r") if out.suffix == ".zarr" else h5py.File(out)


@stores
def test_paths_keep_their_order_and_attributes(tmp_path, name):
    long = np.repeat(np.arange(3, dtype=np.uint8), 3_000_001)
    sources = [Given("chr9", long, bins=Bins(5, 200, 2**33)), Given("chr1", long[:0])]
    root = read(write(tmp_path / name, PATH, sources))
    assert list(layout.listed_sequences(root.attrs, name)) == ["chr9", "chr1"]
    assert root.attrs["log_prob"] == -1.5 * len(long)
    assert root["chr9"].dtype == np.uint8 and np.array_equal(root["chr9"][:], long)
    assert root["chr1"].shape == (0,)
    assert layout.describe(root["chr9"].attrs, name) == layout.Description(
        "path",
        Bins(5, 200, 2**33),
        None,
        None,
        ("a", "b", "c"),
        ("x", "x", "y"),
        ((1, 2, 3),) * 3,
        -13500004.5,
    )


@pytest.mark.parametrize("name", ["x.zarr", "x.h5", "x.npy"])
@pytest.mark.parametrize("dtype", ["S1", "?", "i1", ">i4", "u8", "f2", "f8"])
@pytest.mark.parametrize("shape", [(0,), (1,), (1024,), (301, 3)])
def test_observations_come_back_as_they_were(tmp_path, small_chunks, name, dtype, shape):
    values = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    stored = stored_array(write(tmp_path / name, Content("observations", bare=True), [Given("x", values)]))
    assert stored.dtype == values.dtype.newbyteorder("=")
    assert np.array_equal(stored[:], values)


@stores
def test_sites_and_columns_are_kept(tmp_path, small_chunks, name):
    values, sites = np.arange(400.0).reshape(200, 2), np.arange(200) ** 5
    sources = [Given(name, values, sites, columns=("hits", "of")) for name in ("a/b", "c")]
    root = read(write(tmp_path / name, OBSERVATIONS, sources, seed=0))
    for key in layout.listed_sequences(root.attrs, name).values():
        description = layout.describe(root[key].attrs, name)
        assert (description.bins, description.columns) == (None, ("hits", "of"))
        assert np.array_equal(root[description.sites][:], sites)


def test_a_bare_zarr_keeps_its_sites_inside(tmp_path):
    source = Given("x", np.ones((2, 3)) / 3, np.array([4, 9]))
    out = write(tmp_path / "x.zarr", Content("probabilities", "abc", bare=True), [source])
    array = stored_array(out)
    assert array.dtype == np.float32 and array.attrs["log_prob"] == -3
    assert zarr.open_array(out / array.attrs["sites"])[:].tolist() == [4, 9]


@stores
def test_any_name_is_kept_and_stays_inside(tmp_path, name):
    names = [
        "a/b",
        "..",
        ".",
        "../up",
        "zarr.json",
        "",
        "%",
        "%sites",
        "a%2Fb",
        "__x",
        "a\\b",
        "\0",
        "\udcff",
    ]
    names += ["é" * 300, "é" * 301, "chr1|x y"]
    sources = [Given(name, np.array([i])) for i, name in enumerate(names)]
    root = read(write(tmp_path / name, OBSERVATIONS, sources))
    keys = layout.listed_sequences(root.attrs, name)
    assert list(keys) == names and sorted(root) == sorted(keys.values())
    assert [root[key][0] for key in keys.values()] == list(range(len(names)))
    assert keys["chr1|x y"] == "chr1|x y"
    assert {path.name for path in tmp_path.iterdir()} == {name, name + ".work"}


@given(st.text(st.sampled_from("a./\\%_2F\n\0é~")))
def test_escaping_is_reversible(name):
    assert layout.unescape(layout.escape(name)) == name
    assert layout.escape(name).strip(".") and "/" not in layout.escape(name)


def test_a_newer_store_or_a_damaged_attribute_is_refused():
    with pytest.raises(InputError, match=r"format 2.*\nUpgrade"):
        layout.describe({"streamvit_format": 2}, "x.zarr")
    for attributes in ({"bin_step": 0}, {"bin_first": "x"}, {"sites": "%sites/../../y"}):
        with pytest.raises(InputError, match="damaged"):
            layout.describe({"streamvit_format": 1, **attributes}, "x.zarr")


@pytest.mark.parametrize("k", [256, 257])
@pytest.mark.parametrize("n", [1, 7, 133, 512, 1031])
def test_compressed_paths_of_any_length_come_back(tmp_path, small_chunks, k, n):
    path, content = np.arange(n) // 9 * 37 % k, Content("path", list(map(str, range(k))), bare=True)
    array = stored_array(write(tmp_path / "x.zarr", content, [Given("x", path)]))
    assert array.dtype == (np.uint8 if k == 256 else np.uint16) and np.array_equal(array[:], path)


@stores
def test_many_states(tmp_path, name):
    content = Content("path", [f"state{i}" for i in range(20_000)], bare=True)
    array = stored_array(write(tmp_path / name, content, [Given("x", np.array([19_999], np.uint16))]))
    assert array[0] == 19_999 and array.attrs["states"][-1] == "state19999"


def test_zarr_chunks_are_all_there_small_when_short_and_checksummed(tmp_path, small_chunks):
    sources = [Given("long", np.zeros(1025, np.uint8)), Given("short", np.zeros(3, np.uint8))]
    out = write(tmp_path / "x.zarr", OBSERVATIONS, sources)
    sizes = {name: len(data) for name, data in files_of(out).items() if "/c." in name}
    assert sizes == {"long/c.0": 516, "long/c.1": 516, "long/c.2": 516, "short/c.0": 7}
    (out / "short/c.0").write_bytes(b"\1" + (out / "short/c.0").read_bytes()[1:])
    with pytest.raises(ValueError, match="checksum"):
        read(out)["short"][:]


def test_writing_zarr_does_not_import_it():
    script = "import sys, numcodecs.blosc, streamvit.io.sinks.zarr; sys.exit('zarr' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("n", [0, 59, 60, 61, 40_020])
def test_fasta_has_lines_of_sixty(tmp_path, n):
    letters = np.random.default_rng(n).choice(np.array(list("ACGTn"), "S1"), n)
    out = write(tmp_path / "x.fa.gz", OBSERVATIONS, [Given("a", letters), Given("b", letters)], n, memory=1)
    lines = b"".join(letters[i : i + 60].tobytes() + b"\n" for i in range(0, n, 60))
    assert gzip.decompress(out.read_bytes()) == b">a\n" + lines + b">b\n" + lines


@pytest.mark.parametrize(
    ("name", "values", "columns", "text"),
    [
        ("x.csv", [[0.1, np.nan], [1e-300, 2]], ("a,b", "c"), '"a,b",c\n0.1,nan\n1e-300,2.0\n'),
        ("x.tsv", [[True, False]], None, "value1\tvalue2\n1\t0\n"),
        ("x.csv", [b"A", b"C"], None, "value\nA\nC\n"),
        ("x.csv", ["rain", "sun"], None, "value\nrain\nsun\n"),
    ],
)
def test_tables(tmp_path, name, values, columns, text):
    source = Given("x", np.array(values), columns=columns)
    assert write(tmp_path / name, OBSERVATIONS, [source], seed=3).read_text() == text


ONE, LETTER = np.ones(1), np.array([b"A"])


@pytest.mark.parametrize(
    ("name", "sources", "message"),
    [
        ("x.npy", [Given("a", ONE), Given("b", ONE)], "holds one sequence.*'b'.*\n.*--sequence"),
        ("x.csv", [Given("a", ONE), Given("b", ONE)], "holds one sequence"),
        ("x.npy", [], "no sequence"),
        ("x.npy", [Given("a", ONE, bins=Bins(0, 200))], "lose the coordinates"),
        ("x.zarr", [Given("a", ONE), Given("a", ONE)], "two sequences are named 'a'"),
        ("x.h5", [Given("a", np.array([None]))], "dtype object"),
        ("x.fa", [Given("a", ONE)], "not letters"),
        ("x.fa", [Given("a b", LETTER)], "white space"),
        ("x.fa", [Given("a", np.array([b"A", b">"]))], "would not be read back"),
        ("x.bed", [], "cannot hold observations.*\n.*zarr"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, sources, message):
    with pytest.raises(OutputError, match=message):
        write(tmp_path / name, OBSERVATIONS, sources)


def test_the_name_picks_the_format(tmp_path):
    assert [output_format(out) for out in (None, "A.BED.GZ", "a.zarr/", "a.bigWig")] == [
        "bed", "bed", "zarr", "bigwig"
    ]  # fmt: skip
    with pytest.raises(OutputError, match=r"End it in \.bed, "):
        make_sink(tmp_path / "x.txt", PATH, tmp_path, 1 << 20)
