"""Cellohood's bag layout, network and training, and the baselines that it is compared with."""

import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from nicheboard.analysis import InputError, Progress
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.config.stage_settings import TrainingSettings
from nicheboard.analysis.models.cellohood.bag_layout import (
    EMPTY_SLOT,
    pack_bags,
    pad_bags,
    split_wide_bags,
)
from nicheboard.analysis.models.cellohood.embedding import embed_cells, load_network
from nicheboard.analysis.models.cellohood.network import CellohoodNetwork
from nicheboard.analysis.models.cellohood.replicates import TrainingData, fit_replicates, split_bags
from nicheboard.analysis.models.methods.composition import compute_bag_composition
from nicheboard.analysis.models.methods.mean import compute_bag_statistics
from nicheboard.analysis.models.muon import Muon

FEATURE_COUNT = 7
CPU = torch.device("cpu")
BAG_SIZES = st.lists(st.integers(1, 16), min_size=1, max_size=60)


@pytest.fixture(params=["default", "paper"])
def network(request):
    torch.manual_seed(0)
    network = CellohoodNetwork(FEATURE_COUNT, RunSettings.from_preset(request.param).training)
    # As initialised, the default encoder's attention has no effect.
    for parameter in network.parameters():
        parameter.detach().add_(0.03 * torch.randn_like(parameter))
    return network


def simulate_bags(sizes):
    """Return random features and each cell's bag, with the cells in random order."""
    rng = np.random.default_rng(0)
    bag_of_cell = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(bag_of_cell), FEATURE_COUNT)).astype(np.float32), bag_of_cell


def train_on_bags(features, bag_of_cell, settings, seed=0, context=None):
    data = TrainingData(features, features[:, :0] if context is None else context, bag_of_cell)
    split = split_bags(bag_of_cell.max() + 1, 0.1, 0)
    return fit_replicates(data, split, settings, seed, CPU, Progress())


def to_tensors(features, layout):
    return torch.as_tensor(features[layout.cell_of_slot]), torch.as_tensor(layout.bag_of_slot)


@given(BAG_SIZES)
def test_pack_bags_puts_each_bag_in_adjacent_slots(sizes):
    _, bag_of_cell = simulate_bags(sizes)
    layout = pack_bags(bag_of_cell, np.arange(len(sizes)), 16)
    assert sorted(layout.cell_of_slot[layout.cell_of_slot != EMPTY_SLOT]) == list(range(sum(sizes)))
    for bag, size in enumerate(sizes):
        rows, slots = np.nonzero(layout.bag_of_slot == bag)
        assert len(set(rows)) == 1
        assert np.ptp(slots) + 1 == size
        assert (bag_of_cell[layout.cell_of_slot[rows, slots]] == bag).all()


def test_pack_bags_leaves_little_padding():
    _, bag_of_cell = simulate_bags(1 + np.random.default_rng(0).poisson(4, 3_000))
    assert (pack_bags(bag_of_cell, np.arange(3_000), 32).cell_of_slot == EMPTY_SLOT).mean() < 0.05


@given(BAG_SIZES)
def test_split_wide_bags_gives_fewest_parts_that_fit(sizes):
    _, bag_of_cell = simulate_bags(sizes)
    part_of_cell = split_wide_bags(bag_of_cell, 5)
    assert np.bincount(part_of_cell).max() <= 5
    expected_count = np.ceil(np.array(sizes) / 5).sum()
    assert len(set(zip(part_of_cell, bag_of_cell, strict=True))) == expected_count


