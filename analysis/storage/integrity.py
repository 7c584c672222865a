"""Validate a study before it is packed, or before an unpacked one is trusted."""

from collections.abc import Iterator
from typing import cast

from scipy.sparse import csr_array

from nicheboard.analysis.config.defaults import RESOLUTIONS, UNITS
from nicheboard.analysis.config.limits import MAX_CELLS
from nicheboard.analysis.config.option_types import Unit
from nicheboard.analysis.core.arrays import IntArray, Matrix
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.cohort import Cohort

from .cohort_files import read_clinical
from .damage import translate_read_errors
from .populations import PopulationArrays
from .study import Study

# What the checks raise on contents that parse but have the wrong structure.
_STRUCTURE_ERRORS = (ValueError, TypeError, KeyError, IndexError, AttributeError)
_MAX_POPULATIONS = 2**16


def validate_integrity(study: Study, remedy: str) -> None:
    """Read every part of `study`, and raise InputError if one is damaged or inconsistent.

    `remedy` is the last sentence of the message for an inconsistent study.
    """
    if errors := study.find_damaged_parts():
        raise errors[0]
    for path in sorted((study.directory / "clinical").glob("patients-*.parquet")):
        with translate_read_errors(study.name, f"clinical/{path.name}"):
            read_clinical(path.parent, path.name)
    try:
        is_consistent = all(_iter_study_checks(study))
        _read_remaining_parts(study)
    except InputError:
        raise
    except _STRUCTURE_ERRORS:
        is_consistent = False
    if not is_consistent:
        raise InputError(f"The parts of the study {study.name} do not fit together. {remedy}")


def _read_remaining_parts(study: Study) -> None:
    """Read the parts that no check touches, so that damage to them raises."""
    study.read_manifest()
    _ = study.clinical and study.clinical.levels_by_variable, study.annotations
    for image in study.imaging.pictures.values():
        study.read_display_image(image.file)
        if image.stains:
            study.read_channel_masks(image.stains.file)


def _iter_study_checks(study: Study) -> Iterator[bool]:
    """Yield whether each invariant holds. A check may assume that the earlier ones passed."""
    yield from _iter_cohort_checks(study.cohort)
    for run_id in study.run_ids:
        yield from _iter_run_checks(study, run_id)
    yield all(view.selection.run in study.run_ids for view in study.views)


def _iter_cohort_checks(cohort: Cohort) -> Iterator[bool]:
    cell_count = len(cohort)
    slide_sizes = cohort.slides["cells"]
    yield list(cohort.slides.columns) == ["slide", "patient", "cells"]
    yield all(isinstance(name, str) for name in cohort.slides[["slide", "patient"]].to_numpy().flat)
    yield 0 < cell_count == slide_sizes.sum() <= MAX_CELLS
    yield 1 <= slide_sizes.min() <= slide_sizes.max() <= cell_count
    yield cohort.positions.shape == (cell_count, 2) and len(cohort.input_rows) == cell_count
    yield _has_shape(cohort.markers, cell_count, len(cohort.marker_names))
    if cohort.cell_types is not None:
        yield len(cohort.cell_types) == cell_count
        yield _is_index_array(cohort.cell_types, len(cohort.cell_type_names))


def _iter_run_checks(study: Study, run_id: str) -> Iterator[bool]:
    run = study.read_run(run_id)
    cell_count, slide_count = len(study.cohort), len(study.cohort.slides)
    # The id is used in file names, so it must be the name of the run's directory.
    yield run.manifest.id == run_id
    yield _has_shape(run.expression, cell_count, len(run.manifest.markers))
    yield len(run.bag_of_cell) == len(run.embeddings["cell"]) == cell_count
    yield _is_index_array(run.bag_of_cell, len(run.embeddings["bag"]))
    yield all(_is_index_array(run.samples[unit], len(run.embeddings[unit])) for unit in UNITS)
    for unit, replicates in run.replicate_embeddings.items():
        width = run.embeddings[cast(Unit, unit)].shape[1]
        yield replicates.ndim == 3 and replicates.shape[2] == width
    yield run.novelty is None or run.novelty.shape == (cell_count,)
    if run.populations:
        yield from _iter_population_checks(run.populations, cell_count)
    for key, centroids in run.centroids.items():
        unit, level, k = key.split(".")
        dimensions = run.manifest.levels[cast(Unit, unit)][int(level)].dimensions
        yield centroids.shape == (int(k), dimensions)
        if key in run.summaries:
            yield run.summaries[key].counts_by_slide.shape == (slide_count, int(k))


def _iter_population_checks(populations: PopulationArrays, cell_count: int) -> Iterator[bool]:
    yield populations.labels.shape == (len(RESOLUTIONS), cell_count)
    yield _is_index_array(populations.labels, _MAX_POPULATIONS)
    yield _is_index_array(populations.sample_indices, cell_count)
    yield _is_index_array(populations.neighbour_indices, cell_count)
    yield _is_index_array(populations.umap_indices, cell_count)


def _has_shape(matrix: Matrix, row_count: int, column_count: int) -> bool:
    if isinstance(matrix, csr_array):
        matrix.check_format(full_check=True)  # SciPy's loops do not check bounds
    return matrix.shape == (row_count, column_count)


def _is_index_array(values: IntArray, length: int) -> bool:
    """Return whether `values` are valid indices into a sequence of `length` items."""
    return values.dtype.kind in "iu" and 0 <= int(values.min()) <= int(values.max()) < length
