"""Many inputs in one command, without a cluster."""

import os
import signal
import time

import numpy as np
import pytest
from command_line import DATA, attempt, fields, refuse, start, succeed

import streamvit as sv
from streamvit.jobs.destination import Destination

MODEL = DATA / "gc2.json"


def genome(path, length, seed=0):
    rng = np.random.default_rng(seed)
    rich = np.arange(length) // 500 % 2
    letters = np.array(list("ATGC"))[2 * (rng.random(length) < 0.3 + 0.4 * rich) + rng.integers(0, 2, length)]
    path.write_text(f">chr\n{''.join(letters)}\n")
    return path


@pytest.fixture
def inputs(tmp_path):
    return [genome(tmp_path / f"s{i}.fa", 2000 + 100 * i, i) for i in range(5)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def statuses(result):
    return [row[1] for row in fields(result.stdout)[1:]]


@pytest.mark.parametrize("command, flags", [("decode", []), ("posterior", ["--posterior"])])
def test_each_output_is_that_of_the_single_command(command, flags, inputs, out):
    result = succeed("batch", MODEL, *inputs, "-o", out, "--threads", 2, *flags)
    for path in inputs:
        assert (out / f"{path.stem}.bed").read_text() == succeed(command, MODEL, path).stdout
    header, first, *_ = fields(result.stdout)
    row = dict(zip(header, first, strict=True))
    assert (row["input"], row["status"], row["length"]) == (str(inputs[0]), "done", "2000")
    assert float(row["log_prob"]) == getattr(sv, command)(sv.load_model(MODEL), sv.open(inputs[0]))[0]


def test_the_largest_goes_first(inputs, out):
    result = succeed("batch", MODEL, *inputs, "-o", out, "--threads", 1)
    written = [line.rsplit("/", 1)[1] for line in result.stderr.splitlines() if " wrote " in line]
    assert written == [f"s{i}.bed" for i in (4, 3, 2, 1, 0)]


def test_one_bad_file_among_200_fails_alone(tmp_path, out):
    inputs = [genome(tmp_path / f"s{i}.fa", 300, i) for i in range(200)]
    inputs[70].write_text(">chr\nACGTXACGT\n")
    result = attempt("batch", MODEL, *inputs, tmp_path / "absent.fa", "-o", out)
    assert result.exit_code == 1
    assert statuses(result) == ["done"] * 70 + ["failed"] + ["done"] * 129 + ["failed"]
    assert "s70.fa, chr, position 4" in result.stderr
    assert len(list(out.glob("s*"))) == 199


def test_a_rerun_redoes_only_what_changed(inputs, out):
    first = succeed("batch", MODEL, *inputs, "-o", out)
    genome(inputs[1], 2100, seed=99)
    (out / "s2.bed").unlink()
    second = succeed("batch", MODEL, *inputs, "-o", out)
    assert statuses(second) == ["skipped", "done", "done", "skipped", "skipped"]
    assert fields(second.stdout)[1][2:4] == fields(first.stdout)[1][2:4]
    assert (out / "s1.bed").read_text() == succeed("decode", MODEL, inputs[1]).stdout
    assert set(statuses(succeed("batch", MODEL, *inputs, "-o", out, "--bed9"))) == {"done"}
    assert set(statuses(succeed("batch", DATA / "cpg8.json", *inputs, "-o", out, "--bed9"))) == {"done"}


def test_what_the_batch_did_not_make_is_kept(inputs, out):
    succeed("batch", MODEL, inputs[0], "-o", out)
    for name in ("s0.bed", "s1.bed"):
        (out / name).write_text("mine\n")
    result = attempt("batch", MODEL, *inputs[:3], "-o", out)
    assert statuses(result) == ["failed", "failed", "done"] and "--force" in result.stderr
    assert (out / "s0.bed").read_text() == (out / "s1.bed").read_text() == "mine\n"
    assert statuses(succeed("batch", MODEL, *inputs[:3], "-o", out, "--force")) == ["done", "done", "skipped"]


@pytest.mark.parametrize("renamed", [False, True])
def test_a_stop_at_the_final_rename_is_mended_by_a_rerun(renamed, inputs, out, monkeypatch):
    succeed("batch", MODEL, inputs[0], "-o", out)
    genome(inputs[0], 3000, seed=7)
    publish = Destination.publish

    def cut(self, result, sign):
        publish(self, result, sign) if renamed else sign("of a result that never arrives")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Destination, "publish", cut)
        assert attempt("batch", MODEL, inputs[0], "-o", out).exit_code != 0
    succeed("batch", MODEL, inputs[0], "-o", out)
    assert (out / "s0.bed").read_text() == succeed("decode", MODEL, inputs[0]).stdout
    assert not list(out.glob("*.partial"))


def test_mistakes_about_the_whole_batch_stop_it_at_once(inputs, out, tmp_path):
    batch = ("batch", MODEL, *inputs, "-o", out)
    assert "both have the stem s0" in refuse(*batch, tmp_path / "other" / "s0.fasta.gz")
    assert "standard input" in refuse(*batch, "-")
    assert "3/10" in refuse(*batch, "--share", "0/4")
    assert "--posterior" in refuse(*batch, "--filtered")
    assert ".bed" in refuse(*batch, "--format", "doc")
    assert "online" in refuse(*batch, "--method", "fastest")
    assert not out.exists()


def test_shares_cover_each_input_once(inputs, out):
    rows = []
    for share, order in enumerate([inputs, inputs[::-1], inputs], 1):
        rows += fields(succeed("batch", MODEL, *order, "-o", out, "--share", f"{share}/3").stdout)[1:]
    assert sorted(row[:2] for row in rows) == [[str(path), "done"] for path in inputs]
    assert statuses(succeed("batch", MODEL, *inputs, "-o", out, "--share", "9/9")) == []


def test_names_stay_text_in_the_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [genome(tmp_path / name, 100).name for name in ("=1+1.fa", "a\tb\nc.fa")]
    rows = fields(succeed("batch", MODEL, *names, "-o", "out").stdout)
    assert [row[0] for row in rows] == ["input", "./=1+1.fa", "a\\tb\\nc.fa"]
    assert (tmp_path / "out" / "a\tb\nc.bed").exists()


def test_python_call(inputs, out):
    model = sv.load_model(MODEL)
    outcomes = sv.batch(model, inputs, out, format="npy")
    log_prob, path = sv.decode(model, sv.open(inputs[3]))
    assert (outcomes[3].status, outcomes[3].log_prob) == ("done", log_prob)
    assert np.array_equal(np.load(outcomes[3].out), path)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_batch_resumes_even_when_run_twice_at_once(stop, tmp_path, out):
    inputs = [genome(tmp_path / f"s{i}.fa", 100_000, i) for i in range(2)]
    batch = ("batch", MODEL, *inputs, "-o", out, "--threads", 2)
    process = start(*batch, "--block-size", 50, "--checkpoint-every", 0)
    while not list(out.glob("*.partial/streamvit.previous")):
        assert process.poll() is None
        time.sleep(0.01)
    os.kill(process.pid, stop)
    process.communicate()
    assert process.returncode in (128 + stop, -signal.SIGKILL)
    copies = [start(*batch), start(*batch)]
    messages = b"".join(copy.communicate()[1] for copy in copies)
    assert [copy.returncode for copy in copies] == [0, 0] and b"resuming" in messages
    for path in inputs:
        assert (out / f"{path.stem}.bed").read_text() == succeed("decode", MODEL, path).stdout
