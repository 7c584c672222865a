"""The commands that delete a run, and that delete or rename a study."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nicheboard.analysis.core.errors import InputError

from .options import StudyArgument

if TYPE_CHECKING:
    from nicheboard.dashboard.services.study_service import StudyService

commands = typer.Typer()

SkipConfirmationOption = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]


@commands.command("delete")
def delete_run(
    study: StudyArgument,
    run: Annotated[str, typer.Argument(help="A run's id.")],
    skip_confirmation: SkipConfirmationOption = False,
) -> None:
    """Permanently delete a run, with its names, notes and saved views.

    It first lists the saved views and links that need the run. If there are any, it asks for
    confirmation in a terminal.
    """
    from nicheboard.analysis import Study
    from nicheboard.analysis.jobs.lifecycle.studies import get_study_directory
    from nicheboard.dashboard.auth.principals import LOCAL_PRINCIPAL
    from nicheboard.dashboard.services.deletion_impact import describe_run_deletion

    opened_study = Study(study)
    opened_study.validate_run_deletion(run)
    directory = get_study_directory(study)
    service = _open_study_service(directory)
    if sentences := describe_run_deletion(service, LOCAL_PRINCIPAL, directory.name, run):
        _print_consequences(f"Deleting run {run}", sentences)
        if sys.stdin.isatty() and not skip_confirmation:
            _require_consent("Delete it?")
    opened_study.delete_run(run)
    typer.echo(f"Deleted run {run}.", err=True)


@commands.command()
def delete_study(study: StudyArgument, skip_confirmation: SkipConfirmationOption = False) -> None:
    """Permanently delete a whole study, with its jobs, uploads, roles and links."""
    from nicheboard.analysis.jobs.lifecycle.studies import delete_study, get_study_directory
    from nicheboard.dashboard.auth.principals import LOCAL_PRINCIPAL
    from nicheboard.dashboard.services.deletion_impact import describe_study_deletion

    directory = get_study_directory(study)
    service = _open_study_service(directory)
    sentences = describe_study_deletion(service, LOCAL_PRINCIPAL, directory.name, directory)
    _print_consequences(f"Deleting {directory}", sentences)
    prompt = f"To confirm, type {directory.name}:"
    delete_study(directory, confirm=directory.name if skip_confirmation else _read_answer(prompt))
    typer.echo(f"Deleted the study {directory.name}.", err=True)


@commands.command()
def rename_study(
    study: StudyArgument,
    name: Annotated[str, typer.Argument(help="Its new name, in the same directory of studies.")],
    skip_confirmation: SkipConfirmationOption = False,
) -> None:
    """Rename a study. Its roles, links, log and other studies' references follow it."""
    from nicheboard.analysis.jobs.drafts import resolve_new_study_directory
    from nicheboard.analysis.jobs.lifecycle.studies import get_study_directory, rename_study

    directory = get_study_directory(study)
    new_directory = resolve_new_study_directory(directory.parent, name)
    if not skip_confirmation:
        _require_consent(f"Rename {directory} to {name}?")
    rename_study(directory, name)
    typer.echo(f"Renamed. The study is now {new_directory}.", err=True)


def _open_study_service(study_directory: Path) -> StudyService:
    from nicheboard.dashboard.auth.principals import LOCAL_PRINCIPAL
    from nicheboard.dashboard.auth.team import Team
    from nicheboard.dashboard.services.study_service import StudyService

    team = Team(study_directory.parent)
    service = StudyService(study_directory.parent, team=team if team.database.exists else None)
    if study_directory.name in service.list_study_ids(LOCAL_PRINCIPAL):
        return service
    # A hidden directory is not listed among its parent's studies.
    return StudyService(study_directory)


def _print_consequences(action: str, sentences: Iterable[str]) -> None:
    lines = [f"{action} cannot be undone.", *(f"- {sentence}" for sentence in sentences)]
    typer.echo("\n".join(lines), err=True)


def _require_consent(question: str) -> None:
    if _read_answer(f"{question} [y/N]").lower() not in ("y", "yes"):
        raise InputError("That was not confirmed, so nothing was changed.")


def _read_answer(prompt: str) -> str:
    typer.echo(f"{prompt} ", err=True, nl=False)
    if not (line := sys.stdin.readline()):
        raise InputError("There was no answer, so nothing was changed. In a script, add --yes.")
    return line.strip()
