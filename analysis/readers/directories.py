"""List the input files in a directory or an archive."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from natsort import natsorted

from nicheboard.analysis.config.limits import MAX_FILES
from nicheboard.analysis.core.errors import InputError

from .archives import is_archive, unpack_to_temporary_directory
from .file_types import is_input_path

# For each open `scratch`, the directory into which each archive has been unpacked.
_unpacked_directories: dict[ExitStack, dict[Path, Path]] = {}


def is_container(path: Path) -> bool:
    """Return whether `path` is an archive or a directory. A Zarr store counts as one file."""
    return is_archive(path) or (path.is_dir() and not is_zarr_store(path))


def is_zarr_store(path: Path) -> bool:
    """Return whether `path` is a Zarr store or a group within one."""
    return (path / ".zgroup").is_file() or (path / "zarr.json").is_file()


def list_input_files(path: Path, scratch: ExitStack) -> list[Path]:
    """Return the readable files in the directory or archive `path`, in natural order.

    Unpacked files exist until `scratch` closes. The archives in a directory are unpacked only if
    it has no other input files. Nested archives are never unpacked.
    """
    if is_archive(path):
        directory = _unpack_once(path, scratch)
        return natsorted(file for file in _iter_input_files(directory) if not is_archive(file))
    files = natsorted(_iter_input_files(path))
    if all(map(is_archive, files)):
        return [file for archive in files for file in list_input_files(archive, scratch)]
    return files


def _iter_input_files(root: Path) -> Iterator[Path]:
    file_count = 0
    for directory_name, subdirectories, file_names in os.walk(root):
        directory = Path(directory_name)
        if is_zarr_store(directory):
            subdirectories.clear()
            yield directory
            continue
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        file_count += len(file_names)
        if file_count > MAX_FILES:
            raise InputError(
                f"{root}: the folder has over {MAX_FILES:,} files, which is the limit. Name the "
                "folder that holds the tables."
            )
        for name in file_names:
            path = directory / name
            if is_input_path(path.relative_to(root)) and path.is_file():
                yield path


def _unpack_once(archive: Path, scratch: ExitStack) -> Path:
    """Return the directory with the files of `archive`, unpacking it at most once per `scratch`."""
    if scratch not in _unpacked_directories:
        _unpacked_directories[scratch] = {}
        scratch.callback(_unpacked_directories.pop, scratch)
    directories, key = _unpacked_directories[scratch], archive.absolute()
    if key not in directories:
        directories[key] = scratch.enter_context(unpack_to_temporary_directory(archive))
    return directories[key]
