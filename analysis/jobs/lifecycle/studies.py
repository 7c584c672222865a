"""Rename or delete a study."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from nicheboard.analysis.core.atomic_files import (
    delete_path,
    delete_stale_temporaries,
    hide_directory,
)
from nicheboard.analysis.core.caching import clear_memory_caches
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.storage.locks import lock_study_exclusively
from nicheboard.analysis.storage.study import Study, is_study

from ..drafts import resolve_new_study_directory
from ..scratch import clear_caches
from . import job_records, references
from .team_records import OPERATOR, Actor, TeamRecords


def delete_study(
    study: Study | str | os.PathLike[str], *, confirm: str, actor: Actor = OPERATOR
) -> None:
    """Permanently delete a study, with its jobs, uploads, caches, roles and links.

    Args:
        study: the study or its directory, which may be damaged.
        confirm: the study's name, as a guard against deleting the wrong one.
        actor: the user that a team server's audit log records.

    Raises:
        InputError: `confirm` differs, or a job or a run uses the study, and nothing is deleted. Or
            the files are deleted, but the team's database cannot be written.
    """
    directory = get_study_directory(study)
    if confirm != directory.name:
        raise InputError(
            f'Nothing was deleted: the confirmation must be the study\'s name, "{directory.name}".'
        )
    target = directory.resolve()  # differs if `directory` is a symbolic link
    uid = _read_uid(directory)
    team_records = TeamRecords(directory.parent, directory.name, uid)
    team_records.validate_access()
    with _translate_os_errors(directory, "deleted"):
        with job_records.lock_queue(directory), lock_study_exclusively(target):
            clear_memory_caches()  # they hold the study's files open
            hidden_directory = hide_directory(target)
        # The files go first, so that a full disk has room for the database's journal.
        try:
            delete_path(hidden_directory)
            delete_path(directory)  # a symbolic link to it
            job_records.delete_uploads(directory, job_records.delete_jobs(directory, target, uid))
        finally:
            clear_caches(directory.parent)
            try:
                team_records.delete_study(actor)
            except InputError as error:
                raise InputError(
                    f"The study {directory.name} was deleted. {error.message}"
                ) from error
        delete_stale_temporaries(directory.parent)


def rename_study(
    study: Study | str | os.PathLike[str], new_name: str, *, actor: Actor = OPERATOR
) -> Study:
    """Rename a study within its parent directory, and return it.

    Its roles, links, log and jobs follow it, and so do references from the studies beside it.

    Raises:
        InputError: `new_name` is invalid or taken, or a job or a run uses the study.
    """
    directory = get_study_directory(study)
    root = directory.parent
    target = directory.resolve()
    uid = Study(directory).uid
    team_records = TeamRecords(root, directory.name, uid)
    team_records.validate_access()
    with _translate_os_errors(directory, "renamed"):
        with job_records.lock_queue(directory), lock_study_exclusively(target):
            new_directory = resolve_new_study_directory(root, new_name)
            if job_records.has_active_job(root, new_directory):
                raise InputError(f'A study "{new_name}" is being created. Choose another name.')
            clear_memory_caches()
            directory.rename(new_directory)
            try:
                team_records.rename_study(new_name, actor)
            except BaseException:
                new_directory.rename(directory)
                raise
        clear_caches(root)
    _update_references(directory, new_directory, uid)
    return Study(new_directory)


def get_study_directory(study: Study | str | os.PathLike[str]) -> Path:
    """Return the absolute path of a study. If that is a symbolic link, it is not resolved."""
    path = study.directory if isinstance(study, Study) else Path(study)
    directory = path.parent.resolve() / path.name if path.is_symlink() else path.resolve()
    # Another program's study.json must not get its directory deleted.
    if not is_study(directory) or not any(
        (directory / part).is_dir() for part in ("cohort", "runs")
    ):
        raise InputError(f"{path} is not a study that you can open. Give a study's directory.")
    if isinstance(study, Study) and _read_uid(directory) != study.uid:
        raise InputError(f"{path} was replaced by another study after it was opened.")
    return directory


def _update_references(old_directory: Path, new_directory: Path, uid: str) -> None:
    """Try every update, so that one read-only study does not keep the others outdated."""
    updates = [
        partial(job_records.rename_in_jobs, old_directory, new_directory, uid),
        partial(job_records.rename_in_uploads, old_directory, new_directory.name),
        partial(references.add_former_name, Study(new_directory), old_directory.name),
        *(
            partial(references.rename_in_study, study, old_directory, new_directory)
            for study in references.iter_studies(new_directory.parent)
        ),
    ]
    errors = []
    for update in updates:
        try:
            update()
        except InputError as error:
            errors.append(error.message)
        except OSError as error:
            errors.append(str(error))
    if errors:
        raise InputError(
            f"The study is now called {new_directory.name}, but some references still have its "
            f"old name. {' '.join(errors)}"
        )


def _read_uid(directory: Path) -> str | None:
    with suppress(InputError):
        return Study(directory).uid
    return None


@contextmanager
def _translate_os_errors(directory: Path, participle: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The study {directory.name} cannot be {participle} ({error.strerror}). Check your "
            "write permission, and that no other program has its files open."
        ) from error
