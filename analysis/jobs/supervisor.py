"""Supervise one job: wait for a device, run a new worker process, and record its state.

On one machine this runs as `python -m nicheboard.analysis.jobs.supervisor JOB_DIRECTORY`. A Celery
worker calls `supervise_job` instead.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import override

from filelock import Timeout

from nicheboard.analysis.core.progress import RunStage

from .devices import (
    PYTHON_COMMAND,
    VISIBLE_GPUS_VARIABLE,
    ComputeDevice,
    Machine,
    detect_machine,
    get_device_lock,
)
from .job import KILLED_MESSAGE, Job, get_probe_lock, list_jobs
from .state import JobEvent, JobState

_WORKER_MODULE = "nicheboard.analysis.pipeline.worker"
_NICENESS = 10
_POLL_SECONDS = 0.2
_EXIT_TIMEOUT_SECONDS = 5


def supervise_job(job: Job, machine: Machine) -> None:
    """Run `job` on a device of `machine`, unless it has ended or has another supervisor."""
    with suppress(Timeout), ExitStack() as locks:
        liveness_lock = job.get_liveness_lock()
        with get_probe_lock(liveness_lock):
            locks.enter_context(liveness_lock.acquire(blocking=False))
        state = job.read_stored_state()
        if state.claimed and not state.has_ended:  # an earlier supervisor died
            state = job.resolve_orphaned_state(state)
            job.write_state(state)
        if state.has_ended:
            return
        state = state.replace(status="queued", claimed=True, reason="")
        job.write_state(state)
        try:
            if not (devices := machine.select_devices(job.spec.device)):
                state = state.replace(reason="The machine that took it has no CUDA device.")
            elif device := _acquire_device(job, machine, devices, locks):
                state = _run_worker_process(job, state, device)
        except OSError as error:
            state = state.replace(reason=f"Its process cannot be started ({error}).")
        _finish_job(job, state)


def _acquire_device(
    job: Job, machine: Machine, devices: tuple[ComputeDevice, ...], locks: ExitStack
) -> ComputeDevice | None:
    """Wait for one of `devices` and add its lock to `locks`. Return None on cancellation.

    Older local jobs go first. The broker orders its own jobs.
    """
    while not job.is_cancelled:
        has_older_job = any(
            queued_job.id < job.id and machine.select_devices(queued_job.spec.device) == devices
            for queued_job, state in list_jobs(job.root).items()
            if state.status == "queued" and not state.brokered
        )
        if not has_older_job:
            for device in devices:
                with suppress(Timeout):
                    locks.enter_context(get_device_lock(job.root, device).acquire(blocking=False))
                    return device
        time.sleep(_POLL_SECONDS)
    return None


def _run_worker_process(job: Job, state: JobState, device: ComputeDevice) -> JobState:
    """Run the job's worker process on `device`, and return the state after it has exited."""
    state = state.replace(
        status="running",
        device=device.name,
        stage=RunStage.STARTING,
        progress=0.0,
        stage_seconds={},
        attempt_count=state.attempt_count + 1,
    )
    job.temporary_directory.mkdir(exist_ok=True)
    environment = {VISIBLE_GPUS_VARIABLE: device.gpu or "", "TMPDIR": str(job.temporary_directory)}
    with (
        job.log_path.open("ab") as log,
        subprocess.Popen(
            [*PYTHON_COMMAND, "-m", _WORKER_MODULE, str(job.directory)],
            env=os.environ | environment,
            stdin=subprocess.PIPE,  # the worker exits when this pipe closes
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        ) as process,
    ):
        reader = _EventReader(process, state)
        reader.start()
        while reader.is_alive() and not job.is_cancelled:
            with suppress(OSError):  # the worker reports a full disk itself
                job.write_state(reader.state)
            reader.join(_POLL_SECONDS)
        if job.is_cancelled:
            process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_TIMEOUT_SECONDS)
        process.kill()
        reader.join()
    state = reader.state
    if state.run_id or state.reason or job.is_cancelled:
        return state
    if process.returncode < 0:
        return state.replace(reason=KILLED_MESSAGE)
    return state.replace(
        reason=f"Nicheboard failed here. The cause is in {job.log_path}; please report it."
    )


def _finish_job(job: Job, state: JobState) -> None:
    """Delete the files that are no longer needed, and store the final state."""
    if state.run_id:
        status = "done"
    elif job.is_cancelled:
        status = "cancelled"
    else:
        status = "failed"
    shutil.rmtree(job.temporary_directory, ignore_errors=True)
    if status != "failed":
        shutil.rmtree(job.checkpoint_directory, ignore_errors=True)
    if draft_directory := job.spec.files and job.spec.files.draft:
        if status == "done":
            shutil.rmtree(draft_directory, ignore_errors=True)
        else:  # a draft expires by its modification time, and resuming needs its files
            with suppress(OSError):
                os.utime(draft_directory)
    job.write_state(state.replace(status=status))


class _EventReader(threading.Thread):
    """A thread that applies each event on the stdout of `process` to `state`."""

    def __init__(self, process: subprocess.Popen[bytes], state: JobState) -> None:
        super().__init__(daemon=True)
        self._process = process
        self.state = state

    @override
    def run(self) -> None:
        previous_time = time.monotonic()
        for line in self._process.stdout or ():
            if line.endswith(b"}\n"):  # neither truncated nor printed by a library on import
                current_time = time.monotonic()
                event = JobEvent.model_validate_json(line)
                self.state = self.state.apply_event(event, current_time - previous_time)
                previous_time = current_time


def _lower_priority() -> None:
    """Give the web server precedence. Linux's autogroup scheduling needs its own nice value."""
    with suppress(AttributeError, OSError):
        os.nice(_NICENESS)
        Path("/proc/self/autogroup").write_text(str(_NICENESS))


if __name__ == "__main__":
    _lower_priority()
    supervise_job(Job(Path(sys.argv[1])), detect_machine())
