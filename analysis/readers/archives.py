"""Unpack untrusted zip and tar archives, within size limits and only into their directory."""

import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath

from nicheboard.analysis.config.limits import MAX_FILES, MAX_UNPACKED_BYTES
from nicheboard.analysis.core.errors import InputError, format_gigabytes

from .file_types import ARCHIVE_EXTENSION_PATTERN, is_input_path

ZipMembers = dict[PurePosixPath, zipfile.ZipInfo]

_TEMPORARY_PREFIX = "nicheboard-unpacked-"
_ARCHIVE_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, OSError),
)
_MAX_TAR_METADATA_BYTES = 2**20
_TAR_METADATA_TYPES = (
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
)


def is_archive(path: Path) -> bool:
    """Return whether `path` is a file with the extension of a zip or tar archive."""
    return bool(ARCHIVE_EXTENSION_PATTERN.search(path.name)) and path.is_file()


@contextmanager
def unpack_to_temporary_directory(path: Path) -> Iterator[Path]:
    """Yield a private directory, named after the archive at `path`, with its input files."""
    name = ARCHIVE_EXTENSION_PATTERN.sub("", path.name).lstrip(".") or "archive"
    extract_archive = _extract_zip if path.suffix.lower() == ".zip" else _extract_tar
    with tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX) as temporary_directory:
        directory = Path(temporary_directory, name)
        directory.mkdir()
        extract_archive(path, directory)
        yield directory


@contextmanager
def open_zip_archive(path: Path, remedy: str) -> Iterator[zipfile.ZipFile]:
    """Yield the open archive. Any read error becomes an `InputError` that ends with `remedy`."""
    with _translate_archive_errors(path, remedy), zipfile.ZipFile(path) as archive:
        yield archive


def strip_temporary_prefix(parts: Sequence[str]) -> tuple[str, ...]:
    """Return the `parts` of an unpacked file's path, starting at the name of its archive."""
    start = min(index for index, part in enumerate(parts) if part.startswith(_TEMPORARY_PREFIX))
    return tuple(parts[start + 1 :])


def validate_unpacked_size(
    source: str, size: int, max_bytes: int = MAX_UNPACKED_BYTES, remedy: str = "Split it."
) -> None:
    """Raise if `size`, the uncompressed size of `source` in bytes, exceeds `max_bytes`."""
    if size > max_bytes:
        raise InputError(
            f"{source}: unpacked, it would be over the limit of {format_gigabytes(max_bytes)}. "
            f"{remedy}"
        )


def parse_relative_path(name: str) -> PurePosixPath:
    """Parse the untrusted path `name`, and raise if it could escape its base directory."""
    path = PureWindowsPath(name)  # Accepts both / and \ as separators.
    if path.anchor or not path.parts or ".." in path.parts or "\0" in name:
        raise InputError(
            f'The path "{name[:80]}" leads out of its directory, so nothing was read. '
            "Pack the files from a directory that holds them all."
        )
    return PurePosixPath(*path.parts)


def list_zip_members(archive: zipfile.ZipFile, source: str) -> ZipMembers:
    """Return the files of `archive` by their validated relative paths."""
    _validate_file_count(source, len(archive.infolist()))
    return {
        parse_relative_path(member.filename): member
        for member in archive.infolist()
        if not member.filename.endswith(("/", "\\"))
    }


def extract_zip_members(
    archive: zipfile.ZipFile, members: ZipMembers, source: str, directory: Path
) -> None:
    """Write `members` into `directory`.

    Links become regular files, and `zipfile` stops each member at its declared size.
    """
    size = sum(member.file_size for member in members.values())
    validate_unpacked_size(source, size)
    _validate_free_space(source, size, shutil.disk_usage(directory).free, directory)
    for path, member in members.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        with archive.open(member) as member_file, (directory / path).open("wb") as file:
            shutil.copyfileobj(member_file, file)


def _extract_zip(path: Path, directory: Path) -> None:
    remedy = "Unpack it yourself and give the folder, or zip it again without a password."
    with open_zip_archive(path, remedy) as archive:
        members = list_zip_members(archive, path.name).items()
        input_members = {
            name: member for name, member in members if is_input_path(directory.name / name)
        }
        extract_zip_members(archive, input_members, path.name, directory)


def _extract_tar(path: Path, directory: Path) -> None:
    """Extract in one pass, as tar has no index, validating each header before its data."""
    remedy = "Copy or pack it again, or unpack it yourself and give the folder."
    free_bytes = shutil.disk_usage(directory).free
    total_bytes = extracted_bytes = 0
    with (
        _translate_archive_errors(path, remedy),
        tarfile.open(path, tarinfo=_BoundedTarInfo) as archive,
    ):
        for file_count, member in enumerate(archive, start=1):
            _validate_file_count(path.name, file_count)
            # Skipped members count too, because they are decompressed to reach the next one.
            total_bytes += member.size
            validate_unpacked_size(path.name, total_bytes)
            if member.isdir():
                continue
            name = parse_relative_path(member.name)
            if not is_input_path(directory.name / name):
                continue
            if not member.isfile():
                raise InputError(
                    f'{path.name}: "{member.name[:80]}" is a link or a device, so nothing was '
                    "read. Pack the files themselves, with tar's dereference and hard-dereference "
                    "options."
                )
            extracted_bytes += member.size
            _validate_free_space(path.name, extracted_bytes, free_bytes, directory)
            member.name = str(name)
            archive.extract(member, directory, set_attrs=False, filter="data")
        # tarfile stops silently at a missing or corrupt header, which would lose slides.
        trailer = archive.fileobj.read(_MAX_TAR_METADATA_BYTES)
        if not trailer or any(trailer):
            raise tarfile.ReadError("it is truncated or corrupt")


class _BoundedTarInfo(tarfile.TarInfo):
    """Limits the size of long names and extended headers, which tarfile reads into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in _TAR_METADATA_TYPES and self.size > _MAX_TAR_METADATA_BYTES:
            raise tarfile.TarError(f"a header has {self.size:,} bytes")
        # tarfile's source names this method as the hook for subclasses; its stubs omit it.
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


@contextmanager
def _translate_archive_errors(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except _ARCHIVE_ERRORS as error:
        reason = str(error).partition(":\n")[0]  # tarfile adds a line for each codec that it tried
        raise InputError(
            f"{path.name}: the archive cannot be unpacked ({reason}). {remedy}"
        ) from error


def _validate_file_count(source: str, file_count: int) -> None:
    if file_count > MAX_FILES:
        raise InputError(
            f"{source}: the archive has over {MAX_FILES:,} files, which is the limit. Pack the "
            "tables without the images."
        )


def _validate_free_space(source: str, size: int, free_bytes: int, directory: Path) -> None:
    if size > free_bytes:
        raise InputError(
            f"{source}: it unpacks to at least {format_gigabytes(size)}, and {directory.parent} "
            "has less free space. Free some space, or unpack it elsewhere and give the folder."
        )
