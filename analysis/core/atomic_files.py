"""Write and delete files and directories atomically, through a hidden temporary path."""

import errno
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .file_permissions import PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE, restrict_permissions

_TEMPORARY_PREFIX = ".draft-"
# A temporary path older than this is assumed to belong to a process that was killed.
_STALE_AFTER_SECONDS = 86_400


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _generate_temporary_path(target)
    try:
        yield temporary_path
        # Without fsync, a power cut could persist the new name but not the contents.
        for path in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        if temporary_path.is_dir():
            with suppress(FileNotFoundError):
                target.rmdir()  # fails unless it is empty
        temporary_path.replace(target)
    finally:
        delete_path(temporary_path)


def write_text_atomically(target: Path, text: str) -> None:
    """Create or replace the file `target` with `text`, encoded as UTF-8."""
    with write_atomically(target) as temporary_path:
        temporary_path.write_text(text, "utf-8")


@contextmanager
def write_private_file(target: Path) -> Iterator[Path]:
    """Like `write_atomically`, for a file that no other account can read at any time."""
    delete_stale_temporaries(target.parent)
    with write_atomically(target) as temporary_path:
        temporary_path.touch(PRIVATE_FILE_MODE)
        yield temporary_path


@contextmanager
def write_private_directory(target: Path) -> Iterator[Path]:
    """Like `write_private_file`, for a directory. The yielded directory exists and is empty."""
    delete_stale_temporaries(target.parent)
    with write_atomically(target) as temporary_path:
        temporary_path.mkdir(PRIVATE_DIRECTORY_MODE)
        yield temporary_path
        restrict_permissions(temporary_path)


def delete_directory_atomically(directory: Path) -> None:
    """Delete `directory` so that no reader sees it partly deleted."""
    delete_path(hide_directory(directory))


def hide_directory(directory: Path) -> Path:
    """Rename `directory` to a temporary name before it is deleted, and return its new path.

    If the disk is too full for another directory entry, it keeps its name.
    """
    with suppress_disk_full():
        return directory.rename(_generate_temporary_path(directory))
    return directory


def delete_path(path: Path) -> None:
    """Delete a file, a symbolic link or a directory tree, if it exists."""
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def suppress_disk_full() -> Iterator[None]:
    """Ignore an OSError caused by a full disk, a quota or a file size limit."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise


def delete_stale_temporaries(directory: Path) -> None:
    """Delete the temporary paths that killed processes left directly in `directory`."""
    # The pattern is exact because the directory may also hold the user's files.
    _delete_stale_paths(directory.glob(_TEMPORARY_PREFIX + "[0-9a-f]" * 32))


def delete_nested_temporaries(study_directory: Path) -> None:
    """Delete the temporary paths that killed processes left at any depth of a study."""
    _delete_stale_paths(study_directory.rglob(f"{_TEMPORARY_PREFIX}*"))


def _delete_stale_paths(paths: Iterable[Path]) -> None:
    for path in list(paths):
        with suppress(OSError):
            if time.time() - path.lstat().st_mtime > _STALE_AFTER_SECONDS:
                delete_path(path)


def _generate_temporary_path(sibling: Path) -> Path:
    return sibling.with_name(_TEMPORARY_PREFIX + uuid.uuid4().hex)
