"""Slide groups: clusters of slides with similar neighbourhood abundances."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from nicheboard.analysis.clustering.centroids import count_distinct_points
from nicheboard.analysis.clustering.small_kmeans import fit_kmeans_for_each_k
from nicheboard.analysis.clustering.stability import compute_stability_curve, suggest_k
from nicheboard.analysis.config.defaults import (
    MAX_SWEPT_GROUPS,
    MIN_SLIDE_CELLS,
    MIN_SUGGESTED_GROUPS,
    MIN_SUGGESTED_K,
)
from nicheboard.analysis.config.limits import MAX_GROUPS
from nicheboard.analysis.config.option_types import SlideProfileKind
from nicheboard.analysis.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    compute_contingency_table,
    compute_group_means,
)
from nicheboard.analysis.core.errors import InputError, MissingDataError

from .group_membership import compute_min_group_size
from .profiles import compute_row_proportions


@dataclass(frozen=True)
class SlideGroupSweep:
    """Slide groups for a range of group counts.

    Attributes:
        labels: each slide's group, by group count. Group 0 is the largest.
        stability: the stability of the clustering, by group count.
    """

    labels: dict[int, IntArray]
    stability: dict[int, float]
    suggested_count: int


def compute_slide_profiles(
    counts: IntArray, areas: FloatArray, profile: SlideProfileKind
) -> FloatArray:
    """Transform (slides, neighbourhoods) cell `counts` into the features that are clustered.

    Only the "root-shares" profile is independent of a slide's number of cells.
    """
    match profile:
        case "root-shares":
            return np.sqrt(compute_row_proportions(counts))
        case "root-counts":
            return np.sqrt(counts, dtype=np.float64)
        case "log-density":
            return np.log1p(counts / areas[:, None])
        case "counts":
            return counts.astype(float)


def run_slide_group_sweep(
    profiles: FloatArray, patient_of_slide: IntArray, seed: int, published: bool
) -> SlideGroupSweep:
    """Cluster (slides, features) `profiles` at each group count, and suggest the most stable.

    Unless `published`, a count is suggested only if all its groups are large enough to test.
    """
    # One group for each slide would be perfectly stable, and uninformative.
    count_limit = _count_distinct_profiles(profiles) - 1
    max_count = max(2, min(MAX_GROUPS if published else MAX_SWEPT_GROUPS, count_limit))
    min_count = min(MIN_SUGGESTED_K, max_count) if published else 2
    fits = fit_kmeans_for_each_k(profiles, range(min_count, max_count + 1), seed)
    labels = {group_count: fit[0] for group_count, fit in fits.items()}
    stability = compute_stability_curve(fits)
    if published:
        return SlideGroupSweep(labels, stability, suggest_k(stability, min_count))

    min_size = compute_min_group_size(int(patient_of_slide.max()) + 1)
    testable_counts = []
    for group_count, groups in labels.items():
        group_sizes = compute_patient_group_mask(groups, patient_of_slide, group_count).sum(axis=0)
        if group_sizes.min() >= min_size:
            testable_counts.append(group_count)
    suggested_count = suggest_k(stability, MIN_SUGGESTED_GROUPS, testable_counts)
    return SlideGroupSweep(labels, stability, suggested_count)


def fit_slide_groups(profiles: FloatArray, group_count: int, seed: int) -> IntArray:
    """Return each slide's group, for a `group_count` that the sweep does not cover."""
    max_count = min(_count_distinct_profiles(profiles), MAX_GROUPS)
    if group_count > max_count:
        raise InputError(
            f"{group_count} slide groups were requested, but these {len(profiles)} slides allow "
            f"at most {max_count}. Choose fewer groups.",
            options=["groups"],
        )
    return np.asarray(fit_kmeans_for_each_k(profiles, [group_count], seed)[group_count][0])


def assign_slide_groups(
    reference_counts: IntArray, reference_groups: IntArray, counts: IntArray
) -> IntArray:
    """Assign each row of `counts` to the nearest group of the reference slides.

    `reference_counts` and `counts` are (slides, neighbourhoods) numbers of cells.
    """
    reference_profiles = np.sqrt(compute_row_proportions(reference_counts))
    centroids = compute_group_means(reference_profiles, reference_groups)
    distances = cdist(np.sqrt(compute_row_proportions(counts)), centroids, "sqeuclidean")
    return np.asarray(distances.argmin(axis=1))


def compute_patient_group_mask(
    groups: IntArray, patient_of_slide: IntArray, group_count: int
) -> BoolArray:
    """Return a (patients, groups) mask of the groups in which each patient has a slide."""
    shape = int(patient_of_slide.max()) + 1, group_count
    return compute_contingency_table(patient_of_slide, groups, shape) > 0


def format_slide_group_name(group_index: int) -> str:
    """Return the name of a slide group: "SG 1" for index 0."""
    return f"SG {group_index + 1}"


def _count_distinct_profiles(profiles: FloatArray) -> int:
    """Return the number of distinct rows, and raise `MissingDataError` if it is below two."""
    distinct_count = count_distinct_points(profiles)
    if distinct_count < 2:
        raise MissingDataError(
            f"Slide groups need at least two different slides of {MIN_SLIDE_CELLS} cells or more. "
            "Choose more slides. If the cell table holds several slides, create the study again "
            "and specify its slide column."
        )
    return distinct_count
