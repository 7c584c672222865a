"""The server's data directory, from which the operator lets users select input files."""

from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Final

from natsort import natsorted

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.readers.directories import is_zarr_store
from nicheboard.analysis.readers.file_types import is_input_path

MAX_LISTED_ENTRIES: Final = 1_000


def list_entries(root: Path) -> dict[str, Path]:
    """Return the directories and input files under `root`, by their relative paths.

    The search is breadth-first, so the shallowest `MAX_LISTED_ENTRIES` are listed.
    """
    root = root.resolve()
    entries: dict[str, Path] = {}
    pending_directories = deque([root])
    while pending_directories and len(entries) < MAX_LISTED_ENTRIES:
        with suppress(OSError):  # a directory that the server may not read
            children = natsorted(pending_directories.popleft().glob("[!.]*"))
            for path in children[: MAX_LISTED_ENTRIES - len(entries)]:
                relative_path = path.relative_to(root)
                if path.is_dir():
                    entries[f"{relative_path.as_posix()}/"] = path
                    if not (is_zarr_store(path) or path.is_symlink()):
                        pending_directories.append(path)
                elif is_input_path(relative_path):
                    entries[relative_path.as_posix()] = path
    return {name: entries[name] for name in natsorted(entries)}


def resolve_entry(root: Path, name: str) -> Path:
    """Return the path of the entry `name`, which may contain no link that leaves `root`.

    `name` is looked up in `list_entries` and never joined to a path, which rules out traversal.
    """
    if (path := list_entries(root).get(name)) is None:
        raise InputError(
            f'There is no "{name}" in the data directory. Reload the page to list it again.'
        )
    for link in filter(Path.is_symlink, [path, *path.rglob("*")]):
        if not link.resolve().is_relative_to(root.resolve()):
            raise InputError(
                f'"{link.name}" is a symbolic link whose target is outside the data directory. '
                "Replace it by a copy of the target."
            )
    return path
