"""The alignment of a new cohort with a frozen run: markers, cell types, batches and positions."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from nicheboard.analysis.config.defaults import MIN_SLIDE_CELLS
from nicheboard.analysis.core.arrays import Matrix, build_indicator_matrix, sample_rows, to_dense
from nicheboard.analysis.core.column_names import find_column, normalise_name
from nicheboard.analysis.core.errors import AmbiguousInputError, InputError, format_list
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.imaging import Imaging
from nicheboard.analysis.intake.transfer_checks import (
    count_cell_types,
    find_empty_markers,
    match_cell_types,
    match_markers,
)
from nicheboard.analysis.preprocessing.expression import MarkerExpression, build_expression
from nicheboard.analysis.preprocessing.transforms import MarkerTransform
from nicheboard.analysis.results.slide_columns import encode_batches
from nicheboard.analysis.stats.quality import count_cells_with_signal
from nicheboard.analysis.storage.run import Run
from nicheboard.analysis.storage.study import Study

_MAX_COMPARED_CELLS = 20_000
_MAX_COMPARED_MARKERS = 100
_MAX_COMPARED_SLIDES = 15
# In standard deviations of the source cohort.
_MAX_MEAN_SHIFT = 2
# Ratios between the cohorts, in either direction.
_MAX_DEVIATION_RATIO = 4
_MAX_SPACING_RATIO = 1.5


def align_batches(
    build_slide_table: Callable[[], pd.DataFrame], batch_column: str | None, progress: Progress
) -> tuple[int, ...]:
    """Return each slide's batch index, or nothing if the run has no `batch_column`."""
    if not batch_column:
        return ()
    slide_table = build_slide_table()
    column = find_column([normalise_name(batch_column)], slide_table.columns)
    if column is None or slide_table[column].nunique() < 2:
        progress.report_notice(
            f'These slides do not differ in "{batch_column}", so they are taken as one batch.'
        )
        return (0,) * len(slide_table)
    progress.report_notice(f'Corrected for the batches of "{column}".')
    return encode_batches(slide_table, column)


def align_expression(cohort: Cohort, run: Run, progress: Progress) -> MarkerExpression:
    """Return the cohort's values of the run's markers, under the run's fitted transform."""
    names = run.manifest.markers
    if not names:
        return MarkerExpression.build_empty(cohort)
    columns = match_markers(names, cohort.marker_names, find_empty_markers(cohort))
    transform = MarkerTransform(run.manifest.transform, run.model["transform.constant"])
    return build_expression(cohort, columns, transform, progress)


def find_shifted_markers(
    expression: MarkerExpression, run: Run, progress: Progress
) -> tuple[str, ...]:
    """Return the markers whose mean or standard deviation differs greatly from that in `run`.

    Raises `InputError` if most do, as the cohorts are then on different scales.
    """
    if not expression.names:
        return ()
    source_sample = run.expression[run.samples["cell"]]
    rows = sample_rows(expression.values.shape[0], _MAX_COMPARED_CELLS, seed=0)
    # The standard deviation of a rare gene is unreliable, so the most detected are compared.
    detection_order = np.argsort(-count_cells_with_signal(source_sample), kind="stable")
    columns = np.sort(detection_order[:_MAX_COMPARED_MARKERS])
    source_values = pd.DataFrame(to_dense(source_sample[:, columns]))
    new_values = pd.DataFrame(to_dense(expression.values[rows][:, columns]))

    mean_shifts = (new_values.mean() - source_values.mean()) / source_values.std()
    deviation_ratios = new_values.std() / source_values.std()
    has_similar_deviation = deviation_ratios.between(1 / _MAX_DEVIATION_RATIO, _MAX_DEVIATION_RATIO)
    is_shifted = (mean_shifts.abs() > _MAX_MEAN_SHIFT) | ~has_similar_deviation
    names = tuple(expression.names[column] for column in columns[is_shifted.to_numpy()])
    if len(names) > len(columns) / 2:
        raise InputError(
            f"Most markers are on another scale than in the first study ({format_list(names, 5)}). "
            "Export both cohorts in the same way, both raw or both scaled; or retrain the first "
            "study with the rank-gauss transform, which accepts any scale."
        )
    if names:
        progress.report_notice(
            f"These markers' values differ greatly from the first study's: {format_list(names)}."
        )
    return names


