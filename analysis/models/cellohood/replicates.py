"""The training of Cellohood's replicates, and their evaluation on held-out bags."""

from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.config.stage_settings import TrainingSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress import ParallelProgress, Progress, RunStage, SubtaskProgress
from nicheboard.analysis.spatial.tissue_graph import TissueGraph
from nicheboard.analysis.storage.run import TrainingLosses

from ..device import map_with_thread_limits, to_device_if_it_fits
from ..trainer import BatchSource, ParameterGroup, build_with_seed, train_model
from .bag_layout import EMPTY_SLOT, BagLayout, pack_bags, pad_bags, split_wide_bags
from .network import POSITION_COUNT, CellohoodNetwork

_MAX_HELD_OUT_BAGS = 5_000


@dataclass(frozen=True)
class BagSplit:
    """The indices of the training bags and of the held-out bags, each in random order."""

    training_bags: IntArray
    held_out_bags: IntArray

    def select_fold(self, index: int, fold_count: int) -> BagSplit:
        """Hold out only fold `index` of the held-out bags, so the replicates together see all."""
        fold = self.held_out_bags[index % len(self.held_out_bags) :: fold_count]
        return BagSplit(np.r_[self.training_bags, np.setdiff1d(self.held_out_bags, fold)], fold)


@dataclass(frozen=True)
class TrainingData:
    """The cells on which the network is trained.

    Attributes:
        features: (cells, features), which the network reconstructs.
        context: (cells, directions), a summary of the adjacent bags. It may have no columns.
    """

    features: FloatArray
    context: FloatArray
    bag_of_cell: IntArray


@dataclass(frozen=True)
class CellohoodResult:
    """The encoder weights of each replicate, and the losses averaged over the replicates."""

    encoders: list[dict[str, FloatArray]]
    losses: TrainingLosses

    @property
    def mean_encoder(self) -> dict[str, FloatArray]:
        """The mean weights: a valid encoder, as all replicates stay near one initialisation."""
        return {
            key: np.mean([encoder[key] for encoder in self.encoders], axis=0)
            for key in self.encoders[0]
        }


class _Replicate(NamedTuple):
    encoder: dict[str, FloatArray]
    training_losses: list[float]
    # With the soft sort, and with the hard sort.
    held_out_losses: list[float]


def split_bags(bag_count: int, held_out_proportion: float, seed: int) -> BagSplit:
    """Split the bags at random, with at least one in each part and a cap on the held-out part."""
    if bag_count < 2:
        raise InputError("The selected slides have too few cells for training. Select more slides.")
    order = np.random.default_rng(seed).permutation(bag_count)
    requested_count = max(1, round(held_out_proportion * bag_count))
    held_out_count = min(requested_count, _MAX_HELD_OUT_BAGS, bag_count - 1)
    return BagSplit(training_bags=order[held_out_count:], held_out_bags=order[:held_out_count])


def split_fit_sample(fit_sample: TissueGraph, settings: RunSettings) -> BagSplit:
    """Split the bags of `fit_sample` into training and held-out bags."""
    bag_count = int(fit_sample.bag_of_cell.max()) + 1
    return split_bags(bag_count, settings.training.held_out_proportion, settings.seed)


def select_training_cells(fit_sample: TissueGraph, settings: RunSettings) -> IntArray:
    """Return the cells of `fit_sample` whose bags are not held out."""
    training_bags = split_fit_sample(fit_sample, settings).training_bags
    return fit_sample.cells[np.isin(fit_sample.bag_of_cell, training_bags)]


