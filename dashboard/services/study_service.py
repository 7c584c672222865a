"""Open, list and create studies on behalf of a principal.

Every page, callback, download and upload reaches a study through `StudyService`, which makes it
the one place where permissions are enforced.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, cast

import flask
from natsort import natsorted

from nicheboard.analysis.core.errors import InputError, PermissionDeniedError
from nicheboard.analysis.jobs.drafts import (
    DRAFTS_DIRECTORY_NAME,
    Draft,
    delete_expired_drafts,
    resolve_new_study_directory,
)
from nicheboard.analysis.jobs.queue import JobQueue
from nicheboard.analysis.storage.archive import unpack, write_archive
from nicheboard.analysis.storage.study import Study, generate_study_uid, is_study
from nicheboard.dashboard.auth.audit_log import AuditAction
from nicheboard.dashboard.auth.principals import Permission, Principal
from nicheboard.dashboard.auth.roles import StudyKey
from nicheboard.dashboard.auth.team import Team

_DENIAL_MESSAGES = {
    Permission.APPLY: "Only the study's members can apply its runs to another cohort.",
    Permission.EDIT: (
        "You do not have permission to change this study. Its owner can make you an editor."
    ),
    Permission.MANAGE: "Only the study's owner can do this.",
}


def open_team(directory: Path) -> Team:
    """Return the team of a directory of studies. A study belongs to the team of its parent."""
    return Team(directory.resolve().parent if is_study(directory) else directory)


@dataclass(frozen=True)
class StudyService:
    """Permission-checked access to studies. A study's id is the name of its directory.

    Attributes:
        directory: contains the studies, or is itself the only study.
        data_directory: where users may pick input files on the server, if the operator allows it.
        broker_url: the Celery broker, if jobs run on workers.
        team: the accounts and roles. Without a team, every request is the local user's.
    """

    directory: Path
    data_directory: Path | None = None
    broker_url: str | None = field(default=None, repr=False)
    team: Team | None = None

    def get_principal(self) -> Principal:
        """Return the principal of the current request, as set by the auth middleware."""
        return cast(Principal, flask.g.principal)

    def list_study_ids(self, principal: Principal) -> list[str]:
        """Return the ids of the studies that `principal` may read, in natural order."""
        directories = self._find_study_directories()
        if principal.is_local:
            return natsorted(directories)
        return natsorted(key.name for key in principal.studies if _has_study(directories, key))

    def list_unowned_studies(self) -> list[str]:
        """Return the ids of the studies that have no owner, and that nobody can therefore share."""
        if self.team is None:
            return []
        study_ids = []
        for study_id, directory in self._find_study_directories().items():
            if study := _try_open_study(directory):
                roles = self.team.roles.get_study_roles(StudyKey(study_id, study.uid))
                if "owner" not in roles.values():
                    study_ids.append(study_id)
        return natsorted(study_ids)

    def has_study(self, key: StudyKey) -> bool:
        """Return whether a study with both the name and the uid of `key` exists."""
        return _has_study(self._find_study_directories(), key)

    def open_study(self, principal: Principal, study_id: str, permission: Permission) -> Study:
        """Open a study, or raise `PermissionDeniedError` if `principal` lacks `permission`.

        `study_id` is looked up and never joined to a path, which prevents path traversal. A study
        that `principal` may not read gives the same error as one that does not exist.
        """
        directory = self._find_study_directories().get(study_id)
        if directory is None:
            raise self._build_unknown_study_error(study_id)
        # Only the local user learns why a study is unreadable, as its members cannot be determined.
        study = Study(directory) if principal.is_local else _try_open_study(directory)
        if study is None:
            raise self._build_unknown_study_error(study_id)
        self.require_permission(principal, StudyKey(study_id, study.uid), permission)
        return study

    def open_comparison_study(self, principal: Principal, study_id: str) -> Study:
        """Open and log the second study of a comparison, which `principal` must be able to read."""
        study = self.open_study(principal, study_id, Permission.READ)
        self.log_action(principal, "opened", StudyKey(study_id, study.uid), "beside another study")
        return study

    def require_permission(
        self, principal: Principal, study: StudyKey, permission: Permission
    ) -> None:
        """Log a refusal and raise `PermissionDeniedError` unless `principal` has `permission`."""
        permissions = principal.get_permissions(study)
        if permission in permissions:
            return
        self.log_action(principal, "refused", study, f"lacks the right: {permission.name.lower()}")
        if not permissions:
            raise self._build_unknown_study_error(study.name)
        raise PermissionDeniedError(_DENIAL_MESSAGES[permission])

    def log_action(
        self, principal: Principal, action: AuditAction, study: StudyKey, detail: str
    ) -> None:
        """Record an action in the audit log. A server without a team has no log."""
        if self.team:
            self.team.log_action(principal, action, study, detail)

    def can_add_study(self, principal: Principal) -> bool:
        """Return whether `principal` can create a study in `directory`."""
        return principal.is_member and not is_study(self.directory)

    def reserve_study(self, principal: Principal, name: str) -> tuple[Principal, Path, str]:
        """Make `principal` the owner of a study that is about to be created.

        Returns:
            The principal with its new role, the study's future directory, and its uid.
        """
        if not self.can_add_study(principal):
            raise PermissionDeniedError("No study can be added here.")
        study_directory = resolve_new_study_directory(self.directory, name)
        key = StudyKey(name, generate_study_uid())
        if self.team and principal.account:
            self.team.roles.set_role(key, principal.account, "owner")
        owner = replace(principal, roles={**principal.roles, key: "owner"})
        return owner, study_directory, key.uid

    def import_archive(self, principal: Principal, archive_path: Path, name: str) -> None:
        """Create the study `name` from an archive, with `principal` as its owner."""
        owner, study_directory, uid = self.reserve_study(principal, name)
        unpack(archive_path, study_directory, uid=uid)
        self.log_action(owner, "changed", StudyKey(name, uid), "made it from an archive")

    def export_archive(self, principal: Principal, study_id: str, file: BinaryIO) -> None:
        """Write the archive of a study that `principal` owns to `file`."""
        write_archive(self.open_study(principal, study_id, Permission.MANAGE), file)

    def open_draft(self, principal: Principal, token: str) -> Draft:
        """Open a draft of `principal`. The same `token` gives each account a separate draft."""
        if not principal.is_member:
            raise PermissionDeniedError("Sign in to upload files.")
        return Draft.from_token(self.directory / DRAFTS_DIRECTORY_NAME, token, principal.id)

    def delete_expired(self) -> None:
        """Delete abandoned drafts and old jobs."""
        delete_expired_drafts(self.directory / DRAFTS_DIRECTORY_NAME)
        JobQueue(self.directory, self.broker_url).delete_expired_jobs()

    def _build_unknown_study_error(self, study_id: str) -> PermissionDeniedError:
        qualifier = " that is shared with you" if self.team else ""
        return PermissionDeniedError(
            f'There is no study "{study_id}" here{qualifier}. Pick one from the list of studies.'
        )

    def _find_study_directories(self) -> dict[str, Path]:
        """Return the directory of each study by its id."""
        root = self.directory.resolve()
        candidates = [root] if is_study(root) else root.glob("[!.]*")
        return {directory.name: directory for directory in candidates if is_study(directory)}


def _has_study(directories: dict[str, Path], key: StudyKey) -> bool:
    study = _try_open_study(directories[key.name]) if key.name in directories else None
    return study is not None and study.uid == key.uid


def _try_open_study(directory: Path) -> Study | None:
    """Return the study in `directory`, or None if it is too damaged to open."""
    try:
        return Study(directory)
    except InputError:
        return None
