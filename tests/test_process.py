"""What only a real process shows: pipes, terminals, signals, limits and start-up."""

import os
import pty
import re
import resource
import select
import signal
import subprocess
import sys
import termios
import time

import pytest
from command_line import DATA, fields, start, succeed

import streamvit as sv

MODEL = DATA / "gc2.json"
ALTERNATING = b"AT" * 100 + b"GC" * 100 + b"\n"  # two BED lines each
PATIENCE = 120  # seconds, which leaves time to compile on a busy machine


@pytest.fixture
def fasta(tmp_path):
    path = tmp_path / "in.fa"
    path.write_bytes(b">x\n" + ALTERNATING * 10_000)
    return path


def test_help_loads_no_heavy_library():
    script = "import sys, streamvit.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "numba", "zarr", "h5py", "dask", "tqdm"} & set(loaded.split())


def test_standard_input_gives_the_files_result(fasta):
    process = start("decode", MODEL, "-")
    bed, messages = process.communicate(fasta.read_bytes(), PATIENCE)
    assert (process.returncode, bed) == (0, succeed("decode", MODEL, fasta).stdout_bytes)
    assert b"\r" not in messages


def test_a_reader_that_leaves_ends_the_command_quietly(fasta):
    with start("decode", MODEL, fasta, "--quiet") as process:
        assert process.stdout.readline() == b"x\t0\t200\tAT\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal.SIGPIPE


def test_a_lag_answers_while_the_pipe_is_open():
    with start("posterior", MODEL, "-", "--lag", 20) as process:
        process.stdin.write(b">x\n" + ALTERNATING)
        process.stdin.flush()
        answered = select.select([process.stdout], [], [], PATIENCE)[0]
        bed = process.communicate()[0]
    assert answered
    assert [line[3] for line in fields(bed.decode())] == ["AT", "GC"]


def test_a_terminal_gets_a_bar():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    shown, deadline = b"", time.monotonic() + PATIENCE
    with start(
        "decode", MODEL, "-", "--block-size", 100, stdout=subprocess.DEVNULL, stderr=terminal
    ) as process:
        process.stdin.write(b">x\n")
        while b"positions/s" not in shown and time.monotonic() < deadline:
            process.stdin.write(ALTERNATING * 100)
            if select.select([screen], [], [], 0.05)[0]:
                shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert re.search(rb"\r\|.*\| x, .*positions/s", shown)


def test_a_stopped_run_has_its_own_status_and_carries_on(fasta, tmp_path):
    out = tmp_path / "out.bed"
    with start("decode", MODEL, fasta, "-o", out, "--block-size", 1, "--checkpoint-every", 0) as process:
        while process.poll() is None and not (tmp_path / "out.bed.partial").exists():
            time.sleep(0.01)
        process.terminate()
        messages = process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM
    assert b"SIGTERM. Run the same command again" in messages
    assert not out.exists()
    succeed("decode", MODEL, fasta, "-o", out)
    assert out.read_text() == succeed("decode", MODEL, fasta).stdout


def test_a_full_disk_gives_one_message_and_no_output(fasta, tmp_path):
    out = tmp_path / "out.bed"
    expected = succeed("decode", MODEL, fasta).stdout
    with start("decode", MODEL, fasta, "-o", out, "--quiet") as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        messages = process.stderr.read()
    assert (process.returncode, messages.count(b"streamvit: "), out.exists()) == (1, 1, False)
    assert b"out.bed" in messages
    succeed("decode", MODEL, fasta, "-o", out)
    assert out.read_text() == expected


def test_a_small_bound_holds_for_the_whole_process(tmp_path):
    sv.sample(sv.load_model(MODEL), 30_000_000, out=tmp_path / "in.zarr")
    command = ["posterior", MODEL, tmp_path / "in.zarr", "--max-memory", "256M", "--threads", 2]
    succeed(*command)  # so that the process has nothing to compile
    messages = start(*command, stdout=subprocess.DEVNULL).communicate(timeout=PATIENCE)[1]
    assert int(re.search(rb"30,000,000 positions.* peak memory (\d+) MB", messages)[1]) <= 256


def test_compiling_is_said_once_and_only_the_first_time(tmp_path):
    (tmp_path / "in.fa").write_text(">x\nACGT\n")
    environment = os.environ | {"STREAMVIT_CACHE": str(tmp_path / "cache")}
    said = [start("decode", MODEL, tmp_path / "in.fa", env=environment).communicate()[1] for _ in range(2)]
    assert [messages.count(b"compiling") for messages in said] == [1, 0]
