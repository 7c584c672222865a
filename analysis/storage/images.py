"""The `images/` part of a study: the slides' scale, and the image of each slide that has one."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from PIL import Image

from nicheboard.analysis.core.atomic_files import write_atomically
from nicheboard.analysis.data.imaging import Imaging

_INDEX_FILE_NAME = "index.json"


def read_image_index(directory: Path) -> Imaging | None:
    """Return the scale and the list of images stored in `directory`, if there are any."""
    path = directory / _INDEX_FILE_NAME
    return Imaging.model_validate_json(path.read_bytes()) if path.exists() else None


def read_display_image(path: Path) -> Image.Image:
    """Return the decoded image `path`. It is cached, because every pan and zoom needs it again."""
    return _decode_image(path, path.stat().st_ctime_ns)


def write_imaging(directory: Path, imaging: Imaging, files: Mapping[str, bytes]) -> None:
    """Write the new `files`, then the index `imaging`, and delete the files that it dropped.

    Files are named by their contents, so none that a reader may be using is overwritten.
    """
    previous_imaging = read_image_index(directory) or Imaging()
    index_content = imaging.model_dump_json(indent=1).encode()
    for name, content in {**files, _INDEX_FILE_NAME: index_content}.items():
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(content)
    for name in _collect_file_names(previous_imaging) - _collect_file_names(imaging):
        (directory / name).unlink(missing_ok=True)


@lru_cache(maxsize=3)
def _decode_image(path: Path, changed_ns: int) -> Image.Image:
    """`changed_ns` is only part of the cache key."""
    # If it guessed the format, Pillow would pass some files to external programs.
    with Image.open(path, formats=["JPEG"]) as image:
        return image.copy()


def _collect_file_names(imaging: Imaging) -> set[str]:
    return {name for image in imaging.pictures.values() for name in image.file_names}
