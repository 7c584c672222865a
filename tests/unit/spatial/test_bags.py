"""The partition into bags, against scikit-learn's Ward clustering."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from nicheboard.analysis.spatial.bags import detect_grid_spacing, find_bags

SEEDS = st.integers(0, 2**31)


def generate_clumps(rng, count):
    """Return clumps of very different densities, and a distant outlier."""
    clump_of_point = rng.integers(0, 4, count)
    points = rng.uniform(0, 500, (4, 2))[clump_of_point]
    points += rng.normal(size=(count, 2)) * np.array([2, 20, 60, 200])[clump_of_point, None]
    points[0] += 5_000
    return points


def generate_pixels(rng, count):
    """Return integer positions, which have many tied distances."""
    return rng.integers(0, 40, (count, 2)).astype(float)


def generate_hexagonal_grid(_rng, count):
    rows, columns = np.divmod(np.arange(count), 20)
    return np.column_stack([columns + rows % 2 / 2, rows * np.sqrt(3) / 2])


def find_slide_bags(points, thresholds=()):
    """Return the bags of one slide, with a mean size of five."""
    return find_bags(points, np.zeros(len(points), int), 5, thresholds)


def fit_reference_ward(points, threshold):
    return AgglomerativeClustering(None, distance_threshold=threshold).fit(points)


LAYOUTS = [generate_clumps, generate_pixels, generate_hexagonal_grid]


@given(SEEDS, st.integers(10, 900), st.sampled_from([2, 5, 30]), st.sampled_from([10, 10_000]))
def test_find_bags_matches_scikit_learn(seed, slide_size, mean_size, chunk_cells):
    points = generate_clumps(np.random.default_rng(seed), 2 * slide_size)
    slide_of_cell = np.arange(2 * slide_size) // slide_size
    with patch("nicheboard.analysis.spatial.bags._CHUNK_CELLS", chunk_cells):
        bags = find_bags(points, slide_of_cell, mean_size)
    assert not set(bags.bag_of_cell[:slide_size]) & set(bags.bag_of_cell[slide_size:])
    for slide in (0, 1):
        expected = fit_reference_ward(points[slide_of_cell == slide], bags.threshold).labels_
        assert adjusted_rand_score(expected, bags.bag_of_cell[slide_of_cell == slide]) == 1


@given(
    SEEDS,
    st.sampled_from(LAYOUTS),
    st.sampled_from([(1, 0), (0.001, 0), (0.39, -7_000), (1, 1e6), (1_000, 3.3)]),
)
def test_find_bags_ignores_row_order_unit_and_offset(seed, generate_points, scale_and_offset):
    rng = np.random.default_rng(seed)
    points, order = generate_points(rng, 600), rng.permutation(600)
    scale, offset = scale_and_offset
    expected = find_slide_bags(points)
    bags = find_slide_bags(points[order] * scale + offset)
    assert adjusted_rand_score(expected.bag_of_cell[order], bags.bag_of_cell) == 1
    assert bags.threshold == pytest.approx(expected.threshold * scale)


@pytest.mark.parametrize("generate_points", LAYOUTS)
def test_find_bags_gives_requested_mean_size(generate_points):
    points = generate_points(np.random.default_rng(0), 1_000)
    # Tied merges cannot be split, so on a grid the mean size changes in steps.
    assert np.bincount(find_slide_bags(points).bag_of_cell).mean() == pytest.approx(5, abs=0.4)


def test_find_bags_selects_the_closest_published_threshold():
    points = np.random.default_rng(0).uniform(0, 600, (1_000, 2))
    thresholds = 25, 50, 75, 100
    counts = {
        threshold: fit_reference_ward(points, threshold).n_clusters_ for threshold in thresholds
    }
    bags = find_slide_bags(points, thresholds)
    assert bags.threshold == min(counts, key=lambda threshold: abs(1_000 / counts[threshold] - 5))
    assert bags.bag_of_cell.max() + 1 == counts[bags.threshold]


def test_find_bags_separates_slides_with_equal_coordinates():
    points = generate_clumps(np.random.default_rng(1), 300)
    bag_of_cell = find_bags(np.vstack([points, points]), np.repeat([0, 1], 300), 5).bag_of_cell
    assert not set(bag_of_cell[:300]) & set(bag_of_cell[300:])


@given(st.integers(0, 99))
def test_find_bags_breaks_ties_independently_of_other_slides(seed):
    points = generate_pixels(np.random.default_rng(seed), 1_200)
    joint_bags = find_bags(points, np.repeat([0, 1], 600), 5)
    expected = joint_bags.bag_of_cell[600:] - joint_bags.bag_of_cell[600]
    assert list(find_slide_bags(points[600:], [joint_bags.threshold]).bag_of_cell) == list(expected)


def test_detect_grid_spacing_distinguishes_grid_from_tissue():
    rng = np.random.default_rng(0)
    spots = (generate_hexagonal_grid(rng, 400) * 137).round()
    assert detect_grid_spacing(spots) == pytest.approx(137, rel=0.01)
    assert detect_grid_spacing(generate_clumps(rng, 400)) is None
