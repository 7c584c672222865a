"""The server's temporary files and caches, in a private directory beside the studies.

The system's temporary directory is often small, and is cleaned while a server runs.
"""

import logging
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Final

from diskcache import Cache, Timeout
from diskcache.core import DBNAME

from nicheboard.analysis.core.atomic_files import delete_path
from nicheboard.analysis.core.file_permissions import PRIVATE_DIRECTORY_MODE

SCRATCH_DIRECTORY_NAME: Final = ".tmp"

_CACHE_PREFIX = "nicheboard-cache-"
_MAX_CACHE_BYTES = 2**28
_MAX_AGE_SECONDS = 86_400
_CACHE_ERRORS = OSError, sqlite3.Error, Timeout

_logger = logging.getLogger(__name__)


def create_private_directory(directory: Path) -> None:
    """Create `directory` and its parents. Only its owner can enter it, even if it existed."""
    directory.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    restrict_directory(directory)


def restrict_directory(directory: Path) -> None:
    """Remove other accounts' access to `directory`, if it exists and its mode can be changed."""
    with suppress(OSError):
        directory.chmod(PRIVATE_DIRECTORY_MODE)


def create_scratch_directory(root: Path) -> Path | None:
    """Return the scratch directory of `root`, or None if `root` is missing or not writable."""
    directory = root.resolve() / SCRATCH_DIRECTORY_NAME
    with suppress(OSError):
        if root.is_dir():
            create_private_directory(directory)
            tempfile.TemporaryFile(dir=directory).close()
            return directory
    return None


def redirect_temporary_files(root: Path) -> None:
    """Make the scratch directory of `root` the default of `tempfile`, for libraries too.

    This also deletes what a killed server left there.
    """
    with suppress(OSError):
        root.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    if directory := create_scratch_directory(root):
        tempfile.tempdir = str(directory)
        clear_caches(root)
        for path in directory.iterdir():
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _MAX_AGE_SECONDS:
                    delete_path(path)


def clear_caches(root: Path) -> None:
    """Delete the caches of every server of `root`. Any process can call this at any time.

    Whole caches are deleted because SQLite keeps the bytes of deleted rows.
    """
    for directory in (root / SCRATCH_DIRECTORY_NAME).glob(f"{_CACHE_PREFIX}*"):
        shutil.rmtree(directory, ignore_errors=True)


class ScratchCache:
    """A disk cache that can be deleted at any time, and is deleted with this object."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._store: Cache | None = None

    def open_store(self) -> Cache:
        """Return the underlying cache, which is created anew if it has been deleted."""
        with self._lock:
            if (store := self._store) is None or not _is_on_disk(store):
                store = self._store = self._create_store()
            return store

    def get_or_compute[Value](
        self, key: Hashable, compute: Callable[[], Value], expiry_seconds: float | None = None
    ) -> Value:
        """Return the value of `key`. A storage error, such as a full disk, is a cache miss."""
        value: Value | None
        try:
            store = self.open_store()
            value = store.get(key)
        except _CACHE_ERRORS as error:
            _logger.warning("The cache cannot be read (%s), so results are recomputed.", error)
            self._store = None
            return compute()
        if value is None:
            value = compute()
            # If the cache was cleared during `compute`, the value may be of a deleted study.
            if _is_on_disk(store):
                with suppress(*_CACHE_ERRORS):
                    store.set(key, value, expiry_seconds)
        return value

    def get(self, key: Hashable) -> object:
        """Return the value of `key`, or None."""
        return self.get_or_compute(key, lambda: None)

    def _create_store(self) -> Cache:
        directory = tempfile.mkdtemp(prefix=_CACHE_PREFIX, dir=create_scratch_directory(self._root))
        try:
            store = Cache(directory, size_limit=_MAX_CACHE_BYTES)
        except _CACHE_ERRORS:
            shutil.rmtree(directory, ignore_errors=True)
            raise
        weakref.finalize(store, shutil.rmtree, directory, ignore_errors=True)
        return store


def _is_on_disk(store: Cache) -> bool:
    return Path(store.directory, DBNAME).exists()
