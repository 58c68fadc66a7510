"""A rerun carries on, gives the same bytes, and never joins work that does not belong together."""

import dataclasses
import gzip
import json
import os
import shutil

import numpy as np
import pytest
import zarr
from resume_cases import (
    ACYCLIC,
    MODEL,
    SMALL_BLOCKS,
    Case,
    contents,
    ctrl_c,
    report_every_block,
    write_genome,
)

import streamvit as sv
from streamvit.errors import DamagedWork, InputError, ResumeError
from streamvit.io.source import ReadOptions
from streamvit.jobs import statefile
from streamvit.jobs.fitting import run_fit
from streamvit.jobs.status import status
from streamvit.jobs.tasks import Task, run_task
from streamvit.resources import Resources

pytestmark = pytest.mark.usefixtures(report_every_block.__name__)

TASKS = {
    "online": (Task("decode", MODEL), ".bed"),
    "checkpoint": (Task("decode", MODEL, "checkpoint"), ".zarr"),
    "hirschberg": (Task("decode", MODEL, "hirschberg"), ".h5"),
    "topo": (Task("decode", ACYCLIC, "topo"), ".npy"),
    "standard": (Task("decode", MODEL, "standard"), ".bed.gz"),
    "confidence": (Task("decode", MODEL, confidence=True), ".bed"),
    "posterior": (Task("posterior", MODEL), ".zarr"),
    "constant space": (Task("posterior", MODEL, "hirschberg"), ".bed"),
    "filtered": (Task("posterior", MODEL, filtered=True, state="GC"), ".bedgraph"),
    "lag": (Task("posterior", MODEL, lag=7, state="GC"), ".bw"),
    "convert": (Task("convert"), ".zarr"),
}


@pytest.mark.parametrize("name", TASKS)
def test_stopping_after_every_block_gives_the_same_bytes(name, tmp_path):
    task, suffix = TASKS[name]
    case = Case(tmp_path, suffix, task, lengths=(450, 0, 3, 220)).expect()
    restarts = name in ("standard", "convert")
    stops = 0
    while not case.out.exists():
        try:
            # A run may yield once on taking up its work, and one that restarts must be let past a sequence.
            summary = case.run(on_progress=ctrl_c(2 + stops * restarts))
        except KeyboardInterrupt:
            stops += 1
            assert not case.out.exists()
        assert stops <= 2 * len(case.reports), "the job does not advance"
    assert stops
    assert (summary, contents(case.out)) == (case.summary, case.expected)
    assert list(case.folder.iterdir()) == [case.out]


def test_a_rerun_does_not_repeat_saved_work(tmp_path, caplog):
    case = Case(tmp_path, task=Task("decode", MODEL), lengths=[5000]).expect()
    case.interrupt(len(case.reports) // 2)
    reports = []
    case.check(on_progress=reports.append)
    assert len(reports) <= len(case.reports) // 2 + 2
    assert "resuming from chr1" in caplog.text


@pytest.mark.parametrize("method", ["online", "checkpoint", "hirschberg", "topo"])
@pytest.mark.parametrize("share", [0.2, 0.7])
def test_threads_budget_and_blocks_may_differ_on_resume(method, share, tmp_path):
    case = Case(tmp_path, task=Task("decode", ACYCLIC, method), lengths=[4000]).expect()
    case.interrupt(int(share * len(case.reports)))
    case.check(resources=Resources(threads=2, memory=8 << 20, block_size=37))


def test_gzip_is_read_again_up_to_the_saved_place(tmp_path):
    case = Case(tmp_path).expect()
    packed = tmp_path / "genome.fa.gz"
    packed.write_bytes(gzip.compress(case.genome.read_bytes()))
    case.interrupt(len(case.reports) - 3, inputs=[packed])
    case.check(inputs=[packed])


def test_the_state_does_not_grow_with_the_sequences(tmp_path):
    store = zarr.open_group(tmp_path / "many.zarr", mode="w")
    for number in range(30):
        store[f"s{number}"] = np.zeros(2, np.uint8)
    case, sizes = Case(tmp_path), []

    def measure(_):
        sizes.extend(state.stat().st_size for state in case.partial.glob("streamvit.state"))

    case.run(task=Task("decode", MODEL, "standard"), inputs=[tmp_path / "many.zarr"], checkpoint_every=0,
             on_progress=measure)  # fmt: skip
    assert max(sizes) < min(sizes) + 200


def test_a_python_call_resumes(tmp_path, caplog):
    class Tiring(sv.Emission):
        def log_likelihood(self, observations):
            if os.path.exists(tmp_path / "tired") and -1 in observations:
                raise RuntimeError("node lost")
            return np.where(observations[:, None] == [0, 1], -0.1, -2.0)

    model = sv.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Tiring())
    x = np.append(np.random.default_rng(0).integers(0, 2, 2000), -1)
    options = {"out": tmp_path / "path.npy", "block_size": 100, "checkpoint_every": 0, "threads": 1}
    (tmp_path / "tired").touch()
    with pytest.raises(RuntimeError):
        sv.decode(model, x, **options)
    (tmp_path / "tired").unlink()
    with pytest.raises(ResumeError, match="The input changed"):
        sv.decode(model, np.roll(x, 1), **options)
    log_prob, path = sv.decode(model, x, **options)
    expected = sv.decode(model, x)
    assert log_prob == expected[0] and np.array_equal(path, expected[1])
    assert "resuming" in caplog.text


