"""What a job may replace and remove."""

import os

import pytest
from resume_cases import MODEL, Case, contents, ctrl_c, report_every_block

from streamvit.errors import InputError, OutputError, StreamvitError
from streamvit.jobs.fitting import run_fit
from streamvit.jobs.status import status
from streamvit.jobs.tasks import Task

pytestmark = pytest.mark.usefixtures(report_every_block.__name__)


@pytest.mark.parametrize("suffix", [".bed", ".zarr"])
def test_an_output_is_replaced_only_by_force_and_only_by_a_complete_one(suffix, tmp_path):
    case = Case(tmp_path, suffix).expect()
    case.run(task=Task("posterior", MODEL))
    old = contents(case.out)
    with pytest.raises(OutputError, match=r"(?s)already exists.*--force"):
        case.run()
    (tmp_path / "bad.fa").write_text(">x\nACXT\n")
    with pytest.raises(InputError):
        case.run(inputs=[tmp_path / "bad.fa"], force=True)
    assert list(case.folder.iterdir()) == [case.out]
    case.interrupt(5, force=True)
    assert contents(case.out) == old != case.expected
    case.check(force=True)


def test_an_output_that_appears_meanwhile_is_not_replaced(tmp_path):
    case = Case(tmp_path)
    with pytest.raises(OutputError, match="already exists"):
        case.run(on_progress=lambda _: case.out.write_text("mine"))
    assert case.out.read_text() == "mine"


def test_force_never_harms_what_the_job_reads(tmp_path):
    case, store = Case(tmp_path), tmp_path / "x.zarr"
    case.run(task=Task("convert"), out=store)
    MODEL.save(store / "model.json")
    os.link(case.genome, tmp_path / "hard.bed")
    os.symlink(case.genome, tmp_path / "soft.bed")
    before = contents(tmp_path)
    for options in [
        {"out": tmp_path / "hard.bed"},
        {"out": tmp_path / "soft.bed"},
        {"out": store, "inputs": [store]},
        {"out": case.folder / ".." / "x.zarr", "inputs": [store]},
        {"out": store / "inner.zarr", "inputs": [store]},
        {"out": store, "protected": [store / "model.json"]},
        {"checkpoint_dir": store / "work", "inputs": [store]},
    ]:
        with pytest.raises(OutputError, match="input of this job"):
            case.run(force=True, **options)
    with pytest.raises(OutputError, match="inside the output"):
        case.run(force=True, out=store, checkpoint_dir=store / "work")
    with pytest.raises(OutputError, match="input of this job"):
        run_fit(MODEL, [[case.genome]], store / "model.json", force=True, protected=[store / "model.json"])
    assert contents(tmp_path) == before


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_force_replaces_only_files_and_zarr_stores(make, tmp_path):
    case = Case(tmp_path, ".zarr")
    make(case.out)
    with pytest.raises(OutputError, match="never replaced"):
        case.run(force=True)


def test_force_replaces_a_link_and_not_its_target(tmp_path):
    case = Case(tmp_path, ".zarr").expect()
    case.out.symlink_to(tmp_path / case.out.name)
    case.check(force=True)
    assert not case.out.is_symlink() and contents(tmp_path / case.out.name) == case.expected


def test_jobs_share_a_checkpoint_folder_and_remove_only_their_own(tmp_path):
    shared = tmp_path / "scratch" / "checkpoints"
    case = Case(tmp_path, checkpoint_dir=shared).expect()
    (shared / "notes.txt").write_text("mine")
    twin = tmp_path / "scratch" / case.out.name
    case.interrupt(5)
    with pytest.raises(KeyboardInterrupt):
        case.run(task=Task("posterior", MODEL), out=twin, on_progress=ctrl_c(2))
    case.check()
    assert status(twin, shared).progress and (shared / "notes.txt").exists()
    assert len(list(shared.iterdir())) == 2


def test_a_strangers_files_at_the_run_directory_survive(tmp_path):
    case = Case(tmp_path)
    case.partial.write_text("mine")
    with pytest.raises(OutputError, match="--checkpoint-dir"):
        case.run()
    os.rename(case.partial, tmp_path / "state")
    os.renames(tmp_path / "state", case.partial / "state")
    case.run()
    assert [path.read_text() for path in case.partial.iterdir()] == ["mine"]
    assert status(case.out).condition == "complete"


def test_a_killed_runs_spools_are_cleared(tmp_path):
    case = Case(tmp_path)
    case.interrupt(3)
    leftover = case.partial / "streamvit.spool" / "spool-1"
    leftover.parent.mkdir(exist_ok=True)
    leftover.touch()
    seen = set()
    case.run(on_progress=lambda _: seen.add(leftover.exists()))
    assert seen == {False}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "nowhere/out.bed"}, "does not exist"),
        ({"out": "out.txt"}, "format"),
        ({"out": "out.bw"}, "cannot hold"),
        ({"out": "out.zarr", "task": Task("decode", MODEL, confidence=True)}, "Only BED"),
        ({"task": Task("posterior", MODEL, state="GC")}, "bedgraph"),
        ({"checkpoint_every": float("nan")}, "number of seconds"),
    ],
)
def test_a_mistake_in_the_options_leaves_nothing(options, message, tmp_path):
    case = Case(tmp_path)
    with pytest.raises(StreamvitError, match=message):
        case.run(**{**options, "out": case.folder / options.get("out", "out.bed")})
    assert not any(case.folder.iterdir())
