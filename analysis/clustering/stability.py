"""The choice of k by stability: a good k gives clusters that change little at k - 1 and k + 1."""

from collections.abc import Collection, Mapping
from itertools import groupby, pairwise

import numpy as np

from nicheboard.analysis.core.arrays import FloatArray, IntArray, compute_contingency_table


def compute_fowlkes_mallows(first: IntArray, second: IntArray) -> float:
    """Return the mean Fowlkes-Mallows index over all pairs of a row of `first` and of `second`.

    Both are (seeds, points) labels. The index is the geometric mean of precision and recall over
    the pairs of points that share a cluster.
    """
    first_k, second_k = int(first.max()) + 1, int(second.max()) + 1
    # Offsetting each seed's labels gives the tables against all of `second` in one call.
    offset_labels = (second + second_k * np.arange(len(second))[:, None]).ravel()
    shape = first_k, len(second) * second_k
    wide_tables = [
        compute_contingency_table(np.tile(labels, len(second)), offset_labels, shape)
        for labels in first
    ]
    tables = np.array(wide_tables, float).reshape(len(first), first_k, len(second), second_k)
    tables = tables.swapaxes(1, 2)

    def count_pairs(counts: FloatArray) -> FloatArray:
        return np.asarray((counts * (counts - 1)).sum(axis=(2, 3)))

    first_pairs = count_pairs(tables.sum(axis=3, keepdims=True))
    second_pairs = count_pairs(tables.sum(axis=2, keepdims=True))
    return float(np.mean(count_pairs(tables) / np.sqrt(first_pairs * second_pairs).clip(1)))


def compute_stability_curve(labels_by_k: Mapping[int, IntArray]) -> dict[int, float]:
    """Return each k's mean Fowlkes-Mallows index with k - 1 and k + 1.

    `labels_by_k` holds (seeds, points) labels for consecutive ks. A single k has a stability of 0.
    """
    agreements: dict[int, list[float]] = {k: [] for k in sorted(labels_by_k)}
    for lower_k, upper_k in pairwise(agreements):
        agreement = compute_fowlkes_mallows(labels_by_k[lower_k], labels_by_k[upper_k])
        agreements[lower_k].append(agreement)
        agreements[upper_k].append(agreement)
    return {k: float(np.mean(indices or [0])) for k, indices in agreements.items()}


def find_candidate_ks(stability: Mapping[int, float]) -> list[int]:
    """Return the interior local maxima of `stability`. A plateau counts at its lowest k."""
    plateau_starts = [next(ks) for _, ks in groupby(sorted(stability), key=stability.__getitem__)]
    triples = zip(plateau_starts, plateau_starts[1:], plateau_starts[2:], strict=False)
    return [k for lower, k, upper in triples if stability[lower] < stability[k] > stability[upper]]


def suggest_k(
    stability: Mapping[int, float], min_k: int, allowed_ks: Collection[int] | None = None
) -> int:
    """Return the most stable local maximum among the `allowed_ks` of at least `min_k`.

    Without one, return the most stable of those ks. If all `allowed_ks` are below `min_k`, return
    the largest. By default every k is allowed.
    """
    allowed_ks = stability.keys() if allowed_ks is None else allowed_ks
    eligible_ks = [k for k in sorted(stability) if k >= min_k and k in allowed_ks]
    if not eligible_ks:
        return max(allowed_ks, default=min(stability))
    eligible_maxima = [k for k in find_candidate_ks(stability) if k in eligible_ks]
    return max(eligible_maxima or eligible_ks, key=stability.__getitem__)
