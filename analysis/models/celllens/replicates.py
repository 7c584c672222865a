"""The training of the graph network's replicates, and the combination of their embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np
import torch
from torch import Tensor

from nicheboard.analysis.config.stage_settings import CellLensSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray
from nicheboard.analysis.core.progress import Progress, RunStage, SubtaskProgress
from nicheboard.analysis.preprocessing.pca import project_on_principal_axes

from ..trainer import BatchSource, ParameterGroup, build_with_seed, train_model
from .neighbour_sampler import TENSORS_PER_SAMPLE, NeighbourSampler, build_sampled_input
from .network import BranchInput, CellLensNetwork

_EMBEDDING_WIDTH = 32
_BATCHES_PER_FETCH = 8


@dataclass(frozen=True)
class CellLensTask:
    """The inputs and targets of the graph network.

    Attributes:
        samplers: the input of the expression branch, and of the spatial branch if there is one.
        labels: (cells,), the initial labels.
        composition: (cells, labels), the proportions of the labels among each cell's neighbours.
        extra_targets: (cells, columns), further regression targets. There may be no columns.
    """

    samplers: Sequence[NeighbourSampler]
    labels: IntArray
    composition: FloatArray
    extra_targets: FloatArray
    training_cells: IntArray
    held_out_cells: IntArray

    def build_target(self, cells: IntArray) -> Tensor:
        """Return the one-hot labels, compositions and extra targets of `cells`, concatenated."""
        one_hot_labels = self.labels[cells][..., None] == np.arange(self.composition.shape[1])
        targets = [one_hot_labels, self.composition[cells], self.extra_targets[cells]]
        return torch.from_numpy(np.concatenate(targets, axis=-1))

    def build_network(self, published: bool, seed: int) -> CellLensNetwork:
        """Return an untrained network with the shapes of this task."""
        marker_count = self.samplers[0].features.shape[1]
        spatial_count = self.samplers[1].features.shape[1] if len(self.samplers) > 1 else 0
        label_count, extra_count = self.composition.shape[1], self.extra_targets.shape[1]
        return build_with_seed(
            seed,
            lambda: CellLensNetwork(
                marker_count, spatial_count, label_count, extra_count, published
            ),
        )


@dataclass(frozen=True)
class CellLensResult:
    """The combined embedding, with the losses and held-out metrics of the first replicate.

    Attributes:
        embedding: (cells, width), of all cells.
        untrained_embedding: a baseline from the networks before training, of the sample only.
    """

    embedding: FloatArray
    untrained_embedding: FloatArray
    losses: list[float]
    held_out_loss: float
    label_accuracy: float
    composition_error: float


def fit_embedding(
    task: CellLensTask,
    sample_cells: IntArray,
    settings: CellLensSettings,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> CellLensResult:
    """Train the replicates, and reduce their concatenated embeddings by SVD on `sample_cells`."""
    full_inputs = [sampler.build_full_input(device) for sampler in task.samplers]
    replicate_count = settings.replicate_count
    seeds = np.random.SeedSequence(seed).generate_state(replicate_count).tolist()
    embeddings, untrained_embeddings = [], []
    for index, replicate_seed in enumerate(seeds):
        network = task.build_network(settings.published, replicate_seed).to(device)
        with torch.no_grad():
            untrained_embeddings.append(network(full_inputs)[0][sample_cells].cpu().numpy())
        replicate_progress = SubtaskProgress(
            progress, RunStage.TRAINING, index, replicate_count, reports_losses=index == 0
        )
        losses = train_network(
            network, task, full_inputs, settings, replicate_seed, replicate_progress
        )
        with torch.no_grad():
            embedding, prediction = network(full_inputs)
        embeddings.append(embedding.half().cpu().numpy())
        if index == 0:
            first_losses = losses
            held_out_prediction = prediction[task.held_out_cells].cpu()
            target = task.build_target(task.held_out_cells)
            held_out_loss = network.compute_loss(held_out_prediction, target, with_extra=False)
            accuracy, composition_error = network.compute_metrics(held_out_prediction, target)
    return CellLensResult(
        embedding=_combine_embeddings(embeddings, sample_cells),
        untrained_embedding=_combine_embeddings(untrained_embeddings, np.arange(len(sample_cells))),
        losses=first_losses,
        held_out_loss=float(held_out_loss),
        label_accuracy=accuracy,
        composition_error=composition_error,
    )


def train_network(
    network: CellLensNetwork,
    task: CellLensTask,
    full_inputs: Sequence[BranchInput],
    settings: CellLensSettings,
    seed: int,
    progress: Progress,
) -> list[float]:
    """Train `network` in place, and return the loss of every step.

    Steps use mini-batches of sampled neighbours, or `full_inputs` if `settings.fan_out` is None.
    """
    if settings.fan_out is None:
        compute_loss, batch_source = _prepare_full_batch(network, task, full_inputs)
    else:
        compute_loss, batch_source = _prepare_mini_batches(network, task, settings.fan_out, seed)
    return train_model(
        [ParameterGroup(network)],
        compute_loss,
        batch_source,
        settings.training,
        seed,
        progress,
        use_cuda_graph=settings.fan_out is not None,
    )


def _prepare_full_batch(
    network: CellLensNetwork, task: CellLensTask, full_inputs: Sequence[BranchInput]
) -> tuple[Callable[..., Tensor], BatchSource]:
    """Return the loss over all training cells, and a source of one placeholder row."""
    device = full_inputs[0].features.device
    cells = torch.as_tensor(task.training_cells, device=device)
    target = task.build_target(task.training_cells).to(device)

    def compute_loss(_: Tensor) -> Tensor:
        return network.compute_loss(network(full_inputs)[1][cells], target)

    return compute_loss, BatchSource(1, lambda rows: [rows])


def _prepare_mini_batches(
    network: CellLensNetwork, task: CellLensTask, fan_out: int, seed: int
) -> tuple[Callable[..., Tensor], BatchSource]:
    """Return the loss of a batch, and a source of targets with each branch's sampled neighbours."""
    rng = np.random.default_rng(seed)

    def fetch_batches(rows: Tensor) -> list[Tensor]:
        cells = task.training_cells[rows.numpy()]
        samples = (sampler.sample_neighbours(cells, fan_out, rng) for sampler in task.samplers)
        return [task.build_target(cells), *chain.from_iterable(samples)]

    def compute_loss(target: Tensor, *sample_tensors: Tensor) -> Tensor:
        samples = batched(sample_tensors, TENSORS_PER_SAMPLE, strict=True)
        _, prediction = network([build_sampled_input(*sample) for sample in samples])
        return network.compute_loss(prediction, target)

    return compute_loss, BatchSource(len(task.training_cells), fetch_batches, _BATCHES_PER_FETCH)


def _combine_embeddings(embeddings: Sequence[FloatArray], fit_rows: IntArray) -> FloatArray:
    concatenated = np.hstack(embeddings)
    return project_on_principal_axes(concatenated, fit_rows, _EMBEDDING_WIDTH, centred=False)
