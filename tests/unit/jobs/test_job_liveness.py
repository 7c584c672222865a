"""A job is reported as killed only if it has no supervisor, however slow the machine is."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from study_files import create_job

from nicheboard.analysis.jobs import queue
from nicheboard.analysis.jobs.devices import detect_machine
from nicheboard.analysis.jobs.job import KILLED_MESSAGE, SUPERVISOR_MODULE, get_probe_lock
from nicheboard.analysis.jobs.spec import JobInputFiles, JobSpec
from nicheboard.analysis.jobs.state import JobState
from nicheboard.analysis.jobs.supervisor import supervise_job


def create_unclaimed_job(root, age_seconds):
    job = create_job(root, JobState(), output_directory=root / "study")
    os.utime(job.directory / "state.json", (time.time() - age_seconds,) * 2)
    return job


@pytest.fixture
def stalled_supervisor(tmp_path):
    """A job submitted an hour ago, and a stub of its supervisor that never takes the lock."""
    job = create_unclaimed_job(tmp_path, 3_600)
    arguments = ["-m", SUPERVISOR_MODULE, str(job.directory)]
    command = [sys.executable, "-c", "print(flush=True); input()", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield job, process
        process.kill()


def test_read_state_is_queued_while_the_supervisor_starts(stalled_supervisor):
    job, _ = stalled_supervisor
    assert job.read_state().status == "queued"


def test_read_state_is_failed_once_the_starting_supervisor_dies(stalled_supervisor):
    job, process = stalled_supervisor
    process.kill()
    process.wait()
    assert (job.read_state().status, job.read_state().reason) == ("failed", KILLED_MESSAGE)


def test_read_state_ignores_the_supervisor_of_another_job(stalled_supervisor, tmp_path):
    assert create_unclaimed_job(tmp_path, 3_600).read_state().status == "failed"


def test_read_state_does_not_mistake_a_concurrent_probe_for_the_supervisor(tmp_path):
    job = create_job(tmp_path, JobState(status="running", claimed=True), output_directory=tmp_path)
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: job.read_state().status, range(100))) == {"failed"}


def test_supervise_job_waits_for_a_stalled_liveness_probe(tmp_path):
    job = create_unclaimed_job(tmp_path, 0)
    job.request_cancellation()
    supervisor = threading.Thread(target=supervise_job, args=[job, detect_machine()])
    liveness_lock = job.get_liveness_lock()
    with get_probe_lock(liveness_lock), liveness_lock:
        supervisor.start()
        supervisor.join(2.5)  # longer than a supervisor with a lock timeout would wait
    supervisor.join()
    assert job.read_stored_state().status == "cancelled"


@pytest.mark.parametrize(
    ("orphan_fields", "expected_status", "is_restarted"),
    [
        ({"attempt_count": 3}, "failed", False),
        ({"run_id": "saved"}, "done", False),
        ({"attempt_count": 1}, "failed", True),
    ],
)
def test_supervise_job_restarts_an_orphan_only_if_it_is_unfinished_and_has_attempts_left(
    tmp_path, orphan_fields, expected_status, is_restarted
):
    orphan_state = JobState(status="running", claimed=True, brokered=True, **orphan_fields)
    job = create_job(tmp_path, orphan_state, output_directory=tmp_path)
    job.log_path.mkdir()  # so that a restart fails before any process starts
    supervise_job(job, detect_machine())
    state = job.read_stored_state()
    assert state.status == expected_status
    assert ("cannot be started" in state.reason) == is_restarted


def test_submit_job_fails_the_job_if_no_process_can_start(tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "PYTHON_COMMAND", (str(tmp_path / "missing-python"),))
    files = JobInputFiles(cells=[tmp_path / "cells.csv"])
    spec = JobSpec(title="A job", output_directory=tmp_path / "study", files=files)
    state = queue.JobQueue(tmp_path).submit_job(spec).read_state()
    assert state.status == "failed"
    assert "cannot be started" in state.reason
