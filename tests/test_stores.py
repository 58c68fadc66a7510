import os
import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from zarr import codecs

from streamvit.errors import InputError
from streamvit.io import layout
from streamvit.io.opening import as_source, open_input
from streamvit.io.source import Bins, ReadOptions

N = 100_003
CHUNK = 40_000


def zarr_writer(**options):
    def write(folder, data, chunks):
        settings = {"chunks": chunks, "fill_value": 7, **options}
        if "shards" in settings:
            settings["shards"] = {"shape": tuple(2 * n for n in chunks), "index_location": options["shards"]}
        zarr.create_array(folder / "x.zarr", data=data, **settings)
        return folder / "x.zarr"

    return write


def hdf5_writer(chunked=True, userblock=None, **options):
    def write(folder, data, chunks):
        with h5py.File(folder / "x.H5", "w", userblock_size=userblock) as file:
            stored = file.create_dataset(
                "x", data.shape, data.dtype, chunks=chunks if chunked else None, fillvalue=7, **options
            )
            stored[:CHUNK], stored[2 * CHUNK :] = data[:CHUNK], data[2 * CHUNK :]
        return folder / "x.H5"

    return write


def npy_writer(order):
    def write(folder, data, chunks):
        np.save(folder / "x.npy", np.asarray(data, order=order))
        return folder / "x.npy"

    return write


WRITERS = {
    "npy": npy_writer("C"),
    "npy by columns": npy_writer("F"),
    "zarr raw": zarr_writer(compressors=None),
    "zarr big-endian": zarr_writer(compressors=None, serializer=codecs.BytesCodec(endian="big")),
    "zarr zstd": zarr_writer(),
    "zarr gzip crc": zarr_writer(compressors=[codecs.GzipCodec(level=1), codecs.Crc32cCodec()]),
    "zarr blosc": zarr_writer(compressors=codecs.BloscCodec(cname="lz4")),
    "zarr shards": zarr_writer(shards="end"),
    "zarr raw shards": zarr_writer(shards="start", compressors=None),
    "zarr 2": zarr_writer(zarr_format=2, compressors=numcodecs.Blosc()),
    "zarr 2 raw": zarr_writer(
        zarr_format=2, compressors=None, chunk_key_encoding={"name": "v2", "separator": "/"}
    ),
    "zarr 2 lz4": zarr_writer(zarr_format=2, compressors=numcodecs.LZ4(), order="F"),
    "hdf5": hdf5_writer(chunked=False),
    "hdf5 user block": hdf5_writer(chunked=False, userblock=512),
    "hdf5 chunks": hdf5_writer(),
    "hdf5 chunks user block": hdf5_writer(userblock=512),
    "hdf5 gzip": hdf5_writer(compression=1, shuffle=True),
    "hdf5 lzf": hdf5_writer(compression="lzf", fletcher32=True),
}


def observations(dtype="u1", columns=()):
    data = np.random.default_rng(1).integers(0, 4, (N, *columns)).astype(dtype)
    data[CHUNK : 2 * CHUNK] = 7  # the fill value, so that the chunk is left out
    return data


def assert_serves(source, data):
    assert len(source) == len(data)
    for start, stop in [(0, N + 5), (CHUNK - 1, 2 * CHUNK + 1), (5, CHUNK), (N - 1, N), (N, N + 9), (3, 3)]:
        sent = pickle.loads(pickle.dumps(source.portable(start, stop)))
        for block in (source.read(start, stop), sent.read(start, stop)):
            np.testing.assert_array_equal(block, data[start:stop])
            assert block.dtype == data.dtype.newbyteorder("=")
            assert block.flags.c_contiguous and block.flags.aligned


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("dtype", "columns", "across"),
    [("u1", (), ()), (">i8", (1,), (1,)), ("<f4", (3,), (2,)), (">u2", (3,), (3,))],
)
def test_stores_of_other_programs(tmp_path, writer, dtype, columns, across):
    data = observations(dtype, columns)
    [source] = open_input(WRITERS[writer](tmp_path, data, (CHUNK, *across))).sequences()
    assert source.name == "x"
    assert_serves(source, data[:, 0] if columns == (1,) else data)


