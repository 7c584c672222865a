"""Share links: read-only access to a study, or to a snapshot of it, without an account."""

import secrets
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from nicheboard.analysis.core.errors import InputError
from nicheboard.dashboard.settings import ShareLinkOptions

from .accounts import Account
from .database import TeamDatabase, generate_secret, hash_secret
from .link_runs import has_deleted_run
from .roles import StudyKey

_SECONDS_PER_DAY = 86_400
_SELECT_LINKS = (
    "SELECT id, study, uid, label, page, query, patients, expires, revoked, titles "
    "FROM links LEFT JOIN snapshots ON link = id"
)


@dataclass(frozen=True)
class LinkSnapshot:
    """The HTML `document` that a link without patient-level data shows, and its views' `titles`."""

    titles: str
    document: str

    @property
    def digest(self) -> str:
        """The hash of `document`, to verify that it is the one that the owner previewed."""
        return hash_secret(self.document)


@dataclass(frozen=True)
class ShareLink:
    """A read-only link to a study.

    Attributes:
        id: identifies the link in lists and logs. Unlike the secret, it grants no access.
        page: the path of the page at which the link starts.
        query: the query string of the selection at which the link starts.
        includes_patient_data: if true, the link opens the whole study; else only its snapshot.
        snapshot_titles: the titles of the snapshot's views, or None if it has no snapshot.
        has_deleted_run: whether it has no snapshot and `query` refers to a deleted run.
    """

    id: str
    study: StudyKey
    label: str
    page: str
    query: str
    includes_patient_data: bool
    expires: datetime
    revoked: bool
    snapshot_titles: str | None
    has_deleted_run: bool

    @property
    def description(self) -> str:
        """A phrase that describes what the link shows."""
        if self.includes_patient_data:
            return "the whole study, with patient-level data"
        return f"{self.snapshot_titles or 'its starting view'}, without patient-level data"

    @property
    def status(self) -> Literal["live", "expired", "revoked", "broken"]:
        """The link's state now. "broken" means that a run which it needs was deleted."""
        if self.revoked:
            return "revoked"
        if self.expires.timestamp() <= time.time():
            return "expired"
        return "broken" if self.has_deleted_run else "live"

    def __str__(self) -> str:
        return f"link {self.id} ({self.label})" if self.label else f"link {self.id}"


@dataclass(frozen=True)
class ShareLinkStore:
    """The share links and their snapshots in the team database."""

    database: TeamDatabase

    def create_link(
        self,
        study: StudyKey,
        page: str,
        query: str,
        options: ShareLinkOptions,
        creator: Account | None,
        snapshot: LinkSnapshot | None = None,
    ) -> tuple[ShareLink, str]:
        """Store a new link, and return it with its secret, which cannot be retrieved later."""
        link_id, secret = secrets.token_hex(5), generate_secret()
        self.database.execute_statement(
            "INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            link_id,
            hash_secret(secret),
            study.name,
            study.uid,
            creator.id if creator else None,
            options.label.strip(),
            page,
            query,
            options.patients,
            time.time() + options.days * _SECONDS_PER_DAY,
        )
        if snapshot:
            self.save_snapshot(link_id, snapshot)
        self._delete_ended_documents()
        return self.find_live_links([secret])[0], secret

    def save_snapshot(self, link_id: str, snapshot: LinkSnapshot) -> None:
        """Store a link's snapshot, unless it already has one."""
        statement = "INSERT OR IGNORE INTO snapshots VALUES (?, ?, ?)"
        compressed_document = zlib.compress(snapshot.document.encode())
        self.database.execute_statement(statement, link_id, snapshot.titles, compressed_document)

    def read_document(self, link: ShareLink) -> str | None:
        """Return the HTML of a link's snapshot, or None if it has none."""
        query = "SELECT document FROM snapshots WHERE link = ? AND document IS NOT NULL"
        rows = self.database.fetch_rows(query, link.id)
        return zlib.decompress(rows[0][0]).decode() if rows else None

    def find_live_links(self, link_secrets: Sequence[str]) -> list[ShareLink]:
        """Return the links with one of `link_secrets` whose status is "live"."""
        if not link_secrets:
            return []
        placeholders = ", ".join("?" * len(link_secrets))
        rows = self.database.fetch_rows(
            f"{_SELECT_LINKS} WHERE digest IN ({placeholders})", *map(hash_secret, link_secrets)
        )
        return [link for link in map(self._parse_row, rows) if link.status == "live"]

    def list_study_links(self, study: StudyKey) -> list[ShareLink]:
        """Return all links of `study`, newest first."""
        query = f"{_SELECT_LINKS} WHERE study = ? AND uid = ? ORDER BY links.rowid DESC"
        return [self._parse_row(row) for row in self.database.fetch_rows(query, *study)]

    def revoke_link(self, study: StudyKey, link_id: str) -> None:
        """Revoke a link. This takes effect immediately, also in browsers that have it open."""
        statement = "UPDATE links SET revoked = 1 WHERE study = ? AND uid = ? AND id = ?"
        if not self.database.execute_statement(statement, *study, link_id):
            raise InputError(f'The study {study.name} has no link "{link_id}". Check its id.')
        self._delete_ended_documents()

    def _delete_ended_documents(self) -> None:
        """Delete the HTML of revoked and expired links. Their titles stay, for the link list."""
        self.database.execute_statement(
            "UPDATE snapshots SET document = NULL WHERE document IS NOT NULL AND link IN "
            "(SELECT id FROM links WHERE revoked OR expires <= ?)",
            time.time(),
        )

    def _parse_row(self, row: Sequence[Any]) -> ShareLink:
        link_id, study_name, uid, label, page, query, patients, expires, revoked, titles = row
        study_directory = self.database.directory.parent / study_name
        return ShareLink(
            id=link_id,
            study=StudyKey(study_name, uid),
            label=label,
            page=page,
            query=query,
            includes_patient_data=bool(patients),
            expires=datetime.fromtimestamp(expires, UTC),
            revoked=bool(revoked),
            snapshot_titles=titles,
            # A snapshot is self-contained, so deleting its run does not break it.
            has_deleted_run=titles is None and has_deleted_run(study_directory, query),
        )
