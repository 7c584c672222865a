"""A summary of the input cells that is small enough to cache while the user reviews it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.sparse import csr_array

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.option_types import PositionUnit, TransformKind, TransformName
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import FloatArray, Matrix, sample_rows, to_dense
from nicheboard.analysis.core.progress import NoticeRecorder, Progress
from nicheboard.analysis.data.cohort import Cohort, MarkerSelection
from nicheboard.analysis.figures.previews import (
    MarkerHistogram,
    SlidePreview,
    plot_marker_histograms,
    plot_slide_preview,
)
from nicheboard.analysis.figures.style import mark_simulated
from nicheboard.analysis.preprocessing.expression import describe_transform, sample_markers_for_fit
from nicheboard.analysis.preprocessing.marker_filter import select_usable_markers
from nicheboard.analysis.preprocessing.transforms import (
    detect_transform,
    fit_marker_transform,
    validate_transform,
)
from nicheboard.analysis.readers.cells.reader import read_cells
from nicheboard.analysis.readers.cells.source import DiscoveredSource
from nicheboard.analysis.readers.clinical.reader import ClinicalReader, RawTables
from nicheboard.analysis.readers.marker_names import ExclusionReason
from nicheboard.analysis.storage.cohort_files import compute_slide_annotations

from .transfer_checks import count_cell_types, find_empty_markers

_MAX_SKETCH_SLIDES = 12
_MAX_SKETCH_CELLS = 60_000
_MAX_SAMPLE_CELLS = 5_000
_MAX_SAMPLE_VALUES = 2_000_000
_MAX_HISTOGRAMS = 60
_HISTOGRAM_BIN_COUNT = 24


@dataclass(frozen=True, eq=False)
class MarkerSample:
    """A sample of the marker values that a model would receive, before any transform.

    Attributes:
        values: (sampled cells, markers), with the columns `names`.
        detected_transform, detection_reason: what the transform "auto" resolves to, and why.
    """

    names: tuple[str, ...]
    values: Matrix
    detected_transform: TransformKind
    detection_reason: str

    def resolve_transform(self, transform: TransformName) -> TransformKind:
        """Return `transform`, or the detected transform if it is "auto"."""
        return self.detected_transform if transform == "auto" else transform

    def describe_transform(self, transform: TransformName) -> str:
        """Return a sentence that names the transform and, if it was detected, the reason."""
        if transform == "auto":
            return describe_transform(self.detected_transform, self.detection_reason)
        return f"Transform: {transform}."

    def compute_distributions(self, transform: TransformName) -> list[MarkerHistogram]:
        """Return a histogram of each marker after `transform`.

        A large panel is limited to the markers with the highest totals.
        """
        kind = self.resolve_transform(transform)
        validate_transform(kind, self.values)
        marker_transform = fit_marker_transform(kind, self.values, RunSettings().features)
        values = marker_transform.transform(self.values)
        totals = values.sum(axis=0) if isinstance(values, csr_array) else np.nansum(values, axis=0)
        indices = np.sort(np.argsort(-totals, kind="stable")[:_MAX_HISTOGRAMS])
        columns = zip(indices, to_dense(values[:, indices]).T, strict=True)
        return [_compute_histogram(self.names[index], column) for index, column in columns]


@dataclass(frozen=True, eq=False)
class CellPreview:
    """The result of reading the cells, with samples in place of the full arrays.

    Fields that `CellData` or `Cohort` also has are documented there.

    Attributes:
        markers: all markers that were read.
        selected_markers: the markers that a model would receive.
        annotations: the names of the annotation columns.
        slide_previews: sampled cells of the largest slide, followed by those of some other slides.
        summary_notices: the subset of `notices` that only restates the other fields.
        empty_markers: the markers that are missing in every cell.
        cell_type_counts: the number of cells of each of `cell_types`.
        slide_annotations: the annotations that are constant within each slide.
    """

    format_name: str
    slides: pd.DataFrame
    roles: dict[str, str]
    unit: PositionUnit
    markers: tuple[str, ...]
    selected_markers: tuple[str, ...]
    cell_types: tuple[str, ...]
    annotations: tuple[str, ...]
    withheld_columns: tuple[str, ...]
    simulated: bool
    marker_sample: MarkerSample | None
    slide_previews: tuple[SlidePreview, ...]
    notices: tuple[str, ...]
    summary_notices: tuple[str, ...]
    empty_markers: tuple[str, ...] = ()
    cell_type_counts: tuple[int, ...] = ()
    exclusions: dict[str, ExclusionReason] = field(default_factory=dict)
    overlap: str | None = None
    pixel_scales: dict[str, float] = field(default_factory=dict)
    slide_annotations: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def cell_count(self) -> int:
        """The total number of cells."""
        return int(self.slides["cells"].sum())

    def get_slide_preview(self, slide: str | None = None) -> SlidePreview:
        """Return the sampled cells of `slide`, or of the largest slide if it has no sample."""
        return next(
            (
                slide_preview
                for slide_preview in self.slide_previews
                if slide_preview.slide == slide
            ),
            self.slide_previews[0],
        )

    def plot_slide(self, slide: str | None = None) -> go.Figure:
        """Plot the cells that `get_slide_preview` returns for `slide`."""
        axis_titles = self.roles["x"], self.roles["y"]
        figure = plot_slide_preview(self.get_slide_preview(slide), self.cell_types, axis_titles)
        return self._mark_if_simulated(figure)

    def plot_marker_distributions(self, transform: TransformName = "auto") -> go.Figure | None:
        """Plot the marker histograms after `transform`, or return None if there are no markers."""
        if self.marker_sample is None:
            return None
        histograms = self.marker_sample.compute_distributions(transform)
        return self._mark_if_simulated(plot_marker_histograms(histograms))

    def _mark_if_simulated(self, figure: go.Figure) -> go.Figure:
        return mark_simulated(figure) if self.simulated else figure


def build_cell_preview(
    sources: Sequence[DiscoveredSource], columns: ColumnOptions, progress: NoticeRecorder
) -> CellPreview:
    """Read all cells of `sources` exactly as a run would, and summarise them."""
    cells = read_cells(sources, columns, progress)
    cohort = cells.cohort
    marker_sample = _sample_markers(cohort, cells.marker_selection, progress)
    largest_slide = int(cohort.slides["cells"].argmax())
    spaced_slides = np.linspace(0, len(cohort.slides) - 1, _MAX_SKETCH_SLIDES).round().astype(int)
    slide_indices = dict.fromkeys([largest_slide, *spaced_slides])
    return CellPreview(
        format_name=cells.format_name,
        slides=cohort.slides,
        roles=cells.roles,
        unit=cells.unit,
        markers=cohort.marker_names,
        selected_markers=cells.marker_selection.names,
        cell_types=cohort.cell_type_names,
        annotations=tuple(cells.annotations.columns),
        withheld_columns=cells.withheld_columns,
        simulated=cohort.simulated,
        marker_sample=marker_sample,
        slide_previews=tuple(_sample_slide(cohort, index) for index in slide_indices),
        notices=tuple(progress.notices),
        summary_notices=tuple(cells.summary_notices),
        empty_markers=find_empty_markers(cohort),
        cell_type_counts=count_cell_types(cohort),
        exclusions=cells.exclusions,
        overlap=cells.overlap,
        pixel_scales=cells.pixel_scales,
        slide_annotations=compute_slide_annotations(cells.annotations, cohort),
    )


def join_clinical_inputs(
    cells: CellPreview | None, raw_tables: RawTables, columns: ColumnOptions, progress: Progress
) -> ClinicalReader:
    """Join `raw_tables` to the slides of `cells`, or read the clinical table alone if None."""
    slides, roles = (cells.slides, cells.roles) if cells else (None, None)
    return ClinicalReader(raw_tables, slides, roles, columns, progress)


def _sample_markers(
    cohort: Cohort, selection: MarkerSelection, progress: Progress
) -> MarkerSample | None:
    indices = select_usable_markers(cohort, selection.names, progress)
    if not len(indices):
        return None
    names = tuple(cohort.marker_names[index] for index in indices)
    values = sample_markers_for_fit(cohort, indices, RunSettings())
    row_count = values.shape[0]
    max_rows = min(_MAX_SAMPLE_CELLS, _MAX_SAMPLE_VALUES * row_count // max(1, values.size))
    rows = sample_rows(row_count, max_rows, seed=0)
    return MarkerSample(names, values[rows], *detect_transform(values, selection.is_raw))


def _sample_slide(cohort: Cohort, slide_index: int) -> SlidePreview:
    cells = cohort.get_slide_slice(slide_index)
    rows = cells.start + sample_rows(cells.stop - cells.start, _MAX_SKETCH_CELLS, seed=0)
    cell_types = None if cohort.cell_types is None else cohort.cell_types[rows]
    name = cohort.slides["slide"].iloc[slide_index]
    return SlidePreview(name, cohort.positions[rows], cell_types)


def _compute_histogram(marker: str, values: FloatArray) -> MarkerHistogram:
    """Bin `values` from the 1st to the 99th percentile, so that outliers do not set the range."""
    finite = values[np.isfinite(values)].astype(float)
    low, median, high, maximum = np.percentile(finite if len(finite) else 0, [1, 50, 99, 100])
    if high <= low:  # All of a rare marker's signal lies above the 99th percentile.
        high = maximum
    counts, _ = np.histogram(finite, _HISTOGRAM_BIN_COUNT, (low, high if high > low else low + 1))
    return MarkerHistogram(marker, counts, np.array([low, median, high]))