def test_open_arrays_of_other_libraries(tmp_path):
    import dask.array

    data = observations("i8", (8,))
    assert_serves(as_source(zarr.open(WRITERS["zarr zstd"](tmp_path, data, (CHUNK, 8)))), data)
    assert_serves(as_source(zarr.create_array({}, data=data)), data)
    assert_serves(as_source(dask.array.from_array(data, ((7, 70_000, 0, N - 70_007), (5, 3)))), data)
    with h5py.File(WRITERS["hdf5 gzip"](tmp_path, data, (CHUNK, 8)), "r") as file:
        assert_serves(as_source(file["x"]), data)
    with h5py.File(tmp_path / "x.H5", "r+") as file:
        before = as_source(file["x"]).fingerprint()
        file["x"][9, 0] = data[9, 0] = 99  # not flushed
        assert_serves(as_source(dataset := file["x"]), data)
        assert as_source(dataset).fingerprint() != before
    with pytest.raises(InputError, match="closed"):
        as_source(dataset)


def test_open_arrays_name_their_files_so_that_no_output_replaces_them(tmp_path):
    openers = {
        "npy": lambda path: np.load(path, "r"),
        "zarr raw": zarr.open,
        "hdf5": lambda path: h5py.File(path)["x"],
    }
    for writer, opener in openers.items():
        path = WRITERS[writer](tmp_path, observations(), (CHUNK,))
        assert as_source(opener(path), lengths=[N]).origin == str(path)


def test_an_hdf5_plugin_is_loaded(tmp_path):
    plugin = pytest.importorskip("hdf5plugin")
    path = hdf5_writer(**plugin.Zstd())(tmp_path, observations(), (CHUNK,))
    assert_serves(open_input(path)["x"], observations())


def test_threads_compute_each_chunk_once():
    import dask.array

    computed = []
    lazy = dask.array.arange(2_000_000, chunks=600_000)
    source = as_source(lazy.map_blocks(lambda x: computed.append(x[0]) or x, meta=np.empty(0, int)))
    with ThreadPoolExecutor(3) as pool:
        blocks = list(pool.map(lambda start: source.read(start, start + 70_000), range(0, 2_000_000, 70_000)))
    np.testing.assert_array_equal(np.concatenate(blocks), np.arange(2_000_000))
    assert sorted(computed) == [0, 600_000, 1_200_000, 1_800_000]


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize("kind", ["zarr 2", "zarr 3", "hdf5"])
def test_groups_are_in_natural_order(tmp_path, kind):
    names, path = ["chr10", "chr2", "extra/chr1", "chrX"], tmp_path / "genome"
    root = h5py.File(path, "w") if kind == "hdf5" else zarr.open_group(path, zarr_format=int(kind[-1]))
    for name in names:
        root[name] = np.frombuffer(name.encode(), "S1")
    if kind == "hdf5":
        root["extra/loop"] = root["/"]
        root.close()
    found = [(source.name, source[:].tobytes().decode()) for source in open_input(path).sequences()]
    assert found == [(name, name) for name in ["chr2", "chr10", "chrX", "extra/chr1"]]
    chosen = open_input(path, ReadOptions(sequences=("chrX",), bin_size=50))
    assert [source.bins for source in chosen.sequences()] == [Bins(0, 50)]
    with pytest.raises(InputError, match="no sequence named 'chr1'"):
        list(open_input(path, ReadOptions(sequences=("chr1",))).sequences())
    with pytest.raises(InputError, match="4 sequences"):
        as_source(path)


def test_our_stores_keep_order_and_sites_and_have_every_chunk(tmp_path):
    root = zarr.open_group(tmp_path / "x.zarr", attributes=layout.root_attributes(["z", "a/b"], False))
    ours = {layout.VERSION_KEY: layout.VERSION}
    root.create_array("z", data=np.arange(1, 5), chunks=(2,), attributes=ours | {"sites": "%sites/z"})
    root.create_array("%sites/z", data=np.array([3, 9, 20, 21]))
    root.create_array("a%2Fb", data=np.arange(1, 5), attributes=ours | {"bin_first": 10, "bin_step": 5})
    found = [(s.name, s.positions(1, 3).tolist()) for s in open_input(tmp_path / "x.zarr").sequences()]
    assert found == [("z", [9, 20]), ("a/b", [15, 20])]
    assert as_source(zarr.open(tmp_path / "x.zarr/z")).positions(0, 2).tolist() == [3, 9]
    (tmp_path / "x.zarr/z/c/1").unlink()
    with pytest.raises(InputError, match=r"x\.zarr, z, positions 2 to 4.*missing"):
        open_input(tmp_path / "x.zarr")["z"][:]


