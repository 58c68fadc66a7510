import gzip
import io
import lzma
import os
import pickle
import struct
import subprocess
import sys
import threading
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamvit.errors import InputError
from streamvit.io.fasta_text import PIECE, pieces
from streamvit.io.opening import open_input
from streamvit.io.source import ReadOptions

CLEAN = b">one first\nACGTAC\nGT\n>empty\n>a/b\nN\n"
RECORDS = [("one", b"ACGTACGT"), ("empty", b""), ("a/b", b"N")]


def bgzip(data):
    def block(text):
        body = zlib.compress(text, 1, wbits=-15) + struct.pack("<II", zlib.crc32(text), len(text))
        return bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(body) + 17) + body

    return b"".join(block(data[i : i + 60000]) for i in range(0, len(data), 60000)) + block(b"")


PACKERS = {
    "plain": bytes,
    "gzip": lambda data: gzip.compress(data, 1),
    "bgzip": bgzip,
    "xz": lambda data: lzma.compress(data, preset=0),
}


def records_of(opened, pack=False):
    found = []
    for source in opened.sequences(pack=pack):
        letters = source.read(0, source.measure()).tobytes()
        if source.lengths is None:
            found.append((source.name, letters))
        else:
            ends = np.cumsum(source.lengths).tolist()
            found += [(n, letters[a:b]) for n, a, b in zip(source.names, [0, *ends], ends, strict=False)]
    return found


def saved(folder, content, name="x.fa"):
    (folder / name).write_bytes(content)
    return folder / name


def text_of(records, width=61):
    lines = []
    for name, letters in records:
        lines += [b">" + name.encode(), *(letters[i : i + width] for i in range(0, len(letters), width))]
    return b"\n".join(lines) + b"\n"


@pytest.fixture(scope="module")
def genome():
    """Records that end inside a piece, and one that spans three."""
    unit = np.random.default_rng(0).choice(np.frombuffer(b"ACGTNacgt", "S1"), 10007).tobytes()
    sizes = [5, 2 * PIECE + 77, 0, 1000, PIECE // 2, 3]
    return [(f"chr{i}", (unit * 500)[i : i + size]) for i, size in enumerate(sizes)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b" \t\n\n"),
        CLEAN.replace(b">", b"\xef\xbb\xbf>"),
        CLEAN.replace(b">", b"; a > note \xe9\n> "),
        CLEAN.replace(b"first", b"caf\xe9 > x"),
        CLEAN.replace(b"AC\nGT", b"A CGT"),
        CLEAN.rstrip(),
    ],
)
@pytest.mark.parametrize("name", ["x.FA", "x.txt"])
def test_ordinary_files_give_the_clean_records(tmp_path, content, name):
    opened = open_input(saved(tmp_path, content, name))
    assert records_of(opened) == records_of(opened, pack=True) == RECORDS
    assert [(name, source[:].tobytes()) for name, source in opened.items()] == RECORDS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no sequences"),
        (b"; only a note\n", "no sequences"),
        (b"ACGT\n>a\nAC\n", "'ACGT' before any header"),
        (b">a\nAC\n>b\n>a other\n", "line 4: a second sequence is named 'a'"),
        (b">a\nAC\n> \nAC\n", "line 3: the header has no name"),
        (b">a\nAC>b\nAC\n", "line 2: there is a '>'"),
        (b">a\nAC\n\0\0\0", "line 3: the byte 0x00"),
        (b">a\n>\xff\nAC\n", "line 2: the name is not UTF-8"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (b">" + b"x" * (3 << 20), "line 1: the header is longer"),
        (b">a " + b"x" * (1 << 20) + b"\nAC\n", "line 1: the header is longer"),
        (gzip.compress(CLEAN)[:-3], "cut short"),
        (gzip.compress(CLEAN)[:-8] + bytes(8), "damaged"),
        (lzma.compress(CLEAN)[:-9], "cut short"),
        (bgzip(CLEAN)[:-28], "end marker"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"x\.fa.*{message}"):
        records_of(open_input(saved(tmp_path, content)))


LINES = st.one_of(
    st.text("ACGTn1*- \t", max_size=150).map(str.encode), st.sampled_from([b">", b";x>", b" ; y", b""])
)


@given(st.lists(LINES, max_size=20), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 200))
def test_any_split_of_the_text_gives_a_line_by_line_reading(lines, ending, size):
    lines = [b">r%d note" % i if line == b">" else line for i, line in enumerate([b">", *lines])]
    expected = {}
    for line in lines:
        if line.startswith(b">"):
            letters = expected[line[1:].split()[0].decode()] = bytearray()
        elif not line.strip().startswith(b";"):
            letters += b"".join(line.split())
    found, letters = {}, bytearray()
    for piece in pieces(io.BytesIO(ending.join(lines)), "x", size=size):
        letters += piece.part(-1)[0].tobytes()
        for i, name in enumerate(piece.names):
            letters = found[name] = bytearray(piece.part(i)[0].tobytes())
    assert found == expected


