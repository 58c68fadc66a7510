"""Signals, kills, second copies and full disks, with real processes."""

import os
import resource
import signal
import subprocess
import threading
import time

import pytest
from resume_cases import MODEL, STREAMVIT, Case, contents, kill_test, report_every_block

from streamvit.errors import ResumeError
from streamvit.jobs.signals import SIGNALS, Interrupted, interruptible, stopping
from streamvit.jobs.status import status
from streamvit.jobs.tasks import Task
from streamvit.resources import Resources

pytestmark = pytest.mark.usefixtures(report_every_block.__name__)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture
def start(tmp_path):
    """Starts `streamvit decode` on a case, and kills whatever is left afterwards."""
    MODEL.save(tmp_path / "model.json")
    processes = []

    def start(case, *arguments, input=None, **options):
        command = [*STREAMVIT, "decode", tmp_path / "model.json", input or case.genome, "-o", case.out]
        command += ["--threads", "1", *arguments]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_random_kills(tmp_path):
    cases = [("decode", "checkpoint", ".zarr"), ("posterior", "online", ".bed")]
    tally = kill_test["campaign"](tmp_path, 4, 1, cases)
    assert tally["kills in work"] and tally["runs that resumed saved work"]


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_saves_and_the_handlers_come_back(number, tmp_path):
    case = Case(tmp_path).expect()
    handlers = [signal.getsignal(each) for each in SIGNALS]

    def send(progress):
        if progress[:3] == case.reports[5][:3]:
            os.kill(os.getpid(), number)
            wait_until(stopping)

    with pytest.raises(Interrupted) as stop:
        case.run(on_progress=send)
    assert stop.value.status == 128 + number
    assert [signal.getsignal(each) for each in SIGNALS] == handlers
    wait_until(lambda: status(case.out).condition == "stopped")
    assert status(case.out).progress[:3] == case.reports[5][:3]
    case.check()


def test_a_signal_does_not_wait_for_work_that_is_stuck(monkeypatch):
    monkeypatch.setattr("streamvit.jobs.signals.GRACE", 0.05)
    let_go = threading.Event()

    def stuck():
        os.kill(os.getpid(), signal.SIGTERM)
        let_go.wait()

    with pytest.raises(Interrupted):
        interruptible(stuck)
    let_go.set()


def test_a_job_runs_off_the_main_thread(tmp_path):
    case = Case(tmp_path).expect()
    thread = threading.Thread(target=case.run)
    thread.start()
    thread.join()
    assert contents(case.out) == case.expected


def test_a_second_copy_is_refused_until_the_first_has_stopped(tmp_path, start):
    case = Case(tmp_path, task=Task("decode", MODEL), lengths=[300_000])
    first = start(case, "--block-size", "20", "--checkpoint-every", "0")
    wait_until(lambda: status(case.out).progress or first.poll() is not None)
    with pytest.raises(ResumeError, match=f"still running .process {first.pid} "):
        case.run()
    first.terminate()
    assert first.wait() == 128 + signal.SIGTERM
    assert "same command" in first.stderr.read()
    assert status(case.out).condition == "stopped"
    case.options["resources"] = Resources()
    case.expect().check()


def test_a_job_blocked_on_a_pipe_stops_and_is_not_resumed(tmp_path, start):
    case = Case(tmp_path, task=Task("decode", MODEL)).expect()
    blocked = start(case, "--checkpoint-every", "0", input="-", stdin=subprocess.PIPE)
    wait_until(lambda: status(case.out).owner)
    blocked.send_signal(signal.SIGUSR1)
    assert blocked.wait(60) == 128 + signal.SIGUSR1
    assert not case.out.exists() and status(case.out).progress is None
    assert (
        "resuming"
        not in start(case, input="-", stdin=subprocess.PIPE).communicate(case.genome.read_text())[1]
    )
    assert contents(case.out) == case.expected and not case.partial.exists()


def test_a_full_disk_keeps_the_work(tmp_path, start, caplog):
    case = Case(tmp_path, ".npy", Task("decode", MODEL), lengths=[400_000], resources=Resources()).expect()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    process = start(case, "--block-size", "50000", "--checkpoint-every", "0", preexec_fn=limit)
    message = process.communicate()[1]
    assert process.returncode == 1 and "cannot be written" in message and "Traceback" not in message
    assert not case.out.exists()
    case.check()
    assert "resuming" in caplog.text and "done again" not in caplog.text