def test_an_input_rewritten_with_the_same_size_and_time_is_refused(tmp_path):
    case = Case(tmp_path)
    case.interrupt(5)
    before = case.genome.stat()
    os.utime(write_genome(case.genome, seed=1), ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ResumeError, match=rf"(?s)The input changed.*delete {case.partial} to start again"):
        case.run(force=True)
    shutil.rmtree(case.partial)
    case.expect().check()


def test_one_changed_chunk_is_refused(tmp_path):
    case, store = Case(tmp_path), tmp_path / "x.zarr"
    array = zarr.create_array(store, data=np.ones(1000, np.uint8), chunks=(100,), compressors=None)
    case.interrupt(3, inputs=[store])
    array[950] = 2
    with pytest.raises(ResumeError, match="The input changed"):
        case.run(inputs=[store])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": ACYCLIC}, "model"),
        ({"method": "online"}, "method"),
        ({"bed9": True}, "choice of output columns"),
        ({"read": ReadOptions(bin_size=10)}, "bin size"),
        ({"read": ReadOptions(sequences=("chr4",))}, "choice of sequences"),
    ],
)
def test_a_changed_setting_is_named_and_the_work_is_kept(change, named, tmp_path):
    case = Case(tmp_path).expect()
    case.interrupt(5)
    with pytest.raises(ResumeError, match=f"he {named} changed"):
        case.run(task=dataclasses.replace(case.task, **change))
    assert status(case.out).progress
    case.check()


def test_a_mistyped_rerun_keeps_the_work(tmp_path):
    case = Case(tmp_path)
    case.interrupt(5)
    with pytest.raises(InputError):
        case.run(inputs=[tmp_path / "typo.fa"])
    assert status(case.out).progress


def test_an_input_that_changes_during_the_job_voids_it(tmp_path):
    case = Case(tmp_path, checkpoint_every=0)

    def meddle(_):
        with open(case.genome, "r+b") as file:
            file.write(b">chr1\nA")

    with pytest.raises(InputError, match="changed"):
        case.run(on_progress=meddle)
    assert not any(case.folder.iterdir())


@pytest.mark.parametrize("resumed", [False, True])
def test_bad_input_leaves_nothing(resumed, tmp_path):
    case = Case(tmp_path, task=Task("decode", MODEL), checkpoint_every=0)
    case.genome.write_text(case.genome.read_text() + "X\n")
    if resumed:
        case.interrupt(3)
    with pytest.raises(InputError, match="X"):
        case.run()
    assert not any(case.folder.iterdir())


def test_fit_carries_on_to_the_same_model(tmp_path):
    inputs, out, heard = [[write_genome(tmp_path / "genome.fa")]], tmp_path / "fitted.json", []
    options = {"iterations": 4, "resources": SMALL_BLOCKS}
    _, expected = run_fit(MODEL, inputs, tmp_path / "expected.json", **options)

    def lose_the_node(number, _):
        if number == 3:
            raise RuntimeError

    with pytest.raises(RuntimeError):
        run_fit(MODEL, inputs, out, on_iteration=lose_the_node, **options)
    with pytest.raises(KeyboardInterrupt):
        run_fit(MODEL, inputs, out, on_progress=ctrl_c(3), **options)
    assert not out.exists()
    with pytest.raises(ResumeError, match="training options changed"):
        run_fit(MODEL, inputs, out, pseudocount=1, **options)
    _, found = run_fit(MODEL, inputs, out, on_iteration=lambda number, _: heard.append(number), **options)
    assert (found, heard[0]) == (expected, 3)
    assert out.read_bytes() == (tmp_path / "expected.json").read_bytes()


def test_a_sample_is_the_same_in_letters_and_in_numbers(tmp_path):
    for name in ("x.fa", "x.npy"):
        assert run_task(Task("sample", MODEL, length=300, seed=4), (), tmp_path / name).length == 300
    letters = "".join((tmp_path / "x.fa").read_text().split()[1:])
    assert letters == "".join("ACGT"[code] for code in np.load(tmp_path / "x.npy"))


def test_status_follows_a_job(tmp_path):
    case, seen = Case(tmp_path, checkpoint_every=0), []
    assert status(case.out).condition == "absent"
    case.interrupt(4)
    stopped = status(case.out)
    assert stopped.condition == "stopped" and "run the same command" in str(stopped)
    case.run(on_progress=lambda _: seen.append(status(case.out)))
    assert {found.condition for found in seen} == {"running"}
    assert f"process {os.getpid()}" in str(seen[-1])
    assert seen[0].progress == stopped.progress != seen[-1].progress
    assert status(case.out).condition == "complete"


def test_a_state_file_keeps_every_kind_of_value(tmp_path):
    arrays = [np.asfortranarray(np.eye(2, 3)), np.zeros((0, 4), np.uint16), np.ones(2, "u1,f8")]
    plain = {"big": 1 << 80, "floats": [-np.inf, 0.1], "text": "chr\udcff\n", "flags": [None, True]}
    (tmp_path / "state").write_bytes(statefile.encode({**plain, "arrays": arrays, "scalar": np.int64(3)}))
    record = statefile.load(tmp_path / "state")
    for found, array in zip(record.pop("arrays"), arrays, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)
        assert found.flags.writeable
    assert record == {**plain, "scalar": 3, "version": statefile.VERSION}


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    case = Case(tmp_path)
    case.interrupt(3)
    state = case.partial / "streamvit.state"
    record = json.loads(state.read_bytes().partition(b"\n")[2])
    state.write_bytes(statefile.encode({**record, "version": statefile.VERSION + 1}))
    with pytest.raises(ResumeError, match="format version") as refusal:
        case.run()
    assert not isinstance(refusal.value, DamagedWork) and state.exists()
