"""Cellohood as an embedding method. Its network and training are in `models/cellohood/`."""

import numpy as np
import torch

from nicheboard.analysis.core.progress import RunStage
from nicheboard.analysis.spatial.coherence import compute_bag_context
from nicheboard.analysis.storage.checkpoints import NamedArrays, add_prefix, select_prefix
from nicheboard.analysis.storage.run import TrainingLosses

from ..cellohood.embedding import embed_cells, load_network
from ..cellohood.replicates import TrainingData, fit_replicates, split_fit_sample
from ..embedding_method import Embedder, EmbeddingMethod, FitContext, FitResult
from ..model_input import ModelInput

_ENCODER_PREFIX = "network.encoder"


class CellohoodMethod(EmbeddingMethod):
    """Embeds each cell with the encoder of a set transformer auto-encoder."""

    def fit(self, context: FitContext) -> FitResult:
        checkpoint = context.checkpoints.load_or_compute(
            "network", lambda: _train_replicates(context)
        )
        losses = select_prefix("losses", checkpoint)
        replicate_indices = range(context.model_input.settings.training.replicate_count)
        return FitResult(
            model=select_prefix("model", checkpoint),
            replicate_models=[
                select_prefix(f"training.{index}", checkpoint) for index in replicate_indices
            ],
            losses=TrainingLosses(**{key: array.tolist() for key, array in losses.items()}),
        )

    def build_embedder(
        self, model_input: ModelInput, model: NamedArrays, device: torch.device
    ) -> Embedder:
        weights = select_prefix(_ENCODER_PREFIX, model)
        network = load_network(weights, model_input.width, model_input.settings.training).to(device)
        return lambda tissue: embed_cells(
            network, model_input.compute_features(tissue.cells), tissue.bag_of_cell
        )


def _train_replicates(context: FitContext) -> NamedArrays:
    """Return the checkpoint: the losses, each replicate's encoder, and the mean of those."""
    settings, sample = context.model_input.settings, context.fit_sample
    progress = context.checkpoints.progress
    features = context.model_input.compute_features(sample.cells)
    split = split_fit_sample(sample, settings)
    bag_context = features[:, :0]
    if settings.training.context_weight:
        progress.update(RunStage.COMPUTING_CONTEXT, 0, 1)
        bag_context = compute_bag_context(features, sample)
        progress.update(RunStage.COMPUTING_CONTEXT, 1, 1)
    training_data = TrainingData(features, bag_context, sample.bag_of_cell)
    result = fit_replicates(
        training_data, split, settings.training, settings.seed, context.device, progress
    )
    losses = result.losses
    progress.report_notice(
        f"Held-out loss: {losses.held_out:.3f}, and {losses.held_out_hard_sort:.3f} with a "
        "hard sort."
    )
    checkpoint = add_prefix("losses", {key: np.array(value) for key, value in losses})
    for index, encoder in enumerate(result.encoders):
        checkpoint |= add_prefix(f"training.{index}.{_ENCODER_PREFIX}", encoder)
    return checkpoint | add_prefix(f"model.{_ENCODER_PREFIX}", result.mean_encoder)


METHOD = CellohoodMethod()
