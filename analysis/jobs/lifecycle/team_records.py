"""Keep a team server's roles, links and log consistent with a renamed or deleted study.

The dashboard defines the database. The Python API cannot import the dashboard, so this module
relies on two conventions: a row belongs to a study by its `study` and `uid` columns, and `log` is
the audit log.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Final, NamedTuple

from nicheboard.analysis.core.errors import InputError

_DATABASE_PATH = Path(".team", "team.sqlite")
_BUSY_TIMEOUT_SECONDS = 30
_STUDY_TABLES_QUERY = """
SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
WHERE tables.type = 'table' AND columns.name IN ('study', 'uid')
GROUP BY tables.name HAVING count(*) = 2
"""
_STUDY_FILTER = "study = :name AND uid = coalesce(:uid, uid)"


class Actor(NamedTuple):
    """The user that the audit log records for a change, and their IP address."""

    name: str
    address: str = ""


OPERATOR: Final = Actor("the operator")


@dataclass(frozen=True)
class TeamRecords:
    """The rows of the study `name` in `root`. Without a team database, every method does nothing.

    `uid` is None if the study is too damaged to read. The rows are then matched by name.
    """

    root: Path
    name: str
    uid: str | None

    def validate_access(self) -> None:
        """Raise InputError if there is a database that this account cannot open."""
        with self._open_transaction() as connection:
            if connection:
                _list_study_tables(connection)

    def rename_study(self, new_name: str, actor: Actor) -> None:
        """Move the rows to `new_name`, and log that."""
        with self._open_transaction() as connection:
            if connection:
                self._add_log_entry(connection, actor, f"renamed {self.name} to {new_name}")
                for table in _list_study_tables(connection):
                    connection.execute(
                        f'UPDATE OR REPLACE "{table}" SET study = :new_name WHERE {_STUDY_FILTER}',
                        {"name": self.name, "uid": self.uid, "new_name": new_name},
                    )

    def delete_study(self, actor: Actor) -> None:
        """Delete the rows, except those of the log, which lose their `detail`.

        A detail can name a patient or a slide. Who did what and when must outlast the study, or
        its owner could erase the record of an export.
        """
        with self._open_transaction() as connection:
            if connection:
                for table in _list_study_tables(connection):
                    change = (
                        "UPDATE log SET detail = ''" if table == "log" else f'DELETE FROM "{table}"'
                    )
                    parameters = {"name": self.name, "uid": self.uid}
                    connection.execute(f"{change} WHERE {_STUDY_FILTER}", parameters)
                self._add_log_entry(connection, actor, "deleted the study")

    def _add_log_entry(self, connection: sqlite3.Connection, actor: Actor, detail: str) -> None:
        connection.execute(
            "INSERT INTO log VALUES (?, ?, ?, 'changed', ?, ?, ?)",
            (time.time(), *actor, self.name, self.uid or "", detail),
        )

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection | None]:
        path = self.root / _DATABASE_PATH
        if not path.parent.exists():
            yield None
            return
        try:
            uri = f"{path.as_uri()}?mode=rw"
            with closing(
                sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_SECONDS, uri=True)
            ) as connection:
                connection.execute("PRAGMA foreign_keys = ON")
                connection.execute("PRAGMA secure_delete = ON")  # overwrite the deleted rows
                with connection:
                    yield connection
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The roles and links of {self.name} in {_DATABASE_PATH} cannot be changed "
                f"({error}). Use the server's account, and check the free space."
            ) from error


def _list_study_tables(connection: sqlite3.Connection) -> list[str]:
    return [name for (name,) in connection.execute(_STUDY_TABLES_QUERY).fetchall()]
