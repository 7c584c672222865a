"""A study's earlier clinical tables, which are stored as `clinical/patients-N.parquet`."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from nicheboard.analysis.core.atomic_files import write_atomically
from nicheboard.analysis.core.errors import InputError, format_count, format_list
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.readers.clinical.table_changes import TableChange, compare_tables

from .cohort_files import read_clinical
from .damage import skip_damaged_part, translate_read_errors
from .study import Study, to_study

_VERSION_FILE_PATTERN = re.compile(r"patients-([1-9]\d*)\.parquet")


@dataclass(frozen=True)
class ClinicalVersion:
    """An earlier table. `saved` is None if it came with the study, or its date was not recorded."""

    version: int
    file_name: str
    saved: str | None
    patient_count: int
    column_count: int

    def __str__(self) -> str:
        patients = format_count(self.patient_count, "patient")
        columns = format_count(self.column_count, "column")
        date = f", saved {self.saved[:10]}" if self.saved else ""
        return f"{self.version}: {self.file_name or 'a table'} ({patients}, {columns}{date})"


def list_clinical_versions(study: Study | str | os.PathLike[str]) -> list[ClinicalVersion]:
    """Return a study's earlier clinical tables that can be restored, oldest first."""
    study = to_study(study)
    versions = []
    for version in _find_version_paths(study):
        with skip_damaged_part():
            clinical = read_clinical_version(study, version)
            provenance = clinical.provenance
            versions.append(
                ClinicalVersion(
                    version, provenance.name, provenance.saved, *clinical.patients.shape
                )
            )
    return versions


def restore_clinical(
    study: Study | str | os.PathLike[str], version: int | None = None
) -> list[TableChange]:
    """Make an earlier table the current one, and return what changed. The default is the latest.

    The table that was current is kept as a further version.
    """
    study = to_study(study)
    return update_clinical(
        study, lambda _: read_clinical_version(study, version), ignore_damage=True
    )


def delete_clinical_version(study: Study | str | os.PathLike[str], version: int) -> None:
    """Permanently delete an earlier table, for example if its data may no longer be retained."""
    study = to_study(study)
    with study.acquire_lock():
        _get_version_path(study, version).unlink()


def read_clinical_version(study: Study, version: int | None) -> ClinicalTable:
    """Return an earlier table; by default the latest."""
    path = _get_version_path(study, version)
    with translate_read_errors(study.name, f"clinical/{path.name}"):
        clinical = read_clinical(path.parent, path.name)
    assert clinical
    return clinical


def read_current_clinical(study: Study, ignore_damage: bool = False) -> ClinicalTable | None:
    """Return the table that is on disk now. With `ignore_damage`, an unreadable one is None."""
    with skip_damaged_part() if ignore_damage else nullcontext():
        return Study(study.directory).clinical
    return None


def update_clinical(
    study: Study,
    build_table: Callable[[ClinicalTable | None], ClinicalTable],
    ignore_damage: bool = False,
) -> list[TableChange]:
    """Store `build_table(current table)`, archive the current table, and return the changes."""
    with study.acquire_lock():
        current = read_current_clinical(study, ignore_damage)
        clinical = build_table(current)
        if current and current.digest != clinical.digest:
            version = max(_find_version_paths(study), default=0) + 1
            directory = study.directory / "clinical"
            with write_atomically(directory / f"patients-{version}.parquet") as temporary_path:
                shutil.copyfile(directory / "patients.parquet", temporary_path)
        saved = datetime.now(UTC).isoformat(timespec="seconds")
        study.save_clinical(
            replace(clinical, provenance=clinical.provenance.model_copy(update={"saved": saved}))
        )
    return compare_tables(current, clinical) if current else []


def _find_version_paths(study: Study) -> dict[int, Path]:
    paths = (study.directory / "clinical").glob("patients-*")
    paths_by_version = {
        int(match[1]): path
        for path in paths
        if (match := _VERSION_FILE_PATTERN.fullmatch(path.name))
    }
    return dict(sorted(paths_by_version.items()))


def _get_version_path(study: Study, version: int | None) -> Path:
    if not (paths := _find_version_paths(study)):
        raise InputError(f"The study {study.name} has no earlier clinical table.")
    if version is not None and version not in paths:
        raise InputError(
            f"The study {study.name} has no clinical table of version {version}. "
            f"It has {format_list(paths)}."
        )
    return paths[version or max(paths)]
