"""Accounts, their password hashes and their sessions."""

import re
import time
import unicodedata
import uuid
from dataclasses import dataclass
from functools import cache
from typing import Final

from werkzeug.security import check_password_hash, generate_password_hash

from nicheboard.analysis.core.errors import InputError, PermissionDeniedError

from .database import TeamDatabase, generate_secret, hash_secret

SESSION_HOURS: Final = 12
THROTTLE_MINUTES: Final = 15
# Failed sign-ins allowed within THROTTLE_MINUTES. The limit on a (name, IP address) pair is the
# lowest, so that one address cannot lock an account for everyone else.
MAX_ATTEMPTS_PER_PAIR: Final = 5
MAX_ATTEMPTS_PER_NAME: Final = 25
MAX_ATTEMPTS_PER_ADDRESS: Final = 100
MIN_PASSWORD_LENGTH: Final = 10
MAX_PASSWORD_LENGTH: Final = 1_000

_NAME_PATTERN = re.compile(r"\w[\w.@-]{0,59}")
_INSERT_ATTEMPT_WITHIN_LIMITS = """
INSERT INTO attempts SELECT ?1, ?2, ?3 FROM (
    SELECT total(name = ?1 AND address = ?2) AS pair_count, total(name = ?1) AS name_count,
        total(address = ?2) AS address_count
    FROM attempts)
WHERE pair_count < ?4 AND name_count < ?5 AND address_count < ?6
"""


class ThrottledError(PermissionDeniedError):
    """Too many recent sign-in attempts have failed."""


@dataclass(frozen=True)
class Account:
    """A user. Roles refer to `id`, so a new account that reuses a `name` inherits none."""

    id: str
    name: str


@dataclass(frozen=True)
class AccountStore:
    """The accounts and sessions in the team database. Account names are case-insensitive."""

    database: TeamDatabase

    def list_names(self) -> list[str]:
        """Return all account names in alphabetical order."""
        if not self.database.exists:
            return []
        rows = self.database.fetch_rows("SELECT name FROM accounts ORDER BY name")
        return [name for (name,) in rows]

    def find_account(self, name: str) -> Account:
        """Return the account called `name`, or raise `InputError`."""
        query = "SELECT id, name FROM accounts WHERE name = ?"
        rows = self.database.fetch_rows(query, _normalise_name(name))
        if not rows:
            raise InputError(
                f'There is no account "{name[:60]}". Check it, or have the operator add it with '
                "`nicheboard users add`."
            )
        return Account(*rows[0])

    def add_account(self, name: str, password: str) -> None:
        """Create an account, and the database if this is the first one."""
        name = _normalise_name(name)
        if not _NAME_PATTERN.fullmatch(name):
            raise InputError("A name has up to 60 letters, digits and . @ _ -, with no spaces.")
        password_hash = _hash_password(password)
        self.database.create_if_missing()
        inserted_count = self.database.execute_statement(
            "INSERT OR IGNORE INTO accounts VALUES (?, ?, ?)", uuid.uuid4().hex, name, password_hash
        )
        if not inserted_count:
            raise InputError(f'There is already an account "{name}". Choose another name.')

    def set_password(self, name: str, password: str) -> None:
        """Change an account's password, end all its sessions and clear its failed attempts."""
        account = self.find_account(name)
        password_hash = _hash_password(password)
        execute = self.database.execute_statement
        execute("UPDATE accounts SET password = ? WHERE id = ?", password_hash, account.id)
        execute("DELETE FROM passes WHERE account = ?", account.id)
        execute("DELETE FROM attempts WHERE name = ?", hash_secret(account.name))

    def remove_account(self, name: str) -> None:
        """Delete an account with its roles and sessions, and revoke the links that it created."""
        account = self.find_account(name)
        self.database.execute_statement("UPDATE links SET revoked = 1 WHERE maker = ?", account.id)
        self.database.execute_statement("DELETE FROM accounts WHERE id = ?", account.id)

    def sign_in(self, name: str, password: str, ip_address: str) -> str:
        """Verify the credentials, start a session and return its token.

        An unknown name takes the same time and raises the same error as a wrong password, so
        that neither reveals which accounts exist.
        """
        name = _normalise_name(name)
        name_hash = hash_secret(name)
        self._record_attempt(name_hash, ip_address)
        rows = self.database.fetch_rows("SELECT id, password FROM accounts WHERE name = ?", name)
        account_id, password_hash = rows[0] if rows else (None, _get_dummy_hash())
        is_password_correct = check_password_hash(password_hash, _normalise_unicode(password))
        if not (is_password_correct and account_id):
            raise PermissionDeniedError("The name or the password is wrong.")

        now, session_token = time.time(), generate_secret()
        expiry_time = now + SESSION_HOURS * 3_600
        execute = self.database.execute_statement
        execute("DELETE FROM attempts WHERE name = ? AND address = ?", name_hash, ip_address)
        execute("DELETE FROM passes WHERE expires < ?", now)
        execute(
            "INSERT INTO passes VALUES (?, ?, ?)",
            hash_secret(session_token),
            account_id,
            expiry_time,
        )
        return session_token

    def sign_out(self, session_token: str) -> None:
        """End a session, which invalidates every copy of its cookie."""
        statement = "DELETE FROM passes WHERE digest = ?"
        self.database.execute_statement(statement, hash_secret(session_token))

    def find_session_account(self, session_token: str) -> Account | None:
        """Return the account of a session, or None if the session has expired or ended."""
        rows = self.database.fetch_rows(
            "SELECT id, name FROM passes JOIN accounts ON id = account "
            "WHERE digest = ? AND expires > ?",
            hash_secret(session_token),
            time.time(),
        )
        return Account(*rows[0]) if rows else None

    def _record_attempt(self, name_hash: str, ip_address: str) -> None:
        """Record a sign-in attempt, or raise `ThrottledError` if a limit has been reached.

        One statement counts and inserts, before the password is checked, so concurrent requests
        cannot exceed the limits.
        """
        now = time.time()
        execute = self.database.execute_statement
        execute("DELETE FROM attempts WHERE time < ?", now - THROTTLE_MINUTES * 60)
        limits = MAX_ATTEMPTS_PER_PAIR, MAX_ATTEMPTS_PER_NAME, MAX_ATTEMPTS_PER_ADDRESS
        if not execute(_INSERT_ATTEMPT_WITHIN_LIMITS, name_hash, ip_address, now, *limits):
            raise ThrottledError(
                f"Too many sign-in attempts have failed. Wait {THROTTLE_MINUTES} minutes."
            )


def _normalise_unicode(text: str) -> str:
    """Keyboards encode an accented letter as either one code point or two."""
    return unicodedata.normalize("NFKC", text)


def _normalise_name(name: str) -> str:
    return _normalise_unicode(name).strip().casefold()


def _hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InputError(
            f"A password has {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH:,} characters. "
            "A few unrelated words make a good one."
        )
    return generate_password_hash(_normalise_unicode(password), "scrypt")


@cache
def _get_dummy_hash() -> str:
    """Return the hash of a random password, which is checked when the name is unknown."""
    return _hash_password(generate_secret())
