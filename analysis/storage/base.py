"""Access to a study's files: cached reads that report damage, and locked writes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from nicheboard.analysis.core.caching import memoize
from nicheboard.analysis.core.errors import InputError

from .damage import translate_read_errors
from .identity import FORMAT_VERSION, IDENTITY_FILE_NAME, read_identity
from .json_files import JsonFormat
from .locks import lock_study
from .revisions import Revision, get_pinned_revision, has_torn_read, mark_mapped, read_revision


class StudyBase:
    """The file access on which the other parts of `Study` are built.

    Each `part` parameter is the path of a file or directory relative to the study's directory.

    Attributes:
        uid: distinguishes the study from every other, including an earlier one at the same path.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.format_version, self.uid = self._read_part(read_identity, IDENTITY_FILE_NAME)
        if self.format_version > FORMAT_VERSION:
            raise InputError(
                f"The study {self.name} has format {self.format_version}, and this Nicheboard "
                f"reads up to format {FORMAT_VERSION}. Upgrade Nicheboard."
            )

    @property
    def name(self) -> str:
        """The name of the study's directory."""
        return self.directory.name

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the study's write lock, which is re-entrant. An OSError becomes an InputError."""
        try:
            with lock_study(self.directory):
                if has_torn_read() or self._read_stored_uid() != self.uid:
                    raise InputError(
                        f"The files of the study {self.name} were replaced while it was open, so "
                        "nothing was saved. Open it again."
                    )
                yield
        except OSError as error:
            raise InputError(
                f"The study {self.name} cannot be changed ({error.strerror}). Check your write "
                "permission and the free space."
            ) from error

    def update_json[Content](
        self, json_format: JsonFormat[Content], part: str, change: Callable[[Content], Content]
    ) -> None:
        """Replace the contents of the JSON file `part` by `change(contents)`, under the lock.

        Raises:
            DamagedPartError: the file cannot be read. It is then not overwritten.
        """
        with self.acquire_lock():
            content = self._read_part(json_format.read_file, part)
            json_format.write_file(self.directory / part, change(content))

    def read_cached[Content](self, read: Callable[[Path], Content], part: str) -> Content:
        """Return `read(directory / part)`, cached until a file in the directory `part` changes."""
        return self._read_at_revision(read, part, read_revision(self.directory / part))

    def _read_part[Content](self, read: Callable[[Path], Content], part: str) -> Content:
        """Return `read(directory / part)`, or raise DamagedPartError."""
        with translate_read_errors(self.name, part):
            return read(self.directory / part)

    def _read_mapped[Content](self, read: Callable[[Path], Content], part: str) -> Content:
        """Like `read_cached`, for memory-mapped arrays: one request sees a single revision."""
        content = self._read_at_revision(read, part, get_pinned_revision(self.directory / part))
        mark_mapped(self.directory / part)
        return content

    def _read_at_revision[Content](
        self, read: Callable[[Path], Content], part: str, revision: Revision
    ) -> Content:
        with translate_read_errors(self.name, part):
            return cast(Content, _read_once(read, self.directory / part, self.uid, revision))

    def _read_stored_uid(self) -> str:
        _, uid = self._read_part(read_identity, IDENTITY_FILE_NAME)
        return uid


@memoize(max_entries=32)
def _read_once(read: Callable[[Path], Any], path: Path, uid: str, revision: Revision) -> Any:
    """`uid` and `revision` are only part of the cache key."""
    return read(path)
