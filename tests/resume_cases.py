"""Small jobs for the tests of resume, and ways to stop them."""

import logging
import os
import runpy
import tempfile
from pathlib import Path

import numpy as np
import pytest

import streamvit as sv
from streamvit.jobs.tasks import Task, run_task
from streamvit.resources import Resources

kill_test = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "kill_test.py"))
contents, STREAMVIT = kill_test["contents"], kill_test["STREAMVIT"]

EMISSIONS = [[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]]
MODEL = sv.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], sv.Categorical(EMISSIONS, "ACGT"), ["AT", "GC"])
ACYCLIC = sv.HMM([1, 0], [[0.999, 0.001], [0, 1]], sv.Categorical(EMISSIONS, "ACGT"), ["AT", "GC"])
SMALL_BLOCKS = Resources(block_size=100)


def write_genome(path, lengths=(700, 0, 3, 500), seed=0):
    draw = np.random.default_rng(seed)
    records = (f">chr{i}\n{''.join(draw.choice(list('ACGT'), n))}\n" for i, n in enumerate(lengths, 1))
    path.write_text("".join(records))
    return path


class Case:
    """A task on a genome, with its output alone in a folder, and the result of an undisturbed run."""

    def __init__(self, folder, suffix=".bed", task=None, lengths=(700, 0, 3, 500), **options):
        self.task, self.options = task or Task("decode", MODEL, "checkpoint"), options
        self.genome = write_genome(folder / "genome.fa", lengths[:1] if suffix == ".npy" else lengths)
        self.folder = folder / "results"
        self.folder.mkdir()
        self.out, self.partial = self.folder / f"out{suffix}", self.folder / f"out{suffix}.partial"

    def run(self, **options):
        options = {"resources": SMALL_BLOCKS, **self.options, **options}
        task, inputs = options.pop("task", self.task), options.pop("inputs", [self.genome])
        return run_task(task, inputs, options.pop("out", self.out), **options)

    def expect(self):
        """Note what an undisturbed run gives, and how often it pauses."""
        self.reports = []
        out = self.folder.parent / self.out.name
        self.summary = self.run(out=out, force=True, on_progress=self.reports.append)
        self.expected = contents(out)
        return self

    def interrupt(self, after, **options):
        """Press Ctrl-C at that pause."""
        with pytest.raises(KeyboardInterrupt):
            self.run(on_progress=ctrl_c(after), **options)

    def check(self, **options):
        assert self.run(**options) == self.summary
        assert contents(self.out) == self.expected
        assert list(self.folder.iterdir()) == [self.out]


def ctrl_c(after):
    reports = []

    def on_progress(progress):
        reports.append(progress)
        if len(reports) == after:
            raise KeyboardInterrupt

    return on_progress


@pytest.fixture(autouse=True)
def report_every_block(monkeypatch, caplog):
    monkeypatch.setattr("streamvit.jobs.job.REPORT_EVERY", 0)
    caplog.set_level(logging.INFO, "streamvit.jobs")


@pytest.fixture
def other_file_system(tmp_path):
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)
