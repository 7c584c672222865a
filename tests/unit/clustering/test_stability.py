"""The stability curve and the suggested k."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import fowlkes_mallows_score

from nicheboard.analysis.clustering.stability import (
    compute_fowlkes_mallows,
    compute_stability_curve,
    find_candidate_ks,
    suggest_k,
)

STABILITY = dict(enumerate([0.9, 0.95, 0.9, 0.85, 0.6, 0.7, 0.7, 0.5, 0.6, 0.5, 0.8], start=2))


@given(st.integers(0, 2**31), st.integers(1, 60))
def test_fowlkes_mallows_matches_scikit_learn(seed, k):
    first, second = np.random.default_rng(seed).integers(0, k, (2, 300), np.uint8)
    expected = fowlkes_mallows_score(first, second)
    assert compute_fowlkes_mallows(first[None], second[None]) == pytest.approx(expected)


def test_stability_curve_averages_all_pairs_with_adjacent_ks():
    labels_by_k = {k: np.random.default_rng(k).integers(0, k, (5, 100)) for k in (2, 3, 4)}
    indices = [
        fowlkes_mallows_score(labels, adjacent_labels)
        for labels in labels_by_k[3]
        for adjacent_labels in (*labels_by_k[2], *labels_by_k[4])
    ]
    assert compute_stability_curve(labels_by_k)[3] == pytest.approx(np.mean(indices))


def test_find_candidate_ks_returns_interior_maxima():
    assert find_candidate_ks(STABILITY) == [3, 7, 10]


def test_suggest_k_prefers_most_stable_maximum_from_min_k():
    assert suggest_k(STABILITY, 5) == 7


def test_suggest_k_falls_back_to_most_stable_k_without_a_maximum():
    assert suggest_k(STABILITY, 11) == 12
    assert suggest_k({2: 0.9, 3: 0.8, 4: 0.7, 5: 0.6, 6: 0.5}, 5) == 5


def test_suggest_k_stays_within_allowed_ks():
    assert suggest_k(STABILITY, 3, allowed_ks=[2]) == 2
