"""Without the optional libraries, decoding works and everything else says what to install."""

import subprocess
import sys

import pytest
from command_line import DATA, succeed

OPTIONAL = ["distributed", "h5py", "hdf5plugin", "matplotlib", "pyBigWig"]
BARE = f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL})); from streamvit.cli import main; main()"
DNA = DATA / "human_chr16_piece.fa"


def bare(*arguments):
    return subprocess.run([sys.executable, "-c", BARE, *arguments], capture_output=True, text=True)


def test_decoding_needs_none():
    assert bare("decode", "gc2", DNA).stdout == succeed("decode", "gc2", DNA).stdout != ""


@pytest.mark.parametrize(
    ("making", "command", "extra"),
    [
        (["decode", "gc2", DNA, "-o", "in.bed"], ["plot", "in.bed", "-o", "out.png"], "plot"),
        (
            ["posterior", "gc2", DNA, "--state", "GC", "-o", "in.bw"],
            ["convert", "in.bw", "out.zarr"],
            "genomics",
        ),
        (["convert", DNA, "in.h5"], ["decode", "gc2", "in.h5", "-o", "out.bed"], "hdf5"),
        (None, ["decode", "gc2", DNA, "-o", "out.h5"], "hdf5"),
        (None, ["decode", "gc2", DNA, "-o", "out.bed", "--workers", "2"], "cluster"),
    ],
)
def test_the_missing_extra_is_named(making, command, extra, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if making:
        succeed(*making)
    done = bare(*command)
    assert done.returncode == 1 and f'pip install ".[{extra}]"' in done.stderr
    assert "Traceback" not in done.stderr and not list(tmp_path.glob("*out.*"))
