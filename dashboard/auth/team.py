"""The entry point to the team database of a directory of studies."""

from pathlib import Path
from typing import Self

from nicheboard.analysis.core.errors import InputError

from .accounts import AccountStore
from .audit_log import AuditAction, AuditLog
from .database import TEAM_DIRECTORY, TeamDatabase
from .principals import Principal
from .roles import RoleStore, StudyKey
from .share_links import ShareLinkStore


class Team:
    """The accounts, roles, share links and audit log of the studies in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.database = TeamDatabase(directory / TEAM_DIRECTORY)
        self.accounts = AccountStore(self.database)
        self.roles = RoleStore(self.database)
        self.links = ShareLinkStore(self.database)
        self.audit_log = AuditLog(self.database)

    def require_accounts(self, reason: str = "") -> Self:
        """Return this team. If it has no account, raise an error that starts with `reason`."""
        if not self.accounts.list_names():
            raise InputError(
                f"{reason}There is no account for {self.directory} yet. Add one with: "
                f"nicheboard users add NAME --folder {self.directory}"
            )
        return self

    def log_action(
        self, principal: Principal, action: AuditAction, study: StudyKey, detail: str
    ) -> None:
        """Record an action of `principal` in the audit log."""
        actor_name = principal.get_audit_name(study)
        self.audit_log.add_entry(actor_name, principal.ip_address, action, study, detail)
