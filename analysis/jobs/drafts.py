"""A draft: the files and options that a user has entered, until a job or an update reads them."""

import filecmp
import hashlib
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Final, Self

from filelock import FileLock
from natsort import natsorted
from pydantic import Field

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.config.limits import MAX_UPLOAD_BYTES
from nicheboard.analysis.core.atomic_files import write_text_atomically
from nicheboard.analysis.core.errors import InputError, format_gigabytes
from nicheboard.analysis.readers.archives import parse_relative_path
from nicheboard.analysis.readers.directories import is_zarr_store
from nicheboard.analysis.readers.file_types import (
    IGNORED_PATH_PATTERN,
    IMAGE_PATH_PATTERN,
    INPUT_PATH_PATTERN,
)

from .draft_options import DraftOptions, UploadSlot
from .job import Job, create_jobs_directory, list_jobs
from .scratch import create_private_directory, restrict_directory

DRAFTS_DIRECTORY_NAME: Final = ".uploads"
DRAFT_RETENTION_HOURS: Final = 24
ACCEPTED_FILE_PATTERNS: Final[dict[UploadSlot, str]] = {
    "cells": INPUT_PATH_PATTERN,
    "clinical": INPUT_PATH_PATTERN,
    "slides": INPUT_PATH_PATTERN,
    "images": IMAGE_PATH_PATTERN,
    "archive": r"\.zip$",
}

_MIXED_SOURCES_ERROR = (
    "Only cells can be read from both an upload and the server's data directory. Remove the "
    "files here first."
)
_MIN_FREE_BYTES = 2**28
_COPY_BUFFER_BYTES = 2**20
_STUDY_NAME_PATTERN = re.compile(r"\w([\w .-]{0,58}\w)?")


class UploadChunk(FrozenModel):
    """The header of one chunk of an upload.

    Attributes:
        name: the file's path within the upload.
        offset, size: the chunk's position in the file, and the file's size, in bytes.
        left: the number of bytes that remain of the whole upload.
    """

    name: str = Field(max_length=1_000)
    offset: int = Field(ge=0)
    size: int = Field(ge=0)
    left: int = Field(ge=0)


def generate_draft_token() -> str:
    """Return an unguessable token for a new draft."""
    return uuid.uuid4().hex


def resolve_new_study_directory(root: Path, name: str) -> Path:
    """Return the directory for a new study `name`, or raise if that is invalid or taken."""
    if not _STUDY_NAME_PATTERN.fullmatch(name):
        raise InputError(
            "Give the study a name of up to 60 letters, digits, spaces, points and hyphens, which "
            "begins and ends with a letter or digit."
        )
    directory = root.resolve() / name
    if directory.exists():
        raise InputError(f'There is already a study "{name}". Give this one another name.')
    return directory


def delete_expired_drafts(drafts_directory: Path) -> None:
    """Delete abandoned drafts, as they may hold patients' names. Those of active jobs remain."""
    restrict_directory(drafts_directory)
    for directory in drafts_directory.resolve().glob("*"):
        with suppress(OSError, InputError):
            if time.time() - directory.stat().st_mtime > DRAFT_RETENTION_HOURS * 3_600:
                Draft(directory).delete_files()


