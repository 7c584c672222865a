"""The process of one job: `python -m nicheboard.analysis.pipeline.worker JOB_DIRECTORY`.

It sends events to its supervisor as JSON lines on stdout, which works even if the disk is full.
"""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.jobs.job import Job
from nicheboard.analysis.jobs.spec import JobSpec
from nicheboard.analysis.jobs.state import JobEvent
from nicheboard.analysis.storage.study import Study

from .apply_run import apply_run
from .cohort_sources import CohortSources
from .create_study import create_run
from .retrain_study import execute_plan


class _PipeProgress(Progress):
    """Sends a run's progress to the supervisor through `pipe`."""

    def __init__(self, pipe: TextIO, checkpoint_directory: Path) -> None:
        self._pipe = pipe
        self.checkpoint_directory = checkpoint_directory

    def update(self, stage: str, done: int, total: int) -> None:
        self.send_event(JobEvent(stage=RunStage(stage), progress=done / total))

    def report_losses(self, losses: Sequence[float]) -> None:
        self.send_event(JobEvent(losses=tuple(losses)))

    def report_completion(self, run_id: str) -> None:
        self.send_event(JobEvent(run_id=run_id))

    def send_event(self, event: JobEvent) -> None:
        print(event.model_dump_json(exclude_defaults=True), file=self._pipe, flush=True)


def execute_job_spec(spec: JobSpec, progress: Progress) -> None:
    """Retrain a study, apply a frozen run or fit a new cohort, as `spec` specifies."""
    directory = spec.output_directory
    if (files := spec.files) is None:
        execute_plan(Study(directory), spec.plan, progress)
        return
    sources = CohortSources(
        files.cells, files.clinical, files.slide_sheet, files.columns, files.images
    )
    if frozen := spec.frozen:
        study = Study(frozen.study)
        apply_run(study, sources, directory, frozen.transfer, frozen.finding, progress, spec.uid)
    else:
        create_run(sources, directory, spec.plan.settings, progress, spec.uid)


def main(job: Job) -> None:
    """Execute `job` until it is done, SIGTERM arrives, or the supervisor exits."""
    threading.Thread(target=_watch_supervisor, daemon=True).start()
    # SystemExit unwinds the stack, which removes temporary files.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    event_pipe = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # whatever libraries print goes to the log, and not into the events
    progress = _PipeProgress(event_pipe, job.checkpoint_directory)
    try:
        execute_job_spec(job.spec, progress)
    except InputError as error:
        progress.send_event(JobEvent(error_message=error.message))
        raise


def _watch_supervisor() -> None:
    """Exit at once when stdin closes, which means that the supervisor has exited."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main(Job(Path(sys.argv[1])))
