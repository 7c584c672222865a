"""The audit log: who opened, changed, exported or shared what, and what was refused."""

import logging
import sqlite3
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final, Literal

from nicheboard.analysis.core.errors import InputError

from .database import TeamDatabase
from .roles import StudyKey

if TYPE_CHECKING:
    import pandas as pd

AuditAction = Literal["opened", "changed", "exported", "shared", "refused", "account"]

# The study of an entry that concerns none, such as a sign-in.
NO_STUDY: Final = StudyKey("", "")

_COLUMNS = ["time", "who", "address", "action", "study", "detail"]
# Without deduplication, every panel of a page and every change of its selection adds an entry.
_DEDUPLICATED_ACTIONS = ("opened", "refused")
_DEDUPLICATION_SECONDS = 600
_MAX_TEXT_LENGTH = 2_000
# SQLite reports an exceeded quota as a failed write.
_DISK_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


@dataclass(frozen=True)
class AuditLog:
    """An append-only log. Deleting a study clears the `detail` of its entries but keeps them."""

    database: TeamDatabase

    def add_entry(
        self, actor_name: str, ip_address: str, action: AuditAction, study: StudyKey, detail: str
    ) -> None:
        """Append an entry. Identical "opened" or "refused" entries are stored once in ten minutes.

        If the disk is full, the entry goes to the server's log, so that users can still open the
        pages that delete runs. An "exported" entry raises instead, which refuses the export.
        """
        now = time.time()
        study_name, detail = study.name[:_MAX_TEXT_LENGTH], detail[:_MAX_TEXT_LENGTH]
        entry = (actor_name, ip_address, action, study_name, study.uid, detail)
        if action in _DEDUPLICATED_ACTIONS and self._has_entry(entry, now - _DEDUPLICATION_SECONDS):
            return
        try:
            statement = "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)"
            self.database.execute_statement(statement, now, *entry)
        except InputError as error:
            error_code = getattr(error.__cause__, "sqlite_errorcode", None)
            if action == "exported" or error_code not in _DISK_FULL_CODES:
                raise
            logging.getLogger(__name__).warning("The disk is full. Not in the log: %r", entry)

    def read_table(self, study: StudyKey | None = None, max_rows: int = -1) -> pd.DataFrame:
        """Return the entries of `study`, or of all studies, newest first, with times in UTC.

        A negative `max_rows` means no limit.
        """
        import pandas as pd  # imported late, so that the account commands start quickly

        condition = "WHERE study = ? AND uid = ?" if study else ""
        query = f"SELECT {', '.join(_COLUMNS)} FROM log {condition} ORDER BY time DESC LIMIT ?"
        rows = self.database.fetch_rows(query, *(study or ()), max_rows)
        entries = pd.DataFrame(rows, columns=_COLUMNS)
        times = pd.to_datetime(entries["time"], unit="s").dt.strftime("%Y-%m-%d %H:%M:%S")
        return entries.assign(time=times).astype(str)

    def _has_entry(self, entry: tuple[str, ...], start_time: float) -> bool:
        query = (
            "SELECT 1 FROM log WHERE time > ? "
            "AND (who, address, action, study, uid, detail) = (?, ?, ?, ?, ?, ?)"
        )
        return bool(self.database.fetch_rows(query, start_time, *entry))
