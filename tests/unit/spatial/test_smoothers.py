"""The tissue graph, its coherent directions and both smoothers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.spatial.bags import find_bags
from nicheboard.analysis.spatial.coherence import compute_coherence
from nicheboard.analysis.spatial.smoothers import average_within_radius, fit_adaptive_smoother
from nicheboard.analysis.spatial.tissue_graph import TissueGraph, sample_tiles


def simulate_tissue(slide_count=2, slide_size=2_500, seed=0, scale=1.0):
    """Return slides that are all the same square of side `scale`, filled uniformly."""
    slides = np.random.default_rng(seed).random((slide_count, slide_size, 2))
    positions = np.concatenate([points[points[:, 0].argsort()] for points in slides]) * scale
    ids = range(slide_count)
    slide_table = pd.DataFrame({"slide": ids, "patient": ids, "cells": slide_size})
    rows = np.arange(len(positions))
    cohort = Cohort(slide_table, positions, rows, (), np.empty((len(rows), 0)), (), None)
    return TissueGraph(cohort, find_bags(positions, cohort.slide_of_cell, 5), rows)


def simulate_stripes(tissue, stripe_width, noise):
    """Return six noise columns, the first of them 1 higher on odd stripes, and the stripes."""
    values = np.random.default_rng(1).normal(0, noise, (len(tissue.cells), 6)).astype(np.float32)
    stripes = tissue.cohort.positions[:, 0] // stripe_width % 2
    values[:, 0] += stripes
    return values, stripes


@given(st.integers(0, 999), st.sampled_from([1e-3, 7, 1e4]))
def test_adjacency_is_symmetric_within_slides_and_scale_invariant(seed, scale):
    tissue = simulate_tissue(3, 60, seed)
    sources, targets = tissue.adjacency.nonzero()
    assert (tissue.slide_of_cell[sources] == tissue.slide_of_cell[targets]).all()
    assert (tissue.adjacency != tissue.adjacency.T).nnz == 0
    assert (tissue.adjacency != simulate_tissue(3, 60, seed, scale).adjacency).nnz == 0


@given(st.integers(300, 1_500))
def test_sample_tiles_returns_whole_bags_from_all_slides(max_cells):
    tissue = simulate_tissue(4, 500)
    sample = sample_tiles(tissue.cohort, tissue.bags, tissue.cells, max_cells, cells_per_tile=60)
    bag_of_cell = tissue.bags.bag_of_cell
    assert np.bincount(bag_of_cell)[np.unique(bag_of_cell[sample.cells])].sum() == len(sample.cells)
    # Tiles this small grow by about a third when they are extended to whole bags.
    assert max_cells <= len(sample.cells) < 1.6 * max_cells
    assert sample.slide_of_cell.max() == 3


def test_coherence_ranks_spatial_pattern_above_noise_and_slide_effect():
    tissue = simulate_tissue()
    values, _ = simulate_stripes(tissue, 0.25, 1)
    values[:, 1] *= 5
    values[:, 2] += 5 * tissue.slide_of_cell
    loadings = np.abs(compute_coherence(values, tissue, 6).axes[:, 0]) * values.std(axis=0)
    # A PCA would load on the second column, which has the most variance.
    assert loadings[0] > 5 * loadings[1:].max()


def test_adaptive_smoother_iterates_more_for_broad_noisy_regions():
    tissue = simulate_tissue()
    broad = fit_adaptive_smoother(simulate_stripes(tissue, 0.5, 2)[0], tissue, 6)
    narrow = fit_adaptive_smoother(simulate_stripes(tissue, 0.08, 0.3)[0], tissue, 6)
    assert broad.iteration_count > 2 * narrow.iteration_count


@pytest.mark.parametrize(("stripe_width", "noise"), [(0.5, 1.5), (0.125, 0.4)])
def test_adaptive_smoother_recovers_stripes(stripe_width, noise):
    tissue = simulate_tissue()
    values, stripes = simulate_stripes(tissue, stripe_width, noise)
    smoothed = fit_adaptive_smoother(values, tissue, 6).transform(values, tissue)[:, 0]
    # Unsmoothed, the accuracy is 0.63 for the broad stripes and 0.89 for the narrow ones, where
    # smoothing also blurs the borders.
    raw_accuracy = np.mean((values[:, 0] > 0.5) == stripes)
    assert np.mean((smoothed > 0) == stripes) > 0.88 > raw_accuracy - 0.03


@given(st.integers(0, 2**31))
def test_average_within_radius_matches_dense_computation(seed):
    rng = np.random.default_rng(seed)
    # The spreads give both dense clumps and isolated points.
    points = rng.normal(size=(80, 2)) * rng.choice([2, 20, 60, 200], (80, 1))
    embedding = rng.normal(size=(80, 3))
    is_near = np.linalg.norm(points[:, None] - points, axis=2) <= 30
    expected = is_near @ embedding / is_near.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(average_within_radius(embedding, points, 30), expected, atol=1e-6)
