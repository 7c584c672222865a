"""Submit jobs, and wait for their states."""

import time

import psutil

from nicheboard.analysis.config.run_options import RetrainOptions
from nicheboard.analysis.jobs.queue import JobQueue
from nicheboard.analysis.jobs.retrain_plan import build_retrain_job_spec


def submit_retraining(study, broker=None, endless=False, **options):
    """Queue a new run of `study`. An `endless` run trains until it is cancelled."""
    retrain_options = RetrainOptions(**options, steps=10**6 if endless else None)
    job_spec = build_retrain_job_spec(study, retrain_options)
    return JobQueue(study.directory.parent, broker).submit_job(job_spec)


def wait_until(get_result, timeout=120):
    """Return the first true result of `get_result`, or fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := get_result()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.03)
    return result


def wait_for_status(job, status, stage=None):
    """Return the job's state once it has `status`, and `stage` if one is specified."""

    def get_matching_state():
        state = job.read_state()
        assert state.status == status or not state.has_ended, state
        return state.status == status and stage in (None, state.stage) and state

    return wait_until(get_matching_state)


def find_worker_process(job):
    """Return the process that executes `job`, or None. Its parent is the supervisor."""
    expected_arguments = ["nicheboard.analysis.pipeline.worker", str(job.directory)]
    for process in psutil.process_iter(["cmdline"]):
        if (process.info["cmdline"] or [])[-2:] == expected_arguments:
            return process
    return None
