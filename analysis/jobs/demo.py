"""The demo study: a simulated cohort that is run as a job."""

import shutil
from typing import Final

from filelock import FileLock

from nicheboard.analysis.simulation.cohort import simulate

from .job import Job, create_jobs_directory
from .queue import JobQueue
from .spec import JobInputFiles, JobSpec

DEMO_STUDY_NAME: Final = "simulated-demo"

_CELL_COUNT = 120_000
_SLIDE_COUNT = 120
_MARKER_COUNT = 16


def submit_demo_job(queue: JobQueue) -> Job:
    """Submit the job that creates the demo study, or return it if it is already active."""
    jobs_directory = create_jobs_directory(queue.root)
    output_directory = queue.root.resolve() / DEMO_STUDY_NAME
    with FileLock(jobs_directory / "demo.lock"):
        for job, state in queue.list_jobs().items():
            if job.spec.output_directory == output_directory and not state.has_ended:
                return job
        input_directory = jobs_directory / "demo-input"
        shutil.rmtree(input_directory, ignore_errors=True)
        cohort = simulate(_CELL_COUNT, _SLIDE_COUNT, _MARKER_COUNT)
        cells_path, clinical_path = cohort.write_files(input_directory)
        spec = JobSpec(
            title="Building the simulated demo study",
            output_directory=output_directory,
            files=JobInputFiles(cells=(cells_path,), clinical=clinical_path, draft=input_directory),
        )
        return queue.submit_job(spec)
