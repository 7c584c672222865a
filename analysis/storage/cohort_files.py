"""The `cohort/` and `clinical/` parts of a study."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.core.arrays import join_columns
from nicheboard.analysis.core.atomic_files import write_atomically
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.endpoints import Endpoint
from nicheboard.analysis.data.provenance import ClinicalFiles
from nicheboard.analysis.readers.annotations import select_usable_annotations

from .array_files import map_matrix, read_parquet, write_matrix
from .memory_maps import map_array

_CLINICAL_FILE_NAME = "patients.parquet"


class _CohortMetadata(FrozenModel):
    """The contents of `names.json`."""

    markers: tuple[str, ...]
    cell_types: tuple[str, ...]
    simulated: bool


def write_cohort(directory: Path, cohort: Cohort, annotations: pd.DataFrame) -> None:
    """Write `cohort` and its `annotations` into the new `directory`."""
    directory.mkdir()
    metadata = _CohortMetadata(
        markers=cohort.marker_names, cell_types=cohort.cell_type_names, simulated=cohort.simulated
    )
    (directory / "names.json").write_text(metadata.model_dump_json(indent=1), "utf-8")
    cohort.slides.to_parquet(directory / "slides.parquet", index=False)
    write_annotations(directory, annotations)
    np.save(directory / "positions.npy", cohort.positions)
    np.save(directory / "input_rows.npy", cohort.input_rows)
    write_matrix(directory, "markers", cohort.markers)
    if cohort.cell_types is not None:
        np.save(directory / "cell_types.npy", cohort.cell_types)


def read_cohort(directory: Path) -> Cohort:
    """Open a stored cohort. Its large arrays are memory-mapped."""
    metadata = _CohortMetadata.model_validate_json((directory / "names.json").read_bytes())
    return Cohort(
        slides=read_parquet(directory / "slides.parquet"),
        positions=map_array(directory / "positions.npy"),
        input_rows=map_array(directory / "input_rows.npy"),
        marker_names=metadata.markers,
        markers=map_matrix(directory, "markers", len(metadata.markers)),
        cell_type_names=metadata.cell_types,
        cell_types=map_array(directory / "cell_types.npy") if metadata.cell_types else None,
        simulated=metadata.simulated,
    )


def write_annotations(directory: Path, annotations: pd.DataFrame) -> None:
    """Write or replace the cell table's remaining columns, one row for each cell."""
    # Tables that were joined may have had text and numbers under one name.
    text_dtypes = dict.fromkeys(annotations.select_dtypes(object).columns, "string")
    with write_atomically(directory / "annotations.parquet") as temporary_path:
        annotations.astype(text_dtypes).to_parquet(temporary_path, index=False)


def read_annotations(directory: Path) -> pd.DataFrame:
    """Return the cell table's remaining columns, in the cohort's order."""
    # A table without columns is stored without rows.
    cell_index = pd.RangeIndex(len(map_array(directory / "input_rows.npy")))
    return read_parquet(directory / "annotations.parquet").reindex(cell_index)


def read_cell_annotations(directory: Path) -> pd.DataFrame:
    """Return the annotations that cells can be coloured by."""
    return select_usable_annotations(read_annotations(directory))


def read_slide_annotations(directory: Path) -> pd.DataFrame:
    """Return `compute_slide_annotations` of the cohort stored in `directory`."""
    return compute_slide_annotations(read_annotations(directory), read_cohort(directory))


def compute_slide_annotations(table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """Return, for each slide, the annotations that differ between slides and not within one."""
    # The first slide rules out most columns, including cell ids, which are slow to group.
    is_constant = table.iloc[cohort.get_slide_slice(0)].nunique() <= 1
    by_slide = table.loc[:, is_constant].groupby(cohort.slide_of_cell)
    values = by_slide.first().loc[:, by_slide.nunique().max() <= 1]
    values = join_columns(values, _find_slide_constant_markers(cohort))
    return values.loc[:, values.nunique(dropna=False) > 1]


def _find_slide_constant_markers(cohort: Cohort) -> pd.DataFrame:
    """Return the marker columns that are constant within every slide, one row for each slide.

    A numeric column such as a region code is stored among the markers, though no model uses it.
    """
    if isinstance(cohort.markers, csr_array):
        return pd.DataFrame()
    columns = np.arange(len(cohort.marker_names))
    for cells in cohort.iter_slide_slices():
        columns = columns[~(np.ptp(cohort.markers[cells, columns], axis=0) > 0)]
    first_rows = cohort.markers[[cells.start for cells in cohort.iter_slide_slices()]][:, columns]
    # Converted through text, so that a float32 0.1 equals the 0.1 in a user's condition.
    return pd.DataFrame(
        first_rows.astype(str).astype(float),
        columns=[cohort.marker_names[index] for index in columns],
    )


def write_clinical(directory: Path, clinical: ClinicalTable) -> None:
    """Write or replace the clinical table. Its endpoints are in the same file, for atomicity."""
    patients = clinical.patients.copy()
    patients.attrs = {
        "endpoints": [endpoint.model_dump() for endpoint in clinical.endpoints],
        "given": clinical.provenance.model_dump(exclude_defaults=True),
    }
    with write_atomically(directory / _CLINICAL_FILE_NAME) as temporary_path:
        patients.to_parquet(temporary_path)


def read_clinical(directory: Path, file_name: str = _CLINICAL_FILE_NAME) -> ClinicalTable | None:
    """Return the stored clinical table, if there is one."""
    if not (directory / file_name).exists():
        return None
    patients = read_parquet(directory / file_name)
    endpoints = tuple(map(Endpoint.model_validate, patients.attrs.pop("endpoints")))
    provenance = ClinicalFiles.model_validate(patients.attrs.pop("given"))
    return ClinicalTable(patients, endpoints, provenance)
