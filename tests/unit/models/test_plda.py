"""PLDA and the dimensions of its levels."""

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from nicheboard.analysis.models.plda import compute_level_dimensions, fit_plda

CPU = torch.device("cpu")


def test_plda_matches_scikit_learns_pca():
    rng = np.random.default_rng(0)
    embedding = (5 + rng.normal(size=(40_000, 6)) @ rng.normal(size=(6, 6))).astype(np.float32)
    pca = PCA().fit(embedding.astype(float))
    expected = pca.transform(embedding)
    plda, explained_variance = fit_plda(embedding, np.arange(len(embedding)), CPU)
    plda.transform_inplace(embedding, CPU)
    np.testing.assert_allclose(explained_variance, pca.explained_variance_ratio_, atol=1e-6)
    np.testing.assert_allclose(embedding, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("explained_variance", "expected"),
    [
        ([0.2, 0.15, 0.13, 0.12, 0.11, 0.1, 0.1, 0.09], [1, 3, 5, 8]),
        ([0.9, 0.05, 0.03, 0.02], [1, 2, 3, 4]),
        ([0.7, 0.3], [1, 2, 2, 2]),
    ],
)
def test_level_dimensions_follow_variance_and_increase(explained_variance, expected):
    assert list(compute_level_dimensions(np.array(explained_variance)).values()) == expected
