"""CellLENS as an embedding method. Its networks and stages are in `models/celllens/`."""

import numpy as np
import torch

from nicheboard.analysis.core.arrays import to_dense
from nicheboard.analysis.storage.checkpoints import NamedArrays

from ..celllens.estimator import CellLensEstimator
from ..embedding_method import Embedder, EmbeddingMethod, FitContext, FitResult
from ..model_input import ModelInput


class CellLensMethod(EmbeddingMethod):
    """Embeds the whole cohort during the fit and stores no weights, so it cannot be applied."""

    def fit(self, context: FitContext) -> FitResult:
        cohort, settings = context.model_input.cohort, context.model_input.settings
        estimator = CellLensEstimator(
            cohort,
            context.model_input.compute_features(np.arange(len(cohort))),
            context.channel_masks,
            context.training_cells,
            settings,
            context.device,
            context.checkpoints.progress,
        )
        populations, diagnostics, losses = estimator.fit(context.checkpoints)
        return FitResult(
            losses=losses,
            populations=populations,
            population_diagnostics=diagnostics,
            embedder_input=ModelInput(cohort, populations.embedding, settings),
        )

    def build_embedder(
        self, model_input: ModelInput, model: NamedArrays, device: torch.device
    ) -> Embedder:
        # `fit` has replaced the source with the embedding.
        return lambda tissue: to_dense(model_input.source[tissue.cells]).astype(np.float32)


METHOD = CellLensMethod()
