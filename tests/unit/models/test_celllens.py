"""The parts of CellLENS: its networks, neighbour search, graph sampling, patches and scores."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import read_tables
from scipy.spatial import KDTree
from scipy.stats import zscore
from sklearn.datasets import make_blobs
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score, silhouette_score
from twins import (
    simulate_twin_cells,
)

from nicheboard.analysis import Progress
from nicheboard.analysis.config.stage_settings import CellLensSettings
from nicheboard.analysis.models.celllens.evaluation import compute_published_scores
from nicheboard.analysis.models.celllens.image_encoder import ImageEncoder
from nicheboard.analysis.models.celllens.inputs import build_convolution_matrix
from nicheboard.analysis.models.celllens.nearest_neighbours import (
    compute_majority_labels,
    find_nearest_neighbours,
)
from nicheboard.analysis.models.celllens.neighbour_sampler import (
    NeighbourSampler,
    build_sampled_input,
)
from nicheboard.analysis.models.celllens.network import CellLensNetwork
from nicheboard.analysis.models.celllens.patches import ChannelMasks, PatchExtractor
from nicheboard.analysis.storage.populations import SCORED_CLUSTER_COUNTS

CPU = torch.device("cpu")


def list_weight_shapes(network):
    """Return the (outputs, inputs) of each layer."""
    parameters = network.named_parameters()
    return [tuple(tensor.shape[:2]) for name, tensor in parameters if "weight" in name]


def test_image_encoder_has_published_layers():
    shapes = list_weight_shapes(ImageEncoder(512, 7, published=True))
    assert shapes[:6] == [(16, 2), (32, 16), (64, 32), (128, 64), (256, 128), (512, 256)]
    assert [output_count for output_count, _ in shapes[6:]] == [1_024, 512, 128, 7]


@pytest.mark.parametrize(
    ("spatial_count", "expected"),
    [
        (128, [(32, 40), (32, 32), (33, 32), (32, 128), (32, 32), (11, 32), (33, 44), (14, 33)]),
        (0, [(33, 40), (33, 33), (14, 33)]),
    ],
)
def test_celllens_network_has_published_layers(spatial_count, expected):
    assert list_weight_shapes(CellLensNetwork(40, spatial_count, 7, 0, published=True)) == expected


# The exact search differs from the k-d tree only by float32 rounding.
@pytest.mark.parametrize(("exact", "min_recall"), [(True, 0.999), (False, 0.95)])
def test_find_nearest_neighbours_has_high_recall(exact, min_recall):
    rng = np.random.default_rng(0)
    centroids = rng.normal(size=(20, 12))[rng.integers(20, size=8_000)] * 2
    points = (centroids + rng.normal(size=(8_000, 12))).astype("float32")
    expected = KDTree(points).query(points[:500], 16)[1]
    neighbours = find_nearest_neighbours(points[:500], points, 16, CPU, exact)
    assert (neighbours[:, :, None] == expected[:, None]).any(axis=1).mean() > min_recall


@given(st.lists(st.integers(0, 3), min_size=1, max_size=9))
def test_majority_labels_break_ties_by_distance(labels):
    majority = compute_majority_labels(np.arange(len(labels))[None], np.array(labels))
    assert majority.tolist() == [max(labels, key=labels.count)]


@pytest.fixture
def sampler_and_matrix():
    """A sampler of a random graph, and that graph's convolution matrix computed densely."""
    rng = np.random.default_rng(0)
    features, neighbours = (
        rng.normal(size=(30, 2)).astype("float32"),
        rng.integers(30, size=(30, 4)),
    )
    adjacency = np.eye(30)
    adjacency[np.arange(30)[:, None], neighbours] = 1
    adjacency = np.maximum(adjacency, adjacency.T)
    degrees = adjacency.sum(axis=1)
    sampler = NeighbourSampler(features, build_convolution_matrix(neighbours))
    return sampler, adjacency / np.sqrt(np.outer(degrees, degrees))


def test_neighbour_sampler_is_unbiased(sampler_and_matrix):
    sampler, matrix = sampler_and_matrix
    cells = np.tile(np.arange(30), (4_000, 1))
    sample = build_sampled_input(*sampler.sample_neighbours(cells, 3, np.random.default_rng(0)))
    estimates = sample.aggregate_inner(sample.aggregate_outer(sample.features))
    # The mean of 4,000 draws has a standard error below 0.01.
    np.testing.assert_allclose(estimates.mean(dim=0), matrix @ matrix @ sampler.features, atol=0.03)


def test_full_graph_aggregation_has_correct_gradient(sampler_and_matrix):
    sampler, matrix = sampler_and_matrix
    features = torch.tensor(sampler.features, requires_grad=True)
    aggregated = sampler.build_full_input(CPU).aggregate_outer(features)
    (aggregated * features.detach()).sum().backward()
    np.testing.assert_allclose(features.grad, matrix.T @ sampler.features, atol=1e-5)


def test_extract_patches_crops_around_cells_and_pads_with_zeros():
    cohort = read_tables(simulate_twin_cells(side=6, slides=1)).cohort
    image = np.random.default_rng(0).random((2, 72, 72)) < 0.5
    masks = ChannelMasks(
        [np.packbits(image, axis=2)], np.ones(1), np.zeros((1, 2)), ("a", "b"), ("file",)
    )
    extractor = PatchExtractor(cohort, masks, CellLensSettings(patch=32))
    vars(extractor)["_patch_width"] = 32.0  # one image pixel per patch pixel
    padded = np.pad(image, [(0, 0), (16, 17), (16, 17)])
    patches = extractor.extract_patches(np.arange(36))
    for patch, position in zip(patches, cohort.positions, strict=True):
        x, y = np.floor(position + 0.5).astype(int)
        np.testing.assert_array_equal(patch, padded[:, y : y + 32, x : x + 32])


def test_published_scores_match_scikit_learn_on_separated_clusters():
    points, labels = make_blobs(200, 8, centers=5, cluster_std=0.3, random_state=0)
    settings = CellLensSettings(score_samples=1)
    scores = compute_published_scores([points.astype("float32")], settings, 0, CPU, Progress())
    metrics = silhouette_score, calinski_harabasz_score, davies_bouldin_score
    expected = [metric(zscore(points), labels) for metric in metrics]
    np.testing.assert_allclose(
        scores[0, :3, SCORED_CLUSTER_COUNTS.index(5), 0], expected, rtol=1e-3
    )
