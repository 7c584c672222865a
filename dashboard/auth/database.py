"""The team's SQLite database, which the server and the command line share."""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from nicheboard.analysis.core.errors import InputError

TEAM_DIRECTORY: Final = ".team"

# `passes` holds sessions, `attempts` failed sign-ins, and `links.maker` the id of a link's creator.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS keys (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS accounts (
    id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, password TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS passes (
    digest TEXT PRIMARY KEY, account TEXT NOT NULL REFERENCES accounts ON DELETE CASCADE,
    expires REAL NOT NULL);
CREATE TABLE IF NOT EXISTS attempts (name TEXT NOT NULL, address TEXT NOT NULL, time REAL NOT NULL);
CREATE TABLE IF NOT EXISTS roles (
    study TEXT, uid TEXT, account TEXT REFERENCES accounts ON DELETE CASCADE, role TEXT NOT NULL,
    PRIMARY KEY (account, study, uid));
CREATE TABLE IF NOT EXISTS links (
    id TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, study TEXT NOT NULL, uid TEXT NOT NULL,
    maker TEXT, label TEXT NOT NULL, page TEXT NOT NULL, query TEXT NOT NULL,
    patients INTEGER NOT NULL, expires REAL NOT NULL, revoked INTEGER NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS log (
    time REAL NOT NULL, who TEXT NOT NULL, address TEXT NOT NULL, action TEXT NOT NULL,
    study TEXT NOT NULL, uid TEXT NOT NULL, detail TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS log_by_time ON log (time);
CREATE TABLE IF NOT EXISTS snapshots (
    link TEXT PRIMARY KEY REFERENCES links ON DELETE CASCADE, titles TEXT NOT NULL, document BLOB);
PRAGMA user_version = 2;
"""
_SCHEMA_VERSION = 2
_LOCK_TIMEOUT_SECONDS = 30


def generate_secret() -> str:
    """Return a random, URL-safe token with 256 bits of entropy."""
    return secrets.token_urlsafe(32)


def hash_secret(secret: str) -> str:
    """Return the SHA-256 of `secret`. Only hashes are stored, so a backup holds no valid token."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@dataclass(frozen=True)
class TeamDatabase:
    """The database in `directory`. Each call opens its own connection: thread- and fork-safe."""

    directory: Path

    @property
    def exists(self) -> bool:
        """Whether the database file has been created."""
        return self._path.exists()

    @property
    def secret_key(self) -> str:
        """The key that signs this installation's session cookies."""
        return str(self.fetch_rows("SELECT value FROM keys WHERE name = 'cookies'")[0][0])

    def create_if_missing(self) -> None:
        """Create the database, accessible to this OS account only, with a new `secret_key`."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.touch(mode=0o600)
        statement = "INSERT OR IGNORE INTO keys VALUES ('cookies', ?)"
        self.execute_statement(statement, generate_secret())

    def fetch_rows(self, query: str, *parameters: object) -> list[Any]:
        """Run `query` and return all its rows."""
        with self._open_transaction() as connection:
            return connection.execute(query, parameters).fetchall()

    def execute_statement(self, statement: str, *parameters: object) -> int:
        """Run and commit `statement`, and return the number of rows that it changed."""
        with self._open_transaction() as connection:
            return connection.execute(statement, parameters).rowcount

    @property
    def _path(self) -> Path:
        return self.directory / "team.sqlite"

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        uri = f"{self._path.absolute().as_uri()}?mode=rw"
        try:
            connection = sqlite3.connect(uri, timeout=_LOCK_TIMEOUT_SECONDS, uri=True)
            with closing(connection):
                connection.execute("PRAGMA foreign_keys = ON")
                # Each version only adds tables, so running the schema also migrates an older file.
                if connection.execute("PRAGMA user_version").fetchone()[0] < _SCHEMA_VERSION:
                    connection.executescript(_SCHEMA)
                with connection:
                    yield connection
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The team's accounts cannot be used ({error}). Check the free disk space and the "
                f"permissions of {TEAM_DIRECTORY} beside the studies, or restore it from a backup."
            ) from error