@pytest.mark.parametrize("hard_sort", [False, True])
def test_network_loss_and_gradients_ignore_the_layout(network, hard_sort):
    features, bag_of_cell = simulate_bags([1, 2, 3, 5, 5, 8, 13, 4, 1, 6])
    results = []
    for build_layout, width in ((pack_bags, 32), (pad_bags, 13), (pad_bags, 40)):
        network.zero_grad()
        inputs = to_tensors(features, build_layout(bag_of_cell, np.arange(10), width))
        loss = network.compute_loss(*inputs, hard_sort=hard_sort)
        loss.backward()
        gradients = [tensor.grad for tensor in network.parameters() if tensor.grad is not None]
        results.append(torch.cat([tensor.flatten() for tensor in (loss.detach(), *gradients)]))
    torch.testing.assert_close(results[0], results[1], atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(results[0], results[2], atol=1e-4, rtol=1e-3)


def test_embed_cells_ignores_padding_and_other_bags(network):
    sizes = [1, 3, 5, 9, 70, 200]
    features, bag_of_cell = simulate_bags(sizes)
    embedding = embed_cells(network, features, bag_of_cell)
    for bag, size in enumerate(sizes):
        bag_features = torch.as_tensor(features[bag_of_cell == bag])[None]
        expected = network.encode_cells(bag_features, torch.zeros(1, size, dtype=int))[0].detach()
        np.testing.assert_allclose(embedding[bag_of_cell == bag], expected, atol=1e-5)
        assert expected.abs().sum() > 0


def test_network_is_permutation_equivariant(network):
    features, bag_of_cell = simulate_bags([9])
    order = np.random.default_rng(1).permutation(9)
    embedding = embed_cells(network, features, bag_of_cell)
    permuted_embedding = embed_cells(network, features[order], bag_of_cell)
    np.testing.assert_allclose(embedding[order], permuted_embedding, atol=1e-5)
    np.testing.assert_allclose(embedding.mean(axis=0), permuted_embedding.mean(axis=0), atol=1e-5)
    layout = pad_bags(bag_of_cell, np.arange(1), 9)
    loss = network.compute_loss(*to_tensors(features, layout)).item()
    permuted_loss = network.compute_loss(*to_tensors(features[order], layout)).item()
    assert permuted_loss == pytest.approx(loss, rel=1e-4)


def test_network_unlike_baselines_sees_which_cell_has_a_marker():
    """Figure 1 of the paper. The columns are two cell types and a marker."""
    bags = np.array([[[1, 0, 3], [0, 1, 0]], [[1, 0, 0], [0, 1, 3]]], np.float32)
    features, bag_of_cell = np.tile(bags.reshape(4, 3), (50, 1)), np.arange(200) // 2
    settings = TrainingSettings(steps=30, replicate_count=1)
    network = load_network(train_on_bags(features, bag_of_cell, settings).mean_encoder, 3, settings)
    first, second = embed_cells(network, features, bag_of_cell)[:4].reshape(2, 2, -1).mean(1)
    # An untrained encoder is linear, which gives both bags the same mean.
    assert np.linalg.norm(first - second) > 0.1 * np.linalg.norm(first)
    for embedding in (
        compute_bag_statistics(features, bag_of_cell),
        compute_bag_composition(features[:, :2], bag_of_cell),
    ):
        np.testing.assert_array_equal(embedding[0], embedding[2])


def test_bag_statistics_are_mean_minimum_and_maximum():
    features, bag_of_cell = simulate_bags([1, 4, 7])
    bag = features[bag_of_cell == bag_of_cell[0]]
    expected = np.r_[bag.mean(axis=0), bag.min(axis=0), bag.max(axis=0)]
    np.testing.assert_allclose(
        compute_bag_statistics(features, bag_of_cell)[0], expected, atol=1e-6
    )


def count_training_steps(settings, bag_count):
    return len(train_on_bags(*simulate_bags([3] * bag_count), settings).losses.training)


def test_default_step_count_ignores_cohort_size():
    settings = TrainingSettings(steps=3)
    assert [count_training_steps(settings, bag_count) for bag_count in (50, 2_000)] == [3, 3]


def test_paper_step_count_grows_with_cohort_size():
    settings = RunSettings.from_preset("paper", training={"epochs": 2, "batch_rows": 45}).training
    assert [count_training_steps(settings, bag_count) for bag_count in (50, 200)] == [2, 8]


def test_anchored_encoder_starts_as_isometry():
    features, bag_of_cell = simulate_bags([4, 5, 6])
    network = CellohoodNetwork(FEATURE_COUNT, TrainingSettings())
    embedding = embed_cells(network, features, bag_of_cell)
    np.testing.assert_allclose(pdist(embedding), pdist(features), rtol=1e-4)


def test_training_generalises_to_held_out_bags():
    bag_of_cell = np.arange(8_000) // 4
    bag_features = np.random.default_rng(0).normal(size=(2_000, FEATURE_COUNT))
    features = bag_features[bag_of_cell].astype(np.float32)
    result = train_on_bags(features, bag_of_cell, TrainingSettings(steps=40, replicate_count=1))
    # The cells of a bag are identical, so the bag's embedding can explain all of the variance.
    assert result.losses.held_out < 0.1 * features.var()


def test_training_amplifies_the_feature_that_predicts_the_context():
    features, bag_of_cell = simulate_bags([1] * 4_000)
    settings = TrainingSettings(steps=40, replicate_count=1)

    def compute_relative_gain(context):
        encoder = train_on_bags(features, bag_of_cell, settings, context=context).mean_encoder
        network = load_network(encoder, FEATURE_COUNT, settings)
        embedding = embed_cells(network, features, bag_of_cell)
        gains = np.linalg.norm(np.linalg.lstsq(features, embedding)[0], axis=1)
        return gains[0] / gains[1:].mean()

    # Without a context the features are exchangeable, so the relative gain is near 1.
    assert compute_relative_gain(3 * features[:, :1]) > 1.1 * compute_relative_gain(None)


@given(st.integers(20, 500), st.integers(2, 10))
def test_select_fold_holds_out_some_bags_and_together_trains_on_all(bag_count, fold_count):
    split = split_bags(bag_count, 0.1, 0)
    folds = [split.select_fold(index, fold_count) for index in range(fold_count)]
    for fold in folds:
        assert len(fold.held_out_bags)
        assert sorted([*fold.training_bags, *fold.held_out_bags]) == list(range(bag_count))
    assert set().union(*(fold.training_bags for fold in folds)) == set(range(bag_count))


def test_training_preserves_the_global_generator():
    state = torch.get_rng_state()
    train_on_bags(*simulate_bags([3] * 20), TrainingSettings(steps=1), seed=7)
    assert torch.equal(state, torch.get_rng_state())


def test_training_reports_the_step_at_which_it_diverged():
    features, bag_of_cell = simulate_bags([3] * 20)
    with pytest.raises(InputError, match="Training diverged: the loss was NaN at step 1"):
        train_on_bags(features * np.nan, bag_of_cell, TrainingSettings(steps=2, replicate_count=1))


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_matches_pytorch(shape):
    torch.manual_seed(0)
    weights, expected = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    muon = Muon([weights], torch.float32)
    reference = torch.optim.Muon([expected], 0.01, 0, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(3, *shape):
        weights.grad, expected.grad = gradient.clone(), gradient.clone()
        muon.step(torch.tensor(0.01))
        reference.step()
    assert (weights - expected).norm() < 0.05 * expected.norm()  # PyTorch's uses bfloat16


def test_training_step_can_be_captured_as_cuda_graph(monkeypatch):
    """Every step must run the same operations, and none that reads a value on the host."""
    operations_by_step = []

    # PyTorch documents this module as the way to intercept operations, despite its underscore.
    class OperationRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if "profiler" not in str(operation):
                shapes = tree_map_only(torch.Tensor, lambda tensor: tensor.shape, (args, kwargs))
                operations_by_step[-1].append((str(operation), repr(shapes)))
            return operation(*args, **kwargs or {})

    def wrap_step(step, device):
        def record_step():
            operations_by_step.append([])
            with OperationRecorder():
                step()

        return record_step

    monkeypatch.setattr("nicheboard.analysis.models.trainer.capture_cuda_graph", wrap_step)
    features, bag_of_cell = simulate_bags([3] * 100)
    settings = TrainingSettings(steps=6, batch_rows=4, replicate_count=1)
    train_on_bags(features, bag_of_cell, settings, context=features)
    assert len(operations_by_step) == 6
    assert all(operations == operations_by_step[1] for operations in operations_by_step[1:])
    synchronising = re.compile("local_scalar|nonzero|masked_select|unique|lift_fresh")
    assert [name for name, _ in operations_by_step[1] if synchronising.search(name)] == []
