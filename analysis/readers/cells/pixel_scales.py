"""Rescale the positions of all slides to one unit, as a single bag size applies to them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.option_types import PositionUnit
from nicheboard.analysis.core.arrays import BoolArray, FloatArray
from nicheboard.analysis.core.errors import (
    AmbiguousInputError,
    InputError,
    format_count,
    format_list,
    quote_name,
)
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.cohort import Cohort

from .patches import find_neighbours, has_exclusion, is_grid, sample_patches

SAME_SCALE: Final = "same"
ESTIMATED_SCALE: Final = "estimate"
# Pixel sizes within this ratio count as equal.
_MAX_EQUAL_RATIO = 1.05
_MAX_SAMPLE_CELLS = 600
_MIN_SLIDE_CELLS = 20
_MIN_CELLS_FOR_EXCLUSION = 200
# Ratios of neighbour distances. In real cohorts at one scale, nine slides in ten are within 1.2 of
# the median, and a few reach 1.5.
_MIN_GROUP_RATIO = 1.45
_MIN_GAP_RATIO = 1.25
_MIN_OUTLIER_RATIO = 1.9
_MIN_GRID_RATIO = 1.15
_MIN_GROUP_SLIDES = 3
_MIN_GROUP_PROPORTION = 0.1


@dataclass(frozen=True)
class _SlideGeometry:
    """Measurements of a slide that depend on its pixel size.

    Attributes:
        spacing: the mean natural logarithm of the shortest nearest-neighbour distances.
        extent: the natural logarithm of the side of a square with the bounding box's area.
        shows_cell_size: whether `spacing` is set by cell size or spot pitch, and not by density.
        is_grid: whether the rows are spots of a regular array.
    """

    spacing: float = np.nan
    extent: float = np.nan
    shows_cell_size: bool = False
    is_grid: bool = False


def find_size_column(option: Sequence[str]) -> str | None:
    """Return the column that the `pixel_sizes` option names, or None if it has another form."""
    is_single_name = len(option) == 1 and "=" not in option[0]
    return option[0] if is_single_name and option[0] not in (SAME_SCALE, ESTIMATED_SCALE) else None


def rescale_to_common_unit(
    cohort: Cohort,
    unit: PositionUnit,
    recorded_sizes: FloatArray,
    option: Sequence[str],
    progress: Progress,
) -> tuple[Cohort, PositionUnit, dict[str, float]]:
    """Return the cohort on one scale, its unit, and the scale factor of each rescaled slide.

    Args:
        recorded_sizes: (slides,) µm per position unit as stated in the input, or NaN.
        option: the `pixel_sizes` option. If it names a column, that is in `recorded_sizes`.

    Raises:
        AmbiguousInputError: the slides appear to differ in pixel size, and the sizes are unknown.
    """
    slide_names = cohort.slides["slide"]
    if list(option) == [SAME_SCALE]:
        return cohort, unit, {}
    if list(option) == [ESTIMATED_SCALE]:
        factors = np.exp(-_estimate_log_scales(cohort))
        progress.report_notice(_describe_estimated_factors(slide_names, factors))
    else:
        entries = () if find_size_column(option) else option
        factors = _parse_sizes(entries, slide_names, recorded_sizes) if option else recorded_sizes
        if np.isnan(factors).any():
            _validate_common_scale(cohort)
            return cohort, unit, {}
        if not option and factors.max() / factors.min() < _MAX_EQUAL_RATIO:
            return cohort, unit, {}
        unit = "um"
        progress.report_notice(
            f"The slides' pixels measure {factors.min():.4g} to {factors.max():.4g} µm, so their "
            "positions are now in µm."
        )
    rescaled = replace(cohort, positions=cohort.positions * factors[cohort.slide_of_cell, None])
    return rescaled, unit, dict(zip(slide_names, factors.tolist(), strict=True))


def _describe_estimated_factors(slide_names: pd.Series, factors: FloatArray) -> str:
    changes = [
        f"{format_list(slide_names[factors == factor], 5)} by {factor:.3g}"
        for factor in np.unique(factors[factors != 1])
    ]
    if not changes:
        return "The slides' neighbour distances agree, so no positions were changed."
    return f"To equalise neighbour distances, positions were multiplied: {'; '.join(changes)}."


def _parse_sizes(
    entries: Sequence[str], slide_names: pd.Series, recorded_sizes: FloatArray
) -> FloatArray:
    """Return (slides,) µm per pixel from `entries` of the form SLIDE=UM, where * is a wildcard.

    The first matching entry applies. A slide without one has its value in `recorded_sizes`.
    """
    sizes = np.full(len(slide_names), np.nan)
    for entry in entries:
        pattern, _, size_text = (part.strip() for part in entry.rpartition("="))
        size = pd.to_numeric(size_text, errors="coerce")
        if not (pattern and 0 < size < np.inf):
            raise InputError(
                f'The pixel sizes cannot be "{entry}". Give a slide and its µm per pixel, as in '
                f'"{slide_names.iloc[0]}=0.5"; a column of the cells; or {SAME_SCALE} or '
                f"{ESTIMATED_SCALE} alone.",
                options=["pixel_sizes"],
            )
        # Only * is special, as slide names often contain brackets.
        escaped_pattern = pattern.replace("[", "[[]").replace("?", "[?]")
        mask = np.array([fnmatchcase(name, escaped_pattern) for name in slide_names])
        if not mask.any():
            raise InputError(
                f'A pixel size was given for "{pattern}", but there is no such slide. The slides '
                f"are {format_list(slide_names)}.",
                options=["pixel_sizes"],
            )
        sizes[mask & np.isnan(sizes)] = size
    sizes = np.where(np.isnan(sizes), recorded_sizes, sizes)
    if np.isnan(sizes).any():
        raise AmbiguousInputError(
            f"There is no pixel size for {format_list(slide_names[np.isnan(sizes)])}. Add them, or "
            'end with "*=UM" for all other slides.',
            "pixel_sizes",
        )
    return sizes


def _validate_common_scale(cohort: Cohort) -> None:
    """Raise if neighbour distances suggest that the slides differ in pixel size."""
    log_scales = _estimate_log_scales(cohort)
    if not log_scales.any():
        return
    slide_names = cohort.slides["slide"]
    extreme_log_scale = log_scales[np.abs(log_scales).argmax()]
    ratio = np.exp(extreme_log_scale)
    outliers = slide_names[log_scales == extreme_log_scale]
    references = slide_names[log_scales == 0]
    raise AmbiguousInputError(
        f"Neighbouring cells lie {ratio:.2g} times as far apart on "
        f"{format_count(len(outliers), 'slide')} ({format_list(map(quote_name, outliers), 5)}) as "
        f"on {len(references):,} ({format_list(map(quote_name, references), 3)}), so their pixels "
        "may differ in size. Set the pixel sizes to the µm per pixel of each slide, as in "
        f'"{outliers.iloc[0]}={0.5 / ratio:.2g}" and "*=0.5" for the rest; to "{ESTIMATED_SCALE}", '
        f'which equalises those distances; or to "{SAME_SCALE}", if it is the tissue that differs.',
        "pixel_sizes",
    )


def _estimate_log_scales(cohort: Cohort) -> FloatArray:
    """Cluster slides by neighbour distance, and return (slides,) log scales of their clusters.

    The largest cluster is the reference. It has a log scale of 0, as does any cluster whose
    difference from it is within the normal variation between slides.
    """
    if len(cohort.slides) < 2:
        return np.zeros(len(cohort.slides))
    slide_positions = [cohort.positions[cells] for cells in cohort.iter_slide_slices()]
    geometry = pd.DataFrame(map(vars, map_in_threads(_measure_slide, slide_positions))).dropna()
    log_scales = np.zeros(len(slide_positions))
    if len(geometry) < 2:
        return log_scales
    shows_cell_size = geometry["shows_cell_size"].to_numpy()
    references = geometry[shows_cell_size] if shows_cell_size.any() else geometry
    spacing, extent = (
        (geometry[name] - references[name].median()).to_numpy() for name in ("spacing", "extent")
    )
    # Low density also increases the spacing, but only smaller pixels increase the extent with it.
    corroborated = np.where(spacing * extent > 0, np.minimum(abs(spacing), abs(extent)), 0)
    evidence = np.where(shows_cell_size, spacing, np.sign(spacing) * corroborated)
    are_grids = bool(geometry["is_grid"].all())
    groups = _split_groups(evidence, np.ones(len(evidence), bool), are_grids)
    reference = np.median(spacing[max(groups, key=np.sum)])
    for mask in groups:
        log_scales[geometry.index[mask]] = np.median(spacing[mask]) - reference
    # Groups are split by `evidence` but scaled by `spacing`, and the two can disagree: on a small
    # slide, `shows_cell_size` can be True by chance. A group needs support from both.
    min_ratio = _MIN_GRID_RATIO if are_grids else _MIN_GAP_RATIO
    log_scales[np.abs(log_scales) < np.log(min_ratio)] = 0
    return log_scales


def _measure_slide(positions: FloatArray) -> _SlideGeometry:
    """Return the geometry of one slide, with NaN if it has too few distinct `positions`."""
    # As complex numbers, positions are much faster to deduplicate.
    points = np.unique(positions[sample_patches(positions, _MAX_SAMPLE_CELLS)] @ [1, 1j])
    if len(points) < _MIN_SLIDE_CELLS:
        return _SlideGeometry()
    distances = np.sort(find_neighbours(np.c_[points.real, points.imag])[0])
    are_spots = is_grid(distances)
    are_packed_cells = len(distances) >= _MIN_CELLS_FOR_EXCLUSION and has_exclusion(distances)
    area = float(np.ptp(positions[:, 0]) * np.ptp(positions[:, 1]))
    return _SlideGeometry(
        # The shortest third of the distances reflects cell size more than density.
        spacing=float(np.log(distances[: len(distances) // 3]).mean()),
        extent=np.log(area) / 2 if area else np.nan,
        shows_cell_size=are_spots or are_packed_cells,
        is_grid=are_spots,
    )


def _split_groups(log_distances: FloatArray, mask: BoolArray, are_grids: bool) -> list[BoolArray]:
    """Recursively bisect `log_distances[mask]` where they are bimodal; return a mask per group."""
    sorted_values = np.sort(log_distances[mask])
    lower_counts = np.arange(1, len(sorted_values))
    upper_counts = len(sorted_values) - lower_counts
    lower_sums = np.cumsum(sorted_values)[:-1]
    upper_sums = sorted_values.sum() - lower_sums
    # Each of these arrays has one entry per possible split point.
    mean_ratios = np.exp(upper_sums / upper_counts - lower_sums / lower_counts)
    gap_ratios = np.exp(np.diff(sorted_values))
    min_count = max(_MIN_GROUP_SLIDES, _MIN_GROUP_PROPORTION * len(sorted_values))
    if are_grids:
        is_split = gap_ratios >= _MIN_GRID_RATIO
    else:
        are_both_large = np.minimum(lower_counts, upper_counts) >= min_count
        are_groups = are_both_large | (gap_ratios >= _MIN_GAP_RATIO)
        is_split = mean_ratios >= np.where(are_groups, _MIN_GROUP_RATIO, _MIN_OUTLIER_RATIO)
    is_split &= gap_ratios > 1  # Equal values must stay in one group.
    if not is_split.any():
        return [mask]
    # Otsu's criterion: the variance between the two groups.
    variances = lower_counts * upper_counts * np.log(mean_ratios) ** 2
    is_lower = log_distances <= sorted_values[np.where(is_split, variances, -1).argmax()]
    halves = mask & is_lower, mask & ~is_lower
    return [group for half in halves for group in _split_groups(log_distances, half, are_grids)]
