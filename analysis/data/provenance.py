"""The source files of a table and the options that are needed to read it again."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Final

from pydantic import Field

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.errors import InputError

UNNAMED: Final = ""


class CellFiles(FrozenModel):
    """The names of a cell table's source files, and the options that they were read with."""

    cells: tuple[str, ...] = (UNNAMED,)
    slide_sheet: str | None = None
    columns: ColumnOptions = ColumnOptions()


class EndpointDerivation(FrozenModel):
    """The source columns of an endpoint whose time was computed, and the columns that it added."""

    time: str
    event: str
    start: str | None = None
    added_columns: tuple[str, ...]


class ClinicalFiles(FrozenModel):
    """The name and SHA-256 hashes of a clinical table's source files, and their options.

    Attributes:
        columns: the options in force, with those that were inherited from an earlier table.
        derivations: None in a table that was stored before these were recorded.
        visit_columns: the columns whose values differed between a patient's visits.
        merged_into: the files of the earlier tables that still contribute values, oldest first.
        saved: when the table was stored in a study that already existed, in ISO 8601.
    """

    name: str = UNNAMED
    hashes: dict[str, str] = Field(default_factory=dict)
    columns: ColumnOptions = ColumnOptions()
    derivations: tuple[EndpointDerivation, ...] | None = None
    visit_columns: tuple[str, ...] = ()
    merged_into: tuple[ClinicalFiles, ...] = ()
    saved: str | None = None

    def validate_new_endpoint(self, *column_names: str) -> None:
        """Raise InputError if any of `column_names` differed between visits.

        A new endpoint on such a column could require other visits than those that were stored.
        """
        if columns := [name for name in column_names if name in self.visit_columns]:
            raise InputError(
                f'"{columns[0]}" differed between visits, and which visit counts depends on the '
                "endpoint and its coding. Attach the export again, and choose them there."
            )


def get_source_name(source: object) -> str:
    """Return the file or directory name of `source`, or `UNNAMED` if it is not a path."""
    return Path(source).absolute().name if isinstance(source, str | os.PathLike) else UNNAMED


def hash_files(paths: Iterable[Path]) -> dict[str, str]:
    """Return the SHA-256 of each file in `paths`, by name, or by path if names repeat."""
    files = [path for path in paths if path.is_file()]
    has_unique_names = len({file.name for file in files}) == len(files)
    return {file.name if has_unique_names else str(file): _compute_sha256(file) for file in files}


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
