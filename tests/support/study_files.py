"""Damage, inspect and constrain the files of studies."""

import os
import stat
import time
from contextlib import contextmanager

import psutil
import pytest

from nicheboard.analysis.jobs.job import JOBS_DIRECTORY_NAME, Job, generate_job_id
from nicheboard.analysis.jobs.spec import JobSpec

# The runs of the stored study "cellohood". Its saved views and links are all of the first.
FIRST_RUN, SECOND_RUN = "20270109-181850-586f1", "20270109-181853-2337e"


def truncate_file(path, size=20):
    with path.open("rb+") as file:
        file.truncate(size)


def read_file_contents(directory):
    """Return the bytes of each file below `directory`, by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def list_accessible_paths(path):
    """Return the paths at or below `path` on which another account has any permission."""
    mask = stat.S_IRWXG | stat.S_IRWXO
    return [entry for entry in (path, *path.rglob("*")) if entry.stat().st_mode & mask]


def list_mapped_files(directory):
    """Return the files that this process has mapped from `directory`, deleted ones included."""
    paths = [region.path for region in psutil.Process().memory_maps()]
    return [path for path in paths if path.startswith(str(directory))]


def create_draft(directory, age_days, name=".draft-" + "a" * 32):
    """Create the temporary file of an interrupted atomic write, `age_days` old."""
    directory.mkdir(exist_ok=True)
    (path := directory / name).write_text("half written")
    os.utime(path, (modified := time.time() - age_days * 86_400, modified))
    return path


def create_job(root, state, **spec_fields):
    """Store a job without starting a process."""
    job = Job(root / JOBS_DIRECTORY_NAME / generate_job_id())
    job.create_directory(JobSpec(title="A job", **spec_fields), state)
    return job


@contextmanager
def set_umask(mask):
    previous_mask = os.umask(mask)
    try:
        yield
    finally:
        os.umask(previous_mask)


@contextmanager
def simulate_full_disk():
    """Make every write to a file by this process fail."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
