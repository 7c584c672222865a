"""Submit jobs, to this machine or to the Celery workers."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Final

from filelock import FileLock

from nicheboard.analysis.config.option_types import DeviceName
from nicheboard.analysis.core.atomic_files import delete_stale_temporaries
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.storage.study import is_study

from .devices import PYTHON_COMMAND, ComputeDevice, list_usable_devices
from .job import (
    JOBS_DIRECTORY_NAME,
    SUPERVISOR_MODULE,
    Job,
    create_jobs_directory,
    generate_job_id,
    list_jobs,
)
from .scratch import restrict_directory
from .spec import JobSpec
from .state import JobState

MAX_ACTIVE_JOBS: Final = 50
JOB_RETENTION_DAYS: Final = 30
QUEUE_LOCK_FILE_NAME: Final = "queue.lock"

# Starts the supervisor and exits at once. The supervisor is then no descendant of the submitter,
# and survives when the submitter's process tree is killed.
_LAUNCHER_CODE = "import subprocess, sys; subprocess.Popen(sys.argv[1:], start_new_session=True)"


@dataclass(frozen=True)
class JobQueue:
    """The jobs of the directory of studies `root`. With a `broker`, Celery workers run them."""

    root: Path
    broker: str | None = None

    def list_jobs(self) -> dict[Job, JobState]:
        """Return the jobs with their states, oldest first."""
        return list_jobs(self.root)

    def list_devices(self, device_name: DeviceName) -> list[ComputeDevice]:
        """Return the devices on which a job that requests `device_name` could run now."""
        return list_usable_devices(self.root, bool(self.broker), device_name)

    def submit_job(self, spec: JobSpec) -> Job:
        """Queue `spec` and return at once. If it is already queued or running, return that job."""
        if spec.device == "cuda":
            self.list_devices("cuda")  # raises if there is none
        with self.acquire_lock():
            if duplicate := self._find_duplicate(spec):
                return duplicate
            self._validate_submission(spec)
            job = Job(self.root.resolve() / JOBS_DIRECTORY_NAME / generate_job_id())
            job.create_directory(spec, JobState(brokered=bool(self.broker)))
            self._dispatch_job(job)
        return job

    def resume_job(self, job: Job) -> None:
        """Queue a failed `job` again. It continues from its last checkpoint."""
        with self.acquire_lock():
            if (state := job.read_state()).status == "failed":
                self._validate_submission(job.spec)
                job.requeue(JobState(brokered=bool(self.broker), losses=state.losses))
                self._dispatch_job(job)

    def delete_expired_jobs(self) -> None:
        """Delete the jobs that ended long ago, and the temporary files of killed jobs."""
        restrict_directory(self.root / JOBS_DIRECTORY_NAME)
        delete_stale_temporaries(self.root)
        expiry_time = time.time() - JOB_RETENTION_DAYS * 86_400
        for job, state in self.list_jobs().items():
            with suppress(OSError, InputError):
                if state.has_ended and job.directory.stat().st_mtime < expiry_time:
                    job.delete_files()

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Keep other processes from submitting or resuming a job."""
        try:
            with FileLock(create_jobs_directory(self.root) / QUEUE_LOCK_FILE_NAME):
                yield
        except OSError as error:
            raise InputError(
                f"The job cannot be stored ({error.strerror}). Check the free space, and the "
                "permission to write in the directory of studies."
            ) from error

    def _find_duplicate(self, spec: JobSpec) -> Job | None:
        """Return the queued or running job with an identical spec, unless it is being cancelled."""
        root = self.root.resolve()
        for job, state in self.list_jobs().items():
            is_identical = job.spec.model_dump(context=root) == spec.model_dump(context=root)
            if is_identical and not (state.has_ended or job.is_cancelled):
                return job
        return None

    def _validate_submission(self, spec: JobSpec) -> None:
        """Raise InputError if the queue is full, a study is missing, or another job conflicts."""
        active_specs = [job.spec for job, state in self.list_jobs().items() if not state.has_ended]
        if len(active_specs) >= MAX_ACTIVE_JOBS:
            raise InputError(f"{MAX_ACTIVE_JOBS} jobs are waiting, which is the limit. Try later.")
        required_studies = [] if spec.files else [spec.output_directory]
        required_studies += [spec.frozen.study] if spec.frozen else []
        for directory in required_studies:
            if not is_study(directory):
                raise InputError(
                    f'The study "{directory.name}" was deleted or renamed. Open the list of '
                    "studies."
                )
        if not spec.files:
            return
        if spec.output_directory in (active.output_directory for active in active_specs):
            raise InputError(
                f'A study "{spec.output_directory.name}" is being created. Choose another name.'
            )
        active_drafts = {active.files.draft for active in active_specs if active.files}
        if spec.files.draft and spec.files.draft in active_drafts:
            raise InputError("These files are already being run. See the list of studies.")

    def _dispatch_job(self, job: Job) -> None:
        try:
            if self.broker:
                from .broker import send_job  # Celery is an optional dependency

                send_job(self.broker, job)
            else:
                _launch_supervisor(job)
        except InputError as error:
            job.write_state(JobState(status="failed", reason=error.message))


def _launch_supervisor(job: Job) -> None:
    supervisor_command = [*PYTHON_COMMAND, "-m", SUPERVISOR_MODULE, str(job.directory)]
    command = [*PYTHON_COMMAND, "-S", "-c", _LAUNCHER_CODE, *supervisor_command]
    try:
        with job.log_path.open("ab") as log:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(
            "Its process cannot be started. Check the machine's free memory and disk space."
        ) from error


@dataclass(frozen=True)
class QueueStatus:
    """A snapshot of a queue that any user may see: it reveals no job's title or study."""

    _queue: JobQueue

    def list_devices(self, device_name: DeviceName = "auto") -> list[ComputeDevice]:
        """Return the devices on which a job that requests `device_name` could run now."""
        return self._queue.list_devices(device_name)

    def count_jobs_ahead(self, job: Job) -> int:
        """Return the number of queued or running jobs that were submitted before `job`."""
        return sum(job_id < job.id for job_id in self._active_job_ids)

    @cached_property
    def _active_job_ids(self) -> list[str]:
        return [job.id for job, state in self._queue.list_jobs().items() if not state.has_ended]
