"""Pack a study as one zip file. Only data files are written to it or extracted from it."""

import os
import re
import zipfile
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from nicheboard.analysis.core.atomic_files import write_private_directory, write_private_file
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.readers.archives import (
    ZipMembers,
    extract_zip_members,
    list_zip_members,
    open_zip_archive,
    validate_unpacked_size,
)

from .damage import DamagedPartError
from .identity import IDENTITY_FILE_NAME, write_identity
from .integrity import validate_integrity
from .run_writer import validate_writable
from .study import Study, generate_study_uid, to_study

# The paths that an archive may hold. Any other member is skipped.
_PART_PATTERN = re.compile(
    rf"{re.escape(IDENTITY_FILE_NAME)}|(cohort|clinical|images|notes|runs/\w[\w-]*)"
    r"/\w[\w.-]*\.(json|npy|parquet|safetensors|jpg)",
    re.ASCII,
)
_TOO_LARGE_REMEDY = "Delete some of its runs, or copy its directory instead."


def pack(study: Study | str | os.PathLike[str], file: str | os.PathLike[str]) -> None:
    """Save a study, with all its patients' data, as a zip file that `unpack` opens."""
    study = to_study(study)
    path = Path(file)
    if path.suffix.lower() != ".zip" or path.is_dir():
        raise InputError(f"{path}: an archive is saved as a file that ends in .zip.")
    with write_private_file(path) as temporary_path, temporary_path.open("wb") as output:
        write_archive(study, output)


def write_archive(study: Study, file: BinaryIO) -> None:
    """Write the archive of `study` to `file`, or raise InputError if `unpack` would reject it.

    The archive is not compressed, because floating-point arrays would hardly shrink.
    """
    # Opened again, because `study` may have cached parts whose files have since been damaged.
    validate_integrity(Study(study.directory), "Restore it from a copy.")
    paths = chain.from_iterable(study.directory.glob("[!.]*" + "/*" * depth) for depth in range(3))
    names = (path.relative_to(study.directory).as_posix() for path in paths)
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for name in sorted(filter(_PART_PATTERN.fullmatch, names)):
            archive.write(study.directory / name, name)
        members = list_zip_members(archive, study.name).values()
        validate_unpacked_size(
            study.name, sum(member.file_size for member in members), remedy=_TOO_LARGE_REMEDY
        )


def unpack(
    file: str | os.PathLike[str], out: str | os.PathLike[str], *, uid: str | None = None
) -> Study:
    """Create the study `out` from the archive `file`, atomically, and return it.

    The study gets a new `uid`, random by default, so that it inherits no roles or links from the
    packed one.
    """
    path = Path(file)
    directory = Path(out).resolve()
    validate_writable(directory)
    if directory.exists() and any(directory.iterdir()):
        raise InputError(f"{directory.name} already exists. Give the study a new name.")
    with write_private_directory(directory) as temporary_path:
        remedy = "Get it again, or create it again with `nicheboard pack`."
        with open_zip_archive(path, remedy) as archive:
            members = _select_study_members(list_zip_members(archive, path.name), path.name)
            extract_zip_members(archive, members, path.name, temporary_path)
        try:
            study = Study(temporary_path)
            validate_integrity(study, "Pack it again.")
        except DamagedPartError as error:
            raise InputError(f'"{error.part}" in {path.name} is damaged. {remedy}') from error
        except InputError as error:
            message = error.message.replace(temporary_path.name, f"in {path.name}")
            raise InputError(message, options=error.options) from error
        write_identity(temporary_path, study.format_version, uid or generate_study_uid())
    return Study(directory)


def _select_study_members(members: ZipMembers, source: str) -> ZipMembers:
    """Return the study's files by their paths within it. They may be in a subdirectory."""
    roots = [path.parent for path in members if path.name == IDENTITY_FILE_NAME]
    if len(roots) != 1:
        raise InputError(
            f"{source} holds {'several studies' if roots else 'no study'}. Give an archive of one, "
            "from its Share page or from `nicheboard pack`."
        )
    root = roots[0]
    study_members = {
        path.relative_to(root): member
        for path, member in members.items()
        if path.is_relative_to(root)
    }
    return {
        path: member for path, member in study_members.items() if _PART_PATTERN.fullmatch(str(path))
    }