def fit_replicates(
    data: TrainingData,
    split: BagSplit,
    settings: TrainingSettings,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> CellohoodResult:
    """Train the replicates from one initialisation, each with its own fold and order of bags."""
    features = to_device_if_it_fits(data.features, device)
    context = to_device_if_it_fits(data.context, device)
    initial_network = build_with_seed(
        0 if settings.anchored else seed,
        partial(CellohoodNetwork, features.shape[1], settings, context.shape[1]),
    )
    replicate_count = settings.replicate_count
    seeds = np.random.SeedSequence(seed).generate_state(replicate_count).tolist()
    shared_progress = ParallelProgress(progress, replicate_count)

    def build_batch_source(bags: IntArray) -> BatchSource:
        layout = _build_training_layout(data.bag_of_cell, bags, settings.row_width)
        return _build_batch_source(features, context, layout)

    def fit_replicate(index: int) -> _Replicate:
        network = deepcopy(initial_network).to(device)
        fold = split.select_fold(index, replicate_count)
        training_bags = np.random.default_rng(seeds[index]).permutation(fold.training_bags)
        training_losses = train_model(
            _build_parameter_groups(network, settings),
            network.compute_loss,
            build_batch_source(training_bags),
            settings,
            seeds[index],
            SubtaskProgress(shared_progress, RunStage.TRAINING, reports_losses=index == 0),
        )
        held_out_losses = _evaluate_network(network, build_batch_source(fold.held_out_bags), device)
        return _Replicate(network.get_encoder_weights(), training_losses, held_out_losses)

    # Only one CUDA graph can be captured at a time.
    max_workers = 1 if device.type == "cuda" else None
    with closing(shared_progress):
        replicates = list(
            map_with_thread_limits(fit_replicate, range(replicate_count), max_workers)
        )
    encoders, training_losses, held_out_losses = zip(*replicates, strict=True)
    soft_sort_loss, hard_sort_loss = np.mean(held_out_losses, axis=0)
    losses = TrainingLosses(
        training=np.mean(training_losses, axis=0).tolist(),
        held_out=soft_sort_loss,
        held_out_hard_sort=hard_sort_loss,
    )
    return CellohoodResult(list(encoders), losses)


def _build_parameter_groups(
    network: CellohoodNetwork, settings: TrainingSettings
) -> list[ParameterGroup]:
    """Return the encoder, with its own learning rate and decay, and the rest of the network."""
    encoder_group = ParameterGroup(
        network.encoder, settings.encoder_learning_rate_scale, settings.encoder_decay_to_init
    )
    other_modules = (module for module in network.children() if module is not network.encoder)
    return [encoder_group, ParameterGroup(nn.ModuleList(other_modules))]


def _evaluate_network(
    network: CellohoodNetwork, source: BatchSource, device: torch.device
) -> list[float]:
    """Return the reconstruction loss on all of `source`, with the soft and with the hard sort."""
    tensors = source.fetch_batches(torch.arange(source.row_count))
    features, bag_of_slot, _ = (tensor.to(device) for tensor in tensors)
    with torch.inference_mode():
        return [
            float(network.compute_loss(features, bag_of_slot, hard_sort=hard_sort))
            for hard_sort in (False, True)
        ]


def _build_training_layout(
    bag_of_cell: IntArray, bags: IntArray, row_width: int | None
) -> BagLayout:
    """Lay out `bags` in their order: packed into rows of `row_width`, or one per row if None.

    A rare bag that is wider than a row is split into parts. This happens only in training.
    """
    width = row_width or min(int(np.bincount(bag_of_cell).max()), POSITION_COUNT)
    part_of_cell = split_wide_bags(bag_of_cell, width)
    rank_of_bag = np.full(bag_of_cell.max() + 1, -1)
    rank_of_bag[bags] = np.arange(len(bags))
    rank_of_part = np.empty(part_of_cell.max() + 1, np.int64)
    rank_of_part[part_of_cell] = rank_of_bag[bag_of_cell]
    sorted_parts = np.argsort(rank_of_part, kind="stable")
    selected_parts = sorted_parts[rank_of_part[sorted_parts] >= 0]
    build_layout = pack_bags if row_width else pad_bags
    return build_layout(part_of_cell, selected_parts, width)


def _build_batch_source(features: Tensor, context: Tensor, layout: BagLayout) -> BatchSource:
    """Return batches of the rows of `layout`, as the arguments of `compute_loss`."""
    # An empty row is appended, to which the trainer's PADDING_ROW (-1) points.
    cell_of_slot, bag_of_slot = (
        torch.as_tensor(np.pad(slots, [(0, 1), (0, 0)], constant_values=EMPTY_SLOT))
        for slots in (layout.cell_of_slot, layout.bag_of_slot)
    )

    def fetch_batches(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cells = cell_of_slot[rows]
        return (
            features[cells.to(features.device)],
            bag_of_slot[rows],
            context[cells.to(context.device)],
        )

    return BatchSource(len(layout.cell_of_slot), fetch_batches)
