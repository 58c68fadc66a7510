"""Jobs on a real `dask scheduler` with `dask worker` processes, all on loopback."""

import contextlib
import gc
import gzip
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from command_line import DATA, attempt, fields, refuse, start, succeed

import streamvit as sv
from streamvit.jobs import cluster as clusters

distributed = pytest.importorskip("distributed")

MODEL, PIECE = DATA / "gc2.json", DATA / "human_chr16_piece.fa"
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


class Dask:
    """A scheduler, its workers and a client. They run in a folder of their own, as on another node."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0")
        self.client = distributed.Client(scheduler_file=str(self.file), set_as_default=False, timeout=120)
        self.address = self.client.scheduler.address

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", self.file, *ON_LOOPBACK]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def add_worker(self, *arguments):
        return self._start("worker", "--nthreads", "1", "--no-nanny", *arguments)

    def wait_for(self, count):
        until(lambda: len(self.client.nthreads()) == count)

    def tasks(self):
        gc.collect()
        return self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    def close(self):
        self.client.close(timeout=2)
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with contextlib.closing(Dask(tmp_path_factory.mktemp("dask"))) as running:
        running.add_worker()
        running.add_worker()
        running.wait_for(2)
        yield running


@pytest.fixture(scope="module")
def model():
    return sv.load_model(MODEL)


@pytest.fixture(scope="module")
def x():
    return np.asarray(sv.open(PIECE)["chr16"][:40_000])


@pytest.fixture(scope="module")
def expected():
    return succeed("decode", MODEL, PIECE).stdout


@pytest.mark.parametrize("method", ["online", "standard", "checkpoint", "hirschberg"])
def test_the_path_has_the_same_bytes(method, dask, model, x):
    log_prob, path = sv.decode(model, x, method=method, block_size=5000, client=dask.client)
    alone = sv.decode(model, x, threads=1)
    assert log_prob == alone.log_prob and path.tobytes() == alone.path.tobytes()


def test_probabilities_and_training_agree(dask, model, x):
    there = {"block_size": 5000, "client": dask.client}
    alone = sv.posterior(model, x, threads=1)
    assert np.allclose(sv.posterior(model, x, **there).probabilities, alone.probabilities, rtol=0, atol=1e-9)
    assert sv.score(model, x, **there) == pytest.approx(alone.log_likelihood, rel=1e-12)
    fitted, wanted = sv.fit(model, [x], iterations=3, **there), sv.fit(model, [x], iterations=3, threads=1)
    assert fitted.log_likelihoods == pytest.approx(wanted.log_likelihoods, rel=1e-12)
    assert np.allclose(fitted.model.transitions, wanted.model.transitions, rtol=0, atol=1e-9)
    until(lambda: dask.tasks() == 0)


@pytest.mark.parametrize("limit", [8 << 20, 1 << 14])
def test_blocks_travel_in_batches_that_may_be_cut_short(dask, model, x, limit):
    set_limit = f"from streamvit.trellis import scheduler; scheduler.BATCH_BYTES = {limit}"
    there, alone = {"max_memory": "400K", "client": dask.client}, sv.posterior(model, x, threads=1)
    dask.client.run(exec, set_limit, {})
    try:
        for method in ("online", "standard", "checkpoint"):
            options = there | {"max_memory": "2M"} if method == "standard" else there
            assert (sv.decode(model, x, method=method, **options).path == sv.decode(model, x).path).all()
        assert np.allclose(sv.posterior(model, x, **there)[1], alone.probabilities, rtol=0, atol=1e-9)
    finally:
        dask.client.run(exec, set_limit.replace(str(limit), "8 << 20"), {})


def test_a_model_that_never_forgets(dask):
    model = sv.HMM([0.5, 0.5], np.eye(2), sv.Categorical([[1, 0], [0.5, 0.5]]))
    x = np.append(np.zeros(20_000, np.uint8), 1)
    assert sv.decode(model, x, block_size=1000, client=dask.client).path.all()


@pytest.mark.parametrize("name", ["x.fa", "x.fa.gz", "x.zarr", "x.h5"])
def test_workers_read_each_format_by_a_relative_name(name, dask, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if ".fa" in name:
        (tmp_path / name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(PIECE.read_bytes()))
    else:
        succeed("convert", PIECE, name)
    succeed("decode", MODEL, name, "-o", "x.bed", "--scheduler", dask.address, "--block-size", 20_000)
    assert (tmp_path / "x.bed").read_text() == expected


def test_a_bad_symbol_is_placed(dask, model):
    with pytest.raises(sv.BadObservation, match="position 4,000"):
        sv.decode(model, "ACGT" * 1000 + "X" + "ACGT" * 1000, block_size=500, client=dask.client)


def test_a_worker_keeps_one_copy_of_a_model_until_the_next_comes(dask, model):
    def mark(model, _):
        from streamvit.trellis.evidence import derived

        return os.getpid(), derived(model).setdefault("mark", os.urandom(8))

    cluster = clusters.Cluster(dask.client)
    marks = {cluster.submit(mark, model, None).result() for _ in range(10)}
    assert len(marks) == len(dict(marks))
    for _ in range(5):
        assert cluster.submit(mark, sv.load_model(MODEL), None).result() not in marks
    until(lambda: dask.tasks() <= cluster.width() + 1)


def long_job(dask, out):
    """A client that has saved some work and has much left."""
    slowly = ["--block-size", 500, "--checkpoint-every", 0]
    process = start("decode", MODEL, PIECE, "-o", out, "--scheduler", dask.address, *slowly)
    until(
        lambda: (
            process.poll() is not None
            or out.with_suffix(".bed.partial").joinpath("streamvit.previous").exists()
        )
    )
    assert process.poll() is None, process.communicate()[1]
    return process


def test_workers_die_and_join_during_a_job(dask, expected, tmp_path):
    workers = [process for process in dask.processes[1:] if process.poll() is None]
    process = long_job(dask, tmp_path / "x.bed")
    assert dask.tasks() < 20
    for worker in workers:  # all of them, so that the model is lost too
        worker.kill()
        dask.add_worker()
    assert process.wait() == 0, process.communicate()[1]
    assert (tmp_path / "x.bed").read_text() == expected
    dask.wait_for(2)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_client_resumes(stop, dask, expected, tmp_path):
    process = long_job(dask, tmp_path / "x.bed")
    process.send_signal(stop)
    process.communicate()
    assert process.returncode in (128 + stop, -signal.SIGKILL)
    rerun = succeed("decode", MODEL, PIECE, "-o", tmp_path / "x.bed", "--scheduler", dask.address)
    assert "resuming" in rerun.stderr and (tmp_path / "x.bed").read_text() == expected


def test_a_batch_outlives_a_bad_input_and_a_worker(dask, expected, tmp_path):
    inputs = [tmp_path / f"s{i}.fa" for i in range(3)]
    inputs[0].write_text(">chr\nACGTX\n")
    for path in inputs[1:]:
        path.write_bytes(PIECE.read_bytes())
    batch = ("batch", MODEL, *inputs, "-o", tmp_path / "out", "--scheduler", dask.address)
    process = start(*batch, "--block-size", 500, "--checkpoint-every", 0)
    state = until(lambda: list(tmp_path.glob("out/s[12].bed.partial/streamvit.previous")))[0]
    holder = int(state.with_name("streamvit.lock").read_text().split()[1])
    next(worker for worker in dask.processes if worker.pid == holder).kill()
    dask.add_worker()
    table = fields(process.communicate()[0].decode())
    assert process.returncode == 1 and [row[1] for row in table[1:]] == ["failed", "done", "done"]
    assert [path.read_text() for path in tmp_path.glob("out/s*")] == [expected] * 2
    assert [row[1] for row in fields(attempt(*batch).stdout)[1:]] == ["failed", "skipped", "skipped"]
    dask.wait_for(2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("name", ["x.fa", "x.npy"])
def test_a_worker_that_cannot_see_the_input(name, dask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.fa").write_bytes(PIECE.read_bytes())
    succeed("convert", "x.fa", "x.npy")
    private = f"/proc/self/cwd/{name}"  # a path that means something else to a worker
    message = refuse("decode", MODEL, private, "--scheduler", dask.address)
    assert "cannot see" in message and private in message
    assert "cannot see" in attempt("batch", MODEL, private, "-o", "out", "--scheduler", dask.address).stderr


def test_a_late_worker_of_another_version_and_then_a_lost_scheduler(tmp_path):
    with contextlib.closing(Dask(tmp_path)) as other:
        process = start("score", MODEL, PIECE, "--scheduler", other.address)
        assert b"waiting for workers" in process.stderr.readline()
        worker = other.add_worker("--preload", "import streamvit; streamvit.__version__ = '0.0.1'")
        message = process.communicate()[1].decode()
        assert process.returncode == 1 and "0.0.1" in message and sv.__version__ in message

        worker.kill()
        other.wait_for(0)
        process = start("score", MODEL, PIECE, "--scheduler", other.address)
        assert b"waiting for workers" in process.stderr.readline()
        other.scheduler.kill()
        message = process.communicate()[1].decode()
        assert process.returncode == 1 and "scheduler" in message and "Traceback" not in message


def test_no_scheduler_and_no_client(model, monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_TIMEOUT", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert f"No dask scheduler answers at {address}" in refuse(
            "score", MODEL, PIECE, "--scheduler", address
        )
    with pytest.raises(sv.StreamvitError, match=r"distributed\.Client"):
        sv.decode(model, "ACGT", client="tcp://127.0.0.1:8786")


def test_a_local_cluster_listens_on_loopback_and_leaves_nothing(expected):
    process = start("decode", MODEL, "-", "--workers", 2, "--block-size", 20_000, "--quiet")
    process.stdin.write(PIECE.read_bytes()[:-100])
    process.stdin.flush()  # more than a pipe holds, so the cluster has started
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    sockets = [entry for member in family for entry in member.net_connections()]
    assert {entry.laddr.ip for entry in sockets if entry.status == "LISTEN"} == {"127.0.0.1"}
    assert process.communicate(PIECE.read_bytes()[-100:]) == (expected.encode(), b"")
    assert not [member for member in psutil.wait_procs(family, 20)[1] if member.status() != "zombie"]
