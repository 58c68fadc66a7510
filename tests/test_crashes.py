"""Power cuts at every step, and damage to every saved file. Neither may give a wrong result."""

import contextlib
import itertools
import os
import shutil
import stat

import pytest
from resume_cases import MODEL, Case, contents, other_file_system, report_every_block

from streamvit.errors import OutputError
from streamvit.jobs.tasks import Task

pytestmark = pytest.mark.usefixtures(report_every_block.__name__)

STEPS = ["pwrite", "fsync", "replace", "rename", "unlink", "rmdir", "mkdir"]
SINKS = [".bed", ".bed.gz", ".zarr", ".h5", ".npy", ".bw"]


def case_for(folder, suffix, **options):
    task = Task("posterior", MODEL, state="GC") if suffix == ".bw" else None
    return Case(folder, suffix, task, lengths=(250, 120), **options).expect()


class Disk:
    """Watches real system calls, and notes after each what a crash could leave of a folder.

    An image is a tuple of (name, bytes or image). Besides what a kill leaves, a power cut may leave only
    the synced names with the synced bytes, or every name with the synced bytes.
    """

    def __init__(self, root):
        self.root, self.images = root, {}
        self._synced = {os.stat(root).st_ino: []}
        self._open = {}  # held so that no inode's number is used twice

    def watch(self, patch):
        for name in STEPS:
            patch.setattr(os, name, self._watched(getattr(os, name), name == "fsync"))

    def close(self):
        for descriptor in self._open.values():
            os.close(descriptor)

    def _watched(self, call, syncs):
        def watched(*arguments, **options):
            result = call(*arguments, **options)
            self._hold(self.root)
            if syncs and (inode := os.fstat(arguments[0]).st_ino) in self._open:
                self._synced[inode] = self._live(inode)
            for names, data in (self._live, self._live), (self._live, self._kept), (self._kept, self._kept):
                self.images[self._image(os.stat(self.root).st_ino, names, data)] = None
            return result

        return watched

    def _hold(self, folder):
        for path in [folder, *folder.rglob("*")]:
            if path.stat().st_ino not in self._open:
                self._open[path.stat().st_ino] = os.open(path, os.O_RDONLY)

    def _is_folder(self, inode):
        return stat.S_ISDIR(os.fstat(self._open[inode]).st_mode)

    def _live(self, inode):
        descriptor = self._open[inode]
        if self._is_folder(inode):
            return sorted((name, os.stat(name, dir_fd=descriptor).st_ino) for name in os.listdir(descriptor))
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0)

    def _kept(self, inode):
        return self._synced.get(inode, b"")

    def _image(self, inode, names, data):
        if not self._is_folder(inode):
            return data(inode)
        return tuple((name, self._image(child, names, data)) for name, child in names(inode))


def restore(path, image):
    if isinstance(image, bytes):
        path.write_bytes(image)
    else:
        path.mkdir()
        for name, child in image:
            restore(path / name, child)


@pytest.mark.parametrize("suffix", SINKS)
def test_a_power_cut_at_every_step(suffix, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # the real disk need not be waited for
    case = case_for(tmp_path, suffix)
    with monkeypatch.context() as patch, contextlib.closing(Disk(case.folder)) as disk:
        disk.watch(patch)
        case.run(checkpoint_every=0)
    assert len(disk.images) > 30
    for image in disk.images:
        shutil.rmtree(case.folder)
        restore(case.folder, image)
        if case.out.exists():
            assert contents(case.out) == case.expected
        else:
            caplog.clear()
            case.check()
            # Whatever a state points to was synced first. Only a finished result can have moved away.
            assert "WARNING" not in caplog.text or '"stamp"' in repr(image)


def killed_at(step, work):
    """Run in a child process that dies just before that system call. False if it finished first."""
    if not (child := os.fork()):
        steps = itertools.count()

        def dying(call):
            return lambda *arguments, **options: (
                os._exit(9) if next(steps) == step else call(*arguments, **options)
            )

        try:
            for name in STEPS:
                setattr(os, name, dying(getattr(os, name)))
            work()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 9


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(("suffix", "force", "far"), [(".bed", 0, 0), (".zarr", 1, 0), (".zarr", 1, 1)])
def test_a_kill_at_every_step_of_finishing(suffix, force, far, tmp_path, monkeypatch, request):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a kill loses nothing that was written
    checkpoints = request.getfixturevalue(other_file_system.__name__) if far else None
    case = Case(tmp_path, suffix, lengths=[50], force=bool(force), checkpoint_dir=checkpoints).expect()
    refused = 0
    for step in itertools.count():
        shutil.rmtree(case.folder)
        restore(case.folder, ((case.out.name, (("zarr.json", b"old"), ("0", b"old"))),) if force else ())
        old = contents(case.out)
        if not killed_at(step, case.run):
            break
        assert contents(case.out) in (None, old, case.expected)
        try:
            case.check()
        except OutputError:  # only the lock and its empty folder were left to remove
            refused += 1
            assert contents(case.out) == case.expected and not case.partial.exists()
        assert not (checkpoints and any(checkpoints.iterdir()))
    assert step > 10 and refused <= 2


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def flip(path):
    data = bytearray(path.read_bytes() or b"\0")
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize("suffix", SINKS)
@pytest.mark.parametrize("share", [0.25, 0.85])
def test_damage_to_each_saved_file(suffix, share, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    case = case_for(tmp_path, suffix)
    case.interrupt(max(2, int(share * len(case.reports))), checkpoint_every=0)
    shutil.move(case.partial, tmp_path / "whole")
    names = [
        path.relative_to(tmp_path / "whole") for path in (tmp_path / "whole").rglob("*") if path.is_file()
    ]
    assert len(names) >= 3
    for name, harm in itertools.product(names, [cut, flip, os.unlink]):
        shutil.rmtree(case.folder)
        shutil.copytree(tmp_path / "whole", case.partial)
        harm(case.partial / name)
        case.check()


def test_damaged_columns_cost_only_their_own_sequence(tmp_path, caplog):
    case = Case(tmp_path, ".zarr", lengths=(2000, 2000)).expect()
    second = [report.sequence for report in case.reports].index("chr2")
    case.interrupt(second + 8, checkpoint_every=0)
    for path in (case.partial / "streamvit.columns").iterdir():
        path.unlink()
    reports = []
    case.check(on_progress=reports.append)
    assert "done again" in caplog.text
    assert {report.sequence for report in reports} == {"chr2"}


def test_a_damaged_state_costs_one_checkpoint(tmp_path):
    case = Case(tmp_path, lengths=[3000]).expect()
    case.interrupt(len(case.reports) - 3, checkpoint_every=0)
    flip(case.partial / "streamvit.state")
    reports = []
    case.check(on_progress=reports.append)
    assert len(reports) <= 6
