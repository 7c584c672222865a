"""The roles of accounts in studies."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from .accounts import Account
from .database import TeamDatabase

MemberRole = Literal["owner", "editor", "viewer"]


class StudyKey(NamedTuple):
    """Identifies a study in the team database by its directory `name` and its `uid`.

    A copy has another name, and a later study of the same name has another uid, so neither
    inherits the roles and links of the original.
    """

    name: str
    uid: str


@dataclass(frozen=True)
class RoleStore:
    """The roles in the team database. An account has at most one role in each study."""

    database: TeamDatabase

    def get_account_roles(self, account: Account) -> dict[StudyKey, MemberRole]:
        """Return the role of `account` in each study that it is a member of."""
        query = "SELECT study, uid, role FROM roles WHERE account = ?"
        rows = self.database.fetch_rows(query, account.id)
        return {StudyKey(study_name, uid): role for study_name, uid, role in rows}

    def get_study_roles(self, study: StudyKey) -> dict[str, MemberRole]:
        """Return the role of each member of `study` by account name, owners first."""
        query = (
            "SELECT name, role FROM roles JOIN accounts ON id = account "
            "WHERE study = ? AND uid = ? ORDER BY role != 'owner', role, name"
        )
        return dict(self.database.fetch_rows(query, *study))

    def set_role(self, study: StudyKey, account: Account, role: MemberRole | None) -> None:
        """Set the role of `account` in `study`, or remove it if `role` is None.

        Only owners may share a study, so any other role revokes the account's links to it.
        """
        execute = self.database.execute_statement
        if role:
            execute("REPLACE INTO roles VALUES (?, ?, ?, ?)", *study, account.id, role)
        else:
            statement = "DELETE FROM roles WHERE study = ? AND uid = ? AND account = ?"
            execute(statement, *study, account.id)
        if role != "owner":
            statement = "UPDATE links SET revoked = 1 WHERE study = ? AND uid = ? AND maker = ?"
            execute(statement, *study, account.id)