@pytest.mark.parametrize(("packer", "threads"), [("plain", 1), ("gzip", 1), ("bgzip", 2), ("xz", 2)])
def test_long_records_read_in_any_order(tmp_path, genome, packer, threads):
    path = saved(tmp_path, PACKERS[packer](text_of(genome)))
    scratch = tmp_path / "scratch"
    opened = open_input(path, ReadOptions(memory=1 << 20, threads=threads, scratch=scratch))
    for source, (name, letters) in zip(opened.sequences(), genome, strict=True):
        assert (source.name, source.measure()) == (name, len(letters))
        for start in reversed(range(0, len(letters), 700_001)):
            stop = start + 800_000
            sent = pickle.loads(pickle.dumps(source.portable(start, stop)))
            assert (
                source.read(start, stop).tobytes() == sent.read(start, stop).tobytes() == letters[start:stop]
            )
    assert opened.progress() == 1
    for name, letters in [genome[4], genome[1], genome[4], genome[2]]:
        opened[name].release(len(letters))
        assert len(opened[name]) == len(letters)
        assert opened[name][-900:-3:2].tobytes() == letters[-900:-3:2]
    assert scratch.exists() == (packer != "plain")


def test_packs_depend_on_the_content_alone(tmp_path):
    records = [(f"r{i}", b"ACGTT"[: i % 6] * 5) for i in range(150_000)]
    groups = []
    for packer, options in [("plain", ReadOptions()), ("gzip", ReadOptions(memory=1000, threads=2))]:
        opened = open_input(saved(tmp_path, PACKERS[packer](text_of(records))), options)
        assert records_of(opened, pack=True) == records
        groups.append([source.name for source in opened.sequences(pack=True)])
    assert groups[0] == groups[1] and len(groups[0]) < 10
    with pytest.raises(InputError, match="named 'r7'"):
        records_of(open_input(saved(tmp_path, text_of([*records, records[7]]))), pack=True)


def test_choosing_sequences(tmp_path):
    path = saved(tmp_path, CLEAN)
    assert records_of(open_input(path, ReadOptions(sequences=("a/b", "one"))), pack=True) == RECORDS[::2]
    with pytest.raises(InputError, match=r"no sequence named 'two'. It has one, empty"):
        records_of(open_input(path, ReadOptions(sequences=("two",))))
    with pytest.raises(InputError, match="no sequence named 'two'"):
        open_input(path)["two"]
    assert open_input(path).get("two") is None


def test_a_passed_record_is_read_again_or_is_an_error(tmp_path, genome):
    sources = list(open_input(saved(tmp_path, text_of(genome))).sequences())
    assert [(source.name, source[:].tobytes()) for source in sources] == genome
    sources = list(open_input(saved(tmp_path, bgzip(text_of(genome)))).sequences())
    with pytest.raises(InputError, match="has been passed"):
        sources[1].measure()


def test_a_file_rewritten_under_its_index_is_noticed(tmp_path):
    source = open_input(saved(tmp_path, CLEAN))["one"]
    saved(tmp_path, b"\n" + CLEAN)
    with pytest.raises(InputError, match="has changed"):
        source[:]


def test_a_named_pipe_gives_what_has_arrived(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    seen = threading.Event()

    def write():
        with open(path, "wb", buffering=0) as pipe:
            pipe.write(b">a\nACGT\n")
            pipe.write(b"GG\n" if seen.wait(20) else b"")

    threading.Thread(target=write, daemon=True).start()
    opened = open_input(path)
    source = next(opened.sequences())
    assert source.read(0, 4).tobytes() == b"ACGT" and source.arrived(100) == 4
    seen.set()
    assert source.read(2, 100).tobytes() == b"GTGG" and opened.fingerprint() is None


def test_compressed_standard_input_by_name():
    code = "from streamvit.io.opening import open_input as o; x = o('-'); print(x['a/b'][0], len(x['one']))"
    run = subprocess.run([sys.executable, "-c", code], input=bgzip(CLEAN), capture_output=True, check=True)
    assert run.stdout.split() == [b"b'N'", b"8"]


def twobit(records):
    index_size = 16 + sum(5 + len(name) for name, _ in records)
    index, bodies = b"", b""
    for name, letters in records:
        index += bytes([len(name)]) + name.encode() + struct.pack("<I", index_size + len(bodies))
        edges = np.flatnonzero(np.diff([0, *(letter == ord("N") for letter in letters), 0]))
        fields = [len(letters), len(edges) // 2, *edges[::2], *(edges[1::2] - edges[::2]), 0, 0]
        codes = np.array([max(0, b"TCAG".find(x)) for x in letters + b"T" * (-len(letters) % 4)], int)
        bodies += np.array(fields, "<u4").tobytes() + bytes((codes.reshape(-1, 4) @ [64, 16, 4, 1]).tolist())
    return struct.pack("<4I", 0x1A412743, 0, len(records), 0) + index + bodies


def test_every_range_of_a_2bit_file(tmp_path):
    records = [("z", b"NNACGNNNNNTTGACANGGCATN"), ("none", b""), ("a", b"GATTACA")]
    opened = open_input(saved(tmp_path, twobit(records), "genome"))
    assert records_of(opened) == records
    source, letters = pickle.loads(pickle.dumps(opened["z"])), records[0][1]
    for start in range(25):
        for stop in range(25):
            assert source.read(start, stop).tobytes() == letters[start:stop]
    with pytest.raises(InputError, match="duplicates"):
        open_input(saved(tmp_path, twobit(records * 2), "twice.2bit"))
    for size in range(len(twobit(records))):
        with pytest.raises(InputError):
            records_of(open_input(saved(tmp_path, twobit(records)[:size], "cut.2bit")))


def test_a_real_2bit_file_matches_its_fasta(shared):
    [(name, letters)] = records_of(open_input(shared / "dna/human_chr16_piece.fa"))
    assert records_of(open_input(shared / "dna/human_chr16_piece.2bit")) == [(name, letters.upper())]