def largest_file(path):
    files = [file for file in path.rglob("*") if file.is_file()] or [path]
    return max(files, key=lambda file: file.stat().st_size)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_cut_file_is_an_error(tmp_path, writer, share):
    path = WRITERS[writer](tmp_path, observations("i8"), (CHUNK,))
    os.truncate(file := largest_file(path), int(file.stat().st_size * share))
    with pytest.raises(InputError, match=path.name):
        open_input(path)["x"][:]


def test_a_file_cut_after_opening_is_an_error(tmp_path):
    source = open_input(path := WRITERS["npy"](tmp_path, observations("i8"), None))["x"]
    os.truncate(path, 1000)
    with pytest.raises(InputError, match="cut short"):
        source.read(0, N)


@pytest.mark.parametrize("writer", ["zarr gzip crc", "hdf5 gzip", "hdf5 lzf"])
def test_a_flipped_bit_under_a_checksum_is_an_error(tmp_path, writer):
    file = largest_file(path := WRITERS[writer](tmp_path, observations(), (CHUNK,)))
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match="chunk is damaged"):
        open_input(path)["x"][:]


def test_only_compressed_chunks_must_fit(tmp_path):
    options = ReadOptions(memory=5 << 20)
    for name, compressors in [("packed", "auto"), ("raw", None)]:
        zarr.create_array(
            tmp_path / name, shape=(1 << 40,), chunks=(1 << 36,), dtype="u1", compressors=compressors
        )
    with pytest.raises(InputError, match="Raise --max-memory"):
        open_input(tmp_path / "packed", options)["packed"]
    assert open_input(tmp_path / "raw", options)["raw"][-2:].tolist() == [0, 0]
    tall = observations("f8", (8,))
    assert_serves(open_input(WRITERS["zarr blosc"](tmp_path, tall, (N, 1)), options)["x"], tall)


@pytest.mark.parametrize("writer", ["npy", "zarr raw", "hdf5"])
def test_a_rewrite_changes_the_fingerprint_and_a_copy_keeps_the_digest(tmp_path, writer):
    opened = open_input(path := WRITERS[writer](tmp_path, observations(), (CHUNK,)))
    before = [opened.fingerprint(), opened["x"].fingerprint(), opened.digest()]
    copy = open_input((shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / "copy"))
    assert copy.digest() == before[2] and open_input(path).fingerprint() == before[0]
    status = (file := largest_file(path)).stat()
    time.sleep(0.02)  # past a tick of the file system's clock
    with open(file, "r+b") as stream:
        stream.seek(10_000)
        stream.write(b"\x09")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not {opened.fingerprint(), opened["x"].fingerprint(), opened.digest()} & set(before)


def test_a_linked_hdf5_file_counts_in_the_fingerprint(tmp_path):
    target = WRITERS["hdf5"](tmp_path, observations(), None)
    with h5py.File(tmp_path / "links.h5", "w") as file:
        file["x"] = h5py.ExternalLink(target.name, "x")
    opened = open_input(tmp_path / "links.h5")
    assert_serves(opened["x"], observations())
    before = opened.fingerprint()
    WRITERS["hdf5"](tmp_path, observations("i2"), None)
    assert opened.fingerprint() != before


def test_what_is_no_input_is_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "cube.npy", np.zeros((2, 2, 2)))
    (tmp_path / "reads").write_text("@r1\nACGT\n+\nIIII\n")
    (tmp_path / "bad.zarr").mkdir()
    (tmp_path / "bad.zarr/zarr.json").write_text("[")
    causes = {"objects.npy": "dtype object", "cube.npy": "shape", "reads": "FASTQ", "bad.zarr": "as zarr"}
    for name, cause in (causes | {"absent": "No such file", "": "not a zarr store"}).items():
        with pytest.raises(InputError, match=cause):
            open_input(tmp_path / name)
