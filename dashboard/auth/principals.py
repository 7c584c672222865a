"""The identity behind a request, and the permissions that its roles and links grant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Final

from .accounts import Account
from .roles import MemberRole, StudyKey
from .share_links import ShareLink

# The names under which the audit log stores principals that have neither an account nor a link.
ANONYMOUS_AUDIT_NAME: Final = "a stranger"
_LOCAL_AUDIT_NAME: Final = "the operator"


class Permission(Enum):
    """A kind of access to a study.

    Attributes:
        READ: open its pages, and download its tables and reports.
        APPLY: apply its runs to another cohort. Every member has this; link holders do not.
        EDIT: change names, saved views, runs and the clinical table.
        MANAGE: share, archive, rename and delete it.
    """

    READ = auto()
    APPLY = auto()
    EDIT = auto()
    MANAGE = auto()


_PERMISSIONS_BY_ROLE: Final[dict[MemberRole, frozenset[Permission]]] = {
    "viewer": frozenset({Permission.READ, Permission.APPLY}),
    "editor": frozenset({Permission.READ, Permission.APPLY, Permission.EDIT}),
    "owner": frozenset(Permission),
}


@dataclass(frozen=True)
class Principal:
    """The sender of a request, with the roles and links that were valid when it arrived.

    Attributes:
        account: the signed-in account, if any.
        links: the live share links with patient-level data that the session holds.
        is_local: whether this is the user of the command line or of a server without sign-in,
            who has every permission.
    """

    account: Account | None = None
    roles: Mapping[StudyKey, MemberRole] = field(default_factory=dict)
    links: Sequence[ShareLink] = ()
    ip_address: str = ""
    is_local: bool = False

    @property
    def is_member(self) -> bool:
        """Whether this is a signed-in account or the local user, not just a link holder."""
        return self.is_local or self.account is not None

    @property
    def id(self) -> str:
        """The owner id stored with drafts and jobs. It is empty without an account."""
        return self.account.id if self.account else ""

    @property
    def studies(self) -> set[StudyKey]:
        """The studies for which this principal has a role or a link."""
        return {*self.roles, *(link.study for link in self.links)}

    def list_study_links(self, study: StudyKey) -> list[ShareLink]:
        """Return this principal's links to `study`."""
        return [link for link in self.links if link.study == study]

    def get_permissions(self, study: StudyKey) -> frozenset[Permission]:
        """Return this principal's permissions on `study`."""
        if study in self.roles:
            return _PERMISSIONS_BY_ROLE[self.roles[study]]
        if self.is_local:
            return _PERMISSIONS_BY_ROLE["owner"]
        return frozenset({Permission.READ} if self.list_study_links(study) else ())

    def get_audit_name(self, study: StudyKey) -> str:
        """Return the account name for the audit log, with the links that give access to `study`."""
        names = [self.account.name] if self.account else []
        if study not in self.roles:
            links: Sequence[ShareLink] = self.list_study_links(study)
            if not (links or self.account):  # only links to other studies can identify the sender
                links = self.links
            names += map(str, links)
        if names:
            return ", ".join(names)
        return _LOCAL_AUDIT_NAME if self.is_local else ANONYMOUS_AUDIT_NAME


LOCAL_PRINCIPAL: Final = Principal(is_local=True)
