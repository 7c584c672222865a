"""Coordinate the threads and processes that write, train on, rename or delete a study.

There are two locks. Writers hold the write lock for one change. Training holds the usage lock,
which is shared, for its whole duration. Renaming and deleting need both exclusively.

Both are `flock` locks on files that every study has. They therefore need no free disk space,
follow a renamed directory, and are released when their process is killed.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from nicheboard.analysis.core.atomic_files import delete_nested_temporaries
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.file_permissions import restrict_permissions

_WRITE_LOCK_FILE = "study.json"
_USAGE_LOCK_FILE = "cohort/names.json"
_locked_directories = ContextVar("locked_directories", default=frozenset[Path]())


@contextmanager
def lock_study(directory: Path) -> Iterator[None]:
    """Hold the write lock, which is re-entrant. Afterwards the study is private to its owner."""
    if directory in _locked_directories.get():
        yield
        return
    with _acquire_write_lock(directory):
        delete_nested_temporaries(directory)
        try:
            with _locked_directories.set(_locked_directories.get() | {directory}):
                yield
        finally:
            restrict_permissions(directory)


@contextmanager
def mark_study_in_use(directory: Path) -> Iterator[None]:
    """Keep the study at `directory`, if there is one, from being renamed or deleted."""
    with ExitStack() as stack:
        with suppress(OSError):  # whoever reads the study reports a missing or unreadable file
            stack.enter_context(_lock_file(directory / _USAGE_LOCK_FILE, shared=True))
        yield


@contextmanager
def lock_study_exclusively(directory: Path) -> Iterator[None]:
    """Wait for writers, and raise InputError if the study is in use. `directory` may be renamed."""
    with ExitStack() as stack:
        # Windows itself refuses to rename a directory in which any process has a file open.
        if sys.platform != "win32":
            stack.enter_context(_acquire_write_lock(directory))
            try:
                stack.enter_context(_lock_file(directory / _USAGE_LOCK_FILE, blocking=False))
            except BlockingIOError:
                raise InputError(
                    f"A run is using the study {directory.name}. Wait until it ends, or stop it."
                ) from None
            except FileNotFoundError:
                pass  # no run can use a study that lacks this file
        yield


@contextmanager
def _acquire_write_lock(directory: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(_lock_file(directory / _WRITE_LOCK_FILE))
        except FileNotFoundError:
            raise InputError(
                f"The study {directory.name} was deleted or renamed, so nothing was saved."
            ) from None
        yield


if sys.platform == "win32":
    from filelock import FileLock

    @contextmanager
    def _lock_file(path: Path, shared: bool = False, blocking: bool = True) -> Iterator[None]:
        """Lock a file beside `path`, because a Windows lock on `path` would block its readers."""
        with path.open("rb"), ExitStack() as stack:
            if not shared:
                stack.enter_context(FileLock(path.with_name(".lock"), blocking=blocking))
            yield

else:
    import fcntl

    @contextmanager
    def _lock_file(path: Path, shared: bool = False, blocking: bool = True) -> Iterator[None]:
        """Raise FileNotFoundError if the file was moved while this waited for the lock."""
        # NFS grants an exclusive lock only on a file that is open for writing.
        with path.open("rb" if shared else "rb+") as file:
            operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(file, operation | (0 if blocking else fcntl.LOCK_NB))
            try:
                if not os.path.samestat(path.stat(), os.fstat(file.fileno())):
                    raise FileNotFoundError(path)
                yield
            finally:  # closing would not release it while a forked child has the descriptor
                fcntl.flock(file, fcntl.LOCK_UN)
