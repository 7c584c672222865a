"""Keep jobs and uploads consistent with a renamed or deleted study."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from nicheboard.analysis.core.errors import InputError

from ..draft_options import DraftOptions
from ..drafts import DRAFTS_DIRECTORY_NAME, Draft
from ..job import JOBS_DIRECTORY_NAME, list_jobs
from ..queue import QUEUE_LOCK_FILE_NAME, JobQueue
from ..spec import JobSpec


@contextmanager
def lock_queue(directory: Path) -> Iterator[None]:
    """Keep jobs from being submitted, and raise InputError if one needs the study `directory`."""
    root = directory.parent
    # Locking a queue that was never used would create files.
    has_queue = (root / JOBS_DIRECTORY_NAME / QUEUE_LOCK_FILE_NAME).exists()
    with JobQueue(root).acquire_lock() if has_queue else nullcontext():
        # A study that is served by itself has its jobs inside it.
        if has_active_job(root, directory) or has_active_job(directory, directory):
            raise InputError(
                f"A queued or running job uses the study {directory.name}. Wait until it ends, "
                "or cancel it."
            )
        yield


def has_active_job(root: Path, directory: Path) -> bool:
    """Return whether a queued or running job of `root` reads or writes the study `directory`."""
    specs = [job.spec for job, state in list_jobs(root).items() if not state.has_ended]
    paths = [
        *(spec.output_directory for spec in specs),
        *(spec.frozen.study for spec in specs if spec.frozen),
    ]
    return directory.resolve() in {path.resolve() for path in paths}


def delete_jobs(directory: Path, target: Path, uid: str | None) -> list[Draft]:
    """Delete the ended jobs of the study that was at `directory`, and return their drafts.

    `target` differs from `directory` if that was a symbolic link.
    """
    drafts = []
    for job in list_jobs(directory.parent):
        if job.spec.output_directory in (directory, target) and uid in (None, job.spec.uid):
            if job.spec.files and job.spec.files.draft:
                drafts.append(Draft(job.spec.files.draft))
            job.delete_files()
    return drafts


def delete_uploads(directory: Path, job_drafts: list[Draft]) -> None:
    """Delete `job_drafts`, and the files uploaded for the study that was at `directory`."""
    options_by_draft = _read_drafts(directory.parent)
    study_drafts = [
        draft for draft, options in options_by_draft.items() if options.study_id == directory.name
    ]
    for draft in [*job_drafts, *study_drafts]:
        with suppress(InputError):  # it has since been submitted as another study
            draft.delete_files()


def rename_in_jobs(old_directory: Path, new_directory: Path, uid: str) -> None:
    """Point ended jobs at `new_directory`, so that failed ones can still be resumed."""
    for job in list_jobs(old_directory.parent):
        if (spec := _rename_in_spec(job.spec, old_directory, new_directory, uid)) != job.spec:
            job.write_spec(spec)


def rename_in_uploads(old_directory: Path, new_name: str) -> None:
    """Point the drafts that are for the study, or that apply one of its runs, at `new_name`."""
    rename = partial(_rename_in_options, old_name=old_directory.name, new_name=new_name)
    for draft, options in _read_drafts(old_directory.parent).items():
        if rename(options) != options:
            draft.update_options(rename)


def _rename_in_spec(spec: JobSpec, old_directory: Path, new_directory: Path, uid: str) -> JobSpec:
    changes: dict[str, object] = {}
    if (spec.output_directory, spec.uid) == (old_directory, uid):
        changes["output_directory"] = new_directory
    if spec.frozen and spec.frozen.study == old_directory:
        changes["frozen"] = spec.frozen.model_copy(update={"study": new_directory})
    return spec.model_copy(update=changes)


def _rename_in_options(options: DraftOptions, old_name: str, new_name: str) -> DraftOptions:
    changes: dict[str, object] = {}
    if options.study_id == old_name:
        changes["study_id"] = new_name
    if options.applied_run and options.applied_run.study_id == old_name:
        changes["applied_run"] = options.applied_run.model_copy(update={"study_id": new_name})
    return options.model_copy(update=changes)


def _read_drafts(root: Path) -> dict[Draft, DraftOptions]:
    drafts = {}
    for draft in map(Draft, (root / DRAFTS_DIRECTORY_NAME).glob("[!.]*")):
        with suppress(OSError, ValueError):  # just deleted, or of another version
            drafts[draft] = draft.options
    return drafts
