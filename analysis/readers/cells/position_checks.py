"""Reject degenerate positions: coincident, collinear, or far from the rest of their slide.

All limits are ratios and counts, so they do not depend on the unit or origin of the positions.
"""

import numpy as np

from nicheboard.analysis.config.limits import MAX_MEAN_BAG_CELLS, MIN_CELLS
from nicheboard.analysis.core.arrays import FloatArray
from nicheboard.analysis.core.errors import InputError, format_count, format_list, quote_name
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.data.cohort import Cohort

from ..tables.table import Table

# Fewer cells than these can be coincident or collinear by chance.
_MIN_CELLS_FOR_POINT = 3
_MIN_CELLS_FOR_LINE = 10
# The number of cells at one position, relative to the slide's median. The median exceeds 1 if each
# cell was assigned the position of its spot.
_MAX_STACK_RATIO = 20
# Width over length: 50 µm across a 50 mm slide.
_MIN_ASPECT_RATIO = 1e-3
# Rounding to a grid widens a line by up to the grid's diagonal.
_MIN_WIDTH_IN_STEPS = 1.5
# In slide radii. Separate pieces of tissue, such as cores, may lie further out than stray cells.
_MAX_STRAY_DISTANCE = 100
_MAX_TISSUE_DISTANCE = 1_000
# Squared distances must not overflow.
_MAX_COORDINATE = 1e100

_COLUMN_ADVICE = "Check that the correct columns are used for x, y and the slide."
_COLUMN_OPTIONS = ("x", "y", "slide")


def validate_coordinate_range(table: Table, positions: FloatArray) -> None:
    """Raise an error that names the rows of `table` whose `positions` are too large to compare."""
    if (row_mask := np.logical_or(*(np.abs(positions) > _MAX_COORDINATE).T)).any():
        raise table.build_error(
            f"the position in row {format_list(table.row_numbers[row_mask], 5)} is beyond "
            f"{_MAX_COORDINATE:g}. Correct it, or remove those rows."
        )


def validate_positions(cohort: Cohort) -> None:
    """Raise an error that names the slides whose positions are degenerate, if there are any."""
    slide_positions = [cohort.positions[cells] for cells in cohort.iter_slide_slices()]
    slide_distances = list(map_in_threads(_compute_distances, slide_positions))
    radii = np.array(list(map_in_threads(np.median, slide_distances)))
    # A slide with only a few adjacent cells has a tiny radius, which would flag ordinary cells.
    radii = np.maximum(radii, np.median(radii))

    def describe_slide(index: int) -> str | None:
        positions = slide_positions[index]
        return (
            _describe_stack(positions)
            or _describe_outliers(positions, slide_distances[index], radii[index])
            or _describe_line(positions)
        )

    descriptions = map_in_threads(describe_slide, range(len(radii)))
    errors = {
        name: error
        for name, error in zip(cohort.slides["slide"], descriptions, strict=True)
        if error
    }
    if errors:
        first_name, *other_names = errors
        other_slides_note = (
            f" Other slides with such errors: {format_list(other_names)}." if other_names else ""
        )
        raise InputError(
            f"On the slide {quote_name(first_name)}, {errors[first_name]}{other_slides_note}",
            options=_COLUMN_OPTIONS,
        )
    has_only_small_slides = cohort.slides["cells"].max() < _MIN_CELLS_FOR_LINE
    if has_only_small_slides and (error := _describe_line(cohort.positions)):
        raise InputError(f"Over all slides, {error}", options=_COLUMN_OPTIONS)


def _describe_stack(positions: FloatArray) -> str | None:
    """Describe an excess of cells at one position, if any. `positions` must be sorted."""
    starts = np.flatnonzero(np.r_[True, np.logical_or(*(positions[1:] != positions[:-1]).T)])
    counts = np.diff(starts, append=len(positions))
    location = _format_position(positions[starts[counts.argmax()]])
    if len(counts) == 1 and len(positions) >= _MIN_CELLS_FOR_POINT:
        return f"all {len(positions):,} cells are at one position ({location}). {_COLUMN_ADVICE}"
    if counts.max() > min(MAX_MEAN_BAG_CELLS, _MAX_STACK_RATIO * np.median(counts)):
        return (
            f"{counts.max():,} of {len(positions):,} cells are at one position ({location}). If "
            f"that stands for a missing position, remove those rows. {_COLUMN_ADVICE}"
        )
    return None


def _describe_outliers(positions: FloatArray, distances: FloatArray, radius: float) -> str | None:
    """Describe any cells whose `distances` from the centre far exceed the median `radius`."""
    outlier_count = int((distances > _MAX_STRAY_DISTANCE * radius).sum())
    is_tissue = outlier_count >= MIN_CELLS and distances.max() <= _MAX_TISSUE_DISTANCE * radius
    if not (outlier_count and radius) or is_tissue:
        return None
    return (
        f"{format_count(outlier_count, 'cell')} of {len(positions):,} "
        f"{'is' if outlier_count == 1 else 'are'} over {_MAX_STRAY_DISTANCE} times as far from "
        f"the centre ({_format_position(np.median(positions, axis=0))}) as a typical cell. The "
        f"furthest is at {_format_position(positions[distances.argmax()])}. Correct or remove "
        "those rows; or if they are other tissue, give them a slide of their own."
    )


def _describe_line(positions: FloatArray) -> str | None:
    """Describe cells that lie on one straight line, in any direction, to within rounding."""
    if len(positions) < _MIN_CELLS_FOR_LINE:
        return None
    columns = np.ascontiguousarray(positions.T)
    centred = columns - columns.mean(axis=1, keepdims=True)
    width, length = np.ptp(np.linalg.eigh(centred @ centred.T).eigenvectors.T @ centred, axis=1)
    gaps = np.diff(np.sort(columns))
    step = gaps[gaps > 0].min(initial=np.inf)
    if width > max(_MIN_ASPECT_RATIO * length, _MIN_WIDTH_IN_STEPS * step):
        return None
    start, end = (_format_position(positions[index]) for index in (0, -1))
    return f"all {len(positions):,} cells lie on one line, from {start} to {end}. {_COLUMN_ADVICE}"


def _compute_distances(positions: FloatArray) -> FloatArray:
    """Return each cell's Chebyshev distance from the median position."""
    x, y = positions.T
    distances: FloatArray = np.maximum(np.abs(x - np.median(x)), np.abs(y - np.median(y)))
    return distances


def _format_position(position: FloatArray) -> str:
    return f"x = {position[0]:.7g}, y = {position[1]:.7g}"
