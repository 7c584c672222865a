"""Format an inspection as plain text for the terminal."""

import numpy as np

from nicheboard.analysis.config.option_types import TransformName
from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.figures.previews import MarkerHistogram, SlidePreview
from nicheboard.analysis.figures.raster import Viewport
from nicheboard.analysis.readers.clinical.reader import ClinicalReader
from nicheboard.analysis.readers.identifiers import format_ids

from .cell_preview import CellPreview

# From empty to full, in ASCII so that any terminal or log file can show them.
_SHADES = np.array(list(" .:-=+*#%@"))
_MAX_COLUMNS = 64
_MAX_ROWS = 16


def format_cell_preview(cells: CellPreview, transform: TransformName) -> list[str]:
    """Return the lines of the notices, a density map of the largest slide and the histograms."""
    lines = [*cells.notices, "", *_format_slide(cells.get_slide_preview()), ""]
    if cells.marker_sample:
        histograms = cells.marker_sample.compute_distributions(transform)
        name_width = max(len(histogram.marker) for histogram in histograms)
        lines += [
            cells.marker_sample.describe_transform(transform),
            f"{'':{name_width}}{'low':>10}{'median':>10}{'high':>10}",
        ]
        lines += [*(_format_histogram(histogram, name_width) for histogram in histograms), ""]
    return lines


def format_clinical_summary(patients: ClinicalReader) -> list[str]:
    """Return lines that list the matched patients and the usable clinical variables."""
    if not (patients.rows and patients.endpoints):
        return []
    ids, id_column = patients.rows.id_match.matched_ids, patients.rows.id_match.id_column
    return [
        f'Clinical table: {format_count(len(ids), "patient")}, by "{id_column}" '
        f"({format_ids(ids, id_column, 6)}).",
        f"Traits: {format_list(patients.endpoints.clinical.variable_names, 30) or 'none'}.",
    ]


def _format_slide(preview: SlidePreview) -> list[str]:
    """Return a caption and the rows of a map of cell density."""
    viewport = Viewport.from_positions(preview.positions, 0)
    # A character is about twice as high as it is wide.
    step = max(viewport.width / _MAX_COLUMNS, viewport.height / (2 * _MAX_ROWS)) or 1
    bins = max(1, round(viewport.height / (2 * step))), max(1, round(viewport.width / step))
    counts = np.histogramdd(preview.positions[:, ::-1], bins)[0]
    return [
        f'Slide "{preview.slide}", with x from {viewport.left:g} to {viewport.right:g} and y from '
        f"{viewport.top:g} to {viewport.bottom:g}:",
        *("  " + _format_shades(row / counts.max()) for row in counts),
    ]


def _format_histogram(histogram: MarkerHistogram, name_width: int) -> str:
    numbers = "".join(f"{value:10.3g}" for value in histogram.percentiles)
    return f"{histogram.marker:{name_width}}{numbers}  |{_format_shades(histogram.bar_heights)}|"


def _format_shades(proportions: np.ndarray) -> str:
    """Return one character for each of `proportions`, which range from 0 to 1."""
    return "".join(_SHADES[np.ceil(proportions * (len(_SHADES) - 1)).astype(int)])
