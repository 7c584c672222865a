"""Detect changes to a study's files, between two reads and during one request."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .memory_maps import get_fault_count


class _FileState(NamedTuple):
    name: str
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


class Revision(NamedTuple):
    """The state of the files in one directory. It is the cache key of whatever is read there.

    `fault_count` is the number of SIGBUS faults in their memory maps: see `memory_maps.py`.
    """

    fault_count: int
    files: tuple[_FileState, ...]


@dataclass(frozen=True)
class _ReadScope:
    revisions: dict[Path, Revision] = field(default_factory=dict)
    mapped_directories: set[Path] = field(default_factory=set)


_read_scope = ContextVar[_ReadScope | None]("read_scope", default=None)


def read_revision(directory: Path) -> Revision:
    """Return the current revision of `directory`, which has no files if it cannot be listed."""
    fault_count = get_fault_count(directory)
    files = []
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if not entry.name.startswith("."):
                    status = entry.stat()
                    times = status.st_mtime_ns, status.st_ctime_ns
                    files.append(_FileState(entry.name, entry.inode(), status.st_size, *times))
    return Revision(fault_count, tuple(sorted(files)))


def get_pinned_revision(directory: Path) -> Revision:
    """Return the revision first seen within `pin_revisions`, or else the current one."""
    if (scope := _read_scope.get()) is None:
        return read_revision(directory)
    if directory not in scope.revisions:
        scope.revisions[directory] = read_revision(directory)
    return scope.revisions[directory]


@contextmanager
def pin_revisions() -> Iterator[None]:
    """Use one revision of each directory for one request, and enable `has_torn_read`."""
    with _read_scope.set(_ReadScope()):
        yield


def mark_mapped(directory: Path) -> None:
    """Record that arrays mapped from the pinned revision of `directory` are in use."""
    if scope := _read_scope.get():
        scope.mapped_directories.add(directory)


def has_torn_read() -> bool:
    """Return whether a file in a mapped directory was overwritten in place since it was pinned.

    A file that was deleted or replaced by a rename is harmless: its mapping keeps the old contents.
    """
    scope = _read_scope.get() or _ReadScope()
    return any(
        _is_overwritten(scope.revisions[directory], read_revision(directory))
        for directory in scope.mapped_directories
    )


def _is_overwritten(old: Revision, new: Revision) -> bool:
    return old.fault_count != new.fault_count or any(
        (before.size, before.modified_ns) != (after.size, after.modified_ns)
        for before in old.files
        for after in new.files
        if (before.name, before.inode) == (after.name, after.inode)
    )