def align_cell_types(cohort: Cohort, type_names: tuple[str, ...], progress: Progress) -> Matrix:
    """Return the (cells, types) indicators of `type_names`. Other types get a row of zeros."""
    indices, notice = match_cell_types(type_names, cohort.cell_type_names, count_cell_types(cohort))
    if notice:
        progress.report_notice(notice)
    # The index -1 of an unmatched type wraps to an extra column, which is then dropped.
    column_count = len(type_names) + 1
    indicators = build_indicator_matrix(indices[cohort.cell_types] % column_count, column_count)
    return csr_array(indicators.T.tocsr()[:, : len(type_names)])


def align_position_scale(
    cohort: Cohort,
    imaging: Imaging,
    source_study: Study,
    requested_scale: float | None,
    progress: Progress,
) -> tuple[float, float]:
    """Return the factor from the cohort's unit of position to that of `source_study`.

    Also returns the ratio of the two cohorts' cell spacings after that conversion. Without a
    `requested_scale`, a ratio far from 1 raises `AmbiguousInputError`.
    """
    source_cohort = source_study.cohort
    unit = imaging.get_micrometres_per_unit(cohort.slides["slide"].iloc[0])
    source_unit = source_study.imaging.get_micrometres_per_unit(
        source_cohort.slides["slide"].iloc[0]
    )
    scale = requested_scale or (unit / source_unit if unit and source_unit else 1.0)
    spacing_ratio = scale * _compute_cell_spacing(cohort) / _compute_cell_spacing(source_cohort)
    comparison = f"Adjacent cells lie {spacing_ratio:.3g} times as far apart as in the first study"
    if not requested_scale and not 1 / _MAX_SPACING_RATIO < spacing_ratio < _MAX_SPACING_RATIO:
        raise AmbiguousInputError(
            f"{comparison}, so x and y seem to be in another unit. Specify the scale: the factor "
            "that converts these positions to the first study's unit, which would be about "
            f"{scale / spacing_ratio:.3g}. If the tissue's density really differs, set it to "
            f"{scale:.3g}.",
            "scale",
        )
    progress.report_notice(f"{comparison}, at a scale of {scale:.4g}.")
    return scale, spacing_ratio


def count_shared_slides(cohort: Cohort, source_cohort: Cohort) -> int:
    """Count the slides that are in both cohorts, under any name."""
    return len(_compute_slide_fingerprints(cohort) & _compute_slide_fingerprints(source_cohort))


def _compute_slide_fingerprints(cohort: Cohort) -> set[bytes]:
    """Identify each slide by its first positions, and by one cell's markers, as grids coincide."""
    fingerprints = set()
    for cells in cohort.iter_slide_slices():
        if cells.stop - cells.start >= MIN_SLIDE_CELLS:
            positions = cohort.positions[cells][:MIN_SLIDE_CELLS]
            markers = np.sort(to_dense(cohort.markers[cells.start : cells.start + 1]))
            fingerprints.add(positions.tobytes() + markers.tobytes())
    return fingerprints


def _compute_cell_spacing(cohort: Cohort) -> float:
    """Return the median distance from a cell to its nearest neighbour, on the largest slides."""
    slides_by_size = np.argsort(-cohort.slides["cells"].to_numpy(), kind="stable")
    slide_distances = []
    for slide in slides_by_size[:_MAX_COMPARED_SLIDES]:
        positions = cohort.positions[cohort.get_slide_slice(slide)][:_MAX_COMPARED_CELLS]
        slide_distances.append(KDTree(positions).query(positions, k=[2])[0])
    distances = np.concatenate(slide_distances)
    distances = distances[np.isfinite(distances) & (distances > 0)]
    if not len(distances):
        raise InputError(
            "No two cells have different positions. Check the columns that are used for x and y.",
            options=["x", "y"],
        )
    return float(np.median(distances))