@dataclass(frozen=True)
class Draft:
    """A handle on a draft's directory, which is created on the first write.

    While a job is queued or running on a draft, the draft cannot be changed or deleted.
    """

    directory: Path

    @classmethod
    def from_token(cls, drafts_directory: Path, token: str, owner: str = "") -> Self:
        """Return the draft `token` of `owner`. Another owner with that token has another draft."""
        if not re.fullmatch(r"[0-9a-f]{32}", token):
            raise InputError("There is no page at this address. Start from the list of studies.")
        return cls(drafts_directory.resolve() / f"{token}.{owner}".rstrip("."))

    @property
    def token(self) -> str:
        """The draft's identifier in URLs."""
        return self.directory.stem

    @property
    def options(self) -> DraftOptions:
        """The stored options, or the defaults if none are stored."""
        if not self._options_path.exists():
            return DraftOptions()
        return DraftOptions.model_validate_json(self._options_path.read_bytes())

    def update_options(self, change: Callable[[DraftOptions], DraftOptions]) -> None:
        """Replace the options by `change(options)`, under the lock."""
        with self._lock_for_change():
            self._create_directory()
            write_text_atomically(self._options_path, change(self.options).model_dump_json())

    def get_lock(self) -> FileLock:
        """Return the lock that serialises changes and job submissions.

        All drafts share it, as a lock file inside a draft would be deleted while it is held.
        """
        return FileLock(create_jobs_directory(self._root) / "drafts.lock")

    def find_active_job(self) -> Job | None:
        """Return the queued or running job that reads this draft's files."""
        for job, state in list_jobs(self._root).items():
            if not state.has_ended and job.spec.files and job.spec.files.draft == self.directory:
                return job
        return None

    def validate_unused(self) -> None:
        """Raise InputError if a queued or running job reads this draft's files."""
        if job := self.find_active_job():
            raise InputError(
                f'The job "{job.spec.title}" is using these files. To change them or their '
                "settings, first cancel that job in the list of studies."
            )

    def write_chunk(self, slot: UploadSlot, chunk: UploadChunk, data: IO[bytes]) -> None:
        """Append `data` to a file of `slot`, which becomes visible once it is complete.

        An upload never replaces a file with other contents.
        """
        path = parse_relative_path(chunk.name)
        _validate_file_type(slot, path)
        target = self.directory / slot / (path.name if slot == "images" else path)
        if not chunk.offset:
            self._validate_new_upload(slot, chunk, target)
        self._create_directory()
        self._validate_size(max(chunk.left, chunk.size - chunk.offset))
        digest = hashlib.sha256(f"{slot}/{path}".encode()).hexdigest()
        partial_path = self.directory / f".part-{digest}"
        with partial_path.open("ab" if chunk.offset else "wb") as file:
            is_contiguous = file.tell() == chunk.offset
            if is_contiguous:
                shutil.copyfileobj(data, file, _COPY_BUFFER_BYTES)
        if not is_contiguous or partial_path.stat().st_size > chunk.size:
            partial_path.unlink()
            raise InputError(f"{path.name}: the upload was interrupted. Choose the file again.")
        if partial_path.stat().st_size == chunk.size:
            try:
                self._store_upload(partial_path, target, chunk.name)
            finally:
                partial_path.unlink(missing_ok=True)

    def list_entries(self, slot: UploadSlot) -> list[Path]:
        """Return the top-level uploads of `slot`, followed by its server paths."""
        return [*self._list_uploads(slot), *self._get_server_paths(slot)]

    def list_files(self, slot: UploadSlot) -> dict[Path, str]:
        """Return the paths that `remove_file` accepts, with their display names.

        These are the uploaded files and Zarr stores at any depth, and the server paths.
        """
        slot_directory = self.directory / slot
        uploads: list[Path] = []
        for directory, directory_names, file_names in slot_directory.walk():
            if directory != slot_directory and is_zarr_store(directory):
                uploads.append(directory)
                directory_names.clear()
            else:
                uploads += [directory / name for name in file_names]
        names = {path: path.relative_to(slot_directory).as_posix() for path in natsorted(uploads)}
        return names | {path: path.name for path in self._get_server_paths(slot)}

    def list_sources(self, slot: UploadSlot) -> list[Path]:
        """Return the paths to read for `slot`. Several uploads are read as one directory."""
        uploads = self._list_uploads(slot)
        if len(uploads) > 1 or (uploads and slot == "images"):
            uploads = [self.directory / slot]
        return [*uploads, *self._get_server_paths(slot)]

    def get_source(self, slot: UploadSlot) -> Path | None:
        """Return the path to read for a `slot` that takes one: the last of `list_sources`."""
        return next(reversed(self.list_sources(slot)), None)

    def compute_fingerprint(self, slot: UploadSlot) -> list[tuple[str, int, int]]:
        """Return the path, size and modification time of each file of `slot`, for a cache key."""
        paths = [*(self.directory / slot).rglob("*"), *self._get_server_paths(slot)]
        statuses = [(path, path.stat()) for path in paths if path.exists()]
        return [(str(path), status.st_size, status.st_mtime_ns) for path, status in statuses]

    def remove_uploads(self, slot: UploadSlot) -> None:
        """Delete the files that were uploaded to `slot`."""
        with self._lock_for_change():
            shutil.rmtree(self.directory / slot, ignore_errors=True)

    def remove_file(self, slot: UploadSlot, path: Path) -> None:
        """Remove `path`, one of `list_files`. An upload is deleted; a server path stays on disk."""
        if path in self._get_server_paths(slot):
            self.update_options(lambda options: _remove_server_path(options, slot, path))
            return
        with self._lock_for_change():
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
            # An empty directory would still count as an upload.
            for directory in path.relative_to(self.directory).parents[:-1]:
                with suppress(OSError):
                    (self.directory / directory).rmdir()

    def validate_server_path(self, slot: UploadSlot) -> None:
        """Raise InputError if a server path would be read instead of the uploads of `slot`."""
        if slot != "cells" and self._list_uploads(slot):
            raise InputError(_MIXED_SOURCES_ERROR)

    def delete_files(self) -> None:
        """Delete the draft's directory. Its server paths stay on disk."""
        with self._lock_for_change():
            shutil.rmtree(self.directory, ignore_errors=True)

    @property
    def _root(self) -> Path:
        return self.directory.parent.parent

    @property
    def _options_path(self) -> Path:
        return self.directory / "choices.json"

    @contextmanager
    def _lock_for_change(self) -> Iterator[None]:
        with self.get_lock():
            self.validate_unused()
            yield

    def _list_uploads(self, slot: UploadSlot) -> list[Path]:
        return natsorted((self.directory / slot).glob("*"))

    def _get_server_paths(self, slot: UploadSlot) -> tuple[Path, ...]:
        return self.options.server_paths.get(slot, ())

    def _create_directory(self) -> None:
        create_private_directory(self.directory.parent)
        self.directory.mkdir(exist_ok=True)

    def _validate_new_upload(self, slot: UploadSlot, chunk: UploadChunk, target: Path) -> None:
        """Fail before a futile upload. `_store_upload` checks for jobs and conflicts again."""
        self.validate_unused()
        if slot != "cells" and self._get_server_paths(slot):
            raise InputError(_MIXED_SOURCES_ERROR)
        if target.exists() and target.stat().st_size != chunk.size:
            raise _build_conflict_error(chunk.name)

    def _validate_size(self, byte_count: int) -> None:
        size = format_gigabytes(byte_count)
        if byte_count > MAX_UPLOAD_BYTES:
            raise InputError(
                f"These files are {size}, and an upload can be up to "
                f"{format_gigabytes(MAX_UPLOAD_BYTES)}. Compress them, or put them in the server's "
                "data directory."
            )
        free_bytes = shutil.disk_usage(self.directory).free
        if byte_count + _MIN_FREE_BYTES > free_bytes:
            raise InputError(
                f"These files are {size}, and the server has {format_gigabytes(free_bytes)} free. "
                "Compress them, or ask the operator for more disk space."
            )

    def _store_upload(self, partial_path: Path, target: Path, name: str) -> None:
        """Move `partial_path` to `target`. An identical `target`, as after a retry, is no error."""
        with self._lock_for_change():
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                partial_path.replace(target)
                return
        # Large files take long to compare, so the lock is released first.
        if not filecmp.cmp(partial_path, target, shallow=False):
            raise _build_conflict_error(name)


def _validate_file_type(slot: UploadSlot, path: PurePath) -> None:
    is_accepted = re.search(ACCEPTED_FILE_PATTERNS[slot], str(path), re.IGNORECASE)
    if not is_accepted or re.search(IGNORED_PATH_PATTERN, str(path), re.IGNORECASE):
        raise InputError(f"{path.name}: files of this kind are not read. Choose a table.")


def _remove_server_path(options: DraftOptions, slot: UploadSlot, removed: Path) -> DraftOptions:
    remaining = tuple(path for path in options.server_paths.get(slot, ()) if path != removed)
    return options.model_copy(update={"server_paths": options.server_paths | {slot: remaining}})


def _build_conflict_error(name: str) -> InputError:
    return InputError(
        f"{name}: a different file of this name is already here, so the upload stopped. To keep "
        "both, rename one. To replace the earlier file, remove it first."
    )
