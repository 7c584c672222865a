"""The marker matrix of a run: selected, filtered and transformed."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from nicheboard.analysis.config.option_types import TransformKind
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import (
    FloatArray,
    IntArray,
    Matrix,
    iter_chunks,
    sample_evenly,
    stack_rows,
    to_dense,
)
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import Cohort, MarkerSelection

from .marker_filter import select_usable_markers
from .transforms import MarkerTransform, detect_transform, fit_marker_transform, validate_transform

_CHUNK_CELLS = 2**13
_MAX_WIDE_SAMPLE_CELLS = 50_000


@dataclass(frozen=True)
class MarkerExpression:
    """The transformed markers of a run. A run on cell types has none.

    Attributes:
        values: (cells, markers), with the columns in the order of `names`.
        constants: the transform's fitted constants, by their keys in the study format.
    """

    names: tuple[str, ...]
    values: Matrix
    transform: TransformKind = "none"
    constants: dict[str, FloatArray] = field(default_factory=dict)

    @classmethod
    def build_empty(cls, cohort: Cohort) -> MarkerExpression:
        """Return an expression with a row for each cell of `cohort` and no markers."""
        return cls((), np.empty((len(cohort), 0), np.float32))


def transform_markers(
    cohort: Cohort, marker_selection: MarkerSelection, settings: RunSettings, progress: Progress
) -> MarkerExpression:
    """Filter the selected markers and fit their transform on the training slides.

    The transform is then applied to all cells of `cohort`.
    """
    progress.update(RunStage.TRANSFORMING_MARKERS, 0, 1)
    training_cohort = cohort.select_slides(settings.slides)
    columns = select_usable_markers(training_cohort, marker_selection.names, progress)
    if not len(columns):
        return MarkerExpression.build_empty(cohort)
    sample = sample_markers_for_fit(training_cohort, columns, settings)
    kind = settings.transform
    if kind == "auto":
        kind, reason = detect_transform(sample, marker_selection.is_raw)
        progress.report_notice(describe_transform(kind, reason))
    validate_transform(kind, sample)
    transform = fit_marker_transform(kind, sample, settings.features)
    return build_expression(cohort, columns, transform, progress)


def build_expression(
    cohort: Cohort, columns: IntArray, transform: MarkerTransform, progress: Progress
) -> MarkerExpression:
    """Apply a fitted `transform` to the marker `columns` of `cohort`, in parallel chunks."""
    # Ranks are computed within a slide, so there each chunk must be one slide.
    uses_ranks = transform.kind == "rank-gauss"
    chunks = list(
        cohort.iter_slide_slices() if uses_ranks else iter_chunks(len(cohort), _CHUNK_CELLS)
    )

    def transform_chunk(rows: slice) -> Matrix:
        return transform.transform(cohort.markers[rows][:, columns])

    def iter_transformed_chunks() -> Iterator[Matrix]:
        for rows, chunk in zip(chunks, map_in_threads(transform_chunk, chunks), strict=True):
            progress.update(RunStage.TRANSFORMING_MARKERS, rows.stop, len(cohort))
            yield chunk

    values: Matrix
    if isinstance(cohort.markers, csr_array) and not uses_ranks:
        values = stack_rows(list(iter_transformed_chunks()))
    else:
        values = np.empty((len(cohort), len(columns)), np.float32)
        for rows, chunk in zip(chunks, iter_transformed_chunks(), strict=True):
            values[rows] = to_dense(chunk)
    names = tuple(cohort.marker_names[column] for column in columns)
    constants = {"transform.constant": transform.constant}
    return MarkerExpression(names, values, transform.kind, constants)


def describe_transform(kind: TransformKind, reason: str) -> str:
    """Return the notice for a transform that was detected automatically."""
    return f'Transform: {kind}, because {reason}. The "transform" option overrides this.'


def sample_markers_for_fit(cohort: Cohort, columns: IntArray, settings: RunSettings) -> Matrix:
    """Return the marker `columns` of the cells on which the transform is detected and fitted."""
    return cohort.markers[select_rows_for_fit(len(cohort), len(columns), settings)][:, columns]


def select_rows_for_fit(cell_count: int, column_count: int, settings: RunSettings) -> IntArray:
    """Return evenly spaced rows on which to fit constants. A wide matrix gets fewer."""
    max_rows = settings.features.sample
    if max_rows and column_count > settings.features.max_unreduced:
        max_rows = min(max_rows, _MAX_WIDE_SAMPLE_CELLS)
    return sample_evenly(cell_count, max_rows)
