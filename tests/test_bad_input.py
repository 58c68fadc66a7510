"""Through the command line: odd files give the clean file's result, and bad ones one message."""

import gzip
import json
import lzma
import subprocess

import numpy as np
import pytest
from command_line import DATA, fields, refuse, succeed

MODEL = DATA / "gc2.json"
BASES = "AT" * 150 + "GC" * 150 + "TA" * 100
CLEAN = f">one\n{BASES[:400]}\n{BASES[400:]}\n"
BED = [["one", "0", "300", "AT"], ["one", "300", "600", "GC"], ["one", "600", "800", "AT"]]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def model_with(**changes):
    return write("model.json", json.dumps(json.loads(MODEL.read_text()) | changes))


@pytest.fixture
def refused(tmp_path):
    """Decoding must fail with these words in its message, and write nothing."""

    def check(model, observations, *words):
        message = refuse("decode", model, observations, "-o", "out.bed")
        assert [word for word in words if word not in message] == [], message
        assert not (tmp_path / "out.bed").exists()

    return check


ORDINARY = {
    "clean.fa": CLEAN,
    "crlf.fa": CLEAN.replace("\n", "\r\n"),
    "byte_order_mark.fa": "\ufeff" + CLEAN,
    "lower.fa": CLEAN.lower(),
    "ragged.fa": f">one and a description\n{BASES[:7]}\n{BASES[7:500]}\n{BASES[500:]}\n",
    "unwrapped.fa": f">one\n{BASES}\n",
    "blank_and_comments.fa": f"; made by hand\n\n>one\n{BASES[:9]}\n\n;more\n{BASES[9:]}\n\n",
    "no_last_newline.fa": CLEAN.rstrip(),
    "empty_records.fa": f">before\n{CLEAN}>after\n",
    "UPPER.FA": CLEAN,
    "UPPER.FA.GZ": gzip.compress(CLEAN.encode()),
    "packed.fa.xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_files_give_the_clean_result(name):
    assert fields(succeed("decode", MODEL, write(name, ORDINARY[name])).stdout) == BED


@pytest.mark.parametrize(("bases", "label"), [("G", "GC"), ("N" * 500, "AT")], ids=["one base", "all N"])
def test_sequences_with_almost_nothing_in_them(bases, label):
    result = succeed("decode", MODEL, write("in.fa", f">x\n{bases}\n"))
    assert fields(result.stdout) == [["x", "0", str(len(bases)), label]]


@pytest.mark.parametrize("store", ["copy.zarr", "copy.h5"])
def test_names_like_paths_are_kept_and_stay_inside_the_store(tmp_path, store):
    (tmp_path / "inner").mkdir()
    succeed("convert", write("in.fa", ">a/b\nAT\n>..\nGC\n>../../up\nA\n"), f"inner/{store}")
    names = [line[0] for line in fields(succeed("decode", MODEL, f"inner/{store}").stdout)]
    assert names == ["a/b", "..", "../../up"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.fa", "inner"]
    assert [path.name for path in (tmp_path / "inner").iterdir()] == [store]


def test_unknown_symbol(refused):
    refused(MODEL, write("in.fa", ">a\nACGT\n>b\nACGTX\n"), "in.fa, b, position 4", "'X'", "missing")


def test_impossible_sequence(refused):
    emissions = {"type": "categorical", "alphabet": "ACGT", "probabilities": [[0.5, 0.5, 0, 0]] * 2}
    refused(model_with(emissions=emissions), write("in.fa", ">a\nACCAGA\n"), "in.fa, a, position 4")


def test_cut_gzip(refused):
    refused(MODEL, write("in.fa.gz", gzip.compress(CLEAN.encode())[:-12]), "in.fa.gz")


def test_bgzip_cut_between_blocks(refused):
    try:
        whole = subprocess.run(["bgzip"], input=CLEAN.encode(), capture_output=True, check=True).stdout
    except FileNotFoundError:
        pytest.skip("bgzip is not installed")
    assert fields(succeed("decode", MODEL, write("whole.fa.gz", whole)).stdout) == BED
    refused(MODEL, write("in.fa.gz", whole[:-28]), "in.fa.gz")


@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
def test_damaged_chunk(refused, tmp_path, harm):
    succeed("convert", write("in.fa", CLEAN), "in.zarr")
    [chunk] = [
        path for path in (tmp_path / "in.zarr").rglob("*") if path.is_file() and path.name != "zarr.json"
    ]
    content = chunk.read_bytes()
    chunk.unlink()
    if harm != "delete":
        chunk.write_bytes(content[:40] + (bytes([content[40] ^ 2]) + content[41:] if harm == "flip" else b""))
    refused(MODEL, "in.zarr", "in.zarr", "chunk")


def test_duplicate_names(refused):
    refused(MODEL, write("in.fa", CLEAN + CLEAN), "in.fa", "one")


def test_malformed_models(refused):
    observations = write("in.fa", CLEAN)
    refused(write("model.json", '{"states": ["a",\n]'), observations, "model.json", "line 2")
    refused(model_with(transitions=[[0.9, 0.1], [0.5, 0.1]]), observations, "model.json", "GC", "0.6")
    refused(model_with(transition=[]), observations, "model.json", "transition")


def test_infinite_likelihood(refused):
    np.save("in.npy", [[0.0, -1.0], [-1.0, np.inf]])
    refused(model_with(emissions={"type": "loglikelihood"}), "in.npy", "in.npy", "position 1", "inf")


def test_missing_and_swapped_files(refused):
    refused(MODEL, "absent.fa", "absent.fa")
    refused("absent.json", write("in.fa", CLEAN), "absent.json")
    refused("in.fa", MODEL, "in.fa", "model")


def test_an_existing_output_is_replaced_only_by_force(tmp_path):
    command = ["decode", MODEL, write("in.fa", CLEAN), "-o", write("out.bed", "precious")]
    assert "--force" in refuse(*command)
    assert (tmp_path / "out.bed").read_text() == "precious"
    succeed(*command, "--force")
    assert fields((tmp_path / "out.bed").read_text()) == BED


def test_force_never_replaces_the_model(tmp_path):
    model = model_with()
    before = (tmp_path / model).read_text()
    assert model in refuse("fit", model, write("in.fa", CLEAN), "-o", model, "--force")
    assert (tmp_path / model).read_text() == before


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["--method", "fastest"], "checkpoint"),
        (["--max-memory", "64M"], "200M"),
        (["--max-memory", "512"], "200M"),
        (["--max-memory", "lots"], "512M"),
        (["--threads", "0"], "--threads"),
        (["--block-size", "1.5"], "--block-size"),
        (["--checkpoint-every", "nan"], "--checkpoint-every"),
        (["--sequence", "two"], "two"),
        (["--workers", "2", "--scheduler", "nowhere"], "only one"),
        (["-o", "out.txt"], ".bed"),
        (["-o", "no/such/folder/out.bed"], "no/such/folder"),
    ],
)
def test_mistaken_options(options, word):
    assert word in refuse("decode", MODEL, write("in.fa", CLEAN), *options)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["categorical"], "--states"),
        (["normal", "--states", "2"], "gaussian"),
        ([MODEL, "--states", "3"], "states"),
        (["categorical", "in.fa", "--track", "in.fa", "--states", "2"], "convert"),
    ],
)
def test_mistakes_with_fit(arguments, word):
    assert word in refuse("fit", *arguments, write("in.fa", CLEAN), "-o", "model.json")
