"""Describe what deleting a run or a study will remove or break, for pages and the terminal."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nicheboard.analysis.core.errors import InputError, format_count, format_list, quote_name
from nicheboard.analysis.jobs.lifecycle.references import ViewReference, find_dependent_views
from nicheboard.analysis.storage.study import Study
from nicheboard.dashboard.auth.link_runs import parse_required_runs
from nicheboard.dashboard.auth.principals import Permission, Principal
from nicheboard.dashboard.auth.roles import StudyKey
from nicheboard.dashboard.auth.share_links import ShareLink

from .study_service import StudyService


def describe_run_deletion(
    service: StudyService, principal: Principal, study_id: str, run_id: str
) -> list[str]:
    """Return a sentence for each kind of saved view or share link that depends on `run_id`."""
    study = service.open_study(principal, study_id, Permission.EDIT)
    study_key = StudyKey(study_id, study.uid)
    member_studies = _iter_member_studies(service, principal)
    references = find_dependent_views(study.directory, member_studies, run_id)
    deleted_views = [
        reference
        for reference in references
        if reference.study_name == study.name and reference.view.selection.run == run_id
    ]
    broken_views = [reference for reference in references if reference not in deleted_views]
    sentences = [
        *_describe_views("It deletes", deleted_views, study.name),
        *_describe_views("It breaks", broken_views, study.name),
    ]

    try:
        links = _list_live_links(service, study_key)
    except InputError as error:  # an older database cannot be migrated on a full disk
        return [*sentences, f"It may end read-only links, which cannot be listed. {error.message}"]
    broken_links = [
        link
        for link in links
        if link.snapshot_titles is None and run_id in parse_required_runs(link.query)
    ]
    is_owner = Permission.MANAGE in principal.get_permissions(study_key)
    return sentences + _describe_links(broken_links, show_labels=is_owner)


def describe_study_deletion(
    service: StudyService, principal: Principal, study_id: str, directory: Path
) -> list[str]:
    """Return sentences on what deleting the study in `directory` removes or breaks."""
    sentences = ["It deletes the cells, clinical tables, images, runs, names, jobs and uploads."]
    with suppress(InputError):  # the study may be too damaged to open
        study = service.open_study(principal, study_id, Permission.MANAGE)
        study_key = StudyKey(study_id, study.uid)
        deleted_views = [ViewReference(study.name, view) for view in study.views]
        sentences += _describe_views("It deletes", deleted_views, study.name)
        sentences += _describe_links(_list_live_links(service, study_key), show_labels=True)
        if service.team and (members := service.team.roles.get_study_roles(study_key)):
            member_count = format_count(len(members), "member")
            sentences.append(f"It removes {member_count}: {format_list(members)}.")

    directory = directory.resolve()
    remaining_studies = (
        study for study in _iter_member_studies(service, principal) if study.directory != directory
    )
    broken_views = find_dependent_views(directory, remaining_studies)
    return sentences + _describe_views("It breaks", broken_views, study_id)


def _iter_member_studies(service: StudyService, principal: Principal) -> Iterator[Study]:
    """Yield the studies that `principal` is a member of. Other studies' views are private."""
    member_study_ids = {key.name for key in principal.roles}
    for study_id in service.list_study_ids(principal):
        if principal.is_local or study_id in member_study_ids:
            with suppress(InputError):
                yield service.open_study(principal, study_id, Permission.READ)


def _list_live_links(service: StudyService, study_key: StudyKey) -> list[ShareLink]:
    links = service.team.links.list_study_links(study_key) if service.team else []
    return [link for link in links if link.status == "live"]


def _describe_views(prefix: str, references: Iterable[ViewReference], study_name: str) -> list[str]:
    """Return a sentence that lists the views after `prefix`, or none if there are no views."""
    titles = [
        quote_name(view.title) + ("" if name == study_name else f" in the study {name}")
        for name, view in references
    ]
    if not titles:
        return []
    return [f"{prefix} {format_count(len(titles), 'saved view')}: {format_list(titles)}."]


def _describe_links(links: list[ShareLink], show_labels: bool) -> list[str]:
    if not links:
        return []
    suffix = f": {format_list(links)}" if show_labels else ", which the study's owner shared"
    return [f"It ends {format_count(len(links), 'read-only link')}{suffix}."]
