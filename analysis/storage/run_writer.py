"""Save a run as a new study, or add it to the existing study of the same cells."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import iter_chunks, join_columns, to_dense
from nicheboard.analysis.core.atomic_files import write_atomically, write_private_directory
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.cohort import Cohort

from .clinical_history import update_clinical
from .cohort_files import read_annotations, write_annotations, write_clinical, write_cohort
from .identity import FORMAT_VERSION, write_identity
from .locks import lock_study
from .run import Run, write_run
from .study import Study, generate_study_uid, is_study

_CHUNK_VALUE_COUNT = 2**22


def validate_writable(directory: Path) -> None:
    """Raise InputError if `directory` cannot be created or written in."""
    existing_ancestor = next(
        path for path in (directory.absolute(), *directory.absolute().parents) if path.exists()
    )
    if not existing_ancestor.is_dir() or not os.access(existing_ancestor, os.W_OK):
        raise InputError(
            f"{existing_ancestor} is not a directory that you can write in. Choose another."
        )


def validate_destination(directory: Path, cohort: Cohort, markers: Sequence[str]) -> None:
    """Raise InputError unless `directory` is empty, or is a study of `cohort` with `markers`."""
    validate_writable(directory)
    # In this order, a study that another run creates between the two checks is recognised.
    if not directory.exists() or not any(directory.iterdir()):
        return
    if not is_study(directory):
        raise InputError(
            f"{directory} holds other files and is not a study. Choose a new directory.",
            options=["out"],
        )
    if difference := _describe_difference(Study(directory).cohort, cohort, markers):
        raise InputError(
            f"{directory} is a study of other cells: {difference}. Choose a new directory.",
            options=["out"],
        )


def save_run(
    directory: Path,
    cohort: Cohort,
    annotations: pd.DataFrame,
    clinical: ClinicalTable | None,
    run: Run,
    uid: str | None = None,
    merge_clinical: Callable[[ClinicalTable | None], ClinicalTable] | None = None,
) -> Study:
    """Store `run` in `directory` atomically. `annotations` replace columns of the same name.

    In an existing study, `merge_clinical` builds the new clinical table from the stored one.

    During training, `directory` may have been filled with other files or a study of other cells.
    Without a `uid`, the run is then stored as a new study beside it, and that study is returned.
    """
    directory = directory.resolve()
    create_study = partial(
        _create_study, cohort, annotations, clinical, run, uid or generate_study_uid()
    )
    if not is_study(directory):
        try:
            return create_study(directory)
        except OSError:
            # If the directory was filled meanwhile, it may be a study that can take the run.
            if not directory.is_dir() or not any(directory.iterdir()):
                raise
    try:
        validate_destination(directory, cohort, run.manifest.markers)
    except InputError:
        if uid:
            raise
        return create_study(directory.with_name(f"{directory.name}-{run.manifest.id}"))
    with lock_study(directory):
        if uid not in (None, Study(directory).uid):
            raise InputError(
                f'Another study "{directory.name}" was created meanwhile. Choose a new name.'
            )
        _add_annotations(directory / "cohort", annotations)
        add_run(directory, run)
        if clinical:
            update_clinical(Study(directory), merge_clinical or (lambda _: clinical))
    return Study(directory)


def add_run(directory: Path, run: Run) -> None:
    """Add `run` to the study `directory` atomically, unless it is already there."""
    with lock_study(directory):
        if run.manifest.id not in Study(directory).stored_run_ids:
            with write_atomically(directory / "runs" / run.manifest.id) as temporary_path:
                write_run(temporary_path, run)


def _create_study(
    cohort: Cohort,
    annotations: pd.DataFrame,
    clinical: ClinicalTable | None,
    run: Run,
    uid: str,
    directory: Path,
) -> Study:
    """Raise OSError if `directory` is not empty by the time that the study has been written."""
    with write_private_directory(directory) as temporary_path:
        write_run(temporary_path / "runs" / run.manifest.id, run)
        write_cohort(temporary_path / "cohort", cohort, annotations)
        if clinical:
            write_clinical(temporary_path / "clinical", clinical)
        write_identity(temporary_path, FORMAT_VERSION, uid)
    return Study(directory)


def _add_annotations(directory: Path, annotations: pd.DataFrame) -> None:
    if len(annotations.columns):
        stored = read_annotations(directory)
        column_names = list(dict.fromkeys([*stored, *annotations]))
        write_annotations(directory, join_columns(annotations, stored)[column_names])


def _describe_difference(stored: Cohort, new: Cohort, markers: Sequence[str]) -> str | None:
    """Return how `new` differs from `stored` in the data that the run uses, or None."""
    if not stored.slides.equals(new.slides):
        return "the slides, their patients or their numbers of cells differ"
    if not np.array_equal(stored.positions, new.positions):
        return "the positions differ"
    if not np.array_equal(stored.input_rows, new.input_rows):
        return "the rows are in another order"
    if new.cell_types is not None and (
        stored.cell_types is None
        or stored.cell_type_names != new.cell_type_names
        or not np.array_equal(stored.cell_types, new.cell_types)
    ):
        return "the cell types differ"
    if missing_markers := sorted(set(markers) - set(stored.marker_names)):
        return f"it has no marker {format_list(missing_markers)}"
    stored_columns = pd.Index(stored.marker_names).get_indexer(pd.Index(markers))
    new_columns = pd.Index(new.marker_names).get_indexer(pd.Index(markers))
    for cells in iter_chunks(len(new), _CHUNK_VALUE_COUNT // max(1, len(markers))):
        stored_values = to_dense(stored.markers[cells][:, stored_columns])
        new_values = to_dense(new.markers[cells][:, new_columns])
        if not np.array_equal(stored_values, new_values, equal_nan=True):
            return "the marker values differ"
    return None
