"""A job's directory: its spec, its state, and the lock that shows its supervisor to be alive."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Final

import psutil
from filelock import FileLock, Timeout

from nicheboard.analysis.core.atomic_files import (
    delete_directory_atomically,
    write_atomically,
    write_text_atomically,
)
from nicheboard.analysis.core.errors import InputError

from .scratch import create_private_directory
from .spec import JobSpec
from .state import JobState

JOBS_DIRECTORY_NAME: Final = ".jobs"
KILLED_MESSAGE: Final = "Its process was stopped from outside, perhaps for lack of memory."
SUPERVISOR_MODULE: Final = "nicheboard.analysis.jobs.supervisor"

_SPEC_FILE_NAME = "order.json"
# The time after submission during which a job need not have a supervisor process yet.
_LAUNCH_GRACE_SECONDS = 60
_MAX_ATTEMPTS = 3
_RESERVE_BYTES = 2**17


def generate_job_id() -> str:
    """Return a new job id. Ids sort by time, which defines the order of the queue."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:8]}"


@dataclass(frozen=True)
class Job:
    """A handle on a job's directory. Any process can read the job's state or cancel it."""

    directory: Path

    @property
    def id(self) -> str:
        """The name of the job's directory."""
        return self.directory.name

    @property
    def root(self) -> Path:
        """The directory of studies that the job belongs to."""
        return self.directory.parent.parent

    @property
    def checkpoint_directory(self) -> Path:
        """Where the run stores its finished stages."""
        return self.directory / "stages"

    @property
    def temporary_directory(self) -> Path:
        """Where the worker process puts temporary files, such as an unpacked archive."""
        return self.directory / "tmp"

    @property
    def log_path(self) -> Path:
        """The file that receives the output of the supervisor and the worker process."""
        return self.directory / "log.txt"

    @cached_property
    def spec(self) -> JobSpec:
        """The job's specification, as it was when first read."""
        content = (self.directory / _SPEC_FILE_NAME).read_bytes()
        return JobSpec.model_validate_json(content, context=self.root)

    @property
    def is_cancelled(self) -> bool:
        """Whether cancellation has been requested."""
        return self._cancellation_path.exists()

    def create_directory(self, spec: JobSpec, state: JobState) -> None:
        """Create the job's directory atomically, with `spec` and the initial `state`."""
        with write_atomically(self.directory) as temporary_directory:
            new_job = Job(temporary_directory)
            new_job.write_state(state)
            new_job.write_spec(spec)

    def write_spec(self, spec: JobSpec) -> None:
        """Store `spec`. The cached `spec` of this object is not updated."""
        text = spec.model_dump_json(indent=1, context=self.root)
        write_text_atomically(self.directory / _SPEC_FILE_NAME, text)

    def get_liveness_lock(self) -> FileLock:
        """Return the lock that the supervisor holds. The OS releases it if that process dies."""
        return FileLock(self.directory / "alive.lock")

    def read_state(self) -> JobState:
        """Return the actual state, which differs from the stored one if the supervisor died."""
        state = self.read_stored_state()
        if state.has_ended:
            return state
        if state.claimed:
            is_orphaned = not is_lock_held(self.get_liveness_lock())
        else:
            is_orphaned = self.is_cancelled or not (state.brokered or self._is_starting())
        # The job may have started or ended since `state` was read.
        if not is_orphaned or self.read_stored_state() != state:
            return self.read_stored_state()
        return self.resolve_orphaned_state(state)

    def resolve_orphaned_state(self, state: JobState) -> JobState:
        """Return the state that follows from `state` when the job has no supervisor."""
        if state.run_id:
            return state.replace(status="done")
        if self.is_cancelled:
            return state.replace(status="cancelled")
        if state.brokered and state.attempt_count < _MAX_ATTEMPTS:
            return state.replace(status="queued", claimed=False, reason="Its worker stopped.")
        return state.replace(status="failed", reason=KILLED_MESSAGE)

    def read_stored_state(self) -> JobState:
        """Return the contents of the state file."""
        return JobState.model_validate_json(self._state_path.read_bytes())

    def write_state(self, state: JobState) -> None:
        """Store `state`.

        A queued job reserves some disk space, so that its final state fits on a full disk.
        """
        reserve_path = self.directory / "reserve"
        if state.has_ended:
            reserve_path.unlink(missing_ok=True)
        with write_atomically(self._state_path) as temporary_path:
            if not (state.has_ended or state.claimed):
                reserve_path.write_bytes(bytes(_RESERVE_BYTES))
            temporary_path.write_text(state.model_dump_json(), "utf-8")

    def request_cancellation(self) -> None:
        """Ask the supervisor to stop the job, unless it has ended."""
        if not self.read_state().has_ended:
            self._cancellation_path.touch()

    def requeue(self, state: JobState) -> None:
        """Store the queued `state`, and drop a cancellation that raced with the job's failure."""
        self._cancellation_path.unlink(missing_ok=True)
        self.write_state(state)

    def delete_files(self) -> None:
        """Delete an ended job's directory, with its checkpoints."""
        if not self.read_state().has_ended:
            raise InputError("This job is queued or running. Cancel it first.")
        delete_directory_atomically(self.directory)

    def _is_starting(self) -> bool:
        """Return whether a supervisor is about to take the lock. Its imports may be very slow."""
        if time.time() - self._state_path.stat().st_mtime < _LAUNCH_GRACE_SECONDS:
            return True
        commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
        return any(
            command[-2:-1] == [SUPERVISOR_MODULE] and Path(command[-1]).name == self.id
            for command in commands
        )

    @property
    def _state_path(self) -> Path:
        return self.directory / "state.json"

    @property
    def _cancellation_path(self) -> Path:
        return self.directory / "cancel"


def is_lock_held(lock: FileLock) -> bool:
    """Return whether another process holds `lock`, by trying to acquire it."""
    try:
        with get_probe_lock(lock), lock.acquire(blocking=False):
            return False
    except Timeout:
        return True


def get_probe_lock(lock: FileLock) -> FileLock:
    """Return the lock that is held around each attempt on `lock`, so that probes never collide."""
    return FileLock(Path(lock.lock_file).with_name("look.lock"))


def create_jobs_directory(root: Path) -> Path:
    """Return the jobs directory of `root`. It is private: checkpoints and logs hold study data."""
    directory = root.resolve() / JOBS_DIRECTORY_NAME
    create_private_directory(directory)
    return directory


def list_jobs(root: Path) -> dict[Job, JobState]:
    """Return the jobs of the directory of studies `root` with their states, oldest first."""
    states = {}
    for job in map(Job, sorted((root.resolve() / JOBS_DIRECTORY_NAME).glob("[0-9]*"))):
        with suppress(OSError, ValueError):  # just deleted, or another user's or version's
            _ = job.spec  # cached now, so that callers can use it after the job is deleted
            states[job] = job.read_state()
    return states
