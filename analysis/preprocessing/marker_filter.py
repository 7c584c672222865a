"""The exclusion of markers that would mislead a model."""

from collections.abc import Sequence

import numpy as np

from nicheboard.analysis.core.arrays import BoolArray, IntArray
from nicheboard.analysis.core.errors import format_count, format_list
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.cohort import Cohort

# On a smaller slide, all values of a marker can be missing by chance.
_MIN_CELLS_FOR_ABSENCE = 5


def select_usable_markers(
    cohort: Cohort, requested_names: Sequence[str], progress: Progress
) -> IntArray:
    """Return the columns of the requested markers that vary within a slide and are on every slide.

    A column that is constant on each slide describes the slide or patient, and may even be the
    outcome. Imputing a marker that a slide lacks would make that slide a separate neighbourhood.
    Exclusions and imputations are reported to `progress`.
    """
    names = np.array(cohort.marker_names, dtype=object)
    is_requested = np.isin(names, list(requested_names))
    if not is_requested.any():
        return np.flatnonzero(is_requested)
    is_varying, missing_counts = _summarise_markers(cohort)
    slide_sizes = cohort.slides["cells"].to_numpy()[:, None]
    is_absent_on_slide = (missing_counts == slide_sizes) & (slide_sizes >= _MIN_CELLS_FOR_ABSENCE)
    is_usable = is_requested & is_varying & ~is_absent_on_slide.any(axis=0)

    is_empty = is_requested & (missing_counts == slide_sizes).all(axis=0)
    if is_empty.any():
        progress.report_notice(
            f"Markers left out because they are empty: {format_list(names[is_empty])}."
        )
    is_constant = is_requested & ~is_empty & ~is_varying
    if is_constant.any():
        progress.report_notice(
            "Markers left out because they are constant on every slide: "
            f"{format_list(names[is_constant])}."
        )
    is_incomplete = is_requested & is_varying & ~is_usable
    if is_incomplete.any():
        slides = cohort.slides["slide"][is_absent_on_slide[:, is_incomplete].any(axis=1)]
        progress.report_notice(
            "Markers left out because they are empty on a whole slide: "
            f"{format_list(names[is_incomplete])} (slides: {format_list(slides)})."
        )
    is_imputed = is_usable & missing_counts.any(axis=0)
    if is_imputed.any():
        imputed_count = int(missing_counts[:, is_imputed].sum())
        progress.report_notice(
            f"The marker's mean replaces {format_count(imputed_count, 'missing value')} of "
            f"{format_list(names[is_imputed])} in the model's input."
        )
    return np.flatnonzero(is_usable)


def _summarise_markers(cohort: Cohort) -> tuple[BoolArray, IntArray]:
    """Return whether each marker varies within any slide, and the (slides, markers) NaN counts."""
    marker_count = len(cohort.marker_names)
    is_varying = np.zeros(marker_count, bool)
    missing_counts = np.zeros((len(cohort.slides), marker_count), np.int32)
    for slide_index, cells in enumerate(cohort.iter_slide_slices()):
        values = cohort.markers[cells]
        if isinstance(values, np.ndarray):
            missing_counts[slide_index] = np.isnan(values).sum(axis=0)
            is_varying |= np.fmax.reduce(values) > np.fmin.reduce(values)
        else:
            is_varying |= values.max(axis=0).toarray() > values.min(axis=0).toarray()
    return is_varying, missing_counts
