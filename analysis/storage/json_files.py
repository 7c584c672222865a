"""The format of a study's editable JSON files. `StudyBase.update_json` writes them."""

from collections.abc import Callable
from pathlib import Path

from pydantic import TypeAdapter

from nicheboard.analysis.core.atomic_files import write_atomically


class JsonFormat[Content]:
    """Reads and writes the files that hold a `content_type`.

    A missing file reads as `content_type()`. With `exclude_none`, null fields are not written.
    """

    def __init__(self, content_type: type[Content], exclude_none: bool = False) -> None:
        self._adapter = TypeAdapter(content_type)
        self._exclude_none = exclude_none
        self.create_empty: Callable[[], Content] = content_type

    def read_file(self, path: Path) -> Content:
        """Return the validated contents of `path`."""
        if not path.exists():
            return self.create_empty()
        return self._adapter.validate_json(path.read_bytes())

    def write_file(self, path: Path, content: Content) -> None:
        """Replace `path` atomically. The caller must hold the study's write lock."""
        serialised = self._adapter.dump_json(content, indent=1, exclude_none=self._exclude_none)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(serialised)
